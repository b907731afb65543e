#include "tools/report/domains/steps/step_lengths.h"

namespace hpcprof::report::stepping {
namespace {

// Every machine has shorter hiccups.
constexpr uint64_t kLeastSlowNs = 200'000;

// About how many steps lie between a step and the listed one before it.
size_t unlisted_before(const Steps& steps, size_t step) {
  constexpr size_t kNear = 16;
  if (steps.process->unlisted.empty() || steps.unlisted_ns(step - 1, step) == 0) return 0;
  const size_t begin = step - std::min(step, kNear),
               end = std::min(step + kNear, steps.spans.size());
  uint64_t near_ns = 0;
  for (size_t i = begin; i < end; ++i) add_to(near_ns, steps.spans[i].length());
  return std::min<uint64_t>(
      scaled_by(Interval{steps.spans[step - 1].end_ns, steps.spans[step].begin_ns}.length(),
                end - begin, near_ns),
      UINT32_MAX);
}

}  // namespace

Lengths::Lengths(const Steps& steps, Interval time)
    : classes(steps.spans.size(), kOther), selected(steps.within(time)) {
  uint64_t most_ns = 0;
  for (const StepLoop& loop : steps.loops) {
    const Steps::Numbers numbers = steps.within(time, loop);
    if (numbers.size() == 0) continue;
    mark_slow(steps, numbers, loop);
    const uint64_t ns = steps.spans[numbers.end - 1].end_ns - steps.spans[numbers.begin].begin_ns;
    if (ns > most_ns) std::tie(most_ns, main) = std::pair(ns, numbers);
  }
  constexpr size_t kLeastTrendSteps = 10;
  for (size_t i = main.begin + 1; i < main.end; ++i) unlisted += unlisted_before(steps, i);
  for (size_t i = main.begin, place = 0; i < main.end && main.size() >= kLeastTrendSteps;
       ++i, ++place) {
    if (i > main.begin) place += unlisted_before(steps, i);
    if (classes[i] == kSlow) continue;
    const size_t fifth = std::min(place * kFifths / (main.size() + unlisted), kFifths - 1);
    classes[i] = static_cast<int8_t>(fifth);
    ++counts[fifth];
    mean_ns[fifth] += static_cast<double>(steps.spans[i].length());
  }
  for (size_t k = 0; k < kFifths; ++k) mean_ns[k] /= std::max(counts[k], 1.0);
  grows = std::ranges::min(counts) > 0 && mean_ns.back() >= 1.15 * mean_ns.front();
}

double Lengths::steps_in(size_t fifth) const {
  return unlisted == 0 ? counts[fifth] : static_cast<double>(main.size() + unlisted) / kFifths;
}

// Against their neighbours, since all steps may grow. A loop's first step pays for warming up.
void Lengths::mark_slow(const Steps& steps, Steps::Numbers numbers, const StepLoop& loop) {
  constexpr size_t kNeighbours = 16, kLeastNeighbours = 5, kTimes = 2;
  const size_t blocks = std::max<size_t>(numbers.size() / kNeighbours, 1);
  std::vector<uint64_t> lengths;
  for (size_t block = 0; block < blocks && numbers.size() >= kLeastNeighbours; ++block) {
    const size_t begin = numbers.begin + block * numbers.size() / blocks;
    lengths.resize(numbers.begin + (block + 1) * numbers.size() / blocks - begin);
    for (size_t i = 0; i < lengths.size(); ++i) lengths[i] = steps.spans[begin + i].length();
    const auto [least_ns, most_ns] = std::ranges::minmax(lengths);
    if (most_ns / kTimes < least_ns || most_ns < kLeastSlowNs) continue;
    std::ranges::sort(lengths);
    const uint64_t usual_ns = lengths[(lengths.size() - 1) * 3 / 4];
    for (size_t step = begin; step < begin + lengths.size(); ++step) {
      const uint64_t ns = steps.spans[step].length();
      if (ns / kTimes <= usual_ns || ns < kLeastSlowNs || step == loop.first) continue;
      classes[step] = kSlow;
      slow[step] = ns - lengths[(lengths.size() - 1) / 2];
    }
  }
}

double Lengths::growth_ns() const {
  double ns = 0;
  for (size_t k = 0; k < kFifths; ++k) ns += (mean_ns[k] - mean_ns.front()) * steps_in(k);
  return ns;
}

bool Lengths::grows_gradually() const {
  const double rise = mean_ns.back() - mean_ns.front();
  return std::ranges::count_if(std::array{1, 2, 3, 4}, [&](size_t k) {
           return mean_ns[k] - mean_ns[k - 1] >= rise / 10;
         }) >= 3;
}

}  // namespace hpcprof::report::stepping
