// The cache model and the schedule of address bursts, on traces whose traffic is known.
#include "collectors/cpu/bursts/addresses/cache_model.h"

#include <gtest/gtest.h>

#include <functional>
#include <set>

#include "collectors/cpu/bursts/addresses/burst_schedule.h"
#include "collectors/cpu/bursts/addresses/dependences.h"
#include "common/base/units.h"

namespace hpcprof::bursts::cache_model_test {
namespace {

using format::CacheState;

constexpr uint64_t kKiB = 1024, kMiB = kKiB * kKiB;

// One block that loads 8 bytes and stores 8, at the two addresses of each iteration.
class Copying {
 public:
  explicit Copying(std::function<Address(uint64_t)> offset) : offset_(std::move(offset)) {
    using Shape = AccessSite::Shape;
    code_.sites = {{.asked = 16, .shape = Shape::kPlain, .size = 8, .opens_block = true},
                   {.shape = Shape::kPlain, .size = 8, .is_store = true}};
    code_.operations = {{.sites = 2}};
    code_.blocks = {{.operations = 1}};
  }

  // The program runs on unseen between bursts.
  format::AddressBurst burst(bool of_l3) {
    model_.begin_burst(next_ += 1'234'567);
    for (int piece = 0; piece < 2000 && !model_.has_seen_enough(of_l3); ++piece) {
      std::vector<uint64_t> trace;
      trace.reserve(8192);
      for (int i = 0; i < 4096; ++i, ++next_) {
        trace.push_back((1ULL << 36) + offset_(next_));
        trace.push_back((1ULL << kAddressBits) + (1ULL << 37) + offset_(next_));
      }
      model_.replay(trace, code_);
    }
    return model_.end_burst(code_, items);
  }

  // The bytes that moved into and out of a cache, for each that was asked for.
  double moved(size_t cache) const {
    const format::BlockTraffic& sums = items.at(0).traffic[cache];
    return static_cast<double>(sums.filled + sums.written_back) / static_cast<double>(sums.asked);
  }

  std::vector<BlockItem> items;

 private:
  const std::function<Address(uint64_t)> offset_;
  TracedCode code_;
  CacheModel model_{{32 * kKiB, 512 * kKiB, 4 * kMiB}};
  uint64_t next_ = 0;
};

TEST(CacheModel, AStreamCostsItsFillsAndItsWriteBacks) {
  Copying copying([](uint64_t i) { return 8 * i % (64 * kMiB); });
  EXPECT_EQ(copying.burst(false).l3, CacheState::kUnsettled) << "a first touch is not a miss";
  EXPECT_EQ(copying.burst(true).l3, CacheState::kStreaming);
  for (const size_t cache : {0, 1, 2}) EXPECT_NEAR(copying.moved(cache), 1.5, 0.03) << cache;
  EXPECT_EQ(copying.items[0].traffic[0].scattered, 0U);
  EXPECT_GT(copying.items[0].traffic[0].used, copying.items[0].traffic[0].evicted * 9 / 10);
}

TEST(CacheModel, DataThatFitAreKnownOnceALaterBurstFindsThem) {
  Copying copying([](uint64_t i) { return 8 * i % kMiB; });
  EXPECT_EQ(copying.burst(true).l3, CacheState::kUnsettled);
  const format::AddressBurst second = copying.burst(false);
  EXPECT_EQ(second.l2, CacheState::kOverflowed);
  EXPECT_EQ(second.l3, CacheState::kResident);
  EXPECT_NEAR(copying.moved(1), 1.5, 0.05);
  EXPECT_EQ(copying.moved(2), 0);
}

// Each size has the bursts fall elsewhere in its arrays.
TEST(CacheModel, AFewBurstsFindTheSizeOfDataThatFit) {
  for (uint64_t array = 600 * kKiB; array < kMiB; array += 20 * kKiB) {
    Copying copying([array](uint64_t i) { return 8 * i % array; });
    double hits = 0, distances = 0;
    for (int found = 0, tries = 0; found < 5 && tries < 20; ++tries) {
      if (copying.burst(false).l3 != CacheState::kResident) continue;
      ++found;
      hits += static_cast<double>(copying.items.at(0).traffic[2].hits);
      distances += static_cast<double>(copying.items[0].traffic[2].distances);
    }
    const double ratio = distances / hits / static_cast<double>(2 * array);
    EXPECT_GT(ratio, 0.85) << array;
    EXPECT_LT(ratio, 1.02) << array;
  }
}

TEST(CacheModel, DataThatNearlyFitAreNeverTakenToBeResident) {
  Copying copying([](uint64_t i) { return 8 * i % (3 * kMiB); });
  for (int i = 0; i < 60; ++i) ASSERT_EQ(copying.burst(false).l3, CacheState::kUnsettled) << i;
}

TEST(CacheModel, BlocksThatFitL3DoNotHideTheStreamOfBlocks) {
  constexpr uint64_t kBlock = 512 * kKiB / 8, kSweeps = 6;
  Copying copying([](uint64_t i) { return 8 * (i / kBlock / kSweeps * kBlock + i % kBlock); });
  double moved = 0, bursts = 0;
  for (int i = 0; i < 7; ++i) {
    const CacheState state = copying.burst(true).l3;
    if (state == CacheState::kUnsettled) continue;
    ASSERT_EQ(state, CacheState::kOverflowed);
    moved += copying.moved(2), ++bursts;
  }
  EXPECT_NEAR(moved / bursts, 1.5 / kSweeps, 0.15 * 1.5 / kSweeps);
}

// 256 lines of one colour fit neither cache, though they are only 16 KiB.
TEST(CacheModel, AStrideOfAPageConflictsAndIsScattered) {
  Copying copying([](uint64_t i) { return i % 256 * 4096; });
  copying.burst(false);
  const format::BlockTraffic& in_l1 = copying.items[0].traffic[0];
  EXPECT_NEAR(copying.moved(0), 12, 0.01);
  EXPECT_EQ(in_l1.scattered, in_l1.filled);
  EXPECT_EQ(in_l1.used * 8, in_l1.evicted);
  EXPECT_NEAR(copying.moved(1), 12, 2);
}

// Each run loads, adds for 3 cycles and stores.
double cycles_each(bool reads_last_result, Address load_offset) {
  TracedCode code;
  code.sites = {{.shape = AccessSite::Shape::kPlain, .opens_block = true},
                {.shape = AccessSite::Shape::kPlain}};
  code.operations = {{.writes = 1, .sites = 1, .loads = true},
                     {.reads = reads_last_result ? 3U : 1U, .writes = 2, .latency = 3},
                     {.reads = 2, .sites = 1, .stores = true}};
  code.blocks = {{.operations = 3}};
  std::vector<uint64_t> trace;
  for (Address at = 4096; at < 16384; at += 8) {
    trace.insert(trace.end(), {at + load_offset, 1ULL << kAddressBits | at});
  }
  format::BlockChains sums;
  add_chains(
      trace, code, [&](uint32_t /*block*/) -> auto& { return sums; });
  return 3 * static_cast<double>(sums.chain_cycles) / static_cast<double>(sums.instructions);
}

TEST(Dependences, AreFollowedThroughRegistersAndMemory) {
  EXPECT_LT(cycles_each(false, 0), 0.2);
  EXPECT_EQ(cycles_each(true, 0), 3);
  EXPECT_EQ(cycles_each(false, -8), 5 + 3);
}

// Each run adds the registers `reads` into the first, after a load into the second.
double cycles_of_adding(uint64_t reads) {
  TracedCode code;
  code.sites = {{.shape = AccessSite::Shape::kPlain, .opens_block = true}};
  code.operations = {{.writes = 2, .sites = 1, .loads = true},
                     {.reads = reads, .writes = 1, .latency = 1, .adds = true}};
  code.blocks = {{.operations = 2}};
  format::BlockChains sums;
  add_chains(
      std::vector<uint64_t>(1000, 4096), code, [&](uint32_t /*block*/) -> auto& { return sums; });
  return 2 * static_cast<double>(sums.chain_cycles) / static_cast<double>(sums.instructions);
}

TEST(Dependences, LeaveOutTheStepOfACounterButNotASum) {
  EXPECT_LT(cycles_of_adding(1), 0.1) << "a constant step";
  EXPECT_LT(cycles_of_adding(1 | 4), 0.1) << "a stride in a register";
  EXPECT_EQ(cycles_of_adding(1 | 2), 1) << "a sum of what is loaded";
}

// The wall times at which a thread that started at `start_ns` begins its bursts in a minute.
std::vector<uint64_t> beginnings(uint64_t start_ns, uint64_t& spent_ns) {
  constexpr uint64_t kTickNs = 4 * kMillisecond;
  BurstSchedule schedule;
  std::vector<uint64_t> times;
  for (uint64_t ns = kTickNs; ns < 60 * kSecond; ns += kTickNs) {
    const BurstSchedule::Kind kind = schedule.due(ns, start_ns + ns, 0);
    if (kind == BurstSchedule::Kind::kNone) continue;
    const bool is_long = kind == BurstSchedule::Kind::kLong;
    const uint64_t wanted_ns = (is_long ? 30 : 1) * kMillisecond;
    const uint64_t cost_ns = std::min(schedule.begin(kind, ns), wanted_ns);
    schedule.end(kind, cost_ns, cost_ns < wanted_ns, BurstSchedule::Need::kGreat,
                 BurstSchedule::Need::kGreat);
    spent_ns += cost_ns;
    if (is_long && ns > 5 * kSecond) times.push_back(start_ns + ns);
  }
  return times;
}

TEST(BurstSchedule, KeepsToItsBudgetAndToTheOtherRanks) {
  uint64_t spent_ns = 0;
  const auto one = beginnings(1000 * kSecond, spent_ns);
  EXPECT_NEAR(static_cast<double>(spent_ns), 0.017 * 60e9 + 110e6, 50e6);
  // At first each thread chooses among many round times. Later there are hardly more than bursts.
  std::set<uint64_t> stalls;
  for (uint64_t late_ns = 0; late_ns < 2 * kSecond; late_ns += 100 * kMillisecond) {
    uint64_t unused_ns = 0;
    for (const uint64_t time : beginnings(1000 * kSecond + late_ns, unused_ns)) {
      stalls.insert(time / (1 << 29));
    }
  }
  EXPECT_LT(2 * stalls.size(), 3 * one.size() + 4)
      << "for 20 threads, of " << one.size() << " each";
}

TEST(BurstSchedule, GivesALoopWithATenthOfTheTimeManyMoreThanATenthOfTheBursts) {
  constexpr uint64_t kTickNs = 4 * kMillisecond;
  BurstSchedule schedule;
  int all = 0, in_lesser = 0;
  for (uint64_t tick = 1; tick < 5000; ++tick) {
    const bool is_lesser = tick % 10 == 0;
    const auto kind = schedule.due(tick * kTickNs, tick * kTickNs, is_lesser ? 0x5000 : 0x9000);
    if (kind == BurstSchedule::Kind::kNone) continue;
    schedule.begin(kind, tick * kTickNs);
    schedule.end(kind, 5 * kMillisecond, false, BurstSchedule::Need::kSlight,
                 BurstSchedule::Need::kNone);
    ++all;
    in_lesser += is_lesser ? 1 : 0;
  }
  EXPECT_GT(3 * in_lesser, all);
}

}  // namespace
}  // namespace hpcprof::bursts::cache_model_test
