// Every point-to-point function, on two ranks. Receive buffers are larger than the messages.

#include "expect.h"

static int out[64], in[4][64], other;
static MPI_Comm world;

static void blocking(void) {
  static char buffer[4096];
  void* detached = NULL;
  Count size = 0;
  MPI_Request request;
  MPI_Buffer_attach(buffer, sizeof buffer);
  MOVES(4, 0, WIDE(MPI_Bsend), out, 1, MPI_INT, other, 1, world);
  MOVES(0, 4, WIDE(MPI_Recv), in, 64, MPI_INT, MPI_ANY_SOURCE, 1, world, MPI_STATUS_IGNORE);
  MOVES(8, 0, WIDE(MPI_Ibsend), out, 2, MPI_INT, other, 2, world, &request);
  MOVES(0, 8, WIDE(MPI_Recv), in, 64, MPI_INT, other, MPI_ANY_TAG, world, MPI_STATUS_IGNORE);
  CALL(MPI_Wait, &request, MPI_STATUS_IGNORE);
  MOVES(12, 0, WIDE(MPI_Bsend), out, 3, MPI_INT, other, 3, world);
  CALL(MPI_Probe, other, 3, world, MPI_STATUS_IGNORE);
  MOVES(0, 12, WIDE(MPI_Recv), in, 64, MPI_INT, other, 3, world, MPI_STATUS_IGNORE);
  CALL(WIDE(MPI_Bsend_init), out, 4, MPI_INT, other, 4, world, &request);
  MOVES(16, 0, MPI_Start, &request);
  MOVES(0, 16, WIDE(MPI_Recv), in, 64, MPI_INT, other, 4, world, MPI_STATUS_IGNORE);
  CALL(MPI_Wait, &request, MPI_STATUS_IGNORE);
  CALL(MPI_Request_free, &request);
  CALL(WIDE(MPI_Buffer_detach), &detached, &size);

  MPI_Status status;
  MOVES(20, 20, WIDE(MPI_Sendrecv), out, 5, MPI_INT, other, 5, in, 64, MPI_INT, MPI_ANY_SOURCE, 5,
        world, &status);
  REQUIRE(status.MPI_SOURCE == other && status.MPI_TAG == 5);
  MOVES(24, 24, WIDE(MPI_Sendrecv_replace), in, 6, MPI_INT, other, 6, other, 6, world,
        MPI_STATUS_IGNORE);
  CALL(WIDE(MPI_Send), out, 7, MPI_INT, MPI_PROC_NULL, 7, world);
  CALL(WIDE(MPI_Recv), in, 7, MPI_INT, MPI_PROC_NULL, 7, world, MPI_STATUS_IGNORE);
}

// Four receives are posted, and the barrier makes a ready send legal.
static void post_four(MPI_Request* requests) {
  for (int i = 0; i < 4; ++i) {
    MOVES(0, 40, WIDE(MPI_Irecv), in[i], 64, MPI_INT, MPI_ANY_SOURCE, 10, world, &requests[i]);
  }
  CALL(MPI_Barrier, world);
}

static void send_four(void) {
  MOVES(40, 0, WIDE(MPI_Send), out, 10, MPI_INT, other, 10, world);
  MOVES(40, 0, WIDE(MPI_Ssend), out, 10, MPI_INT, other, 10, world);
  MOVES(40, 0, WIDE(MPI_Rsend), out, 10, MPI_INT, other, 10, world);
  MOVES(40, 0, WIDE(MPI_Send), out, 5, MPI_DOUBLE, other, 10, world);
}

static void completions(void) {
  MPI_Request requests[7];
  int indices[4], done = 0, index = 0, flag = 0;
  post_four(requests);
  MOVES(40, 0, WIDE(MPI_Isend), out, 10, MPI_INT, other, 10, world, &requests[4]);
  MOVES(40, 0, WIDE(MPI_Issend), out, 10, MPI_INT, other, 10, world, &requests[5]);
  MOVES(40, 0, WIDE(MPI_Irsend), out, 10, MPI_INT, other, 10, world, &requests[6]);
  MOVES(40, 0, WIDE(MPI_Send), out, 10, MPI_INT, other, 10, world);
  CALL(MPI_Waitall, 7, requests, MPI_STATUSES_IGNORE);
  post_four(requests);
  send_four();
  for (int i = 0; i < 5; ++i) CALL(MPI_Waitany, 4, requests, &index, MPI_STATUS_IGNORE);
  post_four(requests);
  send_four();
  while (done != MPI_UNDEFINED)
    CALL(MPI_Waitsome, 4, requests, &done, indices, MPI_STATUSES_IGNORE);
  post_four(requests);
  send_four();
  while (!flag) CALL(MPI_Request_get_status, requests[0], &flag, MPI_STATUS_IGNORE);
  for (flag = 0; !flag;) CALL(MPI_Test, &requests[0], &flag, MPI_STATUS_IGNORE);
  for (flag = 0; !flag;) CALL(MPI_Testany, 2, requests, &index, &flag, MPI_STATUS_IGNORE);
  for (done = 0; !done;) CALL(MPI_Testsome, 3, requests, &done, indices, MPI_STATUSES_IGNORE);
  for (flag = 0; !flag;) CALL(MPI_Testall, 4, requests, &flag, MPI_STATUSES_IGNORE);

  CALL(WIDE(MPI_Irecv), in, 64, MPI_INT, other, 99, world, requests);
  CALL(MPI_Cancel, requests);
  CALL(MPI_Wait, requests, MPI_STATUS_IGNORE);
}

static void persistent(void) {
  MPI_Request receives[3], sends[3];
  for (int i = 0; i < 3; ++i) {
    CALL(WIDE(MPI_Recv_init), in[i], 64, MPI_INT, MPI_ANY_SOURCE, 20, world, &receives[i]);
  }
  CALL(WIDE(MPI_Send_init), out, 1, MPI_INT, other, 20, world, &sends[0]);
  CALL(WIDE(MPI_Ssend_init), out, 2, MPI_INT, other, 20, world, &sends[1]);
  CALL(WIDE(MPI_Rsend_init), out, 3, MPI_INT, other, 20, world, &sends[2]);
  for (int round = 0; round < 5; ++round) {
    MOVES(0, 24, MPI_Startall, 3, receives);
    CALL(MPI_Barrier, world);
    MOVES(24, 0, MPI_Startall, 3, sends);
    CALL(MPI_Waitall, 3, sends, MPI_STATUSES_IGNORE);
    CALL(MPI_Waitall, 3, receives, MPI_STATUSES_IGNORE);
    CALL(MPI_Waitall, 3, receives, MPI_STATUSES_IGNORE);  // They are inactive now.
  }
  for (int i = 0; i < 6; ++i) CALL(MPI_Request_free, i < 3 ? &sends[i] : &receives[i - 3]);
}

static void probes(void) {
  MPI_Request sends[3], request;
  MPI_Message message;
  int flag = 0;
  for (int i = 0; i < 3; ++i)
    MOVES(28, 0, WIDE(MPI_Isend), out, 7, MPI_INT, other, 30, world, &sends[i]);
  CALL(MPI_Mprobe, MPI_ANY_SOURCE, 30, world, &message, MPI_STATUS_IGNORE);
  while (!flag) CALL(MPI_Iprobe, other, 30, world, &flag, MPI_STATUS_IGNORE);
  MOVES(0, 28, WIDE(MPI_Recv), in, 64, MPI_INT, other, 30, world, MPI_STATUS_IGNORE);
  MOVES(0, 28, WIDE(MPI_Mrecv), in, 64, MPI_INT, &message, MPI_STATUS_IGNORE);
  for (flag = 0; !flag;) CALL(MPI_Improbe, other, 30, world, &flag, &message, MPI_STATUS_IGNORE);
  MOVES(0, 28, WIDE(MPI_Imrecv), in, 64, MPI_INT, &message, &request);
  CALL(MPI_Wait, &request, MPI_STATUS_IGNORE);
  CALL(MPI_Waitall, 3, sends, MPI_STATUSES_IGNORE);
}

// Each rank sends 36 messages of 1,088 bytes in all, on a communicator with the ranks reversed.
int main(void) {
  begin();
  CALL(MPI_Comm_split, MPI_COMM_WORLD, 0, -rank, &world);
  other = rank;
  blocking();
  completions();
  persistent();
  probes();
  return end();
}
