// The made-up thread that has the totals of those for which a file had no room.
#pragma once

#include "tools/report/input/process.h"

namespace hpcprof::report {

// How many threads it stands for; 0 if the process has none.
inline uint64_t merged_threads(const Process& process) {
  constexpr auto kKind = static_cast<size_t>(LossKind::kThreadsMerged);
  return kKind < process.losses.size() ? process.losses[kKind] : 0;
}

// Its clocks are sums, and so do not describe any one thread.
inline bool is_merged_thread(const Process& process, uint32_t thread) {
  const auto known = process.threads.find(thread);
  return merged_threads(process) > 0 && known != process.threads.end() && known->second.tid == 0;
}

}  // namespace hpcprof::report
