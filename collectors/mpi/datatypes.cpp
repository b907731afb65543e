#include "collectors/mpi/datatypes.h"

#include <sched.h>

#include <mutex>
#include <vector>

#include "collectors/mpi/call.h"

namespace hpcprof::mpi {
namespace {

// MPI is never called under the lock, since a callback that frees a type may hold one of MPI's.
struct TypeUsers {
  std::mutex mutex;  // It guards each of them too.
  std::vector<FreedTypes*> all;
};

// Never destroyed: programs call MPI from their own destructors.
TypeUsers& type_users = *new TypeUsers;

uint64_t size_from_library(MPI_Datatype type) {
  MPI_Count size = 0;
  library.Type_size_x(type, &size);
  return static_cast<uint64_t>(size);
}

}  // namespace

// The first to come keeps a place, so that threads which race here agree.
void expect_common_types(std::span<const MPI_Datatype> types) {
  for (const MPI_Datatype type : types) {
    if (MPI_Datatype& place = place_of_type(type).type; place == MPI_Datatype{}) place = type;
  }
}

uint64_t ask_size(MPI_Datatype type) {
  if (CommonType& common = place_of_type(type); common.type == type)
    return common.bytes = size_from_library(type);
  if (!is_concurrent()) return size_from_library(type);
  return current_log->state<MpiThread>(Source::kMpi)->freed_types.size_of(type);
}

FreedTypes::FreedTypes(const ThreadLog& log) : log_(log) {
  const std::lock_guard lock(type_users.mutex);
  type_users.all.push_back(this);
}

FreedTypes::~FreedTypes() {
  const std::lock_guard lock(type_users.mutex);
  std::erase(type_users.all, this);
}

void FreedTypes::announce(const MPI_Datatype* type) {
  const bool is_user = current_log != nullptr && current_log->state<MpiThread>(Source::kMpi);
  const bool has_others = is_concurrent() && world.threads > (is_user ? 1 : 0);
  if (!has_others || type == nullptr || !may_be_derived(*type)) return;
  const ErrnoKeeper keep;
  const uint64_t handle = key_of(*type), size = size_from_library(*type);
  const std::lock_guard lock(type_users.mutex);
  for (FreedTypes* const user : type_users.all) {
    user->forget_earlier_calls();
    user->sizes_.try_emplace(handle, size);
    // Its question has to be answered first. The limit is for one that waits for a lock of MPI's.
    if (user->asked_ != handle) continue;
    for (const uint64_t end_ns = now_ns() + kSecond; user->asked_ == handle && now_ns() < end_ns;)
      sched_yield();
  }
}

uint64_t FreedTypes::size_of(MPI_Datatype type) {
  {
    const std::lock_guard lock(type_users.mutex);
    forget_earlier_calls();
    if (const auto freed = sizes_.find(key_of(type)); freed != sizes_.end()) return freed->second;
    asked_.store(key_of(type), std::memory_order_relaxed);
  }
  const uint64_t size = size_from_library(type);
  asked_.store(0, std::memory_order_release);
  return size;
}

void FreedTypes::forget_earlier_calls() {
  const uint64_t begin_ticks = log_.open_call.begin_ticks();
  if (std::exchange(call_ticks_, begin_ticks) != begin_ticks && !sizes_.empty()) sizes_.clear();
}

}  // namespace hpcprof::mpi
