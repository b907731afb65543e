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

TEST(Stretches, StandOnlyForTheTimeThatWasRecorded) {
  format::Process process = process_of(100);
  process.windowed = true;
  Job job{S(rank_of(0, 2, process)), S(rank_of(1, 2, process))};
  job.list(80, 5);
  job.fold(20, 20, false);
  for (S* rank : {&job.early, &job.late})
    rank->recording.define(Window{0, true}, Window{1000 * kMs, false}).status(exit_at(5000 * kMs));
  const Report report({job.early.recording, job.late.recording});
  expect_about(report, "waits", "wait_ns", 100 * 5);
  expect_about(report, "critical_path", "path_ns", 1000);
}

TEST(Stretches, AreKeptUnderARegionThatEndsInAGap) {
  constexpr uint32_t kRegion = 70;
  Job job{S(gpu_rank(0, 2)), S(gpu_rank(1, 2))};
  job.list(80, 5);
  job.fold(20, 20, false);
  job.early.recording.define(Site{kRegion, "openmp", "omp parallel", 0, 0, SiteKind::kConstruct})
      .events(1, Summary{0, 1000 * kMs, kRegion, false, 1, 1000 * kMs, 1000 * kMs, 1000 * kMs});
  expect_about(job.report(), "waits", "wait_ns", 100 * 5);
}

TEST(Stretches, CanBeReplayedWithAFasterFunction) {
  Job job;
  job.list(80, 5);
  job.fold(100, 100);
  Report report = job.report();
  report.selection.time = {0, 800 * kMs};
  ReportContext context = report.context();
  context.what_ifs = {"m+0xa=inf"};
  Progress progress;
  const Table table = analyse(context, std::array{find_table_kind("what_if")}, progress).tables[0];
  EXPECT_EQ(table.at(table.rows.front(), "unavailable").text(), "");
  EXPECT_NEAR(static_cast<double>(table.sum("predicted_ns")), 400e6, 1e3);
}

// The ranks work in turn for 5 ms each, and spin meanwhile. The last 40 of 120 steps are folded.
TEST(Stretches, ShowRanksThatSpinWhileTheOtherWorks) {
  const auto rank = [](int32_t own) {
    S script(own, 2);
    uint64_t id = 0;
    for (uint64_t at = 0; at < 800; at += 5) {
      if (at % 10 == (own == 0 ? 0 : 5)) {
        script.work(S::kPack, at + 5).call(kSend, at + 5, Send{++id, 8, kWorld, 1 - own, 0, false});
        continue;
      }
      script.call(kIrecv, at, Post{++id, kWorld, 1 - own, 0});
      script.recording.events(
          1, Summary{at * kMs, (at + 5) * kMs, kTest, true, 1000, 2 * kMs, 1, 9, 0, 0, 3 * kMs});
      script.pause(at + 5).call(kTest, at + 5, Receive{id, 8, kWorld, 1 - own, 0, kIrecv, true});
    }
    script.recording.define(Listing{800 * kMs, false})
        .events(1, format::Gap{}, SampleTotal{S::kPack, 200, 200},
                Summary{800 * kMs, 1200 * kMs, kTest, true, 40, 80 * kMs, 1, 9, 0, 0, 120 * kMs});
    return script.pause(1200).end();
  };
  const Report report({rank(0), rank(1)});
  EXPECT_THAT(report.rows("findings", "kind"), ElementsAre("late_rank"));
  expect_about(report, "findings", "gain_ns", 600);
  expect_about(report, "waits", "wait_ns", 1200);
}

// In each step of 10 ms, both of rank 0's threads wait for a message with their own tag: the main
// one for 2 ms, and the other for 3. The main thread then waits 5 ms in a reduction.
class ThreadedRank {
 public:
  explicit ThreadedRank(int32_t rank) : rank_(rank), script_(rank, 2) {}

  // The two ranks' files have their threads in opposite orders.
  ThreadedRank& list(uint64_t until_step, bool side_resumes = true) {
    if (folded_ > 0) script_.recording.define(Listing{ns(step_), true});
    for (const uint32_t thread : {rank_ == 0 ? 1U : 2U, rank_ == 0 ? 2U : 1U}) {
      if (thread == 2 && !side_resumes) continue;
      if (folded_ > 0) resume(thread);
      for (uint64_t step = step_; step < until_step; ++step) list_step(thread, step);
    }
    step_ = until_step;
    folded_ = 0;
    return *this;
  }

  ThreadedRank& fold(uint64_t until_step) {
    folded_ = until_step - step_;
    script_.recording.define(Listing{ns(step_), false});
    const auto total = [&](uint32_t site, uint64_t ms) {
      return Summary{ns(step_), ns(until_step), site, false, folded_, folded_ * ms * kMs};
    };
    for (const uint32_t thread : {1, 2}) {
      script_.recording.events(thread, format::Gap{},
                               rank_ == 0 ? total(kRecv, 1 + thread) : total(kSend, 0));
    }
    script_.recording.events(1, total(kAllreduce, rank_ == 0 ? 8 : 3));
    step_ = until_step;
    return *this;
  }

  Recording end() { return script_.pause(10 * step_).end(); }

 private:
  static uint64_t ns(uint64_t step, uint64_t ms = 0) { return (10 * step + ms) * kMs; }

  void resume(uint32_t thread) {
    script_.recording.events(thread, Resume{},
                             FoldedMessages{kWorld, 1 - rank_, rank_ == 1, folded_,
                                            folded_ * hash_of_tag(static_cast<int32_t>(thread))},
                             FoldedCollectives{kWorld, 0, thread == 1 ? folded_ : 0});
  }

  void list_step(uint32_t thread, uint64_t step) {
    Recording& file = script_.recording;
    const uint64_t id = 3 * step + thread, sent_ns = ns(step, 1 + thread);
    const auto tag = static_cast<int32_t>(thread);
    if (rank_ == 0) {
      file.events(thread, Call{ns(step), sent_ns, kRecv},
                  Receive{id, 8, kWorld, 1, tag, kRecv, false});
    } else {
      file.events(thread, Call{sent_ns, sent_ns, kSend}, Send{id, 8, kWorld, 0, tag, false});
    }
    if (thread != 1) return;
    file.events(1, Call{ns(step, rank_ == 0 ? 2 : 7), ns(step + 1), kAllreduce},
                Collective{3 * step + 3, 8, 8, kWorld, kNone, false});
  }

  const int32_t rank_;
  S script_;
  uint64_t step_ = 0, folded_ = 0;
};

TEST(Stretches, HaveTheWaitsOfSeveralThreads) {
  const Report report({ThreadedRank(0).list(80).fold(180).list(200).fold(250).end(),
                       ThreadedRank(1).list(85).fold(183).list(204).fold(250).end()});
  expect_about(report, "waits", "wait_ns", 250 * 10);
  EXPECT_THAT(report.analyse({"waits"}).notices, Not(Contains(HasSubstr("is in no wait"))));
}

// Its messages in the gap are not counted, so no later ones are paired.
TEST(Stretches, EndWithAThreadThatLostCountInAGap) {
  const Report report({ThreadedRank(0).list(80).fold(180).list(200).end(),
                       ThreadedRank(1).list(80).fold(180).list(200, false).end()});
  EXPECT_EQ(report.analyse({"waits"}).tables[0].sum("wait_ns"), 80 * 10 * kMs);
  EXPECT_THAT(report.analyse({"waits"}).notices, Contains(HasSubstr("too long to extrapolate")));
}

// A send that lasts as long may have come before any of the main thread's on its channel.
TEST(Stretches, AreKeptBesideAThreadThatListensAllTheTime) {
  for (const auto& [site, ms] : {std::pair(kRecv, 250 * 5), std::pair(kSend, 0)}) {
    Job job;
    job.list(200, 5);
    job.fold(50, 50, false);
    job.early.recording.events(2, format::Gap{},
                               Summary{0, 2500 * kMs, site, false, 1, 2500 * kMs});
    expect_about(job.report(), "waits", "wait_ns", ms);
  }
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
