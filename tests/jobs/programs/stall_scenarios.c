// Ways to lose wall time outside user code, and their look-alikes. Every rank runs the scenario.
#include <fcntl.h>
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "scenario.h"

BURNER(compute)

static int start_mpi(void) {
  int rank = 0;
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Barrier(MPI_COMM_WORLD);
  return rank;
}

__attribute__((noinline)) void await_licence(void) { CHECK(usleep(100000) == 0); }

static void one_rank_sleeps(const char* argument) {
  const int rank = start_mpi();
  for (int step = 0; step < 10; ++step) {
    compute(0.002);
    if (rank == 1) await_licence();
    MPI_Barrier(MPI_COMM_WORLD);
  }
  MPI_Finalize();
}

// Rank 1 stops with work left, while rank 0 has done its own.
static void suspended(const char* argument) {
  const int rank = start_mpi();
  compute(0.02);
  if (rank == 1) CHECK(raise(SIGSTOP) == 0);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
}

static void churns(const char* argument) {
  enum { kBytes = 40 << 20 };  // So large that malloc never keeps it by itself.
  FOR_CPU_SECONDS(0.6) {
    volatile char* const buffer = malloc(kBytes);
    for (int i = 0; i < kBytes; i += 4096) buffer[i] = 1;
    free((char*)buffer);
  }
}

static void reads_noise(const char* argument) {
  static char buffer[1 << 16];
  const int file = open("/dev/urandom", O_RDONLY);
  FOR_CPU_SECONDS(0.4) CHECK(read(file, buffer, sizeof buffer) > 0);
}

static void* work(void* lock) {
  if (lock != NULL) CHECK(pthread_mutex_lock(lock) == 0);
  compute(0.15);
  if (lock != NULL) CHECK(pthread_mutex_unlock(lock) == 0);
  return NULL;
}

static void* idle(void* nothing) {
  for (;;) nap(0.05);
  return nothing;
}

static void joins(const char* argument) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  pthread_t helper, workers[3];
  CHECK(pthread_create(&helper, NULL, idle, NULL) == 0);
  for (int i = 0; i < 3; ++i) {
    CHECK(pthread_create(&workers[i], NULL, work, strcmp(argument, "locked") ? NULL : &lock) == 0);
  }
  for (int i = 0; i < 3; ++i) CHECK(pthread_join(workers[i], NULL) == 0);
}

RUN_ONE_OF(SCENARIO(one_rank_sleeps), SCENARIO(suspended), SCENARIO(churns), SCENARIO(reads_noise),
           SCENARIO(joins))
