// The type of each MPI function that a backend wraps or calls, as the standard gives it. Only the
// handles and constants come from mpi.h, so a backend also serves functions that its header lacks.
#pragma once

#include <type_traits>
#include <utility>

#ifdef HPCPROF_STANDARD_ABI
#include "collectors/mpi/standard_abi.h"
#else
#include <mpi.h>
#endif

namespace hpcprof::mpi {

#if defined(HPCPROF_STANDARD_ABI) || defined(MPI_SESSION_NULL)
using Session = MPI_Session;
#else
using Session = MPI_Info;  // Within an ABI, the two handles have one representation.
#endif

template <class... More, class... Parameters>
auto with_more(int (*)(Parameters...)) -> int (&)(Parameters..., More...);

template <class Function, class... More>
using Append = std::remove_reference_t<decltype(with_more<More...>(std::declval<Function*>()))>;

// The blocking, nonblocking and persistent forms.
#define HPCPROF_COLLECTIVE(name, nonblocking, ...) \
  using name = __VA_ARGS__;                        \
  using nonblocking = Append<name, Request*>;      \
  using name##_init = Append<name, Info, Request*>;

template <class Count, class Displacement>
struct SignaturesFor {
  using In = const void*;
  using Out = void*;
  using Text = const char*;
  using Ints = const int*;
  using Counts = const Count*;
  using Offsets = const Displacement*;
  using Comm = MPI_Comm;
  using File = MPI_File;
  using Info = MPI_Info;
  using Op = MPI_Op;
  using Request = MPI_Request;
  using Status = MPI_Status;
  using Type = MPI_Datatype;
  using Win = MPI_Win;

  using Init = int(int*, char***);
  using Init_thread = int(int*, char***, int, int*);
  using Finalize = int();
  using Abort = int(Comm, int);
  using Pcontrol = int(int, ...);
  using Session_init = int(Info, MPI_Errhandler, Session*);
  using Session_finalize = int(Session*);

  // Point to point
  using Send = int(In, Count, Type, int, int, Comm);
  using Bsend = Send;
  using Rsend = Send;
  using Ssend = Send;
  using Isend = Append<Send, Request*>;
  using Ibsend = Isend;
  using Irsend = Isend;
  using Issend = Isend;
  using Send_init = Isend;
  using Bsend_init = Isend;
  using Rsend_init = Isend;
  using Ssend_init = Isend;
  using Recv = int(Out, Count, Type, int, int, Comm, Status*);
  using Irecv = int(Out, Count, Type, int, int, Comm, Request*);
  using Recv_init = Irecv;
  using Sendrecv = int(In, Count, Type, int, int, Out, Count, Type, int, int, Comm, Status*);
  using Isendrecv = int(In, Count, Type, int, int, Out, Count, Type, int, int, Comm, Request*);
  using Sendrecv_replace = int(Out, Count, Type, int, int, int, int, Comm, Status*);
  using Isendrecv_replace = int(Out, Count, Type, int, int, int, int, Comm, Request*);
  using Probe = int(int, int, Comm, Status*);
  using Iprobe = int(int, int, Comm, int*, Status*);
  using Mprobe = int(int, int, Comm, MPI_Message*, Status*);
  using Improbe = int(int, int, Comm, int*, MPI_Message*, Status*);
  using Mrecv = int(Out, Count, Type, MPI_Message*, Status*);
  using Imrecv = int(Out, Count, Type, MPI_Message*, Request*);
  using Buffer_detach = int(Out, Count*);
  using Buffer_flush = int();
  using Buffer_iflush = int(Request*);
  using Comm_detach_buffer = int(Comm, Out, Count*);
  using Comm_flush_buffer = int(Comm);
  using Comm_iflush_buffer = int(Comm, Request*);
  using Session_detach_buffer = int(Session, Out, Count*);
  using Session_flush_buffer = int(Session);
  using Session_iflush_buffer = int(Session, Request*);
  using Psend_init = int(In, int, MPI_Count, Type, int, int, Comm, Info, Request*);
  using Precv_init = int(Out, int, MPI_Count, Type, int, int, Comm, Info, Request*);
  using Pready = int(int, Request);
  using Pready_list = int(int, Ints, Request);
  using Pready_range = int(int, int, Request);
  using Parrived = int(Request, int, int*);

  // Requests
  using Start = int(Request*);
  using Cancel = Start;
  using Request_free = Start;
  using Grequest_start = int(int (*)(void*, Status*), int (*)(void*), int (*)(void*, int), void*,
                             Request*);
  using Startall = int(int, Request*);
  using Wait = int(Request*, Status*);
  using Waitany = int(int, Request*, int*, Status*);
  using Testall = Waitany;
  using Waitall = int(int, Request*, Status*);
  using Waitsome = int(int, Request*, int*, int*, Status*);
  using Testsome = Waitsome;
  using Testany = Waitsome;
  using Test = int(Request*, int*, Status*);
  using Request_get_status = int(Request, int*, Status*);
  using Request_get_status_all = int(int, const Request*, int*, Status*);
  using Request_get_status_any = int(int, const Request*, int*, int*, Status*);
  using Request_get_status_some = Request_get_status_any;

  // Collectives
  HPCPROF_COLLECTIVE(Barrier, Ibarrier, int(Comm))
  HPCPROF_COLLECTIVE(Bcast, Ibcast, int(Out, Count, Type, int, Comm))
  HPCPROF_COLLECTIVE(Reduce, Ireduce, int(In, Out, Count, Type, Op, int, Comm))
  HPCPROF_COLLECTIVE(Allreduce, Iallreduce, int(In, Out, Count, Type, Op, Comm))
  HPCPROF_COLLECTIVE(Scan, Iscan, Allreduce)
  HPCPROF_COLLECTIVE(Exscan, Iexscan, Allreduce)
  HPCPROF_COLLECTIVE(Reduce_scatter_block, Ireduce_scatter_block, Allreduce)
  HPCPROF_COLLECTIVE(Reduce_scatter, Ireduce_scatter, int(In, Out, Counts, Type, Op, Comm))
  HPCPROF_COLLECTIVE(Gather, Igather, int(In, Count, Type, Out, Count, Type, int, Comm))
  HPCPROF_COLLECTIVE(Scatter, Iscatter, Gather)
  HPCPROF_COLLECTIVE(Gatherv, Igatherv, int(In, Count, Type, Out, Counts, Offsets, Type, int, Comm))
  HPCPROF_COLLECTIVE(Scatterv, Iscatterv,
                     int(In, Counts, Offsets, Type, Out, Count, Type, int, Comm))
  HPCPROF_COLLECTIVE(Allgather, Iallgather, int(In, Count, Type, Out, Count, Type, Comm))
  HPCPROF_COLLECTIVE(Alltoall, Ialltoall, Allgather)
  HPCPROF_COLLECTIVE(Neighbor_allgather, Ineighbor_allgather, Allgather)
  HPCPROF_COLLECTIVE(Neighbor_alltoall, Ineighbor_alltoall, Allgather)
  HPCPROF_COLLECTIVE(Allgatherv, Iallgatherv,
                     int(In, Count, Type, Out, Counts, Offsets, Type, Comm))
  HPCPROF_COLLECTIVE(Neighbor_allgatherv, Ineighbor_allgatherv, Allgatherv)
  HPCPROF_COLLECTIVE(Alltoallv, Ialltoallv,
                     int(In, Counts, Offsets, Type, Out, Counts, Offsets, Type, Comm))
  HPCPROF_COLLECTIVE(Neighbor_alltoallv, Ineighbor_alltoallv, Alltoallv)
  HPCPROF_COLLECTIVE(Alltoallw, Ialltoallw,
                     int(In, Counts, Offsets, const Type*, Out, Counts, Offsets, const Type*, Comm))
  HPCPROF_COLLECTIVE(Neighbor_alltoallw, Ineighbor_alltoallw,
                     int(In, Counts, const MPI_Aint*, const Type*, Out, Counts, const MPI_Aint*,
                         const Type*, Comm))

  // Communicators
  using Comm_dup = int(Comm, Comm*);
  using Comm_dup_with_info = int(Comm, Info, Comm*);
  using Comm_idup = int(Comm, Comm*, Request*);
  using Comm_idup_with_info = int(Comm, Info, Comm*, Request*);
  using Comm_create = int(Comm, MPI_Group, Comm*);
  using Comm_split = int(Comm, int, int, Comm*);
  using Comm_split_type = int(Comm, int, int, Info, Comm*);
  using Cart_create = int(Comm, int, Ints, Ints, int, Comm*);
  using Graph_create = Cart_create;
  using Cart_sub = int(Comm, Ints, Comm*);
  using Dist_graph_create = int(Comm, int, Ints, Ints, Ints, Ints, Info, int, Comm*);
  using Dist_graph_create_adjacent = int(Comm, int, Ints, Ints, int, Ints, Ints, Info, int, Comm*);
  using Intercomm_merge = int(Comm, int, Comm*);
  using Comm_create_group = int(Comm, MPI_Group, int, Comm*);
  using Intercomm_create = int(Comm, int, Comm, int, int, Comm*);
  using Comm_spawn = int(Text, char**, int, Info, int, Comm, Comm*, int*);
  using Comm_spawn_multiple = int(int, char**, char***, Ints, const Info*, int, Comm, Comm*, int*);
  using Comm_accept = int(Text, Info, int, Comm, Comm*);
  using Comm_connect = Comm_accept;
  using Comm_join = int(int, Comm*);
  using Comm_create_from_group = int(MPI_Group, Text, Info, MPI_Errhandler, Comm*);
  using Intercomm_create_from_groups = int(MPI_Group, int, MPI_Group, int, Text, Info,
                                           MPI_Errhandler, Comm*);
  using Type_free = int(Type*);
  using Comm_free = int(Comm*);
  using Comm_disconnect = Comm_free;
  using Comm_set_info = int(Comm, Info);
  using Open_port = int(Info, char*);
  using Close_port = int(Text);
  using Publish_name = int(Text, Info, Text);
  using Unpublish_name = Publish_name;
  using Lookup_name = int(Text, Info, char*);

  // One-sided
  using Win_create = int(Out, MPI_Aint, Displacement, Info, Comm, Win*);
  using Win_allocate = int(MPI_Aint, Displacement, Info, Comm, Out, Win*);
  using Win_allocate_shared = Win_allocate;
  using Win_create_dynamic = int(Info, Comm, Win*);
  using Win_free = int(Win*);
  using Win_set_info = int(Win, Info);
  using Put = int(In, Count, Type, int, MPI_Aint, Count, Type, Win);
  using Rput = Append<Put, Request*>;
  using Get = int(Out, Count, Type, int, MPI_Aint, Count, Type, Win);
  using Rget = Append<Get, Request*>;
  using Accumulate = int(In, Count, Type, int, MPI_Aint, Count, Type, Op, Win);
  using Raccumulate = Append<Accumulate, Request*>;
  using Get_accumulate = int(In, Count, Type, Out, Count, Type, int, MPI_Aint, Count, Type, Op,
                             Win);
  using Rget_accumulate = Append<Get_accumulate, Request*>;
  using Fetch_and_op = int(In, Out, Type, int, MPI_Aint, Op, Win);
  using Compare_and_swap = int(In, In, Out, Type, int, MPI_Aint, Win);
  using Win_lock = int(int, int, int, Win);
  using Win_unlock = int(int, Win);
  using Win_flush = Win_unlock;
  using Win_flush_local = Win_unlock;
  using Win_fence = Win_unlock;
  using Win_lock_all = Win_unlock;
  using Win_sync = int(Win);
  using Win_unlock_all = Win_sync;
  using Win_flush_all = Win_sync;
  using Win_flush_local_all = Win_sync;
  using Win_complete = Win_sync;
  using Win_wait = Win_sync;
  using Win_post = int(MPI_Group, int, Win);
  using Win_start = Win_post;
  using Win_test = int(Win, int*);
  using Win_attach = int(Win, Out, MPI_Aint);
  using Win_detach = int(Win, In);

  // Files
  using File_open = int(Comm, Text, int, Info, File*);
  using File_close = int(File*);
  using File_set_size = int(File, MPI_Offset);
  using File_preallocate = File_set_size;
  using File_set_info = int(File, Info);
  using File_set_view = int(File, MPI_Offset, Type, Type, Text, Info);
  using File_set_atomicity = int(File, int);
  using File_sync = int(File);
  using File_seek = int(File, MPI_Offset, int);
  using File_seek_shared = File_seek;
  using File_delete = int(Text, Info);
  using File_get_size = int(File, MPI_Offset*);
  using File_get_position_shared = File_get_size;
  using File_read_all_begin = int(File, Out, Count, Type);
  using File_read_ordered_begin = File_read_all_begin;
  using File_read_at_all_begin = int(File, MPI_Offset, Out, Count, Type);
  using File_read_all_end = int(File, Out, Status*);
  using File_read_at_all_end = File_read_all_end;
  using File_read_ordered_end = File_read_all_end;
  using File_read = int(File, Out, Count, Type, Status*);
  using File_read_shared = File_read;
  using File_read_all = File_read;
  using File_read_ordered = File_read;
  using File_read_at = int(File, MPI_Offset, Out, Count, Type, Status*);
  using File_read_at_all = File_read_at;
  using File_iread = int(File, Out, Count, Type, Request*);
  using File_iread_shared = File_iread;
  using File_iread_all = File_iread;
  using File_iread_at = int(File, MPI_Offset, Out, Count, Type, Request*);
  using File_iread_at_all = File_iread_at;
  using File_write_all_begin = int(File, In, Count, Type);
  using File_write_ordered_begin = File_write_all_begin;
  using File_write_at_all_begin = int(File, MPI_Offset, In, Count, Type);
  using File_write_all_end = int(File, In, Status*);
  using File_write_at_all_end = File_write_all_end;
  using File_write_ordered_end = File_write_all_end;
  using File_write = int(File, In, Count, Type, Status*);
  using File_write_shared = File_write;
  using File_write_all = File_write;
  using File_write_ordered = File_write;
  using File_write_at = int(File, MPI_Offset, In, Count, Type, Status*);
  using File_write_at_all = File_write_at;
  using File_iwrite = int(File, In, Count, Type, Request*);
  using File_iwrite_shared = File_iwrite;
  using File_iwrite_all = File_iwrite;
  using File_iwrite_at = int(File, MPI_Offset, In, Count, Type, Request*);
  using File_iwrite_at_all = File_iwrite_at;

  // Queries, which are not traced
  using Cartdim_get = int(Comm, int*);
  using Comm_rank = Cartdim_get;
  using Comm_test_inter = Cartdim_get;
  using Topo_test = Cartdim_get;
  using Comm_group = int(Comm, MPI_Group*);
  using Comm_remote_group = Comm_group;
  using Dist_graph_neighbors_count = int(Comm, int*, int*, int*);
  using Error_class = int(int, int*);
  using Get_elements_x = int(const Status*, Type, MPI_Count*);
  using Get_library_version = int(char*, int*);
  using Cart_shift = int(Comm, int, int, int*, int*);
  using Dist_graph_neighbors = int(Comm, int, int*, int*, int, int*, int*);
  using Graph_neighbors = int(Comm, int, int, int*);
  using Graph_neighbors_count = int(Comm, int, int*);
  using Group_free = int(MPI_Group*);
  using Group_from_session_pset = int(Session, Text, MPI_Group*);
  using Group_rank = int(MPI_Group, int*);
  using Group_size = Group_rank;
  using Win_get_group = int(MPI_Win, MPI_Group*);
  using Group_translate_ranks = int(MPI_Group, int, Ints, MPI_Group, int*);
  using Query_thread = int(int*);
  using Test_cancelled = int(const Status*, int*);
  using Type_size_x = int(Type, MPI_Count*);
};

#undef HPCPROF_COLLECTIVE

using Signatures = SignaturesFor<int, int>;
using LargeSignatures = SignaturesFor<MPI_Count, MPI_Aint>;  // Of the forms that end in _c.

}  // namespace hpcprof::mpi
