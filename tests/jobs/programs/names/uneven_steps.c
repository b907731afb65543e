// Two ranks run 20 steps. Each step has libm's time, a nap and a deep stack. `growing` works only
// in the last ten steps, and `uneven` only on rank 1. Rank 0 sends one number in each of the first
// ten steps, and three in each of the others.
//
//   phases [FACTOR]: `growing` takes that many times as long.
#include <math.h>
#include <mpi.h>
#include <stdlib.h>
#include <unistd.h>

#include "work.h"

static void growing(int ms) { WORK(ms); }
static void uneven(int ms) { WORK(ms); }
static void at_the_bottom(void) { WORK(3); }
static void nap(void) { usleep(5000); }

static void descend(int depth) {  // NOLINT(misc-no-recursion)
  if (depth == 0) at_the_bottom();
  if (depth > 0) descend(depth - 1);
}

static void trigonometry(void) {
  volatile double x = 1e10;
  FOR_CPU_MS(5) {
    for (int i = 0; i < 2000; ++i) x = x + tan(x);
  }
}

int main(int argc, char** argv) {
  int rank = 0, values[3] = {0};
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const int factor = argc > 1 ? atoi(argv[1]) : 1;
  for (int step = 0; step < 20; ++step) {
    trigonometry();
    nap();
    descend(60);
    if (step >= 10) growing(15 * factor);
    if (rank == 1) uneven(15);
    if (rank == 0) MPI_Send(values, step < 10 ? 1 : 3, MPI_INT, 1, 0, MPI_COMM_WORLD);
    if (rank == 1) MPI_Recv(values, 3, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Allreduce(MPI_IN_PLACE, values, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  }
  return MPI_Finalize();
}
