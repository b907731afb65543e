// Time steps: the iterations of the program's outer loop.
#include "tools/report/table/domain.h"

#include <fmt/format.h>

#include "tools/report/domains/steps/process_steps.h"
#include "tools/report/domains/steps/timed_work.h"
#include "tools/report/util/humanize.h"

namespace hpcprof::report {

extern const SinkKind kMpiByStepSink;
extern const TableKind kStepsTable, kStepSummary;
FinderMaker make_step_finder;

namespace {

// A program without steps is not told so here.
void write_steps(Overview& page) {
  constexpr size_t kShownLoops = 3;
  const Table& loops = page.table("step_summary");
  if (loops.rows.empty()) return;
  const bool is_windowed =
      page.context.any_process([](const Process& process) { return process.facts.windowed; });
  const bool has_gaps =
      page.context.any_process([](const Process& process) { return !process.unlisted.empty(); });
  page.more.emplace_back("-r steps");
  page.heading("Time steps", "(found by " + loops.at(loops.rows.front(), "marker").text() + ")");
  for (size_t i = 0; i < std::min(loops.rows.size(), kShownLoops); ++i) {
    const auto number = [&](std::string_view column) {
      return loops.at(loops.rows[i], column).count();
    };
    const auto time = [&](std::string_view column) { return time_text(number(column)); };
    const uint64_t first = number("first_step"), count = number("steps");
    const std::string which =
        has_gaps ? "In the listed time, " + counted(count, "step")
        : first == 0 && !is_windowed
            ? fmt::format("After {} of start-up, {}", time("start_ns"), counted(count, "step"))
        : count == 1 ? fmt::format("Step {}", first)
                     : fmt::format("Steps {}-{}", first, first + count - 1);
    const std::string spread =
        count == 1 ? ""
        : time("p10_ns") == time("max_ns")
            ? ": typically " + time("median_ns") + ", and none longer"
            : fmt::format(
                  ": typically {}, most between {} and {}, and step {} the longest "
                  "with {}",
                  time("median_ns"), time("p10_ns"), time("p90_ns"), number("max_step"),
                  time("max_ns"));
    const std::string& occasional = loops.at(loops.rows[i], "occasional").text();
    page.say(fmt::format("{} took {}{}{}.", which, time("total_ns"), spread,
                         occasional.empty() ? "" : "; " + occasional));
  }
  if (loops.rows.size() > kShownLoops) {
    page.say(fmt::format("and {}: -r step_summary",
                         counted(loops.rows.size() - kShownLoops, "more loop")));
  }
}

}  // namespace

extern const Domain kStepsDomain{
    .sinks = {&kProcessStepsSink, &kTimedWorkSink, &kMpiByStepSink},
    .tables = {&kStepsTable, &kStepSummary},
    .finders = {make_step_finder},
    .sections = {{Placement::kUnfinished, always, {"step_summary"}, write_steps}},
};

}  // namespace hpcprof::report
