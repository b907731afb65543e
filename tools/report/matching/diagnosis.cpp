#include "tools/report/matching/diagnosis.h"

#include <fmt/format.h>

#include "tools/report/matching/wait_survey.h"
#include "tools/report/util/humanize.h"

namespace hpcprof::report {
namespace {

constexpr size_t kLongestActivities = 32;  // Kept for each rank.

class Diagnoser {
 public:
  Diagnoser(Matching& matching, const Run& run, const Selection& selection)
      : matching_(matching), run_(run), queries_(matching.ranks.slots()) {
    // The ranks can be compared only until the first of them dies, or its file stops.
    Interval comparable = selection.time;
    for (size_t i = 0; i < run.processes.size(); ++i) {
      const Process& process = run.processes[i];
      if (!is_matched(process) || slot_of(process) == 0 || (run.ranks > 0 && !process.mpi))
        continue;
      processes_.push_back(i);
      const uint64_t end_ns = matching.ranks.at(slot_of(process)).stops_ns;
      if (end_ns == kUnbounded) continue;
      comparable.end_ns = std::min(comparable.end_ns, narrow(process.to_run_time(end_ns)));
    }
    for (const size_t i : processes_) {
      const Process& process = run.processes[i];
      queries_[slot_of(process)] = {
          selection.has(process), process.from_run_time(selection.time),
          process.from_run_time(comparable).clip(matching.ranks.at(slot_of(process)).region),
          &process};
    }
  }

  Waiting run() {
    WaitSurvey survey = survey_waits(matching_, queries_);
    result_.calls = std::move(survey.calls);
    result_.longest_waits = std::move(survey.totals.longest_waits);
    for (const size_t i : processes_) add_rank(i, survey.ranks[matched_rank(run_.processes[i])]);
    for (const auto& [key, ns] : survey.totals.off_main_ns)
      add_wait(key.first, key.second, std::nullopt, ns);
    for (Waiting::Rank& rank : result_.ranks) {
      rank.waited_ns = std::move(survey.totals.waited_ns[run_.processes[rank.process].mpi->rank]);
    }
    for (const auto& [rank, sums] : survey.totals.nccl)
      result_.nccl.insert(result_.nccl.end(), sums.begin(), sums.end());
    set_nccl_apart(survey.totals);
    if (run_.ranks > 0 && !processes_.empty()) finish_times();
    result_.thinning = survey.totals.thinning;
    note_thinning();
    note_what_is_missing(survey.totals);
    note_what_is_left_out(survey.totals);
    return std::move(result_);
  }

 private:
  uint32_t slot_of(const Process& process) const {
    return matching_.ranks.slot_of(static_cast<uint32_t>(matched_rank(process)));
  }

  // By index into the result's activities. Several of a rank's may be one of those.
  std::map<size_t, uint64_t> merged(const WaitSurvey::Rank& rank,
                                    const WaitSurvey::Rank::Times& times) {
    std::map<size_t, uint64_t> result;
    for (const auto& [own, ns] : times) {
      const Activity& activity = rank.activities[own];
      const auto [index, is_new] = activities_.try_emplace(
          {activity.function, activity.is_stalled, activity.is_blocked}, activities_.size());
      if (is_new) {
        result_.activities.push_back(activity);
        result_.activity_ns.push_back(0);
      }
      add_to(result[index->second], ns);
    }
    return result;
  }

  void add_wait(uint64_t number, int32_t cause, std::optional<size_t> activity, uint64_t ns) {
    const Account account = Account::of(number);
    result_.waits.push_back({account.kind, account.call, account.waiter, cause, activity, ns});
  }

  void add_rank(size_t index, const WaitSurvey::Rank& answers) {
    const Process& process = run_.processes[index];
    const int32_t number = matched_rank(process);
    const RankQuery& query = queries_[slot_of(process)];
    const std::map<size_t, uint64_t> in_region = merged(answers, answers.in_region);
    add_to(replayed_path_ns_, answers.replayed_path_ns);
    for (const auto& [account, times] : answers.by_account) {
      for (const auto& [activity, ns] : merged(answers, times)) {
        if (account != Account::kPath) {
          add_wait(account, number, activity, ns);
        } else if (query.is_selected) {
          result_.path.push_back({number, activity, ns});
        }
      }
    }
    if (!query.is_selected || !process.mpi) return;
    const uint64_t recorded_ns =
        saturating_sub(process.recorded_ns(query.region), answers.stopped_ns);
    Waiting::Rank rank{.process = index,
                       .useful_ns = saturating_add(recorded_ns, answers.beside_kernels_ns),
                       .side_wait_ns = answers.side_wait_ns,
                       .own_ns = answers.own_ns,
                       .stalled_ns = saturating_sub(answers.stalled_ns, answers.side_wait_ns),
                       .without_core_ns = answers.without_core_ns,
                       .region = query.region};
    for (const uint64_t ns : {answers.mpi_ns, answers.own_ns, answers.side_wait_ns,
                              answers.exposed_ns, process.replayed_ns(query.region)}) {
      rank.useful_ns = saturating_sub(rank.useful_ns, ns);
    }
    rank.useful_ns = std::min(rank.useful_ns, recorded_ns);
    for (const auto& [activity, ns] : in_region) {
      add_to(result_.activity_ns[activity], ns);
      if (!result_.activities[activity].is_mpi) rank.longest.push_back({number, activity, ns});
    }
    std::ranges::stable_sort(rank.longest, std::greater(), &Waiting::Step::ns);
    rank.longest.resize(std::min(rank.longest.size(), kLongestActivities));
    rank.longest.shrink_to_fit();
    result_.ranks.push_back(std::move(rank));

    longest_ns_ = std::max(longest_ns_, saturating_sub(recorded_ns, answers.stopped_in_mpi_ns));
    doubt_ns_ = std::max(doubt_ns_, answers.doubt_ns);
    if (matching_.ranks.at(slot_of(process)).lost_events && result_.no_useful_time.empty()) {
      result_.no_useful_time =
          process.label() +
          (has_traced_mpi(process) ? " lost some of its MPI calls" : " lost some of its events");
    }
    if (const std::string& why = matching_.ranks.at(slot_of(process)).no_useful_time;
        !why.empty() && result_.no_useful_time.empty()) {
      result_.no_useful_time = process.label() + " " + why;
    }
    if (process.is_cut() && query.region.length() == 0) {
      result_.no_useful_time =
          "the file of " + process.label() + " stops before anything can be compared";
    }
  }

  void finish_times() {
    result_.runtime_ns =
        std::max(saturating_sub(longest_ns_, replayed_path_ns_), result_.most_useful_ns());
    if (result_.runtime_ns == 0) {
      result_.no_useful_time = "no time between MPI_Init and MPI_Finalize is in this report";
    } else if (doubt_ns_ > result_.runtime_ns / 100) {
      result_.no_useful_time =
          "too many MPI calls are known only as totals that cross --from, --to or the place where "
          "a file stops; widen the interval, or record without --threshold";
    }
  }

  void set_nccl_apart(WaitSurvey::Totals& totals) {
    std::erase_if(totals.unexplained_ns, [&](const auto& call) {
      if (!result_.calls[call.first].is_nccl()) return false;
      return add_to(result_.unexplained_nccl_ns, call.second), true;
    });
    if (result_.unexplained_nccl_ns == 0) return;
    result_.notes.push_back(fmt::format(
        "{} in NCCL's kernels is in no wait, because their partners are not known; `waits` has "
        "lower bounds, and -r nccl gives the reason",
        time_text(result_.unexplained_nccl_ns)));
  }

  void note_thinning() {
    const Waiting::Thinning& thinning = result_.thinning;
    if (thinning.is_extrapolated()) {
      result_.notes.push_back(fmt::format(
          "of the last {}, all ranks list only {} in {} {}, because of --max-size or a slow disk; "
          "`waits` and `critical_path` are extrapolated from what is listed, while calls, messages "
          "and useful times are exact",
          time_text(thinning.since_ns), time_text(thinning.listed_ns),
          count_text(thinning.stretches), thinning.stretches == 1 ? "stretch" : "stretches"));
    }
    if (thinning.uncovered_ns > 0) {
      result_.notes.push_back(fmt::format(
          "operations are missing from {} of the run, too long to extrapolate over, so `waits` and "
          "`critical_path` lack that time; raise --max-size",
          time_text(thinning.uncovered_ns)));
    }
  }

  // Names the first rank that has each cause.
  void note_shared_channels() {
    using enum SharedChannel;
    constexpr std::pair<SharedChannel, std::string_view> kCauses[] = {
        {kAtOnce, "at the same time; give each thread its own tag or communicator"},
        {kUntimed, "in calls that have no times; record without --threshold, or to a faster disk"},
        {kFarApart,
         "and their records lie too far apart to be sorted; give each thread its own tag or "
         "communicator"}};
    for (const auto& [cause, text] : kCauses) {
      for (const size_t i : processes_) {
        const Process& process = run_.processes[i];
        if (matching_.ranks.at(slot_of(process)).shared_channel != cause) continue;
        result_.notes.push_back(
            fmt::format("some messages have no partners, because threads of {} used one "
                        "communicator, peer and tag {}",
                        process.label(), text));
        break;
      }
    }
  }

  void note_what_is_missing(const WaitSurvey::Totals& totals) {
    for (const auto& [call, ns] : totals.unexplained_ns) add_to(result_.unexplained_ns, ns);
    if (result_.unexplained_ns > 0) {
      const auto most = std::ranges::max_element(totals.unexplained_ns, {},
                                                 [](const auto& call) { return call.second; });
      result_.notes.push_back(fmt::format(
          "{} in MPI calls, above all in {}, is in no wait, because the partners or their times "
          "are not known; `waits` lacks that time, and `critical_path` stays in those calls",
          time_text(result_.unexplained_ns),
          call_text(result_.calls[most->first], matching_.symbols)));
      note_shared_channels();
    }
    if (const auto all = std::max<size_t>(run_.ranks, run_.world_size);
        result_.ranks.size() < all) {
      result_.left_out = fmt::format("`efficiency` and `findings` compare only {} of {}",
                                     count_text(result_.ranks.size()), counted(all, "rank"));
    }
    int64_t listed_until = INT64_MAX;
    for (const size_t i : processes_) {
      const Process& process = run_.processes[i];
      const uint64_t until_ns = matching_.ranks.at(slot_of(process)).listed_until_ns;
      if (process.recorded_ns({until_ns, queries_[slot_of(process)].region.end_ns}) == 0 ||
          !process.unlisted.empty())
        continue;
      listed_until =
          std::min(listed_until, matching_.clocks.of(matched_rank(process)).run_time(until_ns));
    }
    if (listed_until < INT64_MAX) {
      result_.notes.push_back(fmt::format(
          "operations are missing from {} into the run, so `critical_path` ends there, and "
          "`waits` lacks later ones",
          time_text(narrow(listed_until))));
    }
    const auto hides_waits = [&](size_t i) {
      return matching_.ranks.at(slot_of(run_.processes[i])).hides_gpu_waits;
    };
    if (std::ranges::any_of(processes_, hides_waits)) {
      result_.notes.emplace_back(
          "the trace has no call that synchronises with the GPU, so it may be incomplete, and "
          "`critical_path` may take a wait for the host's own work");
    }
    if (matching_.is_over_limit) {
      result_.notes.emplace_back(
          "more messages are in flight than the report will hold, so `waits` lacks some; record a "
          "shorter time with --duration");
    }
  }

  void note_what_is_left_out(const WaitSurvey::Totals& totals) {
    if (const Clocks& clocks = matching_.clocks; clocks.hosts.size() > 1) {
      result_.notes.push_back(
          fmt::format("{} of waits within the clocks' error of {} is blamed on nobody",
                      time_text(totals.within_error_ns), time_text(clocks.worst_error_ns())));
    }
    if (totals.replayed_ns > 0) {
      result_.notes.push_back(
          fmt::format("{} of waiting fell while GPU counters were read, and is left out",
                      time_text(totals.replayed_ns)));
    }
  }

  Matching& matching_;
  const Run& run_;
  std::vector<size_t> processes_;   // Those that were matched, as indices into the run's.
  std::vector<RankQuery> queries_;  // By the rank's slot.
  std::map<std::tuple<Function, bool, bool>, size_t> activities_;  // With its two states.
  uint64_t longest_ns_ = 0, doubt_ns_ = 0, replayed_path_ns_ = 0;
  Waiting result_;
};

bool can_diagnose(const Matching& matching) {
  return matching.ranks.slots() > 1 && matching.first_untraced() == nullptr;
}

}  // namespace

Waiting diagnose(Matching& matching, const Run& run, const Selection& selection) {
  if (const RankOutline* rank = matching.first_untraced()) {
    return {.unavailable = fmt::format("on rank {}, {}", rank->rank, rank->untraced)};
  }
  if (!can_diagnose(matching)) return {};
  matching.find_waits();
  return Diagnoser(matching, run, selection).run();
}

void help_diagnose(Matching& matching) {
  if (!can_diagnose(matching)) return;
  matching.find_waits();
  survey_waits(matching, {});
}

}  // namespace hpcprof::report
