#include "tools/report/domains/mpi/traffic.h"

#include "tools/report/model/call_batch.h"
#include "tools/report/model/domain_sink.h"

namespace hpcprof::report {
namespace {

// It also adds the operations' bytes to the totals of their sites.
class TrafficSink final : public DomainSink<MpiTraffic>, public CallBatchSink {
 public:
  static constexpr bool kAlwaysRuns = true;

  TrafficSink(Profile& profile, const Symbols& symbols) : DomainSink(profile, symbols) {
    result_.collectives.resize(definitions_.communicators.slots());
  }

  Needs needs() const override { return {.operations = true, .measurements = true}; }

  using DomainSink::add;

  void add(const Operation& operation) override { count(operation, operation.call->overlap, 1); }

  void add(const CallBatch& batch) override {
    for (const CallBatch::Pattern& pattern : batch.patterns) {
      if (pattern.calls == 0) continue;
      for (const Operation& operation : batch.operations_of(pattern))
        count(operation, Overlap::kWhole, pattern.calls);
    }
  }

  void add(const Measurement& measurement) override {
    const auto* const traffic = measurement.record.as<format::Traffic>();
    if (traffic == nullptr || !profile_.admit(measurement.overlap, traffic->messages)) return;
    sent_to(traffic->peer).add(traffic->messages, traffic->bytes);
  }

  void finish() override {
    const uint64_t outside = result_.sent.at(0).messages;
    if (outside == 0) return;
    profile_.diagnostics.push_back({"messages went to processes outside MPI_COMM_WORLD",
                                    "`mpi` counts such messages, but `messages` does not", outside,
                                    0, "message went to a process outside MPI_COMM_WORLD"});
  }

 private:
  [[gnu::always_inline]] void count(const Operation& operation, Overlap overlap, uint32_t times) {
    using enum Operation::Kind;
    const bool has_ended = operation.is_ending && operation.outcome < format::Outcome::kUnseen;
    result_.open_requests += int64_t{times} * (int{operation.is_pending} - int{has_ended});
    if (operation.kind == kCollective) result_.collectives[operation.communicator] += times;
    if (operation.kind == kPost || (operation.kind == kCompletion && operation.bytes_received == 0))
      return;
    if (!profile_.admit(overlap, times)) return;
    CallTotals& site = profile_.sites[operation.site];
    const uint64_t bytes_sent = saturating_mul(operation.bytes_sent, times);
    add_to(site.bytes_sent, bytes_sent);
    add_to(site.bytes_received, saturating_mul(operation.bytes_received, times));
    if (operation.kind == kSend) sent_to(operation.peer).add(times, bytes_sent);
  }

  MessageTotals& sent_to(int32_t peer) {
    return peer < 0 ? result_.sent.at(0) : result_.sent.obtain(static_cast<uint32_t>(peer));
  }
};

}  // namespace

extern const SinkKind kTrafficSink = sink_kind<TrafficSink>();

}  // namespace hpcprof::report
