// Finds what is not the program's work in the gaps between one thread's MPI calls: the loop around
// a poll, and hpcprof's own time.
#pragma once

#include <algorithm>
#include <utility>

#include "writer/buffers/entries.h"
#include "writer/tracks/event_chunk.h"

namespace hpcprof {

class CallGaps {
 public:
  explicit CallGaps(const TrackContext& context) : context_(context) {}

  // Whether the thread only waited from an empty poll to `next`, which is a poll too.
  bool is_idle(uint64_t gap_ns, const CallEntry& next) {
    // An interrupt stretches a turn of a loop that has been spinning for much longer.
    const uint64_t longest_ns = std::clamp(spun_ns_ / 16, kLongestPollTurn, kLongestInterrupt);
    spun_ns_ = gap_ns <= kLongestPollTurn ? spun_ns_ + gap_ns : 0;
    // A thread that loses its CPU in a short piece of work is still working.
    const bool is_idle = gap_ns <= longest_ns || (next.follows_absence && !was_working_);
    was_working_ = !is_idle && !next.follows_absence;
    return is_idle;
  }

  void add_spin(uint64_t ns) { spun_ns_ += ns; }

  void add_stall(const StallEntry& stall) {
    stall_ns_ += context_.clock.to_ns(stall.end_ticks) - context_.clock.to_ns(stall.begin_ticks);
    stall_ticks_ = stall.begin_ticks;
  }

  bool has_stall() const { return stall_ns_ != 0; }

  // One of a wrapper's two clock reads lies in the gap before its call. So does the wrapper's
  // bookkeeping, which takes about as long.
  uint64_t own_ns_a_gap() const { return 2 * context_.clock_read_ns; }

  void add_own(uint64_t begin_ns, uint64_t end_ns, uint64_t own_ns) {
    if (own_.total_ns == 0) own_.begin_ns = begin_ns;
    own_.end_ns = end_ns;
    own_.total_ns += own_ns;
  }

  // The gap before `next`.
  void add_gap(uint64_t begin_ns, uint64_t end_ns, const CallEntry& next) {
    add_own(begin_ns, end_ns, std::min(own_ns_a_gap() + take_stall(next), end_ns - begin_ns));
  }

  // For one that was idle, or not recorded.
  void skip_gap(const CallEntry& next) { take_stall(next); }

  void add_totals(format::Encoder& out) {
    if (own_.total_ns != 0) out.add(std::exchange(own_, {}));
  }

 private:
  // A stall comes before the entry of the call that it follows.
  uint64_t take_stall(const CallEntry& next) {
    return stall_ns_ != 0 && stall_ticks_ <= next.begin_ticks ? std::exchange(stall_ns_, 0) : 0;
  }

  const TrackContext& context_;
  uint64_t spun_ns_ = 0, stall_ns_ = 0, stall_ticks_ = 0;
  bool was_working_ = false;
  format::OwnTime own_;
};

}  // namespace hpcprof
