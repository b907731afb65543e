// Lets a program thread compare ticks with lengths of time.
#pragma once

#include "writer/buffers/thread_log.h"

namespace hpcprof::mpi {

class TickRate {
 public:
  explicit TickRate(const ThreadLog& log) : first_ns_(now_ns()), first_ticks_(log.now()) {}

  // Ticks in a nanosecond, from a reading of both clocks.
  double at(uint64_t ticks, uint64_t ns) const {
    return static_cast<double>(ticks - first_ticks_ + 1) / static_cast<double>(ns - first_ns_ + 1);
  }

  uint64_t ticks_since_start(uint64_t ticks) const { return ticks - first_ticks_; }

 private:
  const uint64_t first_ns_, first_ticks_;
};

}  // namespace hpcprof::mpi
