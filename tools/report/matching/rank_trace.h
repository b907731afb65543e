// What matching keeps of one rank. Its file is read once; all that compares ranks then works on
// this and on its parcels. Times are on the rank's own clock.
#pragma once

#include <memory>

#include "tools/report/matching/clocks.h"
#include "tools/report/matching/endpoint.h"
#include "tools/report/matching/nccl_waits.h"
#include "tools/report/model/events.h"
#include "tools/report/symbols/callers.h"

namespace hpcprof::report {

// What a thread does: a site's slot, a function, one in which it is stalled, one in which it
// waits for its threads or children, or one of the last seven.
using Label = uint64_t;
constexpr Label kFirstFunction = Label{1} << 32, kFirstStalled = Label{2} << 32,
                kFirstAwaiting = Label{3} << 32;
constexpr Label kOffCpu = Label{4} << 32, kNotSampled = kOffCpu + 1, kReplaying = kOffCpu + 2,
                kNotRecorded = kOffCpu + 3, kEnded = kOffCpu + 4, kSuspended = kOffCpu + 5,
                kQueued = kOffCpu + 6;

struct LabelledInterval {
  uint64_t begin_ns = 0, length_ns = 0;
  Label label = 0;

  uint64_t end_ns() const { return begin_ns + length_ns; }
  bool operator<(const LabelledInterval& other) const { return begin_ns < other.begin_ns; }
};

// Time in the calls of one site that is not on the track of the main thread's calls.
struct SiteTime {
  Interval span;
  uint64_t ns = 0;
  uint32_t site = 0;
  uint32_t is_call = 0;  // Otherwise it is a total.
};

// Why the order of several threads' messages on one channel is not known.
enum class SharedChannel : uint8_t { kNone, kFarApart, kUntimed, kAtOnce };

// What every peer knows of a rank.
struct RankOutline {
  int32_t rank = 0, owner = 0;                 // The second is the peer that has its RankTrace.
  uint32_t main_thread = format::kMainThread;  // The one that initialised MPI.
  Interval region;                             // From MPI_Init to MPI_Finalize.
  uint64_t listed_until_ns = kUnbounded;       // Operations are missing after it.
  uint64_t known_until_ns = 0;        // Up to then, what it has not recorded it has not done.
  uint64_t stops_ns = kUnbounded;     // Where it or its file ended, if not by MPI_Finalize.
  std::vector<uint64_t> window_ends;  // They cut its time into stretches with few enough events.
  // Process::unlisted, with the calls that crossed into it and all time past `listed_until_ns`.
  std::vector<Interval> unlisted{};
  ClockFacts clock;
  std::vector<Interval> replays;  // Of kernels.
  bool lost_events = false, has_gpu = false;
  bool hides_gpu_waits = false;  // Another tool's trace has no call that synchronises.
  std::string untraced;          // Why its calls are not all there, if samples show that.
  std::string no_useful_time{};  // Why its work cannot be told from its waiting.
  SharedChannel shared_channel = SharedChannel::kNone;

  void serialize(auto& archive) {
    archive(rank, owner, main_thread, region, listed_until_ns, known_until_ns, stops_ns,
            window_ends, unlisted, clock, replays, lost_events, has_gpu, hides_gpu_waits, untraced,
            no_useful_time, shared_channel);
  }
};

struct RankTrace {
  // The kinds of its own records. Each is in the order of time.
  enum Track : uint8_t {
    kCalls,   // The main thread's.
    kTotals,  // Likewise. The label is the time in its calls.

    // There is one of these for each lane. Without a GPU, only the main thread has any.
    kSpins,  // Runs of empty polls with next to no work between them.
    kGpuCalls,
    kGpuWork,
    kRanges,  // By their ends, and only if there are no samples.
    kOffCpuSamples,
    kSamples,  // Each begins at its time, and has the length that it stands for.
    kTeamWork,

    kFoldedSamples,  // The main thread's totals of samples, each at about its time.

    kGpuComputing,  // Some kernel ran that does not communicate.
    kGpuExposed,    // Kernels ran, and all of them communicate.

    // The label of these is how much of the main thread's interval went to one thing that is not
    // work.
    kOwnTime,      // hpcprof's.
    kSideWaits,    // Waiting for other threads' calls.
    kStalled,      // Sleep, I/O and locks outside MPI.
    kWithoutCore,  // Outside MPI too.
    kStopped,      // The process was suspended, outside MPI
    kStoppedInMpi  // or in it.
  };

  struct Site {
    std::string name;
    Role role = Role::kOther;
    bool communicates = false;  // As MPI's calls and NCCL's kernels do.
    const SourceLocation* location = nullptr;
  };

  struct Origin {
    uint32_t site = 0;
    const Callers::Known* callers = nullptr;  // Null in a file without call paths.
  };

  // For Matching to keep once for all ranks.
  struct NewPath {
    uint32_t origin = 0;
    CallPath path;
    uint64_t ns = 0;
  };

  static uint64_t address(Track track, uint32_t lane) { return uint64_t{lane} << 8 | track; }
  ParcelSpan track(Track which, uint32_t lane = 0) const {
    return parcels_in(tracks, address(which, lane), address(which, lane));
  }

  const Process* process = nullptr;
  RankOutline outline;
  std::vector<Site> sites;  // By slot.
  std::vector<Origin> origins;
  std::vector<NewPath> new_paths;
  bool has_every_sample = true;
  Parcels tracks, endpoints, claims;
  Parcels site_times;  // Only of calls that can wait.
  NcclTrace nccl;
  Parcels lane_waits;  // In the order of their times.
};

inline bool has_traced_mpi(const Process& process) {
  return process.mpi && process.unavailable("mpi").empty();
}

inline bool is_matched(const Process& process) {
  return has_traced_mpi(process) || process.gpu_tracer;
}

// A process that is no rank stands in for one if its run has none, so that it gets a path.
constexpr int32_t kFirstStandIn = 1 << 30;

inline int32_t matched_rank(const Process& process) {
  if (process.mpi) return process.mpi->rank;
  return kFirstStandIn +
         static_cast<int32_t>(hash_combine(process.facts.pid, process.life.begin_ns) %
                              kFirstStandIn);
}

// The sink hands its result to `take` when it is finished. With `numbers_operations`, endpoints say
// which operation they are.
std::unique_ptr<EventSink> make_trace_sink(const Process& process, const Definitions& definitions,
                                           const Symbols& symbols, BlockStore& store,
                                           bool numbers_operations, bool follows_gpus,
                                           std::function<void(RankTrace)> take);

}  // namespace hpcprof::report
