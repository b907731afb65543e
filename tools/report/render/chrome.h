// A run's timeline in Chrome's trace format, which Perfetto opens.
#pragma once

#include <string>
#include <vector>

#include "tools/report/analyse/table_builder.h"
#include "tools/report/read/pairing.h"
#include "tools/report/render/output.h"

namespace hpcprof::report {

// The run is read twice and never held: once to pair messages and learn the size, once to write.
class ChromeExport {
 public:
  ChromeExport(const Subject& subject, bool begin_end, Progress& progress);

  const std::vector<std::string>& notices() const { return notices_; }
  void write(Output& out, Progress& progress) const;

 private:
  const Subject& subject_;
  const bool begin_end_;
  std::vector<const Process*> processes_;
  std::vector<bool> has_memory_;  // By process.
  uint64_t input_bytes_ = 0;
  Pairing pairing_;
  std::vector<std::string> notices_;
};

}  // namespace hpcprof::report
