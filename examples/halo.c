// Heat spreading through a plate, which is cut into a band of rows for each rank.
// The last rank's band is twice as tall as the others, so they wait for it: the report shows that.
//
//   mpirun -n 4 halo [STEPS]

#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { kColumns = 1024, kRows = 256, kStepsPerCheck = 10 };

typedef double Row[kColumns];

// Rows 0 and rows + 1 are copies of the neighbours' edges.
__attribute__((noinline)) static void exchange_halos(Row* plate, int rows, int above, int below) {
  MPI_Request requests[4];
  MPI_Irecv(plate[0], kColumns, MPI_DOUBLE, above, 0, MPI_COMM_WORLD, &requests[0]);
  MPI_Irecv(plate[rows + 1], kColumns, MPI_DOUBLE, below, 1, MPI_COMM_WORLD, &requests[1]);
  MPI_Isend(plate[1], kColumns, MPI_DOUBLE, above, 1, MPI_COMM_WORLD, &requests[2]);
  MPI_Isend(plate[rows], kColumns, MPI_DOUBLE, below, 0, MPI_COMM_WORLD, &requests[3]);
  MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
}

__attribute__((noinline)) static void relax(Row* old, Row* next, int rows) {
  for (int i = 1; i <= rows; ++i) {
    for (int j = 1; j < kColumns - 1; ++j) {
      next[i][j] = (old[i - 1][j] + old[i + 1][j] + old[i][j - 1] + old[i][j + 1]) / 4;
    }
  }
}

__attribute__((noinline)) static double residual(Row* old, Row* next, int rows) {
  double sum = 0;
  for (int i = 1; i <= rows; ++i) {
    for (int j = 1; j < kColumns - 1; ++j) sum += pow(next[i][j] - old[i][j], 2);
  }
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  return sqrt(sum);
}

// Cold inside, and hot along the left edge.
static Row* make_plate(int rows) {
  Row* plate = malloc((size_t)(rows + 2) * sizeof(Row));
  if (plate == NULL) abort();
  for (int i = 0; i < rows + 2; ++i) {
    for (int j = 0; j < kColumns; ++j) plate[i][j] = j == 0 ? 400 : 300;
  }
  return plate;
}

int main(int argc, char** argv) {
  int rank = 0;
  int ranks = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const int steps = argc > 1 ? atoi(argv[1]) : 3000;
  const int rows = rank == ranks - 1 ? 2 * kRows : kRows;
  const int above = rank > 0 ? rank - 1 : MPI_PROC_NULL;
  const int below = rank < ranks - 1 ? rank + 1 : MPI_PROC_NULL;

  Row* plates[2] = {make_plate(rows), make_plate(rows)};
  double change = 0;
  for (int step = 1; step <= steps; ++step) {
    Row* old = plates[step % 2];
    Row* next = plates[1 - step % 2];
    exchange_halos(old, rows, above, below);
    relax(old, next, rows);
    if (step % kStepsPerCheck == 0) change = residual(old, next, rows);
  }
  if (rank == 0) printf("residual after %d steps: %.12g\n", steps, change);
  free(plates[0]);
  free(plates[1]);
  MPI_Finalize();
  return 0;
}
