// Runs whose files list only stretches, from stories whose answers are arithmetic.
#include <gmock/gmock.h>

#include "tests/unit/report/rank_script.h"

namespace hpcprof::report::stretches_test {

using namespace format;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using S = RankScript;

constexpr uint64_t kMs = kMillisecond;

// Two ranks in steps of 10 ms. Both solve for 4 ms, and then rank 1 is late by so much.
struct Job {
  void list(uint64_t steps, uint64_t late_ms) {
    for (uint64_t step = 0; step < steps; ++step) {
      const uint64_t at = early.now_ms();
      early.work(S::kSolve, at + 4).meet(kAllreduce, at + 10);
      late.work(S::kSolve, at + 4).work(S::kPack, at + 4 + late_ms).meet(kAllreduce, at + 10);
    }
  }

  // Of these steps, the last `late_steps` have rank 1 late by 5 ms.
  void fold(uint64_t steps, uint64_t late_steps, bool resumes = true) {
    fold(early, steps, 0, resumes);
    fold(late, steps, 5 * late_steps, resumes);
  }

  static void fold(S& rank, uint64_t steps, uint64_t late_ms, bool resumes) {
    const uint64_t begin_ns = rank.now_ms() * kMs, end_ns = begin_ns + 10 * steps * kMs;
    rank.recording.define(Listing{begin_ns, false})
        .events(1, format::Gap{}, SampleTotal{S::kSolve, 4 * steps, 4 * steps},
                SampleTotal{S::kPack, late_ms, late_ms},
                Summary{begin_ns + 4 * kMs, end_ns, kAllreduce, false, steps,
                        (6 * steps - late_ms) * kMs, kMs, 6 * kMs});
    if (resumes) {
      rank.recording.define(Listing{end_ns, true})
          .events(1, Resume{}, FoldedCollectives{kWorld, 0, steps});
    }
    rank.pause(end_ns / kMs);
  }

  Report report() { return Report({early.end(), late.end()}); }

  S early{0, 2}, late{1, 2};
};

// An extrapolated time is rounded down by up to 1.1%.
void expect_about(const Report& report, const char* table, const char* column, uint64_t ms) {
  const uint64_t ns = report.analyse({table}).tables[0].sum(column);
  EXPECT_LE(ns, ms * kMs);
  EXPECT_GE(ns, ms * kMs / 1000 * 989);
}

TEST(Stretches, ShowARankThatIsLateOnlyInTheLastThird) {
  Job job;
  job.list(80, 0);
  job.fold(110, 0);
  job.list(10, 0);
  job.list(10, 5);
  job.fold(80, 80);
  job.list(10, 5);
  const Report report = job.report();
  EXPECT_THAT(report.rows("waits", "name,waiting_rank,causing_rank,cause_function"),
              ElementsAre("MPI_Allreduce,0,1,m+0xa"));
  EXPECT_THAT(report.rows("efficiency", "name,value"), Contains(HasSubstr("load_balance,0.85294")));
  EXPECT_THAT(report.rows("findings", "kind,gain_ns,name,causing_rank"),
              ElementsAre("imbalance,250000000,m+0xa,1"));
  EXPECT_THAT(report.rows("findings", "message"), ElementsAre(HasSubstr("waited an estimated")));
  expect_about(report, "critical_path", "path_ns", 3000);
  EXPECT_THAT(report.analyse({"waits"}).notices, Contains(HasSubstr("extrapolated")));
}

TEST(Stretches, ExtrapolateSteadyWaitsToTheirTrueSum) {
  Job job;
  job.list(80, 5);
  job.fold(100, 100);
  job.list(10, 5);
  job.fold(60, 60, false);
  const Report report = job.report();
  expect_about(report, "waits", "wait_ns", 250 * 5);
  expect_about(report, "critical_path", "path_ns", 2500);
  EXPECT_THAT(report.rows("findings", "kind"), ElementsAre("imbalance"));
}

TEST(Stretches, FindNothingInAnEvenRun) {
  Job job;
  job.list(80, 0);
  job.fold(100, 0);
  job.list(10, 0);
  const Report report = job.report();
  EXPECT_THAT(report.rows("waits", "wait_ns"), IsEmpty());
  EXPECT_THAT(report.rows("findings", "kind"), IsEmpty());
}

TEST(Stretches, DoNotStandForAFarLongerEnd) {
  Job job;
  job.list(80, 5);
  job.fold(100, 100, false);
  const Report report = job.report();
  EXPECT_THAT(report.rows("waits", "wait_ns"), ElementsAre("400000000"));
  const std::vector<std::string> notices = report.analyse({"waits"}).notices;
  EXPECT_THAT(notices, Contains(HasSubstr("too long to extrapolate")));
  EXPECT_THAT(notices, Not(Contains(HasSubstr("are extrapolated"))));
}

// Rank 1 lists five steps that rank 0 does not.
TEST(Stretches, CountOnlyWhereAllRanksList) {
  Job job;
  job.list(80, 5);
  Job::fold(job.early, 100, 0, true);
  for (uint64_t at = 800; at < 850; at += 10)
    job.late.work(S::kSolve, at + 4).work(S::kPack, at + 9).meet(kAllreduce, at + 10);
  Job::fold(job.late, 95, 5 * 95, true);
  job.list(10, 5);
  expect_about(job.report(), "waits", "wait_ns", 190 * 5);
}

TEST(Stretches, HaveWholeStepsAndAreNotReplayedAsOne) {
  Job job;
  job.list(80, 5);
  job.fold(100, 100);
  job.list(10, 5);
  const Report report = job.report();
  EXPECT_THAT(report.rows("steps", "wall_ns"), testing::Each("10000000"));
  EXPECT_THAT(report.rows("steps", "start_ns"), Contains("1850000000"));
  EXPECT_THAT(report.analyse({"steps"}).notices, Contains(HasSubstr("listed stretches")));
  EXPECT_THAT(report.rows("efficiency", "meaning"), Contains(HasSubstr("lists only stretches")));
}

TEST(Stretches, HaveNoStepsOfCallsThatAreListedInAGap) {
  Job job;
  job.list(80, 5);
  for (S* rank : {&job.early, &job.late}) rank->recording.define(Listing{600 * kMs, false});
  job.fold(100, 100);
  job.list(10, 5);
  EXPECT_THAT(job.report().rows("steps", "wall_ns"),
              testing::AllOf(testing::Each("10000000"), testing::SizeIs(testing::Gt(60))));
}

// In the gap, three messages with tag 7 are sent and two received. So the first receive after it
// takes an old message, and the second waits for the first new one. Tag 8 is the other way round:
// it is received in the gap and sent after it, so the counts are equal though the channels are not.
TEST(Stretches, PairMessagesPastThoseInFlightAtTheirStart) {
  S receiver(0, 2), sender(1, 2);
  const auto skip = [](S& rank, const auto&... records) {
    rank.recording.define(Listing{0, false}, Listing{10 * kMs, true})
        .events(1, format::Gap{}, Resume{0}, records...);
    rank.pause(10);
  };
  skip(sender, FoldedMessages{kWorld, 0, true, 3, 3 * hash_of_tag(7)});
  skip(receiver, FoldedMessages{kWorld, 1, false, 3, 2 * hash_of_tag(7) + hash_of_tag(8)});
  sender.send(0, 10, 8, 8).work(S::kPack, 50).send(0, 50, 7, 8);
  receiver.receive(1, 20, 7).receive(1, 50, 7);
  EXPECT_THAT(Report({receiver.end(), sender.end()}).rows("waits", "kind,cause_function,wait_ns"),
              ElementsAre("late_sender,m+0xa,30000000"));
}

}  // namespace hpcprof::report::stretches_test
