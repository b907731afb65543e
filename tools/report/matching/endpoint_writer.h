// Makes one rank's endpoints from its calls, and sends each to its shard.
#pragma once

#include "tools/report/matching/rank_trace.h"

namespace hpcprof::report {

class EndpointWriter {
 public:
  // `traits` are by origin.
  EndpointWriter(const Process& process, std::span<const CallTraits> traits, BlockStore& store)
      : rank(matched_rank(process)),
        process_(process),
        traits_(traits),
        endpoints_(store, static_cast<uint64_t>(rank)),
        claims_(store) {}

  const CallTraits& traits_of(const CallRef& call) const { return traits_[call.site]; }

  // `waiter` is null if no call waited for it.
  [[gnu::always_inline]] void describe(Endpoint& endpoint, uint64_t key, int32_t tag,
                                       const CallRef& poster, const CallRef* waiter) const {
    const bool is_posted = poster.is_listed && !is_edge(poster.span.begin_ns);
    endpoint = {};
    endpoint.key = key;
    endpoint.post_ns = poster.span.begin_ns;
    endpoint.post_thread = poster.thread;
    endpoint.tag = tag;
    endpoint.flags = is_posted ? Endpoint::kPosted : 0;
    if (waiter == nullptr || !waiter->is_listed || traits_of(*waiter).never_waits ||
        is_edge(waiter->span.end_ns))
      return;
    endpoint.flags |= Endpoint::kAwaited | (waiter->is_finished ? 0 : Endpoint::kUnfinished);
    endpoint.delay_ns = waiter->span.begin_ns - poster.span.begin_ns;
    endpoint.length_ns = waiter->span.length();
    endpoint.call = waiter->index;
    endpoint.thread = waiter->thread;
    endpoint.site = waiter->site;
  }

  // The caller may add to the result, until its next call.
  [[gnu::always_inline]] Endpoint& add(Shard shard, uint64_t key, int32_t tag,
                                       const CallRef& poster, const CallRef* waiter) {
    Endpoint& endpoint = endpoints_.append(shard.address);
    describe(endpoint, key, tag, poster, waiter);
    latest_ = {shard, &endpoint};
    return endpoint;
  }

  void add(Shard shard, const Endpoint& endpoint) { endpoints_.append(shard.address) = endpoint; }

  struct Written {
    Shard shard{};
    const Endpoint* endpoint = nullptr;  // It lasts until another is added.
  };

  // What `add` has written last, if anything since the previous call of this.
  Written take_latest() { return std::exchange(latest_, {}); }

  // Adds an endpoint like `model`, whose call both posted and finished it, for another such call.
  [[gnu::always_inline]] Endpoint& repeat(Shard shard, size_t hint, const Endpoint& model,
                                          Interval span, uint64_t call) {
    Endpoint& endpoint = endpoints_.append(shard.address, hint) = model;
    endpoint.post_ns = span.begin_ns;
    if (model.has(Endpoint::kAwaited)) {
      endpoint.length_ns = span.end_ns - span.begin_ns;
      endpoint.call = call;
    }
    return endpoint;
  }

  // Whether an endpoint's flags depend on its times.
  bool has_window_edges() const { return process_.facts.windowed; }

  const Process& process() const { return process_; }
  bool is_cut(Interval span) const { return is_edge(span.begin_ns) || is_edge(span.end_ns); }

  // For a call whose partners can never be known, or null.
  [[gnu::noinline]] void add_unexplained(const CallRef* waiter) {
    if (waiter == nullptr) return;
    Endpoint endpoint;
    describe(endpoint, 0, 0, *waiter, waiter);
    if (!endpoint.has(Endpoint::kAwaited)) return;
    claims_.append(RankWindow::holding(rank, endpoint.call)) = Wait::unexplained(endpoint);
  }

  // Orders two ranks as a message would, though none is sent. Signals of one role, key and tag meet
  // in their order.
  [[gnu::noinline]] void add_signal(int32_t from, int32_t to, CallRole role, uint64_t key,
                                    int32_t tag, const CallRef& poster, const CallRef* waiter) {
    if (from == to) return;
    if (from < 0 || to < 0 || key == 0) return add_unexplained(waiter);
    add(Shard::link(from, to), hash_combine(key, static_cast<uint64_t>(role)), tag, poster, waiter)
        .role = role;
  }

  Parcels take_endpoints() { return endpoints_.finish(); }
  Parcels take_claims() { return claims_.finish(); }

  const int32_t rank;

 private:
  // A call that crosses an edge of the recording's window was cut off there.
  [[gnu::always_inline]] bool is_edge(uint64_t time_ns) const {
    return process_.facts.windowed && is_window_edge(time_ns);
  }

  bool is_window_edge(uint64_t time_ns) const {
    const auto window = std::ranges::lower_bound(process_.windows, time_ns, {}, &Interval::end_ns);
    return window != process_.windows.end() &&
           (window->begin_ns == time_ns || window->end_ns == time_ns);
  }

  const Process& process_;
  const std::span<const CallTraits> traits_;
  Outbox<Endpoint> endpoints_;
  Outbox<Wait> claims_;
  Written latest_;
};

}  // namespace hpcprof::report
