// The chain of work that decided when the run ended. It is found backwards: from the rank that
// finished last, go back to its last wait, change to the rank that ended that wait, and so on.
// Within a rank, it changes between threads and streams in the same way.
#pragma once

#include "tools/report/matching/extrapolation.h"
#include "tools/report/matching/gpu/lane_walk.h"
#include "tools/report/matching/matching.h"

namespace hpcprof::report {

// Those of all ranks, by RankWindow.
struct AllWaits {
  Parcels of_calls;
  Parcels of_kernels, of_lanes;  // Only in a run with GPUs.
};

// The time in which the path may be on one rank, on its clock.
struct PathRegion {
  Interval time;
  const Process* process = nullptr;
};

// Asks about each stretch of the path, under `account`. `regions` are by the rank's slot.
// `Asking` is Asker or LaneAsker. In a run with `gaps`, the account gets a Weight.
template <class Asking>
void walk_critical_path(Matching& matching, const AllWaits& waits,
                        std::span<const PathRegion> regions, const RunGaps& gaps, uint64_t account,
                        Asking& asker);

}  // namespace hpcprof::report
