#include "writer/tracks/folded_operations.h"

#include <algorithm>
#include <utility>

namespace hpcprof {
namespace {

constexpr size_t kMaxEntries = 1 << 16;  // This bounds our memory.
constexpr uint64_t kPackedEntryBytes = 12;

}  // namespace

void FoldedOperations::add(const format::Send& send) {
  if (send.pending) return begin({send.id, send.comm, send.peer, send.tag, Open::Kind::kSend});
  last_id_ = std::max(last_id_, send.id);
  count_message(send.comm, send.peer, send.tag, true);
}

void FoldedOperations::add(const format::Post& post) {
  begin({post.id, post.comm, post.peer, post.tag, Open::Kind::kReceive});
}

void FoldedOperations::add(const format::Receive& receive) {
  last_id_ = std::max(last_id_, receive.id);
  const Open::Kind kind = receive.posted ? end(receive.id).kind : Open::Kind::kReceive;
  if (kind == Open::Kind::kEnded) keep(receive);
  if (kind == Open::Kind::kReceive) count_message(receive.comm, receive.peer, receive.tag, false);
}

void FoldedOperations::add(const format::Completion& completion) {
  const Open open = end(completion.id);
  if (open.kind == Open::Kind::kEnded) return keep(completion);
  if (open.kind == Open::Kind::kOther || completion.outcome == format::Outcome::kCancelled) return;
  // It is not known which message it took, or whether it took any.
  if (completion.outcome == format::Outcome::kUncertain || open.peer == format::kAny ||
      open.tag == format::kAny) {
    return give_up();
  }
  count_message(open.comm, open.peer, open.tag, open.kind == Open::Kind::kSend);
}

void FoldedOperations::add(const format::Collective& collective) {
  if (collective.pending) begin({collective.id});
  count_collective(collective.comm, 0);
}

void FoldedOperations::add(const format::Access& access) {
  if (access.pending) begin({access.id});
  if (access.pending && access.request != 0) count_collective(access.comm, access.request);
}

void FoldedOperations::add(const FoldedOperations& other) {
  if (!other.is_whole_) return give_up();
  last_id_ = std::max(last_id_, other.last_id_);
  for (const auto& [key, messages] : other.messages_) count_messages(messages);
  for (const auto& [key, count] : other.collectives_) {
    if (has_room()) collectives_[key] += count;
  }
  for (const Open& operation : other.open_) {
    if (operation.kind != Open::Kind::kEnded) begin(operation);
  }
  for (const Ending& ending : other.endings_) {
    if (const auto* const receive = std::get_if<format::Receive>(&ending)) add(*receive);
    if (const auto* const done = std::get_if<format::Completion>(&ending)) add(*done);
  }
}

bool FoldedOperations::resume(format::Encoder& out, LatestCall latest, uint64_t most_bytes) {
  if (!is_whole_ || size() * kPackedEntryBytes > most_bytes) return false;
  out.add(format::Resume{last_id_, latest.end_ns});
  for (const auto& [key, messages] : messages_) out.add(messages);
  for (const auto& [key, count] : collectives_)
    out.add(format::FoldedCollectives{key.first, key.second, count});
  out.add(format::Unlisted{latest.site, false});
  for (const Ending& ending : endings_) {
    if (const auto* const receive = std::get_if<format::Receive>(&ending)) out.add(*receive);
    if (const auto* const done = std::get_if<format::Completion>(&ending)) out.add(*done);
  }
  for (const auto& [id, comm, peer, tag, kind] : open_) {
    if (kind == Open::Kind::kSend) out.add(format::Send{id, 0, comm, peer, tag, true});
    if (kind == Open::Kind::kReceive) out.add(format::Post{id, comm, peer, tag});
  }
  *this = {};
  return true;
}

bool FoldedOperations::has_room() {
  if (size() >= kMaxEntries) give_up();
  return is_whole_;
}

void FoldedOperations::give_up() {
  *this = {};
  is_whole_ = false;
}

void FoldedOperations::begin(const Open& operation) {
  last_id_ = std::max(last_id_, operation.id);
  if (!has_room()) return;
  if (open_.empty() || open_.back().id < operation.id) [[likely]] {
    return open_.push_back(operation);
  }
  open_.insert(std::ranges::upper_bound(open_, operation.id, {}, &Open::id), operation);
}

// The result's kind is kEnded if the operation did not begin in this gap.
FoldedOperations::Open FoldedOperations::end(uint64_t id) {
  const auto found = std::ranges::lower_bound(open_, id, {}, &Open::id);
  if (found == open_.end() || found->id != id || found->kind == Open::Kind::kEnded)
    return {.kind = Open::Kind::kEnded};
  const Open operation = *found;
  found->kind = Open::Kind::kEnded;
  if (2 * ++ended_ > open_.size()) {
    std::erase_if(open_, [](const Open& open) { return open.kind == Open::Kind::kEnded; });
    ended_ = 0;
  }
  return operation;
}

void FoldedOperations::keep(const Ending& ending) {
  if (has_room()) endings_.push_back(ending);
}

void FoldedOperations::count_messages(const format::FoldedMessages& more) {
  const auto& [comm, peer, sent, count, tag_sum] = more;
  if (peer < 0 || !has_room()) return;
  const uint64_t key = uint64_t{comm} << 32 | static_cast<uint32_t>(peer) << 1 | (sent ? 1 : 0);
  format::FoldedMessages& messages =
      messages_.try_emplace(key, format::FoldedMessages{comm, peer, sent}).first->second;
  messages.count += count;
  messages.tag_sum += tag_sum;
}

void FoldedOperations::count_message(uint32_t comm, int32_t peer, int32_t tag, bool sent) {
  count_messages({comm, peer, sent, 1, format::hash_of_tag(tag)});
}

void FoldedOperations::count_collective(uint32_t comm, uint32_t request) {
  if (has_room()) ++collectives_[{comm, request}];
}

}  // namespace hpcprof
