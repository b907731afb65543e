// For a program that holds several scenarios, and runs the one that its first argument names.
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "cpu_span.h"

// NOLINTBEGIN(modernize-*): C programs include it too.

typedef struct {
  const char* name;
  void (*run)(const char* argument);
} Scenario;

#define SCENARIO(function) \
  { #function, function }

// The status is the only sign of failure that is sure to arrive: some scenarios close stderr.
static inline void check(int holds, int line) {
  if (holds) return;
  fprintf(stderr, "the check at line %d failed\n", line);
  exit(1);
}
#define CHECK(condition) check((condition) != 0, __LINE__)

// Defines a function that uses so many seconds of the thread's CPU time, nearly all in itself.
#define BURNER(name)                                                 \
  __attribute__((noinline)) void name(double seconds) {              \
    FOR_CPU_SECONDS(seconds) {                                       \
      for (int i = 0; i < 300000; ++i) __asm__ volatile("# " #name); \
    }                                                                \
  }

static inline void nap(double seconds) {
  const struct timespec time = {(time_t)seconds, (long)(1e9 * (seconds - (double)(time_t)seconds))};
  CHECK(nanosleep(&time, NULL) == 0);
}

static inline int run_scenario(const Scenario* scenarios, size_t count, int argc, char** argv) {
  for (size_t i = 0; argc > 1 && i < count; ++i) {
    if (strcmp(scenarios[i].name, argv[1]) != 0) continue;
    scenarios[i].run(argc > 2 ? argv[2] : "");
    return 0;
  }
  fprintf(stderr, "no such scenario\n");
  return 2;
}

#define RUN_ONE_OF(...)                                                               \
  int main(int argc, char** argv) {                                                   \
    const Scenario scenarios[] = {__VA_ARGS__};                                       \
    return run_scenario(scenarios, sizeof scenarios / sizeof *scenarios, argc, argv); \
  }

// NOLINTEND(modernize-*)
