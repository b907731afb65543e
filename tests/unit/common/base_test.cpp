#include <gtest/gtest.h>
#include <unistd.h>

#include <thread>

#include "common/base/clock_pair.h"
#include "common/base/hash.h"
#include "common/base/heap.h"
#include "common/base/system.h"
#include "common/base/text.h"
#include "common/options/options.h"
#include "common/options/output_path.h"

namespace hpcprof {
namespace {

TEST(Units, TimesAsUsersTypeThem) {
  for (const char* text : {"1500us", "1.5ms", " 1.5 MS\r\n", "1500 µs", "1.5e6ns", "0.0015s",
                           ".0015s", "15E-4s", "1500.us", "15e+5ns"}) {
    EXPECT_EQ(parse_time(text, BareNumber::kRefused), 1'500'000) << text;
  }
  EXPECT_EQ(parse_time("2", BareNumber::kSeconds), 2 * kSecond);
  EXPECT_EQ(parse_time("0", BareNumber::kRefused), 0);
  for (const char* text : {"2", "", "ms", "-1ms", "1,5ms", "nan s", "inf s", "1e30s", "1 parsec",
                           ".s", "1es", "1e999s", "1.5.0s"}) {
    EXPECT_EQ(parse_time(text, BareNumber::kRefused), std::nullopt) << text;
  }
}

// Each reading takes 40 ns, and the thread is interrupted in the third.
TEST(Units, TicksOfSlowAndFastCounters) {
  const auto ticks_a_microsecond = [](uint64_t megahertz, uint64_t resolution_ns) {
    uint64_t ns = 0, readings = 0;
    const auto pass = [&] { return ns += ++readings == 3 ? kMillisecond : 40; };
    return ticks_in(
        kMicrosecond, [&] { return pass() * megahertz / 1000; },
        [&] { return pass() / resolution_ns * resolution_ns; });
  };
  EXPECT_EQ(ticks_a_microsecond(25, 1), 25);
  EXPECT_EQ(ticks_a_microsecond(3000, 1), 3000);
  EXPECT_EQ(ticks_a_microsecond(3000, kSecond), 1000);
}

TEST(Units, Sizes) {
  for (const char* text : {"1536K", "1.5m", "1.5 MB", "1.5MiB", "1572864"}) {
    EXPECT_EQ(parse_size(text), 1536 * 1024) << text;
  }
}

TEST(Units, RankLists) {
  const RankSet ranks = RankSet::parse(" 9, 4 - 6 ,").value_or(RankSet());
  std::vector<int> held;
  for (int rank = 0; rank < 12; ++rank) {
    if (ranks.contains(rank)) held.push_back(rank);
  }
  EXPECT_EQ(held, (std::vector{4, 5, 6, 9}));
  EXPECT_EQ(ranks.lowest(), 4);
  for (const char* text : {"", "3-1", "-1", "1-", "1 2", "a", "99999999999"}) {
    EXPECT_FALSE(RankSet::parse(text)) << text;
  }
}

TEST(Options, EveryDefaultIsValid) {
  Options options;
  for (const OptionSpec& option : option_table()) {
    EXPECT_EQ(option.apply(option.default_value, options), "") << option.name;
  }
}

TEST(Options, ABadVariableIsReportedOnceAndRemoved) {
  set_variable("HPCPROF_MAX_SIZE", "large");
  set_variable("HPCPROF_CAPTURE_RANGE", " NVTX: Solve ");
  std::vector<std::string> complaints;
  options_from_environment(complaints);
  const Options options = options_from_environment(complaints);
  unset_variable("HPCPROF_CAPTURE_RANGE");
  ASSERT_EQ(complaints.size(), 1);
  EXPECT_TRUE(complaints[0].starts_with("HPCPROF_MAX_SIZE cannot be 'large'"));
  EXPECT_EQ(options.max_size, 1 << 30);
  EXPECT_EQ(options.capture_name, "Solve");
}

TEST(Options, CapturingByCudaTracesCuda) {
  set_variable("HPCPROF_TRACE", "nvtx");
  set_variable("HPCPROF_CAPTURE_RANGE", "cudaProfilerApi");
  std::vector<std::string> complaints;
  EXPECT_TRUE(options_from_environment(complaints).traces(Source::kCuda));
  for (const char* name : {"HPCPROF_TRACE", "HPCPROF_CAPTURE_RANGE"}) unset_variable(name);
}

TEST(OutputPattern, OnlyTheProcessIdIsFixedEarly) {
  const std::string pid = std::to_string(getpid());
  set_variable("HPCPROF_TEST_WORD", "50%h");
  const std::string anchored = anchor_output_pattern("/%p/%h/%q{HPCPROF_TEST_WORD}/%%");
  EXPECT_EQ(anchored, "/" + pid + "/%h/%q{HPCPROF_TEST_WORD}/%%");
  EXPECT_EQ(expand_output_pattern(anchored), "/" + pid + "/" + host_name() + "/50%h/%");
  EXPECT_FALSE(is_valid_output_pattern("%q{open"));
}

// Blocks of every class go round several threads, and no two may ever overlap.
TEST(Heap, BlocksKeepTheirContents) {
  const auto churn = [](char mark) {
    for (uint64_t round = 0; round < 3000; ++round) {
      const size_t size = hash_combine(round, 0) % (size_t{2} << round % 17);
      auto* memory = static_cast<char*>(heap::allocate(size));
      ASSERT_TRUE(reinterpret_cast<uint64_t>(memory) % 16 == 0 &&
                  heap::capacity_of(memory) >= size);
      std::fill_n(memory, size, mark);
      std::this_thread::yield();
      EXPECT_EQ(std::string_view(memory, size), std::string(size, mark));
      heap::release(memory);
    }
  };
  const std::jthread threads[] = {std::jthread(churn, 'a'), std::jthread(churn, 'b'),
                                  std::jthread(churn, 'c')};
}

TEST(Heap, WiderAlignments) {
  for (const size_t alignment : {8, 64, 4096}) {
    void* memory = heap::allocate_aligned(100, alignment);
    EXPECT_EQ(reinterpret_cast<uint64_t>(memory) % alignment, 0);
    heap::release(memory);
  }
}

}  // namespace
}  // namespace hpcprof
