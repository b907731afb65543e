#include "tools/report/matching/path_segments.h"

#include "tools/report/matching/critical_path.h"

namespace hpcprof::report {
namespace {

// By the rank's slot. The ranks can be compared only until the first of them stops.
std::vector<PathRegion> comparable_regions(const Matching& matching, Interval time) {
  const auto process_of = [&](const RankOutline& rank) -> const Process& {
    return *matching.traces.at(rank.rank).process;
  };
  std::vector<PathRegion> regions(matching.ranks.slots());
  for (uint32_t slot = 1; slot < regions.size(); ++slot) {
    const RankOutline& rank = matching.ranks.at(slot);
    if (rank.stops_ns == kUnbounded) continue;
    time.end_ns = std::min(time.end_ns, narrow(process_of(rank).to_run_time(rank.stops_ns)));
  }
  for (uint32_t slot = 1; slot < regions.size(); ++slot) {
    const RankOutline& rank = matching.ranks.at(slot);
    regions[slot] = {process_of(rank).from_run_time(time).clip(rank.region), &process_of(rank)};
  }
  return regions;
}

// Splits one visit to a rank wherever the path changes between its threads and streams.
void follow_lanes(const LaneQuestion& visit, LaneCursor& cursor, const auto& take) {
  Interval left{visit.begin_ns, visit.end_ns()};
  uint32_t lane = cursor.seek(visit.lane, left.end_ns);
  for (; cursor.peek() != nullptr && cursor.peek()->time_ns > left.begin_ns; cursor.pass()) {
    const LaneWait& wait = *cursor.peek();
    if (wait.lane != lane) continue;
    take(lane, {wait.time_ns, left.end_ns});
    left.end_ns = wait.time_ns;
    lane = wait.cause;
  }
  take(lane, left);
}

}  // namespace

void for_each_path_segment(Matching& matching, Interval time,
                           const std::function<void(const PathSegment&)>& take) {
  if (matching.ranks.slots() <= 1 || matching.first_untraced() != nullptr) return;
  AllWaits waits{matching.waits, matching.nccl_waits, {}};
  for (const auto& [rank, trace] : matching.traces)
    waits.of_lanes.insert(waits.of_lanes.end(), trace.lane_waits.begin(), trace.lane_waits.end());
  sort_parcels(waits.of_lanes);
  Outbox<LaneQuestion> outbox(matching.store);
  LaneAsker asker(outbox);
  walk_critical_path(matching, waits, comparable_regions(matching, time),
                     RunGaps(matching.ranks, matching.clocks), 0, asker);
  Parcels visits = outbox.finish();
  sort_parcels(visits);
  for (const auto& [rank, trace] : matching.traces) {
    LaneCursor cursor(matching.store, trace.lane_waits);
    const Process* const process = trace.process;
    const std::function<void(uint32_t, Interval)> take_part = [&](uint32_t lane, Interval span) {
      if (span.length() > 0) take({process, lane, span});
    };
    // The walk goes back in time, and so does each window's list of visits.
    std::vector<ParcelSpan> windows =
        split_parcels(RankWindow::all_of(visits, rank), &Parcel::address);
    for (; !windows.empty(); windows.pop_back()) {
      for (ParcelReader<LaneQuestion> visit(matching.store, windows.back()); visit; visit.next())
        follow_lanes(*visit, cursor, take_part);
    }
  }
}

}  // namespace hpcprof::report
