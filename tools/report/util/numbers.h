// Arithmetic on numbers that come from files, which saturates instead of wrapping.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

#include "common/base/saturating.h"

namespace hpcprof::report {

constexpr uint64_t kUnbounded = std::numeric_limits<uint64_t>::max();

// Wide enough for any sum or difference of a few times from a file.
using WideTime = __int128;

constexpr uint64_t saturating_add(uint64_t a, uint64_t b) { return a + b < a ? kUnbounded : a + b; }
constexpr void add_to(uint64_t& total, uint64_t more) { total = saturating_add(total, more); }

constexpr uint64_t saturating_mul(uint64_t a, uint64_t b) {
  uint64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? kUnbounded : product;
}

// `ns` × `part` / `whole`; 0 if the whole is.
constexpr uint64_t scaled_by(uint64_t ns, uint64_t part, uint64_t whole) {
  if (whole == 0) return 0;
  return static_cast<uint64_t>(std::min<__uint128_t>(__uint128_t{ns} * part / whole, kUnbounded));
}

constexpr uint64_t narrow(WideTime time) {
  return static_cast<uint64_t>(std::clamp<WideTime>(time, 0, kUnbounded));
}

// To the nearest whole number.
inline uint64_t nearest_whole(double number) {
  if (number >= 0x1p64) return kUnbounded;
  return number > 0 ? static_cast<uint64_t>(std::round(number)) : 0;
}

// The times from `begin_ns` up to, but not including, `end_ns`. The default is all time.
struct Interval {
  uint64_t begin_ns = 0, end_ns = kUnbounded;

  constexpr uint64_t length() const { return saturating_sub(end_ns, begin_ns); }
  constexpr bool is_all() const { return begin_ns == 0 && end_ns == kUnbounded; }
  constexpr bool holds(uint64_t time_ns) const {
    return time_ns >= begin_ns && (time_ns < end_ns || end_ns == kUnbounded);
  }
  constexpr bool holds(Interval other) const {
    return holds(other.begin_ns) && other.end_ns <= end_ns;
  }
  [[gnu::always_inline]] constexpr bool touches(Interval other) const {
    return holds(other.begin_ns) || clip(other).length() > 0;
  }
  constexpr Interval clip(Interval other) const {
    return {std::max(begin_ns, other.begin_ns), std::min(end_ns, other.end_ns)};
  }

  void serialize(auto& archive) { archive(begin_ns, end_ns); }
};

}  // namespace hpcprof::report
