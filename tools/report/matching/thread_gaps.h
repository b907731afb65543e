// The gaps of a rank with several threads in MPI. Each thread counts what it has no records of, and
// their chunks are not in the order of time, so a pass before the routing collects those counts.
//
// Near a gap's edges, one thread may have a record of an operation that came after one which
// another only counted. So an operation is certain of its place only if its call lies outside every
// gap.
#pragma once

#include "tools/report/matching/endpoint.h"
#include "tools/report/model/events.h"

namespace hpcprof::report {

class ThreadGaps {
 public:
  // What one thread counted in one gap.
  struct Counts {
    Interval gap;
    std::vector<format::FoldedMessages> messages{};
    std::vector<format::FoldedCollectives> collectives{};
  };

  explicit ThreadGaps(const Process& process) : process_(process) {}

  // For a listed call, or a total of calls that are not empty polls.
  void add_calls(uint32_t thread, Interval span);
  void add(const Gap& gap);
  void add(const Measurement& measurement);

  // Whether every operation has its record.
  bool empty() const { return !has_gap_; }

  // `unlisted` is the process's. The rest may be called only after this.
  void finish(std::vector<Interval> unlisted);

  const std::vector<Interval>& unlisted() const { return unlisted_; }  // In order, and apart.

  // From then on, some thread's operations were neither listed nor counted.
  uint64_t listed_until_ns() const { return listed_until_ns_; }

  bool is_certain(const CallRef& poster) const;
  bool precedes_all(const CallRef& call) const;

  // The counts of the gaps up to `time_ns`, past the first `taken`, which it moves on.
  std::span<const Counts> take_until(uint64_t time_ns, size_t& taken) const;

 private:
  struct Thread {
    uint64_t last_end_ns = 0;      // Of its calls.
    std::optional<Interval> gap;   // Its calls since its Gap, until its Resume.
    uint64_t gap_ns = 0;           // That Gap's time, when its first call ended.
    std::optional<size_t> counts;  // Those that follow its latest Resume.
  };

  void stop_at(const Thread& thread);
  void note_if_undated(const Thread& thread);
  void find_uncertain_time();
  Interval widest_span(const CallRef& call) const;

  const Process& process_;
  IdTable<Thread> threads_;
  std::vector<Counts> counts_;
  std::vector<Interval> unlisted_;
  std::vector<Interval> uncertain_;  // The same, each from its first call that was only counted.
  std::vector<uint64_t> undated_;  // A moment in each thread's gap whose beginning no total gives.
  Budget budget_{kMaxDefinitionBytes};
  uint64_t listed_until_ns_ = kUnbounded;
  bool has_gap_ = false;
};

}  // namespace hpcprof::report
