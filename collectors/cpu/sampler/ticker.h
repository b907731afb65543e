// Sends a thread the tick signal each time it has used one period of CPU time.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <cstdint>
#include <ctime>
#include <optional>

namespace hpcprof::sampler {

// Ignored by default, so a late tick cannot kill, and programs keep SIGPROF for themselves.
constexpr int kTickSignal = SIGURG;

// Whether a ticker sent this kTickSignal, rather than the program or its sockets.
bool is_tick(const siginfo_t& info);

// The periods that a tick stands for. The timer ticks no faster than the kernel's own clock.
uint32_t periods_of(const siginfo_t& tick);

// A perf event skips the kernel, because a tick there would end a system call with EINTR. So does
// the timer, unless the kernel holds its ticks back until the thread returns to user code.
bool timer_may_tick_in_kernel();

// The timer rides on the kernel's own tick, so it is nearly free, but can be no faster than that.
uint64_t shortest_timer_period_ns();

enum class TickOrigin {
  kPerf,
  kTimer,
  kTimerBesidePerf,  // It counts only if it struck in the kernel.
};
TickOrigin origin_of(const siginfo_t& tick);

// Used only on the recording thread, since a perf event needs one of its descriptors.
class Ticker {
 public:
  Ticker() = default;
  Ticker(const Ticker&) = delete;
  ~Ticker() { stop(); }

  // Each returns an error number.
  int start_perf(pid_t tid, uint64_t period_ns);
  // Beside the perf event, if there is one. `used_ns` of the first period have gone by.
  int start_timer(pid_t tid, uint64_t period_ns, uint64_t used_ns = 0);

  // Moves from the timer alone to both, if the kernel allows it.
  void add_perf(pid_t tid, uint64_t period_ns);

  // From now on, the timer counts only time in user code.
  void skip_kernel(pid_t tid, uint64_t period_ns);

  void stop();

 private:
  int perf_fd_ = -1;
  bool skips_kernel_ = false;
  std::optional<timer_t> timer_;
};

}  // namespace hpcprof::sampler
