// The time that a rank spent waiting in MPI calls of threads other than its main one: while such a
// thread is in MPI, the main thread is idle, and no third thread works.
#pragma once

#include "tools/report/matching/rank_trace.h"

namespace hpcprof::report {

struct SideWaits {
  std::vector<LabelledInterval> waits;  // Each one's label is the waiting in it.
  uint64_t unknown_ns = 0;              // For which the main thread's samples do not tell.
  std::string why_unknown;
  uint64_t unsampled_ns = 0;  // Of the waits, in which threads without samples may have worked.
};

// Reads the process's events once more.
SideWaits find_side_waits(const Process& process, const Definitions& definitions,
                          uint32_t main_thread, Interval region);

}  // namespace hpcprof::report
