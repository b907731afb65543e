// The sizes of datatypes. They are asked for after a call, which has then accepted the type.
#pragma once

#include <array>
#include <atomic>
#include <span>

#include "collectors/mpi/abi.h"
#include "common/base/hash.h"

namespace hpcprof::mpi {

// The commonest predefined types, whose handles never change their meaning. Each is asked for its
// size at its first use.
struct CommonType {
  MPI_Datatype type{};
  std::atomic<uint64_t> bytes = 0;
};
inline std::array<CommonType, 256> common_types;

inline CommonType& place_of_type(MPI_Datatype type) {
  return common_types[hash_slot(key_of(type), 8)];
}
void expect_common_types(std::span<const MPI_Datatype> types);

[[gnu::noinline]] uint64_t ask_size(MPI_Datatype type);

// With no elements, `type` may be anything.
inline uint64_t bytes_of(MPI_Count count, MPI_Datatype type) {
  if (count <= 0) return 0;
  const CommonType& common = place_of_type(type);
  const uint64_t size = common.type == type ? common.bytes.load(std::memory_order_relaxed) : 0;
  return static_cast<uint64_t>(count) * (size != 0 ? size : ask_size(type));
}

// MPI lets a thread free a type that another's call is using, and its handle may then come to mean
// another type. So this notes its size first.
struct TypeFree {
  static void watch(const MPI_Datatype* type);
};

}  // namespace hpcprof::mpi
