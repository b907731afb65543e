// Who waited for whom, the critical path, and each rank's useful time. The manual's page on
// diagnosis has the rules; `waits`, `critical_path`, `efficiency` and `findings` are views of this.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tools/report/matching/endpoint.h"
#include "tools/report/symbols/call_path.h"

namespace hpcprof::report {

// What a rank can be in: a function, an MPI or CUDA call, a kernel or a copy.
struct Activity {
  Function function;
  bool is_mpi = false;      // Or a kernel that communicates.
  bool is_known = true;     // False for time without samples.
  bool is_stalled = false;  // It sleeps there, or waits for I/O or a lock.
  bool is_blocked = false;  // It is stalled, or waits for its threads or children.

  void serialize(auto& archive) { archive(function, is_mpi, is_known, is_stalled, is_blocked); }
};

// A function of MPI or NCCL at one calling line.
struct CallLine {
  std::string name;
  FunctionId caller = kUnknownCode;
  std::string line;
  std::optional<PathEntry> via{};  // The caller that tells it from that line's other calls.

  bool is_nccl() const { return name.find("nccl") != std::string::npos; }
  CallLine without_via() const { return {name, caller, line}; }

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the generated body.
  auto operator<=>(const CallLine&) const = default;

  void serialize(auto& archive) { archive(name, caller, line, via); }
};

// "MPI_Send (halo.c:12)", or "MPI_Send from exchange" without a line. A known `via` follows.
std::string call_text(const CallLine& call, const Symbols& symbols,
                      std::string_view before_via = " under ");

// Where a call came from: its site's slot, or past those the slot of its path, if that was walked.
inline uint32_t origin_of(const Definitions& definitions, uint32_t site, uint32_t path) {
  return path == 0 ? site : definitions.sites.slots() + path;
}

struct Waiting {
  struct Wait {
    Lateness kind = Lateness::kLateSender;
    size_t call = 0;                      // An index into `calls`.
    std::optional<int32_t> waiting_rank;  // None where many ranks are added up.
    int32_t causing_rank = 0;
    std::optional<size_t> cause;  // An index into `activities`.
    uint64_t ns = 0;

    void serialize(auto& archive) { archive(kind, call, waiting_rank, causing_rank, cause, ns); }
  };

  // One wait, in the time since the run's start.
  struct Instance {
    Interval time{0, 0};
    int32_t waiting_rank = 0;

    // Ties are broken so that the order in which ranks are read does not matter.
    void keep_longer(const Instance& other) {
      if (std::tuple(other.time.length(), time.begin_ns, waiting_rank) >
          std::tuple(time.length(), other.time.begin_ns, other.waiting_rank))
        *this = other;
    }
    void serialize(auto& archive) { archive(time, waiting_rank); }
  };
  using LongestWaits = std::map<std::pair<int32_t, size_t>, Instance>;  // By cause and call.

  struct Step {
    int32_t rank = 0;
    size_t activity = 0;
    uint64_t ns = 0;

    void serialize(auto& archive) { archive(rank, activity, ns); }
  };

  // A main thread and its GPUs, between MPI_Init and MPI_Finalize.
  struct Rank {
    size_t process = 0;  // An index into the run's.
    uint64_t useful_ns = 0;
    std::vector<Step> longest;  // What it did most outside MPI, longest first.
    uint64_t side_wait_ns = 0;  // In which it was idle, while other threads were in MPI.
    uint64_t own_ns = 0;        // hpcprof's, between its calls.
    std::map<uint32_t, uint64_t> waited_ns{};      // By origin, if it has call paths.
    uint64_t stalled_ns = 0, without_core_ns = 0;  // Parts of `useful_ns`.
    Interval region{};                             // That time, on its own clock.

    void serialize(auto& archive) {
      archive(process, useful_ns, longest, side_wait_ns, own_ns, waited_ns, stalled_ns,
              without_core_ns, region);
    }
  };

  // One rank's kernels of one NcclBatch::name and communicator.
  struct Nccl {
    int32_t rank = 0;
    std::string name;
    uint64_t communicator = 0;  // Its key.
    uint64_t wait_ns = 0;
    uint64_t paired_ns = 0;  // Their time in which it is known whether they waited.

    void serialize(auto& archive) { archive(rank, name, communicator, wait_ns, paired_ns); }
  };

  // Of a run whose files list only stretches of it. Each figure is the largest of any rank.
  struct Thinning {
    uint64_t since_ns = 0;        // The time from the first gap on.
    uint64_t listed_ns = 0;       // The part of it that all ranks list,
    uint64_t stretches = 0;       // in so many pieces.
    uint64_t uncovered_ns = 0;    // The part that is too far from those to be extrapolated.
    uint64_t outside_mpi_ns = 0;  // In the whole time, extrapolated as the path is.

    bool is_extrapolated() const { return since_ns > saturating_add(listed_ns, uncovered_ns); }
    void merge(const Thinning& other);
    void serialize(auto& archive) {
      archive(since_ns, listed_ns, stretches, uncovered_ns, outside_mpi_ns);
    }
  };

  // To go before a time of waiting, or on the path.
  const char* estimated() const;

  uint64_t most_useful_ns() const;
  uint64_t mean_useful_ns() const;

  void serialize(auto& archive) {
    archive(activities, calls, waits, path, ranks, activity_ns, unexplained_ns, runtime_ns,
            unavailable, no_useful_time, left_out, notes, nccl, unexplained_nccl_ns, longest_waits,
            thinning);
  }

  std::vector<Activity> activities;
  std::vector<CallLine> calls;

  // These are of the selected ranks.
  std::vector<Wait> waits;
  LongestWaits longest_waits;
  std::vector<Nccl> nccl;
  std::vector<Step> path;
  std::vector<Rank> ranks;
  std::vector<uint64_t> activity_ns;  // By activity, over all of `ranks`.
  uint64_t unexplained_ns = 0;        // In calls whose partners are not known.
  uint64_t unexplained_nccl_ns = 0;   // Likewise in kernels.

  Thinning thinning;
  uint64_t runtime_ns = 0;
  std::string unavailable;     // Why nothing is known.
  std::string no_useful_time;  // Why `useful_ns` and `runtime_ns` are not.
  std::string left_out;        // Says so if `ranks` lacks some.
  std::vector<std::string> notes;
};

}  // namespace hpcprof::report
