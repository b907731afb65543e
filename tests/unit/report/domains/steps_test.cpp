// Time steps in made-up programs, whose loops are known.
#include "tools/report/domains/steps/steps.h"

#include <gmock/gmock.h>

#include <functional>

#include "tests/unit/report/recording.h"
#include "tools/report/pipeline/comparison.h"

namespace hpcprof::report::steps_test {

using namespace format;
using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// Writes the file of a rank as it runs. Times are microseconds, and each millisecond has a sample.
// Its frames are Python's, which need no binary for their names and lines.
class Program {
 public:
  explicit Program(int32_t rank = 0, int32_t size = 1) : Program(rank_of(rank, size)) {}
  explicit Program(Recording start) : recording_(std::move(start)) {
    recording_.define(Window{0, true});
    call("MPI_Init", 1, 1000).work("set_up", 2, 9000);
  }

  // Each takes the line of the current function at which it happens.
  Program& in(const std::string& function, uint32_t line, const std::function<void()>& body) {
    const auto outer = std::pair(caller_, function_);
    caller_ = frame_at(line);
    function_ = function_id(function);
    body();
    std::tie(caller_, function_) = outer;
    return *this;
  }

  Program& work(const std::string& function, uint32_t line, uint64_t us) {
    return in(function, line, [&] {
      for (uint64_t tick = now_us_ / 1000 + 1; tick * 1000 <= now_us_ + us; ++tick)
        encoder_.add(format::Sample{tick * 1'000'000 - 1, frame_at(1), 1});
      now_us_ += us;
    });
  }

  // As when the thread waits for a core.
  Program& pause(uint64_t us) { return now_us_ += us, *this; }

  Program& call(const std::string& name, uint32_t line, uint64_t us = 10) {
    const uint32_t site = id_of({name, address_of(line)}, [&](uint32_t id) {
      recording_.define(Site{id, "mpi", name, kPythonModule, address_of(line)});
    });
    const uint64_t begin_ns = now_us_ * 1000, end_ns = (now_us_ += us) * 1000;
    phase_ += 0x9e3779b9;
    if (walked_.insert(site).second || phase_ <= UINT32_MAX / calls_a_walk) {
      const uint32_t frame = frame_at(line);
      const uint32_t path = id_of({"path " + name, frame}, [&](uint32_t id) {
        recording_.define(Path{id, site, frame});
      });
      encoder_.add(PathTotal{begin_ns, end_ns, path, true, 1, end_ns - begin_ns});
    }
    encoder_.add(Call{begin_ns, end_ns, site});
    if (++calls_ % 100 == 0) flush();
    return *this;
  }

  Program& range(const std::string& name, const std::function<void()>& body) {
    const uint64_t begin_ns = now_us_ * 1000;
    body();
    encoder_.add(Range{begin_ns, now_us_ * 1000, id_of({name, 0}, [&](uint32_t id) {
                         recording_.define(Site{id, "nvtx", name, 0, 0, SiteKind::kPushPop});
                       })});
    return *this;
  }

  Program& unlisted(const std::string& name, uint32_t line) {
    const uint32_t site = ids_.at({name, address_of(line)});
    encoder_.add(Summary{now_us_ * 1000, now_us_ * 1000 + 1, site, false, 1, 1, 1, 1, 0, 0});
    return *this;
  }

  // As between two stretches of a file near --max-size.
  Program& gap(uint64_t us) {
    recording_.define(Listing{now_us_ * 1000, false}, Listing{(now_us_ + us) * 1000, true});
    return pause(us);
  }

  Recording end() {
    call("MPI_Finalize", 999).flush();
    return recording_.status(exit_at(now_us_ * 1000));
  }
  Recording killed() { return flush(), recording_.status(running_at(now_us_ * 1000)); }

  uint32_t calls_a_walk = 1;

 private:
  uint32_t id_of(const std::pair<std::string, uint64_t>& key,
                 const std::function<void(uint32_t)>& define) {
    const auto [entry, is_new] = ids_.try_emplace(key, 100 + ids_.size());
    if (is_new) define(entry->second);
    return entry->second;
  }
  uint32_t function_id(const std::string& name) {
    return id_of({name, 1}, [&](uint32_t id) {
      recording_.define(PythonFunction{id, name, "app.py", id});
    });
  }
  uint64_t address_of(uint32_t line) {
    return uint64_t{function_ != 0 ? function_ : function_id("main")} << kPythonLineBits | line;
  }
  uint32_t frame_at(uint32_t line) {
    const uint64_t address = address_of(line);
    return id_of({std::to_string(caller_), address}, [&](uint32_t id) {
      recording_.define(Frame{id, id - caller_, kPythonModule, address});
    });
  }
  void flush() {
    recording_.chunk({.kind = ChunkKind::kEvents,
                      .thread = 1,
                      .first_ns = std::exchange(flushed_us_, now_us_) * 1000,
                      .last_ns = now_us_ * 1000},
                     encoder_.payload());
    encoder_ = {};
  }

  Recording recording_;
  Encoder encoder_;
  std::map<std::pair<std::string, uint64_t>, uint32_t> ids_;
  std::set<uint32_t> walked_;
  uint32_t caller_ = kCompleteRoot, function_ = 0, phase_ = 0;
  uint64_t now_us_ = 0, flushed_us_ = 0, calls_ = 0;
};

using Step = std::function<void(Program&, int)>;

Program looped(int steps, const Step& step, Program program = Program()) {
  for (int i = 0; i < steps; ++i) step(program, i);
  return program;
}

size_t count_of(const Report& report) { return report.analyse({"steps"}).tables[0].rows.size(); }
size_t count_of(Program program) { return count_of(Report({program.end()})); }
std::string why_none(const Report& report) {
  return report.analyse({"steps"}).tables[0].unavailable;
}

void plain(Program& p, int /*step*/) { p.work("force", 10, 1900).call("MPI_Allreduce", 11, 100); }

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

std::vector<std::string> findings_of(const Step& step) {
  std::vector<std::string> found =
      Report({looped(200, step).end()}).rows("findings", "kind,message");
  std::erase_if(found, [](const std::string& row) { return !row.starts_with("slow"); });
  return found;
}

TEST(Steps, ThatSlowDownNameWhatGrows) {
  EXPECT_THAT(findings_of([](Program& p, int i) {
                p.in("update", 9, [&] { p.work("search", 1, 1000 + 40 * i).work("sum", 2, 500); });
                plain(p, i);
              }),
              ElementsAre(AllOf(HasSubstr("slowing_steps"), HasSubstr("as search (app.py"),
                                HasSubstr("from 4.28 ms in the first fifth of the loop to 10.7 ms"),
                                HasSubstr("--base-steps 0-39 --steps 160-199"))));
  // Other work takes more and more of the core, or slows it all at once.
  EXPECT_THAT(findings_of([](Program& p, int i) { plain(p.pause(40 * i), i); }), IsEmpty());
  EXPECT_THAT(findings_of([](Program& p, int i) {
                p.work("force", 10, i < 100 ? 10'000 : 16'000).call("MPI_Allreduce", 11);
              }),
              IsEmpty());
}

// Rank 1 has a function that grows. It lists only the ends of each later fifth, and rank 0 all.
TEST(Steps, ThatSlowDownCountOnlyWhereTheSlowRankListsThem) {
  const auto waiter = [](Program& p, int i) {
    p.work("force", 10, 1000).call("MPI_Allreduce", 11, 1100 + 50 * i);
  };
  const auto grower = [](Program& p, int i) {
    if (i >= 80 && i % 40 >= 5 && i % 40 < 35) return void(p.gap(2100 + 50 * i));
    p.work("force", 10, 1000).work("search", 12, 1000 + 50 * i).call("MPI_Allreduce", 11, 100);
  };
  const Report report(
      {looped(200, waiter, Program(0, 2)).end(), looped(200, grower, Program(1, 2)).end()});
  EXPECT_THAT(
      report.rows("findings", "message"),
      testing::Contains(testing::ContainsRegex(
          R"(as search .* grows from (1\.9|2\.0). ms to (9\.[7-9].|10\.[0-2]) ms a step)")));
}

TEST(Steps, ThatAreSlowNameWhatTheyDo) {
  EXPECT_THAT(findings_of([](Program& p, int i) {
                if (i == 70 || i == 140) {
                  p.in("checkpoint", 9,
                       [&] { p.work("pack", 1, 50'000).work("compress", 2, 50'000); });
                }
                plain(p, i);
              }),
              ElementsAre(AllOf(HasSubstr("slow_steps"),
                                HasSubstr("Steps 70 and 140 took 102 ms each, against 2.00 ms"),
                                HasSubstr("and checkpoint (app.py"))));
  EXPECT_THAT(findings_of([](Program& p, int i) { plain(p.pause(i % 70 == 69 ? 100'000 : 0), i); }),
              IsEmpty());
}

TEST(Steps, OfTwoStretchesAreComparedAtOneLength) {
  Report report({looped(60, [](Program& p, int i) {
                   p.work("search", 9, i < 40 ? 1000 : 9000).work("force", 10, 2000);
                   p.call("MPI_Allreduce", 11, 1000);
                 }).end()});
  ReportContext base = report.context(), next = report.context();
  Progress progress;
  const std::vector<Interval>& spans = find_steps(base, progress).spans;
  base.selection.time = {spans[0].begin_ns, spans[39].end_ns};
  next.selection.time = {spans[40].begin_ns, spans[59].end_ns};
  const Analysis changes = compare(base, next, {}, progress, {{0, 40}, {40, 60}});
  const Table& functions = changes.table("diff_functions");
  std::vector<std::string> rows;
  for (const Row& row : functions.rows) {
    rows.push_back(functions.at(row, "name").text() + " " +
                   std::to_string(functions.at(row, "change_ns").id()));
  }
  EXPECT_THAT(rows, ElementsAre("search 160000000", "force 0"));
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
