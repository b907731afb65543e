#include "tools/report/matching/shards.h"

#include <deque>
#include <list>
#include <queue>

#include "tools/report/matching/run_gaps.h"
#include "tools/report/util/limits.h"

namespace hpcprof::report {
namespace {

// One rank's endpoints in a shard.
struct EndpointStream : ParcelReader<Endpoint> {
  EndpointStream(const BlockStore& store, ParcelSpan parcels, int32_t of, const Clocks& clocks)
      : ParcelReader(store, parcels), rank(of), clock(&clocks.of(of)) {}

  Participant head() const { return {rank, clock, &**this}; }
  int64_t time() const { return clock->run_time((*this)->post_ns); }

  // Its partner then probably has no record, so holding it would only fill the memory.
  bool lies_in(const RunGaps& gaps) const {
    return !gaps.empty() && (*this)->has(Endpoint::kPosted) &&
           gaps.holds({(*this)->post_ns, (*this)->end_ns()}, *clock);
  }

  const int32_t rank;
  const HostClock* const clock;
};

// A copy of an endpoint that waits for its partners.
struct HeldEndpoint {
  explicit HeldEndpoint(const Participant& one, uint64_t place = 0)
      : endpoint(*one.endpoint), rank(one.rank), clock(one.clock), ordinal(place) {}

  Participant get() const { return {rank, clock, &endpoint}; }

  Endpoint endpoint;
  int32_t rank;
  const HostClock* clock;
  uint64_t ordinal;
};

using KeyAndTag = std::pair<uint64_t, int32_t>;

KeyAndTag key_and_tag(const Endpoint& endpoint) { return {endpoint.key, endpoint.tag}; }

struct KeyAndTagHash {
  size_t operator()(const KeyAndTag& both) const {
    return hash_combine(both.first, static_cast<uint32_t>(both.second));
  }
};

// The messages from one rank to another. A channel is forgotten when nothing is in flight on it.
class LinkMatcher {
 public:
  LinkMatcher(const BlockStore& store, ParcelSpan parcels, const Clocks& clocks,
              const RunGaps& gaps, MatchSink& sink)
      : link_{parcels.front().address},
        sends_(store, of_source(parcels, link_.from()), link_.from(), clocks),
        receives_(store, of_source(parcels, link_.to()), link_.to(), clocks),
        gaps_(gaps),
        sink_(sink) {}

  bool run() {
    while (sends_ && receives_ && held_count_ < kMaxHeldEndpoints) {
      const KeyAndTag channel = key_and_tag(*sends_);
      if (channel == key_and_tag(*receives_) && (held_.empty() || !held_.contains(channel))) {
        pair(sends_.head(), receives_.head(), ordinal_++);
        sends_.next();
        receives_.next();
      } else {
        advance(sends_.time() <= receives_.time());
      }
    }
    is_whole_ = !sends_ || !receives_;
    while (sends_) advance(true);
    while (receives_) advance(false);
    for (const auto& [channel, queue] : held_) {
      for (const HeldEndpoint& held : queue) leave_alone(held.get());
    }
    return is_whole_;
  }

 private:
  static ParcelSpan of_source(ParcelSpan parcels, int32_t rank) {
    const auto source = static_cast<uint64_t>(rank);
    return {std::ranges::lower_bound(parcels, source, {}, &Parcel::source),
            std::ranges::upper_bound(parcels, source, {}, &Parcel::source)};
  }

  void advance(bool is_send) {
    EndpointStream& own = is_send ? sends_ : receives_;
    if (own->has(Endpoint::kFolded)) [[unlikely]] {
      return cross_gap(is_send);
    }
    const Participant one = own.head();
    const uint64_t ordinal = is_send ? ordinal_++ : 0;
    const auto queue = held_.find(key_and_tag(*own));
    if (is_whole_ && queue != held_.end() && queue->second.front().rank != one.rank) {
      const HeldEndpoint& held = queue->second.front();
      is_send ? pair(one, held.get(), ordinal) : pair(held.get(), one, held.ordinal);
      queue->second.pop_front();
      --held_count_;
      if (queue->second.empty()) held_.erase(queue);
    } else if (own->role == CallRole::kNeighbours && own.lies_in(gaps_)) {
      sink_.alone(one, std::nullopt, is_send);  // Its tag is its ordinal, so no other moves up.
    } else if (is_whole_ && (is_send ? receives_ : sends_)) {
      held_[key_and_tag(*own)].emplace_back(one, ordinal);
      ++held_count_;
    } else {
      leave_alone(one);
    }
    own.next();
  }

  // One side has messages without records. Both are passed over up to a place where they have had
  // equally many on every channel, so that the next ones meet again.
  [[gnu::noinline]] void cross_gap(bool is_send) {
    uint64_t surplus = 0, channels = 0;  // Of the sends over the receives, modulo 2^64.
    const auto pass = [&](const Participant& one) {
      const bool sends = one.rank == link_.from(), is_folded = one->has(Endpoint::kFolded);
      if (!is_folded) sink_.alone(one, std::nullopt, sends);
      if (one->role != CallRole::kOther) return;  // A signal is not counted.
      const uint64_t sign = sends ? 1 : UINT64_MAX;
      surplus += sign * (is_folded ? one->call : 1);
      channels +=
          sign * (is_folded ? one->key
                            : Endpoint::sum_of_channels(one->key, format::hash_of_tag(one->tag)));
    };
    for (const auto& [channel, queue] : std::exchange(held_, {})) {
      for (const HeldEndpoint& held : queue) pass(held.get());
    }
    held_count_ = 0;
    for (;;) {
      EndpointStream& own = is_send ? sends_ : receives_;
      pass(own.head());
      own.next();
      if ((surplus == 0 && channels == 0) || (!sends_ && !receives_)) return;
      is_send = !receives_ || (sends_ && (surplus == 0 ? sends_.time() <= receives_.time()
                                                       : static_cast<int64_t>(surplus) < 0));
    }
  }

  [[gnu::always_inline]] void pair(const Participant& send, const Participant& receive,
                                   uint64_t ordinal) {
    if (((send->flags | receive->flags) & Endpoint::kDoubtful) == 0) [[likely]] {
      return sink_.message(send, receive, ordinal);
    }
    sink_.alone(send, std::nullopt, true);
    sink_.alone(receive, std::nullopt, false);
  }

  void leave_alone(const Participant& one) {
    const bool is_send = one.rank == link_.from(),
               is_certain = is_whole_ && !one->has(Endpoint::kDoubtful);
    sink_.alone(one, is_certain ? std::optional(is_send ? link_.to() : link_.from()) : std::nullopt,
                is_send);
  }

  const Shard link_;
  EndpointStream sends_, receives_;
  const RunGaps& gaps_;
  MatchSink& sink_;
  std::unordered_map<KeyAndTag, std::list<HeldEndpoint>, KeyAndTagHash> held_;  // Of one side each.
  size_t held_count_ = 0;
  uint64_t ordinal_ = 0;
  bool is_whole_ = true;
};

// A rank's messages to itself, whose two sides are in one stream. No call waits for them.
bool match_own_messages(const BlockStore& store, ParcelSpan shard, const Clocks& clocks,
                        MatchSink& sink) {
  std::multimap<KeyAndTag, HeldEndpoint> held;  // Of one side of each channel, in their order.
  uint64_t ordinal = 0;
  for (EndpointStream own(store, shard, Shard{shard.front().address}.from(), clocks); own;
       own.next()) {
    const bool is_send = own->has(Endpoint::kOwnSend);
    const auto first = held.lower_bound(key_and_tag(*own));
    if (first == held.end() || first->first != key_and_tag(*own) ||
        first->second.endpoint.has(Endpoint::kOwnSend) == is_send) {
      if (held.size() == kMaxHeldEndpoints) return false;
      held.emplace(key_and_tag(*own), own.head());
      continue;
    }
    const Participant one = own.head(), other = first->second.get();
    if (((one->flags | other->flags) & Endpoint::kDoubtful) == 0) {
      sink.message(is_send ? one : other, is_send ? other : one, ordinal++);
    }
    held.erase(first);
  }
  return true;
}

std::deque<EndpointStream> streams_of(const BlockStore& store, ParcelSpan shard,
                                      const Clocks& clocks) {
  std::deque<EndpointStream> streams;
  for (const ParcelSpan own : split_parcels(shard, &Parcel::source)) {
    streams.emplace_back(store, own, static_cast<int32_t>(own.front().source), clocks);
  }
  return streams;
}

// The collectives of one group, whose members go in step. They are usually at the same one.
class GroupMatcher {
 public:
  GroupMatcher(const BlockStore& store, ParcelSpan shard, const Clocks& clocks, const RunGaps& gaps,
               MatchSink& sink)
      : streams_(streams_of(store, shard, clocks)), gaps_(gaps), sink_(sink) {
    for (EndpointStream& stream : streams_) live_.push_back(&stream);
  }

  bool run() {
    while (!live_.empty()) {
      members_.clear();
      const KeyAndTag first = key_and_tag(**live_.front());
      bool is_in_step = held_.empty() || !held_.contains(first);
      for (const EndpointStream* stream : live_) {
        members_.push_back(stream->head());
        is_in_step &= key_and_tag(**stream) == first;
      }
      if (!is_in_step && pass_gaps()) continue;
      is_in_step ? meet(members_) : hold_heads();
      std::erase_if(live_, [](EndpointStream* stream) { return stream->next(), !*stream; });
    }
    for (const auto& [instance, held] : held_) meet_held(held);
    return is_whole_;
  }

 private:
  // Moves each member past what it lists while another does not. False if there is none of that.
  bool pass_gaps() {
    bool has_passed = false;
    for (EndpointStream* const stream : live_) {
      for (; *stream && stream->lies_in(gaps_) && !held_.contains(key_and_tag(**stream));
           stream->next()) {
        sink_.alone(stream->head(), std::nullopt, false);
        has_passed = true;
      }
    }
    std::erase_if(live_, [](const EndpointStream* stream) { return !*stream; });
    return has_passed;
  }

  void hold_heads() {
    for (const EndpointStream* stream : live_) {
      is_whole_ &= held_count_ < kMaxHeldEndpoints;
      if (!is_whole_) {
        sink_.alone(stream->head(), std::nullopt, false);
        continue;
      }
      const auto held = held_.try_emplace(key_and_tag(**stream)).first;
      held->second.emplace_back(stream->head());
      ++held_count_;
      if (held->second.size() < live_.size() || !has_all_live(held->second)) continue;
      meet_held(held->second);
      held_count_ -= held->second.size();
      held_.erase(held);
    }
  }

  bool has_all_live(const std::vector<HeldEndpoint>& held) const {
    const auto is_live = [&](const HeldEndpoint& one) {
      return std::ranges::binary_search(live_, one.rank, {}, &EndpointStream::rank);
    };
    return held.size() == streams_.size() ||
           static_cast<size_t>(std::ranges::count_if(held, is_live)) >= live_.size();
  }

  void meet_held(const std::vector<HeldEndpoint>& held) {
    members_.clear();
    for (const HeldEndpoint& one : held) members_.push_back(one.get());
    std::ranges::sort(members_, {}, &Participant::rank);
    meet(members_);
  }

  // A collective that moves no data loses its role, so only those with a root must agree.
  void meet(std::span<const Participant> members) {
    const auto rooted = [](const Participant& one) {
      const bool has_root = one->role == CallRole::kFromRoot || one->role == CallRole::kToRoot;
      return has_root ? one->role : CallRole::kOther;
    };
    bool is_timed = true, is_one_call = true;
    for (const Participant& one : members) {
      is_timed &= one->has(Endpoint::kPosted);
      is_one_call &= rooted(one) == rooted(members.front());
    }
    if (!is_one_call) return sink_.MatchSink::untimed_collective(members);
    is_timed ? sink_.collective(members) : sink_.untimed_collective(members);
  }

  std::deque<EndpointStream> streams_;
  const RunGaps& gaps_;
  MatchSink& sink_;
  std::vector<EndpointStream*> live_;  // By rank.
  std::vector<Participant> members_;
  std::unordered_map<KeyAndTag, std::vector<HeldEndpoint>, KeyAndTagHash> held_;
  size_t held_count_ = 0;
  bool is_whole_ = true;
};

// The calls on one target's locks, which have no order but that of time. A library may take a lock
// in any call of its epoch, but nobody holds it before MPI_Win_lock has returned.
class LockMatcher {
 public:
  LockMatcher(const BlockStore& store, ParcelSpan shard, const Clocks& clocks, MatchSink& sink)
      : streams_(streams_of(store, shard, clocks)), sink_(sink) {}

  void run() {
    std::multimap<int64_t, EndpointStream*> next;  // By when their next calls begin.
    for (EndpointStream& stream : streams_) next.emplace(stream.time(), &stream);
    while (!next.empty()) {
      const auto [time, stream] = *next.begin();
      next.erase(next.begin());
      end_calls_until(time);
      begin_call(HeldEndpoint(stream->head()), time);
      if (stream->next(); *stream) next.emplace(stream->time(), stream);
    }
    end_calls_until(INT64_MAX);
  }

 private:
  struct Release {
    HeldEndpoint call;
    int64_t time, held_since;
  };

  void begin_call(const HeldEndpoint& call, int64_t time) {
    const Endpoint& endpoint = call.endpoint;
    running_.emplace(call.clock->run_time(endpoint.end_ns()), call);
    if (endpoint.role != CallRole::kUnlock) return;
    const auto held = held_since_.extract({endpoint.key, call.rank});
    const Release release{call, time, held ? held.mapped() : time};
    if (release.held_since == time) return;
    releases_.insert_or_assign({endpoint.key, false}, release);
    if (endpoint.has(Endpoint::kExclusive))
      releases_.insert_or_assign({endpoint.key, true}, release);
  }

  void end_calls_until(int64_t time) {
    for (; !running_.empty() && running_.begin()->first <= time; running_.erase(running_.begin())) {
      const auto& [end, call] = *running_.begin();
      const Participant waiter = call.get();
      const auto found = releases_.find({waiter->key, !waiter->has(Endpoint::kExclusive)});
      const bool has_waited = found != releases_.end() && found->second.call.rank != waiter.rank &&
                              found->second.time > waiter.clock->run_time(waiter->begin_ns());
      if (has_waited) sink_.lock(waiter, found->second.call.get(), found->second.held_since);
      if (waiter->role != CallRole::kLock) continue;
      held_since_[{waiter->key, waiter.rank}] = has_waited ? found->second.held_since : end;
      // It moves no data, so it waited for the target, or for a holder that is not recorded.
      if (!has_waited && waiter->length_ns >= kNoticeableNs)
        sink_.alone(waiter, std::nullopt, false);
    }
  }

  std::deque<EndpointStream> streams_;
  MatchSink& sink_;
  std::multimap<int64_t, HeldEndpoint> running_;                // By when they end.
  std::map<std::pair<uint64_t, int32_t>, int64_t> held_since_;  // By window and holder.
  // The latest release of each window's lock by anyone, and by an exclusive holder.
  std::map<std::pair<uint64_t, bool>, Release> releases_;
};

}  // namespace

bool match_shard(const BlockStore& store, ParcelSpan shard, const IdTable<RankOutline>& ranks,
                 const Clocks& clocks, MatchSink& sink) {
  const Shard address{shard.front().address};
  const Shard::Kind kind = address.kind();
  if (kind == Shard::Kind::kLink && address.from() == address.to()) {
    return match_own_messages(store, shard, clocks, sink);
  }
  // The records of kernels come late, so they do not keep to a file's gaps.
  std::vector<const RankOutline*> members;
  for (const ParcelSpan own : split_parcels(shard, &Parcel::source)) {
    if (kind != Shard::Kind::kKernels)
      members.push_back(&ranks[static_cast<uint32_t>(own.front().source)]);
  }
  const RunGaps gaps(members, clocks);
  if (kind == Shard::Kind::kLink) return LinkMatcher(store, shard, clocks, gaps, sink).run();
  if (address.is_group()) return GroupMatcher(store, shard, clocks, gaps, sink).run();
  LockMatcher(store, shard, clocks, sink).run();
  return true;
}

}  // namespace hpcprof::report
