#include "writer/size_budget.h"

#include <algorithm>
#include <bit>

#include "common/base/units.h"

namespace hpcprof {
namespace {

// Each is the part of what is left that may be spent in a time as long as the process's age.
constexpr double kStretchesPart = 0.3, kFlushesPart = 0.15, kDefinitionsPart = 0.1;

constexpr uint64_t kShortestFlushPeriodNs = 1 << 29, kLongestPeriodNs = uint64_t{1} << 62;
constexpr uint64_t kShortestPauseNs = kMillisecond;

// Where a period has this many bytes, three short stretches lie between two long ones. The long
// ones hold long steps, and the short ones show sooner that the run has changed.
constexpr uint64_t kBytesToDivide = 128 << 10;

// The last flush of a small MPI program, with the stacks of its end, takes about this much.
constexpr uint64_t kLeastReserve = 8 << 10;

}  // namespace

SizeBudget::SizeBudget(uint64_t limit_bytes)
    : limit_(limit_bytes -
             std::min(limit_bytes / 3, saturating_sub(kLeastReserve, limit_bytes / 16))),
      left_(limit_ - limit_ / 16),
      end_bytes_(limit_ - limit_ / 4),
      latest_bytes_(end_bytes_ + limit_ / 16) {}

void SizeBudget::update(Moment now, uint64_t bytes, uint64_t defined_bytes) {
  const uint64_t passed_ns = saturating_sub(now.age_ns, now_.age_ns);
  now_ = now;
  bytes_ = bytes;
  left_ = saturating_sub(limit_ - limit_ / 16, bytes);
  definition_credit_ += static_cast<int64_t>(share(kDefinitionsPart, passed_ns));
  charge_definitions(defined_bytes);
  const auto most_credit = static_cast<int64_t>(left_ / 4);
  definition_credit_ = is_thinning_ ? std::min(definition_credit_, most_credit) : most_credit;
  if (lists_ && bytes >= end_bytes_) end_listing();
}

void SizeBudget::charge_definitions(uint64_t defined_bytes) {
  definition_credit_ -= static_cast<int64_t>(saturating_sub(defined_bytes, defined_bytes_));
  defined_bytes_ = defined_bytes;
}

void SizeBudget::check(uint64_t bytes) {
  left_ = std::min(left_, saturating_sub(limit_ - limit_ / 16, bytes));
  if (lists_ && bytes >= latest_bytes_) end_listing();
}

void SizeBudget::end_listing() {
  lists_ = false;
  next_flush_ns_ = next_multiple(period_for(flush_bytes_, kFlushesPart, kShortestFlushPeriodNs));
  if (is_thinning_) return;
  is_thinning_ = true;
  definition_credit_ = static_cast<int64_t>(left_ / 4);
  plan_stretch();
}

void SizeBudget::begin_stretch(uint64_t bytes) {
  const uint64_t granted = std::min(next_stretch_bytes_, left_ / 4);
  lists_ = granted > 0;
  begin_ns_ = now_.age_ns;
  begin_bytes_ = bytes_ = bytes;
  end_bytes_ = bytes + granted;
  latest_bytes_ = end_bytes_ + granted;
  plan_stretch();
}

// The last fifth of a run always has a stretch, unless the flush that begins one would cost more
// than the stretch.
void SizeBudget::plan_stretch() {
  const uint64_t period_ns = period_for(flush_bytes_, kStretchesPart, now_.age_ns / 4);
  const uint64_t bytes = share(kStretchesPart, period_ns);
  const bool is_divided = bytes >= kBytesToDivide;
  next_stretch_ns_ = next_multiple(is_divided ? period_ns / 4 : period_ns);
  next_stretch_bytes_ =
      !is_divided ? bytes : bytes / 7 * (next_stretch_ns_ % period_ns == 0 ? 4 : 1);
}

void SizeBudget::note_flush(uint64_t bytes) {
  flush_bytes_ = bytes;
  next_flush_ns_ = next_multiple(period_for(bytes, kFlushesPart, kShortestFlushPeriodNs));
}

uint64_t SizeBudget::pause_ns() const {
  uint64_t pause_ns =
      is_thinning_ ? saturating_sub(next_stretch_ns_, now_.unix_ns) : kLongestPeriodNs;
  if (!lists_) return is_flush_due() ? pause_ns : std::min(pause_ns, next_flush_ns_ - now_.unix_ns);
  // Half of the time that the room will last. The first bytes of a stretch say little of that.
  const auto listed_ns = static_cast<double>(saturating_sub(now_.age_ns, begin_ns_));
  const double times = static_cast<double>(saturating_sub(end_bytes_, bytes_)) /
                       static_cast<double>(2 * saturating_sub(bytes_, begin_bytes_) + 1);
  const double ns = std::min(listed_ns * (is_thinning_ ? std::min(times, 2.0) : times),
                             static_cast<double>(kLongestPeriodNs));
  return std::min(pause_ns, std::max(static_cast<uint64_t>(ns), kShortestPauseNs));
}

uint64_t SizeBudget::share(double part, uint64_t period_ns) const {
  const double ages = static_cast<double>(period_ns) / static_cast<double>(now_.age_ns + 1);
  return static_cast<uint64_t>(static_cast<double>(left_) * std::min(part * ages, 0.25));
}

// The shortest power of two whose share pays for `bytes`, from the last one up to `least_ns` on.
uint64_t SizeBudget::period_for(uint64_t bytes, double part, uint64_t least_ns) const {
  uint64_t period_ns = std::bit_floor(std::max(least_ns, 8 * kShortestPauseNs));
  while (period_ns < kLongestPeriodNs && share(part, period_ns) <= bytes) period_ns *= 2;
  return period_ns;
}

uint64_t SizeBudget::next_multiple(uint64_t period_ns) const {
  return (now_.unix_ns / period_ns + 1) * period_ns;
}

}  // namespace hpcprof
