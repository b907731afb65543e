// The findings `slowing_steps` and `slow_steps`. A busy machine changes the steps' lengths too, so
// each needs a function or a kernel whose own work changes with them.
#include <fmt/format.h>

#include <set>

#include "tools/report/domains/steps/work_tree.h"
#include "tools/report/symbols/call_path.h"
#include "tools/report/symbols/names.h"
#include "tools/report/table/finder.h"
#include "tools/report/util/humanize.h"

namespace hpcprof::report {
namespace stepping {
namespace {

// A cause must explain this much of what the steps lose. Under load, the rest is waiting for a
// core.
constexpr double kLeastExplained = 0.2;

// "Steps 70 and 140", or "12 steps (19, 39, 59, 79, ...)".
std::string listed_steps(const std::vector<size_t>& steps) {
  constexpr size_t kListed = 4;
  std::vector<std::string> numbers;
  for (size_t i = 0; i < std::min(steps.size(), kListed); ++i)
    numbers.push_back(std::to_string(steps[i]));
  if (steps.size() == 1) return "Step " + numbers.front();
  if (steps.size() > kListed)
    return fmt::format("{} steps ({}, ...)", count_text(steps.size()), joined(numbers, ", "));
  const std::string last = std::move(numbers.back());
  numbers.pop_back();
  return fmt::format("Steps {} and {}", joined(numbers, ", "), last);
}

class StepFinder : public Finder {
 public:
  explicit StepFinder(const ReportContext& context) : Finder(context), search_(context) {}

  void ask(Needs& needs) const override {
    search_.ask(needs);
    needs.ask<TimedWork>();
  }

  void add(const Profile& profile) override {
    search_.add(profile);
    const bool counts = context_.run.ranks == 0 || profile.process->mpi;
    if (search_.is_waiting()) {
      if (counts && search_.searches(*profile.process))
        held_.push_back({profile.process, profile.definitions, profile.get<TimedWork>()});
      return;
    }
    if (!lengths_) lengths_.emplace(search_.steps(), context_.selection.time);
    for (const Held& held : std::exchange(held_, {}))
      examine(*held.process, held.definitions, held.work);
    if (counts) examine(*profile.process, profile.definitions, profile.get<TimedWork>());
  }

  void find(const Evidence& /*evidence*/, std::vector<Finding>& findings) override {
    if (!lengths_) return;
    add_slowing(findings);
    std::map<Function, std::vector<size_t>> by_function;
    for (const auto& [step, cause] : spikes_) by_function[cause.function].push_back(step);
    for (const auto& [function, steps] : by_function) findings.push_back(slow(function, steps));
  }

  bool changes_kernels() const override { return true; }

  std::string not_examined() const override {
    const auto has_gaps = [](const Process& process) { return !process.unlisted.empty(); };
    if (!lengths_ || search_.steps().spans.empty() || !context_.any_process(has_gaps)) return "";
    return "slow steps outside the listed stretches (raise --max-size)";
  }

 private:
  struct Held {
    const Process* process;
    Definitions definitions;
    TimedWork work;
  };

  void examine(const Process& process, const Definitions& definitions, const TimedWork& work) {
    const Steps& steps = search_.steps();
    if ((!lengths_->grows && lengths_->slow.empty()) || (!process.mpi && &process != steps.process))
      return;
    WorkTree tree(process, definitions, context_.symbols, steps, *lengths_);
    for (const auto& [thread, pieces] : work.by_thread) {
      tree.fill(thread, pieces);
      if (lengths_->grows) {
        const size_t lanes = work.by_thread.size() * std::max<size_t>(context_.run.ranks, 1);
        const std::optional<Cause> cause = tree.grown(lanes);
        if (cause) grown_.compete(*cause);
      }
      tree.find_spikes([&](size_t step, const Cause& cause) {
        if (cause.ns < kLeastExplained * static_cast<double>(lengths_->slow.at(step))) return;
        spikes_[step].compete(cause);
      });
    }
  }

  std::string cause_text(const Cause& cause, bool with_rank) const {
    const bool stands_out = with_rank && context_.run.ranks > 1 && cause.others_ns < cause.ns / 2;
    return named_at(cause.function.name, cause.function.location) +
           (stands_out ? " on " + cause.process->label() : "");
  }

  void add_slowing(std::vector<Finding>& findings) const {
    const double growth_ns = lengths_->growth_ns();
    if (grown_.process == nullptr || growth_ns <= 0 || grown_.ns < kLeastExplained * growth_ns)
      return;
    const Steps::Numbers all = lengths_->main;
    const size_t fifth = all.size() / kFifths;
    const auto text = [](double ns) { return time_text(nearest_whole(ns)); };
    const std::string more =
        lengths_->unlisted > 0
            ? "; this is extrapolated from the listed stretches"
            : fmt::format(", and see what changed with --base-steps {}-{} --steps {}-{}", all.begin,
                          all.begin + fifth - 1, all.end - fifth, all.end - 1);
    Finding finding{
        "slowing_steps",
        fmt::format("Steps slow down from {} in the first fifth of the loop to {} in the last, as "
                    "{} grows from {} to {} a step; look for data that piles up or work that "
                    "gathers on one rank{}.",
                    text(lengths_->mean_ns.front()), text(lengths_->mean_ns.back()),
                    cause_text(grown_, true), text(grown_.first_ns), text(grown_.last_ns), more),
        grown_.function.location, nearest_whole(std::min(growth_ns, grown_.ns))};
    finding.lead = {.function = grown_.function, .moment = search_.steps().spans[all.end - 1]};
    finding.lead.add(*grown_.process);
    findings.push_back(std::move(finding));
  }

  Finding slow(const Function& function, const std::vector<size_t>& numbers) const {
    const std::vector<Interval>& spans = search_.steps().spans;
    uint64_t wall_ns = 0, excess_ns = 0, gain_ns = 0;
    std::set<const Process*> processes;
    for (const size_t step : numbers) {
      add_to(wall_ns, spans[step].length());
      add_to(excess_ns, lengths_->slow.at(step));
      add_to(gain_ns, std::min(lengths_->slow.at(step), nearest_whole(spikes_.at(step).ns)));
      processes.insert(spikes_.at(step).process);
    }
    const size_t worst =
        std::ranges::max(numbers, {}, [&](size_t step) { return spans[step].length(); });
    const size_t count = numbers.size();
    Finding finding{
        "slow_steps",
        fmt::format("{} took {}{}, against {} for {} neighbours, and {} has {} of the difference; "
                    "do that work less often or overlap it with the steps, and look at {} with "
                    "--steps {}.",
                    listed_steps(numbers), time_text(wall_ns / count), count > 1 ? " each" : "",
                    time_text((wall_ns - excess_ns) / count), count > 1 ? "their" : "its",
                    cause_text(spikes_.at(worst), processes.size() == 1),
                    time_text(gain_ns / count), count > 1 ? "the worst" : "it", worst),
        function.location, gain_ns};
    finding.lead = {.function = function, .moment = spans[worst]};
    finding.lead.add(*spikes_.at(worst).process);
    return finding;
  }

  StepSearch search_;
  std::vector<Held> held_;  // Those that came before the steps were known.
  std::optional<Lengths> lengths_;
  Cause grown_;
  std::map<size_t, Cause> spikes_;  // By step.
};

}  // namespace
}  // namespace stepping

std::unique_ptr<Finder> make_step_finder(const ReportContext& context) {
  return std::make_unique<stepping::StepFinder>(context);
}

}  // namespace hpcprof::report
