// region_cost CONSTRUCT THREADS PADDING: the time of an empty construct, in its fastest batch. A
// batch fills the profiler's buffers several times, so it includes the recording thread's work.
// PADDING bytes on the heap shift the runtime's team against the cache lines.

#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kBatch = 50000, kBatches = 3 };

#define NOTHING() __asm__ volatile("")

static void region(void) {
  for (int i = 0; i < kBatch; ++i) {
#pragma omp parallel
    NOTHING();
  }
}

static void barrier(void) {
#pragma omp parallel
  for (int i = 0; i < kBatch; ++i) {
#pragma omp barrier
  }
}

static void loop(void) {
#pragma omp parallel
  for (int i = 0; i < kBatch; ++i) {
#pragma omp for
    for (int j = 0; j < 2; ++j) NOTHING();
  }
}

static void critical(void) {
#pragma omp parallel
  for (int i = 0; i < kBatch; ++i) {
#pragma omp critical
    NOTHING();
  }
}

static void lock(void) {
  omp_lock_t held;
  omp_init_lock(&held);
#pragma omp parallel
  for (int i = 0; i < kBatch; ++i) {
    omp_set_lock(&held);
    omp_unset_lock(&held);
  }
  omp_destroy_lock(&held);
}

static void task(void) {
#pragma omp parallel
  for (int i = 0; i < kBatch; ++i) {
#pragma omp task
    NOTHING();
  }
}

int main(int argc, char** argv) {
  static const struct {
    const char* name;
    void (*batch)(void);
  } kConstructs[] = {{"region", region},     {"barrier", barrier}, {"loop", loop},
                     {"critical", critical}, {"lock", lock},       {"task", task}};
  for (size_t i = 0; argc == 4 && i < sizeof kConstructs / sizeof *kConstructs; ++i) {
    if (strcmp(kConstructs[i].name, argv[1]) != 0) continue;
    void* volatile padding = malloc(4096 + atoi(argv[3]));
    omp_set_num_threads(atoi(argv[2]));
    double fastest = 1e9;
    for (int batch = 0; batch < kBatches; ++batch) {
      const double begin = omp_get_wtime();
      kConstructs[i].batch();
      const double seconds = omp_get_wtime() - begin;
      if (seconds < fastest) fastest = seconds;
    }
    printf("ns_each %.1f\nconstructs %d\n", fastest * 1e9 / kBatch, kBatch * kBatches);
    free(padding);
    return 0;
  }
  return 2;
}
