#include "writer/look_budget.h"

#include <algorithm>
#include <utility>

#include "common/base/units.h"

namespace hpcprof {
namespace {

constexpr double kTimePerLookTime = 200, kAllowanceNs = 80 * kMillisecond;
// Over this much debt past the allowance, the looks slow down to their budget.
constexpr double kRampNs = 5 * kMillisecond;
constexpr double kUseMemoryNs = 500 * kMillisecond, kRoundsInMean = 16, kLeastShare = 1.0 / 32;
// Waits count as a part of at least this time, or one between the first two looks would put the
// third off for seconds.
constexpr double kLeastWallNs = 50 * kMillisecond;

}  // namespace

void LookBudget::charge(uint64_t now_ns, uint64_t cost_ns) {
  const double passed_ns = charged_ns_ != 0 ? static_cast<double>(now_ns - charged_ns_) : 0;
  charged_ns_ = now_ns;
  wall_ns_ += passed_ns;
  queued_ns_ += static_cast<double>(std::exchange(longest_wait_ns_, 0));
  const double kept = kUseMemoryNs / (kUseMemoryNs + passed_ns);
  for (double* const sum : {&wall_ns_, &cpu_ns_, &queued_ns_}) *sum *= kept;
  const double repaid_ns = passed_ns * share() / kTimePerLookTime;
  // What one burst costs beyond this is forgiven, as when thousands of threads start.
  const double most_ns = kAllowanceNs + 2 * (kRampNs + mean_cost_ns_);
  debt_ns_ = std::clamp(debt_ns_ - repaid_ns + static_cast<double>(cost_ns), 0.0, most_ns);
}

void LookBudget::charge_round(uint64_t now_ns, uint64_t cost_ns) {
  charge(now_ns, cost_ns);
  mean_cost_ns_ += (static_cast<double>(cost_ns) - mean_cost_ns_) / kRoundsInMean;
}

// The mean cost sets the pace, because if a dear look put off the next, its stack would get too
// much time. The allowance shrinks faster than the share, so that a core's many processes get less
// than one between them.
uint64_t LookBudget::period_ns() const {
  const double over_ns = debt_ns_ - kAllowanceNs * share() * share();
  return static_cast<uint64_t>(mean_cost_ns_ * kTimePerLookTime / share() *
                               std::clamp(over_ns / kRampNs, 0.25, 2.0));
}

double LookBudget::share() const {
  const double wall_ns = std::max(wall_ns_, kLeastWallNs), contention = 2 * queued_ns_ / wall_ns;
  return std::clamp(std::max(cpu_ns_ / wall_ns, 1 - contention), kLeastShare, 1.0);
}

double LookBudget::slowdown() const {
  const double wall_ns = std::max(wall_ns_, kLeastWallNs);
  return 1 / std::clamp(std::max(cpu_ns_, wall_ns - queued_ns_) / wall_ns, kLeastShare, 1.0);
}

}  // namespace hpcprof
