// Finds the runs of empty polls in which a thread did next to nothing else. That time is the
// poll's, though most samples in it fall in the loop around it.
#pragma once

#include <optional>

#include "tools/report/matching/rank_trace.h"

namespace hpcprof::report {

class SpinFinder {
 public:
  // Takes one thread's totals of polls, in order. Those of a loop over several sites overlap.
  // Returns the spin before `polls`, if they show that it has ended.
  std::optional<LabelledInterval> add(const SiteTime& polls) {
    std::optional<LabelledInterval> ended;
    if (polls.span.begin_ns >= run_.span.end_ns) {
      ended = finish();
      run_.span.begin_ns = polls.span.begin_ns;
    }
    run_.span.end_ns = std::max(run_.span.end_ns, polls.span.end_ns);
    add_to(run_.ns, polls.ns);
    if (polls.ns > most_ns_) std::tie(most_ns_, run_.site) = std::pair(polls.ns, polls.site);
    return ended;
  }

  // As in a wait, any work is taken to come first.
  std::optional<LabelledInterval> finish() {
    constexpr uint64_t kWorkParts = 10;
    const SiteTime run = std::exchange(run_, {{0, 0}});
    most_ns_ = 0;
    const uint64_t ns = std::min(run.ns, run.span.length());
    if (ns == 0 || run.span.length() - ns > run.span.length() / kWorkParts) return std::nullopt;
    return LabelledInterval{run.span.end_ns - ns, ns, run.site};
  }

 private:
  SiteTime run_{{0, 0}};  // Its site is the one with the most time.
  uint64_t most_ns_ = 0;
};

}  // namespace hpcprof::report
