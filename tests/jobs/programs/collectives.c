// Every collective in every form, on three ranks. Arguments that the standard says are ignored are
// null or invalid.

#include "expect.h"

static int out[64], in[64];
static MPI_Request request;
static const MPI_Datatype kNoType = MPI_DATATYPE_NULL;

#if MPI_VERSION >= 4
#define PERSISTENT(sent, received, function, ...)       \
  CALL(function, __VA_ARGS__, MPI_INFO_NULL, &request); \
  MOVES(sent, received, MPI_Start, &request);           \
  CALL(MPI_Wait, &request, MPI_STATUS_IGNORE);          \
  CALL(MPI_Request_free, &request)
#else
#define PERSISTENT(...)
#endif

#define EACH_FORM(sent, received, blocking, nonblocking, ...)      \
  MOVES(sent, received, WIDE(blocking), __VA_ARGS__);              \
  MOVES(sent, received, WIDE(nonblocking), __VA_ARGS__, &request); \
  CALL(MPI_Wait, &request, MPI_STATUS_IGNORE);                     \
  PERSISTENT(sent, received, WIDE(blocking##_init), __VA_ARGS__)

// Rank r's block has r + 1 ints.
static const Count kCounts[] = {1, 2, 3};
static const Offset kOffsets[] = {0, 8, 16};

static void rooted(MPI_Comm comm) {
  const long root = rank == 1;
  const long own = 4L * (rank + 1);
  const MPI_Datatype at_root = root ? MPI_INT : kNoType;
  const Count* counts = root ? kCounts : NULL;
  const Offset* offsets = root ? kOffsets : NULL;
  EACH_FORM(root * 20, !root * 20L, MPI_Bcast, MPI_Ibcast, in, 5, MPI_INT, 1, comm);
  EACH_FORM(12, root * 12, MPI_Reduce, MPI_Ireduce, out, in, 3, MPI_INT, MPI_SUM, 1, comm);
  EACH_FORM(8, root * 24, MPI_Gather, MPI_Igather, out, 2, MPI_INT, in, 2, at_root, 1, comm);
  EACH_FORM(root * 24, 8, MPI_Scatter, MPI_Iscatter, out, 2, at_root, in, 2, MPI_INT, 1, comm);
  EACH_FORM(own, root * 24, MPI_Gatherv, MPI_Igatherv, out, rank + 1, MPI_INT, in, counts, offsets,
            at_root, 1, comm);
  EACH_FORM(root * 24, own, MPI_Scatterv, MPI_Iscatterv, out, counts, offsets, at_root, in,
            rank + 1, MPI_INT, 1, comm);
  if (root) {
    MOVES(8, 24, WIDE(MPI_Gatherv), MPI_IN_PLACE, 99, kNoType, in, counts, offsets, MPI_INT, 1,
          comm);
    MOVES(24, 8, WIDE(MPI_Scatter), out, 2, MPI_INT, MPI_IN_PLACE, 99, kNoType, 1, comm);
  } else {
    MOVES(own, 0, WIDE(MPI_Gatherv), out, rank + 1, MPI_INT, NULL, NULL, NULL, kNoType, 1, comm);
    MOVES(0, 8, WIDE(MPI_Scatter), NULL, 99, kNoType, in, 2, MPI_INT, 1, comm);
  }
}

static void unrooted(MPI_Comm comm) {
  const long own = 4L * (rank + 1);
  const Count mine[] = {rank + 1, rank + 1, rank + 1};
  const Offset bytes[] = {0, 32, 64};
  const MPI_Datatype all_ints[] = {MPI_INT, MPI_INT, MPI_INT};
  const MPI_Datatype by_rank[] = {MPI_CHAR, MPI_SHORT, MPI_INT};
  const MPI_Datatype my_type[] = {by_rank[rank], by_rank[rank], by_rank[rank]};
  const Count ones[] = {1, 1, 1};
  CALL(MPI_Barrier, comm);
  CALL(MPI_Ibarrier, comm, &request);
  CALL(MPI_Wait, &request, MPI_STATUS_IGNORE);
  PERSISTENT(0, 0, MPI_Barrier_init, comm);
  EACH_FORM(12, 12, MPI_Allreduce, MPI_Iallreduce, out, in, 3, MPI_INT, MPI_SUM, comm);
  EACH_FORM(12, 12, MPI_Scan, MPI_Iscan, out, in, 3, MPI_INT, MPI_SUM, comm);
  EACH_FORM(12, rank ? 12 : 0, MPI_Exscan, MPI_Iexscan, out, in, 3, MPI_INT, MPI_SUM, comm);
  EACH_FORM(24, own, MPI_Reduce_scatter, MPI_Ireduce_scatter, out, in, kCounts, MPI_INT, MPI_SUM,
            comm);
  EACH_FORM(24, 8, MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, out, in, 2, MPI_INT,
            MPI_SUM, comm);
  EACH_FORM(8, 24, MPI_Allgather, MPI_Iallgather, out, 2, MPI_INT, in, 2, MPI_INT, comm);
  EACH_FORM(own, 24, MPI_Allgatherv, MPI_Iallgatherv, out, rank + 1, MPI_INT, in, kCounts, kOffsets,
            MPI_INT, comm);
  EACH_FORM(24, 24, MPI_Alltoall, MPI_Ialltoall, out, 2, MPI_INT, in, 2, MPI_INT, comm);
  EACH_FORM(3 * own, 24, MPI_Alltoallv, MPI_Ialltoallv, out, mine, kOffsets, MPI_INT, in, kCounts,
            kOffsets, MPI_INT, comm);
  EACH_FORM(3L << rank, 7, MPI_Alltoallw, MPI_Ialltoallw, out, ones, bytes, my_type, in, ones,
            bytes, by_rank, comm);
  MOVES(own, 24, WIDE(MPI_Allgatherv), MPI_IN_PLACE, 99, kNoType, in, kCounts, kOffsets, MPI_INT,
        comm);
  MOVES(24, 24, WIDE(MPI_Alltoall), MPI_IN_PLACE, 99, kNoType, in, 2, MPI_INT, comm);
  MOVES(12, 12, WIDE(MPI_Alltoallw), MPI_IN_PLACE, NULL, NULL, NULL, in, ones, bytes, all_ints,
        comm);
}

// Every rank has `degree` neighbours, to and from each of which it moves two ints.
static void neighbours(MPI_Comm comm, long degree) {
  const Count twos[] = {2, 2};
  const MPI_Aint bytes[] = {0, 32};
  const MPI_Datatype ints[] = {MPI_INT, MPI_INT};
  const long all = 8 * degree;
  EACH_FORM(8, all, MPI_Neighbor_allgather, MPI_Ineighbor_allgather, out, 2, MPI_INT, in, 2,
            MPI_INT, comm);
  EACH_FORM(8, all, MPI_Neighbor_allgatherv, MPI_Ineighbor_allgatherv, out, 2, MPI_INT, in, twos,
            kOffsets, MPI_INT, comm);
  EACH_FORM(all, all, MPI_Neighbor_alltoall, MPI_Ineighbor_alltoall, out, 2, MPI_INT, in, 2,
            MPI_INT, comm);
  EACH_FORM(all, all, MPI_Neighbor_alltoallv, MPI_Ineighbor_alltoallv, out, twos, kOffsets, MPI_INT,
            in, twos, kOffsets, MPI_INT, comm);
  EACH_FORM(all, all, MPI_Neighbor_alltoallw, MPI_Ineighbor_alltoallw, out, twos, bytes, ints, in,
            twos, bytes, ints, comm);
  CALL(MPI_Comm_free, &comm);
}

static void topologies(void) {
  MPI_Comm ring, comm;
  const int yes = 1, next = (rank + 1) % 3, previous = (rank + 2) % 3;
  CALL(MPI_Cart_create, MPI_COMM_WORLD, 1, &ranks, &yes, 0, &ring);
  CALL(MPI_Cart_sub, ring, &yes, &comm);
  neighbours(comm, 2);
  CALL(MPI_Comm_dup, ring, &comm);
  neighbours(comm, 2);
  const int ends[] = {2, 4, 6}, edges[] = {1, 2, 0, 2, 0, 1};
  CALL(MPI_Graph_create, MPI_COMM_WORLD, 3, ends, edges, 0, &comm);
  neighbours(comm, 2);
  CALL(MPI_Dist_graph_create_adjacent, MPI_COMM_WORLD, 1, &previous, &yes, 1, &next, &yes,
       MPI_INFO_NULL, 0, &comm);
  neighbours(comm, 1);
  CALL(MPI_Dist_graph_create, MPI_COMM_WORLD, 1, &rank, &yes, &next, &yes, MPI_INFO_NULL, 0, &comm);
  neighbours(comm, 1);
}

// Ranks 0 and 1 face rank 2.
static void between_groups(void) {
  MPI_Comm side, bridge, merged;
  const long alone = rank == 2;
  CALL(MPI_Comm_split, MPI_COMM_WORLD, (int)alone, 0, &side);
  CALL(MPI_Intercomm_create, side, 0, MPI_COMM_WORLD, alone ? 0 : 2, 5, &bridge);
  const int root = alone ? 0 : rank == 0 ? MPI_ROOT : MPI_PROC_NULL;
  MOVES(rank == 0 ? 8 : 0, alone * 8, WIDE(MPI_Bcast), in, 2, MPI_INT, root, bridge);
  MOVES(alone * 8, rank == 0 ? 8 : 0, WIDE(MPI_Gather), out, 2, MPI_INT, in, 2, MPI_INT, root,
        bridge);
  MOVES(8, alone ? 16 : 8, WIDE(MPI_Allgather), out, 2, MPI_INT, in, 2, MPI_INT, bridge);
  if (rank == 1) MOVES(4, 0, MPI_Send, out, 1, MPI_INT, 0, 0, bridge);
  if (alone) MOVES(0, 4, MPI_Recv, in, 1, MPI_INT, MPI_ANY_SOURCE, 0, bridge, MPI_STATUS_IGNORE);
  CALL(MPI_Intercomm_merge, bridge, (int)alone, &merged);
  CALL(MPI_Comm_free, &merged);
  CALL(MPI_Comm_disconnect, &bridge);
}

// Rank 2 sends rank 0 a message on each of five kinds of communicator.
static void derived(void) {
  MPI_Comm made[5];
  MPI_Group everyone, ends;
  MPI_Info info;
  const int members[] = {2, 0};
  MPI_Info_create(&info);
  MPI_Comm_group(MPI_COMM_WORLD, &everyone);
  MPI_Group_incl(everyone, 2, members, &ends);
  CALL(MPI_Comm_create, MPI_COMM_WORLD, ends, &made[0]);
  if (rank != 1) CALL(MPI_Comm_create_group, MPI_COMM_WORLD, ends, 3, &made[1]);
  CALL(MPI_Comm_dup_with_info, MPI_COMM_WORLD, info, &made[2]);
  CALL(MPI_Comm_split_type, MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, info, &made[3]);
  CALL(MPI_Comm_idup, MPI_COMM_WORLD, &made[4], &request);
  CALL(MPI_Wait, &request, MPI_STATUS_IGNORE);
  CALL(MPI_Comm_set_info, made[4], info);
  for (int i = 0; i < 5; ++i) {
    if (rank == 2) MOVES(4, 0, MPI_Send, out, 1, MPI_INT, i < 2, 0, made[i]);
    if (rank == 0)
      MOVES(0, 4, MPI_Recv, in, 1, MPI_INT, MPI_ANY_SOURCE, 0, made[i], MPI_STATUS_IGNORE);
  }
}

int main(void) {
  begin();
  REQUIRE(ranks == 3);
  rooted(MPI_COMM_WORLD);
  unrooted(MPI_COMM_WORLD);
  topologies();
  between_groups();
  derived();
  return end();
}
