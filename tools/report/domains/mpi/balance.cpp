// The findings `imbalance`, `slow_host` and `late_rank`.
//
// If work could be spread freely, the run would need the mean rank's useful time. The busiest rank
// has more than that, which is imbalance. The critical path has more again if ranks are late in
// turn. So the two gains do not overlap. Time in which a rank sleeps, or is blocked in another way,
// is no work that could be spread: the finding `blocked` has it.
//
// These sums decide whether a run is worth replaying, and are the gains if it cannot be replayed.
#include <fmt/format.h>

#include <functional>
#include <map>

#include "tools/report/domains/cpu/stalls.h"
#include "tools/report/matching/replay/replay.h"
#include "tools/report/table/finder.h"
#include "tools/report/util/humanize.h"

namespace hpcprof::report {
namespace {

using RankTime = Waiting::Rank;

const RankTime& busiest_rank(const Waiting& waiting) {
  return *std::ranges::max_element(waiting.ranks, {}, &RankTime::useful_ns);
}

uint64_t mean_in(const Waiting& waiting, size_t activity) {
  return waiting.activity_ns[activity] / waiting.ranks.size();
}

std::string activity_text(const Activity& activity) {
  const std::string& name = activity.function.name;
  if (name == "[not sampled]") return "in code that was not sampled";
  if (!activity.is_known) return name == "[process ended]" ? "after its end" : "in unknown code";
  return (activity.is_stalled ? "blocked in " : "in ") + named_at(name, activity.function.location);
}

// The ranks with only their work as their useful time. Any rank is stalled for a few moments.
Waiting without_stalls(const Waiting& waiting, const Run& run,
                       const std::map<const Process*, uint64_t>& behind_blocked_ns) {
  constexpr uint64_t kLeastPart = 50;
  Waiting work;
  work.activities = waiting.activities;
  work.ranks = waiting.ranks;
  work.activity_ns = waiting.activity_ns;
  for (RankTime& rank : work.ranks) {
    if (const auto behind = behind_blocked_ns.find(&run.processes[rank.process]);
        behind != behind_blocked_ns.end())
      add_to(rank.stalled_ns, behind->second);
    if (rank.stalled_ns > rank.useful_ns / kLeastPart)
      rank.useful_ns = saturating_sub(rank.useful_ns, rank.stalled_ns);
    std::erase_if(rank.longest, [&](const Waiting::Step& step) {
      // A step that is clearly longer than all of the rank's work was mostly a wait for threads.
      return work.activities[step.activity].is_stalled || step.ns / 2 > rank.useful_ns;
    });
    // Totals of samples also have waits for a core that fell into MPI calls.
    for (Waiting::Step& step : rank.longest) {
      const uint64_t excess_ns = saturating_sub(step.ns, rank.useful_ns);
      step.ns -= excess_ns;
      work.activity_ns[step.activity] = saturating_sub(work.activity_ns[step.activity], excess_ns);
    }
  }
  return work;
}

// Whether most of the busiest rank's lead over the mean comes from waiting longer for a core, or is
// so small beside that wait that chance explains it.
bool is_only_starved(const Waiting& work) {
  if (work.most_useful_ns() - work.mean_useful_ns() < busiest_rank(work).without_core_ns / 3)
    return true;
  const auto on_cpu_ns = [](const RankTime& rank) {
    return static_cast<double>(saturating_sub(rank.useful_ns, rank.without_core_ns));
  };
  double mean_ns = 0;
  for (const RankTime& rank : work.ranks)
    mean_ns += on_cpu_ns(rank) / static_cast<double>(work.ranks.size());
  const double lead =
      static_cast<double>(work.most_useful_ns()) / static_cast<double>(work.mean_useful_ns()) - 1;
  return on_cpu_ns(busiest_rank(work)) / mean_ns - 1 < lead / 2;
}

// Useful time includes waiting for a core, which the verb admits where that is much of it.
const char* worked(const RankTime& rank) {
  constexpr uint64_t kLeastPart = 20;
  return rank.without_core_ns > rank.useful_ns / kLeastPart ? "worked or waited for a core"
                                                            : "worked";
}

// One rank does almost no work, as a master that only hands it out, and the others are even.
std::optional<Finding> find_idle_rank(const Waiting& work, const Run& run) {
  constexpr uint64_t kIdlePart = 20, kEvenPart = 10;
  if (work.ranks.size() < 3) return std::nullopt;
  const RankTime& idle = *std::ranges::min_element(work.ranks, {}, &RankTime::useful_ns);
  uint64_t others_ns = 0;
  for (const RankTime& rank : work.ranks) add_to(others_ns, &rank == &idle ? 0 : rank.useful_ns);
  const uint64_t usual_ns = others_ns / (work.ranks.size() - 1), most_ns = work.most_useful_ns();
  const auto is_even = [&](const RankTime& rank) {
    return &rank == &idle || most_ns - rank.useful_ns <= most_ns / kEvenPart;
  };
  if (idle.useful_ns >= usual_ns / kIdlePart || !std::ranges::all_of(work.ranks, is_even))
    return std::nullopt;
  Finding finding{
      "imbalance",
      fmt::format(
          "Idle rank: rank {} only waits, while the other ranks are even and each {} for about {}; "
          "it could work too, or give up its core to another worker.",
          run.processes[idle.process].mpi->rank, worked(busiest_rank(work)), time_text(usual_ns)),
      "", most_ns - work.mean_useful_ns()};
  finding.lead.add(run.processes[idle.process]);
  return finding;
}

// The call in which most time went into waiting for one rank.
struct WorstWait {
  std::optional<CallLine> call;
  uint64_t ns = 0;
  std::vector<int32_t> ranks;  // None if they are not told apart.
  bool is_all_via = false;     // Nearly all of it was under the call's `via`.
  const char* estimated;

  WorstWait(const Waiting& waiting, int32_t cause) : estimated(waiting.estimated()) {
    std::map<size_t, uint64_t> by_call;
    for (const Waiting::Wait& wait : waiting.waits) {
      if (wait.causing_rank == cause) add_to(by_call[wait.call], wait.ns);
    }
    std::map<CallLine, uint64_t> by_line;
    for (const auto& [index, total_ns] : by_call)
      add_to(by_line[waiting.calls[index].without_via()], total_ns);
    for (const auto& [line, total_ns] : by_line) {
      if (total_ns <= ns) continue;
      call = line;
      ns = total_ns;
    }
    if (ns < waiting.unexplained_ns / 10) call.reset();  // The real wait is probably not this one.
    if (!call) return;
    const CallLine line = *call;
    uint64_t via_ns = 0;
    for (const auto& [index, total_ns] : by_call) {
      const CallLine& one = waiting.calls[index];
      if (!one.via || one.via->function == kUnknownCallers || total_ns <= via_ns ||
          one.without_via() != line)
        continue;
      call = one;
      via_ns = total_ns;
    }
    is_all_via = via_ns >= scaled_by(ns, 9, 10);
    for (const Waiting::Wait& wait : waiting.waits) {
      if (wait.causing_rank == cause && wait.waiting_rank &&
          waiting.calls[wait.call].without_via() == line) {
        ranks.push_back(*wait.waiting_rank);
      }
    }
  }

  bool is_in(const CallLine& other) const {
    return call && other.without_via() == call->without_via();
  }

  std::string text(const Symbols& symbols) const {
    const bool is_one = !ranks.empty() && std::ranges::min(ranks) == std::ranges::max(ranks);
    return fmt::format("{} waited {}{}{} for it in {}",
                       ranks.empty() ? "other ranks" : numbered("rank", ranks), estimated,
                       time_text(ns), is_one ? "" : " in all",
                       call_text(*call, symbols, is_all_via ? " under " : ", above all under "));
  }
};

// Several ranks of one host are slow by about the same factor, in all that they do, and the rest
// are not. More work of one kind, or on some of its ranks, is imbalance instead.
std::optional<Finding> find_slow_host(const Waiting& waiting, const Run& run) {
  const std::string& host = run.processes[busiest_rank(waiting).process].facts.host;
  std::vector<int32_t> ranks;
  std::vector<uint64_t> own, others;
  std::map<size_t, uint64_t> own_in;
  uint64_t own_ns = 0, others_ns = 0;
  for (const RankTime& rank : waiting.ranks) {
    const bool is_own = run.processes[rank.process].facts.host == host;
    (is_own ? own : others).push_back(rank.useful_ns);
    add_to(is_own ? own_ns : others_ns, rank.useful_ns);
    if (!is_own) continue;
    ranks.push_back(run.processes[rank.process].mpi->rank);
    for (const Waiting::Step& step : rank.longest) add_to(own_in[step.activity], step.ns);
  }
  if (own.size() < 2 || own.size() > others.size()) return std::nullopt;
  std::ranges::sort(own);
  std::ranges::sort(others);
  const auto exceeds = [](double a, double factor, double b) { return a > factor * b; };
  const auto real = [](uint64_t number) { return static_cast<double>(number); };
  if (exceeds(real(own.back()), 1.1, real(own.front())) ||
      !exceeds(real(own.front()), 1.1, real(others[others.size() * 3 / 4]))) {
    return std::nullopt;
  }
  for (const auto& [activity, ns] : own_in) {
    const double share = real(ns) / real(own_ns);
    const double usual = real(saturating_sub(waiting.activity_ns[activity], ns)) /
                         real(std::max<uint64_t>(others_ns, 1));
    if (share > 0.1 && (exceeds(share, 1.15, usual) || exceeds(usual, 1.15, share)))
      return std::nullopt;
  }
  const uint64_t mean_ns = own_ns / own.size(), usual_ns = others_ns / others.size();
  Finding finding{"slow_host",
                  fmt::format("Host {} looks slow: its {} each {} for about {}, against {} on "
                              "other hosts, and in the same functions; unless they have more work, "
                              "run without that host.",
                              host, numbered("rank", ranks), worked(busiest_rank(waiting)),
                              time_text(mean_ns), time_text(usual_ns)),
                  "", saturating_sub(mean_ns, usual_ns)};
  finding.lead.ranks = ranks;
  return finding;
}

// Every rank does the mean work. If only a host is slow, its ranks become as fast as the others.
Scenario cure_of(const Finding& finding, const Waiting& work, const Run& run) {
  const std::string& host = run.processes[busiest_rank(work).process].facts.host;
  const uint64_t mean_ns = work.mean_useful_ns();
  Scenario cure;
  for (const RankTime& rank : work.ranks) {
    const Process& process = run.processes[rank.process];
    if (finding.kind != "slow_host") {
      cure.work[process.mpi->rank] = {rank.useful_ns, mean_ns};
    } else if (process.facts.host == host) {
      cure.work[process.mpi->rank] = {rank.useful_ns,
                                      saturating_sub(rank.useful_ns, finding.gain_ns)};
    }
  }
  return cure;
}

class ImbalanceFinder : public Finder {
 public:
  using Finder::Finder;

  bool changes_kernels() const override { return true; }

  void ask(Needs& needs) const override { needs.ask<Stalls>(); }

  void add(const Profile& profile) override {
    behind_blocked_ns_[profile.process] = profile.get<Stalls>().behind_blocked_ns;
    running_ns_[profile.process] = profile.get<Stalls>().running_ns;
  }

  void find(const Evidence& evidence, std::vector<Finding>& findings) override {
    if (!evidence.has_useful_time()) return;
    const Waiting waiting = without_stalls(evidence.waiting, context_.run, behind_blocked_ns_);
    if (is_only_starved(waiting) || is_only_unevenly_sampled(waiting)) return;
    describe(evidence, waiting, findings);
    Finding& finding = findings.back();
    if (finding.gain_ns < evidence.least_gain_ns) return;
    evidence.predictor->expect({.has_ideal_network = true});  // For `late_rank`.
    const Prediction cured = evidence.predictor->predict(cure_of(finding, waiting, context_.run));
    if (cured.unavailable.empty()) finding.gain_ns = cured.gain_ns();
  }

 private:
  // Many short pauses get few samples, so ranks that pause alike may seem to differ. If pauses are
  // as long as the busiest rank's lead, its time on a CPU must show some of that lead too.
  bool is_only_unevenly_sampled(const Waiting& work) const {
    constexpr uint64_t kLeastPart = 4;
    const uint64_t lead_ns = work.most_useful_ns() - work.mean_useful_ns();
    if (context_.has_gpu() ||
        std::ranges::max_element(work.ranks, {}, &RankTime::stalled_ns)->stalled_ns < lead_ns)
      return false;
    const auto running_ns = [&](const RankTime& rank) -> uint64_t {
      const auto found = running_ns_.find(&context_.run.processes[rank.process]);
      return found != running_ns_.end() ? found->second : 0;
    };
    uint64_t all_ns = 0;
    for (const RankTime& rank : work.ranks) add_to(all_ns, running_ns(rank));
    return saturating_sub(running_ns(busiest_rank(work)), all_ns / work.ranks.size()) <
           lead_ns / kLeastPart;
  }

  // Adds one finding.
  void describe(const Evidence& evidence, const Waiting& waiting,
                std::vector<Finding>& findings) const {
    if (auto idle_rank = find_idle_rank(waiting, context_.run))
      return findings.push_back(*std::move(idle_rank));
    if (auto slow_host = find_slow_host(waiting, context_.run))
      return findings.push_back(*std::move(slow_host));

    const RankTime& busiest = busiest_rank(waiting);
    const int32_t rank = context_.run.processes[busiest.process].mpi->rank;
    const uint64_t mean_ns = waiting.mean_useful_ns();
    Finding finding{"imbalance",
                    fmt::format("Load imbalance: rank {} {} for {} against a mean of {}", rank,
                                worked(busiest), time_text(busiest.useful_ns), time_text(mean_ns)),
                    "", busiest.useful_ns - mean_ns};
    const auto excess = [&](const Waiting::Step& step) {
      // A function that has nearly as much says more than time without a stack does.
      const bool has_no_stack = waiting.activities[step.activity].function.name == "[no stack]";
      return saturating_sub(step.ns, mean_in(waiting, step.activity)) / (has_no_stack ? 3 : 1);
    };
    const auto worst = std::ranges::max_element(busiest.longest, {}, excess);
    std::string cure = "spread that work evenly";
    // The main thread's functions explain nothing if other threads did the work.
    constexpr uint64_t kLeastPart = 100;
    if (worst != busiest.longest.end() && excess(*worst) > finding.gain_ns / kLeastPart) {
      const Activity& activity = waiting.activities[worst->activity];
      finding.message +=
          fmt::format(", above all {} ({} against {})", activity_text(activity),
                      time_text(worst->ns), time_text(mean_in(waiting, worst->activity)));
      finding.location = activity.function.location;
      if (activity.is_known) finding.lead.function = activity.function;
      if (activity.function.name.starts_with("[unknown")) {
        cure =
            "this profile has no stacks for that time, which may be sleep or I/O, so record again";
      }
    }
    const WorstWait wait(evidence.waiting, rank);
    finding.lead.blame(rank, evidence.waiting, std::bind_front(&WorstWait::is_in, &wait));
    if (wait.call) {
      finding.message += ", and " + wait.text(context_.symbols);
      if (finding.location.empty()) finding.location = wait.call->line;
    }
    finding.message += "; " + cure + ".";
    findings.push_back(std::move(finding));
  }

  std::map<const Process*, uint64_t> behind_blocked_ns_, running_ns_;
};

class LateRankFinder : public Finder {
 public:
  using Finder::Finder;

  void find(const Evidence& evidence, std::vector<Finding>& findings) override {
    if (!evidence.has_useful_time()) return;
    const Waiting& waiting = evidence.waiting;
    std::map<size_t, uint64_t> on_path;
    uint64_t path_ns = 0;
    for (const Waiting::Step& step : waiting.path) {
      if (waiting.activities[step.activity].is_mpi) continue;
      add_to(on_path[step.activity], step.ns);
      add_to(path_ns, step.ns);
    }
    const RankTime& busiest = busiest_rank(waiting);
    // The path does not tell useful time from the rest of a main thread's time outside MPI.
    uint64_t longest_ns = 0;
    for (const RankTime& rank : waiting.ranks) {
      longest_ns = std::max(longest_ns, saturating_add(saturating_add(rank.useful_ns, rank.own_ns),
                                                       rank.side_wait_ns));
    }
    uint64_t gain_ns = saturating_sub(path_ns, longest_ns);
    // Where the path has gaps, it is held against the ranks' time in the same stretches.
    if (waiting.thinning.since_ns > 0) {
      gain_ns = std::min(saturating_sub(path_ns, waiting.thinning.outside_mpi_ns),
                         saturating_sub(waiting.runtime_ns, longest_ns));
    }
    if (gain_ns < evidence.least_gain_ns) return;
    // What an ideal network leaves of the run, beyond the longest useful time, is serialisation.
    // The measured path gives a lower bound of that, which is good enough to spare a long replay.
    if (is_quick_to_replay(context_.run)) {
      const Prediction ideal = evidence.predictor->predict({.has_ideal_network = true});
      if (ideal.unavailable.empty())
        gain_ns =
            saturating_sub(waiting.runtime_ns, saturating_add(ideal.gain_ns(), busiest.useful_ns));
    }

    // Where imbalance is the greater trouble, what it puts on the path is not the late work.
    std::map<size_t, uint64_t> expected;
    for (const auto& [activity, ns] : on_path) expected[activity] = mean_in(waiting, activity);
    if (busiest.useful_ns - waiting.mean_useful_ns() > gain_ns) {
      for (const Waiting::Step& step : busiest.longest) {
        expected[step.activity] = std::max(expected[step.activity], step.ns);
      }
    }
    const size_t activity = std::ranges::max_element(on_path, {}, [&](const auto& entry) {
                              return WideTime{entry.second} - expected[entry.first];
                            })->first;
    const Waiting::Step& late = *std::ranges::max_element(
        waiting.path, {},
        [&](const Waiting::Step& s) { return s.activity == activity ? s.ns : 0; });
    const WorstWait wait(waiting, late.rank);
    if (!wait.call) return;
    const std::string& location = waiting.activities[activity].function.location;
    findings.push_back(
        {"late_rank",
         fmt::format(
             "Ranks are late in turn, above all rank {}: it held up the run for {}{} {}, and "
             "{}; let the ranks work at the same time, or even out each step.",
             late.rank, waiting.estimated(), time_text(late.ns),
             activity_text(waiting.activities[activity]), wait.text(context_.symbols)),
         location.empty() ? std::string(wait.call->line) : location, gain_ns});
    Lead& lead = findings.back().lead;
    if (waiting.activities[activity].is_known)
      lead.function = waiting.activities[activity].function;
    lead.blame(late.rank, waiting, std::bind_front(&WorstWait::is_in, &wait));
  }
};

}  // namespace

std::unique_ptr<Finder> make_imbalance_finder(const ReportContext& context) {
  return std::make_unique<ImbalanceFinder>(context);
}

std::unique_ptr<Finder> make_late_rank_finder(const ReportContext& context) {
  return std::make_unique<LateRankFinder>(context);
}

}  // namespace hpcprof::report
