#include "tools/report/matching/extrapolation.h"

namespace hpcprof::report {

// The critical path's account has every bit set, and the others have none of a weight's.
Weight Weight::take_from(uint64_t& account) {
  const bool is_inverted = account >> 32 == UINT32_MAX;
  Weight weight;
  weight.steps_ = static_cast<uint32_t>((is_inverted ? ~account : account) >> kShift) & kMask;
  account = weight.put_into(account);
  return weight;
}

void apply_weights(Answers& answers) {
  for (const auto& [weighted, times] : std::exchange(answers.by_account, {})) {
    uint64_t account = weighted;
    const Weight weight = Weight::take_from(account);
    Answers::ByLabel& sums = answers.by_account[account];
    for (const auto& [label, ns] : times) add_to(sums[label], weight.times(ns));
  }
}

Stretches::Stretches(const RunGaps& gaps, const Process& process, Interval time) {
  // Only the end of the first piece stands for a gap, since start-up is not like the rest.
  constexpr uint64_t kLastPart = 8;
  const auto add = [&](uint64_t end_ns, bool is_listed) {
    const Interval span = time.clip({pieces.empty() ? 0 : pieces.back().span.end_ns, end_ns});
    if (span.length() == 0) return;
    if (!is_listed && !pieces.empty() && !pieces.back().is_listed) {
      pieces.back().span.end_ns = span.end_ns;
    } else {
      pieces.push_back({span, is_listed});
    }
  };
  for (const Interval gap : gaps.on_clock_of(matched_rank(process))) {
    if (pieces.empty())
      add(gap.begin_ns - process.recorded_ns(time.clip({0, gap.begin_ns})) / kLastPart, true);
    add(gap.begin_ns, true);
    add(gap.end_ns, false);
  }
  add(kUnbounded, true);
  for (Piece& piece : pieces) piece.ns = process.recorded_ns(piece.span);
  for (size_t i = 0; i < pieces.size(); ++i) {
    Piece& gap = pieces[i];
    if (gap.is_listed || gap.ns == 0) continue;
    const std::vector<size_t> sides = beside(i);
    // The recorder leaves a quarter of the run's time between two stretches, if it has room.
    const uint64_t age_ns = process.recorded_ns({process.life.begin_ns, gap.span.begin_ns});
    uint64_t sides_ns = 0;
    for (const size_t side : sides) add_to(sides_ns, pieces[side].ns);
    gap.is_covered = sides_ns > 0 && (sides.size() == 2 || gap.ns <= age_ns / 2);
    if (!gap.is_covered) continue;
    for (const size_t side : sides)
      pieces[side].weight += static_cast<double>(gap.ns) / static_cast<double>(sides_ns);
  }
}

std::vector<size_t> Stretches::beside(size_t gap) const {
  std::vector<size_t> sides;
  if (gap > 0) sides.push_back(gap - 1);
  if (gap + 1 < pieces.size()) sides.push_back(gap + 1);
  return sides;
}

WaitWeights::WaitWeights(const RunGaps& gaps, const RankTrace& trace, Interval time,
                         Interval region, const BlockStore& store, ParcelSpan waits)
    : trace_(trace),
      stretches_(gaps, *trace.process, time.clip(trace.process->life)),
      uses_(trace.sites.size()) {
  for (ParcelReader<LabelledInterval> call(store, trace.track(RankTrace::kCalls)); call;
       call.next()) {
    add({{call->begin_ns, call->end_ns()}, call->length_ns, static_cast<uint32_t>(call->label), 1});
  }
  for (ParcelReader<SiteTime> other(store, trace.site_times); other; other.next()) add(*other);
  for (ParcelReader<Wait> wait(store, waits); wait; wait.next()) {
    if (wait->tie != Wait::Tie::kUnexplained) continue;
    stretches_.for_each(wait->span(), [&](size_t piece, Interval part) {
      add_to(use_of(trace.origins[wait->site].site, piece).unexplained_ns, part.length());
    });
  }
  for (uint32_t site = 0; site < uses_.size(); ++site) {
    const CallTraits traits = traits_of_call(trace.sites[site].name);
    if (traits.never_waits || traits.bounds_region ||
        trace.sites[site].role != Role::kCommunication)
      continue;
    for (size_t piece = 0; piece < uses_[site].size(); ++piece) {
      if (stretches_.pieces[piece].is_listed) continue;
      if (const uint64_t ns = extrapolate(uses_[site], piece)) add_to(unexplained_ns[site], ns);
    }
  }
  describe(gaps, region, store);
}

WaitWeights::Use& WaitWeights::use_of(uint32_t site, size_t piece) {
  uses_[site].resize(stretches_.pieces.size());
  return uses_[site][piece];
}

void WaitWeights::add(const SiteTime& time) {
  stretches_.for_each(time.span, [&](size_t piece, Interval part) {
    Use& use = use_of(time.site, piece);
    add_to(use.ns, time.is_call != 0 ? part.length()
                                     : scaled_by(time.ns, part.length(), time.span.length()));
    use.calls += time.is_call;
  });
}

// Returns the part of the site's time in the gap that the stretches cannot stand for: all of it if
// they have too few calls with known partners, and otherwise what is far beyond their pace.
uint64_t WaitWeights::extrapolate(std::vector<Use>& uses, size_t gap) const {
  constexpr uint64_t kLeastCalls = 3, kMostTimesPace = 4;
  const std::vector<Stretches::Piece>& pieces = stretches_.pieces;
  const std::vector<size_t> sides = stretches_.beside(gap);
  Use both;
  uint64_t at_pace_ns = 0;
  for (const size_t side : sides) {
    add_to(both.ns, uses[side].ns);
    add_to(both.unexplained_ns, uses[side].unexplained_ns);
    both.calls += uses[side].calls;
    at_pace_ns = std::max(at_pace_ns, scaled_by(uses[side].ns, pieces[gap].ns, pieces[side].ns));
  }
  if (!pieces[gap].is_covered || both.calls < kLeastCalls || both.ns == 0 ||
      both.unexplained_ns > both.ns / 2) {
    return uses[gap].ns;
  }
  const uint64_t ns = std::min(uses[gap].ns, saturating_mul(at_pace_ns, kMostTimesPace));
  for (const size_t side : sides)
    uses[side].weight +=
        static_cast<double>(ns) / static_cast<double>(both.ns - both.unexplained_ns);
  return uses[gap].ns - ns;
}

void WaitWeights::describe(const RunGaps& gaps, Interval region, const BlockStore& store) {
  const Stretches compared(gaps, *trace_.process, region);
  for (const Stretches::Piece& piece : compared.pieces) {
    const uint64_t ns = piece.ns;
    if (piece.is_listed) add_to(thinning.outside_mpi_ns, Weight(piece.weight).times(ns));
    if (piece.is_listed && thinning.since_ns == 0) continue;
    add_to(thinning.since_ns, ns);
    add_to(thinning.listed_ns, piece.is_listed ? ns : 0);
    add_to(thinning.uncovered_ns, piece.is_covered ? 0 : ns);
    thinning.stretches += piece.is_listed && ns > 0 ? 1 : 0;
  }
  const auto leave_out = [&](Interval span, uint64_t ns) {
    compared.split(span, [&](Interval part, Weight weight) {
      const uint64_t part_ns = scaled_by(ns, part.length(), span.length());
      thinning.outside_mpi_ns = saturating_sub(thinning.outside_mpi_ns, weight.times(part_ns));
    });
  };
  for (ParcelReader<LabelledInterval> call(store, trace_.track(RankTrace::kCalls)); call;
       call.next())
    leave_out({call->begin_ns, call->end_ns()}, call->length_ns);
  for (ParcelReader<LabelledInterval> total(store, trace_.track(RankTrace::kTotals)); total;
       total.next())
    leave_out({total->begin_ns, total->end_ns()}, total->label);
}

// The waits of NCCL's kernels count once wherever they are known.
void WaitWeights::split(const Wait& wait, Interval span,
                        const std::function<void(Interval, Weight)>& take) const {
  const uint32_t site = trace_.origins[wait.site].site;
  if (trace_.sites[site].role != Role::kCommunication || uses_[site].empty()) return take(span, {});
  stretches_.for_each(span, [&](size_t piece, Interval part) {
    if (!stretches_.pieces[piece].is_listed || part.length() == 0) return;
    take(part, wait.tie == Wait::Tie::kUnexplained ? Weight() : Weight(uses_[site][piece].weight));
  });
}

}  // namespace hpcprof::report
