#include "collectors/openmp/team.h"

#include <bit>

#include "common/base/system.h"

namespace hpcprof::openmp {

[[gnu::noinline]] void Team::grow(uint32_t most_threads) {
  constexpr uint32_t kLargestTeam = 1 << 16;  // A program may ask for any number.
  if (queues != nullptr && queues->queues.size() == kLargestTeam) return;
  const ErrnoKeeper keep;
  Roster& roster = rosters_.emplace_back(std::bit_ceil(std::min(most_threads, kLargestTeam)));
  for (size_t i = 0; queues != nullptr && i < queues->queues.size(); ++i) {
    roster.queues[i] = queues->queues[i].load();
  }
  queues = &roster;
}

[[gnu::noinline]] ArrivalQueue* Team::add_queue(uint32_t index) {
  const ErrnoKeeper keep;
  return queues->queues[index] = new ArrivalQueue;
}

}  // namespace hpcprof::openmp
