// Two OpenMP threads, of which one naps for a while and the other waits for it in some construct.
#include <omp.h>
#include <stdatomic.h>

#include "tests/jobs/programs/scenario.h"

BURNER(serial_part)
BURNER(parallel_part)

static atomic_int has_begun, arrived, held_back;
static double region_begin;

// Both threads count as working until the other is free to wait. However long a busy machine makes
// that, the nap is four times as long.
static void hold(void) {
  has_begun = 1;
  while (arrived < 2 || held_back > 0) nap(0.001);
  nap(0.15 + 4 * (omp_get_wtime() - region_begin));
}

static void let_the_other_begin(void) {
  ++held_back;
  while (!has_begun) nap(0.001);
  --held_back;
}

static void at_barrier(void) {
  if (omp_get_thread_num() == 0) hold();
#pragma omp barrier
  has_begun = 2;
}

static void after_loop(void) {
#pragma omp for schedule(dynamic)
  for (int i = 0; i < 1; ++i) hold();
  has_begun = 2;
}

static void after_sections(void) {
#pragma omp sections
  { hold(); }
  has_begun = 2;
}

static void after_single(void) {
#pragma omp single
  hold();
  has_begun = 2;
}

static void for_copyprivate(void) {
  int value = 0;
#pragma omp single copyprivate(value)
  {
    hold();
    value = 7;
  }
  CHECK(value == 7);
}

static void at_critical(void) {
  if (omp_get_thread_num() == 1) let_the_other_begin();
#pragma omp critical
  if (omp_get_thread_num() == 0) hold();
}

static void at_named_critical(void) {
  if (omp_get_thread_num() == 1) let_the_other_begin();
#pragma omp critical(named)
  if (omp_get_thread_num() == 0) hold();
}

static omp_lock_t lock;
static omp_nest_lock_t nest_lock;

static void at_lock(void) {
  if (omp_get_thread_num() == 1) let_the_other_begin();
  omp_set_lock(&lock);
  if (omp_get_thread_num() == 0) hold();
  omp_unset_lock(&lock);
}

static void at_nest_lock(void) {
  if (omp_get_thread_num() == 1) let_the_other_begin();
  omp_set_nest_lock(&nest_lock);
  CHECK(omp_test_nest_lock(&nest_lock) == 2);
  if (omp_get_thread_num() == 0) hold();
  for (int i = 0; i < 2; ++i) omp_unset_nest_lock(&nest_lock);
}

static void at_ordered(void) {
#pragma omp for ordered schedule(static, 1)
  for (int i = 0; i < 2; ++i) {
#pragma omp ordered
    if (i == 0) hold();
  }
}

static void at_doacross(void) {
#pragma omp for ordered(2) schedule(static, 1)
  for (int i = 0; i < 2; ++i) {
    for (int j = 0; j < 2; ++j) {
#pragma omp ordered depend(sink : i - 1, j)
      i + j == 0 ? hold() : CHECK(has_begun);
#pragma omp ordered depend(source)
    }
  }
}

// Thread 1 runs the task, from the closing barrier.
static void at_taskwait(void) {
  if (omp_get_thread_num() == 1) return;
#pragma omp task
  hold();
  let_the_other_begin();
#pragma omp taskwait
}

static void after_taskgroup(void) {
  if (omp_get_thread_num() == 1) return;
#pragma omp taskgroup
  {
#pragma omp task
    hold();
    let_the_other_begin();
  }
}

static void after_taskloop(void) {
  if (omp_get_thread_num() == 1) return;
#pragma omp taskloop num_tasks(2)
  for (int i = 0; i < 2; ++i)
    omp_get_thread_num() == 1 && !has_begun ? hold() : let_the_other_begin();
}

static void nowhere(void) { nap(0.15); }

static void waits(const char* where) {
#define PLACE(name) \
  { #name, name }
  const struct {
    const char* name;
    void (*body)(void);
  } places[] = {PLACE(at_barrier),        PLACE(after_loop),      PLACE(after_sections),
                PLACE(after_single),      PLACE(for_copyprivate), PLACE(at_critical),
                PLACE(at_named_critical), PLACE(at_lock),         PLACE(at_nest_lock),
                PLACE(at_ordered),        PLACE(at_doacross),     PLACE(at_taskwait),
                PLACE(after_taskgroup),   PLACE(after_taskloop),  PLACE(nowhere)};
  size_t i = 0;
  while (strcmp(places[i].name, where) != 0) CHECK(++i < sizeof places / sizeof *places);
  omp_init_lock(&lock);
  omp_init_nest_lock(&nest_lock);
  region_begin = omp_get_wtime();
#pragma omp parallel num_threads(2)
  {
    ++arrived;
    places[i].body();
  }
}

// Prints the time between the regions, by its own clock.
static void between_regions(const char* how) {
  double serial = 0;
  for (int step = 0; step < 5; ++step) {
    const double start = omp_get_wtime();
    if (strcmp(how, "works") == 0) serial_part(0.06);
    if (strcmp(how, "sleeps") == 0) nap(0.06);
    serial += omp_get_wtime() - start;
#pragma omp parallel num_threads(2)
    parallel_part(0.02);
  }
  printf("%.0f\n", serial * 1e9);
}

RUN_ONE_OF(SCENARIO(waits), SCENARIO(between_regions))
