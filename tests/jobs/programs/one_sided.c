// Every one-sided function, on two ranks.

#include "expect.h"

static long memory[64], out[8], in[8];
static int other;

static void active_target(MPI_Win window) {
  CALL(MPI_Win_fence, 0, window);
  MOVES(16, 0, WIDE(MPI_Put), out, 2, MPI_LONG, other, 0, 2, MPI_LONG, window);
  MOVES(0, 24, WIDE(MPI_Get), in, 3, MPI_LONG, other, 8, 3, MPI_LONG, window);
  MOVES(32, 0, WIDE(MPI_Accumulate), out, 4, MPI_LONG, other, 16, 4, MPI_LONG, MPI_SUM, window);
  CALL(WIDE(MPI_Put), out, 2, MPI_LONG, MPI_PROC_NULL, 0, 2, MPI_LONG, window);
  CALL(MPI_Win_fence, MPI_MODE_NOSUCCEED, window);

  MPI_Group everyone, partner;
  MPI_Comm_group(MPI_COMM_WORLD, &everyone);
  MPI_Group_incl(everyone, 1, &other, &partner);
  for (int polling = 0; polling < 2; ++polling) {
    CALL(MPI_Win_post, partner, 0, window);
    CALL(MPI_Win_start, partner, 0, window);
    CALL(MPI_Win_complete, window);
    if (!polling) CALL(MPI_Win_wait, window);
    for (int flag = !polling; !flag;) CALL(MPI_Win_test, window, &flag);
  }
}

static void passive_target(MPI_Win window) {
  MPI_Request requests[4];
  CALL(MPI_Win_lock, MPI_LOCK_SHARED, other, 0, window);
  MOVES(8, 8, WIDE(MPI_Get_accumulate), out, 1, MPI_LONG, &in[0], 1, MPI_LONG, other, 0, 1,
        MPI_LONG, MPI_SUM, window);
  MOVES(0, 8, WIDE(MPI_Get_accumulate), NULL, 0, MPI_LONG, &in[1], 1, MPI_LONG, other, 0, 1,
        MPI_LONG, MPI_NO_OP, window);
  MOVES(8, 8, MPI_Fetch_and_op, out, &in[2], MPI_LONG, other, 1, MPI_SUM, window);
  MOVES(0, 8, MPI_Fetch_and_op, NULL, &in[3], MPI_LONG, other, 1, MPI_NO_OP, window);
  MOVES(16, 8, MPI_Compare_and_swap, out, &out[1], &in[4], MPI_LONG, other, 2, window);
  CALL(MPI_Win_flush_local, other, window);
  CALL(MPI_Win_flush, other, window);
  CALL(MPI_Win_unlock, other, window);

  CALL(MPI_Win_lock_all, 0, window);
  MOVES(8, 0, WIDE(MPI_Rput), out, 1, MPI_LONG, other, 10, 1, MPI_LONG, window, &requests[0]);
  MOVES(0, 16, WIDE(MPI_Rget), in, 2, MPI_LONG, other, 20, 2, MPI_LONG, window, &requests[1]);
  MOVES(24, 0, WIDE(MPI_Raccumulate), out, 3, MPI_LONG, other, 30, 3, MPI_LONG, MPI_SUM, window,
        &requests[2]);
  MOVES(8, 8, WIDE(MPI_Rget_accumulate), out, 1, MPI_LONG, &in[4], 1, MPI_LONG, other, 40, 1,
        MPI_LONG, MPI_SUM, window, &requests[3]);
  CALL(MPI_Waitall, 4, requests, MPI_STATUSES_IGNORE);
  CALL(MPI_Win_flush_local_all, window);
  CALL(MPI_Win_flush_all, window);
  CALL(MPI_Win_sync, window);
  CALL(MPI_Win_unlock_all, window);
}

int main(void) {
  begin();
  other = 1 - rank;
  MPI_Win windows[4];
  void* base = NULL;
  MPI_Info info;
  MPI_Info_create(&info);
  CALL(WIDE(MPI_Win_create), memory, sizeof memory, 8, info, MPI_COMM_WORLD, &windows[0]);
  CALL(WIDE(MPI_Win_allocate), 512, 8, info, MPI_COMM_WORLD, &base, &windows[1]);
  CALL(WIDE(MPI_Win_allocate_shared), 512, 8, info, MPI_COMM_WORLD, &base, &windows[2]);
  CALL(MPI_Win_create_dynamic, info, MPI_COMM_WORLD, &windows[3]);
  CALL(MPI_Win_attach, windows[3], in, sizeof in);
  CALL(MPI_Win_detach, windows[3], in);
  CALL(MPI_Win_set_info, windows[0], info);
  active_target(windows[0]);
  passive_target(windows[2]);
  for (int i = 0; i < 4; ++i) CALL(MPI_Win_free, &windows[i]);
  return end();
}
