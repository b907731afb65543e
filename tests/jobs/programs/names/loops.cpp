// Loops whose machine code hides the lines of their `for`. The length leaves each a remainder.
#include <vector>

#include "work.h"

namespace {

constexpr int kLength = 4 * 32 + 3;
volatile int length = kLength;

inline double blend(double x, double y) { return x * y + 3; }
inline void put(double* to, double value) { *to = value; }
inline void step(double* a, const double* b, int i) { put(a + i, blend(b[i], b[i + 1])); }

[[gnu::noinline]] void helped(double* __restrict a, const double* b, int n) {
#pragma omp simd
  for (int i = 0; i < n; ++i) {  // The helped loop.
    step(a, b, i);
  }
}

[[gnu::noinline]] void ranged(std::vector<double>& values) {
  for (double& value : values) {  // The ranged loop.
    value = blend(value, 0.5);
  }
}

[[gnu::noinline]] double broken(const double* b, int n) {
  double sum = 0;
  int i = 0;
  do {  // The broken loop.
    if (b[i] < 0) break;
    sum += blend(b[i], sum / 4096);
  } while (++i < n);
  return sum;
}

template <class Body>
[[gnu::always_inline]] inline void forall(int n, Body body) {
  for (int i = 0; i < n; ++i) body(i);
}

[[gnu::noinline]] void handed(double* a, const double* b, int n) {
  forall(n, [=](int i) { a[i] = b[i] / (b[i + 1] + 1); });  // The first handed loop.
  forall(n, [=](int i) { a[i] = b[i] / (a[i] + 2); });      // The second handed loop.
}

}  // namespace

int main() {
  std::vector<double> a(kLength), b(kLength + 1, 1);
  for (int kind = 0; kind < 4; ++kind) {
    FOR_CPU_MS(100) {
      for (int i = 0; i < 5000; ++i) {
        if (kind == 0) helped(a.data(), b.data(), length);
        if (kind == 1) ranged(a);
        if (kind == 2) b[0] = broken(b.data(), length) > 0 ? 1 : 2;
        if (kind == 3) handed(a.data(), b.data(), length);
      }
    }
  }
}
