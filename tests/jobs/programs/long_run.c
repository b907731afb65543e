// long_run STEPS WORK_US LATE_US: a ring whose rank 1 is late in each step of the last third.
// Each message's size tells its step, and requests stay open from one step into the next.
#include <mpi.h>

#include "scenario.h"

enum { kSizes = 251, kSteadyTag = 0 };

// Defines a function that lasts so many seconds, and returns the time that it took.
#define SPINNER(name)                                               \
  __attribute__((noinline)) double name(double seconds) {           \
    const double begin = seconds_on(CLOCK_MONOTONIC);               \
    while (seconds_on(CLOCK_MONOTONIC) < begin + seconds) {         \
      for (int i = 0; i < 50000; ++i) __asm__ volatile("# " #name); \
    }                                                               \
    return seconds_on(CLOCK_MONOTONIC) - begin;                     \
  }

SPINNER(usual_work)
SPINNER(late_work)

int main(int argc, char** argv) {
  static char out[kSizes], ahead[kSizes], in[kSizes];
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const int steps = atoi(argv[1]), next = (rank + 1) % size, previous = (rank + size - 1) % size;
  double late_seconds = 0;
  MPI_Request receive = MPI_REQUEST_NULL, send, barrier = MPI_REQUEST_NULL;
  for (int step = 0; step < steps; ++step) {
    const int bytes = step % kSizes, tag = 1 + step % 30000;
    usual_work(1e-6 * atof(argv[2]));
    if (rank == 1 && step >= steps / 3 * 2) late_seconds += late_work(1e-6 * atof(argv[3]));
    MPI_Allreduce(MPI_IN_PLACE, in, bytes + 1, MPI_BYTE, MPI_BOR, MPI_COMM_WORLD);
    MPI_Wait(&barrier, MPI_STATUS_IGNORE);
    MPI_Ibarrier(MPI_COMM_WORLD, &barrier);
    MPI_Isend(out, bytes, MPI_BYTE, next, kSteadyTag, MPI_COMM_WORLD, &send);
    MPI_Wait(&receive, MPI_STATUS_IGNORE);
    MPI_Irecv(ahead, kSizes, MPI_BYTE, MPI_ANY_SOURCE, kSteadyTag, MPI_COMM_WORLD, &receive);
    MPI_Sendrecv(out, bytes, MPI_BYTE, next, tag, in, kSizes, MPI_BYTE, previous, tag,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    // Its file fills sooner than the others'.
    if (rank == 0) MPI_Barrier(MPI_COMM_SELF);
  }
  MPI_Wait(&receive, MPI_STATUS_IGNORE);
  MPI_Wait(&barrier, MPI_STATUS_IGNORE);
  if (rank == 1) printf("late_seconds %f\n", late_seconds);
  return MPI_Finalize();
}
