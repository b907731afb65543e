// Ranks with several threads in MPI, some of whose operations have no records.
#include <gmock/gmock.h>

#include "tests/unit/report/rank_script.h"

namespace hpcprof::report::thread_gaps_test {

using namespace format;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using S = RankScript;

constexpr uint64_t kMs = kMillisecond;

// One that is recorded between each two of these times.
S windowed_rank(int32_t rank, const std::vector<uint64_t>& edges_ms) {
  format::Process process = process_of(100);
  process.windowed = true;
  Recording recording = rank_of(rank, 2, process);
  for (size_t i = 0; i < edges_ms.size(); ++i)
    recording.define(Window{edges_ms[i] * kMs, i % 2 == 0});
  return S(recording);
}

std::vector<std::string> waits_of(const Report& report) {
  return report.rows("waits", "kind,cause_function,wait_ns");
}

size_t occurrences(const std::string& text, std::string_view part) {
  size_t count = 0;
  for (size_t at = 0; (at = text.find(part, at)) != std::string::npos; ++at) ++count;
  return count;
}

// Rank 1's second thread sends two messages in a gap, and ends. Rank 0 lists all. It takes those
// at once, and then waits 30 ms for the main thread's.
TEST(ThreadGaps, AreMadeUpForByAThreadThatEndsInOne) {
  S receiver(0, 2), sender(1, 2);
  sender.recording.define(Listing{1 * kMs, false}, Listing{10 * kMs, true})
      .events(2, format::Gap{2 * kMs}, Summary{2 * kMs, 3 * kMs, kSend, false, 2, 2},
              Resume{0, 3 * kMs}, FoldedMessages{kWorld, 0, true, 2, 2 * hash_of_tag(0)});
  sender.pause(10).work(S::kPack, 50).send(0, 50);
  receiver.pause(20).receive(1, 20).receive(1, 20).receive(1, 50);
  EXPECT_THAT(waits_of(Report({receiver.end(), sender.end()})),
              ElementsAre("late_sender,m+0xa,30000000"));
}

// The same two messages are sent between two windows, so no total says when. The main thread's
// call, for which rank 0 waits from 120 to 150 ms, begins at `begin_ms`.
Report with_gap_between_windows(uint64_t gap_ms, uint64_t begin_ms) {
  S receiver(0, 2), sender = windowed_rank(1, {0, 50, 100});
  sender.recording.define(Listing{60 * kMs, false}, Listing{70 * kMs, true})
      .events(2, format::Gap{gap_ms * kMs}, Resume{0, gap_ms * kMs},
              FoldedMessages{kWorld, 0, true, 2, 2 * hash_of_tag(0)});
  sender.pause(100).work(S::kPack, begin_ms).send(0, 150);
  receiver.pause(110).receive(1, 110).receive(1, 110).pause(120).receive(1, 150);
  return Report({receiver.end(), sender.end()});
}

TEST(ThreadGaps, BetweenWindowsArePlacedByTheirTimes) {
  EXPECT_THAT(waits_of(with_gap_between_windows(65, 150)),
              ElementsAre("late_sender,m+0xa,30000000"));
}

TEST(ThreadGaps, BetweenWindowsLeaveNoWaitsIfTheFileLacksTheirTimes) {
  const Report report = with_gap_between_windows(0, 150);
  EXPECT_THAT(waits_of(report), IsEmpty());
  EXPECT_THAT(report.analyse({"waits"}).notices, Contains(HasSubstr("operations are missing")));
}

// Rank 1's main thread is in a receive when the window opens, and until 150 ms. If that began
// before the other thread's two, it took the first message and not the one that is sent at 150 ms.
TEST(ThreadGaps, LeaveACallThatAWindowCutsOffWithoutAPartner) {
  const auto waits_from = [](uint64_t begin_ms) {
    S sender(0, 2), receiver = windowed_rank(1, {0, 50, 100});
    receiver.recording.define(Listing{60 * kMs, false}, Listing{70 * kMs, true})
        .events(2, format::Gap{65 * kMs}, Resume{0, 65 * kMs},
                FoldedMessages{kWorld, 0, false, 2, 2 * hash_of_tag(0)});
    receiver.pause(begin_ms).receive(0, 150);
    sender.send(1, 0).send(1, 0).work(S::kPack, 150).send(1, 150);
    return waits_of(Report({sender.end(), receiver.end()}));
  };
  EXPECT_THAT(waits_from(100), IsEmpty());
  EXPECT_THAT(waits_from(101), ElementsAre("late_sender,m+0xa,49000000"));
}

// As under --duration, both of rank 1's threads go on in MPI after the window.
S going_on_after_the_window(S rank) {
  rank.recording.events(1, format::Gap{210 * kMs}).events(2, format::Gap{220 * kMs});
  return rank;
}

TEST(ThreadGaps, AfterTheLastWindowCostNothingBeforeIt) {
  S receiver = windowed_rank(0, {0, 200}), sender = windowed_rank(1, {0, 200});
  sender.work(S::kPack, 50).send(0, 50).pause(200);
  receiver.pause(20).receive(1, 50).pause(200);
  const Report report({receiver.end(), going_on_after_the_window(sender).end()});
  EXPECT_THAT(waits_of(report), ElementsAre("late_sender,m+0xa,30000000"));
  EXPECT_THAT(report.analyse({"waits"}).notices, testing::Not(Contains(HasSubstr("missing"))));
}

// The first of three epochs comes before the window. Rank 0 waits 10 ms for the second, and would
// seem to wait 30 if its calls met rank 1's later ones.
TEST(ThreadGaps, NeverShiftOneSidedEpochs) {
  constexpr uint32_t kPost = 70, kStart = 71;
  const auto with = [](int32_t peer) { return Access{.comm = kWorld, .peer = peer}; };
  S origin = windowed_rank(0, {50, 200}), target = windowed_rank(1, {50, 200});
  origin.recording.define(Site{kStart, "mpi", "MPI_Win_start", 0, 0})
      .events(1, Unlisted{kStart, false}, with(1));
  target.recording.define(Site{kPost, "mpi", "MPI_Win_post", 0, 0})
      .events(1, Unlisted{kPost, false}, with(0));
  origin.pause(60).call(kStart, 100, with(1)).pause(200);
  target.pause(70).call(kPost, 70, with(0)).pause(90).call(kPost, 90, with(0)).pause(200);
  const Report report({origin.end(), going_on_after_the_window(target).end()});
  EXPECT_THAT(waits_of(report), IsEmpty());
  EXPECT_THAT(report.analyse({"waits"}).notices, Contains(HasSubstr("is in no wait")));
}

// Rank 1's gap is dated from 10 ms, but its main thread's send at 50 ms is still listed. The other
// thread's first counted send ends at 60 ms.
TEST(ThreadGaps, BeginWithTheFirstCallThatIsOnlyCounted) {
  const auto pairs_with = [](const auto&... total) {
    S receiver(0, 2), sender(1, 2);
    sender.recording.define(Listing{10 * kMs, false}, Listing{70 * kMs, true})
        .events(2, format::Gap{60 * kMs}, total..., Resume{0, 60 * kMs},
                FoldedMessages{kWorld, 0, true, 1, hash_of_tag(0)});
    sender.pause(50).send(0, 51).pause(100);
    receiver.pause(20).receive(1, 51).receive(1, 60).pause(100);
    return occurrences(Report({receiver.end(), sender.end()}).chrome(), R"("ph":"s")");
  };
  EXPECT_EQ(pairs_with(Summary{52 * kMs, 60 * kMs, kSend, false, 1, 8 * kMs}), 1U);
  EXPECT_EQ(pairs_with(Summary{49 * kMs, 60 * kMs, kSend, false, 1, 11 * kMs}), 0U);
  EXPECT_EQ(pairs_with(), 0U);
}

}  // namespace hpcprof::report::thread_gaps_test
