#include "tools/report/table/table_builder.h"

namespace hpcprof::report {

void RankSpread::add(const Process& process, uint64_t ns) {
  if (!process.mpi) return;
  if (ranks_++ == 0 || ns > max_ns_) {
    max_ns_ = ns;
    max_rank_ = process.mpi->rank;
  }
  min_ns_ = std::min(min_ns_, ns);
}

void RankSpread::append_to(Row& row, Ranks ranks) const {
  if (ranks_ == 0) {
    row.resize(row.size() + 3);
    return;
  }
  const Cell nothing = ranks.has_cut_file ? Cell() : Cell(uint64_t{0});
  row.push_back(ranks_ < ranks.count ? nothing : Cell(min_ns_));
  row.emplace_back(max_ns_);
  row.emplace_back(max_rank_);
}

void RankSpread::append_columns(Table& table, bool by_rank) {
  table.columns.push_back({"min_rank_ns", Kind::kTime, by_rank ? "" : "rank min"});
  table.columns.push_back({"max_rank_ns", Kind::kTime, by_rank ? "" : "rank max"});
  table.columns.push_back({"max_rank", Kind::kId, by_rank ? "" : "max on"});
}

RankSpread::Ranks RankSpread::ranks_in_a_row(const ReportContext& context,
                                             std::string_view source) {
  if (context.by_rank) return {};
  Ranks ranks{0};
  for (const Process& process : context.run.processes) {
    if (process.mpi && context.selection.has(process) && process.unavailable(source).empty()) {
      ++ranks.count;
      ranks.has_cut_file |= process.is_cut();
    }
  }
  return ranks;
}

TimeSplit split_time(const Profile& profile, uint32_t thread) {
  constexpr uint64_t kLargestTailPart = 50;  // A shorter tail is split as the time before it.
  const Process& process = *profile.process;
  const auto found = process.thread_times.find(thread);
  if (found == process.thread_times.end() || !process.status) return {};
  const format::ThreadTime& time = found->second;
  const ThreadTotals& totals = profile.threads[thread];
  // The thread's clocks were last read for the Status, but its events may go on.
  const uint64_t flush_ns = process.status->time_ns;
  const Interval life{process.life.begin_ns, std::max(flush_ns, totals.unflushed_until_ns)};
  const uint64_t tail_ns = process.recorded_ns({flush_ns, life.end_ns});
  const uint64_t wall_ns = saturating_add(time.wall_ns, tail_ns);
  TimeSplit split;
  if (profile.time.holds(life)) {
    split.wall_ns = wall_ns;
  } else if (thread == format::kMainThread) {  // When the others began and ended is not recorded.
    split.wall_ns = std::min(wall_ns, process.recorded_ns(profile.time.clip(life)));
  }
  if (profile.time.holds(life) && tail_ns <= wall_ns / kLargestTailPart) {
    // CPU times are coarser than wall time, and may pass it a little.
    split.user_ns = std::min(scaled_by(time.user_ns, wall_ns, time.wall_ns), wall_ns);
    split.kernel_ns =
        std::min(scaled_by(time.kernel_ns, wall_ns, time.wall_ns), wall_ns - *split.user_ns);
    split.off_cpu_ns = wall_ns - *split.user_ns - *split.kernel_ns;
    // A thread may end before any check has seen it.
    const bool is_unseen = thread != format::kMainThread && *split.off_cpu_ns >= kMillisecond &&
                           (time.stopped_ns | time.runnable_ns | time.blocked_ns) == 0;
    if (process.coverage.off_cpu && !is_unseen) {
      uint64_t left_ns = *split.off_cpu_ns;
      const auto take = [&](uint64_t ns) {
        ns = std::min(scaled_by(ns, wall_ns, time.wall_ns), left_ns);
        left_ns -= ns;
        return ns;
      };
      split.stopped_ns = take(time.stopped_ns);
      split.runnable_ns = take(time.runnable_ns);
      split.blocked_ns = take(time.blocked_ns);
    }
  }
  if (split.wall_ns && totals.mpi_is_exact && !profile.lost_events() &&
      process.unavailable(Role::kCommunication).empty() && profile.untraced_mpi.empty()) {
    split.mpi_ns = std::min(totals.mpi_ns, *split.wall_ns);
    split.compute_ns = *split.wall_ns - *split.mpi_ns;
  }
  return split;
}

}  // namespace hpcprof::report
