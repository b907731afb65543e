#include "tools/report/pipeline/step_selection.h"

#include <fmt/format.h>

#include "tools/report/pipeline/run_matcher.h"
#include "tools/report/util/errors.h"

namespace hpcprof::report {

Steps::Numbers select_steps(ReportContext& context, Run& run, StepRange range,
                            std::string_view option, Progress& progress) {
  // A matcher's cache goes by the selection, so the report needs another matcher afterwards.
  if (!context.steps) RunMatcher(context).synchronize_clocks(run, progress);
  const Steps& steps = find_steps(context, progress);
  if (steps.spans.empty()) {
    throw BadUsage(
        fmt::format("{} needs time steps, and none were found: {}", option, steps.unavailable));
  }
  const size_t last = range.last.value_or(std::max(range.first, steps.spans.size() - 1));
  if (last >= steps.spans.size()) {
    throw BadUsage(fmt::format("{} asks for step {}, but the run has only {}; -r steps lists them",
                               option, last, steps_text({0, steps.spans.size()})));
  }
  if (steps.unlisted_ns(range.first, last) > 0) {
    throw BadUsage(fmt::format(
        "{} asks for {}, but steps between them are not listed, because of --max-size; choose "
        "steps of one stretch from -r steps, or give --from and --to",
        option, steps_text({range.first, last + 1})));
  }
  context.selection.time = {steps.spans[range.first].begin_ns, steps.spans[last].end_ns};
  return {range.first, last + 1};
}

std::string steps_text(Steps::Numbers numbers) {
  return numbers.size() == 1 ? fmt::format("step {}", numbers.begin)
                             : fmt::format("steps {}-{}", numbers.begin, numbers.end - 1);
}

}  // namespace hpcprof::report
