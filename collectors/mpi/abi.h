// The program's MPI library: its functions, and the little that differs between the ABIs.
//
// A backend links no MPI library, so it names none of its symbols. That includes Open MPI's
// predefined handles, such as MPI_COMM_WORLD, which are addresses of its variables.
#pragma once

#include <cstdint>
#include <type_traits>

#include "collectors/mpi/signatures.h"

namespace hpcprof::mpi {

// None of these is traced, so calling them does not come back to us.
// clang-format off
#define HPCPROF_MPI_QUERIES(X)                                                                   \
  X(Cartdim_get) X(Comm_group) X(Comm_rank) X(Comm_remote_group) X(Comm_test_inter)              \
  X(Dist_graph_neighbors_count) X(Error_class) X(Get_elements_x) X(Get_library_version)          \
  X(Graph_neighbors_count) X(Group_free) X(Group_from_session_pset) X(Group_rank) X(Group_size)  \
  X(Group_translate_ranks) X(Query_thread) X(Test_cancelled) X(Topo_test) X(Type_size_x)         \
  X(Cart_shift) X(Dist_graph_neighbors) X(Graph_neighbors) X(Win_get_group)
// clang-format on

struct Library {
// NOLINTNEXTLINE(bugprone-macro-parentheses): it is a declarator.
#define HPCPROF_DECLARE(name) Signatures::name* name = nullptr;
  HPCPROF_MPI_QUERIES(HPCPROF_DECLARE)
#undef HPCPROF_DECLARE
  void* handle = nullptr;
  void* complete_request = nullptr;  // Open MPI's.
  MPI_Comm world{}, self{}, no_comm{};
  MPI_Op no_op{};
  MPI_Datatype no_type{};  // Open MPI's.

  bool is_open_mpi() const { return complete_request != nullptr; }
};

extern Library library;

// One number space for all kinds of handle, which are pointers or ints.
template <class Handle>
uint64_t key_of(Handle handle) {
  if constexpr (std::is_pointer_v<Handle>) {
    return reinterpret_cast<uint64_t>(handle);
  } else {
    return static_cast<uint32_t>(handle) | uint64_t{1} << 63;
  }
}

#if defined(HPCPROF_STANDARD_ABI)

inline uint64_t bytes_in(const MPI_Status& status) {
  MPI_Count bytes = 0;
  library.Get_elements_x(&status, MPI_BYTE, &bytes);
  return bytes > 0 ? static_cast<uint64_t>(bytes) : 0;
}
inline bool was_cancelled(const MPI_Status& status) {
  int flag = 0;
  library.Test_cancelled(&status, &flag);
  return flag != 0;
}

// Open MPI and MPICH both hand out their own request handles, and MPICH's built-in ones begin so.
inline bool is_born_complete(MPI_Request request) {
  return request == library.complete_request || key_of(request) >> 8 == 0x6c0000;
}

// Null and the predefined handles are small numbers.
inline bool may_be_derived(MPI_Datatype type) { return key_of(type) >= 4096; }

#elif defined(OPEN_MPI)

inline uint64_t bytes_in(const MPI_Status& status) { return status._ucount; }
inline bool was_cancelled(const MPI_Status& status) { return status._cancelled != 0; }

// Whether this is the one handle given to every operation that was done as soon as it began.
inline bool is_born_complete(MPI_Request request) { return request == library.complete_request; }

// False for what is surely no handle of a derived type.
inline bool may_be_derived(MPI_Datatype type) { return type != nullptr && type != library.no_type; }

#else

inline uint64_t bytes_in(const MPI_Status& status) {
  return uint64_t{static_cast<uint32_t>(status.count_hi_and_cancelled) >> 1} << 32 |
         static_cast<uint32_t>(status.count_lo);
}
inline bool was_cancelled(const MPI_Status& status) {
  return (status.count_hi_and_cancelled & 1) != 0;
}

// The top two bits of a handle say where the object lives; 1 is built in.
inline bool is_born_complete(MPI_Request request) {
  return static_cast<uint32_t>(request) >> 30 == 1;
}

// The next four bits give the kind of object; 3 is a datatype.
inline bool may_be_derived(MPI_Datatype type) {
  return type < 0 && (static_cast<uint32_t>(type) >> 26 & 15) == 3;
}

#endif

inline bool is_error(int code, int error_class) {
  int found = MPI_SUCCESS;
  return code != MPI_SUCCESS && library.Error_class(code, &found) == MPI_SUCCESS &&
         found == error_class;
}

}  // namespace hpcprof::mpi
