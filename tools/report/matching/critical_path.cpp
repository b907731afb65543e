#include "tools/report/matching/critical_path.h"

namespace hpcprof::report {
namespace {

// Where the path ends: with the last rank, or as soon as some rank's waits are no longer known.
std::pair<uint32_t, uint64_t> end_of_path(const Matching& matching,
                                          std::span<const PathRegion> regions) {
  const auto clock = [&](uint32_t slot) -> const HostClock& {
    return matching.clocks.of(matching.ranks.at(slot).rank);
  };
  uint32_t last = 1;
  for (uint32_t slot = 1; slot < regions.size(); ++slot) {
    if (clock(slot).run_time(regions[slot].time.end_ns) >
        clock(last).run_time(regions[last].time.end_ns))
      last = slot;
  }
  uint64_t end_ns = regions[last].time.end_ns;
  for (uint32_t slot = 1; slot < regions.size(); ++slot) {
    const uint64_t until_ns = matching.ranks.at(slot).listed_until_ns;
    if (until_ns != kUnbounded)
      end_ns = std::min(end_ns, clock(slot).convert(until_ns, clock(last)));
  }
  return {last, end_ns};
}

// The waits of kernels come by their begins, and those of different streams overlap.
Parcels sorted_by_ends(BlockStore& store, ParcelSpan waits) {
  Outbox<Wait> sorted(store);
  std::multimap<uint64_t, Wait> open;
  const auto release_until = [&](uint64_t time_ns) {
    for (; !open.empty() && open.begin()->first <= time_ns; open.erase(open.begin()))
      sorted.append(0) = open.begin()->second;
  };
  for (ParcelReader<Wait> wait(store, waits); wait; wait.next()) {
    release_until(wait->begin_ns);
    if (wait->has_cause()) open.emplace(wait->span().end_ns, *wait);
  }
  release_until(kUnbounded);
  return sorted.finish();
}

// One rank's part of the path. Each visit lies before the last.
class RankVisit {
 public:
  // Where the path leaves the rank. Without a wait, it began there.
  struct Exit {
    const Wait* wait = nullptr;  // It lasts until `leave`.
    uint64_t time_ns = 0;
  };

  RankVisit(Matching& matching, const AllWaits& waits, const RankOutline& rank)
      : ranks_(matching.ranks),
        main_thread_(rank.main_thread),
        by_ends_(sorted_by_ends(matching.store, RankWindow::all_of(waits.of_kernels, rank.rank))),
        calls_(matching.store, RankWindow::all_of(waits.of_calls, rank.rank)),
        kernels_(matching.store, by_ends_),
        lanes_(matching.store, RankWindow::all_of(waits.of_lanes, rank.rank)) {}

  [[gnu::always_inline]] Exit last_wait_in_call(uint64_t now_ns) {
    while (calls_ &&
           (calls_->begin_ns >= now_ns || !calls_->has_cause() || calls_->thread != main_thread_ ||
            calls_->cause_thread != ranks_[static_cast<uint32_t>(calls_->cause)].main_thread)) {
      calls_.next();
    }
    return calls_ ? Exit{&*calls_, std::min(calls_->span().end_ns, now_ns)} : Exit{};
  }

  Exit last_wait(uint32_t lane, uint64_t now_ns) {
    for (lane = lanes_.seek(lane, now_ns);;) {
      const Exit call = lane == main_thread_ ? last_wait_in_call(now_ns) : Exit{};
      const Exit kernel =
          kernels_ ? Exit{&*kernels_, std::min(kernels_->span().end_ns, now_ns)} : Exit{};
      const LaneWait* const local = lanes_.peek();
      const uint64_t local_ns = local != nullptr ? local->time_ns : 0;
      if (call.wait != nullptr && call.time_ns >= std::max(kernel.time_ns, local_ns)) return call;
      if (kernels_ && kernels_->thread == lane && kernels_->begin_ns < now_ns &&
          kernel.time_ns >= local_ns)
        return kernel;
      if (kernels_ && (local == nullptr || kernel.time_ns > local_ns)) {
        kernels_.next();
      } else if (local == nullptr) {
        return {};
      } else {
        if (local->lane == lane) {
          lane = local->cause;
          now_ns = local_ns;
        }
        lanes_.pass();
      }
    }
  }

  [[gnu::always_inline]] void leave(const Wait& wait) {
    calls_&&& wait == &*calls_ ? calls_.next() : kernels_.next();
  }

  uint64_t left_ns = kUnbounded;  // Keeps clock errors from making loops.
  std::optional<Stretches> stretches;

 private:
  const IdTable<RankOutline>& ranks_;
  const uint32_t main_thread_;
  const Parcels by_ends_;
  ParcelReader<Wait, true> calls_, kernels_;
  LaneCursor lanes_;
};

}  // namespace

template <class Asking>
void walk_critical_path(Matching& matching, const AllWaits& waits,
                        std::span<const PathRegion> regions, const RunGaps& gaps, uint64_t account,
                        Asking& asker) {
  const IdTable<RankOutline>& ranks = matching.ranks;
  std::vector<std::unique_ptr<RankVisit>> visits(regions.size());
  auto [slot, now_ns] = end_of_path(matching, regions);
  for (uint32_t lane = ranks.at(slot).main_thread;;) {
    const RankOutline& rank = ranks.at(slot);
    if (!visits[slot]) {
      visits[slot] = std::make_unique<RankVisit>(matching, waits, rank);
      if (const auto& [time, process] = regions[slot]; !gaps.empty() && process != nullptr)
        visits[slot]->stretches.emplace(gaps, *process, time);
    }
    RankVisit& visit = *visits[slot];
    now_ns = std::min(now_ns, visit.left_ns);
    const auto [wait, time_ns] = std::is_same_v<Asking, LaneAsker>
                                     ? visit.last_wait(lane, now_ns)
                                     : visit.last_wait_in_call(now_ns);
    const uint64_t first_ns = regions[slot].time.begin_ns;
    visit.left_ns = std::max(first_ns, time_ns);
    if (visit.stretches) [[unlikely]] {
      visit.stretches->split({visit.left_ns, now_ns}, [&](Interval part, Weight weight) {
        asker.ask(rank, lane, part, weight.put_into(account));
      });
    } else {
      asker.ask(rank, lane, {visit.left_ns, now_ns}, account);
    }
    if (visit.left_ns == first_ns) return;
    now_ns = visit.left_ns + wait->shift_ns;
    slot = ranks.slot_of(static_cast<uint32_t>(wait->cause));
    lane = wait->cause_thread;
    visit.leave(*wait);
  }
}

template void walk_critical_path(Matching&, const AllWaits&, std::span<const PathRegion>,
                                 const RunGaps&, uint64_t, Asker&);
template void walk_critical_path(Matching&, const AllWaits&, std::span<const PathRegion>,
                                 const RunGaps&, uint64_t, LaneAsker&);

}  // namespace hpcprof::report
