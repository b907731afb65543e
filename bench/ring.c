// ring ROUNDS: each round passes a number to the next rank, and then sums over all ranks.
// Rank 0 prints how long the rounds took.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0, size = 0, received = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Barrier(MPI_COMM_WORLD);
  const double start = MPI_Wtime();
  for (long round = argc > 1 ? strtol(argv[1], NULL, 10) : 0; round > 0; --round) {
    MPI_Sendrecv(&rank, 1, MPI_INT, (rank + 1) % size, 1, &received, 1, MPI_INT,
                 (rank + size - 1) % size, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Allreduce(&rank, &received, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  }
  if (rank == 0) printf("seconds %.4f\n", MPI_Wtime() - start);
  return MPI_Finalize();
}
