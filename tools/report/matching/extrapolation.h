// Describes a whole run from the stretches that all its ranks list.
//
// A gap takes after the stretches on either side of it. On the critical path, they stand for it in
// proportion to time. Waits can do better, because the gap's totals have each site's exact time:
// that is divided among waits and their causes as the site's time in those stretches was.
#pragma once

#include <cmath>

#include "tools/report/matching/activities.h"
#include "tools/report/matching/matching.h"
#include "tools/report/matching/run_gaps.h"
#include "tools/report/matching/waiting.h"

namespace hpcprof::report {

// How many times its own length a piece of time counts. It is rounded down by at most 1.1%, and
// travels in bits 21 to 31 of a question's account.
class Weight {
 public:
  Weight() = default;
  explicit Weight(double factor)
      : steps_(static_cast<uint32_t>(
            std::clamp(std::log2(factor) * kStepsToDouble + 1e-9, 0.0, double{kMask}))) {}

  [[gnu::always_inline]] uint64_t times(uint64_t ns) const {
    return steps_ == 0 ? ns : nearest_whole(static_cast<double>(ns) * factor());
  }
  double factor() const { return std::exp2(steps_ / kStepsToDouble); }

  uint64_t put_into(uint64_t account) const {
    return account ^ uint64_t { steps_ } << kShift;
  }

  // Leaves `account` as it was before `put_into`.
  static Weight take_from(uint64_t& account);

 private:
  static constexpr double kStepsToDouble = 64;
  static constexpr uint32_t kShift = 21, kMask = (1 << 11) - 1;

  uint32_t steps_ = 0;
};

// Multiplies the answers by the weights in their accounts, and joins accounts that are then equal.
void apply_weights(Answers& answers);

// A part of one rank's time, cut into gaps and the stretches between them.
class Stretches {
 public:
  struct Piece {
    Interval span;
    bool is_listed = true;
    uint64_t ns = 0;         // Of `span`, while recording was on.
    bool is_covered = true;  // False for a gap that no stretch can stand for.
    double weight = 1;       // Of a listed one, by time.
  };

  Stretches(const RunGaps& gaps, const Process& process, Interval time);

  // Calls `take` with the index of each piece that `span` touches, and with their common part. It
  // goes back in time, as the critical path does.
  void for_each(Interval span, const auto& take) const {
    const auto after = std::ranges::upper_bound(pieces, span.end_ns, {},
                                                [](const Piece& one) { return one.span.begin_ns; });
    for (auto i = static_cast<size_t>(after - pieces.begin());
         i-- > 0 && pieces[i].span.end_ns > span.begin_ns;)
      take(i, pieces[i].span.clip(span));
  }

  // Calls `take` with each listed part of `span`, and its weight by time.
  void split(Interval span, const auto& take) const {
    for_each(span, [&](size_t i, Interval part) {
      if (pieces[i].is_listed && part.length() > 0) take(part, Weight(pieces[i].weight));
    });
  }

  // The indices of the stretches on either side of a gap.
  std::vector<size_t> beside(size_t gap) const;

  std::vector<Piece> pieces;
};

// What each of one rank's waits stands for.
class WaitWeights {
 public:
  // `time` is what was asked for, and `region` the part in which ranks are compared.
  WaitWeights(const RunGaps& gaps, const RankTrace& trace, Interval time, Interval region,
              const BlockStore& store, ParcelSpan waits);

  // Calls `take` with each part of `span` that counts for `wait`, and its weight.
  void split(const Wait& wait, Interval span,
             const std::function<void(Interval, Weight)>& take) const;

  std::map<uint32_t, uint64_t> unexplained_ns;  // By site: time in gaps that no wait stands for.
  Waiting::Thinning thinning;

 private:
  // One site in one piece.
  struct Use {
    uint64_t ns = 0, calls = 0, unexplained_ns = 0;
    double weight = 1;
  };

  Use& use_of(uint32_t site, size_t piece);
  void add(const SiteTime& time);
  uint64_t extrapolate(std::vector<Use>& uses, size_t gap) const;
  void describe(const RunGaps& gaps, Interval region, const BlockStore& store);

  const RankTrace& trace_;
  const Stretches stretches_;
  std::vector<std::vector<Use>> uses_;  // By site, and then by piece.
};

}  // namespace hpcprof::report
