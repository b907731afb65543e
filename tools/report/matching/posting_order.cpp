#include "tools/report/matching/posting_order.h"

#include <array>

namespace hpcprof::report {
namespace {

constexpr size_t kMaxRecent = 256;
constexpr uint64_t kStepsPerMessage = 64;

bool has_no_wildcard(const ChannelKey& channel) { return channel.peer >= 0 && channel.tag >= 0; }

// What an operation that matches `channel` may have been posted as.
std::array<ChannelKey, 4> wildcards_of(const ChannelKey& channel) {
  std::array<ChannelKey, 4> patterns = {channel, channel, channel, channel};
  patterns[1].peer = patterns[3].peer = format::kAny;
  patterns[2].tag = patterns[3].tag = format::kAny;
  return patterns;
}

}  // namespace

void PostingOrder::open(const Message& message) {
  steps_left_ += kStepsPerMessage;
  is_broken_ |= open_.size() + early_.size() + waiting_ + unknown_.size() > kMaxInFlight;
  if (hints_.has_threads || (!recent_.empty() && message.id <= recent_.back().first.id)) {
    drain(0);
    return open_for_long(message);
  }
  recent_.emplace_back(message, std::nullopt);
  if (recent_.size() > kMaxRecent) drain(kMaxRecent);
}

void PostingOrder::end(uint64_t id, const Ending& ending) {
  const auto found =
      std::ranges::lower_bound(recent_, id, {}, [](const auto& held) { return held.first.id; });
  if (found == recent_.end() || found->first.id != id) return end_long_open(id, ending);
  found->second = ending;
  if (found == recent_.begin()) drain(kMaxRecent);
}

void PostingOrder::resume(uint64_t last_id) {
  drain(0);
  first_sure_id_ = std::max(first_sure_id_, saturating_add(last_id, 1));
  keeps_own_ = false;
}

void PostingOrder::add_folded(const format::FoldedMessages& folded, uint64_t time_ns) {
  const uint64_t communicator = definitions_.communicators[folded.comm].key;
  if (communicator == 0 || folded.peer < 0 || folded.peer == writer_.rank) return;
  const Shard link =
      folded.sent ? Shard::link(writer_.rank, folded.peer) : Shard::link(folded.peer, writer_.rank);
  // The two sides' tags differ, so that they are never taken for one message.
  Endpoint& endpoint =
      writer_.add(link, Endpoint::sum_of_channels(communicator, folded.tag_sum),
                  INT32_MIN + (folded.sent ? 1 : 0), {{time_ns, time_ns}}, nullptr);
  endpoint.flags = Endpoint::kFolded;
  endpoint.call = folded.count;
}

void PostingOrder::drain(size_t keep) {
  for (; !recent_.empty(); recent_.pop_front()) {
    const auto& [message, ending] = recent_.front();
    if (ending) {
      conclude(message, *ending);
    } else if (recent_.size() > keep) {
      open_for_long(message);
    } else {
      return;
    }
  }
}

void PostingOrder::open_for_long(const Message& message) {
  is_broken_ |= !open_.emplace(message.id, message).second;
  patterns_.emplace(message.channel, message.id);
  if (const auto early = early_.extract(message.id)) end_long_open(message.id, early.mapped());
}

void PostingOrder::end_long_open(uint64_t id, const Ending& ending) {
  const auto found = open_.extract(id);
  if (!found) {
    if (hints_.has_threads) early_.emplace(id, ending);
    is_broken_ |= early_.size() > kMaxInFlight;
    return;
  }
  patterns_.erase({found.mapped().channel, id});
  conclude(found.mapped(), ending);
  while (const auto blocked = blocked_.extract(id)) {
    if (steps_left_ == 0) is_broken_ = true;
    if (is_broken_) return;
    --steps_left_;
    release(blocked.mapped(), lines_[blocked.mapped()]);
  }
}

void PostingOrder::conclude(Message message, const Ending& ending) {
  if (ending.outcome == format::Outcome::kCancelled) return;
  if (ending.arrived_on) {
    message.channel = *ending.arrived_on;
    message.operation = ending.operation;
  }
  const bool is_uncertain = ending.outcome == format::Outcome::kUncertain;
  if (is_uncertain || (!ending.arrived_on && !has_no_wildcard(message.channel))) {
    uint64_t& first = unknown_.try_emplace(message.channel, message.id).first->second;
    first = std::min(first, message.id);
  }
  if (is_uncertain) return;
  if (message.channel.communicator == 0 || !has_no_wildcard(message.channel) ||
      (lines_.empty() && patterns_.empty() && unknown_.empty())) {
    return write(message, &ending.call);
  }
  enqueue({message, ending.call});
}

void PostingOrder::enqueue(const Entry& entry) {
  const ChannelKey& channel = entry.message.channel;
  Line& line = lines_[channel];
  is_broken_ |= !line.waiting.emplace(entry.message.id, entry).second;
  ++waiting_;
  if (!line.is_blocked) release(channel, line);
}

void PostingOrder::release(const ChannelKey& channel, Line& line) {
  const uint64_t obstacle = first_open(channel);
  for (; !line.waiting.empty(); line.waiting.erase(line.waiting.begin()), --waiting_) {
    if (obstacle < line.waiting.begin()->first) {
      line.is_blocked = true;
      blocked_.emplace(obstacle, channel);
      return;
    }
    const auto& [message, finisher] = line.waiting.begin()->second;
    write(message, &finisher, message.id <= first_unknown(channel));
  }
  lines_.erase(channel);
}

uint64_t PostingOrder::first_open(const ChannelKey& channel) const {
  uint64_t first = kUnbounded;
  for (const ChannelKey& pattern : wildcards_of(channel)) {
    const auto found = patterns_.lower_bound({pattern, 0});
    if (found != patterns_.end() && found->first == pattern) first = std::min(first, found->second);
    if (channel.is_send) break;
  }
  return first;
}

uint64_t PostingOrder::first_unknown(const ChannelKey& channel) const {
  uint64_t first = kUnbounded;
  for (const ChannelKey& pattern : wildcards_of(channel)) {
    if (const auto found = unknown_.find(pattern); found != unknown_.end()) {
      first = std::min(first, found->second);
    }
  }
  return first;
}

uint64_t PostingOrder::first_missing(const ChannelKey& channel) const {
  const auto line = lines_.find(channel);
  const bool is_waiting = line != lines_.end() && !line->second.waiting.empty();
  return std::min({first_unknown(channel), first_open(channel),
                   is_waiting ? line->second.waiting.begin()->first : kUnbounded});
}

[[gnu::always_inline]] inline Shard PostingOrder::link_of(const ChannelKey& channel) const {
  return channel.is_send ? Shard::link(writer_.rank, channel.peer)
                         : Shard::link(channel.peer, writer_.rank);
}

[[gnu::always_inline]] inline void PostingOrder::describe(const Message& message,
                                                          const CallRef& poster, bool is_awaited,
                                                          Endpoint& endpoint) const {
  const bool is_send = message.channel.is_send;
  endpoint.operation = message.operation;
  endpoint.bytes = message.bytes;
  if (is_send && is_awaited && writer_.traits_of(poster).is_synchronous)
    endpoint.flags |= Endpoint::kSynchronous;
  if (message.id < first_sure_id_) endpoint.flags |= Endpoint::kDoubtful;
  if (is_send && message.channel.peer == writer_.rank) endpoint.flags |= Endpoint::kOwnSend;
}

void PostingOrder::write(const Message& message, const CallRef* finisher, bool is_placed) {
  const auto& [communicator, peer, tag, is_send] = message.channel;
  const bool is_own = peer == writer_.rank;
  if (is_own && !keeps_own_) return;
  if (is_own) finisher = nullptr;
  const CallRef* poster = &message.poster;
  // A receive that follows a probe has done its waiting there. Its sender is held up until the
  // receive itself.
  if (finisher != nullptr && finisher->is_listed &&
      writer_.traits_of(*poster).role == CallRole::kProbe) {
    const bool receives = writer_.traits_of(*finisher).role == CallRole::kReceive;
    poster = receives ? finisher : poster;
    finisher = &message.poster;
  }
  if (message.is_eager) finisher = nullptr;
  if (!is_placed || communicator == 0 || !has_no_wildcard(message.channel))
    return writer_.add_unexplained(finisher);
  if (hints_.has_threads) [[unlikely]] {
    return sort_in(message, *poster, finisher);
  }
  describe(message, *poster, finisher != nullptr,
           writer_.add(link_of(message.channel), communicator, tag, *poster, finisher));
}

[[gnu::noinline]] void PostingOrder::sort_in(const Message& message, const CallRef& poster,
                                             const CallRef* finisher) {
  using enum ThreadOrder::Posting::Timing;
  const ChannelKey& channel = message.channel;
  // A message that was probed takes its place in the probe or in the receive.
  const CallRef& first = message.poster;
  const Interval span{first.span.begin_ns, std::max(first.span.end_ns, poster.span.end_ns)};
  const auto timing = first.is_listed ? (writer_.is_cut(span) ? kCut : kWhole)
                                      : (first.is_outside ? kOutside : kUntimed);
  Unsorted next{{message.id, span, first.thread, timing}, channel};
  writer_.describe(next.endpoint, channel.communicator, channel.tag, poster, finisher);
  describe(message, poster, finisher != nullptr, next.endpoint);
  const auto doubt = hints_.doubtful.find(channel);
  // A gap's counts leave out a rank's messages to itself.
  if (hints_.is_all_doubtful ||
      (doubt != hints_.doubtful.end() && doubt->second.covers(next.posting)) ||
      (hints_.gaps != nullptr &&
       (channel.peer == writer_.rank ? !hints_.gaps->precedes_all(poster)
                                     : !hints_.gaps->is_certain(poster)))) {
    next.endpoint.flags |= Endpoint::kDoubtful;
  }
  unsorted_.add(next, [this](const Unsorted& sorted) { write_sorted(sorted); });
}

// One that was held back for long may come after the counts of a later gap.
void PostingOrder::write_sorted(Unsorted next) {
  threads_.add(next.channel, next.posting);
  if (next.endpoint.post_ns < counted_until_ns_) next.endpoint.flags |= Endpoint::kDoubtful;
  if (hints_.gaps != nullptr && !next.endpoint.has(Endpoint::kDoubtful))
    add_folded_until(next.endpoint.post_ns);
  writer_.add(link_of(next.channel), next.endpoint);
}

void PostingOrder::add_folded_until(uint64_t time_ns) {
  for (const ThreadGaps::Counts& counts : hints_.gaps->take_until(time_ns, taken_counts_)) {
    for (const format::FoldedMessages& folded : counts.messages)
      add_folded(folded, counts.gap.begin_ns);
    counted_until_ns_ = counts.gap.end_ns;
  }
}

bool PostingOrder::await(const CallRef& call, int32_t peer, int32_t tag) {
  drain(0);
  std::vector<uint64_t> ids;
  for (const auto& [id, message] : open_) {
    if (message.channel.peer == peer && message.channel.tag == tag) ids.push_back(id);
  }
  for (const uint64_t id : ids) end_long_open(id, {format::Outcome::kDone, call});
  return !ids.empty();
}

// Threads' chunks are not in the order of posting, so what one thread left open or unseen may have
// been posted before what another has already passed on.
ThreadOrder::Doubts PostingOrder::finish(bool is_complete) {
  drain(0);
  while (is_complete && !is_broken_ && !open_.empty()) end_long_open(open_.begin()->first, {});
  unsorted_.finish([this](const Unsorted& first) { write_sorted(first); });
  if (hints_.gaps != nullptr) add_folded_until(kUnbounded);
  uint64_t missing_from_ns = unknown_.empty() ? kUnbounded : 0;
  const auto miss = [&](const Message& message) {
    missing_from_ns = std::min(missing_from_ns, message.poster.span.begin_ns);
  };
  for (const auto& [id, message] : open_) miss(message);
  for (const auto& [channel, line] : lines_) {
    for (const auto& [id, entry] : line.waiting) miss(entry.message);
  }
  return threads_.finish(missing_from_ns);
}

}  // namespace hpcprof::report
