// --stats: running hpcprof-report when the program has ended.
#pragma once

#include <string>
#include <vector>

#include "base/launch.h"

namespace hpcprof {

// Made ready at the start, because a process may end from a signal handler.
class OverviewCommand {
 public:
  OverviewCommand(const std::string& report_program, const Options& options,
                  const RunMembership& run);
  OverviewCommand(const OverviewCommand&) = delete;

  // Prints the overview on standard error, and waits until that is done.
  void run() const;

 private:
  std::vector<std::string> words_;
  std::vector<char*> arguments_;
};

}  // namespace hpcprof
