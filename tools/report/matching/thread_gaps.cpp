#include "tools/report/matching/thread_gaps.h"

#include "tools/report/util/interval_union.h"

namespace hpcprof::report {

void ThreadGaps::add_calls(uint32_t thread, Interval span) {
  Thread& own = threads_.obtain(thread);
  own.last_end_ns = std::max(own.last_end_ns, span.end_ns);
  if (!own.gap) return;
  own.gap = {std::min(own.gap->begin_ns, span.begin_ns), std::max(own.gap->end_ns, span.end_ns)};
}

void ThreadGaps::add(const Gap& gap) {
  if (gap.kind != Gap::Kind::kOperations) return;
  has_gap_ = true;
  Thread& thread = threads_.obtain(gap.thread);
  if (!thread.gap) {
    thread.gap = {kUnbounded, 0};
    thread.gap_ns = gap.time_ns;
  }
  if (gap.time_ns != 0) {
    add_calls(gap.thread, {gap.time_ns, gap.time_ns});
  } else if (process_.facts.windowed) {
    listed_until_ns_ = 0;  // Between windows, calls have no totals to say when the gap was.
  }
}

void ThreadGaps::add(const Measurement& measurement) {
  const auto* const messages = measurement.record.as<format::FoldedMessages>();
  const auto* const collectives = measurement.record.as<format::FoldedCollectives>();
  const auto* const resume = measurement.record.as<format::Resume>();
  const bool resumes = resume != nullptr;
  if (!resumes && messages == nullptr && collectives == nullptr) return;
  if (resumes && resume->time_ns != 0)
    add_calls(measurement.thread, {resume->time_ns, resume->time_ns});
  Thread& thread = threads_.obtain(measurement.thread);
  if (!budget_.admit_bytes(sizeof(Counts))) {
    listed_until_ns_ = 0;
  } else if (resumes && thread.gap && thread.gap->begin_ns != kUnbounded) {
    note_if_undated(thread);
    thread.counts = counts_.size();
    counts_.push_back({*std::exchange(thread.gap, std::nullopt)});
  } else if (resumes || !thread.counts) {
    stop_at(thread);  // It is not known when those operations were made.
    thread.counts.reset();
  } else if (messages != nullptr) {
    counts_[*thread.counts].messages.push_back(*messages);
  } else {
    counts_[*thread.counts].collectives.push_back(*collectives);
  }
}

void ThreadGaps::note_if_undated(const Thread& thread) {
  if (thread.gap && thread.gap->begin_ns >= thread.gap_ns) undated_.push_back(thread.gap->begin_ns);
}

// A process's gap is dated from the last time that its rings were empty, and calls are listed for a
// while after that. Those that ended before any thread's gap began are certain.
void ThreadGaps::find_uncertain_time() {
  std::vector<uint64_t> begins{listed_until_ns_, kUnbounded};
  for (const Counts& counts : counts_) begins.push_back(counts.gap.begin_ns);
  std::ranges::sort(begins);
  std::ranges::sort(undated_);
  for (const Interval gap : unlisted_) {
    const auto first = std::ranges::lower_bound(begins, gap.begin_ns);
    if (*first > gap.end_ns) continue;  // No thread counted anything in it.
    const auto undated = std::ranges::lower_bound(undated_, gap.begin_ns);
    const bool is_dated =
        *first < gap.end_ns && (undated == undated_.end() || *undated > gap.end_ns);
    uncertain_.push_back({is_dated ? *first : gap.begin_ns, gap.end_ns});
  }
}

void ThreadGaps::stop_at(const Thread& thread) {
  listed_until_ns_ = std::min(
      {listed_until_ns_, thread.last_end_ns, thread.gap ? thread.gap->begin_ns : kUnbounded});
}

void ThreadGaps::finish(std::vector<Interval> unlisted) {
  for (uint32_t slot = 0; slot < threads_.slots(); ++slot) {
    note_if_undated(threads_.at(slot));
    if (threads_.at(slot).gap) stop_at(threads_.at(slot));
  }
  for (const Counts& counts : counts_) unlisted.push_back(counts.gap);
  if (listed_until_ns_ != kUnbounded) unlisted.push_back({listed_until_ns_, kUnbounded});
  unlisted_ = union_of(std::move(unlisted));
  find_uncertain_time();
  for (Counts& counts : counts_)
    counts.gap =
        std::ranges::upper_bound(uncertain_, counts.gap.begin_ns, {}, &Interval::begin_ns)[-1];
  std::ranges::stable_sort(counts_, {}, [](const Counts& counts) { return counts.gap.begin_ns; });
}

// A call that is cut off at a window's edge may have gone on until the next window, or since the
// one before. The result reaches into that window, where another such call would be cut off.
Interval ThreadGaps::widest_span(const CallRef& call) const {
  Interval span = call.span;
  if (!process_.facts.windowed) return span;
  const std::vector<Interval>& windows = process_.windows;
  const auto later = std::ranges::lower_bound(windows, span.begin_ns, {}, &Interval::begin_ns);
  span.begin_ns =
      later == windows.begin() ? 0 : std::min(span.begin_ns, saturating_sub(later[-1].end_ns, 1));
  const auto last = std::ranges::upper_bound(windows, span.end_ns, {}, &Interval::end_ns);
  span.end_ns =
      last == windows.end() ? kUnbounded : std::max(span.end_ns, saturating_add(last->begin_ns, 1));
  return span;
}

bool ThreadGaps::is_certain(const CallRef& poster) const {
  const Interval span = widest_span(poster);
  const auto next = std::ranges::upper_bound(uncertain_, span.begin_ns, {}, &Interval::end_ns);
  return poster.is_listed && (next == uncertain_.end() || span.end_ns <= next->begin_ns);
}

bool ThreadGaps::precedes_all(const CallRef& call) const {
  return call.is_listed && widest_span(call).end_ns <= unlisted_.front().begin_ns;
}

std::span<const ThreadGaps::Counts> ThreadGaps::take_until(uint64_t time_ns, size_t& taken) const {
  const size_t first = taken;
  while (taken < counts_.size() && counts_[taken].gap.end_ns <= time_ns) ++taken;
  return std::span(counts_).subspan(first, taken - first);
}

}  // namespace hpcprof::report
