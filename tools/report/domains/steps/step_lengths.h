// The selected steps, by their lengths alone: which are slow, and whether they grow.
#pragma once

#include <array>
#include <map>

#include "tools/report/domains/steps/steps.h"

namespace hpcprof::report::stepping {

constexpr size_t kFifths = 5;
using Fifths = std::array<double, kFifths>;

class Lengths {
 public:
  static constexpr int8_t kOther = -1, kSlow = -2;

  Lengths(const Steps& steps, Interval time);

  // The steps of a fifth, listed or not.
  double steps_in(size_t fifth) const;

  // How much longer the main loop took than at the pace of its first fifth.
  double growth_ns() const;

  // A neighbour on the machine that starts work slows the steps all at once.
  bool grows_gradually() const;

  std::vector<int8_t> classes;      // By step: its fifth of the main loop, or one of the above.
  std::map<size_t, uint64_t> slow;  // By step: its time beyond its neighbours'.
  Steps::Numbers selected;
  Steps::Numbers main;  // Those of the longest loop.
  size_t unlisted = 0;  // An estimate of the steps that `main` lacks.
  Fifths counts{}, mean_ns{};
  bool grows = false;

 private:
  void mark_slow(const Steps& steps, Steps::Numbers numbers, const StepLoop& loop);
};

}  // namespace hpcprof::report::stepping
