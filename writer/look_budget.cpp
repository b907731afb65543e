#include "writer/look_budget.h"

#include <algorithm>

#include "common/base/units.h"

namespace hpcprof {
namespace {

constexpr double kTimePerLookTime = 200, kAllowanceNs = 5 * kMillisecond;
constexpr double kUseMemoryNs = 500 * kMillisecond, kRoundsInMean = 16, kLeastShare = 1.0 / 32;

}  // namespace

void LookBudget::charge(uint64_t now_ns, uint64_t cost_ns) {
  const double passed_ns = charged_ns_ != 0 ? static_cast<double>(now_ns - charged_ns_) : 0;
  charged_ns_ = now_ns;
  wall_ns_ += passed_ns;
  const double kept = kUseMemoryNs / (kUseMemoryNs + passed_ns);
  for (double* const sum : {&wall_ns_, &cpu_ns_, &queued_ns_}) *sum *= kept;
  const double repaid_ns = passed_ns / time_per_look_time();
  debt_ns_ = std::clamp(debt_ns_ - repaid_ns + static_cast<double>(cost_ns), 0.0, 2 * kAllowanceNs);
}

void LookBudget::charge_round(uint64_t now_ns, uint64_t cost_ns) {
  charge(now_ns, cost_ns);
  mean_cost_ns_ += (static_cast<double>(cost_ns) - mean_cost_ns_) / kRoundsInMean;
}

// The debt settles at the allowance. The mean cost sets the pace, because if a dear look put off
// the next, its stack would get too much time.
uint64_t LookBudget::period_ns() const {
  return static_cast<uint64_t>(mean_cost_ns_ * time_per_look_time() * debt_ns_ / kAllowanceNs);
}

// Waking takes a moment even on a free core, which must not count for a process that hardly runs.
double LookBudget::time_per_look_time() const {
  if (wall_ns_ == 0) return kTimePerLookTime;
  const double contention = 2 * queued_ns_ / (cpu_ns_ + wall_ns_ / 50);
  return kTimePerLookTime /
         std::clamp(std::max(cpu_ns_ / wall_ns_, 1 - contention), kLeastShare, 1.0);
}

double LookBudget::slowdown() const {
  if (wall_ns_ == 0) return 1;
  return 1 / std::clamp(std::max(cpu_ns_, wall_ns_ - queued_ns_) / wall_ns_, kLeastShare, 1.0);
}

}  // namespace hpcprof
