#include "tools/report/model/profile.h"

#include "common/base/losses.h"
#include "tools/report/model/call_batch.h"
#include "tools/report/model/event_stream.h"
#include "tools/report/model/untraced_calls.h"

namespace hpcprof::report {
namespace {

class SharedTotalsSink final : public EventSink, public CallBatchSink {
 public:
  SharedTotalsSink(Profile& profile, const Symbols& symbols, RoleSet with_durations)
      : profile_(profile), symbols_(symbols), with_durations_(with_durations) {
    profile.sites.resize(profile.definitions.sites.slots());
  }

  Needs needs() const override {
    using enum Role;
    return {.roles = {kCommunication, kGpuApi, kKernel, kTransfer, kRange, kSystemCall, kRegion,
                      kOther},
            .samples = true,
            .off_cpu_samples = true};
  }

  using EventSink::add;

  void add(const Slice& slice) override {
    if (!slice.is_flushed && slice.role != Role::kGpuApi)
      note_unflushed(slice.thread, slice.span.end_ns);
    if (!slice.is_selected || (!slice.is_finished && !counts_unfinished(slice))) return;
    uint64_t ns = slice.selected_ns;
    if (slice.role == Role::kCommunication) {
      add_communication(slice.thread, 1, ns);
    } else if (slice.role == Role::kRange || slice.role == Role::kRegion) {
      ns -= profile_.process->replayed_ns(profile_.time.clip(slice.span));
    }
    profile_.sites[slice.site].add_call(ns);
    if (with_durations_.has(slice.role)) profile_.durations.obtain(slice.site).add(ns, room_);
  }

  void add(const CallBatch& batch) override {
    uint64_t all_ns = 0;
    for (const CallBatch::Call& call : batch.calls) {
      const uint64_t ns = call.span.end_ns - call.span.begin_ns;
      add_to(all_ns, ns);
      profile_.sites[batch.patterns[call.pattern].site].add_call(ns);
    }
    add_communication(batch.thread, batch.calls.size(), all_ns);
    if (!with_durations_.has(Role::kCommunication)) return;
    for (const CallBatch::Call& call : batch.calls)
      profile_.durations.obtain(batch.patterns[call.pattern].site).add(call.span.length(), room_);
  }

  void add(const Total& total) override {
    if (!total.is_flushed) note_unflushed(total.thread, total.span.end_ns);
    const bool communicates = total.role == Role::kCommunication;
    if ((communicates && total.overlap == Overlap::kPartial) ||
        total.site == profile_.definitions.unknown_slot(Role::kOther)) {
      profile_.threads.obtain(total.thread).mpi_is_exact = false;
    }
    if (!profile_.admit(total.overlap, total.calls)) return;
    profile_.sites[total.site].add(total);
    if (communicates) add_communication(total.thread, total.calls, total.total_ns);
  }

  void add(const Sample& sample) override {
    if (!profile_.admit(sample.overlap, sample.samples)) return;
    const SampleTotals totals = totals_of(sample, *profile_.process, profile_.definitions);
    if (sample.state == format::RunState::kStopped) {
      profile_.suspended.add(totals);
    } else if (totals.samples > 0 || totals.wall_ns > 0) {
      profile_.by_frame[profile_.definitions.frames.slot_of(sample.frame)].add(totals);
    }
    profile_.threads.obtain(sample.thread).sampled.add(totals);
  }

  void add(const Gap& gap) override { profile_.has_gap |= gap.kind == Gap::Kind::kOperations; }

  void finish() override {
    profile_.damage = stream->damage();
    profile_.open_calls = stream->open_calls();
    profile_.open_ranges = stream->open_ranges();
    for (const uint32_t thread : stream->threads()) profile_.threads.obtain(thread);
    add_time_without_stack();
    build_call_tree();
  }

  const EventStream* stream = nullptr;

 private:
  // A wait that never ended is often the largest of a killed run.
  bool counts_unfinished(const Slice& slice) const {
    return slice.role == Role::kCommunication &&
           (slice.selected_ns > 0 || !profile_.process->facts.windowed);
  }

  [[gnu::always_inline]] void add_communication(uint32_t thread, uint64_t calls, uint64_t ns) {
    ThreadTotals& totals = profile_.threads.obtain(thread);
    add_to(totals.mpi_calls, calls);
    add_to(totals.mpi_ns, ns);
  }

  void note_unflushed(uint32_t thread, uint64_t end_ns) {
    uint64_t& until_ns = profile_.threads.obtain(thread).unflushed_until_ns;
    until_ns = std::max(until_ns, end_ns);
  }

  // The clocks cover a whole life. Of a part of it, only the main thread's length is known.
  void add_time_without_stack() {
    const Process& process = *profile_.process;
    if (!process.coverage.off_cpu || !process.unavailable("cpu").empty() || !process.status) return;
    const Interval life{process.life.begin_ns, process.status->time_ns};
    const bool is_whole = profile_.time.holds(life);
    for (const auto& [thread, clocks] : process.thread_times) {
      if (!is_whole && thread != format::kMainThread) continue;
      const SampleTotals& sampled = profile_.threads[thread].sampled;
      SampleTotals rest{.lacks_kernel = !process.coverage.kernel};
      rest.wall_ns =
          saturating_sub(is_whole ? clocks.wall_ns : process.recorded_ns(profile_.time.clip(life)),
                         sampled.wall_ns);
      if (is_whole) {
        rest.ns =
            std::min(rest.wall_ns,
                     saturating_sub(saturating_add(clocks.user_ns, clocks.kernel_ns), sampled.ns));
        rest.kernel_ns = std::min(rest.ns, saturating_sub(clocks.kernel_ns, sampled.kernel_ns));
        rest.blocked_ns =
            std::min(rest.wall_ns - rest.ns, saturating_sub(clocks.blocked_ns, sampled.blocked_ns));
      }
      if (is_helper_thread(process, thread)) rest.helper_ns = rest.wall_ns - rest.ns;
      profile_.no_stack.add(rest);
    }
  }

  void build_call_tree() {
    StackTree stacks(profile_.definitions, symbols_);
    for (auto& [slot, totals] : profile_.by_frame) {
      const uint32_t frame = slot != 0 ? profile_.definitions.frames.id_at(slot) : format::kCutRoot;
      add_to(profile_.samples, totals.samples);
      if (stacks.is_complete(frame)) add_to(profile_.complete_samples, totals.samples);
      // A wait for the recorder is its cost, and not a block of the program's.
      const uint32_t node = stacks.node_of(frame);
      if (stacks.nodes()[node].function == kOwnCode) totals.blocked_ns = 0;
    }
    profile_.self = profile_.by_node(stacks);
    profile_.nodes = std::move(stacks).take_nodes();
  }

  Profile& profile_;
  const Symbols& symbols_;
  const RoleSet with_durations_;
  size_t room_ = kMaxBuckets;  // For all the distributions.
};

}  // namespace

Profile::Profile(const Process& of, const Symbols& symbols, Interval run_time)
    : process(&of),
      definitions(read_definitions(of)),
      time(of.from_run_time(run_time)),
      untraced_mpi(untraced_mpi_calls(of, definitions, symbols)) {}

void Profile::read(const Symbols& symbols, RoleSet with_durations, std::vector<EventSink*> sinks,
                   Progress& progress) {
  SharedTotalsSink shared(*this, symbols, with_durations);
  sinks.insert(sinks.begin(), &shared);
  EventStream stream(*process, definitions, time, sinks);
  shared.stream = &stream;
  stream.run(progress);
}

SamplesById Profile::by_node(StackTree& stacks) const {
  SamplesById sums;
  for (const auto& [slot, totals] : by_frame) {
    sums[stacks.node_of(slot != 0 ? definitions.frames.id_at(slot) : format::kCutRoot)].add(totals);
  }
  if (no_stack.wall_ns > 0) sums[stacks.node_without_stack()].add(no_stack);
  if (suspended.wall_ns > 0) sums[stacks.node_of_suspension()].add(suspended);
  return sums;
}

bool Profile::lost_events() const {
  return damage.missing_chunks > 0 || damage.unreadable_chunks > 0 ||
         process->lost(LossKind::kCallsDropped);
}

std::optional<uint64_t> Profile::if_sampled(uint64_t value) const {
  if (samples == 0 && !process->unavailable("cpu").empty()) return std::nullopt;
  return value;
}

}  // namespace hpcprof::report
