// Prints the nanoseconds that a call takes which is given 10,000 receives, on one rank.
//
//   request_cost testany   none has its message
//   request_cost waitany   one gets its message, at a random place, and is posted again
//   request_cost drain     all have their messages, and MPI_Waitany takes one after another

#include <mpi.h>
#include <stdio.h>
#include <string.h>

enum { kCount = 10000 };

static MPI_Request requests[kCount];
static char in[kCount], out;

static void post(int i) { MPI_Irecv(&in[i], 1, MPI_CHAR, 0, i, MPI_COMM_SELF, &requests[i]); }
static void answer(int i) { MPI_Send(&out, 1, MPI_CHAR, 0, i, MPI_COMM_SELF); }

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  MPI_Init(&argc, &argv);
  const int waits = strcmp(argv[1], "waitany") == 0, drains = strcmp(argv[1], "drain") == 0;
  for (int i = 0; i < kCount; ++i) post(i);
  for (int i = 0; drains && i < kCount; ++i) answer(i);
  double seconds = 0;
  for (int i = 0, index = 0, found = 0; i < kCount; ++i) {
    if (waits) answer(i * 7919 % kCount);
    seconds -= MPI_Wtime();
    if (waits || drains) {
      MPI_Waitany(kCount, requests, &index, MPI_STATUS_IGNORE);
    } else {
      MPI_Testany(kCount, requests, &index, &found, MPI_STATUS_IGNORE);
    }
    seconds += MPI_Wtime();
    if (waits) post(index);
  }
  printf("ns_per_call %.0f\n", seconds * 1e9 / kCount);
  for (int i = 0; !drains && i < kCount; ++i) MPI_Cancel(&requests[i]);
  MPI_Waitall(kCount, requests, MPI_STATUSES_IGNORE);
  return MPI_Finalize();
}
