// OpenMP programs, built for each runtime. Those that wait print how long, by their own clock.

#include <dlfcn.h>
#include <omp.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/jobs/programs/scenario.h"

BURNER(heavy)
BURNER(light)

// After a region, so that the call that opens it is no tail call.
#define KEEP_FRAME() __asm__ volatile("")

static double arrived[2], waited;

// The recorder's clock. The runtimes' own may be slewed, or count only microseconds.
static double now(void) { return seconds_on(CLOCK_MONOTONIC_RAW); }

static void arrive(void) { arrived[omp_get_thread_num()] = now(); }
static double gap(const double* times) {
  return times[0] > times[1] ? times[0] - times[1] : times[1] - times[0];
}

__attribute__((noinline)) void opens_region(void) {
#pragma omp parallel num_threads(2)  // uneven
  {
    omp_get_thread_num() == 0 ? light(0.01) : heavy(0.05);
    arrive();
  }
  waited += gap(arrived);
}

static void uneven(const char* unused) {
  for (int i = 0; i < 5; ++i) opens_region();
  printf("%.0f\n", waited * 1e9);
}

static void even(const char* unused) {
  for (int i = 0; i < 2; ++i) {
#pragma omp parallel num_threads(2)
    nap(0.2);
  }
}

// The threads take turns to be slow, so both are busy for as long.
static void turns(const char* unused) {
  double times[6][2];
#pragma omp parallel num_threads(2)  // turns
  {
    const int self = omp_get_thread_num();
    for (int turn = 0; turn < 5; ++turn) {
      if (turn % 2 == self) nap(0.02);
      times[turn][self] = now();
#pragma omp barrier  // turns
    }
    times[5][self] = now();
  }
  for (int turn = 0; turn < 6; ++turn) waited += gap(times[turn]);
  printf("%.0f\n", waited * 1e9);
}

// Threads run the tasks inside barriers. All else in the region is waiting, but for microseconds.
static void tasks(const char* unused) {
  double busy = 0;
#pragma omp parallel num_threads(2)
  for (int round = 0; round < 2; ++round) {
#pragma omp master
    for (int i = 0; i < 5; ++i) {
#pragma omp task shared(busy)  // tasks
      {
        const double begin = now();
        heavy(0.02);
#pragma omp atomic
        busy += now() - begin;
      }
    }
    if (round == 0) {
#pragma omp barrier
    }
  }
  printf("%.0f\n", busy * 1e9);
}

// `done` lies just above the arguments that GOMP_task takes on the stack.
__attribute__((noinline)) static long count_in_tasks(long tasks) {
  long done = 0;
  for (long i = 0; i < tasks; ++i) {
#pragma omp task shared(done)
    {
#pragma omp atomic
      ++done;
    }
  }
#pragma omp taskwait
  return done;
}

static void tiny_tasks(const char* unused) {
#pragma omp parallel num_threads(2)
#pragma omp single
  printf("%ld\n", count_in_tasks(500000));
}

// Each task has two pieces, and now and then the second ends before the first has returned.
static void untied_tasks(const char* unused) {
#pragma omp parallel num_threads(2)
#pragma omp single
  for (int i = 0; i < 30000; ++i) {
#pragma omp task untied
    KEEP_FRAME();
#pragma omp taskwait
  }
}

static int fibonacci(int n) {
  int first = 0, second = 0;
  if (n < 2) return n;
#pragma omp task shared(first) untied
  first = fibonacci(n - 1);
#pragma omp task shared(second) if (n > 3)
  second = fibonacci(n - 2);
#pragma omp taskwait
  return first + second;
}

// Eight regions, each of another form.
static void forms(const char* unused) {
  static int hits[100];
  int sum = 0;
#pragma omp parallel for schedule(dynamic, 7) num_threads(3)
  for (int i = 1; i < 100; i += 2) ++hits[i];
#pragma omp parallel for schedule(monotonic : guided) num_threads(3)
  for (int i = 98; i >= 0; i -= 2) ++hits[i];
#pragma omp parallel for schedule(runtime)
  for (int i = 0; i < 100; ++i) ++hits[i];
#pragma omp parallel sections num_threads(2)
  {
#pragma omp section
    hits[0] += 10;
#pragma omp section
    hits[1] += 20;
  }
#pragma omp parallel for reduction(+ : sum) num_threads(6)
  for (int i = 0; i < 100; ++i) sum += hits[i];
  CHECK(sum == 230);
#pragma omp parallel reduction(task, + : sum) num_threads(2)
  {
#pragma omp task in_reduction(+ : sum)
    sum += 5;
  }
  CHECK(sum == 240);
#pragma omp parallel if (sum == 0)
  {
#pragma omp for schedule(dynamic)
    for (int i = 0; i < 100; ++i) ++hits[i];
  }
#pragma omp parallel num_threads(2)
#pragma omp single
  {
#pragma omp taskloop grainsize(3)
    for (int i = 10; i < 100; i += 3) ++hits[i];
    sum = fibonacci(12);
  }
  for (int i = 0; i < 100; ++i) sum += hits[i];
  CHECK(sum == 144 + 330 + 30);
}

__attribute__((noinline)) void opens_inner(void) {
#pragma omp parallel num_threads(2)  // inner
  heavy(0.04);
  KEEP_FRAME();
}

static void nested(const char* unused) {
  omp_set_max_active_levels(2);
#pragma omp parallel num_threads(2)  // outer
  {
    opens_inner();
    KEEP_FRAME();
  }
  KEEP_FRAME();
}

static void league(const char* unused) {
  int threads = 0;
#pragma omp teams num_teams(2) thread_limit(1)
#pragma omp parallel
#pragma omp atomic
  ++threads;
#pragma omp parallel num_threads(2)  // after the league
#pragma omp atomic
  ++threads;
  CHECK(threads == 4);
}

static void locks(const char* unused) {
  omp_lock_t lock;
  atomic_int is_about_to_wait = 0;
  omp_init_lock(&lock);
#pragma omp parallel num_threads(2)
  {
    if (omp_get_thread_num() == 0) omp_set_lock(&lock);
#pragma omp barrier
    if (omp_get_thread_num() == 0) {
      while (!is_about_to_wait) nap(0.001);
      nap(0.1);
    } else {
      is_about_to_wait = 1;
      const double begin = now();
      omp_set_lock(&lock);  // locks
      waited = now() - begin;
    }
    omp_unset_lock(&lock);
  }
  printf("%.0f\n", waited * 1e9);
}

// With one thread: libgomp's others do not survive a fork.
static void forks(const char* unused) {
  pid_t child = 0;
  int status = 1;
#pragma omp parallel num_threads(1)
  child = fork();
#pragma omp parallel num_threads(1)  // after the fork
  light(0.001);
  if (child != 0) CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void never_ends(const char* unused) {
#pragma omp parallel num_threads(2)  // never ends
  {
#pragma omp master
    _exit(0);
  }
  KEEP_FRAME();
}

// Teams that grow and shrink pass more barriers than a thread's queue of arrivals holds.
static void many_teams(const char* unused) {
  for (int i = 0; i < 300; ++i) {
#pragma omp parallel num_threads(2 + i / 100 % 2)  // many teams
    {
      for (int turn = 0; turn < 15; ++turn) {
#pragma omp barrier
      }
      KEEP_FRAME();
    }
  }
}

// The opener skips the barrier in which the worker waits.
static void cancelled(const char* unused) {
  CHECK(omp_get_cancellation());
#pragma omp parallel num_threads(2)
  {
    if (omp_get_thread_num() == 0) {
      nap(0.01);
#pragma omp cancel parallel
    }
#pragma omp barrier
    KEEP_FRAME();
  }
  turns(unused);
}

// Each of 40 steps is a region of one thread. Prints their time, as seen from inside and outside.
static void solo_steps(const char* unused) {
  double inside = 0, outside = 0;
  for (int step = 0; step < 40; ++step) {
    outside -= now();
#pragma omp parallel  // solo
    {
      inside -= now();
#pragma omp task  // solo
      light(0.002);
#pragma omp barrier  // solo
      inside += now();
    }
    outside += now();
  }
  printf("%.0f %.0f\n", inside * 1e9, outside * 1e9);
}

static int fibonacci_by_dependences(int n) {  // NOLINT(misc-no-recursion)
  if (n < 2) return n;
  int a = 0, b = 0;
#pragma omp task shared(a) depend(out : a)
  a = fibonacci_by_dependences(n - 1);
#pragma omp task shared(b) depend(out : b)
  b = fibonacci_by_dependences(n - 2);
#pragma omp taskwait depend(in : a, b)
  return a + b;
}

// First the waits run tasks that wait likewise. Then one waits for the other thread's task.
static void dependences(const char* unused) {
  atomic_int has_begun = 0, is_about_to_wait = 0;
  int result = 0;
#pragma omp parallel num_threads(2)
#pragma omp master
  {
    CHECK(fibonacci_by_dependences(12) == 144);
#pragma omp task shared(has_begun, is_about_to_wait) depend(out : result)
    {
      for (has_begun = 1; !is_about_to_wait;) nap(0.001);
      nap(0.1);
    }
    while (!has_begun) nap(0.001);
    is_about_to_wait = 1;
    const double begin = now();
#pragma omp taskwait depend(in : result)
    waited = now() - begin;
  }
  printf("%.0f\n", waited * 1e9);
}

static void target_nowait(const char* unused) {
  int runs = 0;
#pragma omp target nowait map(runs)
  ++runs;
#pragma omp taskwait
#pragma omp parallel num_threads(2)
#pragma omp atomic
  ++runs;
  CHECK(runs == 3);
}

static void keeps_dlerror(const char* unused) {
  CHECK(dlopen("no-such-library.so", RTLD_NOW) == NULL);
  opens_region();
  CHECK(dlerror() != NULL);
}

RUN_ONE_OF(SCENARIO(keeps_dlerror), SCENARIO(uneven), SCENARIO(even), SCENARIO(turns),
           SCENARIO(tasks), SCENARIO(forms), SCENARIO(nested), SCENARIO(league), SCENARIO(locks),
           SCENARIO(forks), SCENARIO(never_ends), SCENARIO(tiny_tasks), SCENARIO(many_teams),
           SCENARIO(cancelled), SCENARIO(solo_steps), SCENARIO(untied_tasks), SCENARIO(dependences),
           SCENARIO(target_nowait))
