#include "tools/report/matching/side_threads.h"

#include "common/base/units.h"
#include "tools/report/model/event_stream.h"
#include "tools/report/model/sample_totals.h"

namespace hpcprof::report {
namespace {

// Samples do not say exactly when a thread did what, so threads are compared in bins of time that
// hold several.
class SideWaitSink final : public EventSink {
 public:
  SideWaitSink(const Process& process, const Definitions& definitions, uint32_t main_thread,
               Interval region)
      : process_(process),
        definitions_(definitions),
        main_thread_(main_thread),
        region_(region),
        width_ns_(std::max({saturating_mul(process.facts.period_ns, 4), 10 * kMillisecond,
                            region.length() / kMostBins + 1})),
        bins_(region.length() / width_ns_ + 1) {}

  Needs needs() const override {
    return {
        .roles = {Role::kCommunication, Role::kGpuApi}, .samples = true, .off_cpu_samples = true};
  }

  void add(const Slice& call) override {
    if (call.role == Role::kCommunication || call.thread == main_thread_) {
      spread(call.thread, &Bin::in_calls_ns, call.span, call.span.length());
      add_to(explained_ns_[call.thread], call.span.length());
    }
  }

  void add(const Total& total) override {
    if (total.role != Role::kCommunication) return;
    spread(total.thread, &Bin::in_calls_ns, total.span,
           saturating_add(total.total_ns, total.idle_ns));
    add_to(explained_ns_[total.thread], saturating_add(total.total_ns, total.idle_ns));
  }

  void add(const Sample& sample) override {
    has_untimed_ |= !sample.time_ns;
    add_to(explained_ns_[sample.thread], sample.cpu_ns);
    const bool is_main = sample.thread == main_thread_, idles = is_idle(sample);
    // Helpers that only ever wait for a socket are not at work.
    if (!is_main && (idles || sample.state == format::RunState::kBlocked)) return;
    const Interval span = sample.span();
    spread(sample.thread, idles ? &Bin::idle_ns : &Bin::busy_ns, span, sample.wall_ns);
    if (!sample.time_ns && !idles) spread(sample.thread, &Bin::untimed_ns, span, sample.wall_ns);
  }

  SideWaits result() {
    SideWaits side{.why_unknown = process_.unavailable("cpu")};
    if (side.why_unknown.empty() && !process_.coverage.off_cpu)
      side.why_unknown = process_.coverage.why_no_off_cpu;
    if (side.why_unknown.empty() && has_untimed_)
      side.why_unknown = "samples lost their times; raise --max-size";
    const std::vector<Bin>& main = bins_of(main_thread_);
    uint64_t waits_ns = 0, spare_ns = 0;
    for (size_t i = 0; i < bins_; ++i) {
      const Interval span = span_of(i);
      uint64_t in_calls_ns = 0, working_ns = 0;
      for (const auto& [thread, bins] : threads_) {
        if (thread == main_thread_) continue;
        add_to(in_calls_ns, bins[i].in_calls_ns);
        working_ns =
            std::max(working_ns,
                     std::min(bins[i].busy_ns, saturating_sub(span.length(), bins[i].in_calls_ns)));
      }
      const uint64_t most_ns = std::min(
          in_calls_ns, saturating_sub(span.length(), std::max(working_ns, main[i].in_calls_ns)));
      const uint64_t ns = std::min(most_ns, main[i].idle_ns);
      if (ns > 0) side.waits.push_back({span.begin_ns, span.length(), ns});
      add_to(waits_ns, ns);
      add_to(spare_ns, saturating_sub(span.length(), ns));
      if (side.why_unknown.empty()) continue;
      add_to(side.unknown_ns, std::min(ns, main[i].untimed_ns));
      add_to(
          side.unknown_ns,
          std::min(most_ns - ns, saturating_sub(span.length(),
                                                saturating_add(main[i].busy_ns, main[i].idle_ns))));
    }
    side.unsampled_ns = std::min(waits_ns, saturating_sub(unsampled_ns(), spare_ns));
    return side;
  }

 private:
  static constexpr uint64_t kMostBins = 2048, kMostThreads = 512;

  struct Bin {
    uint64_t in_calls_ns = 0, busy_ns = 0, idle_ns = 0;
    uint64_t untimed_ns = 0;  // Of `busy_ns`. It may or may not lie beside others' calls.
  };

  // A main thread that reads or writes has work of its own.
  bool is_idle(const Sample& sample) const {
    const format::Frame& frame = definitions_.frames[sample.frame];
    if (frame.module == format::kNoModule && frame.address == format::kIdleAddress) return true;
    const format::BlockKind kind = definitions_.blockers[sample.blocker].kind;
    return sample.state == format::RunState::kBlocked &&
           (kind == format::BlockKind::kLock || kind == format::BlockKind::kSleep);
  }

  // The CPU time of the threads that have neither samples nor calls for most of it.
  uint64_t unsampled_ns() {
    uint64_t all_ns = 0;
    for (const auto& [thread, clocks] : process_.thread_times) {
      if (thread == main_thread_ || is_helper_thread(process_, thread)) continue;
      const uint64_t cpu_ns = saturating_add(clocks.user_ns, clocks.kernel_ns);
      if (explained_ns_[thread] < cpu_ns / 2) add_to(all_ns, cpu_ns - explained_ns_[thread]);
    }
    return all_ns;
  }

  Interval span_of(size_t bin) const {
    const uint64_t begin_ns = saturating_add(region_.begin_ns, saturating_mul(bin, width_ns_));
    return region_.clip({begin_ns, saturating_add(begin_ns, width_ns_)});
  }

  // A program that starts a thread for each step has few at a time, so they can share.
  std::vector<Bin>& bins_of(uint32_t thread) {
    const bool shares = thread != main_thread_ && thread >= kMostThreads;
    std::vector<Bin>& bins = threads_[shares ? kMostThreads + thread % kMostThreads : thread];
    bins.resize(bins_);
    return bins;
  }

  void spread(uint32_t thread, uint64_t Bin::*part, Interval span, uint64_t ns) {
    const Interval inside = region_.clip(span);
    if (inside.length() == 0) return;
    std::vector<Bin>& bins = bins_of(thread);
    for (size_t i = (inside.begin_ns - region_.begin_ns) / width_ns_;
         i < bins_ && span_of(i).begin_ns < inside.end_ns; ++i) {
      const uint64_t length_ns = span_of(i).clip(span).length();
      add_to(bins[i].*part,
             ns == span.length() ? length_ns : scaled_by(ns, length_ns, span.length()));
    }
  }

  const Process& process_;
  const Definitions& definitions_;
  const uint32_t main_thread_;
  const Interval region_;
  const uint64_t width_ns_, bins_;
  std::map<uint32_t, std::vector<Bin>> threads_;
  std::map<uint32_t, uint64_t> explained_ns_;  // By thread: its calls and its samples on a CPU.
  bool has_untimed_ = false;
};

}  // namespace

SideWaits find_side_waits(const Process& process, const Definitions& definitions,
                          uint32_t main_thread, Interval region) {
  SideWaitSink sink(process, definitions, main_thread, region);
  EventSink* const sinks[] = {&sink};
  Progress silence;
  EventStream(process, definitions, {}, sinks).run(silence);
  return sink.result();
}

}  // namespace hpcprof::report
