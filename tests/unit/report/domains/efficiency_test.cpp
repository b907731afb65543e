// Call paths and efficiency, from records whose numbers can be added up by hand.
#include <gmock/gmock.h>

#include "tests/unit/report/rank_script.h"

namespace hpcprof::report::efficiency_test {

using namespace format;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::UnorderedElementsAre;
using S = RankScript;
constexpr uint64_t kMs = kMillisecond;

// m+0x1 and m+0x2 call m+0x3, which calls the wrapper m+0x4. m+0x5 calls the wrapper itself.
constexpr uint32_t kWrapped = 60, kFirst = 1, kOther = 2, kRare = 3;
S wrapping_rank(int32_t rank) {
  S script(rank, 2);
  script.recording.define(Site{kWrapped, "mpi", "MPI_Allreduce", 1, 0x4}, Frame{10, 10, 1, 0x1},
                          Frame{11, 1, 1, 0x3}, Frame{12, 1, 1, 0x4}, Frame{13, 13, 1, 0x2},
                          Frame{14, 1, 1, 0x3}, Frame{15, 1, 1, 0x4}, Frame{16, 16, 1, 0x5},
                          Frame{17, 1, 1, 0x4}, Path{kFirst, kWrapped, 12},
                          Path{kOther, kWrapped, 15}, Path{kRare, kWrapped, 17});
  return script;
}

// Rank 0 waits for 300 ms under the first path, 100 under the second and 10 under the rare one.
// Then come 40 ms in a call that was not walked, for which the first two stand at 3 to 1.
Report wrapped_waits() {
  S early = wrapping_rank(0), late = wrapping_rank(1);
  uint64_t id = 0;
  const auto step = [&](uint32_t path, uint64_t ms, uint64_t other_ms) {
    const uint64_t begin_ns = early.ns(early.now_ms()), end_ms = early.now_ms() + ms;
    const Call call{begin_ns, early.ns(end_ms), kWrapped};
    const Collective collective{++id, 8, 8, kWorld, kNone, false};
    if (path == 0) {
      early.recording.events(1, call, collective);
    } else {
      early.recording.events(
          1,
          PathTotal{begin_ns, call.end_ns, path, true, 1, ms * kMs, other_ms * 25, other_ms * kMs},
          call, collective);
    }
    early.pause(end_ms);
    late.work(S::kPack, end_ms).meet(kWrapped, end_ms);
  };
  step(kFirst, 300, 30);
  step(kOther, 100, 10);
  step(kRare, 10, 0);
  step(0, 40, 0);
  return Report({early.end(), late.end()});
}

TEST(CallPaths, CallsThatWereNotWalkedAreSharedOutByWhatTheOthersStandFor) {
  Report report = wrapped_waits();
  report.by_rank = true;
  std::vector<std::string> rows =
      report.rows("mpi_paths", "rank,name,total_ns,estimated_ns,wait_ns");
  std::erase_if(rows, [](const std::string& row) { return !row.starts_with("0,MPI_Allreduce"); });
  EXPECT_THAT(rows, ElementsAre("0,MPI_Allreduce,330000000,30000000,330000000",
                                "0,MPI_Allreduce,110000000,10000000,110000000",
                                "0,MPI_Allreduce,10000000,0,10000000"));
}

TEST(CallPaths, ARareCallerDoesNotHideThoseThatMatter) {
  const Report report = wrapped_waits();
  EXPECT_THAT(report.rows("waits", "function,via_function,wait_ns"),
              ElementsAre("m+0x4,m+0x1,300000000", "m+0x4,m+0x2,100000000",
                          "m+0x4,[unknown callers],40000000", "m+0x4,m+0x5,10000000"));
  EXPECT_THAT(report.rows("findings", "message"),
              ElementsAre(HasSubstr(
                  "waited 450 ms for it in MPI_Allreduce from m+0x4, above all under m+0x1")));
}

// Rank 0 works for 100 ms. Rank 1 has these records.
template <class... Records>
Report beside_work(uint32_t thread, const Records&... records) {
  S other(1, 2);
  other.recording.events(thread, records...);
  return Report({S(0, 2).work(S::kPack, 100).end(), other.pause(100).end()});
}

Summary polls(uint64_t idle_ms) {
  return {0, 100 * kMs, kTest, true, 1'000'000, 60 * kMs, 60, 60, 0, 0, idle_ms * kMs};
}

TEST(Efficiency, NeitherTheLoopAroundAPollNorOurOwnTimeIsUseful) {
  // 100 - 60 - 15 - 5 = 20 ms are left, and the mean is 60.
  const Report report = beside_work(1, polls(15), OwnTime{0, 100 * kMs, 5 * kMs});
  EXPECT_THAT(report.rows("efficiency", "name,value"), testing::Contains("load_balance,0.6"));
}

TEST(Efficiency, AProfileOfTheReleaseCannotTellWaitingFromWork) {
  for (const Report& report :
       {beside_work(1, polls(0)), beside_work(2, Call{0, 100 * kMs, kWait})}) {
    const Analysis analysis = report.analyse({"efficiency"});
    EXPECT_THAT(analysis.table("efficiency").rows, IsEmpty());
    EXPECT_THAT(analysis.table("efficiency").unavailable, HasSubstr("record again"));
  }
}

TEST(Efficiency, ASecondThreadsCallIsWaitingWhileTheMainOneIsBlockedOnALock) {
  for (const auto& [kind, balance] : {std::pair(BlockKind::kLock, "load_balance,0.6"),
                                      std::pair(BlockKind::kIo, "load_balance,1")}) {
    S other(1, 2);
    other.recording.define(Coverage{true, true}, Blocker{1, kind, "", ""})
        .events(1, OffCpuSample{100 * kMs, RunState::kBlocked, 1, S::kPack, 100'000})
        .events(2, Call{20 * kMs, 100 * kMs, kWait});
    const Report report({S(0, 2).work(S::kPack, 100).end(), other.pause(100).end()});
    EXPECT_THAT(report.rows("efficiency", "name,value"), testing::Contains(balance));
  }
}

// Both main threads wait for a worker. Rank 0's is in MPI, and rank 1's at work.
TEST(Efficiency, ImbalanceOfWorkersIsNotPutOnAMomentOfTheMainThread) {
  const auto rank = [](int32_t own) {
    S script(own, 2);
    script.work(S::kPack, 2 * own)
        .pause(1000)
        .recording.define(Coverage{true, true}, Blocker{1, BlockKind::kLock, "", ""})
        .events(1, OffCpuSample{1000 * kMs, RunState::kBlocked, 1, S::kSolve, 998'000});
    if (own == 0) script.recording.events(2, Call{0, 1000 * kMs, kWait});
    if (own == 1) {
      script.recording.define(Listing{500 * kMs, false})
          .events(2, SampleTotal{S::kPack, 1000, 1000});
    }
    return script.end();
  };
  EXPECT_THAT(Report({rank(0), rank(1)}).rows("findings", "message"),
              ElementsAre(testing::AllOf(HasSubstr("Load imbalance: rank 1"),
                                         testing::Not(HasSubstr("above all")))));
}

// The totals do not say whether a main thread that also works was blocked during the call.
TEST(Efficiency, TotalsOfSamplesTellThatOnlyOfAMainThreadThatNeverWorks) {
  const auto beside_blocked = [](uint64_t ms) {
    S other(1, 2);
    other.recording.define(Coverage{true, true}, Blocker{1, BlockKind::kLock, "", ""})
        .events(1, OffCpuTotal{RunState::kBlocked, 1, S::kPack, 1000 * ms, 1},
                SampleTotal{S::kPack, 100 - ms, 100 - ms})
        .events(2, Call{20 * kMs, 100 * kMs, kWait});
    return Report({S(0, 2).work(S::kPack, 100).end(), other.pause(100).end()});
  };
  EXPECT_THAT(beside_blocked(100).rows("efficiency", "name,value"),
              testing::Contains("load_balance,0.6"));
  EXPECT_THAT(beside_blocked(50).analyse({"efficiency"}).tables[0].unavailable,
              HasSubstr("samples lost their times"));
}

constexpr uint32_t kRegion = 70;

// 60 ms of serial work, a region of 20 ms in which 4 threads work for 60, and 20 ms in MPI.
S hybrid_script(uint32_t level) {
  format::Process process = process_of(100);
  process.traced += ",openmp";
  S script(rank_of(0, 1, process));
  script.recording.define(Site{kRegion, "openmp", "omp parallel", 0, 0, SiteKind::kConstruct});
  script.work(S::kPack, 60).work(S::kSolve, 80);
  script.recording.events(1, Range{60 * kMs, 80 * kMs, kRegion},
                          RegionTeam{4, true, 0, 60 * kMs, level});
  return script.meet(kAllreduce, 100);
}

Report hybrid_rank(uint32_t level) { return Report({hybrid_script(level).end()}); }

TEST(Efficiency, ThreadsAndTheSerialSection) {
  const Report report = hybrid_rank(1);
  EXPECT_THAT(
      report.rows("efficiency", "name,value"),
      UnorderedElementsAre("parallel,0.8", "load_balance,1", "communication,0.8", "serialisation,1",
                           "transfer,0.8", "threads,0.375", "hybrid,0.3"));
  EXPECT_THAT(report.rows("findings", "kind,gain_ns"), ElementsAre("serial_section,45000000"));
  EXPECT_THAT(report.rows("findings", "message"), ElementsAre(HasSubstr("above all in m+0xa (60")));
}

// Another 600 ms of serial work, 200 in regions and 100 asleep are known only as totals.
TEST(Efficiency, TheSerialSectionCoversWhatIsNotListed) {
  constexpr uint32_t kInRuntime = 4, kInRegion = 5;
  S script = hybrid_script(1);
  script.recording
      .define(Listing{100 * kMs, false}, Module{2, "/nowhere/libgomp.so.1", "cd", false},
              Frame{kInRuntime, 1, 2, 0x10}, Frame{kInRegion, 1, 1, 0xc})
      .events(1, SampleTotal{S::kPack, 600, 600}, SampleTotal{kInRegion, 200, 200},
              TeamTotal{100 * kMs, 1000 * kMs, kRegion, 4, 200 * kMs, 800 * kMs, 0, 800 * kMs, 1});
  EXPECT_THAT(Report({script.pause(1000).end()}).rows("findings", "kind,gain_ns"),
              ElementsAre("serial_section,495000000"));
}

TEST(Efficiency, TheReleaseDidNotMeasureThreads) {
  const Report report = hybrid_rank(0);
  EXPECT_THAT(report.rows("efficiency", "name,value"),
              testing::IsSupersetOf({"threads,", "hybrid,"}));
  EXPECT_THAT(report.rows("findings", "kind"), IsEmpty());
}

}  // namespace hpcprof::report::efficiency_test
