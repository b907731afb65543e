#include "base/clock.h"

#include "base/system.h"
#include "base/text.h"

namespace hpcprof {

TickSource TickSource::best() {
  TickSource source;
  source.counter_ =
      trim(read_small_file("/sys/devices/system/clocksource/clocksource0/current_clocksource")) ==
      arch::kCounterClockSource;
  return source;
}

TickConverter::TickConverter(TickSource source) : source_(source) {
  if (source_.is_counter()) first_ = latest_ = read_pair();
}

void TickConverter::calibrate() {
  if (!source_.is_counter()) return;
  latest_ = read_pair();
  if (latest_.ticks <= first_.ticks) return;
  const __int128_t elapsed_ns = latest_.ns - first_.ns;
  ns_per_tick_ =
      static_cast<int64_t>((elapsed_ns << kFractionBits) / (latest_.ticks - first_.ticks));
}

// The tightest of a few tries, since any one of them may be interrupted.
TickConverter::Pair TickConverter::read_pair() const {
  Pair best;
  uint64_t narrowest = UINT64_MAX;
  for (int attempt = 0; attempt < 4; ++attempt) {
    const uint64_t before = source_.now();
    const uint64_t ns = now_ns();
    const uint64_t width = source_.now() - before;
    if (width < narrowest) {
      narrowest = width;
      best = {before + width / 2, ns};
    }
  }
  return best;
}

}  // namespace hpcprof
