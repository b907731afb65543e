#include "tools/report/domains/gpu/idle/thread_cursor.h"

#include "tools/report/util/errors.h"

namespace hpcprof::report::idle {

EventSink::Needs ThreadCursor::needs() const {
  if (kind_ == Of::kSamples) return {.samples = true};
  if (kind_ == Of::kPauses) return {.off_cpu_samples = true};
  return {.roles = {kind_ == Of::kRanges ? Role::kRange : Role::kCommunication}};
}

void ThreadCursor::add(const Slice& slice) {
  if (slice.is_finished) pieces_.push_back({slice.span, slice.site, kUnbounded});
}

void ThreadCursor::add(const Total& total) {
  if (total.is_polling) pieces_.push_back({total.span, total.site, total.total_ns, true});
}

void ThreadCursor::add(const Sample& sample) {
  if (!sample.time_ns) return;
  if (kind_ == Of::kPauses) {
    return pieces_.push_back({sample.span(), sample.frame, kUnbounded, false,
                              sample.state == format::RunState::kBlocked});
  }
  pieces_.push_back(
      {{*sample.time_ns, saturating_add(*sample.time_ns, 1)}, sample.frame, sample.periods});
}

uint64_t ThreadCursor::Piece::busy_in(Interval part) const {
  if (busy_ns >= span.length()) return part.length();
  return scaled_by(busy_ns, part.length(), span.length());
}

const ThreadCursor::Piece* ThreadCursor::peek() {
  while (next_ == pieces_.size() && !at_end_) {
    pieces_.clear();
    next_ = 0;
    at_end_ = !stream_.step();
    if (const std::string error = stream_.damage().error; error != process_.damage.error) {
      throw Failure("cannot read " + process_.path + " again: " + error +
                    "; leave it in place while the report runs, or raise ulimit -n");
    }
  }
  return next_ < pieces_.size() ? &pieces_[next_] : nullptr;
}

}  // namespace hpcprof::report::idle
