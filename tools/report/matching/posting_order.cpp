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

// Two threads' calls are in a known order only if one ended before the other began.
bool are_in_order(const CallRef& earlier, const CallRef& later) {
  return earlier.thread == later.thread ||
         (earlier.is_listed && later.is_listed && earlier.span.end_ns <= later.span.begin_ns);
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
      (lines_.empty() && patterns_.empty() && unknown_.empty() && !hints_.has_threads)) {
    return write(message, &ending.call);
  }
  enqueue({message, ending.call});
}

void PostingOrder::enqueue(const Entry& entry) {
  if (lines_.size() >= forget_at_) forget_idle_lines();
  const ChannelKey& channel = entry.message.channel;
  Line& line = lines_.try_emplace(channel, forgotten_).first->second;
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
    pass_on(line.waiting.begin()->second, line);
  }
  line.is_blocked = false;
  if (!hints_.has_threads) lines_.erase(channel);
}

void PostingOrder::pass_on(const Entry& entry, Line& line) {
  const Message& message = entry.message;
  const bool is_placed = message.id <= first_unknown(message.channel);
  write(message, &entry.finisher, is_placed);
  if (!is_placed) return;
  if (line.last_poster &&
      (message.id <= line.last_id || !are_in_order(*line.last_poster, message.poster))) {
    doubtful_.insert(message.channel);
  }
  line.last_id = message.id;
  line.last_poster = message.poster;
}

// A new line starts as if the latest of those that were forgotten had been on it.
void PostingOrder::forget_idle_lines() {
  std::vector<uint64_t> ids;
  for (const auto& [channel, line] : lines_) ids.push_back(line.last_id);
  const auto middle = ids.begin() + std::ssize(ids) / 2;
  std::ranges::nth_element(ids, middle);
  std::erase_if(lines_, [&](const auto& entry) {
    const Line& line = entry.second;
    if (!line.waiting.empty() || !line.last_poster || line.last_id >= *middle ||
        line.last_id > std::min(first_open(entry.first), first_unknown(entry.first))) {
      return false;
    }
    if (line.last_id > forgotten_.last_id) forgotten_ = {{}, line.last_id, line.last_poster};
    return true;
  });
  forget_at_ = std::max(forget_at_, 2 * lines_.size());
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

[[gnu::always_inline]] inline void PostingOrder::describe(const Message& message,
                                                          const CallRef& poster, bool is_awaited,
                                                          Endpoint& endpoint) const {
  const bool is_send = message.channel.is_send;
  endpoint.operation = message.operation;
  endpoint.bytes = message.bytes;
  if (is_send && is_awaited && writer_.traits_of(poster).is_synchronous)
    endpoint.flags |= Endpoint::kSynchronous;
  if (message.id < first_sure_id_ ||
      (hints_.has_threads &&
       (hints_.is_all_doubtful || hints_.doubtful.contains(message.channel)))) {
    endpoint.flags |= Endpoint::kDoubtful;
  }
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
  const Shard link = is_send ? Shard::link(writer_.rank, peer) : Shard::link(peer, writer_.rank);
  if (hints_.gaps != nullptr) [[unlikely]] {
    return sort_in(message, link, *poster, finisher);
  }
  describe(message, *poster, finisher != nullptr,
           writer_.add(link, communicator, tag, *poster, finisher));
}

// A gap's counts leave out a rank's messages to itself.
[[gnu::noinline]] void PostingOrder::sort_in(const Message& message, Shard link,
                                             const CallRef& poster, const CallRef* finisher) {
  Unsorted next{message.id, link};
  writer_.describe(next.endpoint, message.channel.communicator, message.channel.tag, poster,
                   finisher);
  describe(message, poster, finisher != nullptr, next.endpoint);
  if (link.from() == link.to() ? !hints_.gaps->precedes_all(poster)
                               : !hints_.gaps->is_certain(poster))
    next.endpoint.flags |= Endpoint::kDoubtful;
  unsorted_.add(next, [this](const Unsorted& first) { write_sorted(first); });
}

// One that was held back for long may come after the counts of a later gap.
void PostingOrder::write_sorted(Unsorted next) {
  if (next.endpoint.post_ns < counted_until_ns_) next.endpoint.flags |= Endpoint::kDoubtful;
  if (!next.endpoint.has(Endpoint::kDoubtful)) add_folded_until(next.endpoint.post_ns);
  writer_.add(next.link, next.endpoint);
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
std::set<ChannelKey> PostingOrder::finish(bool is_complete) {
  drain(0);
  while (is_complete && !is_broken_ && !open_.empty()) end_long_open(open_.begin()->first, {});
  for (const auto& [channel, line] : lines_) {
    const uint64_t first_waiting = line.waiting.empty() ? kUnbounded : line.waiting.begin()->first;
    if (line.last_id > std::min({first_unknown(channel), first_open(channel), first_waiting})) {
      doubtful_.insert(channel);
    }
  }
  unsorted_.finish([this](const Unsorted& first) { write_sorted(first); });
  if (hints_.gaps != nullptr) add_folded_until(kUnbounded);
  return std::move(doubtful_);
}

}  // namespace hpcprof::report
