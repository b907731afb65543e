// The times that at least one of some ranks does not list.
#pragma once

#include "tools/report/matching/rank_trace.h"

namespace hpcprof::report {

class RunGaps {
 public:
  RunGaps(std::span<const RankOutline* const> ranks, const Clocks& clocks);
  RunGaps(const IdTable<RankOutline>& ranks, const Clocks& clocks);  // All of them.

  bool empty() const { return gaps_.empty(); }
  std::vector<Interval> on_clock_of(int32_t rank) const;

  // Whether one gap holds all of `span`, which is on `clock`.
  bool holds(Interval span, const HostClock& clock) const;

 private:
  const Clocks& clocks_;
  std::vector<std::pair<int64_t, int64_t>> gaps_;  // In the run's time: in order, and apart.
};

}  // namespace hpcprof::report
