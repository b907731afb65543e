// Simulated ranks that list at a steady rate, for far longer than a test could run.
#include "writer/size_budget.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "common/base/units.h"

namespace hpcprof::size_budget_test {

constexpr uint64_t kDay = 86'400 * kSecond, kEpoch = 1'800'000'000 * kSecond;

struct Rank {
  Rank(uint64_t limit, uint64_t bytes_a_second, uint64_t flush_bytes, uint64_t start_ns,
       uint64_t end_ns) {
    SizeBudget budget(limit);
    for (uint64_t now_ns = start_ns + kMillisecond; now_ns < end_ns;) {
      budget.update({kEpoch + now_ns, now_ns - start_ns}, bytes, 0);
      if (!budget.is_thinning()) whole_bytes = bytes;
      if (!budget.lists() && (budget.is_stretch_due() || budget.is_flush_due())) {
        bytes += flush_bytes;
        budget.note_flush(flush_bytes);
        last_flush_ns = now_ns;
      }
      if (budget.is_stretch_due()) {
        budget.begin_stretch(bytes);
        stretches.insert(now_ns);
      }
      const uint64_t pause_ns = std::min(budget.pause_ns(), end_ns - now_ns);
      if (budget.lists()) bytes += pause_ns / kMicrosecond * bytes_a_second / 1'000'000;
      now_ns += pause_ns;
    }
    bytes += flush_bytes;
  }

  uint64_t bytes = 1000, whole_bytes = 0, last_flush_ns = 0;
  std::set<uint64_t> stretches;  // When each began.
};

TEST(SizeBudget, HoldsForYearsAndListsThreeQuartersWhole) {
  for (const uint64_t limit : {256 << 10, 16 << 20, 1 << 30}) {
    for (const uint64_t rate : {1000, 50'000, 2'000'000}) {
      const Rank rank(limit, rate, 10'000, 0, 3000 * kDay);
      EXPECT_LE(rank.bytes, limit) << rate;
      EXPECT_GE(rank.whole_bytes, limit / 100 * 74) << rate;
    }
  }
}

TEST(SizeBudget, KeepsStretchesAndFlushesComingToTheEndOfADay) {
  const Rank rank(1 << 30, 100'000, 10'000, 0, kDay);
  uint64_t last_ns = (768 << 20) / 100'000 * kSecond;
  for (const uint64_t time_ns : rank.stretches) {
    EXPECT_LE(time_ns - last_ns, time_ns / 15);
    last_ns = time_ns;
  }
  EXPECT_GT(last_ns, kDay / 15 * 14);
  EXPECT_GT(rank.last_flush_ns, kDay - 300 * kSecond);
}

TEST(SizeBudget, RanksThatDifferBeginStretchesTogether) {
  const Rank quick(64 << 20, 900'000, 40'000, 0, kDay);
  const Rank slow(64 << 20, 20'000, 1000, 1234 * kMillisecond, kDay);
  size_t shared = 0;
  for (const uint64_t time_ns : quick.stretches) {
    if (time_ns < *slow.stretches.begin()) continue;
    EXPECT_TRUE(slow.stretches.contains(time_ns)) << time_ns;
    ++shared;
  }
  EXPECT_GE(shared, 16);  // At least four in each doubling of the run's time.
}

TEST(SizeBudget, RationsDefinitionsAndGivesLateOnesRoomAgain) {
  SizeBudget budget(1600'000);
  budget.update({kEpoch + 100 * kSecond, 100 * kSecond}, 1200'000, 0);
  EXPECT_TRUE(budget.is_thinning() && budget.has_room_for_definitions());
  budget.update({kEpoch + 101 * kSecond, 101 * kSecond}, 1280'000, 80'000);
  EXPECT_FALSE(budget.has_room_for_definitions());
  budget.update({kEpoch + 200 * kSecond, 200 * kSecond}, 1280'000, 80'000);
  EXPECT_TRUE(budget.has_room_for_definitions());
}

}  // namespace hpcprof::size_budget_test
