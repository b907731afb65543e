// budget_model LIMIT_BYTES BYTES_A_SECOND FLUSH_BYTES SECONDS: what the recorder's own budget keeps
// of a run that fills its file at a steady rate.
#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "common/base/units.h"
#include "writer/size_budget.h"

int main(int argc, char** argv) {
  using namespace hpcprof;
  if (argc != 5) return 2;
  const auto number = [&](int i) { return std::strtoull(argv[i], nullptr, 10); };
  const uint64_t rate = number(2), flush_bytes = number(3), end_ns = number(4) * kSecond;
  SizeBudget budget(number(1));
  uint64_t bytes = 0, whole_ns = 0, listed_ns = 0, stretches = 0, flush_ns = 0, flush_gap_ns = 0;
  for (uint64_t now_ns = kMillisecond, pause_ns = 0; now_ns < end_ns; now_ns += pause_ns) {
    budget.update({now_ns, now_ns}, bytes, 0);
    if (!budget.lists() && (budget.is_stretch_due() || budget.is_flush_due())) {
      budget.note_flush(flush_bytes);
      bytes += flush_bytes;
      flush_gap_ns = std::max(flush_gap_ns, now_ns - flush_ns);
      flush_ns = now_ns;
    }
    if (budget.is_stretch_due()) {
      budget.begin_stretch(bytes);
      ++stretches;
    }
    pause_ns = std::min({budget.pause_ns(), end_ns - now_ns, kSecond});
    if (!budget.lists()) continue;
    bytes += pause_ns * rate / kSecond;
    (budget.is_thinning() ? listed_ns : whole_ns) += pause_ns;
    flush_ns = now_ns + pause_ns;
  }
  const auto real = [](uint64_t value, uint64_t unit) {
    return static_cast<double>(value) / static_cast<double>(unit);
  };
  std::printf("whole_s %f stretches %f listed_s %f flush_s %f file_bytes %f\n",
              real(whole_ns, kSecond), real(stretches, 1), real(listed_ns, kSecond),
              real(flush_gap_ns, kSecond), real(bytes + flush_bytes, 1));
}
