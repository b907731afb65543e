#include "tools/report/matching/rank_trace.h"

#include <numeric>

#include "common/base/losses.h"
#include "common/base/units.h"
#include "tools/report/matching/gpu/gpu_lanes.h"
#include "tools/report/matching/operation_router.h"
#include "tools/report/matching/side_threads.h"
#include "tools/report/matching/spin_finder.h"
#include "tools/report/matching/waiting.h"
#include "tools/report/model/event_stream.h"
#include "tools/report/model/sample_labels.h"
#include "tools/report/model/untraced_calls.h"
#include "tools/report/symbols/names.h"

namespace hpcprof::report {
namespace {

constexpr uint64_t kLongestSpinNs = 2000;  // For one turn of a loop around a poll.
constexpr uint64_t kDoubtParts = 50;       // Useful time may be in doubt by one of these.

// Passes calls and operations to a router, and no more.
class RouterSink : public EventSink {
 public:
  RouterSink(const Process& process, const Definitions& definitions,
             std::span<const CallTraits> traits, BlockStore& store, OperationRouter::Hints given,
             bool numbers_operations)
      : hints(std::move(given)),
        writer(process, traits, store),
        router(definitions, writer, hints, numbers_operations) {}

  Needs needs() const override {
    return {.roles = {Role::kCommunication}, .operations = true, .measurements = true};
  }
  void add(const Slice& call) override { router.add(call); }
  void add(const Total& total) override { router.add(total); }
  void add(const Operation& operation) override { router.add(operation); }
  void add(const Gap& gap) override { router.add(gap); }
  void add(const Measurement& measurement) override { router.add(measurement); }

  const OperationRouter::Hints hints;
  EndpointWriter writer;
  OperationRouter router;
};

class TraceSink final : public EventSink, public CallBatchSink {
 public:
  TraceSink(const Process& process, const Definitions& definitions, const Symbols& symbols,
            BlockStore& store, bool numbers_operations, bool follows_gpus,
            std::function<void(RankTrace)> take)
      : process_(process),
        definitions_(definitions),
        symbols_(symbols),
        store_(store),
        numbers_operations_(numbers_operations),
        take_(std::move(take)),
        labels_(definitions, symbols),
        tracks_(store, outline_.window_ends),
        site_times_(store) {
    for (uint32_t slot = 0; slot < definitions.sites.slots(); ++slot) {
      const format::Site& site = definitions.sites.at(slot);
      const Role role = definitions.roles[slot];
      trace_.sites.push_back({role == Role::kKernel ? kernel_name(site.name) : site.name, role,
                              role == Role::kCommunication || site.source == "nccl" ||
                                  (role == Role::kKernel && format::is_nccl_kernel(site.name)),
                              &symbols.place_of_site(definitions, site.id)});
      has_world_ |= traits_.emplace_back(traits_of_call(site.name)).role == CallRole::kInit;
      trace_.origins.push_back({slot});
    }
    for (uint32_t slot = 0; slot < definitions.paths.slots(); ++slot) {
      const uint32_t site =
          definitions.slot_of(definitions.paths.at(slot).site, Role::kCommunication);
      trace_.origins.push_back({site});
      traits_.push_back(CallTraits(traits_[site]));
    }
    path_ns_.resize(definitions.paths.slots());
    const auto lost = [&](LossKind kind) { return process.losses[static_cast<size_t>(kind)] > 0; };
    trace_.process = &process;
    trace_.has_every_sample = process.unavailable("cpu").empty() &&
                              !lost(LossKind::kSamplesDropped) &&
                              !lost(LossKind::kThreadsWithoutTicks);
    outline_ = {.rank = matched_rank(process),
                .region = process.life,
                .unlisted = process.unlisted,
                .clock = ClockFacts(process),
                .lost_events = lost(LossKind::kCallsDropped),
                .has_gpu = process.gpu_tracer && follows_gpus,
                .untraced = untraced_mpi_calls(process, definitions, symbols)};
    outline_.hides_gpu_waits =
        outline_.has_gpu && process.imported &&
        std::ranges::none_of(trace_.sites, [](const RankTrace::Site& site) {
          return site.role == Role::kGpuApi && site.name.find("Synchronize") != std::string::npos;
        });
    // After the last window, each thread has a gap that never ends.
    if (!process.unlisted.empty() || process.facts.windowed) thread_gaps_.emplace(process);
    start_pass({});
    find_time_of_our_own();
    if (outline_.has_gpu) gpu_.emplace(definitions, symbols, store, own_time_, tracks_, trace_);
    if (gpu_ && process.has_nccl) nccl_.emplace(process, definitions, outline_.rank, store);
  }

  Needs needs() const override {
    RoleSet roles = gpu_ ? gpu_->needs().roles : RoleSet();
    roles.add(Role::kCommunication);
    return {.roles = roles,
            .operations = true,
            .samples = true,
            .measurements = true,
            .off_cpu_samples = true};
  }

  void add(const Slice& slice) override {
    if (slice.role == Role::kCommunication) [[likely]] {
      pass_->router.add(slice);
      keep_call(slice.site, slice.thread, slice.span);
      if (thread_gaps_ && slice.is_finished) thread_gaps_->add_calls(slice.thread, slice.span);
    } else {
      gpu_->add(slice);
      if (nccl_ && slice.role == Role::kKernel) nccl_->add(slice);
    }
  }

  void add(const CallBatch& batch) override {
    pass_->router.add(batch);
    if (thread_gaps_) {
      thread_gaps_->add_calls(batch.thread,
                              {batch.calls.front().span.begin_ns, batch.calls.back().span.end_ns});
    }
    const auto bounds_region = [&](const auto& pattern) {
      return traits_[pattern.site].bounds_region;
    };
    if (batch.thread != outline_.main_thread ||
        std::ranges::any_of(batch.patterns, bounds_region)) {
      for (const CallBatch::Call& call : batch.calls)
        keep_call(batch.patterns[call.pattern].site, batch.thread, call.span);
      return;
    }
    for (const CallBatch::Call& call : batch.calls) {
      tracks_.write(RankTrace::kCalls, 0,
                    {call.span.begin_ns, call.span.end_ns - call.span.begin_ns,
                     batch.patterns[call.pattern].site});
    }
    last_call_end_ns_ = batch.calls.back().span.end_ns;
  }

  void add(const Total& total) override {
    has_folded_kernels_ |= total.role == Role::kKernel;
    const bool is_folded = !total.is_polling && total.calls > 0;
    const Interval span = is_folded ? widen_unlisted_time(total) : total.span;
    if (total.role != Role::kCommunication || (total.calls == 0 && total.idle_ns == 0)) return;
    pass_->router.add(total);
    if (traits_[total.site].bounds_region) bound_region(total.site, total.thread, total.span);
    const uint64_t ns = saturating_add(total.total_ns, total.idle_ns);
    add_site_time({span, ns, total.site});
    if (thread_gaps_ && is_folded) thread_gaps_->add_calls(total.thread, span);
    if (total.thread == outline_.main_thread) {
      last_total_end_ns_ = std::max(last_total_end_ns_, total.span.end_ns);
      tracks_.append(RankTrace::kTotals, {total.span.begin_ns, total.span.length(), ns});
      if (total.is_polling && process_.unlisted_ns(total.span) <= total.span.length() / 2)
        write_spin(spins_.add({total.span, ns, total.site}));
      // A spinning loop, from before the recorder measured the time between polls.
      const uint64_t between_ns = saturating_sub(total.span.length(), total.total_ns);
      if (total.is_polling && total.idle_ns == 0 && between_ns / total.calls < kLongestSpinNs) {
        add_to(unmeasured_spin_ns_, between_ns);
      }
    } else {
      add_to(side_ns_, ns);
    }
  }

  void add(const Measurement& measurement) override {
    if (const auto* total = measurement.record.as<format::PathTotal>()) {
      add_to(path_ns_[definitions_.paths.slot_of(total->path)],
             saturating_add(total->total_ns, total->other_ns));
    } else if (const auto* own = measurement.record.as<format::OwnTime>();
               own != nullptr && measurement.thread == outline_.main_thread) {
      tracks_.append(RankTrace::kOwnTime,
                     {own->begin_ns, own->end_ns - own->begin_ns, own->total_ns});
    } else {
      pass_->router.add(measurement);
      if (thread_gaps_) thread_gaps_->add(measurement);
      if (gpu_) gpu_->add(measurement);
      if (nccl_) nccl_->add(measurement);
    }
  }

  void add(const Operation& operation) override { pass_->router.add(operation); }

  void add(const Sample& sample) override {
    if (gpu_) gpu_->add(sample);
    if (sample.thread != outline_.main_thread && !gpu_) return;
    trace_.has_every_sample &= sample.time_ns || !process_.unlisted.empty();
    if (!format::is_on_cpu(sample.state)) return add_off_cpu(sample);
    const Label label = kFirstFunction + labels_.of(sample.frame).function;
    if (!sample.time_ns) return add_folded(sample, label);
    tracks_.write(RankTrace::kSamples, sample.thread, {*sample.time_ns, sample.cpu_ns, label});
  }

  void add(const Gap& gap) override {
    outline_.lost_events |= gap.kind == Gap::Kind::kLostEvents;
    if (nccl_) nccl_->add(gap);
    pass_->router.add(gap);
    if (thread_gaps_) thread_gaps_->add(gap);
  }

  void finish() override {
    finish_operations();
    // Without MPI_Init, the region ends where the last session does, if no MPI call follows that.
    if (!has_world_ && last_session_ && !process_.is_cut() &&
        last_call_end_ns_ <= last_session_->end_ns) {
      outline_.region.end_ns = std::min(outline_.region.end_ns, last_session_->begin_ns);
    }
    if (process_.is_cut()) {
      outline_.stops_ns = std::max(
          process_.status ? process_.status->time_ns : process_.life.begin_ns, last_call_end_ns_);
    } else if (has_world_ && !has_finalized_ && !process_.facts.windowed) {
      outline_.stops_ns = process_.life.end_ns;
    }
    if (gpu_) {
      gpu_->finish();
    } else {
      for (const LabelledInterval& own : own_time_)
        tracks_.write(RankTrace::kGpuCalls, outline_.main_thread, own);
    }
    off_cpu_.finish([this](const Pause& next) { write(next); });
    write_spin(spins_.finish());
    finish_useful_time();
    if (definitions_.paths.slots() > 1) finish_paths();
    trace_.tracks = tracks_.finish();
    trace_.site_times = site_times_.finish();
    if (gpu_) gpu_->add_waits_of_threads();
    if (nccl_) trace_.nccl = nccl_->finish();
    take_(std::move(trace_));
  }

 private:
  struct Pause {
    LabelledInterval interval;
    uint32_t thread;

    bool operator<(const Pause& other) const { return interval < other.interval; }
  };

  [[gnu::always_inline]] void keep_call(uint32_t site, uint32_t thread, Interval span) {
    if (traits_[site].bounds_region) [[unlikely]] {
      bound_region(site, thread, span);
    }
    if (thread != outline_.main_thread) {
      add_site_time({span, span.length(), site, 1});
      return add_to(side_ns_, span.length());
    }
    tracks_.write(RankTrace::kCalls, 0, {span.begin_ns, span.length(), site});
    last_call_end_ns_ = span.end_ns;
  }

  void write_spin(const std::optional<LabelledInterval>& spin) {
    if (spin) tracks_.write(RankTrace::kSpins, outline_.main_thread, *spin);
  }

  void write(const Pause& pause) {
    tracks_.write(RankTrace::kOffCpuSamples, pause.thread, pause.interval);
  }

  void add_off_cpu(const Sample& sample) {
    using enum format::RunState;
    const SampleLabel label = labels_.of(sample.frame);
    const bool in_mpi = label.layer == SampleLabel::Layer::kMpi;
    const format::Blocker& blocker = definitions_.blockers[sample.blocker];
    // A wait for a child, a signal or a driver is no work either.
    const bool awaits_other = blocker.kind == format::BlockKind::kOther && !blocker.call.empty() &&
                              !label.is_in_library_wait();
    const bool is_stalled =
        sample.state == kBlocked && (label.is_stalled_by(blocker.kind) || awaits_other);
    const Interval span = sample.span();
    const auto pause = [&](RankTrace::Track track) {
      if (sample.thread == outline_.main_thread)
        tracks_.append(track, {span.begin_ns, span.length(), sample.wall_ns});
    };
    if (is_stalled) pause(RankTrace::kStalled);
    if (sample.state == kRunnable && !in_mpi) pause(RankTrace::kWithoutCore);
    if (sample.state == kStopped) pause(in_mpi ? RankTrace::kStoppedInMpi : RankTrace::kStopped);
    if (in_mpi && sample.thread == outline_.main_thread) return;
    const FunctionId caller = label.caller != kUnknownCode ? label.caller : label.function;
    const bool awaits =
        sample.state == kBlocked && !label.is_in_library_wait() &&
        symbols_.function(label.callee).name != "syscall";  // That may be a wait for the recorder.
    const Label what = sample.state == kStopped ? kSuspended
                       : is_stalled             ? kFirstStalled + caller
                       : awaits                 ? kFirstAwaiting + label.function
                                                : kFirstFunction + label.function;
    if (!sample.time_ns) return add_folded(sample, what);
    off_cpu_.add({{span.begin_ns, span.length(), what}, sample.thread},
                 [this](const Pause& next) { write(next); });
  }

  void add_folded(const Sample& sample, Label label) {
    if (sample.thread != outline_.main_thread || process_.unlisted.empty()) return;
    tracks_.append(RankTrace::kFoldedSamples,
                   {std::max(last_call_end_ns_, last_total_end_ns_), sample.wall_ns, label});
  }

  [[gnu::noinline]] void add_site_time(const SiteTime& time) {
    const CallTraits& traits = traits_[time.site];
    if (!traits.never_waits && !traits.bounds_region) site_times_.append(0) = time;
  }

  // What ends after a stretch has no record, even if it began in the stretch. Returns the time that
  // `folded` is taken to lie in.
  Interval widen_unlisted_time(const Total& folded) {
    const std::vector<Interval>& gaps = process_.unlisted;
    const auto next = std::ranges::lower_bound(gaps, folded.span.end_ns, {}, &Interval::begin_ns);
    if (next == gaps.begin() || next[-1].begin_ns <= folded.span.begin_ns ||
        folded.role == Role::kRange || folded.role == Role::kRegion)
      return folded.span;
    if (is_listening(folded, next[-1].begin_ns)) return {next[-1].begin_ns, folded.span.end_ns};
    uint64_t& begin_ns = outline_.unlisted[static_cast<size_t>(next - gaps.begin()) - 1].begin_ns;
    begin_ns = std::min(begin_ns, folded.span.begin_ns);
    return folded.span;
  }

  // A side thread may wait for one message all through a run, which should not cost the stretches.
  // No later call on its channel can have got a message meanwhile.
  bool is_listening(const Total& folded, uint64_t gap_ns) const {
    const CallRole role = traits_[folded.site].role;
    return folded.role == Role::kCommunication && folded.thread != outline_.main_thread &&
           role != CallRole::kSend && role != CallRole::kSendrecv &&
           gap_ns - folded.span.begin_ns > kSecond;
  }

  void start_pass(OperationRouter::Hints hints) {
    pass_.emplace(process_, definitions_, traits_, store_, std::move(hints), numbers_operations_);
  }

  // A rank with several threads in MPI is read again once that is known, and a third time if the
  // order of their messages has turned out to be uncertain somewhere.
  void finish_operations() {
    for (int again = 0; again < 3; ++again) {
      OperationRouter::Hints hints = pass_->router.finish();
      if (hints == pass_->hints || again == 2) break;
      if (again == 0 && thread_gaps_ && !thread_gaps_->empty()) {
        thread_gaps_->finish(outline_.unlisted);
        if (!process_.unlisted.empty()) outline_.unlisted = thread_gaps_->unlisted();
        hints = {.has_threads = true, .gaps = &*thread_gaps_};
      }
      start_pass(std::move(hints));
      EventSink* const sinks[] = {&*pass_};
      Progress silence;
      EventStream(process_, definitions_, {}, sinks).run(silence);
    }
    trace_.endpoints = pass_->writer.take_endpoints();
    trace_.claims = pass_->writer.take_claims();
    for (const auto& [channel, doubt] : pass_->hints.doubtful)
      outline_.shared_channel = std::max(outline_.shared_channel, doubt.cause);
    outline_.listed_until_ns = pass_->router.listed_until_ns();
    if (!process_.unlisted.empty() && outline_.listed_until_ns != kUnbounded)
      outline_.unlisted.push_back({outline_.listed_until_ns, kUnbounded});
    const uint64_t flushed_ns = process_.status ? process_.status->time_ns : 0;
    outline_.known_until_ns = std::min(outline_.lost_events ? 0 : outline_.listed_until_ns,
                                       process_.stops_without_an_end() ? flushed_ns : kUnbounded);
  }

  void finish_useful_time() {
    const uint64_t recorded_ns = process_.recorded_ns(outline_.region);
    if (unmeasured_spin_ns_ > recorded_ns / kDoubtParts) {
      outline_.no_useful_time =
          "spins on polls, and this profile does not have the time between them; record again";
    }
    if (gpu_ && (has_folded_kernels_ || process_.lost(LossKind::kGpuRecordsDropped))) {
      outline_.no_useful_time = "lacks the times of some of its kernels; -r health says why";
    }
    if (process_.mpi && !has_traced_mpi(process_) && !process_.is_worker && !process_.imported)
      outline_.no_useful_time = "was recorded without its MPI calls";
    if (side_ns_ <= recorded_ns / 1000) return;
    const SideWaits side =
        find_side_waits(process_, definitions_, outline_.main_thread, outline_.region);
    for (const LabelledInterval& wait : side.waits) tracks_.append(RankTrace::kSideWaits, wait);
    if (side.unknown_ns > recorded_ns / kDoubtParts) {
      outline_.no_useful_time =
          "has a second thread in MPI, and it is not known whether its main thread was blocked "
          "meanwhile: " +
          side.why_unknown;
    } else if (side.unsampled_ns > recorded_ns / kDoubtParts) {
      outline_.no_useful_time =
          "has a second thread in MPI, and it is not known when its unsampled threads worked; "
          "raise --frequency";
    }
  }

  // A recursive program has any number of paths. The lightest count as not walked.
  void finish_paths() {
    constexpr size_t kMostPaths = 500;
    std::vector<uint32_t> slots(path_ns_.size() - 1);
    std::iota(slots.begin(), slots.end(), 1);
    std::ranges::stable_sort(slots, std::greater(), [&](uint32_t slot) { return path_ns_[slot]; });
    slots.resize(std::min(slots.size(), kMostPaths));
    for (const uint32_t slot : slots) {
      const uint32_t origin = origin_of(definitions_, 0, slot);
      const format::Site& site = definitions_.sites.at(trace_.origins[origin].site);
      trace_.new_paths.push_back(
          {origin, path_to_site(definitions_, symbols_, site, definitions_.paths.at(slot).frame),
           path_ns_[slot]});
    }
    for (uint32_t slot = 1; slot < definitions_.sites.slots(); ++slot) {
      if (definitions_.roles[slot] != Role::kCommunication) continue;
      trace_.new_paths.push_back(
          {slot, path_to_site(definitions_, symbols_, definitions_.sites.at(slot))});
    }
  }

  void bound_region(uint32_t site, uint32_t thread, Interval span) {
    Interval& region = outline_.region;
    const CallRole role = traits_[site].role;
    if (role == CallRole::kInit ||
        (role == CallRole::kSessionInit && !has_world_ && !std::exchange(has_session_, true))) {
      outline_.main_thread = thread;
      region.begin_ns = std::max(region.begin_ns, span.end_ns);
    } else if (role == CallRole::kFinalize) {
      region.end_ns = std::min(region.end_ns, span.begin_ns);
      has_finalized_ = true;
    } else if (role == CallRole::kSessionFinalize && thread == outline_.main_thread) {
      last_session_ = span;
    }
  }

  // Replays, and the times when recording or listing was off or the process was gone.
  void find_time_of_our_own() {
    const auto add = [&](Interval span, Label label) {
      own_time_.push_back({span.begin_ns, span.length(), label});
    };
    for (const format::Replay& replay : process_.replays) {
      add({replay.held_ns, replay.start_ns}, definitions_.slot_of(replay.call_site, Role::kGpuApi));
      add(outline_.replays.emplace_back(Interval{replay.start_ns, replay.stop_ns}), kReplaying);
    }
    uint64_t closed_ns = 0;
    for (const Interval window : process_.windows) {
      add({std::exchange(closed_ns, window.end_ns), window.begin_ns}, kNotRecorded);
    }
    add({closed_ns, kUnbounded}, kNotRecorded);
    for (const Interval gap : process_.unlisted) add(gap, kNotRecorded);
    add({process_.life.end_ns, kUnbounded},
        process_.stops_without_an_end() ? kNotRecorded : kEnded);
    std::stable_sort(own_time_.begin(), own_time_.end());
  }

  const Process& process_;
  const Definitions& definitions_;
  const Symbols& symbols_;
  BlockStore& store_;
  const bool numbers_operations_;
  const std::function<void(RankTrace)> take_;
  RankTrace trace_;
  RankOutline& outline_ = trace_.outline;
  std::vector<CallTraits> traits_;  // By origin.
  std::vector<uint64_t> path_ns_;   // By the path's slot.
  SampleLabels labels_;
  std::optional<ThreadGaps> thread_gaps_;
  std::optional<RouterSink> pass_;
  TrackWriter tracks_;
  Outbox<SiteTime> site_times_;
  std::vector<LabelledInterval> own_time_;
  std::optional<GpuLanes> gpu_;
  std::optional<NcclTracer> nccl_;
  Reorder<Pause> off_cpu_;  // They come by their ends, and may overlap.
  SpinFinder spins_;
  std::optional<Interval> last_session_;
  uint64_t last_call_end_ns_ = 0, last_total_end_ns_ = 0, side_ns_ = 0, unmeasured_spin_ns_ = 0;
  bool has_world_ = false, has_finalized_ = false, has_session_ = false,
       has_folded_kernels_ = false;
};

}  // namespace

std::unique_ptr<EventSink> make_trace_sink(const Process& process, const Definitions& definitions,
                                           const Symbols& symbols, BlockStore& store,
                                           bool numbers_operations, bool follows_gpus,
                                           std::function<void(RankTrace)> take) {
  return std::make_unique<TraceSink>(process, definitions, symbols, store, numbers_operations,
                                     follows_gpus, std::move(take));
}

}  // namespace hpcprof::report
