#include "tools/report/matching/thread_order.h"

namespace hpcprof::report {

void ThreadOrder::add(const ChannelKey& channel, const Posting& next) {
  using enum Posting::Timing;
  if (histories_.size() >= forget_at_) forget_idle_channels();
  History& history = histories_.try_emplace(channel, forgotten_).first->second;
  const std::optional<Posting>& listed = history.last_listed;
  const auto doubt_with = [&](const Posting& earlier, SharedChannel cause) {
    doubt(channel, history, std::min(earlier.span.begin_ns, next.span.begin_ns), cause);
  };
  if (const std::optional<Posting> last = std::exchange(history.last, next)) {
    const auto is_either = [&](auto timing) {
      return last->timing == timing || next.timing == timing;
    };
    const bool is_turn = last->thread != next.thread;
    if (next.id <= last->id) {
      doubt_with(*last, SharedChannel::kFarApart);
    } else if (is_turn && is_either(kUntimed)) {
      doubt_with(*last, SharedChannel::kUntimed);
    } else if (is_turn && (is_either(kCut) || is_either(kOutside))) {
      // Such calls may have changed places with each other, which moves no call in a window.
      doubts_.try_emplace(channel);
      history.has_unseen_turn |= is_either(kOutside);
      history.first_edge_ns = std::min(history.first_edge_ns, listed ? listed->span.begin_ns : 0);
    }
  }
  if (!next.is_listed()) return;
  if (listed && ((listed->thread != next.thread && listed->span.end_ns > next.span.begin_ns) ||
                 (history.has_unseen_turn && !has_break(*listed, next)))) {
    doubt_with(*listed, SharedChannel::kAtOnce);
  }
  history.last_listed = next;
  history.has_unseen_turn = false;
}

// Only its id puts an outside call before or after a window. Threads that race for a channel may
// take their ids out of turn, so a doubt reaches back to the first place where that mattered.
void ThreadOrder::doubt(const ChannelKey& channel, const History& history, uint64_t from_ns,
                        SharedChannel cause) {
  Doubt& known = doubts_[channel];
  known.from_ns = std::min({known.from_ns, from_ns, history.first_edge_ns});
  known.cause = std::max(known.cause, cause);
}

// Whether an outside call can lie between the two.
bool ThreadOrder::has_break(const Posting& earlier, const Posting& later) const {
  const Interval both{earlier.span.begin_ns, later.span.end_ns};
  return earlier.timing == Posting::Timing::kCut || later.timing == Posting::Timing::kCut ||
         process_.recorded_ns(both) < both.length() ||
         (gaps_ != nullptr && !gaps_->is_certain({.span = both, .is_listed = true}));
}

// A new channel starts as if the latest of those that were forgotten had been on it.
void ThreadOrder::forget_idle_channels() {
  const auto last_id = [](const History& history) { return history.last ? history.last->id : 0; };
  std::vector<uint64_t> ids;
  ids.reserve(histories_.size());
  for (const auto& [channel, history] : histories_) ids.push_back(last_id(history));
  const auto middle = ids.begin() + std::ssize(ids) / 2;
  std::ranges::nth_element(ids, middle);
  std::erase_if(histories_, [&](const auto& entry) {
    const uint64_t id = last_id(entry.second);
    if (id >= *middle || id > first_missing_(entry.first)) return false;
    if (id > last_id(forgotten_)) forgotten_ = entry.second;
    return true;
  });
  forget_at_ = std::max(forget_at_, 2 * histories_.size());
}

ThreadOrder::Doubts ThreadOrder::finish(uint64_t missing_from_ns) {
  for (const auto& [channel, history] : histories_) {
    if (history.last && history.last->id > first_missing_(channel))
      doubt(channel, history, missing_from_ns, SharedChannel::kNone);
  }
  return std::move(doubts_);
}

}  // namespace hpcprof::report
