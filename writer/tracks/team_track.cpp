#include "writer/tracks/team_track.h"

#include <algorithm>

namespace hpcprof {
namespace {

// A processor may read its counter this much ahead of the load that ends a barrier.
constexpr uint64_t kEarlyReadTicks = 1000;

// What the threads' arrivals at one barrier add up to.
struct BarrierTotals {
  uint64_t threads = 0, idle_ticks = 0, busy_ticks = 0;
};

// Takes the arrivals at a barrier that lie between two times. A thread has none if it was not
// traced or the barrier was cancelled, and a lost entry leaves older ones behind.
BarrierTotals take_arrivals(const TeamQueues& team, size_t threads, uint64_t barrier,
                            uint64_t begin_ticks, uint64_t end_ticks) {
  BarrierTotals totals;
  uint64_t last = 0, free_since_sum = 0;
  for (const auto& member : team.queues.first(std::min(threads, team.queues.size()))) {
    ArrivalQueue* const queue = member.load(std::memory_order_acquire);
    if (queue == nullptr) continue;
    const Arrival* arrival = nullptr;
    while ((arrival = queue->front()) != nullptr && arrival->barrier <= barrier &&
           arrival->free_since <= end_ticks + kEarlyReadTicks) {
      const Arrival taken = *arrival;
      queue->pop();
      if (taken.barrier != barrier || taken.free_since < begin_ticks) continue;
      ++totals.threads;
      totals.idle_ticks += taken.idle_ticks;
      totals.busy_ticks += taken.busy_ticks;
      free_since_sum += taken.free_since;
      last = std::max(last, taken.free_since);
      break;
    }
  }
  totals.idle_ticks += last * totals.threads - free_since_sum;
  return totals;
}

}  // namespace

std::pair<uint64_t, uint64_t> TeamTrack::span_of(const auto& entry) const {
  const uint64_t begin_ns = context_.clock.to_ns(entry.begin_ticks);
  return {begin_ns, std::max(begin_ns, context_.clock.to_ns(entry.end_ticks))};
}

// Of a sum of ticks from the entry's span.
uint64_t TeamTrack::length_ns(const auto& entry, uint64_t ticks) const {
  return context_.clock.to_ns(entry.begin_ticks + ticks) - context_.clock.to_ns(entry.begin_ticks);
}

[[gnu::flatten]] void TeamTrack::take(const ConstructEntry& entry) {
  const auto [begin_ns, end_ns] = span_of(entry);
  if (entry.is_solo) {
    chunk_.add_span(context_, format::SoloRange{begin_ns, end_ns, entry.site});
  } else {
    chunk_.add_span(context_, format::Range{begin_ns, end_ns, entry.site});
  }
}

[[gnu::flatten]] void TeamTrack::take(const BarrierEntry& entry) {
  entry.team->idle_ticks +=
      take_arrivals(*entry.team, entry.threads, entry.number, 0, entry.end_ticks).idle_ticks;
  const auto [begin_ns, end_ns] = span_of(entry);
  chunk_.add_span(context_, format::Range{begin_ns, end_ns, entry.site});
}

[[gnu::flatten]] void TeamTrack::take(const RegionEntry& entry) {
  const BarrierTotals closing = take_arrivals(*entry.team, entry.threads, Arrival::kClosing,
                                              entry.begin_ticks, entry.end_ticks);
  const uint64_t idle_ticks = std::exchange(entry.team->idle_ticks, 0) + closing.idle_ticks;
  auto [begin_ns, end_ns] = span_of(entry);
  const uint64_t whole_ns = end_ns - begin_ns;
  if (!context_.window.clip(begin_ns, end_ns)) return;
  const bool is_measured = entry.threads != 0 && closing.threads == entry.threads &&
                           !entry.has_unseen_tasks && end_ns - begin_ns == whole_ns;
  const format::RegionTeam team{
      entry.threads, is_measured, is_measured ? length_ns(entry, idle_ticks) : 0,
      is_measured ? length_ns(entry, closing.busy_ticks) : 0, entry.is_nested ? 2U : 1U};
  if (chunk_.add_span(context_, format::Range{begin_ns, end_ns, entry.site})) {
    return chunk_.records.add(team);
  }
  fold({begin_ns, end_ns, entry.site}, team);
}

[[gnu::flatten]] void TeamTrack::take(const SoloRegionEntry& entry) {
  auto [begin_ns, end_ns] = span_of(entry);
  if (!context_.window.clip(begin_ns, end_ns)) return;
  const uint32_t level = entry.is_nested ? 2 : 1;
  const uint64_t waited_ns = entry.waited_ticks != 0
                                 ? std::min(length_ns(entry, entry.waited_ticks), end_ns - begin_ns)
                                 : 0;
  if (!chunk_.add_span(context_, format::SoloRange{begin_ns, end_ns, entry.site, level, waited_ns}))
    fold({begin_ns, end_ns, entry.site}, {1, true, 0, end_ns - begin_ns - waited_ns, level});
}

[[gnu::noinline]] void TeamTrack::fold(const format::Range& region,
                                       const format::RegionTeam& team) {
  format::TeamTotal& total = totals_
                                 .try_emplace({region.site, team.level},
                                              format::TeamTotal{region.begin_ns, 0, region.site})
                                 .first->second;
  total.begin_ns = std::min(total.begin_ns, region.begin_ns);
  total.end_ns = std::max(total.end_ns, region.end_ns);
  total.threads = std::max(total.threads, team.threads);
  total.level = team.level;
  const uint64_t ns = region.end_ns - region.begin_ns;
  if (!team.measured) {
    total.unmeasured_ns += ns;
    return;
  }
  total.busy_ns += team.busy_ns;
  total.wall_ns += ns;
  total.thread_ns += ns * team.threads;
  total.imbalance_ns += team.imbalance_ns;
}

void TeamTrack::add_totals() {
  for (const auto& [key, total] : totals_) chunk_.records.add(total);
  totals_.clear();
}

}  // namespace hpcprof
