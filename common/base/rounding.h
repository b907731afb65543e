// Rounding without libm, which would take every process a tenth of a millisecond to load.
#pragma once

#include <cstdint>

namespace hpcprof {

// Halves go away from zero. The result must fit.
constexpr int64_t nearest_integer(double value) {
  const auto whole = static_cast<int64_t>(value);
  const double rest = value - static_cast<double>(whole);
  return whole + (rest >= 0.5 ? 1 : 0) - (rest <= -0.5 ? 1 : 0);
}

}  // namespace hpcprof
