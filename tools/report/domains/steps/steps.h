// A run's time steps: the iterations of its outer loop.
#pragma once

#include "tools/report/domains/steps/process_steps.h"
#include "tools/report/model/report_context.h"

namespace hpcprof::report {

struct Steps {
  std::vector<Interval> spans;  // Since the run's start, in order and apart. A step is its index.
  std::vector<StepLoop> loops;
  const Process* process = nullptr;  // The one whose events gave them.
  std::string unavailable;           // Why there are none.
  std::string note;                  // Why they stop before the run does.

  struct Numbers {
    size_t begin = 0, end = 0;
    size_t size() const { return end - begin; }
  };

  // Those that lie wholly in `time`.
  Numbers within(Interval time) const;
  Numbers within(Interval time, const StepLoop& loop) const;

  // The time between two steps in which others were made, but not listed.
  uint64_t unlisted_ns(size_t first, size_t last) const;
};

// The steps of the whole run, whatever the context selects. The first call for a context reads up
// to three files. The hosts' clocks should have been synchronised.
const Steps& find_steps(const ReportContext& context, Progress& progress);

// The same, but in the pass that fills the tables.
class StepSearch {
 public:
  explicit StepSearch(const ReportContext& context);

  void ask(Needs& needs) const;
  void add(const Profile& profile);

  bool searches(const Process& process) const {
    return std::ranges::count(searched_, &process) > 0;
  }

  // Whether a later Profile has yet to tell.
  bool is_waiting() const { return !context_.steps && found_.size() < searched_.size(); }
  const Steps& steps() const;

 private:
  const ReportContext& context_;
  std::vector<const Process*> searched_;  // None if the pass would not read them all.
  std::vector<ProcessSteps> found_;
};

// From step `first` to step `last`, as --steps takes them.
struct StepRange {
  size_t first = 0;
  std::optional<size_t> last;  // Without it, up to the last step.

  // "10-19", "10" or "10-".
  static std::optional<StepRange> parse(std::string_view text);
};

}  // namespace hpcprof::report
