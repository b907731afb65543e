// Reading two clocks at one moment.
#pragma once

#include <cstdint>
#include <optional>

namespace hpcprof {

struct ClockReading {
  uint64_t outer = 0, inner = 0;
};

// Reads `inner` between two readings of `outer`, and keeps the tightest of a few tries, since any
// one of them may be interrupted. `inner` returns an optional; nothing if every try fails.
std::optional<ClockReading> read_together(auto outer, auto inner) {
  std::optional<ClockReading> best;
  uint64_t narrowest = UINT64_MAX;
  for (int attempt = 0; attempt < 5; ++attempt) {
    const uint64_t before = outer();
    const std::optional<uint64_t> time = inner();
    const uint64_t width = outer() - before;
    if (time && width < narrowest) {
      narrowest = width;
      best = {before + width / 2, *time};
    }
  }
  return best;
}

// How far a counter goes in `ns`, by a measurement of a few microseconds. Beside a clock that is
// too coarse for that, it is taken to count nanoseconds.
uint64_t ticks_in(uint64_t ns, auto read_ticks, auto read_ns) {
  constexpr int kReadsBetween = 200;
  const ClockReading first = read_together(read_ticks, read_ns).value_or(ClockReading{});
  for (int i = 0; i < kReadsBetween; ++i) read_ns();
  const ClockReading last = read_together(read_ticks, read_ns).value_or(ClockReading{});
  if (last.outer <= first.outer || last.inner <= first.inner) return ns;
  return (last.outer - first.outer) * ns / (last.inner - first.inner);
}

}  // namespace hpcprof
