// Time steps in made-up programs, whose loops are known.
#include "tools/report/domains/steps/steps.h"

#include <gmock/gmock.h>

#include "tests/unit/report/step_program.h"

namespace hpcprof::report::steps_test {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

size_t count_of(const Report& report) { return report.analyse({"steps"}).tables[0].rows.size(); }
size_t count_of(Program program) { return count_of(Report({program.end()})); }
std::string why_none(const Report& report) {
  return report.analyse({"steps"}).tables[0].unavailable;
}

// From 3 to 19, in no order.
int sweeps_in(int step) { return 3 + step * step * 7 % 17; }

TEST(Steps, HaveTheirTimesAndTheirSlowestRank) {
  std::vector<Recording> ranks;
  for (const int rank : {0, 1}) {
    const auto step = [&](Program& p, int i) {
      const uint64_t us = i % 2 == rank ? 1900 : 900;
      p.work("force", 10, us).call("MPI_Allreduce", 11, 2000 - us);
    };
    ranks.push_back(looped(20, step, Program(rank, 2)).end());
  }
  Report report(ranks);
  EXPECT_EQ(count_of(report), 20);
  report.selection.time = {12'000'000, 16'500'000};
  EXPECT_THAT(
      report.rows("steps", "step,start_ns,wall_ns,mpi_ns,slowest_rank,slowest_ns"),
      ElementsAre("1,12000000,2000000,600000,1,1900000", "2,14000000,2000000,600000,0,1900000"));
  report.by_rank = true;
  EXPECT_THAT(report.rows("steps", "rank,step,mpi_ns"),
              ElementsAre("0,1,1100000", "0,2,100000", "1,1,100000", "1,2,1100000"));
}

TEST(Steps, BeginWithTheLoopsFirstLine) {
  const Report work_first({looped(20, plain).end()});
  const Report call_first({looped(20, [](Program& p, int) {
                             p.call("MPI_Irecv", 10).call("MPI_Wait", 11, 90).work("f", 12, 1900);
                           }).end()});
  for (const Report* report : {&work_first, &call_first}) {
    EXPECT_THAT(report->rows("step_summary", "steps,start_ns,total_ns,median_ns,max_ns"),
                ElementsAre("20,10000000,40000000,2000000,2000000"));
  }
  EXPECT_THAT(work_first.overview(), HasSubstr("After 10.0 ms of start-up, 20 steps took 40.0 ms"));
}

TEST(Steps, GoThroughOccasionalWork) {
  const auto step = [](Program& p, int i) {
    p.call("MPI_Sendrecv", 10).work("relax", 11, 500);
    if (i % 10 == 9) p.work("norm", 12, 300).call("MPI_Allreduce", 13);
    if (i % 25 == 0) p.work("gather", 14, 3000).call("MPI_Gather", 15);
  };
  EXPECT_THAT(Report({looped(200, step).end()}).rows("step_summary", "steps,occasional"),
              ElementsAre("200,one step in 10 also has MPI_Allreduce (app.py:13)"));
}

TEST(Steps, GoThroughRebuildsThatComeWhenTheyMust) {
  int next = 5;
  const auto step = [&](Program& p, int i) {
    p.call("MPI_Allreduce", 10);
    if (i == next)
      next += sweeps_in(i), p.call("MPI_Sendrecv", 11).work("bin", 12, 900);
    else
      p.call("MPI_Send", 13).call("MPI_Send", 13);
    p.work("force", 14, 1000).call("MPI_Recv", 15).call("MPI_Recv", 15);
  };
  EXPECT_EQ(count_of(looped(300, step)), 300);
}

TEST(Steps, AreNotJoinedByACallThatSomeLackOrSplitByOneThatSomeRepeat) {
  const auto lacks = [](Program& p, int i) {
    if (i % 20 != 19) p.call("MPI_Send", 10, 3000);
    p.work("force", 11, i % 20 != 19 ? 1000 : 4000).call("MPI_Recv", 12);
  };
  EXPECT_EQ(count_of(looped(210, lacks)), 210);
  const auto repeats = [](Program& p, int i) {
    p.work("force", 10, 1000).call("MPI_Send", 11, 3000).call("MPI_Recv", 12);
    if (i % 20 == 19) p.call("MPI_Recv", 12);
  };
  EXPECT_EQ(count_of(looped(210, repeats)), 210);
}

TEST(Steps, GoThroughRandomCalls) {
  const auto step = [](Program& p, int i) {
    plain(p, i);
    if (i * i * 37 % 101 < 35) p.call("MPI_Recv", 12);
  };
  EXPECT_EQ(count_of(looped(300, step)), 300);
}

TEST(Steps, HoldAnInnerSolver) {
  const auto with = [](const std::string& solver, const std::function<int(int)>& sweeps) {
    return count_of(looped(30, [&](Program& p, int i) {
      const auto solve = [&] {
        for (int k = 0; k < sweeps(i); ++k)
          p.call("MPI_Sendrecv", 20).work("smooth", 21, 400).call("MPI_Allreduce", 22);
      };
      p.work("advect", 10, 200).call("MPI_Allreduce", 11);
      solver.empty() ? solve() : void(p.in(solver, 12, solve));
      if (i % 10 == 9) p.call("MPI_Gather", 30);
    }));
  };
  EXPECT_EQ(with("", sweeps_in), 30);
  EXPECT_EQ(with("", [](int i) { return 5 + i % 5; }), 30);
  EXPECT_EQ(with("", [](int) { return 3; }), 30);
  EXPECT_EQ(with("pressure", [](int i) { return 100 + 5 * sweeps_in(i); }), 30);
  EXPECT_EQ(with("solve_pressure", [](int) { return 50; }), 30);

  const auto step = [](Program& p, int i) {
    p.in("solve_one_step", 5, [&] { plain(p, i); });
    if (i % 10 == 9) p.call("MPI_Gather", 6);
  };
  EXPECT_EQ(count_of(looped(100, step)), 100);
}

TEST(Steps, AreFoundWhenAWrapperGivesAllCallsOneSite) {
  const auto reduce = [](Program& p, uint32_t line) {
    p.in("reduce", line, [&] { p.call("MPI_Allreduce", 90); });
  };
  const auto phases = [&](Program& p, int) {
    for (const uint32_t line : {10, 12, 14}) reduce(p.work("phase", line, 500), line + 1);
  };
  const auto solver = [&](Program& p, int i) {
    reduce(p.work("advect", 10, 300), 11);
    for (int k = 0; k < sweeps_in(i); ++k) reduce(p.work("smooth", 12, 300), 13);
  };
  EXPECT_EQ(count_of(looped(40, phases)), 40);
  EXPECT_EQ(count_of(looped(40, solver)), 40);
  Program fast;
  fast.calls_a_walk = 7;
  EXPECT_EQ(count_of(looped(400, phases, std::move(fast))), 400);
}

TEST(Steps, HoldABurstOfOneCall) {
  const auto step = [](Program& p, int) {
    p.work("force", 10, 2000);
    for (int face = 0; face < 6; ++face) p.work("pack", 11, 5).call("MPI_Sendrecv", 12);
  };
  EXPECT_EQ(count_of(looped(50, step)), 50);
}

TEST(Steps, HoldABurstWhoseLengthChanges) {
  for (int single = 2; single <= 20; ++single) {
    const auto step = [&](Program& p, int i) {
      p.work("force", 10, 5000);
      for (int k = 0; k < (i < single ? 1 : 3); ++k) p.call("MPI_Send", 11);
      p.call("MPI_Allreduce", 12);
    };
    EXPECT_EQ(count_of(looped(20, step)), 20) << single;
  }
  const auto late_check = [](Program& p, int i) {
    plain(p, i);
    if (i >= 20) p.call("MPI_Barrier", 12);
  };
  EXPECT_EQ(count_of(looped(40, late_check)), 40);
}

TEST(Steps, HoldStagesThatEachBeginWithABurst) {
  for (const int faces : {2, 6}) {
    const auto step = [&](Program& p, int) {
      p.call("MPI_Allreduce", 10);
      for (int stage = 0; stage < 3; ++stage) {
        for (int face = 0; face < faces; ++face) p.call("MPI_Sendrecv", 11);
        p.work("flux", 12, 1000);
      }
    };
    EXPECT_EQ(count_of(looped(60, step)), 60) << faces;
  }
}

TEST(Steps, AreNotSplitByOutputThatStartUpMakesToo) {
  Program p;
  const auto output = [&](bool is_first) {
    p.in("thermo", 9, [&] {
      p.call("MPI_Reduce", 1);
      p.calls_a_walk = is_first ? 1 : UINT32_MAX;
      p.call("MPI_Gather", 2);
      p.calls_a_walk = 1;
    });
  };
  p.in("set_up", 5, [&] { output(true); }).in("run", 6, [&] {
    p.in("iterate", 1, [&] {
      for (int i = 0; i < 246; ++i) {
        plain(p, i);
        if (i % 50 == 49) output(false);
      }
    });
  });
  EXPECT_THAT(Report({p.end()}).rows("step_summary", "steps"), ElementsAre("246"));
}

TEST(Steps, OfLoopsInARowAreNumberedThrough) {
  Program p;
  for (const int steps : {20, 50}) {
    p.in("read_input", 5, [&] { p.call("MPI_Bcast", 1).pause(30'000); });
    p.in("command", 6, [&] {
      p.in("set_up", 1, [&] { p.in("exchange", 1, [&] { p.call("MPI_Sendrecv", 1); }); });
      p.call("MPI_Barrier", 2).in("run", 3, [&] {
        for (int i = 0; i < steps; ++i)
          p.work("force", 1, 1990).in("exchange", 2, [&] { p.call("MPI_Sendrecv", 1); });
      });
    });
  }
  EXPECT_THAT(Report({p.end()}).rows("step_summary", "loop,first_step,steps,max_ns"),
              ElementsAre("0,0,20,2000000", "1,20,50,2000000"));

  const auto copy = [](Program& q, int) { q.work("force", 20, 1900).call("MPI_Allreduce", 21); };
  EXPECT_THAT(Report({looped(50, copy, looped(8, plain)).end()}).rows("step_summary", "steps"),
              ElementsAre("8", "50"));
}

TEST(Steps, AreNotInventedOfShortLoops) {
  const auto read = [](Program& p, int) { p.work("parse", 5, 20).call("MPI_Bcast", 6); };
  EXPECT_THAT(why_none(Report({looped(100, read).work("all", 7, 500'000).end()})),
              HasSubstr("the longest loop, with MPI_Bcast (app.py:6), takes only 0.6%"));
  EXPECT_THAT(why_none(Report({Program().work("all", 7, 500'000).call("MPI_Reduce", 8).end()})),
              HasSubstr("no MPI call, GPU launch, parallel region or range recurs"));
}

TEST(Steps, AreNotInventedOfTheOutputOfSilentSteps) {
  const auto step = [](Program& p, int i) {
    p.work("move", 10, 700).work("force", 11, 1600);
    if (i % 20 == 19) p.in("write_energy", 12, [&] { p.call("MPI_Allreduce", 1); });
  };
  EXPECT_THAT(why_none(Report({looped(400, step).end()})),
              HasSubstr("not every step makes a call"));
  const auto each = [](Program& p, int) {
    p.work("move", 10, 7000).work("force", 11, 16'000);
    p.in("write_energy", 12, [&] { p.call("MPI_Allreduce", 1); });
  };
  EXPECT_EQ(count_of(looped(40, each)), 40);
}

TEST(Steps, AreNotHiddenByOccasionalWorkUnderACallThatEachMakes) {
  const auto step = [](Program& p, int i) {
    p.in("force", 10, [&] {
      if (i % 10 == 0) p.call("MPI_Sendrecv", 1, 1).work("search", 2, 4100);
      p.work("pairs", 3, 1300);
    });
    p.call("MPI_Allreduce", 11, 1).work("move", 12, 310);
  };
  EXPECT_EQ(count_of(looped(300, step)), 300);
}

TEST(Steps, AreNotCountedWhereTooFewSamplesCouldShowSilentOnes) {
  // For eight steps after a rebuild, the program does not ask whether it needs another.
  const auto silent = [](int steps) {
    int age = 0, rebuilds = 0;
    const auto step = [&](Program& p, int) {
      if (++age > 8) p.call("MPI_Allreduce", 10, 1);
      if (age > 8 + sweeps_in(rebuilds) % 5) age = 0, ++rebuilds, p.call("MPI_Allreduce", 11, 1);
      p.work("force", 12, 61);
    };
    return why_none(Report({looped(steps, step).end()}));
  };
  EXPECT_THAT(silent(200), HasSubstr("too few samples to show that every step makes a call"));
  for (const int steps : {100, 400, 800, 1600, 3200})
    EXPECT_THAT(silent(steps), HasSubstr("every step makes a call")) << steps;

  // Half of the time in the long intervals is the rebuild's.
  for (int steps = 300; steps < 1200; steps += 100) {
    int age = 0, rebuilds = 0;
    const auto step = [&](Program& p, int) {
      if (++age > 3) p.call("MPI_Allreduce", 10, 1);
      if (age > 3 + sweeps_in(rebuilds) / 2)
        age = 0, ++rebuilds, p.call("MPI_Allreduce", 11, 1).work("bin", 12, 130);
      p.work("force", 13, 31);
    };
    EXPECT_EQ(count_of(looped(steps, step)), 0) << steps;
  }

  const auto rebuilding = [](int steps, uint64_t rebuild_us, bool exchanges = false) {
    return count_of(looped(steps, [&](Program& p, int i) {
      p.call("MPI_Allreduce", 10, 1);
      if (i * i * 37 % 101 < 20) p.call("MPI_Allreduce", 11, 1).work("bin", 12, rebuild_us);
      p.work("force", 13, 61);
      if (exchanges) p.call("MPI_Sendrecv", 14, 1);
    }));
  };
  const auto solving = [](Program& p, int i) {
    p.work("advect", 10, 60).call("MPI_Barrier", 11, 1);
    for (int k = 0; k < sweeps_in(i); ++k) p.work("smooth", 12, 20).call("MPI_Allreduce", 13, 1);
  };
  EXPECT_EQ(count_of(looped(30, solving)), 30);
  EXPECT_EQ(rebuilding(200, 50), 200);
  EXPECT_EQ(rebuilding(200, 250, true), 200);
  const auto refining = [](Program& p, int i) {
    p.work("flux", 10, 600).call("MPI_Allreduce", 11);
    if (i == 7 || i == 20 || i == 26 || i == 49) p.work("refine", 12, 2400).call("MPI_Barrier", 13);
  };
  EXPECT_EQ(count_of(looped(60, refining)), 60);
  EXPECT_EQ(rebuilding(2000, 500), 2000);
}

TEST(Steps, AreThoseThatMostRanksHave) {
  const auto rank = [](int number, int steps, uint64_t us) {
    const auto step = [&](Program& p, int) { p.work("force", 10, us).call("MPI_Recv", 11); };
    return looped(steps, step, Program(number, 3)).end();
  };
  EXPECT_EQ(count_of(Report({rank(0, 10, 10'000), rank(1, 100, 1000), rank(2, 100, 1000)})), 100);
  EXPECT_THAT(why_none(Report({rank(0, 100, 1000), rank(1, 60, 1660), rank(2, 40, 2500)})),
              HasSubstr("do not step together: there are iterations 100 on rank 0, 60 on rank 1"));
}

// Rank 1 stops listing in step 20 of 200, which costs it the step before too.
TEST(Steps, AreComparedOnlyAsFarAsARankHasThemAll) {
  const auto beside = [](uint64_t step_us) {
    const auto step = [&](Program& p, int) {
      p.work("force", 10, step_us - 100).call("MPI_Allreduce", 11, 100);
    };
    Program thinned = looped(static_cast<int>(40'000 / step_us), step, Program(1, 2));
    thinned.work("force", 10, 1000).gap(299'000);
    return Report({looped(200, plain, Program(0, 2)).end(),
                   looped(static_cast<int>(60'000 / step_us), step, std::move(thinned)).end()});
  };
  EXPECT_EQ(count_of(beside(2000)), 200);
  EXPECT_THAT(why_none(beside(4000)), HasSubstr("do not step together"));
}

TEST(Steps, OfAKilledJobLackTheOneThatWasCutShort) {
  const auto step = [](Program& p, int) {
    p.call("MPI_Sendrecv", 10).work("force", 11, 1980).call("MPI_Allreduce", 12);
  };
  Program program = looped(30, step);
  const Report report({program.call("MPI_Sendrecv", 10).work("force", 11, 700).killed()});
  EXPECT_THAT(report.rows("steps", "wall_ns"), AllOf(testing::SizeIs(30), Each("2000000")));
}

TEST(Steps, OutliveTheFirstRanksFileButItsMpiTimeIsUnknown) {
  const Report report(
      {looped(30, plain, Program(0, 2)).killed(), looped(60, plain, Program(1, 2)).end()});
  const std::vector<std::string> rows = report.rows("steps", "step,mpi_ns");
  ASSERT_EQ(rows.size(), 60);
  EXPECT_EQ(rows[29], "29,100000");
  EXPECT_EQ(rows[30], "30,");
}

TEST(Steps, StopWhereCallsAreMissing) {
  Recording damaged = looped(450, plain).end();
  damaged.chunks.erase(damaged.chunks.end() - 7);
  const Report lost({damaged});
  EXPECT_THAT(count_of(lost), AllOf(testing::Ge(95), testing::Le(300)));
  EXPECT_THAT(lost.rows("steps", "wall_ns"), Each("2000000"));
  EXPECT_THAT(lost.analyse({"steps"}).notices,
              testing::Contains(HasSubstr("none are listed past")));

  Program program = looped(1, plain);
  program.unlisted("MPI_Allreduce", 11);
  EXPECT_THAT(why_none(Report({looped(50, plain, std::move(program)).end()})),
              HasSubstr("--threshold"));
}

TEST(Steps, FollowALoopThroughSeveralWindows) {
  Program program;
  program.calls_a_walk = 1000;
  const auto step = [](Program& p, int i) {
    p.call("MPI_Barrier", 10, 20);
    for (int k = 0; k < 100 + sweeps_in(i); ++k) p.pause(1).call("MPI_Allreduce", 11, 1);
  };
  EXPECT_THAT(Report({looped(5500, step, std::move(program)).end()}).rows("step_summary", "steps"),
              ElementsAre("5500"));
}

TEST(Steps, AreNotTheRoundsOfABenchmarkOfLatency) {
  const auto round = [](Program& p, int) { p.pause(1).call("MPI_Allreduce", 11, 1); };
  EXPECT_THAT(why_none(Report({looped(25'000, round).killed()})), HasSubstr("every 2.00 us"));
}

TEST(Steps, AreWhatARangeOrTheOptionSays) {
  // Ten exchanges and a reduction, which would pass for ten steps.
  const auto ranged = [](const std::string& name) {
    const auto step = [&](Program& p, int i) {
      p.range(name + std::to_string(i), [&] { p.work("update", 9, 1000); });
      for (int k = 0; k < 10; ++k) p.work("relax", 10, 890).call("MPI_Sendrecv", 11);
      p.call("MPI_Allreduce", 12);
    };
    return Report({looped(6, step).end()});
  };
  const auto lengths = [](const Report& report, const std::string& marker) {
    ReportContext context = report.context();
    context.step_marker = marker;
    Progress progress;
    std::vector<uint64_t> us;
    for (const Interval span : find_steps(context, progress).spans)
      us.push_back(span.length() / 1000);
    return us;
  };
  EXPECT_EQ(lengths(ranged("ProfilerStep#"), ""), std::vector<uint64_t>(6, 1000));
  EXPECT_EQ(lengths(ranged("cycle "), "cycle"), std::vector<uint64_t>(6, 1000));
  EXPECT_EQ(lengths(ranged("step "), "").size(), 60);  // It has a tenth of the time.
  for (const char* marker : {"app.py:12", "MPI_Allreduce"})
    EXPECT_EQ(lengths(ranged("cycle "), marker).size(), 6) << marker;
  EXPECT_THAT(lengths(ranged("cycle "), "nothing"), IsEmpty());

  const auto whole = [](Program& p, int i) { p.range("Time step", [&] { plain(p, i); }).pause(5); };
  EXPECT_THAT(Report({looped(3, whole).end()}).rows("steps", "wall_ns"),
              ElementsAre("2000000", "2000000", "2000000"));
}

TEST(Steps, AreFoundInLaunchesByTheirKernels) {
  Recording recording = gpu_rank(0, 1);
  uint32_t launches = 0;
  uint64_t ns = 0;
  for (int step = 0; step < 20; ++step) {
    for (int k = 0; k <= sweeps_in(step); ++k, ns += 100'000) {
      ++launches;
      recording.events(kNoThread, ApiCall{ns, ns + 5000, kLaunch, kMainTid, launches},
                       Kernel{{ns + 9000, ns + 90'000, k == 0 ? kLoop : kAxpy, launches}});
    }
  }
  EXPECT_EQ(count_of(Report({recording.status(exit_at(ns))})), 20);
}

}  // namespace hpcprof::report::steps_test
