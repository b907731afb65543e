// Preloaded, it sends the main thread 199 signals for each second of its CPU time, to an empty
// handler. That is the least that any sampler costs.

#include <signal.h>
#include <stdlib.h>
#include <time.h>

static void on_tick(int number) { (void)number; }

__attribute__((constructor)) static void start_ticks(void) {
  const struct sigaction action = {.sa_handler = on_tick, .sa_flags = SA_RESTART};
  struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGURG};
  const struct timespec period = {0, 1000000000 / 199};
  const struct itimerspec schedule = {period, period};
  timer_t timer = NULL;
  if (sigaction(SIGURG, &action, NULL) != 0 ||
      timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer) != 0 ||
      timer_settime(timer, 0, &schedule, NULL) != 0) {
    abort();
  }
}
