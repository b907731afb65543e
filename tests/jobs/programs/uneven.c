// Rank 1 has nine times the work of rank 0, nearly all on one line of a function with two callers.
#include <mpi.h>

#include "scenario.h"

__attribute__((noinline)) void smooth(double seconds) {
  FOR_CPU_SECONDS(seconds) {
    for (volatile int i = 0; i < 300000; ++i) continue;  // The hot line.
  }
}

__attribute__((noinline)) void coarse_grid(int rank) { smooth(0.015 + 0.12 * rank); }

int main(int argc, char** argv) {
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  for (int step = 0; step < 2; ++step) {
    smooth(0.015 + 0.12 * rank);  // On the fine grid.
    coarse_grid(rank);
    MPI_Barrier(MPI_COMM_WORLD);
  }
  return MPI_Finalize();
}
