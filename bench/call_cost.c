// Prints the nanoseconds that one MPI call takes, on one rank, where MPI itself does least.
//
//   call_cost message|allreduce|poll CALLS

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  MPI_Init(&argc, &argv);
  const long calls = atol(argv[2]);
  double out = 1;
  double in = 0;
  int found = 0;
  MPI_Request request;
  const double start = MPI_Wtime();
  if (strcmp(argv[1], "message") == 0) {
    for (long i = 0; i < calls; i += 3) {
      MPI_Irecv(&in, 1, MPI_DOUBLE, 0, 5, MPI_COMM_WORLD, &request);
      MPI_Send(&out, 1, MPI_DOUBLE, 0, 5, MPI_COMM_WORLD);
      MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
  } else if (strcmp(argv[1], "allreduce") == 0) {
    for (long i = 0; i < calls; ++i)
      MPI_Allreduce(&out, &in, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  } else {
    for (long i = 0; i < calls; ++i) MPI_Iprobe(0, 5, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
  }
  printf("ns_per_call %.2f\n", (MPI_Wtime() - start) * 1e9 / (double)calls);
  MPI_Finalize();
  return 0;
}
