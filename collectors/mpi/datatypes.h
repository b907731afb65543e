// The sizes of datatypes. They are asked for after a call, which has then accepted the type.
#pragma once

#include <array>
#include <atomic>
#include <span>
#include <unordered_map>

#include "collectors/mpi/abi.h"
#include "common/base/hash.h"
#include "writer/buffers/thread_log.h"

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

// The types that other threads have freed since one thread entered its latest call. MPI lets them
// free one that the call is using, and its handle may then come to mean another.
class FreedTypes {
 public:
  explicit FreedTypes(const ThreadLog& log);
  FreedTypes(const FreedTypes&) = delete;
  ~FreedTypes();

  // Tells every other thread, before MPI_Type_free runs.
  static void announce(const MPI_Datatype* type);

  // On its own thread.
  uint64_t size_of(MPI_Datatype type);

 private:
  void forget_earlier_calls();

  const ThreadLog& log_;
  uint64_t call_ticks_ = 0;                       // The begin of the call that `sizes_` is about.
  std::unordered_map<uint64_t, uint64_t> sizes_;  // By handle.
  std::atomic<uint64_t> asked_ = 0;               // The handle that MPI is being asked about.
};

struct TypeFree {
  static void watch(const MPI_Datatype* type) { FreedTypes::announce(type); }
};

}  // namespace hpcprof::mpi
