// Programs that fork, exec, make threads, and do what they like with descriptors and libraries.

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <threads.h>
#include <unistd.h>

#include "scenario.h"

BURNER(first_part)
BURNER(second_part)

static void two_parts(const char* unused) {
  first_part(0.6);
  second_part(0.2);
  puts("done");
}

// Wall time: a part in user code, a part in the kernel, and a part asleep.
static void three_states(const char* unused) {
  static char block[1 << 20];
  first_part(0.4);
  const int zeros = open("/dev/zero", O_RDONLY);
  FOR_CPU_SECONDS(0.4) CHECK(read(zeros, block, sizeof block) > 0);
  nap(0.4);
}

// Each part fills most of a wall-clock second that starts when the program does.
static void by_the_clock(const char* unused) {
  const double start = seconds_on(CLOCK_MONOTONIC);
  while (seconds_on(CLOCK_MONOTONIC) < start + 0.4) first_part(0.001);
  while (seconds_on(CLOCK_MONOTONIC) < start + 1.2) second_part(0.001);
  while (seconds_on(CLOCK_MONOTONIC) < start + 1.5) first_part(0.001);
}

static void* posix_worker(void* unused) {
  first_part(0.2);
  return unused;
}

static int c11_worker(void* unused) {
  second_part(0.2);
  return -7;
}

static void workers(const char* unused) {
  pthread_t posix;
  thrd_t c11;
  int result = 0;
  CHECK(pthread_create(&posix, NULL, posix_worker, NULL) == 0);
  CHECK(thrd_create(&c11, c11_worker, NULL) == thrd_success);
  CHECK(pthread_join(posix, NULL) == 0 && thrd_join(c11, &result) == thrd_success && result == -7);
}

static void main_leaves_first(const char* unused) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, posix_worker, NULL) == 0);
  pthread_exit(NULL);
}

static pthread_barrier_t everyone;
static void* do_nothing(void* unused) { return unused; }
static void* meet_twice(void* unused) {
  pthread_barrier_wait(&everyone);
  pthread_barrier_wait(&everyone);
  return unused;
}

static long status_kib(const char* label) {
  char line[128];
  long kib = 0;
  FILE* status = fopen("/proc/self/status", "r");
  while (fgets(line, sizeof line, status)) {
    if (strncmp(line, label, strlen(label)) == 0) kib = atol(line + strlen(label));
  }
  fclose(status);
  return kib;
}

// Prints the peak of resident memory in KiB.
static void finish_with_room(void) {
  CHECK(open("/dev/null", O_RDONLY) == 3);
  first_part(0.2);
  printf("%ld\n", status_kib("VmHWM:"));
}

static void short_threads(const char* count) {
  for (long i = atol(count); i > 0; --i) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, do_nothing, NULL) == 0);
    const int fd = open("/dev/null", O_RDONLY);  // No descriptor is borrowed, even for a moment.
    CHECK(fd == 3 && close(fd) == 0 && pthread_join(thread, NULL) == 0);
  }
  finish_with_room();
}

static void live_threads(const char* unused) {
  static pthread_t threads[1000];
  pthread_barrier_init(&everyone, NULL, 1001);
  for (int i = 0; i < 1000; ++i) CHECK(pthread_create(&threads[i], NULL, meet_twice, NULL) == 0);
  pthread_barrier_wait(&everyone);
  finish_with_room();
  pthread_barrier_wait(&everyone);
  for (int i = 0; i < 1000; ++i) pthread_join(threads[i], NULL);
}

// Prints how many MiB of address space 12 threads with small stacks take.
static void idle_threads(const char* unused) {
  pthread_t threads[12];
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 256 << 10);
  pthread_barrier_init(&everyone, NULL, 13);
  nap(0.5);
  const long before = status_kib("VmSize:");
  for (int i = 0; i < 12; ++i) CHECK(pthread_create(&threads[i], &small, meet_twice, NULL) == 0);
  pthread_barrier_wait(&everyone);
  printf("%ld\n", (status_kib("VmSize:") - before) / 1024);
  pthread_barrier_wait(&everyone);
}

static void use_all_memory(const char* unused) {
  const struct rlimit none = {0, 0};
  CHECK(setrlimit(RLIMIT_AS, &none) == 0);
  first_part(0.7);
}

// Every descriptor number up to 40 then leads to a file "own.N", which gets one word.
static void reuse_descriptors(const char* unused) {
  first_part(0.2);
  for (int fd = 0; fd < 1024; ++fd) close(fd);
  for (int fd = 0; fd <= 40; ++fd) {
    char name[16];
    snprintf(name, sizeof name, "own.%d", fd);
    CHECK(open(name, O_WRONLY | O_CREAT, 0644) == fd && write(fd, "mine", 4) == 4);
  }
  second_part(0.7);
}

static void without_standard_descriptors(const char* program) {
  for (int fd = 0; fd <= 2; ++fd) close(fd);
  execl(program, program, "reuse_descriptors", NULL);
}

static void wander(const char* unused) {
  CHECK(chdir("/") == 0 && clearenv() == 0);
  first_part(0.3);
}

static void fail_then_exec(const char* program) {
  first_part(0.15);
  CHECK(execl("/nowhere", "nowhere", NULL) == -1);
  first_part(0.15);
  execl(program, program, "wander", NULL);
}

static void leave_at_once(int number) { _exit(number); }

static void exit_from_handler(const char* unused) {
  signal(SIGUSR1, leave_at_once);
  first_part(0.3);
  raise(SIGUSR1);
}

static void crash(const char* unused) {
  first_part(0.3);
  nap(1);
  raise(SIGKILL);
}

// A tick that arrived during the fork would make the kernel start it again, for ever.
static void fork_when_large(const char* unused) {
  const size_t size = (size_t)2 << 30;
  char* memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(memory != MAP_FAILED);
  madvise(memory, size, MADV_NOHUGEPAGE);
  CHECK(madvise(memory, size, MADV_POPULATE_READ) == 0);
  memory[0] = 1;  // Or the kernel would not copy the page tables.
  const double start = seconds_on(CLOCK_MONOTONIC);
  for (int i = 0; i < 10; ++i) {
    const pid_t child = fork();
    if (child == 0) _exit(0);
    CHECK(waitpid(child, NULL, 0) == child);
  }
  printf("ms_per_fork %.2f\n", (seconds_on(CLOCK_MONOTONIC) - start) * 100);
}

// Two libraries take turns at the same address. Their names are relative, and the directory
// changes.
static void plugins(const char* directory) {
  const char* names[] = {"./libplugin_a.so", "./libplugin_b.so"};
  for (int i = 0; i < 4; ++i) {
    CHECK(chdir(directory) == 0);
    void* plugin = dlopen(names[i % 2], RTLD_NOW);
    if (plugin == NULL) abort();
    CHECK(chdir("/") == 0);
    ((void (*)(double))dlsym(plugin, i % 2 ? "plugin_b" : "plugin_a"))(i % 2 ? 0.1 : 0.2);
    CHECK(dlclose(plugin) == 0);
  }
}

// Only a process with one thread may do this.
static void enter_namespace(const char* unused) {
  first_part(0.15);
  CHECK(unshare(CLONE_NEWUSER) == 0);
  second_part(0.2);
}

__attribute__((noinline)) static int descend(long levels) {
  volatile int kept = 1;
  if (levels == 0) first_part(0.3);
  return (levels > 0 ? descend(levels - 1) : 0) + kept;
}

static void recurse(const char* levels) { CHECK(descend(atol(levels)) == atol(levels) + 1); }

RUN_ONE_OF(SCENARIO(two_parts), SCENARIO(three_states), SCENARIO(by_the_clock), SCENARIO(workers),
           SCENARIO(main_leaves_first), SCENARIO(short_threads), SCENARIO(live_threads),
           SCENARIO(reuse_descriptors), SCENARIO(without_standard_descriptors), SCENARIO(wander),
           SCENARIO(fail_then_exec), SCENARIO(exit_from_handler), SCENARIO(crash),
           SCENARIO(fork_when_large), SCENARIO(plugins), SCENARIO(enter_namespace),
           SCENARIO(recurse), SCENARIO(idle_threads), SCENARIO(use_all_memory))
