// tick_loads KIND N WARM_UP SECONDS: jobs that are hard on a sampler, or on the checks of blocked
// threads.
//   deep      computes under N frames
//   mappings  computes, with N mappings of 64 MiB each
//   sleepers  sleeps, and so do N more threads
//   pool      N threads each wake ten times a second
//   turns     computes and sleeps in turns of N microseconds
//   calls     makes system calls
//   switches  passes a byte between two threads
//   threads   starts and joins threads that compute for N microseconds each
// After the warm-up it prints the process's CPU time for a step, and the share of a core that the
// profiler's own threads took and how often they woke.

#include <dirent.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : (perror(#condition), exit(1)))

static long amount;
static int there[2], back[2];

static double read_seconds(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}
static double now(void) { return read_seconds(CLOCK_MONOTONIC); }

static void spin(long microseconds) {
  for (const double end = now() + 1e-6 * (double)microseconds; now() < end;) continue;
}

static void compute(void) {
  static volatile double x = 1;
  for (int i = 0; i < 10000; ++i) x = x * 0.999 + 1;
}

__attribute__((noinline)) static void descend(long depth) {  // NOLINT(misc-no-recursion)
  volatile char frame[200];
  frame[0] = 0;
  for (int i = 0; depth == 0 && i < 100; ++i) compute();
  if (depth > 0) descend(depth - 1);
  frame[1] = frame[0];
}

static void* sleep_forever(void* unused) {
  for (;;) pause();
  return unused;
}
static void* wake_often(void* unused) {
  for (;;) usleep(100000), spin(20);
  return unused;
}
static void* echo(void* unused) {
  for (char byte = 0; read(there[0], &byte, 1) == 1;) CHECK(write(back[1], &byte, 1) == 1);
  return unused;
}
static void* work_once(void* unused) {
  spin(amount);
  return unused;
}

static pthread_t start_thread(void* (*body)(void*)) {
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 256 << 10);
  pthread_t thread = 0;
  CHECK(pthread_create(&thread, &small, body, NULL) == 0);
  return thread;
}

static void step_deep(void) { descend(amount); }
static void step_asleep(void) { usleep(500000); }
static void step_turns(void) { spin(amount), usleep((useconds_t)amount); }
static void step_calls(void) {
  for (int i = 0; i < 100; ++i) getppid();
}
static void step_switches(void) {
  char byte = 0;
  CHECK(write(there[1], &byte, 1) == 1 && read(back[0], &byte, 1) == 1);
}
static void step_threads(void) { pthread_join(start_thread(work_once), NULL); }

typedef void Step(void);

static Step* prepare(const char* kind) {
#define IS(name) (strcmp(kind, name) == 0)
  for (long i = 0; i < amount; ++i) {
    if (IS("sleepers") || IS("pool")) start_thread(IS("pool") ? wake_often : sleep_forever);
    if (!IS("mappings")) continue;
    CHECK(mmap(NULL, 64 << 20, i % 2 ? PROT_READ : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) !=
          MAP_FAILED);
  }
  if (IS("switches")) CHECK(pipe(there) == 0 && pipe(back) == 0), start_thread(echo);
  return IS("deep")       ? step_deep
         : IS("mappings") ? compute
         : IS("turns")    ? step_turns
         : IS("calls")    ? step_calls
         : IS("switches") ? step_switches
         : IS("threads")  ? step_threads
                          : step_asleep;
}

typedef struct {
  double seconds, turns;
} Usage;

static void read_line(const char* thread, const char* name, char line[static 100]) {
  char path[300];
  snprintf(path, sizeof path, "/proc/self/task/%s/%s", thread, name);
  FILE* const file = fopen(path, "r");
  if (file == NULL || fgets(line, 100, file) == NULL) line[0] = '\0';
  if (file != NULL) fclose(file);
}

static Usage profiler_usage(void) {
  Usage sum = {0, 0};
  DIR* const threads = opendir("/proc/self/task");
  CHECK(threads != NULL);
  for (const struct dirent* thread = NULL; (thread = readdir(threads)) != NULL;) {
    char line[100], *at = line;
    read_line(thread->d_name, "comm", line);
    if (strncmp(line, "hpcprof", 7) != 0) continue;
    read_line(thread->d_name, "schedstat", line);
    sum.seconds += 1e-9 * strtod(at, &at);
    strtod(at, &at);  // Its time waiting for a core.
    sum.turns += strtod(at, &at);
  }
  closedir(threads);
  return sum;
}

static long repeat(Step* step, double seconds) {
  long steps = 0;
  for (const double end = now() + seconds; now() < end; ++steps) step();
  return steps;
}

int main(int count, char** words) {
  CHECK(count == 5);
  amount = strtol(words[2], NULL, 10);
  Step* const step = prepare(words[1]);
  repeat(step, strtod(words[3], NULL));
  const double begin = now();
  const Usage before = profiler_usage();
  const double cpu_begin = read_seconds(CLOCK_PROCESS_CPUTIME_ID);
  const long steps = repeat(step, strtod(words[4], NULL));
  const double cpu = read_seconds(CLOCK_PROCESS_CPUTIME_ID) - cpu_begin, wall = now() - begin;
  const Usage after = profiler_usage();
  printf("ns_per_step %.1f own_percent %.3f wakeups %.1f\n", 1e9 * cpu / (double)steps,
         100 * (after.seconds - before.seconds) / wall, (after.turns - before.turns) / wall);
  return 0;
}
