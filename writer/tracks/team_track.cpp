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

std::pair<uint64_t, uint64_t> span_in_ns(const auto& entry, const TickConverter::Line& clock) {
  const uint64_t begin_ns = clock.to_ns(entry.begin_ticks);
  return {begin_ns, std::max(begin_ns, clock.to_ns(entry.end_ticks))};
}

uint64_t length_in_ns(uint64_t ticks, const TickConverter::Line& clock) {
  return clock.to_ns(clock.ticks + ticks) - clock.ns;
}

// These give an entry's records to a Listing or a Choosing.
void add_entry(const ConstructEntry& entry, auto& out) {
  const auto [begin_ns, end_ns] = span_in_ns(entry, out.clock);
  if (entry.is_solo) {
    out.add_span(format::SoloRange{begin_ns, end_ns, entry.site});
  } else {
    out.add_span(format::Range{begin_ns, end_ns, entry.site});
  }
}

void add_entry(const BarrierEntry& entry, auto& out) {
  entry.team->idle_ticks +=
      take_arrivals(*entry.team, entry.threads, entry.number, 0, entry.end_ticks).idle_ticks;
  const auto [begin_ns, end_ns] = span_in_ns(entry, out.clock);
  out.add_span(format::Range{begin_ns, end_ns, entry.site});
}

void add_entry(const RegionEntry& entry, auto& out) {
  out.close_region(entry.begin_ticks);
  const BarrierTotals closing = take_arrivals(*entry.team, entry.threads, Arrival::kClosing,
                                              entry.begin_ticks, entry.end_ticks);
  const uint64_t idle_ticks = std::exchange(entry.team->idle_ticks, 0) + closing.idle_ticks;
  auto [begin_ns, end_ns] = span_in_ns(entry, out.clock);
  const uint64_t whole_ns = end_ns - begin_ns;
  if (!out.clip(begin_ns, end_ns)) return;
  const bool is_measured = entry.threads != 0 && closing.threads == entry.threads &&
                           !entry.has_unseen_tasks && end_ns - begin_ns == whole_ns;
  out.add_region(
      {begin_ns, end_ns, entry.site},
      {entry.threads, is_measured, is_measured ? length_in_ns(idle_ticks, out.clock) : 0,
       is_measured ? length_in_ns(closing.busy_ticks, out.clock) : 0, entry.is_nested ? 2U : 1U});
}

void add_entry(const SoloRegionEntry& entry, auto& out) {
  out.close_region(entry.begin_ticks);
  auto [begin_ns, end_ns] = span_in_ns(entry, out.clock);
  if (!out.clip(begin_ns, end_ns)) return;
  const uint64_t waited_ns =
      entry.waited_ticks != 0 ? length_in_ns(entry.waited_ticks, out.clock) : 0;
  out.add_solo_region({begin_ns, end_ns, entry.site, entry.is_nested ? 2U : 1U,
                       std::min(waited_ns, end_ns - begin_ns)});
}

void add_entry(const RegionBeginEntry& entry, auto& out) { out.open_region(entry); }

// False if the first entry is none of OpenMP's.
bool take_team_entry(RingEntries& entries, auto& out) {
  return [&]<class... Entries>(format::RecordList<Entries...>, uint32_t kind) {
    return ((kind == Entries::kType.kind &&
             (add_entry(entries.as<Entries>(), out), entries.pop<Entries>(), true)) ||
            ...);
  }(format::RecordList<ConstructEntry, RegionBeginEntry, SoloRegionEntry, RegionEntry,
                       BarrierEntry>{},
         entries.kind());
}

[[gnu::noinline]] void push_region(PushedRanges& pushed, const RegionBeginEntry& entry) {
  pushed.ranges.push_back({entry.ticks, entry.ticks, entry.site, format::SiteKind::kPushPop});
}

}  // namespace

// Applies the window, the threshold and the detail to each span.
class TeamTrack::Choosing {
 public:
  explicit Choosing(TeamTrack& track) : clock(track.context_.clock.line()), track_(track) {}

  void open_region(const RegionBeginEntry& entry) { push_region(track_.pushed_, entry); }
  void close_region(uint64_t begin_ticks) { track_.pushed_.forget(begin_ticks); }

  bool clip(uint64_t& begin_ns, uint64_t& end_ns) const {
    return track_.context_.window.clip(begin_ns, end_ns);
  }
  bool add_span(const auto& record) { return track_.chunk_.add_span(track_.context_, record); }

  void add_region(const format::Range& region, const format::RegionTeam& team) {
    add_span(region) ? track_.chunk_.records.add(team) : track_.fold(region, team);
  }
  void add_solo_region(const format::SoloRange& region) {
    if (add_span(region)) return;
    track_.fold({region.begin_ns, region.end_ns, region.site},
                {1, true, 0, region.end_ns - region.begin_ns - region.waited_ns, region.level});
  }

  const TickConverter::Line clock;

 private:
  TeamTrack& track_;
};

// Does the same where all of them are listed. Until `finish` it changes only itself, so that it can
// stay in registers.
class TeamTrack::Listing {
 public:
  explicit Listing(TeamTrack& track)
      : clock(track.context_.clock.line()),
        track_(track),
        records_(track.chunk_.records.open(2 * RingEntries::kRunBytes)) {}

  void open_region(const RegionBeginEntry& entry) {
    if (opened_ != nullptr) push_region(track_.pushed_, *opened_);
    opened_ = &entry;
  }
  void close_region(uint64_t begin_ticks) {
    if (opened_ != nullptr && opened_->ticks == begin_ticks) [[likely]] {
      opened_ = nullptr;
    } else {
      track_.pushed_.forget(begin_ticks);
    }
  }

  static bool clip(uint64_t& /*begin_ns*/, uint64_t& /*end_ns*/) { return true; }
  void add_span(const auto& record) {
    first_ns_ = std::min(first_ns_, record.begin_ns);
    last_ns_ = std::max(last_ns_, record.end_ns);
    records_.add(record);
  }

  void add_region(const format::Range& region, const format::RegionTeam& team) {
    add_span(region);
    records_.add(team);
  }
  void add_solo_region(const format::SoloRange& region) { add_span(region); }

  void finish() {
    track_.chunk_.records.close(records_);
    track_.chunk_.cover(first_ns_, last_ns_);
    if (opened_ != nullptr) push_region(track_.pushed_, *opened_);
  }

  const TickConverter::Line clock;

 private:
  TeamTrack& track_;
  format::RecordCursor records_;
  uint64_t first_ns_ = UINT64_MAX, last_ns_ = 0;
  const RegionBeginEntry* opened_ = nullptr;  // The innermost, unless it has been pushed.
};

void TeamTrack::take(RingEntries& entries, bool takes_run) {
  const bool has_always_recorded = context_.window.is_open() && context_.window.holds(0);
  if (takes_run && has_always_recorded && context_.detail == Detail::kEverything &&
      context_.threshold_ns == 0) {
    return list_run(entries);
  }
  Choosing out(*this);
  take_team_entry(entries, out);
}

[[gnu::noinline, gnu::flatten]] void TeamTrack::list_run(RingEntries& entries) {
  RingEntries rest = entries;
  Listing out(*this);
  while (!rest.empty() && take_team_entry(rest, out)) {
  }
  out.finish();
  entries = rest;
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
