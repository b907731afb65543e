#include "tools/report/matching/collective_order.h"

namespace hpcprof::report {

CollectiveOrder::CollectiveOrder(EndpointWriter& writer, const Definitions& definitions,
                                 bool has_threads, bool is_doubtful, const ThreadGaps* gaps)
    : writer_(writer),
      definitions_(definitions),
      has_threads_(has_threads),
      is_doubtful_(is_doubtful),
      gaps_(gaps),
      ordinals_(definitions.communicators.slots()),
      memberships_(definitions.groups.size()) {}

void CollectiveOrder::add(const Collective& collective) {
  if (collective.is_pending) {
    is_broken_ |= pending_.size() >= kMaxInFlight ||
                  !pending_.emplace(collective.id, Pending{collective}).second;
  }
  if (!has_threads_) return number(collective);
  unordered_.add(collective, [this](const Collective& next) { number(next); });
}

void CollectiveOrder::add(const format::FoldedCollectives& folded) {
  const uint32_t slot = definitions_.communicators.slot_of(folded.comm);
  (folded.request != 0 ? starts_[uint64_t{slot} << 32 | folded.request] : ordinals_[slot]) +=
      static_cast<uint32_t>(folded.count);
}

void CollectiveOrder::number(const Collective& collective) {
  is_broken_ |= has_threads_ && collective.id < std::exchange(last_id_, collective.id);
  if (gaps_ != nullptr && gaps_->is_certain(collective.poster)) {
    for (const auto& counts : gaps_->take_until(collective.poster.span.begin_ns, taken_counts_)) {
      for (const format::FoldedCollectives& folded : counts.collectives) add(folded);
    }
  }
  const uint64_t request = uint64_t{collective.communicator} << 32 | collective.request;
  uint32_t ordinal = 0;
  if (collective.is_known) {
    ordinal = collective.request != 0 ? starts_[request]++ : take_ordinal(collective.communicator);
  }
  if (!collective.is_pending) return write(collective, ordinal, &collective.poster);
  const auto found = pending_.find(collective.id);
  if (found == pending_.end()) return;
  Pending& pending = found->second;
  pending.ordinal = ordinal;
  if (pending.has_ended) end(collective.id, pending.finisher ? &*pending.finisher : nullptr);
}

bool CollectiveOrder::end(uint64_t id, const CallRef* call) {
  const auto found = pending_.find(id);
  if (found == pending_.end()) return false;
  Pending& pending = found->second;
  if (pending.ordinal) {
    write(pending.collective, *pending.ordinal, call);
    pending_.erase(found);
  } else {
    pending.has_ended = true;
    if (call != nullptr) pending.finisher = *call;
  }
  return true;
}

bool CollectiveOrder::await(const CallRef& call, uint32_t communicator) {
  const auto oldest = std::ranges::find_if(pending_, [&](const auto& entry) {
    return entry.second.collective.communicator == communicator && !entry.second.has_ended;
  });
  return oldest != pending_.end() && end(oldest->first, &call);
}

void CollectiveOrder::finish() {
  unordered_.finish([this](const Collective& next) { number(next); });
  for (const auto& [id, pending] : pending_) {
    if (pending.ordinal) write(pending.collective, *pending.ordinal, nullptr);
  }
}

void CollectiveOrder::write(const Collective& collective, uint32_t ordinal,
                            const CallRef* finisher) {
  const Communicator& communicator = definitions_.communicators.at(collective.communicator);
  const Group& group = definitions_.groups[communicator.group];
  if (communicator.key == 0 || !collective.is_known || is_doubtful_ ||
      (gaps_ != nullptr && !gaps_->is_certain(collective.poster)))
    return writer_.add_unexplained(finisher);
  const uint64_t key = collective.request != 0
                           ? hash_combine(communicator.key, collective.request) | 1
                           : communicator.key;
  const auto tag = static_cast<int32_t>(ordinal);
  if (collective.role == CallRole::kNeighbours && group.has_topology) {
    for (const int32_t to : group.destinations) {
      writer_.add_signal(writer_.rank, to, collective.role, key, tag, collective.poster, finisher);
    }
    for (const int32_t from : group.sources) {
      writer_.add_signal(from, writer_.rank, collective.role, key, tag, collective.poster,
                         finisher);
    }
    finisher = nullptr;  // The others cannot hold it up.
  }
  const Membership& known = memberships_[communicator.group];
  const Membership& member = known.size != 0 ? known : membership(group);
  Endpoint& endpoint =
      writer_.add(Shard::group(member.hash, ordinal), key, tag, collective.poster, finisher);
  endpoint.operation = collective.operation;
  endpoint.flags |= member.flags;
  endpoint.role = collective.role;
  endpoint.root = collective.root;
  endpoint.next_rank = member.next_rank;
  endpoint.position = member.position;
  endpoint.size = member.size;
  endpoint.bytes = collective.bytes;
}

const CollectiveOrder::Membership& CollectiveOrder::membership(const Group& group) {
  Membership& member = memberships_[static_cast<size_t>(&group - definitions_.groups.data())];
  const auto &own = group.members, &remote = group.remote_members;
  const auto self = std::ranges::find(own, writer_.rank);
  member.size = static_cast<uint32_t>(own.size() + remote.size());
  member.position = static_cast<uint32_t>(self - own.begin());
  member.hash = hash_of_ranks(own) + hash_of_ranks(remote);
  member.next_rank = writer_.rank;
  if (self == own.end()) return member;
  member.next_rank = self + 1 != own.end() ? self[1] : (remote.empty() ? own : remote).front();
  if (!remote.empty()) {
    member.flags = Endpoint::kIsInter | (own.front() < remote.front() ? Endpoint::kSecondSide : 0);
  }
  return member;
}

}  // namespace hpcprof::report
