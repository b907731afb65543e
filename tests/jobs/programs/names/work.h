// Spends CPU time in the function that uses it, and in no callee that a sample could land in often.
//
// The time is the thread's, since the process's clock also counts the recorder's threads. It is
// read as seldom as in ../cpu_span.h, but by macros alone, so that a test sees no further function
// or file.
#pragma once

#include <time.h>

#define MS_ON(clock)                                       \
  ({                                                       \
    struct timespec now;                                   \
    clock_gettime(clock, &now);                            \
    1e3 * (double)now.tv_sec + 1e-6 * (double)now.tv_nsec; \
  })

#define FOR_CPU_MS(ms)                                                            \
  for (double left = (ms), end = MS_ON(CLOCK_THREAD_CPUTIME_ID) + left; left > 0; \
       left = end - MS_ON(CLOCK_THREAD_CPUTIME_ID))                               \
    for (const double due = MS_ON(CLOCK_MONOTONIC) + left; MS_ON(CLOCK_MONOTONIC) < due;)

#define WORK(ms) FOR_CPU_MS(ms) for (volatile int turn = 0; turn < 300000;) turn = turn + 1
