// Turns one rank's operations into endpoints: messages and collectives through their orders, and
// one-sided synchronisation directly.
#pragma once

#include "tools/report/matching/collective_order.h"
#include "tools/report/matching/posting_order.h"
#include "tools/report/model/call_batch.h"

namespace hpcprof::report {

class OperationRouter {
 public:
  using Hints = PostingOrder::Hints;

  OperationRouter(const Definitions& definitions, EndpointWriter& writer, const Hints& hints,
                  bool numbers_operations);

  void add(const Slice& call);
  void add(const Total& total);
  void add(const Operation& operation);
  void add(const Gap& gap);
  void add(const Measurement& measurement);  // It takes those that make up for a gap.
  void add(const CallBatch& batch);

  // If the result is not what this pass was given, its endpoints are wrong: make another.
  Hints finish();

  // From when operations are missing for good; kUnbounded if none are.
  uint64_t listed_until_ns() const {
    return std::min(listed_until_ns_,
                    hints_.gaps != nullptr ? hints_.gaps->listed_until_ns() : kUnbounded);
  }

 private:
  struct Thread {
    CallRef call;  // The latest one.
    uint64_t polled_ns = 0;
    bool lacks_partner = false;  // That call must have had some, and none is named yet.
    std::map<ChannelKey, CallRef>
        probes;  // The first to find each message that is not received yet.
    std::map<std::pair<uint64_t, int32_t>, bool> locks;  // Whether each is exclusive.
  };

  // What an operation of a batch's pattern wrote in one call.
  struct Model {
    Endpoint endpoint;
    Shard shard{};
    size_t hint = 0;                        // For the outbox.
    uint64_t id = 0;                        // As in the pattern.
    std::optional<uint32_t> collective_on;  // A communicator's slot.
  };

  Thread& thread_of(uint32_t id) {
    if (id != thread_id_ || thread_ == nullptr) [[unlikely]] {
      thread_ = &threads_.obtain(thread_id_ = id);
    }
    return *thread_;
  }

  bool is_at_rest(const Thread& thread) const;
  bool is_self_contained(const CallBatch& batch, const CallBatch::Pattern& pattern) const;
  void add_and_keep_models(const CallBatch& batch, const CallBatch::Call& call);
  size_t add_repeats(const CallBatch& batch, size_t first);
  void note_thread(uint32_t id);
  void stop();
  void forget_calls(Thread& thread);
  ChannelKey channel_of(uint32_t communicator, int32_t peer, int32_t tag, bool is_send) const;
  void add_receive(const Operation& receive, Thread& thread, uint64_t index);
  void give_up_probes(Thread& thread, const std::optional<ChannelKey>& wildcard);
  void add_access(const Operation& access, Thread& thread);
  void add_epoch(const CallRef& call, uint64_t window, int32_t peer);
  void add_unfinished(const CallRef& call, const format::OpenCall& open);

  const Definitions& definitions_;
  EndpointWriter& writer_;
  const Hints& hints_;
  const bool numbers_operations_;
  PostingOrder messages_;
  CollectiveOrder collectives_;
  std::set<uint64_t> others_;  // Pending operations that meet no partner.

  std::vector<Model> models_;  // By the place in the current batch's `operations`.
  std::vector<std::optional<std::span<const Model>>> by_pattern_;

  IdTable<Thread> threads_;
  Thread* thread_ = nullptr;
  uint32_t thread_id_ = 0;
  std::optional<uint32_t> operating_thread_;
  uint64_t now_ns_ = 0, last_id_ = 0, listed_until_ns_ = kUnbounded;
  uint64_t gap_ns_ = 0;  // When the latest gap that has ended began.
  bool has_threads_ = false, is_stopped_ = false;
  bool may_resume_ = false;  // Only a gap has stopped it.
  bool lacks_epochs_ = false;
};

}  // namespace hpcprof::report
