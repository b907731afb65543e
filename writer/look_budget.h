// Paces the observer's looks, so that they take a two-hundredth of what the process has of a core.
//
// Where cores are free, the process has a whole one even while it sleeps. Where a thread waits
// for a core half of the time, it has only the CPU time that it gets: otherwise 64 ranks on two
// cores would spend most of one on looks.
//
// Short blocks need about a thousand looks before their shares are right. So on free cores an
// allowance, which quiet times fill up again, lets looks be four times as frequent.
#pragma once

#include <algorithm>
#include <cstdint>

namespace hpcprof {

class LookBudget {
 public:
  // A look has found that a thread ran, and waited for a core, for this much longer. Threads that
  // wake together wait for each other, so only the longest wait of a round counts.
  void note_use(uint64_t cpu_ns, uint64_t queued_ns) {
    cpu_ns_ += static_cast<double>(cpu_ns);
    longest_wait_ns_ = std::max(longest_wait_ns_, queued_ns);
  }

  // Looks that ended at `now_ns` took `cost_ns`. Those of a round come as often as `period_ns`
  // allows, and the others with each flush.
  void charge(uint64_t now_ns, uint64_t cost_ns);
  void charge_round(uint64_t now_ns, uint64_t cost_ns);

  // The shortest mean time from one round to the next.
  uint64_t period_ns() const;

  // How many times as long the process has taken lately, by waiting for cores. At least 1.
  double slowdown() const;

 private:
  double share() const;  // Of a core.

  uint64_t charged_ns_ = 0;                          // The time of the last charge.
  double wall_ns_ = 0, cpu_ns_ = 0, queued_ns_ = 0;  // These decay.
  uint64_t longest_wait_ns_ = 0;                     // Since the last charge.
  double debt_ns_ = 0, mean_cost_ns_ = 0;
};

}  // namespace hpcprof
