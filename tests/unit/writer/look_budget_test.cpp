#include "writer/look_budget.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "common/base/units.h"

namespace hpcprof {
namespace {

// The threads' time on a core and waiting for one, in percent of wall time.
struct Load {
  uint64_t cpu, queued;
};

// Looks as often as it may, up to every 5 ms. Returns the percentage of a core that this takes.
double percent_spent(LookBudget& budget, uint64_t& now_ns, uint64_t seconds, Load load,
                     uint64_t cost_ns = 100 * kMicrosecond) {
  uint64_t spent_ns = 0;
  const uint64_t begin_ns = now_ns;
  while (now_ns < begin_ns + seconds * kSecond) {
    const uint64_t period_ns = std::max(budget.period_ns(), 5 * kMillisecond);
    budget.note_use(period_ns * load.cpu / 100, period_ns * load.queued / 100);
    budget.charge_round(now_ns += period_ns, cost_ns);
    spent_ns += cost_ns;
  }
  return 100 * static_cast<double>(spent_ns) / static_cast<double>(now_ns - begin_ns);
}

double settled_percent(Load load, uint64_t cost_ns = 100 * kMicrosecond) {
  LookBudget budget;
  uint64_t now_ns = kSecond;
  return percent_spent(budget, now_ns, 2'000, load, cost_ns);
}

TEST(LookBudget, AProcessOnFreeCoresHasAWholeOne) {
  EXPECT_NEAR(settled_percent({50, 0}), 0.5, 0.01);
  EXPECT_NEAR(settled_percent({0, 0}), 0.5, 0.01);
}

TEST(LookBudget, AProcessThatWaitsForCoresHasWhatItGets) {
  EXPECT_NEAR(settled_percent({25, 75}), 0.5 / 4, 0.005);
  EXPECT_NEAR(settled_percent({5, 50}), 0.5 / 20, 0.001);
  EXPECT_NEAR(settled_percent({200, 3000}), 0.5, 0.01);  // Many threads on two cores.
}

TEST(LookBudget, ThreadsThatWaitOnlyForEachOtherKeepMostOfIt) {
  LookBudget budget;
  for (uint64_t round = 1; round <= 100; ++round) {
    for (int thread = 0; thread < 100; ++thread) budget.note_use(0, kMillisecond);
    budget.charge_round(round * 50 * kMillisecond, 100 * kMicrosecond);
  }
  EXPECT_NEAR(budget.slowdown(), 50.0 / 49, 0.005);
  EXPECT_LT(budget.period_ns(), 6 * kMillisecond);  // A whole core allows one in 5 ms.
}

TEST(LookBudget, OneWaitAtTheStartDoesNotMakeTheCoresCrowded) {
  LookBudget budget;
  budget.charge_round(kSecond, 100 * kMicrosecond);
  budget.note_use(0, kMillisecond);
  budget.charge_round(kSecond + kMillisecond, 100 * kMicrosecond);
  EXPECT_LT(budget.slowdown(), 1.1);
  EXPECT_LT(budget.period_ns(), 5 * kMillisecond);
}

TEST(LookBudget, DearRoundsStayWithinIt) {
  for (const uint64_t milliseconds : {1, 5, 50}) {
    const double percent = settled_percent({10, 0}, milliseconds * kMillisecond);
    EXPECT_LT(percent, 0.55) << milliseconds;
    EXPECT_GT(percent, 0.2) << milliseconds;
  }
}

TEST(LookBudget, OnlyAShortRunOnFreeCoresGetsEveryLook) {
  LookBudget free, crowded;
  uint64_t now_ns = kSecond;
  EXPECT_NEAR(percent_spent(free, now_ns, 5, {50, 0}), 2, 0.01);  // 100 us in every 5 ms.
  EXPECT_LT(percent_spent(crowded, now_ns, 5, {3, 97}), 0.1);
}

TEST(LookBudget, TheSlowdownIsThatOfRecentWaitsForCores) {
  LookBudget budget;
  uint64_t now_ns = kSecond;
  percent_spent(budget, now_ns, 10, {10, 90});
  EXPECT_NEAR(budget.slowdown(), 10, 0.1);
  percent_spent(budget, now_ns, 10, {1, 1});
  EXPECT_NEAR(budget.slowdown(), 1, 0.02);
}

}  // namespace
}  // namespace hpcprof
