// What a rank's threads and streams were doing in given intervals.
//
// MPI and CUDA calls have exact times. The time between two calls goes to the samples in it. If it
// is too short to have one, it goes to the last sample that fell between the same two call sites,
// which is right on average. Time off the CPU has samples with a length, which come first. Where a
// profile lacks those, no function gets more time than its samples can stand for. A process
// without any samples has its innermost ranges instead.
#pragma once

#include <map>

#include "tools/report/matching/rank_trace.h"

namespace hpcprof::report {

// An interval on the clock of the rank that is asked. Those of one account add up, and may overlap.
struct Question {
  uint64_t begin_ns = 0, length_ns = 0, account = 0;
};

// The account of a rank's own question on its whole region.
constexpr uint64_t kRegionAccount = kUnbounded - 1;

class Asker {
 public:
  using Record = Question;

  explicit Asker(Outbox<Question>& outbox) : outbox_(outbox) {}

  // In a run without GPUs, the lane is always the main thread.
  [[gnu::always_inline]] void ask(const RankOutline& rank, uint32_t /*lane*/, Interval span,
                                  uint64_t account) {
    ask_at(rank.rank, rank.window_ends, span, account);
  }

  // Addresses a question to each window that it touches, of a rank or a lane.
  [[gnu::always_inline]] void ask_at(int32_t whom, const std::vector<uint64_t>& ends, Interval span,
                                     uint64_t account) {
    window_ = std::min(window_, ends.size());
    if ((window_ > 0 && span.begin_ns < ends[window_ - 1]) ||
        (window_ < ends.size() && span.begin_ns >= ends[window_])) {
      window_ = std::ranges::upper_bound(ends, span.begin_ns) - ends.begin();
    }
    for (size_t window = window_; span.begin_ns < span.end_ns; ++window) {
      const uint64_t until_ns =
          window < ends.size() ? std::min(ends[window], span.end_ns) : span.end_ns;
      new (&outbox_.append(RankWindow::address(whom, window), static_cast<size_t>(whom)))
          Question{span.begin_ns, until_ns - span.begin_ns, account};
      span.begin_ns = until_ns;
    }
  }

 private:
  Outbox<Question>& outbox_;
  size_t window_ = 0;  // The last question's, which is probably the next one's too.
};

struct Answers {
  using ByLabel = std::map<Label, uint64_t>;

  ByLabel in_region;
  std::map<uint64_t, ByLabel> by_account;
  uint64_t mpi_ns = 0;    // In the region.
  uint64_t doubt_ns = 0;  // Known only as totals that cross its ends; `mpi_ns` has a fair part.
  uint64_t own_ns = 0, side_wait_ns = 0;  // In the region too: see RankTrace::Track.
  uint64_t stalled_ns = 0, without_core_ns = 0, stopped_ns = 0;  // In the region, outside MPI.
  uint64_t stopped_in_mpi_ns = 0;
  uint64_t beside_kernels_ns =
      0;                    // Of MPI's, hpcprof's and side waits: a kernel computed meanwhile.
  uint64_t exposed_ns = 0;  // Outside MPI, kernels that only communicate held the rank up.
};

// Calls `take` with each stretch of the main thread's life and its label, in order. Those are what
// `answer` adds up, if the process has samples off the CPU.
void for_each_activity(const RankTrace& trace, const RankOutline& outline, BlockStore& store,
                       const std::function<void(Interval, Label)>& take);

// `questions` are by lane.
Answers answer(const RankTrace& trace, const RankOutline& outline, Interval region,
               BlockStore& store, const std::map<uint32_t, ParcelSpan>& questions);

}  // namespace hpcprof::report
