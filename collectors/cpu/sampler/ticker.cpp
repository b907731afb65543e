#include "collectors/cpu/sampler/ticker.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <utility>

#include "common/base/clock.h"
#include "common/base/perf_event.h"
#include "writer/thread_time.h"

namespace hpcprof::sampler {
namespace {

constexpr int kTimerMark = 0x68706370, kBesidePerfMark = kTimerMark + 1;

}  // namespace

bool is_tick(const siginfo_t& info) {
  // A socket's urgent data comes as SI_KERNEL.
  return info.si_code == POLL_IN || info.si_code == POLL_HUP ||
         (info.si_code == SI_TIMER && (info.si_value.sival_int | 1) == kBesidePerfMark);
}

TickOrigin origin_of(const siginfo_t& tick) {
  if (tick.si_code != SI_TIMER) return TickOrigin::kPerf;
  return tick.si_value.sival_int == kTimerMark ? TickOrigin::kTimer : TickOrigin::kTimerBesidePerf;
}

bool timer_may_tick_in_kernel() {
  utsname system{};
  uname(&system);
  const char* const end = std::end(system.release);
  std::array<int, 2> release{};
  const char* const dot = std::from_chars(system.release, end, release[0]).ptr;
  std::from_chars(dot + 1, end, release[1]);
  return release >= arch::kFirstKernelWithTaskWorkTimers;
}

uint64_t shortest_timer_period_ns() {
  timespec tick{};
  clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
  return static_cast<uint64_t>(tick.tv_nsec);
}

uint32_t periods_of(const siginfo_t& tick) {
  return tick.si_code == SI_TIMER ? 1 + static_cast<uint32_t>(tick.si_overrun) : 1;
}

int Ticker::start_perf(pid_t tid, uint64_t period_ns) {
  perf_event_attr event{};
  event.type = PERF_TYPE_SOFTWARE;
  event.config = PERF_COUNT_SW_TASK_CLOCK;
  event.sample_period = period_ns;
  event.exclude_kernel = 1;  // A tick inside a system call would end it with EINTR.
  event.exclude_hv = 1;
  perf_fd_ = open_perf_event(event, tid);
  if (perf_fd_ < 0) return -perf_fd_;
  const f_owner_ex owner{F_OWNER_TID, tid};
  int error = 0;
  if (fcntl(perf_fd_, F_SETOWN_EX, &owner) != 0 || fcntl(perf_fd_, F_SETSIG, kTickSignal) != 0 ||
      fcntl(perf_fd_, F_SETFL, O_ASYNC) != 0) {
    error = errno;
  }
  if (error != 0) syscall(SYS_close, std::exchange(perf_fd_, -1));
  return error;
}

int Ticker::start_timer(pid_t tid, uint64_t period_ns, uint64_t used_ns) {
  sigevent event{};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = kTickSignal;
  event.sigev_value.sival_int = perf_fd_ >= 0 ? kBesidePerfMark : kTimerMark;
  event._sigev_un._tid = tid;
  timer_t timer{};
  const clockid_t clock =
      !skips_kernel_ && timer_may_tick_in_kernel() ? cpu_clock_of(tid) : user_clock_of(tid);
  if (timer_create(clock, &event, &timer) != 0) return errno;
  timer_ = timer;
  const itimerspec schedule{to_timespec(period_ns),
                            to_timespec(used_ns < period_ns ? period_ns - used_ns : 1)};
  return timer_settime(timer, 0, &schedule, nullptr) == 0 ? 0 : errno;
}

void Ticker::add_perf(pid_t tid, uint64_t period_ns) {
  if (perf_fd_ >= 0 || !timer_ || start_perf(tid, period_ns) != 0) return;
  timer_delete(*std::exchange(timer_, std::nullopt));
  if (!skips_kernel_) start_timer(tid, period_ns);
}

void Ticker::skip_kernel(pid_t tid, uint64_t period_ns) {
  if (std::exchange(skips_kernel_, true) || !timer_) return;
  timer_delete(*std::exchange(timer_, std::nullopt));
  if (perf_fd_ < 0) start_timer(tid, period_ns);
}

void Ticker::stop() {
  if (perf_fd_ >= 0) syscall(SYS_close, perf_fd_);
  if (timer_) timer_delete(*timer_);
  perf_fd_ = -1;
  timer_.reset();
}

}  // namespace hpcprof::sampler
