// The last stacks of killed jobs, and the findings that rest on them.
#include <gmock/gmock.h>

#include "common/base/units.h"
#include "tests/unit/report/recording.h"
#include "tools/report/domains/mpi/open_collectives.h"
#include "tools/report/pipeline/driver.h"

namespace hpcprof::report::stacks_test {

using namespace format;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::StartsWith;

constexpr uint64_t kEnd = 10 * kSecond;
constexpr uint32_t kSum = 30, kListen = 31;  // Sites in b and, through a tail call, in a.
constexpr uint32_t kFutex = 1, kNap = 2, kRead = 3;

// The program m has the functions a, b and c. In frames: a > b > libmpi, at two addresses; a > c;
// a > c > libc; and a helper thread's libc > libmpi.
enum : uint32_t { kA = 2, kB, kInMpi, kElsewhereInMpi, kC, kInLibc, kThreadStart, kHelper };

Recording with_code(Recording file, bool covers_blocked = true) {
  file.define(Module{1, "/nowhere/m", "ab", false}, Module{2, "/nowhere/libmpi.so", "cd", false},
              Module{3, "/nowhere/libc.so.6", "ef", false}, Frame{kA, 2, 1, 0xa},
              Frame{kB, 1, 1, 0xb}, Frame{kInMpi, 1, 2, 1}, Frame{kElsewhereInMpi, 2, 2, 2},
              Frame{kC, 4, 1, 0xc}, Frame{kInLibc, 1, 3, 1}, Frame{kThreadStart, 8, 3, 2},
              Frame{kHelper, 1, 2, 3}, Site{kSum, "mpi", "MPI_Allreduce", 1, 0xb},
              Site{kListen, "mpi", "MPI_Recv", 1, 0xa},
              Blocker{kFutex, BlockKind::kLock, "futex", ""},
              Blocker{kNap, BlockKind::kSleep, "clock_nanosleep", ""},
              Blocker{kRead, BlockKind::kIo, "read", "/data/in"});
  if (covers_blocked) file.define(Coverage{true, true});
  return file;
}

Recording rank(int32_t number, int32_t size) { return with_code(rank_of(number, size)); }
Recording lone_process(uint32_t pid = 7, uint32_t parent = 1) {
  format::Process process = process_of(pid);
  process.parent_pid = parent;
  return with_code(Recording().define(process));
}

ThreadTime busy(uint32_t thread) { return {thread, kEnd, kEnd / 2}; }
LastStack blocked_on(uint32_t blocker, uint64_t since_ns = 4 * kSecond, uint32_t thread = 1) {
  return {thread, RunState::kBlocked, blocker, kInLibc, since_ns, since_ns};
}
OpenCall summing() { return {1, kSum, 5 * kSecond, kWorld, true, false, {}, {}, false}; }
OpenCall listening(int32_t peer) {
  return {1, kListen, 5 * kSecond, kWorld, false, false, {peer}, {7}, false};
}

Recording blocked(Recording file, uint32_t blocker, uint64_t since_ns = 4 * kSecond) {
  return file.status(running_at(kEnd), busy(1), blocked_on(blocker, since_ns));
}
Recording computing(Recording file) {
  return file.events(1, format::Sample{kEnd - 1, kC, 5000})
      .status(running_at(kEnd), busy(1), LastStack{1, RunState::kUser, 0, kC});
}
Recording waiting(Recording file, const OpenCall& call = summing(), uint32_t frame = kInMpi,
                  RunState state = RunState::kUser) {
  return file.status(running_at(kEnd), call, busy(1), LastStack{1, state, 0, frame, kEnd - 1});
}

std::vector<std::string> findings(const std::string& kind, const Report& report) {
  std::vector<std::string> lines = report.rows("findings", "kind,message");
  std::erase_if(lines, [&](const std::string& line) { return !line.starts_with(kind + ","); });
  return lines;
}
std::vector<std::string> stuck(const std::vector<Recording>& files) {
  return findings("stuck", Report(files));
}

TEST(Stacks, MergesRanksInOneCallWhateverTheyDoInsideIt) {
  Report report({waiting(rank(0, 4)), blocked(rank(1, 4), kFutex),
                 waiting(rank(2, 4), summing(), kElsewhereInMpi, RunState::kRunnable),
                 waiting(rank(3, 4), summing(), kElsewhereInMpi, RunState::kBlocked)});
  EXPECT_THAT(report.rows("stacks", "ranks,state,blocked_on,open_ns"),
              ElementsAre("1,blocked,lock,6000000000", "\"0,2-3\",in MPI,,5000000000"));
  const std::string overview = report.overview();
  EXPECT_THAT(overview, HasSubstr("  rank 1: blocked on a lock for 6.00 s\n"
                                  "      m+0xa > m+0xc > libc.so.6+0x1\n"
                                  "  ranks 0, 2, 3: in MPI for 5.00 s\n"
                                  "      m+0xa > m+0xb > MPI_Allreduce\n"));
  EXPECT_LT(overview.find("Last stacks"), overview.find("Findings"));

  report.selection.time = {3 * kSecond, 4500 * kMillisecond};
  EXPECT_THAT(report.rows("stacks", "ranks,open_ns"), ElementsAre("1,500000000"));
  report.selection = {.ranks = *RankSet::parse("2-3"), .time = {}};
  report.by_rank = true;
  EXPECT_THAT(report.rows("stacks", "rank,ranks"), ElementsAre("2,2", "3,3"));
}

TEST(Stacks, ASampleInsideACallThatHasSinceEndedStopsAtThatCall) {
  const Report report(
      {rank(0, 1)
           .define(Module{4, "/own", "12", true}, Frame{20, 20 - kB, 4, 1}, Frame{21, 1, 2, 1})
           .status(running_at(kEnd), busy(1), LastStack{1, RunState::kUser, 0, 21})});
  EXPECT_THAT(report.rows("stacks", "state,open_ns,path"),
              ElementsAre("in MPI,,\"m+0xa\nm+0xb\nMPI_Allreduce\""));
}

TEST(Stacks, AStackFromLongBeforeTheLastCallIsNotThePlace) {
  OpenCall young = listening(0);
  young.begin_ns = kEnd - 9;
  const auto path = [&](uint64_t tick_ns) {
    return Report({rank(0, 1)
                       .events(1, format::Sample{tick_ns, kC, 1},
                               Summary{kEnd - 99, kEnd - 50, kSum, false, 1, 9, 9, 9, 0, 0})
                       .status(running_at(kEnd), young, busy(1),
                               LastStack{1, RunState::kRunnable, 0, kC})})
        .rows("stacks", "path");
  };
  EXPECT_THAT(path(kSecond), ElementsAre(HasSubstr("MPI_Recv")));
  EXPECT_THAT(path(kEnd - 200), ElementsAre(HasSubstr("m+0xc")));
}

TEST(Stacks, PointsOutAFileThatStopsEarly) {
  const auto overview = [](uint64_t end_ns) {
    return Report({waiting(rank(0, 2)),
                   rank(1, 2).status(running_at(end_ns), busy(1), blocked_on(kFutex))})
        .analyse({"stacks"})
        .tables[0]
        .advice;
  };
  EXPECT_THAT(overview(6 * kSecond), HasSubstr("rank 1 stops 4.00 s before"));
  EXPECT_THAT(overview(9 * kSecond), IsEmpty());
}

TEST(Stacks, AThreadRunsNoLongerThanItHasLived) {
  const Report report(
      {rank(0, 1)
           .events(2, format::Sample{kEnd - 1, kC, 1})
           .status(running_at(kEnd), busy(1), blocked_on(kFutex), ThreadTime{2, kSecond, kSecond},
                   LastStack{2, RunState::kUser, 0, kC})});
  EXPECT_THAT(report.rows("stacks", "thread,open_ns"), testing::Contains("2,1000000000"));
}

TEST(Stacks, AJobThatEndedHasNone) {
  const Report report({rank(0, 1).status(exit_at(kEnd), busy(1), blocked_on(kFutex))});
  EXPECT_THAT(report.rows("stacks", "ranks"), IsEmpty());
  EXPECT_THAT(report.overview(), Not(HasSubstr("Last stacks")));
}

TEST(Stacks, HelperThreadsComeLastAndStayOutOfTheOverview) {
  const Report report(
      {rank(0, 1).status(running_at(kEnd), busy(1), blocked_on(kRead), ThreadTime{2, kEnd},
                         LastStack{2, RunState::kBlocked, kFutex, kHelper}, ThreadTime{3, kEnd},
                         blocked_on(kNap, 1, 3), busy(4), blocked_on(kFutex, kSecond, 4), busy(5),
                         blocked_on(kFutex, kSecond, 5))});
  EXPECT_THAT(report.rows("stacks", "thread,threads,role,file"),
              ElementsAre("1,1,main,/data/in", "4,2,worker,", "2,1,idle,", "3,1,idle,"));
  EXPECT_THAT(report.overview(), AllOf(HasSubstr("rank 0, 2 other threads: blocked on a lock"),
                                       HasSubstr("and 2 idle threads: -r stacks")));
}

TEST(Stacks, AProfileWithoutBlockedTimeGivesOnlyWhatItsSamplesShow) {
  const auto old = [](int32_t number) { return with_code(rank_of(number, 3), false); };
  const Recording silent =
      old(1).events(1, format::Sample{kSecond, kC, 1}).status(running_at(kEnd));
  const Report report(
      {old(0).events(1, format::Sample{kEnd - 1, kInMpi, 1}).status(running_at(kEnd), summing()),
       silent,
       old(2).events(1, format::Sample{kSecond, kInMpi, 1}).status(running_at(kEnd), summing())});
  EXPECT_THAT(report.rows("stacks", "ranks,state,path"),
              ElementsAre("0,in MPI,\"m+0xa\nm+0xb\nMPI_Allreduce\"",
                          "2,in MPI,\"[unknown callers]\nm+0xb\nMPI_Allreduce\"", "1,,"));
  EXPECT_THAT(findings("stuck", report), IsEmpty());
  EXPECT_THAT(Report({silent}).analyse({"stacks"}).tables[0].unavailable,
              HasSubstr("record again"));
}

TEST(Stacks, ARankThatHasStoppedPollingIsWhereItsStackSays) {
  OpenCall polls = listening(1);
  polls.polling = true;
  const auto state = [&](uint64_t last_poll_ns, const LastStack& last) {
    return Report(
               {rank(0, 2)
                    .events(1, Summary{5 * kSecond, last_poll_ns, kListen, true, 9, 9, 1, 1, 0, 0})
                    .status(running_at(kEnd), polls, busy(1), last)})
        .rows("stacks", "state,path");
  };
  EXPECT_THAT(state(kEnd - 9, blocked_on(kNap, kEnd - 5)),
              ElementsAre("polling,\"m+0xa\nMPI_Recv\""));
  EXPECT_THAT(state(6 * kSecond, blocked_on(kFutex, 6 * kSecond)),
              ElementsAre(StartsWith("blocked,")));
}

TEST(Stuck, NamesTheRankThatTheOthersWaitFor) {
  const auto beside = [](const Recording& odd) {
    return std::vector{waiting(rank(0, 3)), odd, waiting(rank(2, 3))};
  };
  const Report report(beside(blocked(rank(1, 3), kFutex)));
  EXPECT_THAT(
      report.rows("findings", "kind,gain_ns,message"),
      ElementsAre(StartsWith("stuck,,\"Rank 1 is stuck: it has been blocked on a lock for "
                             "6.00 s in m+0xc, while ranks 0, 2 wait for it in MPI_Allreduce")));
  EXPECT_THAT(stuck(beside(blocked(rank(1, 3), kRead))),
              ElementsAre(HasSubstr("may be stuck: it has been blocked on I/O (/data/in) for 6")));

  EXPECT_THAT(stuck(beside(computing(rank(1, 3)))), IsEmpty());
  EXPECT_THAT(stuck(beside(blocked(rank(1, 3), kFutex, 9 * kSecond))), IsEmpty());
  // Another thread of it works.
  EXPECT_THAT(stuck(beside(rank(1, 3).status(running_at(kEnd), busy(1), blocked_on(kFutex), busy(2),
                                             LastStack{2, RunState::kUser, 0, kC}))),
              IsEmpty());
  // It has got past a wait like this one before.
  EXPECT_THAT(
      stuck(beside(blocked(rank(1, 3).events(1, OffCpuSample{4 * kSecond, RunState::kBlocked, kRead,
                                                             kInLibc, 3'500'000}),
                           kRead))),
      IsEmpty());
}

TEST(Stuck, ALoopOfSleepsIsAStandstillUnlessItWorksInBetween) {
  const auto napping = [](uint32_t work_ms) {
    Recording file = rank(1, 2);
    for (uint64_t second = 5; second <= 10; ++second) {
      file.events(1, format::Sample{second * kSecond - 600 * kMillisecond, kC, work_ms},
                  OffCpuSample{second * kSecond - 9, RunState::kBlocked, kNap, kInLibc, 500'000});
    }
    file.events(1, format::Sample{4 * kSecond, kB, 1});
    return stuck({waiting(rank(0, 2)), blocked(file, kNap, kEnd - 5)});
  };
  EXPECT_THAT(napping(1), ElementsAre(HasSubstr("Rank 1 may be stuck: it has been asleep for 6")));
  EXPECT_THAT(napping(400), IsEmpty());
}

TEST(Stuck, ARankThatNobodyNeedsIsNot) {
  const Recording asleep = blocked(rank(1, 3), kNap), working = computing(rank(2, 3));
  EXPECT_THAT(stuck({waiting(rank(0, 3), listening(1)), asleep, working}), testing::SizeIs(1));
  EXPECT_THAT(stuck({waiting(rank(0, 3), listening(2)), asleep, working}), IsEmpty());
  EXPECT_THAT(stuck({waiting(rank(0, 3), listening(kAny)), asleep, working}), IsEmpty());
  const Recording past_it = blocked(
      rank(1, 3).events(1, Call{0, 1, kSum}, Collective{1, 8, 8, kWorld, kNone, false}), kNap);
  EXPECT_THAT(stuck({waiting(rank(0, 3)), past_it, working}), IsEmpty());
}

TEST(Stuck, WithoutMpiItTakesALockThatNothingCanRelease) {
  EXPECT_THAT(stuck({blocked(lone_process(), kFutex)}), ElementsAre(HasSubstr("Pid 7 is stuck")));
  EXPECT_THAT(stuck({blocked(lone_process(), kNap)}), IsEmpty());
  EXPECT_THAT(stuck({blocked(lone_process(), kRead)}), IsEmpty());
  EXPECT_THAT(stuck({computing(lone_process())}), IsEmpty());
  EXPECT_THAT(stuck({blocked(lone_process(), kFutex), computing(lone_process(8, 7))}), IsEmpty());
  EXPECT_THAT(stuck({lone_process().status(running_at(kEnd), busy(1), blocked_on(kFutex),
                                           ThreadTime{2, kEnd}, blocked_on(kNap, kSecond, 2))}),
              IsEmpty());
}

TEST(Stuck, AThreadThatKeepsStartingOthersIsNot) {
  const auto started_one_at = [](uint64_t ns) {
    return stuck(
        {blocked(lone_process().define(format::Thread{2, 8, "", kMainThread, ns}), kFutex)});
  };
  EXPECT_THAT(started_one_at(kEnd - kSecond), IsEmpty());
  EXPECT_THAT(started_one_at(kSecond), ElementsAre(HasSubstr("for 6.00 s")));
}

TEST(Deadlock, AWildcardWaitsForAnyRank) {
  const Report report({waiting(rank(0, 2), listening(kAny)), waiting(rank(1, 2), listening(kAny))});
  EXPECT_THAT(
      findings("deadlock", report),
      ElementsAre(HasSubstr("Deadlock for 5.00 s: rank 0 waits in MPI_Recv from m+0xa for "
                            "any rank, rank 1 waits in MPI_Recv from m+0xa for any rank;")));
}

TEST(Deadlock, IsOnlyProbableIfAnotherThreadCouldEndIt) {
  const auto beside = [](const ThreadTime& time, uint32_t frame) {
    const Recording threaded =
        rank(1, 2).status(running_at(kEnd), listening(0), busy(1), time,
                          LastStack{2, RunState::kBlocked, kNap, frame, kSecond});
    return findings("deadlock", Report({waiting(rank(0, 2), listening(1)), threaded}));
  };
  EXPECT_THAT(beside({2, kEnd}, kInLibc),
              ElementsAre(AllOf(HasSubstr("Probable deadlock"),
                                HasSubstr("unless another thread of rank 1 ends it"))));
  EXPECT_THAT(beside({2, kEnd}, kHelper), ElementsAre(HasSubstr("\"Deadlock")));
  EXPECT_THAT(beside({.thread = 2, .has_ended = true}, kInLibc),
              ElementsAre(HasSubstr("\"Deadlock")));
}

TEST(OpenCollectives, KeepNothingOfCommunicatorsThatNobodyWaitsOn) {
  Recording file = rank(0, 1);
  for (uint32_t id = 2; id < 100; ++id) {
    file.define(format::Communicator{id, 1000 + id, {0}, {}})
        .events(1, Call{id, id, kSum}, Collective{id, 8, 8, id, kNone, false});
  }
  file.events(1, Call{200, 200, kSum}, Collective{200, 8, 8, kWorld, kNone, false});
  const Report report({waiting(file)});
  const ReportContext context = report.context();
  Progress silence;
  const Profile profile =
      read_profile(context.run.processes[0], context.symbols, {}, {}, nullptr, silence);
  EXPECT_EQ(OpenCollectives(context).finished(profile), (CollectiveCounts{{77, 1}}));
}

}  // namespace hpcprof::report::stacks_test
