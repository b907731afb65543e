// The types and constants of the MPI-5 standard ABI, version 1, that a backend uses. The standard
// fixes their values, so this backend needs no mpi.h.
#pragma once

#include <cstdint>

using MPI_Aint = intptr_t;
using MPI_Offset = int64_t;
using MPI_Count = int64_t;

using MPI_Comm = struct MPI_ABI_Comm*;
using MPI_Datatype = struct MPI_ABI_Datatype*;
using MPI_Errhandler = struct MPI_ABI_Errhandler*;
using MPI_File = struct MPI_ABI_File*;
using MPI_Group = struct MPI_ABI_Group*;
using MPI_Info = struct MPI_ABI_Info*;
using MPI_Message = struct MPI_ABI_Message*;
using MPI_Op = struct MPI_ABI_Op*;
using MPI_Request = struct MPI_ABI_Request*;
using MPI_Session = struct MPI_ABI_Session*;
using MPI_Win = struct MPI_ABI_Win*;

struct MPI_Status {
  int MPI_SOURCE, MPI_TAG, MPI_ERROR;
  int internal[5];  // Each library has its own use for these.
};

#define MPI_NO_OP reinterpret_cast<MPI_Op>(0x3d)
#define MPI_COMM_NULL reinterpret_cast<MPI_Comm>(0x100)
#define MPI_COMM_WORLD reinterpret_cast<MPI_Comm>(0x101)
#define MPI_COMM_SELF reinterpret_cast<MPI_Comm>(0x102)
#define MPI_BYTE reinterpret_cast<MPI_Datatype>(0x247)
#define MPI_IN_PLACE reinterpret_cast<void*>(1)

constexpr MPI_Status *MPI_STATUS_IGNORE = nullptr, *MPI_STATUSES_IGNORE = nullptr;
constexpr int MPI_SUCCESS = 0, MPI_ERR_TRUNCATE = 15, MPI_ERR_PENDING = 18, MPI_ERR_IN_STATUS = 19;
constexpr int MPI_ANY_SOURCE = -1, MPI_ANY_TAG = -2, MPI_PROC_NULL = -3, MPI_ROOT = -4;
constexpr int MPI_UNDEFINED = -32766;
constexpr int MPI_THREAD_MULTIPLE = 4096;
constexpr int MPI_CART = 211, MPI_GRAPH = 212, MPI_DIST_GRAPH = 213;
constexpr int MPI_LOCK_EXCLUSIVE = 301;
constexpr int MPI_MAX_LIBRARY_VERSION_STRING = 8192;
