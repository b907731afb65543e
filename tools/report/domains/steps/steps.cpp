#include "tools/report/domains/steps/steps.h"

#include <fmt/format.h>

#include "common/base/text.h"
#include "common/base/units.h"
#include "tools/report/model/event_stream.h"
#include "tools/report/util/humanize.h"
#include "tools/report/util/parallel.h"

namespace hpcprof::report {
namespace stepping {
namespace {

// Two can outvote one that has a job of its own.
constexpr size_t kSearchedProcesses = 3;

// The first ranks, or without any the processes with the largest files; in the run's order.
std::vector<const Process*> searched_in(const Run& run) {
  std::vector<const Process*> processes;
  for (const Process& process : run.processes) {
    if (run.ranks == 0 || process.mpi) processes.push_back(&process);
  }
  if (run.ranks == 0) std::ranges::stable_sort(processes, std::greater(), &Process::file_bytes);
  processes.resize(std::min(processes.size(), kSearchedProcesses));
  std::ranges::sort(processes);
  return processes;
}

struct Vote {
  const Process* process;
  const ProcessSteps* found;

  size_t count() const { return found->spans->size(); }
  Interval in_run_time(Interval span) const {
    return {narrow(process->to_run_time(span.begin_ns)), narrow(process->to_run_time(span.end_ns))};
  }
  Interval time() const {
    return in_run_time({found->spans->front().begin_ns, found->spans->back().end_ns});
  }
  size_t count_in(Interval run_time) const {
    const Interval own = process->from_run_time(run_time);
    const auto at = [&](uint64_t ns) {
      return std::ranges::lower_bound(*found->spans, ns, {}, &Interval::begin_ns);
    };
    return static_cast<size_t>(at(std::max(own.begin_ns, own.end_ns)) - at(own.begin_ns));
  }

  // Up to then, it has every step. It lacks the last ones before its first gap.
  uint64_t whole_until_ns() const {
    if (process->unlisted.empty()) return kUnbounded;
    const auto later = std::ranges::upper_bound(*found->spans, process->unlisted.front().begin_ns,
                                                {}, &Interval::end_ns);
    return later == found->spans->begin() ? 0 : in_run_time(later[-1]).end_ns;
  }

  // One file may stop before the other.
  bool agrees_with(const Vote& other) const {
    const auto are_close = [](size_t a, size_t b) {
      return std::max(a, b) - std::min(a, b) <= 1 + std::max(a, b) / 50;
    };
    const Interval both =
        time().clip(other.time()).clip({0, std::min(whole_until_ns(), other.whole_until_ns())});
    return are_close(count(), other.count()) ||
           (both.length() > 0 && are_close(count_in(both), other.count_in(both)));
  }
};

Steps elect(const ReportContext& context, const std::vector<const Process*>& processes,
            const std::vector<ProcessSteps>& found) {
  constexpr std::string_view kCure =
      "; --step-marker can name a range or a call that each step has";
  std::vector<Vote> votes;
  for (size_t i = 0; i < found.size(); ++i) {
    if (!found[i].spans->empty()) votes.push_back({processes[i], &found[i]});
  }
  if (votes.empty()) {
    return {.unavailable = (found.empty() ? "the run has no events" : found.front().unavailable) +
                           std::string(context.step_marker.empty() ? kCure : "")};
  }
  const bool must_agree =
      context.run.ranks > 0 && context.step_marker.empty() && !votes.front().process->imported;
  const auto standing = [&](const Vote& vote) {
    size_t agreeing = 0, equal = 0;
    bool is_longest = true;
    for (const Vote& other : votes) {
      if (context.run.ranks == 0 || !vote.agrees_with(other)) continue;
      ++agreeing;
      equal += other.count() == vote.count() ? 1 : 0;
      is_longest &= other.count() <= vote.count() + 1;
    }
    return std::tuple(agreeing, is_longest, equal,
                      context.run.ranks == 0 ? vote.time().length() : 0);
  };
  const Vote& best = *std::ranges::max_element(votes, {}, standing);
  if (must_agree && votes.size() > 1 && std::get<0>(standing(best)) < 2) {
    std::vector<std::string> counts;
    counts.reserve(votes.size());
    for (const Vote& vote : votes)
      counts.push_back(fmt::format("{} on {}", count_text(vote.count()), vote.process->label()));
    return {.unavailable = fmt::format("the ranks do not step together: there are iterations {}{}",
                                       joined(counts, ", "), kCure)};
  }
  Steps steps{*best.found->spans, best.found->loops, best.process, "", best.found->note};
  for (Interval& span : steps.spans) span = best.in_run_time(span);
  return steps;
}

}  // namespace
}  // namespace stepping

Steps::Numbers Steps::within(Interval time) const {
  const auto begin = std::ranges::lower_bound(spans, time.begin_ns, {}, &Interval::begin_ns);
  const auto end = std::ranges::upper_bound(begin, spans.end(), time.end_ns, {}, &Interval::end_ns);
  return {static_cast<size_t>(begin - spans.begin()), static_cast<size_t>(end - spans.begin())};
}

Steps::Numbers Steps::within(Interval time, const StepLoop& loop) const {
  const Numbers all = within(time);
  return {std::clamp(all.begin, loop.first, loop.first + loop.count),
          std::clamp(all.end, loop.first, loop.first + loop.count)};
}

uint64_t Steps::unlisted_ns(size_t first, size_t last) const {
  return process->unlisted_ns(process->from_run_time({spans[first].end_ns, spans[last].begin_ns}));
}

const Steps& find_steps(const ReportContext& context, Progress& progress) {
  if (context.steps) return *context.steps;
  const std::vector<const Process*> processes = stepping::searched_in(context.run);
  Needs needs;
  ask_for_steps(needs, processes, context.step_marker);
  uint64_t bytes = 0;
  for (const Process* process : processes) bytes += process->file_bytes;
  std::vector<ProcessSteps> found;
  progress.begin("finding time steps", bytes);
  reduce_in_order(
      processes.size(),
      [&](size_t i) {
        Profile profile(*processes[i], context.symbols, {});
        const auto sink = kProcessStepsSink.make(profile, context.symbols, needs);
        EventSink* const sinks[] = {sink.get()};
        EventStream(*processes[i], profile.definitions, profile.time, sinks).run(progress);
        return profile.get<ProcessSteps>();
      },
      [&](size_t /*i*/, ProcessSteps own) { found.push_back(std::move(own)); });
  progress.end();
  context.steps = std::make_shared<Steps>(stepping::elect(context, processes, found));
  return *context.steps;
}

StepSearch::StepSearch(const ReportContext& context)
    : context_(context), searched_(stepping::searched_in(context.run)) {
  const auto is_read = [&](const Process* process) { return context.selection.has(*process); };
  if (context.steps || !std::ranges::all_of(searched_, is_read)) searched_.clear();
}

void StepSearch::ask(Needs& needs) const {
  if (!searched_.empty()) ask_for_steps(needs, searched_, context_.step_marker);
}

void StepSearch::add(const Profile& profile) {
  if (is_waiting() && profile.process == searched_[found_.size()]) {
    found_.push_back(profile.get<ProcessSteps>());
    if (!is_waiting())
      context_.steps = std::make_shared<Steps>(stepping::elect(context_, searched_, found_));
  }
  if (context_.steps) found_.clear();
}

const Steps& StepSearch::steps() const {
  Progress silence;
  return find_steps(context_, silence);
}

std::optional<StepRange> StepRange::parse(std::string_view text) {
  const size_t dash = text.find('-');
  const std::optional<uint64_t> first = parse_count(trim(text.substr(0, dash)));
  if (!first) return std::nullopt;
  if (dash == text.npos) return StepRange{*first, *first};
  const std::string_view rest = trim(text.substr(dash + 1));
  if (rest.empty()) return StepRange{*first, std::nullopt};
  const std::optional<uint64_t> last = parse_count(rest);
  return last >= first ? std::optional(StepRange{*first, last}) : std::nullopt;
}

}  // namespace hpcprof::report
