#include "tools/report/matching/replay/replay.h"

#include <fmt/format.h>

#include "tools/report/matching/replay/simulator.h"
#include "tools/report/util/humanize.h"

namespace hpcprof::report {
namespace replay {
namespace {

// A rank's waits that cannot be replayed may take one of this many parts of the run.
constexpr uint64_t kReplayDoubtParts = 50;

// The replay without a change may be off by one of this many.
constexpr uint64_t kCheckParts = 100;

// What peer 0 tells the others.
struct Plan {
  std::vector<Scenario> scenarios;  // The first changes nothing. There is none if nothing is to do.
  std::vector<Interval> regions;    // By the rank's slot.

  void serialize(auto& archive) { archive(scenarios, regions); }
};

// What peer 0 gets from all.
struct Programs {
  NetworkEvidence network;
  std::map<int32_t, RankProgram> by_rank;
  Parcels instructions, phases;
};

Parcels tie_ranks(Matching& matching, const Plan& plan, NetworkEvidence& network) {
  std::mutex mutex;
  Parcels ties =
      matching.send_to_ranks<Tie>(matching.shards.size(), [&](size_t i, Outbox<Tie>& outbox) {
        const Shard shard{matching.shards[i].front().address};
        TieWriter writer(shard, matching.ranks, plan.regions, outbox);
        NcclMeetings meetings(writer);
        MatchSink& sink =
            shard.kind() == Shard::Kind::kKernels ? static_cast<MatchSink&>(meetings) : writer;
        match_shard(matching.store, matching.shards[i], matching.ranks, matching.clocks, sink);
        const std::lock_guard lock(mutex);
        network.merge(writer.evidence);
      });
  matching.peers.all_reduce(network, [](auto& into, auto&& more) { into.merge(more); });
  return ties;
}

Programs gather_programs(Matching& matching, const Plan& plan, const Speedups& speedups) {
  Programs all;
  const Parcels ties = tie_ranks(matching, plan, all.network);
  const bool has_phases =
      std::ranges::count(plan.scenarios, Scenario::Balance::kPhases, &Scenario::balance) > 0;
  std::vector<std::pair<int32_t, const RankTrace*>> own;
  for (const auto& [rank, trace] : matching.traces) own.emplace_back(rank, &trace);
  std::mutex mutex;
  matching.peers.run_together(matching.store, [&] {
    share_out(own.size(), [&](const NextIndex& next) {
      while (const auto index = next()) {
        const auto [rank, trace] = own[*index];
        const uint32_t slot = matching.ranks.slot_of(static_cast<uint32_t>(rank));
        Outbox<Instruction> instructions(matching.store);
        Outbox<Phase> phases(matching.store);
        RankProgram program = write_programs(
            {*trace, matching.ranks.at(slot), plan.regions[slot], RankWindow::all_of(ties, rank),
             all.network, speedups, matching.symbols, matching.store},
            instructions, has_phases ? &phases : nullptr);
        const Parcels written = instructions.finish(), written_phases = phases.finish();
        const std::lock_guard lock(mutex);
        all.by_rank[rank] = std::move(program);
        std::ranges::copy(written, std::back_inserter(all.instructions));
        std::ranges::copy(written_phases, std::back_inserter(all.phases));
      }
    });
  });
  for (Parcels* parcels : {&all.instructions, &all.phases}) {
    *parcels = matching.peers.deliver(std::move(*parcels), matching.store,
                                      [](uint64_t /*address*/) { return 0; });
  }
  matching.peers.reduce(all.by_rank, [](auto& into, auto&& more) { into.merge(more); });
  return all;
}

// Peer 0's part.
class Replay {
 public:
  Replay(Matching& matching, const Run& run, const Selection& selection)
      : matching_(matching), run_(run), selection_(selection), processes_(matching.ranks.slots()) {
    for (const Process& process : run.processes) {
      const uint32_t slot = matching.ranks.slot_of(static_cast<uint32_t>(matched_rank(process)));
      if (processes_[slot] == nullptr) processes_[slot] = &process;
    }
  }

  std::vector<Prediction> run(std::span<const Scenario> scenarios) {
    std::string why = choose_regions();
    if (why.empty()) {
      plan_.scenarios.emplace_back();
      plan_.scenarios.insert(plan_.scenarios.end(), scenarios.begin(), scenarios.end());
    }
    matching_.peers.broadcast_value(plan_);
    std::vector<Prediction> predictions(scenarios.size(), {.unavailable = why});
    if (!why.empty()) return predictions;

    const Speedups speedups(plan_.scenarios, matching_.symbols);
    const Programs programs = gather_programs(matching_, plan_, speedups);
    std::vector<uint64_t> lengths;
    why = why_not_whole(programs);
    if (why.empty()) why = simulate_all(programs, lengths);
    std::vector<NameUse> uses(speedups.names().size());
    for (const auto& [rank, program] : programs.by_rank) {
      for (size_t i = 0; i < program.uses.size(); ++i) uses[i].merge(program.uses[i]);
    }
    for (size_t i = 0; i < scenarios.size(); ++i) {
      predictions[i] = {base_ns_, why.empty() ? lengths[i + 1] : 0, why};
      speedups.explain(scenarios[i], uses, predictions[i]);
    }
    return predictions;
  }

 private:
  // This and the functions below return why the run cannot be replayed, or nothing.
  std::string choose_regions() {
    const size_t ranks = matching_.ranks.slots() - 1;
    if (ranks < run_.ranks) return "the ranks' MPI calls were not traced";
    if (run_.ranks < static_cast<size_t>(run_.world_size)) {
      return fmt::format("the files of {} are missing",
                         counted(static_cast<size_t>(run_.world_size) - run_.ranks, "rank"));
    }
    if (run_.ranks == 0 && ranks != 1)
      return "several processes work, and without ranks their waits for each other are not known";
    plan_.regions.resize(ranks + 1, {0, 0});
    for (uint32_t slot = 1; slot <= ranks; ++slot) {
      const Process& process = *processes_[slot];
      Interval& region = plan_.regions[slot];
      if (std::string why = choose_region(process, matching_.ranks.at(slot), region); !why.empty())
        return process.label() + " " + why;
      region.end_ns = std::max(region.begin_ns, region.end_ns);
      if (selection_.has(process)) base_ns_ = std::max(base_ns_, region.length());
    }
    return base_ns_ > 0 ? "" : "none of the chosen time lies between MPI_Init and MPI_Finalize";
  }

  std::string choose_region(const Process& process, const RankOutline& rank,
                            Interval& region) const {
    const Interval wanted = process.from_run_time(selection_.time);
    const auto cure = [&](uint64_t time_ns) {
      const uint64_t ms = narrow(process.to_run_time(time_ns)) / kMillisecond;
      return time_ns > rank.region.begin_ns && ms > 0
                 ? fmt::format("; to replay the time before that, give --to {}ms", ms)
                 : "";
    };
    region = wanted.clip(rank.region);
    if (!rank.untraced.empty()) return "cannot be followed: " + rank.untraced;
    if (rank.lost_events) return "lost some of its events";
    if (!rank.no_useful_time.empty()) return rank.no_useful_time;
    if (rank.stops_ns < wanted.end_ns)
      return "or its file stops before the job's end" + cure(rank.stops_ns);
    if (process.facts.windowed) {
      const auto touches = [&](Interval window) { return region.clip(window).length() > 0; };
      if (std::ranges::count_if(process.windows, touches) != 1)
        return "was not recorded in one piece; choose one window with --from and --to";
      region = region.clip(*std::ranges::find_if(process.windows, touches));
    }
    for (const Interval gap : rank.unlisted) {
      if (region.clip(gap).length() > 0)
        return "lists only stretches of the run" +
               cure(std::ranges::min(rank.unlisted, {}, &Interval::begin_ns).begin_ns);
    }
    if (rank.listed_until_ns < region.end_ns)
      return "lacks its later operations" + cure(rank.listed_until_ns);
    if (process.replayed_ns(region) > 0)
      return "ran kernels alone for their counters; record without those";
    return {};
  }

  std::string why_not_whole(const Programs& programs) const {
    for (uint32_t slot = 1; slot < processes_.size(); ++slot) {
      const Process& process = *processes_[slot];
      if (programs.network.has_untimed_calls && process.facts.threshold_ns > 0)
        return "some MPI calls have no times; record without --threshold";
      const RankProgram& program = programs.by_rank.at(matching_.ranks.at(slot).rank);
      using Doubt = std::pair<uint64_t, const char*>;
      for (const auto& [ns, what] :
           {Doubt{program.unexplained_ns, "in calls or kernels whose partners are not known"},
            Doubt{program.unlaunched_ns, "before GPU work whose launches were not recorded"},
            Doubt{program.threads_ns,
                  "on other threads beside its main one, whose waits for each other are not "
                  "recorded"}}) {
        if (ns > base_ns_ / kReplayDoubtParts)
          return fmt::format("{} waited for {} {}", process.label(), time_text(ns), what);
      }
    }
    return {};
  }

  std::string simulate_all(const Programs& programs, std::vector<uint64_t>& lengths) const {
    Simulation simulation{
        plan_.scenarios, {}, programs.instructions, programs.phases, programs.network.fixed_ns()};
    for (uint32_t slot = 1; slot < processes_.size(); ++slot) {
      const RankOutline& rank = matching_.ranks.at(slot);
      simulation.ranks.push_back(
          {&rank, &programs.by_rank.at(rank.rank),
           matching_.clocks.of(rank.rank).run_time(plan_.regions[slot].begin_ns)});
    }
    const std::vector<double> by_rank = simulate(simulation, matching_.store);
    if (by_rank.empty()) {
      return "its dependencies form a cycle, as they may if several threads of a rank communicate";
    }
    // The run gets shorter by as much as its last rank ends sooner.
    const size_t count = plan_.scenarios.size();
    std::vector<double> ends(count, std::numeric_limits<double>::lowest());
    int64_t measured_end = INT64_MIN;
    for (uint32_t slot = 1; slot < processes_.size(); ++slot) {
      if (!selection_.has(*processes_[slot])) continue;
      const HostClock& clock = matching_.clocks.of(matching_.ranks.at(slot).rank);
      measured_end = std::max(measured_end, clock.run_time(plan_.regions[slot].end_ns));
      for (size_t i = 0; i < count; ++i)
        ends[i] = std::max(ends[i], by_rank[(slot - 1) * count + i]);
    }
    for (const double end : ends)
      lengths.push_back(
          nearest_whole(end - static_cast<double>(measured_end) + static_cast<double>(base_ns_)));
    const auto [least_ns, most_ns] = std::minmax(lengths.front(), base_ns_);
    if (most_ns - least_ns <= base_ns_ / kCheckParts) return {};
    return fmt::format(
        "with nothing changed, the replay takes {} and not {}, so its partners or clocks are wrong",
        time_text(lengths.front()), time_text(base_ns_));
  }

  Matching& matching_;
  const Run& run_;
  const Selection& selection_;
  std::vector<const Process*> processes_;  // By the rank's slot.
  Plan plan_;
  uint64_t base_ns_ = 0;
};

uint64_t cpu_ns_of(const Process& process) {
  uint64_t ns = 0;
  for (const auto& [thread, time] : process.thread_times)
    add_to(ns, saturating_add(time.user_ns, time.kernel_ns));
  return ns;
}

}  // namespace
}  // namespace replay

bool is_quick_to_replay(const Run& run) {
  constexpr uint64_t kMostBytes = 2 << 20;
  uint64_t bytes = 0;
  for (const Process& process : run.processes) add_to(bytes, process.file_bytes);
  return bytes <= kMostBytes;
}

std::vector<Prediction> replay_run(Matching& matching, const Run& run, const Selection& selection,
                                   std::span<const Scenario> scenarios) {
  return replay::Replay(matching, run, selection).run(scenarios);
}

void help_replay(Matching& matching) {
  replay::Plan plan;
  matching.peers.broadcast_value(plan);
  if (plan.scenarios.empty()) return;
  replay::gather_programs(matching, plan, replay::Speedups(plan.scenarios, matching.symbols));
}

// A shell or a launcher does next to no work, and is left out.
std::vector<Prediction> replay_alone(const Run& run, const Symbols& symbols,
                                     const Selection& selection,
                                     std::span<const Scenario> scenarios) {
  constexpr uint64_t kLeastPart = 20;
  Peers alone;
  Matching matching(symbols, alone);
  const uint64_t most_ns =
      replay::cpu_ns_of(*std::ranges::max_element(run.processes, {}, replay::cpu_ns_of));
  for (const Process& process : run.processes) {
    if (run.ranks > 1 ||
        (run.ranks == 1 ? !process.mpi : replay::cpu_ns_of(process) < most_ns / kLeastPart)) {
      continue;
    }
    RankTrace& trace = matching.traces[matched_rank(process)];
    trace.process = &process;
    trace.outline = {
        .rank = matched_rank(process),
        .region = process.life,
        .stops_ns = process.is_cut() ? process.life.end_ns : kUnbounded,
        .clock = ClockFacts(process),
        .lost_events = process.damage.missing_chunks + process.damage.unreadable_chunks > 0};
  }
  matching.fit_clocks();
  return replay_run(matching, run, selection, scenarios);
}

}  // namespace hpcprof::report
