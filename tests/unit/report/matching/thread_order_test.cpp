// Ranks whose threads take turns on one channel.
#include <gmock/gmock.h>

#include "tests/unit/report/rank_script.h"

namespace hpcprof::report::thread_order_test {

using namespace format;
using testing::Contains;
using testing::HasSubstr;
using testing::Not;
using S = RankScript;

constexpr uint64_t kMs = kMillisecond;

// Rank 1 sends, and rank 0 has one thread. That waits 1, 2, 4... ms for the messages that are due
// at 100, 200, 300... ms, so the sum of its waits says which of them have their partners.
class Turns {
 public:
  // Rank 1 is recorded between each two of these times, if there are any.
  explicit Turns(const std::vector<uint64_t>& edges_ms = {}) : sender_(start(edges_ms)) {}

  Turns& send(uint32_t thread, uint64_t id, uint64_t begin_ms, uint64_t end_ms) {
    sender_.recording.events(thread, Call{begin_ms * kMs, end_ms * kMs, kSend}, message(id));
    return *this;
  }
  Turns& send(uint32_t thread, uint64_t id) { return send(thread, id, 100 * id, 100 * id + 1); }
  Turns& outside(uint32_t thread, uint64_t id) { return unlisted(thread, id, false); }
  Turns& under_threshold(uint32_t thread, uint64_t id) { return unlisted(thread, id, true); }

  Report report() {
    S receiver(0, 2);
    for (uint64_t i = 1; i <= count_; ++i)
      receiver.pause(100 * i - (1 << (i - 1))).receive(1, 100 * i + 1);
    return Report({receiver.pause(900).end(), sender_.pause(900).end()});
  }

 private:
  static Recording start(const std::vector<uint64_t>& edges_ms) {
    format::Process process = process_of(100);
    process.windowed = !edges_ms.empty();
    Recording recording = rank_of(1, 2, process);
    for (size_t i = 0; i < edges_ms.size(); ++i)
      recording.define(Window{edges_ms[i] * kMs, i % 2 == 0});
    return recording;
  }

  Send message(uint64_t id) {
    ++count_;
    return {id, 8, kWorld, 0, 0, false};
  }

  Turns& unlisted(uint32_t thread, uint64_t id, bool counted) {
    sender_.recording.events(thread, Unlisted{kSend, counted}, message(id));
    return *this;
  }

  S sender_;
  uint64_t count_ = 0;
};

uint64_t waited_ms(const Report& report) {
  uint64_t ns = 0;
  for (const std::string& row : report.rows("waits", "wait_ns")) ns += std::stoull(row);
  return ns / kMs;
}

std::vector<std::string> notices_of(const Report& report) {
  return report.analyse({"waits"}).notices;
}

TEST(ThreadOrder, IsThatOfTheCallsAndNotOfTheFile) {
  const Report report = Turns().send(2, 2).send(2, 4).send(1, 1).send(1, 3).report();
  EXPECT_EQ(waited_ms(report), 1U + 2 + 4 + 8);
  EXPECT_THAT(notices_of(report), Not(Contains(HasSubstr("partners"))));
}

// The last to end began before the second, so only the first is sure of its place.
TEST(ThreadOrder, IsKnownOnlyBeforeCallsThatOverlap) {
  const Report report = Turns().send(2, 4, 199, 401).send(1, 1).send(1, 2).send(1, 3).report();
  EXPECT_EQ(waited_ms(report), 1U);
  EXPECT_THAT(notices_of(report),
              Contains(HasSubstr("threads of rank 1 used one communicator, peer and tag at the "
                                 "same time")));
}

TEST(ThreadOrder, IsKnownOnlyBeforeATurnWithoutTimes) {
  const Report report = Turns().send(1, 1).send(2, 2).under_threshold(2, 3).send(1, 4).report();
  EXPECT_EQ(waited_ms(report), 1U + 2);
  EXPECT_THAT(notices_of(report), Contains(HasSubstr("in calls that have no times")));
}

TEST(ThreadOrder, IsKnownInWindowsWhoeverSentBetweenThem) {
  const Report report = Turns({150, 350, 450, 900})
                            .outside(2, 1)
                            .send(3, 2)
                            .send(4, 3)
                            .outside(5, 4)
                            .send(6, 5)
                            .report();
  EXPECT_EQ(waited_ms(report), 2U + 4 + 16);
}

// The send with id 3 was made outside the window, so some thread took its id out of turn.
TEST(ThreadOrder, IsNotKnownIfIdsContradictTheWindow) {
  const Report report = Turns({50, 900}).send(2, 1).send(2, 2).outside(3, 3).send(2, 4).report();
  EXPECT_EQ(waited_ms(report), 1U);
}

TEST(ThreadOrder, IsNotKnownAcrossAWindowsEdgeIfThreadsRace) {
  const auto waited_with = [](uint64_t begin_ms) {
    return waited_ms(
        Turns({150, 900}).outside(2, 1).send(3, 2).send(3, 3).send(4, 4, begin_ms, 401).report());
  };
  EXPECT_EQ(waited_with(400), 2U + 4 + 8);
  EXPECT_EQ(waited_with(300), 0U);
}

// The second call is cut off at the window's end, and may have been posted after the third.
TEST(ThreadOrder, IsNotKnownOfACallThatAWindowCutsOff) {
  const auto waited_with = [](uint32_t thread) {
    return waited_ms(Turns({50, 250}).send(2, 1).send(2, 2, 200, 250).outside(thread, 3).report());
  };
  EXPECT_EQ(waited_with(2), 1U + 2);
  EXPECT_EQ(waited_with(3), 1U);
}

}  // namespace hpcprof::report::thread_order_test
