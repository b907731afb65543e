#include "tools/report/matching/wait_survey.h"

#include <array>
#include <set>

#include "tools/report/matching/critical_path.h"
#include "tools/report/model/sample_labels.h"
#include "tools/report/symbols/names.h"

namespace hpcprof::report {
namespace {

constexpr ptrdiff_t kMaxWaitingRanks = 64;  // With more, pairs of ranks would be too many rows.

CallLine line_of_call(const RankTrace& trace, const RankTrace::Origin& origin) {
  const RankTrace::Site& site = trace.sites[origin.site];
  const Callers::Known* const callers =
      origin.callers != nullptr ? origin.callers : trace.origins[origin.site].callers;
  return {site.name, site.location->functions.back(), site.location->line,
          callers != nullptr ? callers->via : std::nullopt};
}

// One rank's longest wait for each cause and call, with no search on the path of a wait. Of the
// pairs that share a slot, only that with the longest wait is kept. The first wait often takes up
// the ranks' uneven start, so it counts only if it is longer than all the others together.
class LongestWaitSlots {
 public:
  void add(int32_t cause, size_t call, Interval time) {
    Slot& slot = slots_[(static_cast<size_t>(cause) * 17 + call) % slots_.size()];
    if (slot.first.time.length() == 0) [[unlikely]] {
      slot.first = {{cause, call}, time};
      return;
    }
    slot.later_ns += time.length();
    if (time.length() > slot.later.time.length()) [[unlikely]]
      slot.later = {{cause, call}, time};
  }

  void add_to(Waiting::LongestWaits& waits, int32_t rank, const Process& process) const {
    for (const Slot& slot : slots_) {
      const auto& [key, time] = slot.first.time.length() > slot.later_ns ? slot.first : slot.later;
      if (time.length() == 0) continue;
      const uint64_t begin_ns = narrow(process.to_run_time(time.begin_ns));
      waits[key] = {{begin_ns, begin_ns + time.length()}, rank};
    }
  }

 private:
  struct Kept {
    std::pair<int32_t, size_t> key;
    Interval time{0, 0};
  };
  struct Slot {
    Kept first, later;
    uint64_t later_ns = 0;
  };

  std::array<Slot, 256> slots_;
};

class Surveyor {
 public:
  Surveyor(Matching& matching, std::vector<RankQuery> queries)
      : matching_(matching), queries_(std::move(queries)), gaps_(matching.ranks, matching.clocks) {
    for (const RankQuery& query : queries_) regions_.push_back({query.region, query.process});
    matching.peers.broadcast_value(queries_);
    tells_waiters_apart_ =
        std::ranges::count(queries_, true, &RankQuery::is_selected) <= kMaxWaitingRanks;
    for (const auto& [rank, trace] : matching.traces) own_.push_back(&trace);
    collect_calls();
    collect_replays();
  }

  WaitSurvey run() {
    bool has_gpu = false;
    for (uint32_t slot = 1; slot < matching_.ranks.slots(); ++slot)
      has_gpu |= matching_.ranks.at(slot).has_gpu;
    has_gpu ? ask_and_answer<LaneAsker>() : ask_and_answer<Asker>();
    Peers& peers = matching_.peers;
    peers.reduce(result_.totals, [](auto& into, auto&& more) { into.merge(more); });
    peers.reduce(result_.ranks, [](auto& into, auto&& more) { into.merge(more); });
    return std::move(result_);
  }

 private:
  uint32_t slot_of(const RankTrace& trace) const {
    return matching_.ranks.slot_of(static_cast<uint32_t>(matched_rank(*trace.process)));
  }

  template <class Asking>
  void ask_and_answer() {
    using Record = typename Asking::Record;
    constexpr bool kHasLanes = std::is_same_v<Asking, LaneAsker>;
    const auto gather = [&](const Parcels& parcels) {
      return matching_.peers.deliver(parcels, matching_.store,
                                     [](uint64_t /*address*/) { return 0; });
    };
    AllWaits all{gather(matching_.waits), {}, {}};
    if (kHasLanes) {
      for (const RankTrace* trace : own_)
        all.of_lanes.insert(all.of_lanes.end(), trace->lane_waits.begin(), trace->lane_waits.end());
      all.of_lanes = gather(all.of_lanes);
      all.of_kernels = gather(matching_.nccl_waits);
    }
    const Parcels questions =
        matching_.send_to_ranks<Record>(own_.size() + 1, [&](size_t i, Outbox<Record>& outbox) {
          Asking asker(outbox);
          if (i > 0) return ask_causes(*own_[i - 1], asker);
          if (matching_.peers.rank() != 0) return;
          walk_critical_path(matching_, all, regions_, gaps_, Account::kPath, asker);
        });
    matching_.peers.run_together(matching_.store, [&] {
      share_out(own_.size(), [&](const NextIndex& next) {
        while (const auto index = next()) answer_for(*own_[*index], questions, kHasLanes);
      });
    });
  }

  void collect_calls() {
    Callers all = matching_.callers;
    matching_.peers.all_reduce(all, [](auto& into, auto&& more) { into.add_all(more); });
    matching_.callers.take_all(all);
    matching_.callers.tell_apart(matching_.symbols);
    std::set<CallLine> calls;
    for (const RankTrace* trace : own_) {
      for (const RankTrace::Origin& origin : trace->origins) {
        if (trace->sites[origin.site].communicates) calls.insert(line_of_call(*trace, origin));
      }
    }
    matching_.peers.all_reduce(calls, [](auto& into, auto&& more) { into.merge(more); });
    result_.calls.assign(calls.begin(), calls.end());
  }

  // One rank's replay holds up others through any chain of waits, so no wait counts during any.
  void collect_replays() {
    std::vector<std::pair<int64_t, int64_t>> all;
    for (uint32_t slot = 1; slot < matching_.ranks.slots(); ++slot) {
      const HostClock& clock = matching_.clocks.of(matching_.ranks.at(slot).rank);
      for (const Interval replay : matching_.ranks.at(slot).replays) {
        all.emplace_back(clock.run_time(replay.begin_ns), clock.run_time(replay.end_ns));
      }
    }
    std::ranges::sort(all);
    for (const auto& [begin, end] : all) {
      if (replays_.empty() || begin > replays_.back().second) replays_.emplace_back(begin, end);
      replays_.back().second = std::max(replays_.back().second, end);
    }
  }

  void ask_causes(const RankTrace& trace, auto& asker) {
    const RankQuery& query = queries_[slot_of(trace)];
    if (!query.is_selected) return;
    const int32_t rank = matched_rank(*trace.process);
    std::vector<size_t> calls(trace.origins.size(), kUnbounded);
    std::vector<uint64_t> waited_ns(trace.origins.size());
    WaitSurvey::Totals totals;
    LongestWaitSlots longest;
    Parcels waits;
    for (const Parcels* all : {&matching_.waits, &matching_.nccl_waits})
      std::ranges::copy(RankWindow::all_of(*all, rank), std::back_inserter(waits));
    const auto call_of = [&](uint32_t origin) __attribute__((always_inline)) {
      size_t& call = calls[origin];
      if (call == kUnbounded) [[unlikely]] {
        call = std::ranges::lower_bound(result_.calls, line_of_call(trace, trace.origins[origin])) -
               result_.calls.begin();
      }
      return call;
    };
    const RankOutline* cause = &matching_.ranks.at(slot_of(trace));  // The latest one.
    const auto take = [&](const Wait& wait, Interval own, Weight weight)
        __attribute__((always_inline)) {
      const size_t call = call_of(wait.site);
      if (!wait.has_cause()) {
        return add_to(wait.tie == Wait::Tie::kUnexplained ? totals.unexplained_ns[call]
                                                          : totals.within_error_ns,
                      weight.times(own.length()));
      }
      // The same stretch on the cause's clock. It keeps its length, so that totals stay exact.
      const uint64_t end_ns = std::max(own.end_ns + wait.shift_ns, own.length());
      const Account account{wait.kind, call,
                            tells_waiters_apart_ ? std::optional(rank) : std::nullopt};
      const uint64_t replayed_ns = totals.replayed_ns;
      if (cause->rank != wait.cause) cause = &matching_.ranks[static_cast<uint32_t>(wait.cause)];
      ask_cause(wait, *cause, {end_ns - own.length(), end_ns}, account.number(), weight, totals,
                asker);
      waited_ns[wait.site] += weight.times(own.length() - (totals.replayed_ns - replayed_ns));
      if (totals.replayed_ns == replayed_ns) longest.add(wait.cause, call, own);
    };
    std::optional<WaitWeights> weights;
    if (!gaps_.empty()) {
      weights.emplace(gaps_, trace, query.time, query.region, matching_.store, waits);
      totals.thinning = weights->thinning;
      for (const auto& [site, ns] : weights->unexplained_ns)
        add_to(totals.unexplained_ns[call_of(site)], ns);
    }
    for (ParcelReader<Wait> wait(matching_.store, waits); wait; wait.next()) {
      const Interval own = query.time.clip(wait->span());
      if (own.length() == 0) continue;
      if (weights) [[unlikely]] {
        weights->split(*wait, own,
                       [&](Interval part, Weight weight) { take(*wait, part, weight); });
      } else {
        take(*wait, own, {});
      }
    }
    longest.add_to(totals.longest_waits, rank, *trace.process);
    if (!trace.nccl.kinds.empty()) {
      totals.nccl[rank] = sum_nccl_waits(
          trace.nccl, matching_.store, RankWindow::all_of(matching_.nccl_waits, rank), query.time);
    }
    const bool has_paths = trace.origins.size() > trace.sites.size() + 1;
    for (uint32_t origin = 0; has_paths && origin < waited_ns.size(); ++origin) {
      if (waited_ns[origin] > 0) totals.waited_ns[rank][origin] = waited_ns[origin];
    }
    const std::lock_guard lock(mutex_);
    result_.totals.merge(totals);
  }

  [[gnu::always_inline]] void ask_cause(const Wait& wait, const RankOutline& cause, Interval span,
                                        uint64_t account, Weight weight, WaitSurvey::Totals& totals,
                                        auto& asker) const {
    const auto ask_about = [&](Interval part) __attribute__((always_inline)) {
      if (wait.cause_thread == cause.main_thread || is_stream(wait.cause_thread))
        return asker.ask(cause, wait.cause_thread, part, weight.put_into(account));
      if (part.length() > 0)
        add_to(totals.off_main_ns[{account, wait.cause}], weight.times(part.length()));
    };
    if (!replays_.empty()) {
      const HostClock& clock = matching_.clocks.of(wait.cause);
      auto replay = std::ranges::upper_bound(replays_, clock.run_time(span.begin_ns), {},
                                             &std::pair<int64_t, int64_t>::second);
      for (; replay != replays_.end() && span.length() > 0; ++replay) {
        const Interval ours =
            span.clip({clock.own_time(replay->first), clock.own_time(replay->second)});
        if (ours.begin_ns >= span.end_ns) break;
        ask_about({span.begin_ns, ours.begin_ns});
        add_to(totals.replayed_ns, ours.length());
        span.begin_ns = std::max(ours.begin_ns, ours.end_ns);
      }
    }
    ask_about(span);
  }

  void answer_for(const RankTrace& trace, ParcelSpan questions, bool has_lanes) {
    const RankOutline& outline = matching_.ranks.at(slot_of(trace));
    const Interval region = queries_[slot_of(trace)].region;
    const ParcelSpan own = RankWindow::all_of(questions, outline.rank);
    Answers answers =
        has_lanes ? answer_along_lanes(trace, outline, region, matching_.store, own)
                  : answer(trace, outline, region, matching_.store, {{outline.main_thread, own}});
    if (!gaps_.empty()) apply_weights(answers);
    WaitSurvey::Rank rank{.mpi_ns = answers.mpi_ns,
                          .doubt_ns = answers.doubt_ns,
                          .own_ns = answers.own_ns,
                          .side_wait_ns = answers.side_wait_ns,
                          .stalled_ns = answers.stalled_ns,
                          .without_core_ns = answers.without_core_ns,
                          .stopped_ns = answers.stopped_ns,
                          .stopped_in_mpi_ns = answers.stopped_in_mpi_ns,
                          .beside_kernels_ns = answers.beside_kernels_ns,
                          .exposed_ns = answers.exposed_ns};
    std::map<Label, size_t> indices;
    const auto named = [&](const Answers::ByLabel& times, bool is_wait) {
      WaitSurvey::Rank::Times result;
      for (const auto& [label, ns] : times) {
        if (!is_wait && (label == kReplaying || label == kNotRecorded || label == kSuspended))
          continue;
        const auto [index, is_new] = indices.try_emplace(label, indices.size());
        if (is_new) rank.activities.push_back(activity_of(trace, label, matching_.symbols));
        result.emplace_back(index->second, ns);
      }
      return result;
    };
    rank.in_region = named(answers.in_region, false);
    for (const auto& [account, times] : answers.by_account) {
      rank.by_account[account] = named(times, account != Account::kPath);
      if (account == Account::kPath && times.contains(kReplaying))
        rank.replayed_path_ns = times.at(kReplaying);
    }
    const std::lock_guard lock(mutex_);
    result_.ranks[outline.rank] = std::move(rank);
  }

  Matching& matching_;
  std::vector<RankQuery> queries_;
  const RunGaps gaps_;
  std::vector<PathRegion> regions_;  // Only on peer 0.
  bool tells_waiters_apart_ = true;
  std::vector<const RankTrace*> own_;
  std::vector<std::pair<int64_t, int64_t>> replays_;  // In the run's time: in order, and apart.
  std::mutex mutex_;
  WaitSurvey result_;
};

}  // namespace

Activity activity_of(const RankTrace& trace, Label label, const Symbols& symbols) {
  if (label == kOffCpu) {
    const Process& process = *trace.process;
    const bool sees_kernel = process.samples_kernel();
    return {{process.coverage.off_cpu ? "[no stack]"
             : sees_kernel            ? "[unknown: off CPU]"
                                      : "[unknown: off CPU or in the kernel]",
             "", ""},
            false,
            false};
  }
  if (label == kSuspended) return {{"[suspended]", "", ""}, false, false};
  if (label == kNotSampled && trace.process->imported)
    return {{"[in no range]", "", ""}, false, false};
  if (label == kQueued) return {{"[queued on the GPU]", "", ""}};
  if (label > kOffCpu)
    return {{label == kEnded ? "[process ended]" : "[not sampled]", "", ""}, false, false};
  if (label < kFirstFunction) {
    const RankTrace::Site& site = trace.sites[label];
    return {{site.name, "", site.role == Role::kKernel ? kernel_location(site.name) : ""},
            site.communicates};
  }
  const Function& function = symbols.function(static_cast<FunctionId>(label));
  if (!is_mpi_function(function))
    return {.function = function,
            .is_stalled = label >= kFirstStalled && label < kFirstAwaiting,
            .is_blocked = label >= kFirstStalled};
  return {{function.name.substr(function.name.find('M')), "", ""}, true};
}

void WaitSurvey::Totals::merge(const Totals& more) {
  for (const auto& [call, ns] : more.unexplained_ns) add_to(unexplained_ns[call], ns);
  for (const auto& [key, ns] : more.off_main_ns) add_to(off_main_ns[key], ns);
  waited_ns.insert(more.waited_ns.begin(), more.waited_ns.end());
  nccl.insert(more.nccl.begin(), more.nccl.end());
  for (const auto& [key, wait] : more.longest_waits) longest_waits[key].keep_longer(wait);
  add_to(within_error_ns, more.within_error_ns);
  add_to(replayed_ns, more.replayed_ns);
  thinning.merge(more.thinning);
}

WaitSurvey survey_waits(Matching& matching, std::vector<RankQuery> queries) {
  return Surveyor(matching, std::move(queries)).run();
}

}  // namespace hpcprof::report
