// The loop around an empty poll is the poll's time, unless it does work.
#include <gmock/gmock.h>

#include "tests/unit/report/rank_script.h"

namespace hpcprof::report::spins_test {

using namespace format;
using testing::ElementsAre;
using S = RankScript;

constexpr uint64_t kMs = kMillisecond;

Summary polls(uint64_t begin_ms, uint64_t end_ms, uint64_t ms, uint64_t idle_ms,
              uint32_t site = kTest) {
  return {begin_ms * kMs, end_ms * kMs, site, true, 100, ms * kMs, 1, 9, 0, 0, idle_ms * kMs};
}

// Rank 1 waits 60 ms for rank 0, all of whose samples are in the function that polls.
std::vector<std::string> causes_beside(const auto&... totals) {
  S poller(0, 2);
  poller.work(S::kPack, 60)
      .recording.define(Site{70, "mpi", "MPI_Iprobe", 0, 0})
      .events(1, totals...);
  return Report({poller.send(1, 60).end(), S(1, 2).receive(0, 60).end()})
      .rows("waits", "cause_function,wait_ns");
}

TEST(Spins, CauseAWaitAsThePollAndNotAsItsCaller) {
  EXPECT_THAT(causes_beside(polls(0, 60, 20, 40)), ElementsAre("MPI_Test,60000000"));
  EXPECT_THAT(causes_beside(polls(0, 60, 20, 36)),
              ElementsAre("MPI_Test,56000000", "m+0xa,4000000"));
  EXPECT_THAT(causes_beside(polls(0, 59, 10, 10), polls(1, 60, 20, 20, 70)),
              ElementsAre("MPI_Iprobe,60000000"));
  EXPECT_THAT(causes_beside(polls(0, 60, 1, 1)), ElementsAre("m+0xa,60000000"));
}

// Rank 0 works for 4 ms of each step and spins for 5. Rank 1 works for 6.
TEST(Spins, AreNoWorkOfAStep) {
  S spinner(0, 2), worker(1, 2);
  for (uint64_t at = 0; at < 200; at += 10) {
    spinner.work(S::kSolve, at + 4).recording.events(1, polls(at + 4, at + 9, 2, 3));
    spinner.pause(at + 9).meet(kAllreduce, at + 10);
    worker.work(S::kSolve, at + 6).meet(kAllreduce, at + 10);
  }
  EXPECT_THAT(Report({spinner.end(), worker.end()}).rows("steps", "mpi_ns,slowest_rank,slowest_ns"),
              testing::AllOf(testing::Each("5000000,1,6000000"), testing::SizeIs(testing::Gt(15))));
}

}  // namespace hpcprof::report::spins_test
