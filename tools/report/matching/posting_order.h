// Writes one rank's messages to their links, each channel's in the order of posting. MPI does not
// let messages of a channel overtake each other, so the Nth send meets the Nth receive.
//
// An operation is held back while an earlier one that could be on its channel is still open. With
// one thread in MPI, nothing is remembered of a channel that has no such operation.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <unordered_map>

#include "tools/report/matching/endpoint_writer.h"
#include "tools/report/matching/thread_order.h"
#include "tools/report/util/reorder.h"

namespace hpcprof::report {

class PostingOrder {
 public:
  struct Message {
    uint64_t id = 0;
    ChannelKey channel;
    CallRef poster;
    uint64_t operation = Endpoint::kNoOperation;
    bool is_eager = false;  // A send that does not wait for its receiver.
    uint32_t bytes = 0;     // Of a send.
  };

  struct Ending {
    format::Outcome outcome = format::Outcome::kUnseen;
    CallRef call;
    std::optional<ChannelKey> arrived_on = {};
    uint64_t operation = Endpoint::kNoOperation;  // Of a receive.
  };

  // What a pass over the file has shown, for the next one to start from.
  struct Hints {
    bool has_threads = false;
    bool is_all_doubtful = false;
    ThreadOrder::Doubts doubtful;
    const ThreadGaps* gaps = nullptr;  // Of a rank with threads, if it has any.

    bool operator==(const Hints&) const = default;
  };

  // A rank's messages to itself cause no waits, so they are written only with `keeps_own`.
  PostingOrder(EndpointWriter& writer, const Definitions& definitions, const Hints& hints,
               bool keeps_own)
      : writer_(writer),
        definitions_(definitions),
        hints_(hints),
        keeps_own_(keeps_own),
        threads_(writer.process(), hints.gaps,
                 [this](const ChannelKey& channel) { return first_missing(channel); }) {}
  PostingOrder(const PostingOrder&) = delete;
  PostingOrder& operator=(const PostingOrder&) = delete;

  // Nothing that came before can hold a new operation back.
  bool is_idle() const {
    return recent_.empty() && lines_.empty() && open_.empty() && unknown_.empty() &&
           !hints_.has_threads;
  }

  // One that its poster has also finished.
  [[gnu::always_inline]] void add(const Message& message) {
    if (is_idle()) [[likely]] {
      return write(message, &message.poster);
    }
    open(message);
    end(message.id, {format::Outcome::kDone, message.poster, message.channel, message.operation});
  }

  void open(const Message& message);
  void end(uint64_t id, const Ending& ending);

  // After a gap in the operations, whose ids went up to `last_id`. Those that are open now keep
  // their place in the order, but others of their channel may have been counted before them.
  void resume(uint64_t last_id);

  // The gap began at `time_ns`.
  void add_folded(const format::FoldedMessages& folded, uint64_t time_ns);

  // Gives `call`, which never returned, the open operations with this peer and tag.
  bool await(const CallRef& call, int32_t peer, int32_t tag);

  // Too much is open at once, or the file contradicts itself. No more may be added.
  bool is_broken() const { return is_broken_; }

  // If `is_complete`, no operation is missing, so that what is still open takes effect. Returns the
  // channels on which threads have made the order uncertain.
  ThreadOrder::Doubts finish(bool is_complete);

 private:
  struct Entry {
    Message message;
    CallRef finisher;  // Not listed, if no call finished it.
  };

  struct Line {
    std::map<uint64_t, Entry> waiting;  // By id.
    bool is_blocked = false;
  };

  struct Unsorted {
    ThreadOrder::Posting posting;
    ChannelKey channel;
    Endpoint endpoint{};

    bool operator<(const Unsorted& other) const { return posting.id < other.posting.id; }
  };

  void drain(size_t keep);
  void open_for_long(const Message& message);
  void end_long_open(uint64_t id, const Ending& ending);
  void conclude(Message message, const Ending& ending);
  void enqueue(const Entry& entry);
  void release(const ChannelKey& channel, Line& line);
  uint64_t first_open(const ChannelKey& channel) const;
  uint64_t first_unknown(const ChannelKey& channel) const;
  uint64_t first_missing(const ChannelKey& channel) const;
  Shard link_of(const ChannelKey& channel) const;
  void write(const Message& message, const CallRef* finisher, bool is_placed = true);
  void describe(const Message& message, const CallRef& poster, bool is_awaited,
                Endpoint& endpoint) const;
  void sort_in(const Message& message, const CallRef& poster, const CallRef* finisher);
  void write_sorted(Unsorted next);
  void add_folded_until(uint64_t time_ns);

  EndpointWriter& writer_;
  const Definitions& definitions_;
  const Hints& hints_;
  bool keeps_own_;
  uint64_t first_sure_id_ = 0;

  // Threads' chunks are not in the order of posting, so their endpoints are sorted. All channels go
  // to their links in one order, as those of one thread do. The two sides of a link then soon have
  // had equally many on each after a gap.
  Reorder<Unsorted> unsorted_;
  ThreadOrder threads_;
  size_t taken_counts_ = 0;
  uint64_t counted_until_ns_ = 0;

  // The latest operations, by id. Most end while they are here, and need none of the maps below.
  std::deque<std::pair<Message, std::optional<Ending>>> recent_;

  std::map<uint64_t, Message> open_;                    // By id.
  std::set<std::pair<ChannelKey, uint64_t>> patterns_;  // The same, by what they could match.
  std::unordered_map<uint64_t, Ending> early_;          // Ended in a chunk before their thread's.
  std::multimap<uint64_t, ChannelKey> blocked_;  // Lines, by the open operation in their way.
  // The first operation of each pattern whose match is not known: a wildcard, or one after a
  // cancel.
  std::map<ChannelKey, uint64_t> unknown_;
  std::map<ChannelKey, Line> lines_;
  size_t waiting_ = 0;
  uint64_t steps_left_ = kMaxInFlight;  // Keeps the work linear, whatever the file holds.
  bool is_broken_ = false;
};

}  // namespace hpcprof::report
