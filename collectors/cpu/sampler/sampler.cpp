#include "collectors/cpu/sampler/sampler.h"

#include "collectors/api/team_hook.h"
#include "collectors/api/tick_hook.h"
#include "collectors/cpu/sampler/blocked_thread.h"
#include "collectors/cpu/sampler/blockers.h"
#include "collectors/cpu/sampler/ring_wait.h"
#include "collectors/cpu/sampler/signal_mask.h"
#include "collectors/cpu/sampler/signal_stack.h"
#include "collectors/cpu/sampler/tick_signal.h"
#include "collectors/cpu/sampler/tick_state.h"
#include "collectors/cpu/sampler/ticker.h"
#include "common/base/perf_event.h"
#include "common/stacks/python/frames.h"
#include "common/stacks/unload_guard.h"
#include "common/stacks/walk.h"
#include "writer/output/descriptors.h"

namespace hpcprof::sampler {
namespace {

const Host* host;
bool is_on;
stacks::AddressRange sigmask_code;

// Whether the process uses perf events or timers, which is decided for its first thread. Only the
// recording thread uses this.
std::optional<SamplerChoice> chosen;

std::string why_perf_failed(int error) {
  return descriptors_are_private() ? why_perf_is_refused(error) : kWhyNoPrivateDescriptors;
}

// Perf events have a timer of their own, whose interrupts are dear, above all in a virtual machine.
bool prefers_perf(const Options& options) {
  if (options.sampler != SamplerChoice::kAuto) return options.sampler == SamplerChoice::kPerf;
  return kSecond / options.frequency < shortest_timer_period_ns() || !timer_may_tick_in_kernel();
}

// Empty if ticks cover it.
std::string why_kernel_is_skipped(const Options& options) {
  if (!timer_may_tick_in_kernel()) {
    const auto [major, minor] = arch::kFirstKernelWithTaskWorkTimers;
    return "a tick there could end a system call early; use Linux " + std::to_string(major) + "." +
           std::to_string(minor) + " or later";
  }
  return options.roofline ? "--roofline samples only user code; record without it" : "";
}

class SampledThread : public ThreadState {
 public:
  explicit SampledThread(ThreadLog& log) : stack(host->hidden), log_(log) {}

  void watch() override {
    const Options& options = log_.recorder.options;
    const uint64_t period_ns = kSecond / options.frequency;
    const bool wants_perf = chosen ? chosen == SamplerChoice::kPerf : prefers_perf(options);
    const int perf_error =
        wants_perf && descriptors_are_private() ? ticker_.start_perf(log_.tid, period_ns) : ENOTSUP;
    bool uses_perf = perf_error == 0;
    // Beside a perf event, the timer covers the kernel. A thread that finds no descriptor left for
    // one gets the timer alone.
    std::string why_no_kernel = why_kernel_is_skipped(options);
    if (options.roofline) skip_kernel();
    const int error = uses_perf && !why_no_kernel.empty()
                          ? 0
                          : ticker_.start_timer(log_.tid, period_ns, uses_perf ? 0 : used_ns());
    if (error != 0 && !wants_perf && options.sampler == SamplerChoice::kAuto) {
      uses_perf = descriptors_are_private() && ticker_.start_perf(log_.tid, period_ns) == 0;
    }
    if (error != 0 && !uses_perf) {
      if (!log_.has_ended()) log_.recorder.count(LossKind::kThreadsWithoutTicks);
      return;
    }
    if (chosen) return;
    chosen = uses_perf ? SamplerChoice::kPerf : SamplerChoice::kTimer;
    log_.recorder.define(format::Sampler{uses_perf ? "perf" : "timer"});
    if (error != 0) why_no_kernel = "the kernel gave no timer; raise ulimit -i";
    log_.recorder.cover_kernel(std::move(why_no_kernel));
    if (wants_perf && !uses_perf) {
      log_.recorder.notify("perf", {"perf_event_open is refused (" + why_perf_failed(perf_error) +
                                        "); sampling with the timer instead, which --sampler "
                                        "timer does without this line",
                                    ""});
    }
  }

  // The timer cannot see such a thread, and a perf event can.
  void note_missed_ticks() override {
    const Options& options = log_.recorder.options;
    if (options.sampler != SamplerChoice::kAuto || !descriptors_are_private()) return;
    ticker_.add_perf(log_.tid, kSecond / options.frequency);
  }

  void skip_kernel() { ticker_.skip_kernel(log_.tid, kSecond / log_.recorder.options.frequency); }

  void unwatch() override { ticker_.stop(); }

  SignalStack stack;
  TickState state;

 private:
  // The thread's CPU time before the recording thread came to it.
  uint64_t used_ns() const {
    const uint64_t first_ns = log_.first_clocks.cpu_ns;
    return std::max(read_clock(cpu_clock_of(log_.tid)), first_ns) - first_ns;
  }

  ThreadLog& log_;
  Ticker ticker_;
};

struct Tick {
  ThreadLog& log;
  TickState& state;
  const siginfo_t& info;
  ucontext_t& context;
};

void take_sample(const Tick& tick) {
  const uint64_t ticks = tick.log.now();
  const arch::Registers registers = arch::registers_of(tick.context);
  uint32_t periods = periods_of(tick.info);
  // A tick that arrives as the thread unblocks it stands for time that was spent elsewhere.
  if (sigmask_code.holds(registers[arch::kProgramCounter])) periods = 1;
  const TickOrigin origin = origin_of(tick.info);
  format::RunState state = format::RunState::kUser;
  if (origin != TickOrigin::kPerf) {
    const uint64_t period_ns = kSecond / tick.log.recorder.options.frequency;
    const TickState::Reading reading = tick.state.read(tick.context, periods, period_ns);
    state = reading.state;
    periods = reading.periods;
  }
  if (origin == TickOrigin::kTimerBesidePerf && state == format::RunState::kUser) return;
  if (const TickHook* hook = tick_hook) periods = hook->unhidden(periods);
  if (periods == 0) return;
  std::array<stacks::CodeAddress, kDeepestStack> frames;
  std::array<uint64_t, kDeepestStack> stack_pointers;
  stacks::Walk walk = stacks::walk_stack(registers, tick.log.stack, signal_return_address(), frames,
                                         stack_pointers);
  using stacks::python::Moment;
  walk = stacks::python::mix(
      walk, frames, stack_pointers, tick.log.stack,
      tick.log.recorder.options.roofline ? Moment::kTickWithAddress : Moment::kTick);
  if (TeamHook* hook = team_hook) {
    walk = hook(tick.log, walk, signal_return_address(), frames, stack_pointers);
  }
  tick.log.push_sample({ticks, periods, walk.end == stacks::Walk::End::kComplete, state},
                       std::span(frames).first(walk.depth));
}

void follow_tick(void* argument) {
  const ErrnoKeeper keep;
  const Tick& tick = *static_cast<Tick*>(argument);
  take_sample(tick);
  if (const TickHook* hook = tick_hook) hook->resuming(tick.context, periods_of(tick.info));
}

SampledThread* this_thread() {
  return current_log != nullptr ? current_log->state<SampledThread>(Source::kCpu) : nullptr;
}

void on_tick(const siginfo_t& info, ucontext_t& context) {
  SampledThread* thread = this_thread();
  if (thread != nullptr && current_log->recorder.is_window_open()) {
    Tick tick{*current_log, thread->state, info, context};
    arch::call_on_stack(&tick, follow_tick, thread->stack.work_top());
  }
  resume_ring_wait(context);
}

// Not every wait in io_uring can be resumed, so a thread that is found in one gets no more ticks in
// the kernel.
std::optional<BlockedPlace> on_blocked(const ThreadLog& log, const KernelEntry& entry,
                                       const std::function<bool()>& is_still_there,
                                       const BlockedPlace& latest, Definitions& definitions) {
  auto* thread = log.state<SampledThread>(Source::kCpu);
  if (thread != nullptr && entry.number == kIoUringEnter) thread->skip_kernel();
  return locate_blocked(log, entry, is_still_there, latest, definitions);
}

void start(const Host& process, Recorder& recorder) {
  host = &process;
  chosen.reset();
  is_on = recorder.options.traces(Source::kCpu);
  stacks::forget_other_unloads();
  if (is_on) recorder.observe(on_blocked);
  if (is_on && prefers_perf(recorder.options)) recorder.wake();  // An event cannot begin late.
  if (is_on && !has_tick_signal()) {
    constexpr uint64_t kSigmaskBytes = 160;  // Its system call comes well within these.
    const auto sigmask = reinterpret_cast<uint64_t>(host->hidden.pthread_sigmask);
    sigmask_code = {sigmask, sigmask + kSigmaskBytes};
    take_tick_signal(host->hidden, on_tick);
    let_ticks_through();
  }
}

void thread_begins(ThreadLog& log) {
  if (!is_on) return;
  auto thread = std::make_unique<SampledThread>(log);
  if (!thread->stack.exists()) return log.recorder.count(LossKind::kThreadsWithoutTicks);
  thread->stack.install();
  log.set_state(Source::kCpu, std::move(thread));
}

void thread_ends(ThreadLog& log) {
  if (auto* thread = log.state<SampledThread>(Source::kCpu)) thread->stack.uninstall();
}

}  // namespace

const Collector kCollector = {start, thread_begins, thread_ends};

int program_sigaltstack(const HiddenFunctions& hidden, const stack_t* wanted, stack_t* previous) {
  SampledThread* thread = this_thread();
  return thread != nullptr ? thread->stack.program_sigaltstack(wanted, previous)
                           : hidden.sigaltstack(wanted, previous);
}

}  // namespace hpcprof::sampler
