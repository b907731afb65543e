// Time. Program threads stamp events in ticks, which are cheap to read; the recording thread turns
// them into nanoseconds of CLOCK_MONOTONIC_RAW, which all processes of a boot share and which,
// unlike CLOCK_MONOTONIC, is never slewed away from the processor's counter.
#pragma once

#include <cstdint>
#include <ctime>
#include <string>

#include "common/base/arch/cpu.h"
#include "common/base/units.h"

namespace hpcprof {

// 0 if the clock cannot be read, as that of a thread which has ended.
inline uint64_t read_clock(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<uint64_t>(time.tv_sec) * kSecond + static_cast<uint64_t>(time.tv_nsec);
}

inline uint64_t now_ns() { return read_clock(CLOCK_MONOTONIC_RAW); }

// The same text in processes for which now_ns is the same clock.
std::string clock_identity();

inline timespec to_timespec(uint64_t ns) {
  return {static_cast<time_t>(ns / kSecond), static_cast<long>(ns % kSecond)};
}

// The processor's counter where the kernel trusts it for its own clock; otherwise nanoseconds.
class TickSource {
 public:
  static TickSource best();

  uint64_t now() const { return counter_ ? arch::read_counter() : read_kernel_clock(); }
  bool is_counter() const { return counter_; }

 private:
  [[gnu::cold, gnu::noinline]] static uint64_t read_kernel_clock() { return now_ns(); }

  bool counter_ = false;
};

// The line through the first and the latest pair of readings of both clocks.
class TickConverter {
 public:
  explicit TickConverter(TickSource source);

  // Takes a new pair. Ticks up to now then convert to within a few tens of nanoseconds.
  void calibrate();

  struct Line {
    uint64_t to_ns(uint64_t at_ticks) const {
      const __int128_t since = static_cast<int64_t>(at_ticks - ticks);
      return ns + static_cast<uint64_t>(since * ns_per_tick >> kFractionBits);
    }

    uint64_t ticks, ns;
    int64_t ns_per_tick;
  };
  Line line() const { return {latest_.ticks, latest_.ns, ns_per_tick_}; }
  uint64_t to_ns(uint64_t ticks) const { return line().to_ns(ticks); }

  // The time that one reading of the source takes.
  uint64_t read_ns() const;

 private:
  static constexpr int kFractionBits = 48;

  struct Pair {
    uint64_t ticks = 0, ns = 0;
  };
  Pair read_pair() const;

  TickSource source_;
  Pair first_, latest_;
  int64_t ns_per_tick_ = int64_t{1} << kFractionBits;
};

}  // namespace hpcprof
