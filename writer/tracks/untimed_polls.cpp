#include "writer/tracks/untimed_polls.h"

#include "writer/buffers/entries.h"

namespace hpcprof {

void UntimedPolls::learn(uint32_t site, uint64_t ns) {
  if (ns > kLongestPollTurn) return;
  if (site >= mean_by_site_.size()) mean_by_site_.resize(site + 1);
  uint32_t& mean = mean_by_site_[site];
  mean = static_cast<uint32_t>(mean == 0 ? ns * kScale : mean - mean / kScale + ns);
}

void UntimedPolls::add(uint32_t site, uint64_t calls) {
  const auto known = std::ranges::find(waiting_, site, &Count::site);
  (known != waiting_.end() ? *known : waiting_.emplace_back(Count{site, 0})).calls += calls;
}

uint64_t UntimedPolls::calls() const {
  uint64_t all = 0;
  for (const Count& count : waiting_) all += count.calls;
  return all;
}

// A site that has no timed empty poll is taken to fill its turns.
uint64_t UntimedPolls::inside_ns(const Count& count) const {
  const uint64_t mean = count.site < mean_by_site_.size() ? mean_by_site_[count.site] : 0;
  return count.calls * (mean != 0 ? mean : mean_turn_) / kScale;
}

uint64_t UntimedPolls::inside_ns() const {
  uint64_t all = 0;
  for (const Count& count : waiting_) all += inside_ns(count);
  return all;
}

uint64_t UntimedPolls::turns_ns() const {
  return std::min(std::max(inside_ns(), calls() * mean_turn_ / kScale), kLongestPollStretch);
}

void UntimedPolls::learn_turns(uint64_t ns) {
  if (!empty()) mean_turn_ = std::min(ns / calls(), kLongestPollTurn) * kScale;
}

uint64_t UntimedPolls::move_to(SiteTotals& totals, uint64_t begin_ns, uint64_t end_ns) {
  const uint64_t span_ns = end_ns - begin_ns, wanted_ns = inside_ns();
  uint64_t idle_ns = span_ns;
  for (const Count& count : waiting_) {
    const uint64_t ns =
        wanted_ns > span_ns ? inside_ns(count) * span_ns / wanted_ns : inside_ns(count);
    format::Summary& summary = totals.at(count.site, begin_ns, end_ns);
    const uint64_t mean_ns = ns / count.calls;
    summary.min_ns = summary.calls == 0 ? mean_ns : std::min(summary.min_ns, mean_ns);
    summary.max_ns = std::max(summary.max_ns, mean_ns);
    summary.calls += count.calls;
    summary.total_ns += ns;
    summary.estimated_ns += ns;
    idle_ns -= ns;
  }
  clear();
  return idle_ns;
}

}  // namespace hpcprof
