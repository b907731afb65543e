// Unsigned subtraction that stops at 0 instead of wrapping.
#pragma once

#include <cstdint>

namespace hpcprof {

constexpr uint64_t saturating_sub(uint64_t a, uint64_t b) { return a > b ? a - b : 0; }

}  // namespace hpcprof
