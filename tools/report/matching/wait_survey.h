// Asks the ranks that caused waits, and those on the critical path, what they were doing then.
// The peers share this work, and peer 0 gets the answers.
#pragma once

#include "tools/report/matching/matching.h"
#include "tools/report/matching/waiting.h"

namespace hpcprof::report {

// What a report wants to know of one rank. Times are on its clock.
struct RankQuery {
  bool is_selected = false;
  Interval time;                     // That was asked for.
  Interval region;                   // The part of it in which ranks can be compared.
  const Process* process = nullptr;  // Only on peer 0.

  void serialize(auto& archive) { archive(is_selected, time, region); }
};

// The waits of one kind at one line, on one rank or on all.
struct Account {
  static constexpr uint64_t kPath = kUnbounded;  // Stands for the critical path instead.

  static Account of(uint64_t number) {
    const auto waiter = static_cast<int32_t>(number >> 32);
    return {static_cast<Lateness>(number % 4), static_cast<uint32_t>(number) / 4,
            waiter > 0 ? std::optional(waiter - 1) : std::nullopt};
  }
  uint64_t number() const {  // It leaves room for a Weight.
    return static_cast<uint64_t>(waiter ? *waiter + 1 : 0) << 32 | call * 4 |
           static_cast<uint64_t>(kind);
  }

  Lateness kind;
  size_t call;
  std::optional<int32_t> waiter;
};

struct WaitSurvey {
  struct Rank {
    using Times = std::vector<std::pair<size_t, uint64_t>>;  // By an index into `activities`.

    std::vector<Activity> activities;
    Times in_region;
    std::map<uint64_t, Times> by_account;
    uint64_t mpi_ns = 0, doubt_ns = 0, own_ns = 0, side_wait_ns = 0, replayed_path_ns = 0;
    uint64_t stalled_ns = 0, without_core_ns = 0, stopped_ns = 0, stopped_in_mpi_ns = 0;
    uint64_t beside_kernels_ns = 0, exposed_ns = 0;

    void serialize(auto& archive) {
      archive(activities, in_region, by_account, mpi_ns, doubt_ns, own_ns, side_wait_ns,
              replayed_path_ns, stalled_ns, without_core_ns, stopped_ns, stopped_in_mpi_ns,
              beside_kernels_ns, exposed_ns);
    }
  };

  // The waits that need no question.
  struct Totals {
    std::map<size_t, uint64_t> unexplained_ns;                     // By call.
    std::map<std::pair<uint64_t, int32_t>, uint64_t> off_main_ns;  // By account and cause.
    std::map<int32_t, std::map<uint32_t, uint64_t>> waited_ns;     // By rank and origin.
    std::map<int32_t, std::vector<Waiting::Nccl>> nccl;            // By rank.
    Waiting::LongestWaits longest_waits;
    uint64_t within_error_ns = 0, replayed_ns = 0;
    Waiting::Thinning thinning;

    void merge(const Totals& more);
    void serialize(auto& archive) {
      archive(unexplained_ns, off_main_ns, waited_ns, nccl, longest_waits, within_error_ns,
              replayed_ns, thinning);
    }
  };

  std::vector<CallLine> calls;
  Totals totals;
  std::map<int32_t, Rank> ranks;
};

Activity activity_of(const RankTrace& trace, Label label, const Symbols& symbols);

// `queries` are by the rank's slot; only peer 0's count.
WaitSurvey survey_waits(Matching& matching, std::vector<RankQuery> queries);

}  // namespace hpcprof::report
