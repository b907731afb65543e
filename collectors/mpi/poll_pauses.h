// Tells whether a thread that paused between two polls was off its CPU, asleep or preempted, or was
// at work. Its CPU clock costs a system call, so one that works reads it at most twice a
// millisecond.
#pragma once

#include <utility>

#include "collectors/mpi/tick_rate.h"

namespace hpcprof::mpi {

class PollPauses {
 public:
  explicit PollPauses(const ThreadLog& log) : rate_(log) {}

  // Whether the thread was hardly on a CPU.
  struct Pause {
    bool was_absent_before = false;  // From the previous poll to this one.
    bool was_absent = false;         // From the previous poll to the end of this one.
    bool has_only_woken = false;     // In that time it did little more than that.
  };

  // After each timed poll, with the end of the previous poll and its own times. A pause inside the
  // poll must not be left for the next gap.
  Pause look(const ThreadLog& log, uint64_t previous, uint64_t begin, uint64_t end) {
    if (end - previous < shortest_pause_ticks_ || end < next_reading_ticks_) return {};
    return read_clocks(log, begin - previous, end - previous);
  }

 private:
  static constexpr double kShortestPauseNs = 40e3;  // The kernel rounds a sleep up by 50 µs.
  static constexpr double kWakingNs = 30e3, kLittleWorkNs = 500e3, kReadingPeriodNs = 500e3;

  [[gnu::noinline]] Pause read_clocks(const ThreadLog& log, uint64_t gap_ticks,
                                      uint64_t turn_ticks) {
    const uint64_t cpu_ns = read_clock(CLOCK_THREAD_CPUTIME_ID), ns = now_ns(), ticks = log.now();
    const auto absent_ns = static_cast<double>(
        static_cast<int64_t>(ns - cpu_ns - std::exchange(off_cpu_ns_, ns - cpu_ns)));
    const double rate = rate_.at(ticks, ns), gap_ns = static_cast<double>(gap_ticks) / rate;
    const bool was_absent = absent_ns > std::max(gap_ns / 2, gap_ns - kWakingNs);
    shortest_pause_ticks_ = static_cast<uint64_t>(kShortestPauseNs * rate);
    next_reading_ticks_ = was_absent ? 0 : ticks + static_cast<uint64_t>(kReadingPeriodNs * rate);
    const double turn_ns = static_cast<double>(turn_ticks) / rate;
    return {was_absent, absent_ns > turn_ns / 2, turn_ns - absent_ns < kLittleWorkNs};
  }

  uint64_t shortest_pause_ticks_ = 0, next_reading_ticks_ = 0;
  uint64_t off_cpu_ns_ = 0;  // At the last reading, from an arbitrary start.
  const TickRate rate_;
};

}  // namespace hpcprof::mpi
