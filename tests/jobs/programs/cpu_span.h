// Repeats a statement for some seconds of the thread's CPU time.
//
// Each reading of the CPU clock lets the kernel preempt the thread. On a shared core, one that kept
// reading it would run only between the kernel's ticks, where no CPU timer sees it. So the wall
// clock, which is never the slower, says when the next reading is due.
#pragma once

#include <time.h>

// NOLINTBEGIN(modernize-*): C programs include it too.

static inline double seconds_on(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

typedef struct {
  double cpu_end, wall_due;
} CpuSpan;

static inline int span_lasts(CpuSpan* span) {
  const double wall = seconds_on(CLOCK_MONOTONIC);
  if (wall < span->wall_due) return 1;
  const double left = span->cpu_end - seconds_on(CLOCK_THREAD_CPUTIME_ID);
  span->wall_due = wall + left;
  return left > 0;
}

#define FOR_CPU_SECONDS(seconds)                                                \
  for (CpuSpan cpu_span = {seconds_on(CLOCK_THREAD_CPUTIME_ID) + (seconds), 0}; \
       span_lasts(&cpu_span);)

// NOLINTEND(modernize-*)
