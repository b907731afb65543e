#include "tools/report/matching/run_gaps.h"

#include "tools/report/util/interval_union.h"

namespace hpcprof::report {
namespace {

std::vector<const RankOutline*> all_outlines(const IdTable<RankOutline>& ranks) {
  std::vector<const RankOutline*> all;
  for (uint32_t slot = 1; slot < ranks.slots(); ++slot) all.push_back(&ranks.at(slot));
  return all;
}

}  // namespace

RunGaps::RunGaps(std::span<const RankOutline* const> ranks, const Clocks& clocks)
    : clocks_(clocks) {
  std::vector<std::pair<int64_t, int64_t>> all;
  for (const RankOutline* const rank : ranks) {
    for (const Interval gap : rank->unlisted) {
      if (gap.begin_ns >= rank->region.end_ns) continue;
      const HostClock& clock = clocks.of(rank->rank);
      all.emplace_back(clock.run_time(std::max(gap.begin_ns, rank->clock.life.begin_ns)),
                       gap.end_ns == kUnbounded ? INT64_MAX : clock.run_time(gap.end_ns));
    }
  }
  gaps_ = union_of(std::move(all));
}

RunGaps::RunGaps(const IdTable<RankOutline>& ranks, const Clocks& clocks)
    : RunGaps(all_outlines(ranks), clocks) {}

std::vector<Interval> RunGaps::on_clock_of(int32_t rank) const {
  const HostClock& clock = clocks_.of(rank);
  std::vector<Interval> own;
  own.reserve(gaps_.size());
  for (const auto& [begin, end] : gaps_)
    own.push_back({clock.own_time(begin), end == INT64_MAX ? kUnbounded : clock.own_time(end)});
  return own;
}

bool RunGaps::holds(Interval span, const HostClock& clock) const {
  const auto next = std::ranges::upper_bound(gaps_, clock.run_time(span.begin_ns), {},
                                             &std::pair<int64_t, int64_t>::first);
  return next != gaps_.begin() && clock.run_time(span.end_ns) < next[-1].second;
}

}  // namespace hpcprof::report
