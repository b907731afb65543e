// Ways to spend wall time. A scenario prints "FUNCTION SECONDS" from each function's own timer.
#include <alloca.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "cpu_span.h"

#define APART __attribute__((noipa, optimize("no-optimize-sibling-calls")))
#define CHECK(condition) ((condition) ? (void)0 : (perror(#condition), exit(1)))

static double now(void) { return seconds_on(CLOCK_MONOTONIC); }

static inline __attribute__((always_inline)) void spin(double seconds) {
  volatile double x = 1;
  FOR_CPU_SECONDS(seconds) {
    for (int i = 0; i < 50000; ++i) x = x * 0.999 + 1;
  }
}

typedef struct {
  const char* name;
  void (*function)(void);
} Way;
#define WAY(function) \
  { #function, function }

static void take_turns(const Way* ways, int count, int turns) {
  double seconds[8] = {0};
  for (int turn = 0; turn < count * turns; ++turn) {
    const double start = now();
    ways[turn % count].function();
    seconds[turn % count] += now() - start;
  }
  for (int i = 0; i < count; ++i) printf("%s %.4f\n", ways[i].name, seconds[i]);
}
#define TAKE_TURNS(turns, ...)                             \
  do {                                                     \
    const Way ways[] = {__VA_ARGS__};                      \
    take_turns(ways, sizeof ways / sizeof *ways, (turns)); \
  } while (0)

static double unit;  // The seconds of one turn.
static char buffer[1 << 18];
static int asks[2], answers;

static struct timespec span(double seconds) {
  return (struct timespec){(time_t)seconds, (long)((seconds - (double)(time_t)seconds) * 1e9)};
}
static inline __attribute__((always_inline)) void sleep_for(double seconds) {
  const struct timespec time = span(seconds);
  CHECK(nanosleep(&time, NULL) == 0);
}

APART void compute(void) { spin(unit); }
APART void nap(void) { sleep_for(unit); }

APART void await_input(void) {
  CHECK(write(asks[1], buffer, 1) == 1 && read(answers, buffer, 1) == 1);
}

APART void raw_futex(void) {
  int word = 0;
  const struct timespec time = span(unit);
  CHECK(syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, &time) != 0 && errno == ETIMEDOUT);
}

APART void touch_pages(void) {
  enum { kBytes = 1 << 20 };
  FOR_CPU_SECONDS(unit) {
    volatile char* pages =
        mmap(NULL, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int i = 0; i < kBytes; i += 4096) pages[i] = 1;
    munmap((void*)pages, kBytes);
  }
}

APART void read_in_kernel(void) {
  const int file = open("/dev/urandom", O_RDONLY);
  FOR_CPU_SECONDS(unit) { CHECK(read(file, buffer, sizeof buffer) == sizeof buffer); }
  close(file);
}

// With `rep movsb`, whose interrupts look like faults on some processors.
APART void copy_bytes(void) {
  static char copy[sizeof buffer];
  FOR_CPU_SECONDS(unit) {
    for (int i = 0; i < 50; ++i) {
      memcpy(copy, buffer, sizeof buffer);
      __asm__ volatile("" : : "r"(copy) : "memory");
    }
  }
}

static void* answer_late(void* unused) {
  for (char byte; read(asks[0], &byte, 1) == 1;) {
    sleep_for(unit);
    CHECK(write(answers, &byte, 1) == 1);
  }
  return NULL;
}

static void every_state(int turns, const char* pipe_name) {
  pthread_t helper;
  CHECK(pipe(asks) == 0 && mkfifo(pipe_name, 0600) == 0);
  answers = open(pipe_name, O_RDWR);
  CHECK(pthread_create(&helper, NULL, answer_late, NULL) == 0);
  TAKE_TURNS(turns, WAY(compute), WAY(nap), WAY(await_input), WAY(touch_pages), WAY(raw_futex),
             WAY(read_in_kernel), WAY(copy_bytes));
}

APART void short_naps(void) {
  for (int i = 0; i < 20; ++i) spin(0.0003), sleep_for(0.0002);
}

APART void sync_file(void) {
  const int file = open("synced", O_WRONLY | O_CREAT, 0600);
  for (const double end = now() + unit; now() < end;) {
    CHECK(pwrite(file, buffer, 4096, 0) == 4096 && fsync(file) == 0);
  }
  close(file);
}

// It wakes at the same moment of every one of the kernel's ticks.
APART void nap_in_step(void) {
  struct timespec tick, time;
  clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
  clock_gettime(CLOCK_MONOTONIC, &time);
  time.tv_nsec = (time.tv_nsec / tick.tv_nsec + 1) * tick.tv_nsec + tick.tv_nsec / 8;
  if (time.tv_nsec >= 1000000000) time.tv_nsec -= 1000000000, ++time.tv_sec;
  CHECK(clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL) == 0);
}

// Frames whose caller can be found only by the frame pointer.

static volatile int bytes = 4096;
static void keep(void* memory) { __asm__ volatile("" : : "r"(memory) : "memory"); }

APART void with_alloca(void) {
  keep(alloca(bytes));
  usleep((useconds_t)(unit * 1e6));
}
APART void with_aligned(void) {
  char aligned[256] __attribute__((aligned(64)));
  keep(aligned);
  usleep((useconds_t)(unit * 1e6));
}
APART void with_both(void) {
  char aligned[256] __attribute__((aligned(64)));
  keep(aligned), keep(alloca(bytes));
  usleep((useconds_t)(unit * 1e6));
}
__attribute__((noipa, optimize("O0"))) void unoptimised(void) {
  char unused[512];
  keep(unused);
  usleep((useconds_t)(unit * 1e6));
}
// It leaves a record of with_alloca inside what that function allocates when called from higher up.
APART void from_deep(void) {
  char padding[1024];
  keep(padding);
  with_alloca();
}
APART void from_shallow(void) { with_alloca(); }
APART void deep_caller(void) { from_deep(); }
APART void both_caller(void) { with_both(); }

static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER;

APART void* await_lock(void* unused) {
  pthread_mutex_lock(&held);
  return NULL;
}
APART void* spin_forever(void* unused) {
  for (;;) spin(1);
}
APART void* nap_once(void* unused) {
  nap();
  return NULL;
}
APART void* change_sleeps(void* unused) {
  sleep_for(unit / 4);
  raw_futex();
  return NULL;
}

static pthread_t start_thread(void* (*body)(void*)) {
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 128 << 10);
  pthread_t thread;
  CHECK(pthread_create(&thread, &small, body, NULL) == 0);
  return thread;
}

APART void sleep_in_threads(void) {
  pthread_t threads[] = {start_thread(nap_once), start_thread(nap_once)};
  for (int i = 0; i < 2; ++i) pthread_join(threads[i], NULL);
}

static const char* library;

// Each blocks for an instant in a library, which it unloads just before its stack is unmapped.
static void* sleep_in_library(void* unused) {
  for (int i = 0; i < 20; ++i) {
    void* const handle = dlopen(library, RTLD_NOW);
    CHECK(handle != NULL);
    ((void (*)(void))dlsym(handle, "nap_in_library"))();
    dlclose(handle);
  }
  return NULL;
}
APART void nap_in_library(void) { CHECK(poll(NULL, 0, 0) == 0 && usleep(20) == 0); }

static void churn(void) {
  enum { kBytes = 1 << 20 };
  for (const double end = now() + unit; now() < end;) {
    void* const stack =
        mmap(NULL, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stack, kBytes);
    pthread_t thread;
    CHECK(pthread_create(&thread, &attributes, sleep_in_library, NULL) == 0);
    pthread_join(thread, NULL);
    munmap(stack, kBytes);
  }
}

// wall_time SCENARIO SECONDS_OF_A_TURN TURNS [WORD]
int main(int count, char** words) {
  CHECK(count >= 4);
  const char* const scenario = words[1];
  unit = atof(words[2]);
  const int turns = atoi(words[3]);
#define IS(name) (strcmp(scenario, name) == 0)
  if (IS("every_state")) every_state(turns, count > 4 ? words[4] : "answers");
  if (IS("compute_and_nap")) TAKE_TURNS(turns, WAY(compute), WAY(nap));
  if (IS("short_naps")) TAKE_TURNS(turns, WAY(short_naps), WAY(compute), WAY(nap));
  if (IS("sync")) TAKE_TURNS(turns, WAY(sync_file), WAY(compute));
  if (IS("in_step")) TAKE_TURNS(turns, WAY(nap_in_step), WAY(compute));
  if (IS("kernel_in_step")) TAKE_TURNS(turns, WAY(nap_in_step), WAY(read_in_kernel));
  if (IS("frames")) {
    TAKE_TURNS(turns, WAY(deep_caller), WAY(from_shallow), WAY(with_aligned), WAY(both_caller),
               WAY(unoptimised));
  }
  if (IS("threads")) TAKE_TURNS(turns, WAY(sleep_in_threads));
  if (IS("churn")) library = words[4], churn();
  if (IS("sleepers") || IS("hang")) {
    pthread_mutex_lock(&held);
    for (int i = 0; i < turns; ++i) start_thread(await_lock);
    if (IS("hang")) start_thread(spin_forever);
    TAKE_TURNS(1, WAY(nap));
  }
  if (IS("changing_sleepers")) {
    static pthread_t threads[1000];
    CHECK(turns <= 1000);
    for (int i = 0; i < turns; ++i) threads[i] = start_thread(change_sleeps);
    for (int i = 0; i < turns; ++i) pthread_join(threads[i], NULL);
  }
  if (IS("suspended")) {
    const pid_t parent = getpid();
    if (fork() == 0)
      sleep_for(unit), kill(parent, SIGSTOP), sleep_for(1), kill(parent, SIGCONT), _exit(0);
    start_thread(spin_forever);
    sleep_for(unit + 1.3);
  }
  if (IS("fork_and_exec")) {
    nap();
    if (fork() == 0) raw_futex(), execl(words[0], words[0], "compute_and_nap", words[2], "1", NULL);
    CHECK(wait(NULL) > 0);
  }
  if (IS("undumpable")) {
    sleep_for(0.3);  // The file is made meanwhile.
    CHECK(getuid() != 0 || setuid(65534) == 0);
    prctl(PR_SET_DUMPABLE, 0);
    TAKE_TURNS(turns, WAY(compute), WAY(nap));
  }
  return 0;
}
