// Wall time in the tables, and each of its findings beside its nearest look-alike.
#include <gmock/gmock.h>

#include "tests/unit/report/rank_script.h"
#include "tools/report/pipeline/comparison.h"

namespace hpcprof::report::wall_time_test {

using namespace format;
using enum RunState;
using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::UnorderedElementsAre;

constexpr uint64_t kMs = kMillisecond;

// Stacks, by their innermost frames. Frames of Python need no binary to have names and lines.
enum Stack : uint32_t {
  kMain9 = 10,
  kCompute,
  kComputeElsewhere,
  kNap,
  kSleeping,
  kSyncing,
  kJoining,
  kLocking,
  kFreeing,
  kInMpi,
  kInOpenMp,
  kMain7,
  kComputeAgain,
  kInSystem,
  kPolling,
  kOnSemaphore
};
enum Blocked : uint32_t { kOnTimer = 1, kOnDisk, kOnFutex, kOnPipe, kOnChild, kOnEvents };

// Writes a rank's threads as a story, in milliseconds: each step says how long it lasts.
class Story {
 public:
  explicit Story(int32_t rank = 0, int32_t size = 1, bool has_wall_time = true)
      : script_(rank, size), has_wall_time_(has_wall_time) {
    uint32_t functions = 0;
    const auto frame = [&](Stack id, uint32_t caller, const char* name, const char* file) {
      script_.recording.define(PythonFunction{++functions, name, file, 1});
      return [=, this, function = functions](uint32_t line) {
        script_.recording.define(
            Frame{id, id - caller, kPythonModule, uint64_t{function} << kPythonLineBits | line});
      };
    };
    frame(kMain9, kCompleteRoot, "main", "main.c")(9);
    frame(kCompute, kMain9, "compute", "work.c")(21);
    frame(kComputeElsewhere, kMain9, "compute", "work.c")(22);
    frame(kNap, kMain9, "pause_here", "pause.c")(31);
    frame(kSleeping, kNap, "usleep", "libc.so.6")(0);
    frame(kSyncing, kNap, "fsync", "libc.so.6")(0);
    frame(kJoining, kNap, "pthread_join", "libc.so.6")(0);
    frame(kLocking, kNap, "pthread_mutex_lock", "libc.so.6")(0);
    frame(kFreeing, kNap, "free", "libc.so.6")(0);
    frame(kInMpi, kNap, "MPI_Wait", "libmpi.so")(0);
    frame(kInOpenMp, kNap, "GOMP_barrier", "libgomp.so.1")(0);
    frame(kMain7, kCompleteRoot, "main", "main.c")(7);
    frame(kComputeAgain, kMain7, "compute", "work.c")(21);
    frame(kInSystem, kNap, "do_system", "libc.so.6")(0);
    frame(kPolling, kNap, "epoll_wait", "libc.so.6")(0);
    frame(kOnSemaphore, kNap, "__new_sem_wait_slow64", "libc.so.6")(0);
    if (!has_wall_time) return;
    script_.recording.define(format::Coverage{true, true},
                             Blocker{kOnTimer, BlockKind::kSleep, "nanosleep", ""},
                             Blocker{kOnDisk, BlockKind::kIo, "fsync", "/data/out"},
                             Blocker{kOnFutex, BlockKind::kLock, "futex", ""},
                             Blocker{kOnPipe, BlockKind::kIo, "read", "[pipe]"},
                             Blocker{kOnChild, BlockKind::kOther, "wait4", ""},
                             Blocker{kOnEvents, BlockKind::kIo, "epoll_wait", ""});
  }

  Story& thread(uint32_t id) { return thread_ = id, *this; }

  // A profile without wall time has nothing for a step that is not in user code.
  Story& spend(uint64_t ms, Stack stack, RunState state = kUser, uint32_t blocker = kNoBlocker) {
    ThreadTime& time = times_[thread_];
    const bool is_seen = has_wall_time_ || state == kUser;
    for (uint64_t i = 1; is_seen && is_on_cpu(state) && i <= ms; ++i) {
      script_.recording.events(thread_,
                               format::Sample{time.wall_ns + i * kMs - 1, stack, 1, state});
    }
    time.wall_ns += ms * kMs;
    if (is_seen && !is_on_cpu(state)) {
      script_.recording.events(thread_,
                               OffCpuSample{time.wall_ns, state, blocker, stack, ms * 1000});
    }
    if (is_on_cpu(state)) (state == kUser ? time.user_ns : time.kernel_ns) += ms * kMs;
    if (is_seen && state == kBlocked) time.blocked_ns += ms * kMs;
    if (is_seen && state == kRunnable) time.runnable_ns += ms * kMs;
    if (is_seen && state == kStopped) time.stopped_ns += ms * kMs;
    return *this;
  }
  Story& block(uint64_t ms, Stack stack, Blocked on) { return spend(ms, stack, kBlocked, on); }

  Story& block_unseen(uint64_t ms) {
    times_[thread_].wall_ns += ms * kMs;
    times_[thread_].blocked_ns += ms * kMs;
    return *this;
  }

  // Its samples are known only as a total, of so many periods.
  Story& unlisted(uint64_t ms, Stack stack, uint64_t periods) {
    ThreadTime& time = times_[thread_];
    script_.recording.define(Listing{time.wall_ns, false}, Listing{time.wall_ns + ms * kMs, true})
        .events(thread_, SampleTotal{stack, periods, periods});
    time.wall_ns += ms * kMs;
    time.user_ns += ms * kMs;
    return *this;
  }

  // Threads of which only the clocks are known.
  Story& short_threads(uint32_t count, ThreadTime each) {
    for (uint32_t i = 0; i < count; ++i) times_[100 + times_.size()] = each;
    return *this;
  }

  Story& meet_at(uint64_t ms) {
    ThreadTime& time = times_[kMainThread];
    script_.pause(time.wall_ns / kMs).meet(kAllreduce, ms);
    time.user_ns += ms * kMs - time.wall_ns;
    time.wall_ns = ms * kMs;
    return *this;
  }

  Recording end() {
    const uint64_t end_ns = times_[kMainThread].wall_ns;
    Recording recording = script_.pause(end_ns / kMs).end();
    for (auto [id, time] : times_) {
      time.thread = id;
      recording.status(exit_at(end_ns), time);
    }
    return recording;
  }
  Recording kill() {
    ThreadTime time = times_[kMainThread];
    time.thread = kMainThread;
    return script_.recording.status(running_at(time.wall_ns), time);
  }
  Report report() { return Report({end()}); }

 private:
  RankScript script_;
  bool has_wall_time_;
  uint32_t thread_ = kMainThread;
  std::map<uint32_t, ThreadTime> times_;
};

using Lines = std::vector<std::string>;

// The rows, with times in milliseconds.
Lines in_ms(const Report& report, const std::string& table, std::string_view columns) {
  Lines rows = report.rows(table, columns);
  for (std::string& row : rows) {
    row += ',';
    for (size_t at = 0; (at = row.find("000000,")) != std::string::npos;) row.erase(at, 6);
    row.pop_back();
  }
  return rows;
}

Lines gains(const Report& report) { return in_ms(report, "findings", "kind,gain_ns,location"); }
std::string said(const Report& report) { return report.rows("findings", "message").at(0); }

Story mixed(bool has_wall_time = true) {
  return Story(0, 1, has_wall_time)
      .spend(60, kCompute)
      .spend(20, kComputeElsewhere, kFault)
      .block(100, kSleeping, kOnTimer)
      .spend(10, kComputeAgain)
      .spend(5, kComputeAgain, kRunnable)
      .block_unseen(5);
}

TEST(WallTime, ThePartsAddUpToTheClocks) {
  const Report report = mixed().report();
  EXPECT_THAT(in_ms(report, "functions", "name,self_ns,total_ns,kernel_ns,blocked_ns,wall_ns"),
              UnorderedElementsAre("compute,90,90,20,0,95", "main,0,90,20,100,195",
                                   "pause_here,0,0,0,100,100", "usleep,0,0,0,100,100",
                                   "[no stack],0,0,0,5,5"));
  EXPECT_THAT(in_ms(report, "threads", "wall_ns,user_ns,kernel_ns,blocked_ns,runnable_ns"),
              ElementsAre("200,70,20,105,5"));
  EXPECT_THAT(in_ms(report, "modules", "module,self_ns,wall_ns"),
              AllOf(Contains("work.c,90,95"), Contains("libc.so.6,0,100")));
  EXPECT_THAT(
      in_ms(report, "lines", "location,name,charged_ns,self_ns,wall_ns"),
      ElementsAre("pause.c:31,pause_here,100,0,100", "work.c:21,compute,75,70,75",
                  "work.c:22,compute,20,20,20", "main.c:9,main,0,0,180", "main.c:7,main,0,0,15"));
  EXPECT_THAT(in_ms(report, "call_tree", "depth,name,called_at,wall_ns"),
              ElementsAre("0,main,,195", "1,pause_here,main.c:9,100", "2,usleep,pause.c:31,100",
                          "1,compute,main.c:9,80", "1,compute,main.c:7,15", "0,[no stack],,5"));
  EXPECT_EQ(report.folded(), "main;pause_here;usleep 100\nmain;compute 95\n[no stack] 5\n");
  EXPECT_THAT(report.overview(),
              testing::ContainsRegex("50.0% +100 ms +0 +100 ms +50.0% +pause_here"));
  EXPECT_THAT(report.chrome(), HasSubstr("\"usleep\""));
}

TEST(WallTime, ASuspensionIsARowOfItsOwn) {
  const Report report = Story().spend(50, kCompute).spend(500, kCompute, kStopped).report();
  EXPECT_THAT(in_ms(report, "functions", "name,wall_ns"),
              UnorderedElementsAre("compute,50", "main,50", "[suspended],500"));
  EXPECT_THAT(in_ms(report, "lines", "name,charged_ns"),
              ElementsAre("[suspended],500", "compute,50", "main,0"));
}

TEST(WallTime, AWaitForTheRecorderIsNotTheProgramsBlock) {
  Recording file = Story().block_unseen(300).end();
  file.define(Module{40, "/own", "12", true}, PythonFunction{40, "syscall", "libc.so.6", 1},
              Frame{40, 40 - kMain9, 40, 1},
              Frame{41, 1, kPythonModule, uint64_t{40} << kPythonLineBits});
  file.events(kMainThread, OffCpuSample{300 * kMs, kBlocked, kOnFutex, 41, 300'000});
  EXPECT_THAT(in_ms(Report({file}), "functions", "name,blocked_ns,wall_ns"),
              UnorderedElementsAre("main,0,300", "[hpcprof],0,300"));
}

TEST(Blocked, AWaitForAThreadIsBlockedAsTheCauseOfAWait) {
  const Report report({Story(0, 2).meet_at(300).end(),
                       Story(1, 2).block(300, kJoining, kOnFutex).meet_at(300).end()});
  EXPECT_THAT(in_ms(report, "waits", "cause_function,cause_state,wait_ns"),
              ElementsAre("pause_here,blocked,300"));
}

TEST(WallTime, AWindowCutsASleep) {
  Report report = mixed().report();
  report.selection.time = {70 * kMs, 110 * kMs};
  EXPECT_THAT(in_ms(report, "functions", "name,blocked_ns,wall_ns"), Contains("main,30,40"));
}

TEST(WallTime, IsNotSplitForAThreadThatNoCheckSaw) {
  Recording recording = mixed().end();
  recording.status(exit_at(180 * kMs), ThreadTime{.thread = 2, .wall_ns = 30 * kMs});
  EXPECT_THAT(in_ms(Report({recording}), "threads", "off_cpu_ns,blocked_ns,runnable_ns"),
              Contains("30,,"));
}

TEST(WallTime, IsUnknownInAProfileWithoutIt) {
  const Report report = mixed(false).report();
  EXPECT_THAT(in_ms(report, "functions", "name,total_ns,kernel_ns,blocked_ns,wall_ns"),
              ElementsAre("compute,70,,,", "main,70,,,"));
  EXPECT_THAT(in_ms(report, "threads", "off_cpu_ns,blocked_ns,runnable_ns"), ElementsAre("110,,"));
  EXPECT_THAT(gains(report), IsEmpty());
  EXPECT_THAT(report.overview(),
              AllOf(HasSubstr("Not examined"), Not(HasSubstr("Nothing was found"))));
}

TEST(WallTime, AHelperThatOnlySleepsStaysOutOfTheWay) {
  const Report report =
      Story().spend(100, kCompute).thread(2).block(100, kSleeping, kOnTimer).report();
  EXPECT_THAT(in_ms(report, "functions", "name,wall_ns,net_wall_ns"),
              AllOf(Contains("usleep,100,0"), Contains("compute,100,100")));
  EXPECT_THAT(report.rows("threads", "role"), ElementsAre("main", "helper"));
  EXPECT_EQ(report.folded(), "main;compute 100\n");
  EXPECT_THAT(report.overview(),
              AllOf(HasSubstr("Nothing was found"), Not(HasSubstr("pause_here"))));
}

TEST(Blocked, NamesTheLineAndTheFile) {
  const auto held = [](Stack stack, Blocked on) {
    return Story().spend(100, kCompute).block(300, stack, on).report();
  };
  EXPECT_THAT(gains(held(kSleeping, kOnTimer)), ElementsAre("blocked,300,pause.c:31"));
  EXPECT_THAT(said(held(kSyncing, kOnDisk)),
              HasSubstr("fsync, called from pause_here (pause.c:31), on /data/out; sync less"));
  EXPECT_THAT(said(held(kLocking, kOnFutex)), HasSubstr("Blocked on a lock"));
  EXPECT_THAT(gains(held(kInMpi, kOnFutex)), IsEmpty());
  EXPECT_THAT(gains(held(kInMpi, kOnTimer)), IsEmpty());
  EXPECT_THAT(gains(held(kInOpenMp, kOnFutex)), IsEmpty());
}

TEST(Blocked, AMainThreadInheritsWhatHoldsUpTheThreadsThatItWaitsFor) {
  const auto waiting = [](Stack stack = kJoining, Blocked on = kOnFutex) {
    return Story().block(400, stack, on).thread(2);
  };
  EXPECT_THAT(gains(waiting().spend(400, kCompute).report()), IsEmpty());
  EXPECT_THAT(gains(waiting(kSleeping, kOnTimer).spend(400, kCompute).report()), IsEmpty());
  const Report contended = waiting()
                               .spend(200, kCompute)
                               .block(200, kLocking, kOnFutex)
                               .thread(3)
                               .block(200, kLocking, kOnFutex)
                               .spend(200, kCompute)
                               .report();
  EXPECT_THAT(gains(contended), ElementsAre("blocked,200,pause.c:31"));
  EXPECT_THAT(said(contended), HasSubstr("pthread_mutex_lock"));
  EXPECT_THAT(said(waiting().block(400, kSyncing, kOnDisk).report()), HasSubstr("/data/out"));
  EXPECT_THAT(said(waiting().block(400, kSleeping, kOnTimer).report()), HasSubstr("idle threads"));
  EXPECT_THAT(gains(Story().spend(400, kCompute).thread(2).block(400, kSyncing, kOnDisk).report()),
              IsEmpty());
}

TEST(KernelTime, HasTheCureThatFitsItsCause) {
  const auto faulting = [] {
    return Story().spend(200, kCompute).spend(150, kComputeElsewhere, kFault);
  };
  const Report churn =
      faulting().spend(40, kFreeing, kSystemCall).spend(10, kComputeElsewhere, kFault).report();
  EXPECT_THAT(gains(churn), ElementsAre("kernel_time,200,work.c:22"));
  EXPECT_THAT(said(churn),
              AllOf(HasSubstr("Page faults"), HasSubstr("free, called from pause_here"),
                    HasSubstr("MALLOC_TRIM_THRESHOLD_"), HasSubstr("MALLOC_MMAP_MAX_=0")));
  EXPECT_THAT(said(faulting().report()), AllOf(HasSubstr("huge pages"), Not(HasSubstr("MALLOC"))));
  // Memory that is freed only at the end is not touched again.
  EXPECT_THAT(said(faulting().spend(50, kFreeing, kSystemCall).report()),
              AllOf(HasSubstr("huge pages"), Not(HasSubstr("MALLOC"))));
  EXPECT_THAT(said(Story().spend(100, kSyncing, kSystemCall).report()), HasSubstr("System calls"));
  EXPECT_THAT(gains(Story().spend(100, kInMpi, kSystemCall).report()), IsEmpty());
  EXPECT_THAT(gains(Story().spend(100, kInOpenMp, kSystemCall).report()), IsEmpty());
}

// In each of `steps`, both ranks compute for 2 ms, and rank 1 spends `ms` more in `state`.
Report one_rank_late(uint64_t steps, uint64_t ms, RunState state, bool has_wall_time = true) {
  Story prompt(0, 2, has_wall_time), late(1, 2, has_wall_time);
  for (uint64_t step = 1; step <= steps; ++step) {
    prompt.spend(2, kCompute).meet_at(step * (2 + ms));
    late.spend(2, kCompute)
        .spend(ms, state == kBlocked ? kSleeping : kCompute, state,
               state == kBlocked ? kOnTimer : kNoBlocker)
        .meet_at(step * (2 + ms));
  }
  return Report({prompt.end(), late.end()});
}

TEST(Blocked, ARankThatSleepsIsNotImbalanced) {
  const Report report = one_rank_late(10, 25, kBlocked);
  EXPECT_THAT(gains(report), ElementsAre("blocked,250,pause.c:31"));
  EXPECT_THAT(in_ms(report, "waits", "cause_function,cause_state,wait_ns"),
              ElementsAre("pause_here,blocked,250"));
  EXPECT_EQ(in_ms(report, "critical_path", "rank,name,path_ns").at(0), "1,pause_here,250");
  EXPECT_THAT(gains(one_rank_late(10, 25, kUser)), ElementsAre("imbalance,125,work.c:1"));
}

TEST(Blocked, ASampleOfSeveralSleepsIsNotCutByWhatLiesBetweenThem) {
  Recording late = Story(1, 2).block_unseen(300).meet_at(300).end();
  late.events(kMainThread, OffCpuSample{200 * kMs, kRunnable, kNoBlocker, kCompute, 1000},
              OffCpuSample{300 * kMs, kBlocked, kOnTimer, kSleeping, 300'000});
  const Report report({Story(0, 2).meet_at(300).end(), late});
  EXPECT_THAT(in_ms(report, "waits", "cause_function,wait_ns"), ElementsAre("pause_here,300"));
}

TEST(Blocked, SleepThatAnotherRanksWorkCoversGainsNothing) {
  EXPECT_THAT(gains(Report({Story(0, 2).spend(300, kCompute).meet_at(300).end(),
                            Story(1, 2).block(300, kSleeping, kOnTimer).meet_at(300).end()})),
              Not(Contains(HasSubstr("blocked"))));
}

TEST(Blocked, AnotherRanksBlockedTimeCoversNothing) {
  const auto beside = [](uint64_t ms) {
    return gains(Report({Story(0, 2).block(300, kSleeping, kOnTimer).meet_at(300).end(),
                         Story(1, 2).block(ms, kSyncing, kOnDisk).meet_at(300).end()}));
  };
  EXPECT_THAT(beside(300), ElementsAre("blocked,300,pause.c:31", "blocked,300,pause.c:31"));
  EXPECT_THAT(beside(100), ElementsAre("blocked,300,pause.c:31", "blocked,100,pause.c:31"));
}

TEST(Blocked, AWaitForAChildCountsOnlyIfItHoldsUpOtherRanks) {
  const auto parent = [](int32_t rank, int32_t size) {
    return Story(rank, size).block(300, kInSystem, kOnChild).meet_at(300).end();
  };
  const Report report({Story(0, 2).meet_at(300).end(), parent(1, 2)});
  EXPECT_THAT(gains(report), ElementsAre("blocked,300,pause.c:31"));
  EXPECT_THAT(said(report), AllOf(HasSubstr("child process"), HasSubstr("in system, called")));
  EXPECT_THAT(gains(Report({parent(0, 1)})), IsEmpty());
  EXPECT_THAT(gains(Report({parent(0, 2), parent(1, 2)})), IsEmpty());
}

TEST(Blocked, AWaitForThreadsIsWorkOnlyIfTheyWork) {
  const auto waiting = [] {
    return Story(1, 2).block(300, kOnSemaphore, kOnFutex).meet_at(300).thread(2);
  };
  const auto with = [](Story late) { return Report({Story(0, 2).meet_at(300).end(), late.end()}); };
  const Report idle = with(waiting().block(300, kSleeping, kOnTimer));
  EXPECT_THAT(gains(idle), ElementsAre("blocked,300,pause.c:31"));
  EXPECT_THAT(said(idle), HasSubstr("in sem_wait, called"));
  EXPECT_THAT(gains(with(waiting().block(300, kSyncing, kOnDisk))),
              ElementsAre("blocked,300,pause.c:31"));
  EXPECT_THAT(gains(with(waiting().spend(300, kCompute))), ElementsAre(HasSubstr("imbalance,150")));
}

constexpr ThreadTime kComputing{.wall_ns = kMs, .user_ns = kMs};
constexpr ThreadTime kUnseen{.wall_ns = kMs, .user_ns = kMs / 10};

TEST(Blocked, ThreadsWithoutSamplesAreIdleOnlyIfTheirClocksSaySo) {
  const auto joining = [] { return Story().block(400, kJoining, kOnFutex); };
  Report busy = joining().short_threads(400, kComputing).report();
  EXPECT_THAT(gains(busy), IsEmpty());
  busy.selection.time = {100 * kMs, 300 * kMs};
  EXPECT_THAT(gains(busy), IsEmpty());
  const Report idle = joining().short_threads(400, kUnseen).report();
  EXPECT_THAT(gains(idle), ElementsAre("blocked,360,pause.c:31"));
  EXPECT_THAT(said(idle), HasSubstr("idle threads"));

  // On a busy machine, each waits for a core before its clocks begin.
  EXPECT_THAT(gains(joining().short_threads(100, kComputing).report()), IsEmpty());
  EXPECT_THAT(said(joining().short_threads(10, kComputing).report()), HasSubstr("idle threads"));

  // The few that a check saw tell why the others were off the CPU.
  const auto seen = [&](uint64_t ThreadTime::*state) {
    ThreadTime time = kUnseen;
    time.*state = time.wall_ns - time.user_ns;
    return gains(joining().short_threads(390, kUnseen).short_threads(10, time).report());
  };
  EXPECT_THAT(seen(&ThreadTime::runnable_ns), IsEmpty());
  const ThreadTime starved{.wall_ns = kMs, .user_ns = kMs / 100, .runnable_ns = kMs / 100 * 99};
  EXPECT_THAT(gains(joining().short_threads(400, starved).report()), IsEmpty());
  EXPECT_THAT(seen(&ThreadTime::blocked_ns), ElementsAre("blocked,360,pause.c:31"));
}

TEST(Blocked, ThreadsWithoutSamplesCoverASleepUnlessTheyRanBesideTheMainThread) {
  const auto sleeping = [](uint64_t joining_ms) {
    return gains(Report({Story()
                             .block(joining_ms, kJoining, kOnFutex)
                             .block(400, kSleeping, kOnTimer)
                             .short_threads(400, kComputing)
                             .end()
                             .define(Affinity{{0, 1, 2, 3}})}));
  };
  EXPECT_THAT(sleeping(0), IsEmpty());
  EXPECT_THAT(sleeping(100), ElementsAre("blocked,400,pause.c:31"));
}

TEST(Imbalance, CountsTheWorkOfThreadsWithoutSamples) {
  const auto joining = [](int32_t rank) {
    return Story(rank, 2).block(300, kJoining, kOnFutex).meet_at(300);
  };
  // A thread of rank 0 is in MPI all the time.
  const auto beside = [&](uint32_t computing_threads) {
    Recording listener = joining(0).short_threads(computing_threads, kComputing).end();
    listener.events(2, Call{0, 300 * kMs, kRecv});
    listener.status(exit_at(300 * kMs),
                    ThreadTime{.thread = 2, .wall_ns = 300 * kMs, .user_ns = 300 * kMs});
    return Report({listener, joining(1).short_threads(300, kComputing).end()});
  };
  EXPECT_THAT(gains(beside(0)), Not(Contains(HasSubstr("blocked"))));
  EXPECT_THAT(beside(0).rows("efficiency", "name,value"), Contains("load_balance,0.5"));
  EXPECT_THAT(beside(300).analyse({"efficiency"}).tables[0].unavailable,
              HasSubstr("unsampled threads"));

  const Report uneven(
      {Story(0, 2).meet_at(300).end(), joining(1).short_threads(300, kComputing).end()});
  EXPECT_THAT(gains(uneven), ElementsAre(HasSubstr("imbalance,150")));
}

TEST(Imbalance, IsNotMadeOfSleepsThatOneRanksSamplesMissed) {
  const Recording sleeper = Story(1, 2).block(300, kSleeping, kOnTimer).meet_at(300).kill();
  const auto beside = [&](Story other) {
    return gains(Report({other.block(100, kSleeping, kOnTimer).meet_at(300).kill(), sleeper}));
  };
  EXPECT_THAT(beside(Story(0, 2).block_unseen(200)), Not(Contains(HasSubstr("imbalance"))));
  EXPECT_THAT(beside(Story(0, 2).spend(200, kCompute)), Contains(HasSubstr("imbalance")));
}

TEST(Imbalance, NoFunctionHasMoreTimeThanItsRank) {
  const auto said_of = [](uint64_t periods) {
    return said(Report({Story(0, 2).meet_at(400).end(),
                        Story(1, 2).unlisted(300, kCompute, periods).meet_at(400).end()}));
  };
  EXPECT_THAT(said_of(380), AllOf(HasSubstr("for 300 ms"), HasSubstr("(300 ms against 150 ms)")));
  EXPECT_THAT(said_of(280), HasSubstr("(280 ms against 140 ms)"));
}

TEST(Blocked, TheRunLastsUntilTheLastFileOfAKilledJobStops) {
  const auto killed = [](uint64_t first_ms) {
    return Report({Story(0, 2).meet_at(100).block(900, kSleeping, kOnTimer).kill(),
                   Story(1, 2).meet_at(100).block(first_ms - 100, kSleeping, kOnTimer).kill()});
  };
  for (const uint64_t first_ms : {100, 1000}) {
    EXPECT_THAT(said(killed(first_ms)), HasSubstr("900 ms in usleep"));
    EXPECT_THAT(killed(first_ms).analyse({"findings"}).tables[0].title, HasSubstr("1.00 s"));
  }
  EXPECT_THAT(killed(100).overview(), HasSubstr("in the last 900 ms"));
  EXPECT_THAT(killed(1000).overview(), Not(HasSubstr("in the last")));
}

TEST(Blocked, PollingIsNotCuredByFasterStorage) {
  EXPECT_THAT(said(Story().block(300, kPolling, kOnEvents).report()),
              AllOf(HasSubstr("shorten the timeout"), Not(HasSubstr("storage"))));
}

TEST(KernelTime, LeavesOutWaitingForACore) {
  const Report report =
      Story().spend(100, kCompute, kFault).spend(300, kCompute, kRunnable).report();
  EXPECT_THAT(gains(report), ElementsAre("shared_core,300,", "kernel_time,100,work.c:21"));
  EXPECT_THAT(report.rows("findings", "message").at(1), HasSubstr("spent 100 ms in the kernel"));
}

TEST(Imbalance, AdmitsWaitingForACore) {
  const Report report(
      {Story(0, 2).meet_at(400).end(),
       Story(1, 2).spend(300, kCompute).spend(100, kCompute, kRunnable).meet_at(400).end()});
  EXPECT_THAT(said(report), HasSubstr("rank 1 worked or waited for a core for 400 ms"));
}

TEST(Imbalance, AMasterBesideEvenWorkersOnlyWaits) {
  const auto farm = [](uint64_t master_ms, uint64_t worker_ms) {
    return Report({Story(0, 3).spend(master_ms, kCompute).meet_at(300).end(),
                   Story(1, 3).spend(worker_ms, kCompute).meet_at(300).end(),
                   Story(2, 3).spend(300, kCompute).meet_at(300).end()});
  };
  EXPECT_THAT(gains(farm(3, 297)), ElementsAre("imbalance,100,"));
  EXPECT_THAT(said(farm(3, 297)), AllOf(HasSubstr("rank 0 only waits"), Not(HasSubstr("evenly"))));
  EXPECT_THAT(said(farm(3, 150)), HasSubstr("spread that work evenly"));
  EXPECT_THAT(said(farm(100, 297)), HasSubstr("spread that work evenly"));
}

TEST(Blocked, NoFunctionIsBlamedForTimeWithoutSamples) {
  for (const uint64_t ms : {4, 25}) {
    const Report report = one_rank_late(100, ms, kBlocked, false);
    EXPECT_EQ(report.rows("waits", "cause_function").at(0), "[unknown: off CPU or in the kernel]");
    EXPECT_THAT(said(report),
                AllOf(HasSubstr("unknown"), Not(HasSubstr("compute")), Not(HasSubstr("evenly"))));
  }
}

TEST(SharedCore, NeedsThreadsThatWaitedForACore) {
  const Report starved = one_rank_late(10, 25, kRunnable);
  EXPECT_THAT(gains(starved), ElementsAre("shared_core,250,"));
  EXPECT_THAT(said(starved), AllOf(HasSubstr("rank 1"), HasSubstr("other work")));
  const auto bound = [](RunState state, bool has_wall_time) {
    const auto rank = [&](int32_t own) {
      return Story(own, 2, has_wall_time)
          .spend(20, kCompute)
          .spend(180, kSleeping, state)
          .end()
          .define(Affinity{{3}});
    };
    return gains(Report({rank(0), rank(1)}));
  };
  EXPECT_THAT(bound(kRunnable, true), ElementsAre(HasSubstr("shared_core")));
  EXPECT_THAT(bound(kBlocked, true), IsEmpty());
  EXPECT_THAT(bound(kBlocked, false), IsEmpty());
}

TEST(SharedCore, ASuspendedJobIsNotImbalanced) {
  const Report report(
      {Story(0, 2).spend(100, kCompute).meet_at(600).end(), Story(1, 2)
                                                                .spend(50, kCompute)
                                                                .spend(500, kCompute, kStopped)
                                                                .spend(50, kCompute)
                                                                .meet_at(600)
                                                                .end()});
  EXPECT_THAT(gains(report), IsEmpty());
  EXPECT_EQ(report.rows("waits", "cause_function").at(0), "[suspended]");
  EXPECT_THAT(report.notices(), HasSubstr("suspended"));
}

TEST(WallTime, ADiffExplainsFewerFaultsAndLessSleep) {
  const Report base = Story()
                          .spend(100, kCompute)
                          .spend(200, kCompute, kFault)
                          .block(300, kSleeping, kOnTimer)
                          .report();
  const Report next = Story().spend(100, kCompute).block(50, kSleeping, kOnTimer).report();
  Progress silence;
  const Analysis diff = compare(base.context(), next.context(), {}, silence);
  const auto changes = [&](std::string_view name, std::string_view column) {
    Lines rows;
    for (const Table& table = diff.table(name); const Row& row : table.rows) {
      if (table.at(row, "verdict").text() != "faster") continue;
      rows.push_back(table.at(row, "name").text() + " " +
                     std::to_string(table.at(row, column).id() / 1'000'000));
    }
    return rows;
  };
  EXPECT_THAT(changes("diff_functions", "change_ns"),
              ElementsAre("pause_here -250", "compute -200"));
  EXPECT_THAT(changes("diff_functions", "kernel_change_ns"),
              ElementsAre("pause_here 0", "compute -200"));
  EXPECT_THAT(changes("diff_states", "change_ns"), ElementsAre("blocked -250", "kernel -200"));
}

}  // namespace hpcprof::report::wall_time_test
