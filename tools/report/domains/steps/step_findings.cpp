// The findings `slowing_steps` and `slow_steps`. A busy machine changes the steps' lengths too, so
// each needs a function or a kernel whose own work changes with them.
#include <fmt/format.h>

#include <numeric>

#include "tools/report/domains/steps/steps.h"
#include "tools/report/domains/steps/timed_work.h"
#include "tools/report/model/sample_labels.h"
#include "tools/report/symbols/call_path.h"
#include "tools/report/symbols/names.h"
#include "tools/report/table/finder.h"
#include "tools/report/util/humanize.h"

namespace hpcprof::report {
namespace stepping {
namespace {

constexpr size_t kFifths = 5;
using Fifths = std::array<double, kFifths>;

// A cause must explain this much of what the steps lose. Under load, the rest is waiting for a
// core.
constexpr double kLeastExplained = 0.2;

// A callee is named in its caller's place if it has this much of the caller's change.
constexpr double kMostOfIt = 0.7;

// Every machine has shorter hiccups.
constexpr uint64_t kLeastSlowNs = 200'000;

// The selected steps, by their lengths alone.
struct Lengths {
  static constexpr int8_t kOther = -1, kSlow = -2;

  Lengths(const Steps& steps, Interval time) : classes(steps.spans.size(), kOther) {
    uint64_t most_ns = 0;
    for (const StepLoop& loop : steps.loops) {
      const Steps::Numbers numbers = steps.within(time, loop);
      if (numbers.size() == 0) continue;
      mark_slow(steps, numbers, loop);
      const uint64_t ns = steps.spans[numbers.end - 1].end_ns - steps.spans[numbers.begin].begin_ns;
      count += numbers.size();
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

  // About how many steps lie between a step and the listed one before it.
  static size_t unlisted_before(const Steps& steps, size_t step) {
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

  // The steps of a fifth, listed or not.
  double steps_in(size_t fifth) const {
    return unlisted == 0 ? counts[fifth] : static_cast<double>(main.size() + unlisted) / kFifths;
  }

  // Against their neighbours, since all steps may grow. A loop's first step pays for warming up.
  void mark_slow(const Steps& steps, Steps::Numbers numbers, const StepLoop& loop) {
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

  // How much longer the main loop took than at the pace of its first fifth.
  double growth_ns() const {
    double ns = 0;
    for (size_t k = 0; k < kFifths; ++k) ns += (mean_ns[k] - mean_ns.front()) * steps_in(k);
    return ns;
  }

  // A neighbour on the machine that starts work slows the steps all at once.
  bool grows_gradually() const {
    const double rise = mean_ns.back() - mean_ns.front();
    return std::ranges::count_if(std::array{1, 2, 3, 4}, [&](size_t k) {
             return mean_ns[k] - mean_ns[k - 1] >= rise / 10;
           }) >= 3;
  }

  std::vector<int8_t> classes;      // By step: its fifth of the main loop, or one of the above.
  std::map<size_t, uint64_t> slow;  // By step: its time beyond its neighbours'.
  Steps::Numbers main;              // Those of the longest loop.
  size_t count = 0;
  size_t unlisted = 0;  // An estimate of the steps that `main` lacks.
  Fifths counts{}, mean_ns{};
  bool grows = false;
};

struct Cause {
  Function function;
  const Process* process = nullptr;
  double ns = 0;
  double first_ns = 0, last_ns = 0;  // Of one that grows: in a step of the first and last fifths.
  double others_ns = 0;              // The most that another process has.

  void compete(const Cause& other) {
    const double second_ns = other.process != process ? std::min(ns, other.ns) : 0;
    const double most_ns = std::max(others_ns, second_ns);
    if (other.ns > ns) *this = other;
    others_ns = most_ns;
  }
};

// One thread's work, or the kernels, as a call tree with each node's time by class of step.
class WorkTree {
 public:
  WorkTree(const Process& process, const Definitions& definitions, const Symbols& symbols)
      : process_(process),
        definitions_(definitions),
        symbols_(symbols),
        stacks_(definitions, symbols),
        labels_(definitions, symbols) {}

  void fill(uint32_t thread, const std::vector<TimedWork::Piece>& pieces, const Steps& steps,
            const Lengths& lengths) {
    is_gpu_ = thread == format::kNoThread;
    sums_.clear();
    slow_.clear();
    usual_steps_ = static_cast<double>(lengths.count - lengths.slow.size());
    for (const TimedWork::Piece& piece : pieces) {
      const uint64_t time_ns = narrow(process_.to_run_time(piece.time_ns));
      const auto span = std::ranges::upper_bound(steps.spans, time_ns, {}, &Interval::end_ns);
      if (span == steps.spans.end() || time_ns < span->begin_ns || is_waiting(piece)) continue;
      const auto step = static_cast<size_t>(span - steps.spans.begin());
      const int8_t kind = lengths.classes[step];
      const auto ns = static_cast<double>(piece.ns);
      const uint32_t node = is_gpu_ ? piece.what : stacks_.node_of(piece.what);
      Sums& sums = sums_[node];
      if (kind == Lengths::kSlow) {
        slow_[step][node].add({ns, piece.is_on_cpu != 0 ? ns : 0, piece.is_on_cpu != 0 ? 0 : ns});
        ++sums.slow_pieces;
        continue;
      }
      sums.usual_ns += ns;
      ++sums.usual_pieces;
      if (kind < 0) continue;
      sums.ns[static_cast<size_t>(kind)] += ns;
      sums.squares += ns * ns;
    }
    add_to_callers(sums_);
    for (auto& [step, parts] : slow_) add_to_callers(parts);
  }

  // `lanes` is the number of threads in which chance could show a trend.
  std::optional<Cause> grown(const Lengths& lengths, size_t lanes) const {
    const double deviations = std::sqrt(9 + 2 * std::log(static_cast<double>(lanes)));
    double steps = 0;
    for (size_t k = 0; k < kFifths; ++k) steps += lengths.steps_in(k);
    std::map<uint32_t, double> growth;
    for (const auto& [node, sums] : sums_) {
      const Line line = line_of(sums, lengths);
      // Samples err as a count does, and the slope's weights have a mean square of 2.
      const double error = lengths.unlisted > 0
                               ? uneven_error(sums, lengths)
                               : std::sqrt(2 * sums.squares) * kFifths / steps / 10;
      const double times = lengths.grows_gradually() ? 1.25 : 2.5;
      if (line.slope > 0 && (is_gpu_ || line.slope >= deviations * error) &&
          line.at(kFifths - 1) >= times * line.at(0))
        growth[node] = (line.mean - line.at(0)) * steps;
    }
    const std::optional<uint32_t> node = most_telling(growth);
    if (!node) return std::nullopt;
    const Fifths& ns = sums_.at(*node).ns;
    return Cause{function_of(*node), &process_, growth[*node], ns.front() / lengths.counts.front(),
                 ns.back() / lengths.counts.back()};
  }

  // Calls `take` with each slow step in which some function worked much longer than it usually
  // does.
  void find_spikes(const auto& take) const {
    constexpr double kUsualTimes = 1.5, kManyPieces = 10;
    double usual_pieces = 0;
    for (const auto& [node, sums] : sums_) usual_pieces = std::max(usual_pieces, sums.usual_pieces);
    for (const auto& [step, parts] : slow_) {
      std::map<uint32_t, double> excess;
      for (const auto& [node, part] : parts) {
        const Sums& sums = sums_.at(node);
        const double usual_ns = sums.usual_ns / usual_steps_;
        // A thread is preempted at the very ticks that sample it, so one sample proves nothing,
        // unless its function runs in no other steps.
        const bool is_rare = sums.slow_pieces >= kManyPieces && usual_pieces >= kManyPieces &&
                             sums.usual_pieces * kManyPieces <= sums.slow_pieces &&
                             sums.usual_pieces * kManyPieces <= usual_pieces;
        const double doubt_ns = is_gpu_ || is_rare ? 0 : doubt_in(part, sums);
        if (part.ns > kUsualTimes * usual_ns + doubt_ns) excess[node] = part.ns - usual_ns;
      }
      if (const std::optional<uint32_t> node = most_telling(excess))
        take(step, Cause{function_of(*node), &process_, excess[*node]});
    }
  }

 private:
  struct Sums {
    Fifths ns{};
    double squares = 0;
    double usual_ns = 0, usual_pieces = 0, slow_pieces = 0;

    void add(const Sums& more) {
      for (size_t k = 0; k < kFifths; ++k) ns[k] += more.ns[k];
      squares += more.squares;
      usual_ns += more.usual_ns;
      usual_pieces += more.usual_pieces;
      slow_pieces += more.slow_pieces;
    }
  };

  // A node's time in one slow step.
  struct Part {
    double ns = 0, longest_tick_ns = 0, longest_block_ns = 0;

    void add(const Part& more) {
      ns += more.ns;
      longest_tick_ns = std::max(longest_tick_ns, more.longest_tick_ns);
      longest_block_ns = std::max(longest_block_ns, more.longest_block_ns);
    }
  };

  // A virtual machine that was stopped leaves one tick for many periods. One sample of a function
  // that blocks in other steps too may stand for the blocks of many.
  double doubt_in(const Part& part, const Sums& sums) const {
    constexpr double kMostPeriods = 20;
    const auto period_ns = static_cast<double>(process_.facts.period_ns);
    return period_ns + part.longest_tick_ns +
           (sums.usual_pieces > 0 ? std::min(part.longest_block_ns, kMostPeriods * period_ns) : 0);
  }

  // A node's time in a step, by least squares over the fifths.
  struct Line {
    double mean = 0, slope = 0;
    double at(size_t fifth) const {
      return std::max(mean + slope * (static_cast<double>(fifth) - 2), 0.0);
    }
  };

  static Line line_of(const Sums& sums, const Lengths& lengths) {
    Line line;
    for (size_t k = 0; k < kFifths; ++k) {
      const double ns = sums.ns[k] / lengths.counts[k];
      line.mean += ns / kFifths;
      line.slope += ns * (static_cast<double>(k) - 2) / 10;
    }
    return line;
  }

  // The standard error of that slope, where the fifths have very different numbers of steps.
  static double uneven_error(const Sums& sums, const Lengths& lengths) {
    const double sample_ns =
        sums.squares / std::max(std::accumulate(sums.ns.begin(), sums.ns.end(), 0.0), 1.0);
    double variance = 0;
    for (size_t k = 0; k < kFifths; ++k) {
      const double weight = (static_cast<double>(k) - 2) / 10 / lengths.counts[k];
      variance += weight * weight * sums.ns[k] * sample_ns;
    }
    return std::sqrt(variance);
  }

  // For another rank, thread or GPU, whose own work is then the cause.
  bool is_waiting(const TimedWork::Piece& piece) {
    if (is_gpu_) return false;
    const SampleLabel label = labels_.of(piece.what);
    return label.is_own ||
           (label.is_in_library_wait() &&
            symbols_.function(label.function).name.find("MPI_File_") == std::string::npos);
  }

  // A caller's number is below its callees'.
  template <class Value>
  void add_to_callers(std::map<uint32_t, Value>& by_node) const {
    for (auto entry = by_node.end(); !is_gpu_ && entry != by_node.begin();) {
      --entry;
      if (const uint32_t parent = stacks_.nodes()[entry->first].parent)
        by_node[parent].add(entry->second);
    }
  }

  Function function_of(uint32_t node) const {
    if (!is_gpu_) return symbols_.function(stacks_.nodes()[node].function);
    const std::string name = kernel_name(definitions_.sites.at(node).name);
    return {name, "", kernel_location(name)};
  }

  // The innermost of the program's functions that has most of the largest change, and a name if
  // one does.
  std::optional<uint32_t> most_telling(const std::map<uint32_t, double>& changes) const {
    double most = 0;
    for (const auto& [node, ns] : changes) most = std::max(most, ns);
    std::optional<uint32_t> best;
    std::tuple<bool, uint32_t, double> best_rank;
    for (const auto& [node, ns] : changes) {
      std::tuple<bool, uint32_t, double> rank{true, 0, ns};
      if (!is_gpu_) {
        const StackNode& known = stacks_.nodes()[node];
        const Function& function = symbols_.function(known.function);
        if (is_runtime_function(known.function, symbols_) || function.name == "_start" ||
            is_inside_mpi(node))
          continue;
        rank = {!function.is_nameless(), known.depth, ns};
      }
      if (ns >= kMostOfIt * most && (!best || rank > best_rank))
        std::tie(best, best_rank) = std::pair(node, rank);
    }
    return best;
  }

  bool is_inside_mpi(uint32_t node) const {
    for (; node != 0; node = stacks_.nodes()[node].parent) {
      if (symbols_.function(stacks_.nodes()[node].function).is_mpi()) return true;
    }
    return false;
  }

  const Process& process_;
  const Definitions& definitions_;
  const Symbols& symbols_;
  StackTree stacks_;
  SampleLabels labels_;
  bool is_gpu_ = false;
  double usual_steps_ = 1;
  std::map<uint32_t, Sums> sums_;                    // By node.
  std::map<size_t, std::map<uint32_t, Part>> slow_;  // By step and node.
};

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
    if (!lengths_ || search_.steps().spans.empty() || search_.steps().process->unlisted.empty())
      return "";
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
    WorkTree tree(process, definitions, context_.symbols);
    for (const auto& [thread, pieces] : work.by_thread) {
      tree.fill(thread, pieces, steps, *lengths_);
      if (lengths_->grows) {
        const size_t lanes = work.by_thread.size() * std::max<size_t>(context_.run.ranks, 1);
        const std::optional<Cause> cause = tree.grown(*lengths_, lanes);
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
