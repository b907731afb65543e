// Programs that would notice a careless sampler's signals.

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/time.h>
#include <unistd.h>

#include "scenario.h"

BURNER(work)
BURNER(unseen_work)

// None of these calls is restarted after a handler, and none is tried again here.
static void no_interruptions(const char* unused) {
  const int epoll = epoll_create1(0);
  struct epoll_event event;
  for (int round = 0; round < 200; ++round) {
    errno = EDOM;
    work(0.001);
    CHECK(errno == EDOM);
    for (int i = 0; i < 500; ++i)
      CHECK(poll(NULL, 0, 0) == 0 && epoll_wait(epoll, &event, 1, 0) == 0);
    const double start = seconds_on(CLOCK_MONOTONIC);
    nap(0.0002);
    CHECK(poll(NULL, 0, 1) == 0 && epoll_wait(epoll, &event, 1, 1) == 0);
    CHECK(seconds_on(CLOCK_MONOTONIC) - start >= 0.0022);
  }
}

static volatile sig_atomic_t urgent_count, profile_count;
static void on_urgent(int number) { ++urgent_count; }
static void on_urgent_with_info(int number, siginfo_t* info, void* context) {
  urgent_count += info->si_pid == getpid() ? 100 : 0;
}
static void on_profile(int number) {
  ++profile_count;
  work(0.002);  // Samples here unwind through a signal frame.
}

static void own_handlers(const char* unused) {
  CHECK(signal(SIGURG, on_urgent) == SIG_DFL);
  signal(SIGPROF, on_profile);
  const struct itimerval often = {{0, 10000}, {0, 10000}};
  setitimer(ITIMER_PROF, &often, NULL);
  for (int i = 0; i < 10; ++i) {
    work(0.03);
    raise(SIGURG);
  }
  CHECK(urgent_count == 10 && profile_count >= 5);
  struct sigaction once = {.sa_sigaction = on_urgent_with_info,
                           .sa_flags = SA_SIGINFO | SA_RESETHAND};
  struct sigaction old;
  CHECK(sigaction(SIGURG, &once, &old) == 0 && old.sa_handler == on_urgent);
  raise(SIGURG);
  raise(SIGURG);
  work(0.1);
  CHECK(urgent_count == 110 && sigaction(SIGURG, NULL, &old) == 0 && old.sa_handler == SIG_DFL);
}

// The program's stack may be too small even for the kernel's frame.
static void own_signal_stack(const char* bytes) {
  static char memory[64 << 10];
  const size_t size = (size_t)atol(bytes);
  stack_t mine = {memory + sizeof memory - size, 0, size}, old;
  CHECK(sigaltstack(&mine, &old) == 0 && old.ss_flags == SS_DISABLE);
  work(0.2);
  for (size_t i = 0; i < sizeof memory - size; ++i) CHECK(memory[i] == 0);
  mine.ss_flags = SS_DISABLE;
  CHECK(sigaltstack(&mine, &old) == 0 && old.ss_size == size);
  CHECK(sigaltstack(NULL, &old) == 0 && old.ss_flags == SS_DISABLE);
  work(0.1);
}

// Before each wait a tick is left pending, which the wait must not take for one of its signals.
static void* block_everything(void* unused) {
  sigset_t all, none;
  sigfillset(&all);
  sigemptyset(&none);
  pthread_sigmask(SIG_BLOCK, &all, NULL);
  const struct timespec brief = {0, 1000000};
  unseen_work(0.1);
  CHECK(sigtimedwait(&all, NULL, &brief) == -1 && errno == EAGAIN);
  unseen_work(0.1);
  struct pollfd signals = {signalfd(-1, &all, 0), POLLIN, 0};
  CHECK(poll(&signals, 1, 1) == 0);
  CHECK(ppoll(NULL, 0, &brief, &none) == 0);
  CHECK(epoll_pwait2(epoll_create1(0), &(struct epoll_event){0}, 1, &brief, &none) == 0);
  int number = 0;
  pthread_kill(pthread_self(), SIGRTMIN);
  CHECK(sigwait(&all, &number) == 0 && number == SIGRTMIN);
  unseen_work(0.3);
  pthread_sigmask(SIG_UNBLOCK, &all, NULL);
  return unused;
}

static void blocked_signals(const char* unused) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, block_everything, NULL) == 0);
  work(0.2);
  pthread_join(thread, NULL);
}

RUN_ONE_OF(SCENARIO(no_interruptions), SCENARIO(own_handlers), SCENARIO(own_signal_stack),
           SCENARIO(blocked_signals))
