// What the user should know about one process: what was lost or not measured, and the cure.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "tools/report/analyse/profile.h"

namespace hpcprof::report {

// "[count] what [, with cpu_ns of CPU time][; cure]". The numbers add up over processes.
struct Remark {
  std::string what;
  std::string cure = {};
  uint64_t count = 0, cpu_ns = 0;
  std::string_view what_of_one = {};      // In place of `what` when the count is 1.
  std::optional<uint64_t> until_ns = {};  // Follows `what`. Over processes, the earliest holds.

  std::string text() const;
};

// Those that need no look at the events.
std::vector<Remark> remarks_on(const Process& process, const Damage& damage);

std::vector<Remark> remarks_on(const Profile& profile);

// Joins the like remarks of many processes into one line each.
class RemarkMerger {
 public:
  void add(const Process& process, const std::vector<Remark>& remarks);
  std::vector<std::string> lines() const;

 private:
  struct Entry {
    Remark remark;
    std::vector<int32_t> ranks, pids;
  };

  std::vector<Entry> entries_;
  std::map<std::string, size_t> places_;
};

}  // namespace hpcprof::report
