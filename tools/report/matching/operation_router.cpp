#include "tools/report/matching/operation_router.h"

#include "tools/report/matching/waiting.h"

namespace hpcprof::report {
namespace {

constexpr size_t kMaxProbes = 4096;

// The signals of an epoch, as tags. A library may block an origin at either end of its epoch.
enum EpochSignal : int32_t { kPostToStart, kPostToComplete, kCompleteToWait };

}  // namespace

OperationRouter::OperationRouter(const Definitions& definitions, EndpointWriter& writer,
                                 const Hints& hints, bool numbers_operations)
    : definitions_(definitions),
      writer_(writer),
      hints_(hints),
      numbers_operations_(numbers_operations),
      messages_(writer, definitions, hints, numbers_operations),
      collectives_(writer, definitions, hints.has_threads, hints.is_all_doubtful, hints.gaps) {}

void OperationRouter::add(const Slice& call) {
  Thread& thread = thread_of(call.thread);
  if (thread.lacks_partner) writer_.add_unexplained(&thread.call);
  const uint64_t idle_ns = saturating_sub(call.span.begin_ns, thread.call.span.end_ns);
  new (&thread.call) CallRef{{call.span.begin_ns, call.span.end_ns},
                             call.index,
                             origin_of(definitions_, call.site, call.path),
                             call.thread,
                             true,
                             call.is_finished};
  const CallTraits& traits = writer_.traits_of(thread.call);
  // The empty polls before it were waiting too, and so was the idle time between them.
  if (traits.is_poll) thread.call.span.begin_ns -= std::min(thread.polled_ns, idle_ns);
  thread.polled_ns = 0;
  thread.lacks_partner = traits.has_epoch_partner && call.is_finished;
  if (traits.has_unknown_partner && call.span.length() >= kNoticeableNs) [[unlikely]] {
    writer_.add_unexplained(&thread.call);
  }
  now_ns_ = call.span.end_ns;
  if (const auto* open = call.detail.as<format::OpenCall>()) add_unfinished(thread.call, *open);
}

void OperationRouter::add(const Total& total) {
  if (total.is_polling)
    add_to(thread_of(total.thread).polled_ns, saturating_add(total.total_ns, total.idle_ns));
}

void OperationRouter::add(const Operation& operation) {
  const Owner& owner = *operation.call;
  if (owner.thread != operating_thread_) [[unlikely]] {
    note_thread(owner.thread);
  }
  if (is_stopped_) return;
  Thread& thread = thread_of(owner.thread);
  if (!owner.is_listed) {
    const uint64_t near_ns = thread.call.span.end_ns;
    thread.call = {{near_ns, near_ns}, 0, owner.site, owner.thread};
    thread.call.is_outside = owner.overlap == Overlap::kNone;
    thread.polled_ns = 0;
  }
  thread.lacks_partner = false;
  last_id_ = std::max(last_id_, operation.id);
  const CallRef& call = thread.call;
  const CallTraits& traits = writer_.traits_of(call);
  const uint64_t index = numbers_operations_ ? operation.index : Endpoint::kNoOperation;

  using enum Operation::Kind;
  if (operation.kind == kSend) {
    const PostingOrder::Message send{
        operation.id,
        channel_of(operation.communicator, operation.peer, operation.tag, true),
        call,
        index,
        traits.is_buffered || (traits.sends_eagerly && operation.bytes_sent <= kEagerSendBytes),
        Endpoint::clamp_bytes(operation.bytes_sent)};
    operation.is_pending ? messages_.open(send) : messages_.add(send);
  } else if (operation.kind == kReceive || operation.kind == kPost) {
    add_receive(operation, thread, index);
  } else if (operation.kind == kCollective) {
    const bool moves_nothing = traits.role == CallRole::kAllToAll && operation.bytes_received == 0;
    collectives_.add(
        {operation.id, operation.communicator, 0, moves_nothing ? CallRole::kOther : traits.role,
         operation.peer, call, index, operation.is_pending, true,
         Endpoint::clamp_bytes(std::max(operation.bytes_sent, operation.bytes_received))});
  } else if (operation.kind == kAccess) {
    add_access(operation, thread);
  } else if (others_.erase(operation.id) == 0 &&
             !collectives_.end(operation.id,
                               operation.outcome == format::Outcome::kDone ? &call : nullptr)) {
    messages_.end(operation.id, {operation.outcome, call});
  }
  if (messages_.is_broken() || collectives_.is_broken()) stop();
}

// A blocking call that finds the router at rest leaves it so. Its endpoints then depend on nothing
// but its pattern, its times and its collectives' ordinals, so those of one call serve as models.
void OperationRouter::add(const CallBatch& batch) {
  models_.resize(batch.operations.size());
  by_pattern_.assign(batch.patterns.size(), std::nullopt);
  for (size_t next = 0; next < batch.calls.size();) {
    const CallBatch::Call& call = batch.calls[next];
    const CallBatch::Pattern& pattern = batch.patterns[call.pattern];
    if (!is_at_rest(thread_of(batch.thread)) || !is_self_contained(batch, pattern)) {
      add(batch.slice_of(call));
      batch.for_each_operation(call, [this](const Operation& operation) { add(operation); });
      ++next;
    } else if (!by_pattern_[call.pattern]) {
      add_and_keep_models(batch, call);
      ++next;
    } else {
      next = add_repeats(batch, next);
    }
  }
}

bool OperationRouter::is_at_rest(const Thread& thread) const {
  return messages_.is_idle() && !is_stopped_ && !numbers_operations_ &&
         !writer_.has_window_edges() && thread.probes.empty() && !thread.lacks_partner &&
         thread.polled_ns == 0;
}

// Each of its operations ends in the call that posts it, and has at most one endpoint.
bool OperationRouter::is_self_contained(const CallBatch& batch,
                                        const CallBatch::Pattern& pattern) const {
  const CallTraits& traits = writer_.traits_of({.site = pattern.site});
  return !traits.has_epoch_partner && !traits.has_unknown_partner &&
         traits.role != CallRole::kNeighbours &&
         std::ranges::none_of(batch.operations_of(pattern), [](const Operation& operation) {
           return operation.is_pending || operation.is_ending;
         });
}

// It keeps none if some operation got no endpoint, or one whose partner is in doubt.
void OperationRouter::add_and_keep_models(const CallBatch& batch, const CallBatch::Call& call) {
  add(batch.slice_of(call));
  const CallBatch::Pattern& pattern = batch.patterns[call.pattern];
  const auto models = std::span(models_).subspan(pattern.first_operation, pattern.operations);
  size_t kept = 0;
  writer_.take_latest();
  batch.for_each_operation(call, [&](const Operation& operation) {
    add(operation);
    const auto [shard, endpoint] = writer_.take_latest();
    if (endpoint == nullptr || endpoint->has(Endpoint::kDoubtful)) return;
    const bool is_collective = operation.kind == Operation::Kind::kCollective;
    models[kept++] = {
        *endpoint, shard,
        Outbox<Endpoint>::hint_for((is_collective ? shard.with_ordinal(0) : shard).address),
        operation.id - call.base_id,
        is_collective ? std::optional(operation.communicator) : std::nullopt};
  });
  if (kept == models.size()) by_pattern_[call.pattern] = models;
}

// Adds the calls from `first` on while they have models. Returns where it stopped.
size_t OperationRouter::add_repeats(const CallBatch& batch, size_t first) {
  const std::span<const CallBatch::Call> calls = batch.calls;
  const auto* const by_pattern = by_pattern_.data();
  uint64_t last_id = last_id_;
  size_t next = first;
  std::span<const Model> models = *by_pattern[calls[next].pattern];
  for (bool has_more = true; has_more;) {
    const CallBatch::Call call = calls[next];
    const uint64_t index = batch.first_index + next++;
    // The next call's models are fetched before this call's stores, which loads may wait for.
    has_more = next < calls.size() && by_pattern[calls[next].pattern];
    for (const Model& model :
         std::exchange(models, has_more ? *by_pattern[calls[next].pattern] : models)) {
      last_id = std::max(last_id, call.base_id + model.id);
      if (model.collective_on) {
        const uint32_t ordinal = collectives_.take_ordinal(*model.collective_on);
        writer_
            .repeat(model.shard.with_ordinal(ordinal), model.hint, model.endpoint, call.span, index)
            .tag = static_cast<int32_t>(ordinal);
      } else {
        writer_.repeat(model.shard, model.hint, model.endpoint, call.span, index);
      }
    }
  }
  last_id_ = last_id;
  add(batch.slice_of(calls[next - 1]));  // It only becomes the thread's latest call.
  return next;
}

void OperationRouter::add_receive(const Operation& receive, Thread& thread, uint64_t index) {
  const ChannelKey channel = channel_of(receive.communicator, receive.peer, receive.tag, false);
  if (!receive.is_ending && !receive.is_pending && thread.probes.empty()) {
    return messages_.add({receive.id, channel, thread.call, index});
  }
  const PostingOrder::Ending arrival{format::Outcome::kDone, thread.call, channel, index};
  if (receive.is_ending) return messages_.end(receive.id, arrival);
  PostingOrder::Message message{receive.id, channel, thread.call};
  const auto probe = thread.probes.extract(channel);
  const bool was_probed = !probe.empty();
  if (was_probed) message.poster = probe.mapped();
  if (channel.peer == format::kAny || channel.tag == format::kAny) give_up_probes(thread, channel);
  if (!receive.is_pending && !was_probed) {
    message.operation = index;
    return messages_.add(message);
  }
  messages_.open(message);
  if (!receive.is_pending) messages_.end(receive.id, arrival);
}

// It is not known which message those probes found, or which receive takes it.
void OperationRouter::give_up_probes(Thread& thread, const std::optional<ChannelKey>& wildcard) {
  std::erase_if(thread.probes, [&](const auto& entry) {
    const auto& [found, probe] = entry;
    if (wildcard && (found.communicator != wildcard->communicator ||
                     (found.peer != wildcard->peer && wildcard->peer != format::kAny) ||
                     (found.tag != wildcard->tag && wildcard->tag != format::kAny))) {
      return false;
    }
    if (probe.span.length() >= kNoticeableNs) writer_.add_unexplained(&probe);
    return true;
  });
}

void OperationRouter::add_access(const Operation& access, Thread& thread) {
  const CallRef& call = thread.call;
  const CallRole role = writer_.traits_of(call).role;
  const uint64_t key = definitions_.communicators.at(access.communicator).key;
  if (role == CallRole::kStart && access.is_pending) {
    const CallRef maker{
        .site = definitions_.slot_of(access.access->request_site, Role::kCommunication)};
    CallRole started = writer_.traits_of(maker).started_role;
    if (started == CallRole::kAllToAll && access.bytes_received == 0) started = CallRole::kOther;
    collectives_.add({access.id, access.communicator, access.access->request, started, access.peer,
                      call, Endpoint::kNoOperation, true, access.access->request != 0,
                      Endpoint::clamp_bytes(std::max(access.bytes_sent, access.bytes_received))});
  } else if (access.is_pending) {
    if (others_.size() < kMaxInFlight) others_.insert(access.id);
  } else if (role == CallRole::kProbe) {
    if (thread.probes.size() >= kMaxProbes) give_up_probes(thread, std::nullopt);
    thread.probes.try_emplace(channel_of(access.communicator, access.peer, access.tag, false),
                              call);
  } else if (role >= CallRole::kWinPost && role <= CallRole::kWinWait) {
    add_epoch(call, key, access.peer);
  } else if (role >= CallRole::kLock && role <= CallRole::kUnlock && key != 0 && access.peer >= 0) {
    const std::pair lock(key, access.peer);
    if (role == CallRole::kLock && thread.locks.size() < kMaxIds) {
      thread.locks[lock] = access.access->exclusive;
    }
    const auto held = thread.locks.find(lock);
    if (call.is_listed) {
      Endpoint& endpoint = writer_.add(Shard::lock(access.peer), key, 0, call, &call);
      endpoint.role = role;
      if (held != thread.locks.end() && held->second) endpoint.flags |= Endpoint::kExclusive;
    }
    if (role == CallRole::kUnlock) thread.locks.erase(lock);
  }
}

void OperationRouter::add_epoch(const CallRef& call, uint64_t window, int32_t peer) {
  // A gap's epochs are not counted, and after one that is left out none would meet its partner.
  lacks_epochs_ |= hints_.gaps != nullptr && !hints_.gaps->precedes_all(call);
  if (lacks_epochs_) return writer_.add_unexplained(&call);
  const auto give = [&](EpochSignal signal) {
    writer_.add_signal(writer_.rank, peer, CallRole::kWinPost, window, signal, call, nullptr);
  };
  const auto await = [&](EpochSignal signal) {
    writer_.add_signal(peer, writer_.rank, CallRole::kWinPost, window, signal, call, &call);
  };
  const CallRole role = writer_.traits_of(call).role;
  if (role == CallRole::kWinPost) {
    give(kPostToStart);
    give(kPostToComplete);
  } else if (role == CallRole::kWinComplete) {
    await(kPostToComplete);
    if (call.is_finished) give(kCompleteToWait);
  } else {
    await(role == CallRole::kWinStart ? kPostToStart : kCompleteToWait);
  }
}

// Such a call has recorded no operation, but the file says what it was waiting for.
void OperationRouter::add_unfinished(const CallRef& call, const format::OpenCall& open) {
  const CallTraits& traits = writer_.traits_of(call);
  const uint32_t communicator = definitions_.communicators.slot_of(open.comm);
  const size_t pairs = std::min(open.peers.size(), open.tags.size());
  const auto add_message = [&](size_t i, bool is_send) {
    messages_.add({++last_id_, channel_of(communicator, open.peers[i], open.tags[i], is_send), call,
                   Endpoint::kNoOperation, is_send && pairs == 2});
  };
  if (open.collective || pairs > 0) note_thread(call.thread);
  bool is_explained = !is_stopped_;
  if (is_stopped_) {
  } else if (open.collective) {
    collectives_.add({++last_id_, communicator, 0, traits.role, format::kNone, call});
  } else if (traits.role == CallRole::kSendrecv && pairs == 2) {
    add_message(0, false);
    add_message(1, true);
  } else if (traits.posts_one && pairs == 1) {
    add_message(0, traits.role == CallRole::kSend);
  } else if (traits.has_epoch_partner && pairs > 0) {
    const uint64_t window = definitions_.communicators.at(communicator).key;
    for (size_t i = 0; i < pairs; ++i) add_epoch(call, window, open.peers[i]);
  } else {
    is_explained = false;
    for (size_t i = 0; i < pairs; ++i)
      is_explained |= messages_.await(call, open.peers[i], open.tags[i]);
    is_explained = is_explained || collectives_.await(call, communicator);
  }
  if (!is_explained && traits.role != CallRole::kInit) writer_.add_unexplained(&call);
}

void OperationRouter::add(const Gap& gap) {
  if (gap.kind == Gap::Kind::kUnflushed) {
    is_stopped_ |= has_threads_;
    return;
  }
  if (gap.kind == Gap::Kind::kOperations) note_thread(gap.thread);
  if (gap.kind == Gap::Kind::kOperations && hints_.gaps != nullptr) return;
  const bool may_resume = !is_stopped_ && gap.kind == Gap::Kind::kOperations;
  stop();
  may_resume_ = may_resume;
}

// The counts of several threads come through the hints instead.
void OperationRouter::add(const Measurement& measurement) {
  if (const auto* const resume = measurement.record.as<format::Resume>()) {
    forget_calls(thread_of(measurement.thread));
    if (!may_resume_ || has_threads_ || hints_.has_threads) return;
    may_resume_ = is_stopped_ = false;
    lacks_epochs_ = true;
    gap_ns_ = std::exchange(listed_until_ns_, kUnbounded);
    messages_.resume(std::max(last_id_, resume->last_id));
  } else if (is_stopped_ || hints_.has_threads) {
    return;
  } else if (const auto* const messages = measurement.record.as<format::FoldedMessages>()) {
    messages_.add_folded(*messages, gap_ns_);
  } else if (const auto* const collectives = measurement.record.as<format::FoldedCollectives>()) {
    collectives_.add(*collectives);
  }
}

void OperationRouter::forget_calls(Thread& thread) {
  give_up_probes(thread, std::nullopt);
  thread.locks.clear();
  thread.polled_ns = 0;
}

OperationRouter::Hints OperationRouter::finish() {
  Hints next{.has_threads = has_threads_, .gaps = hints_.gaps};
  for (uint32_t slot = 0; slot < threads_.slots(); ++slot)
    give_up_probes(threads_.at(slot), std::nullopt);
  next.doubtful = messages_.finish(!is_stopped_ && listed_until_ns() == kUnbounded);
  collectives_.finish();
  if (messages_.is_broken() || collectives_.is_broken()) stop();
  // What one thread lost may precede what another has.
  next.is_all_doubtful = has_threads_ && listed_until_ns_ != kUnbounded;
  if (next.is_all_doubtful) listed_until_ns_ = 0;
  if (!hints_.has_threads) next.doubtful.clear();
  return next;
}

void OperationRouter::note_thread(uint32_t id) {
  has_threads_ |= operating_thread_.value_or(id) != id;
  operating_thread_ = id;
  is_stopped_ |= has_threads_ && !hints_.has_threads;  // The next pass will do it.
}

void OperationRouter::stop() {
  is_stopped_ = true;
  may_resume_ = false;
  listed_until_ns_ = std::min(listed_until_ns_, now_ns_);
}

ChannelKey OperationRouter::channel_of(uint32_t communicator, int32_t peer, int32_t tag,
                                       bool is_send) const {
  return {definitions_.communicators.at(communicator).key, peer, tag, is_send};
}

}  // namespace hpcprof::report
