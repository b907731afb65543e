#include "collectors/mpi/datatypes.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <vector>

#include "collectors/mpi/world.h"
#include "common/base/system.h"
#include "writer/buffers/thread_log.h"

namespace hpcprof::mpi {
namespace {

uint64_t size_from_library(MPI_Datatype type) {
  MPI_Count size = 0;
  library.Type_size_x(type, &size);
  return static_cast<uint64_t>(size);
}

// MPI is never called under the lock, since a callback that frees a type may hold one of MPI's.
class FreedTypes {
 public:
  // Before the type is freed.
  void add(MPI_Datatype type) {
    note(key_of(type), size_from_library(type));
    // A thread that has missed that may be asking about the type. The limit is for one that waits
    // for a lock of MPI's.
    for (const uint64_t end_ns = now_ns() + kSecond; askers_ != 0 && now_ns() < end_ns;)
      sched_yield();
  }

  // The size that a type had in a call which began at these ticks.
  uint64_t size_of(MPI_Datatype type, uint64_t begin_ticks) {
    ++askers_;
    const auto noted = last_ticks_ >= begin_ticks ? find(key_of(type), begin_ticks) : std::nullopt;
    const uint64_t size = noted ? *noted : size_from_library(type);
    --askers_;
    return size;
  }

 private:
  static constexpr size_t kMostSizes = 128;  // Of one handle.

  struct Meaning {
    uint64_t until_ticks, size;
  };

  void note(uint64_t handle, uint64_t size) {
    const std::lock_guard lock(mutex_);
    std::vector<Meaning>& past = by_handle_[handle];
    if (!past.empty() && past.back().size == size) past.pop_back();
    if (past.size() == kMostSizes) past.erase(past.begin());
    past.push_back({last_ticks_ = TickSource::best().now(), size});
  }

  std::optional<uint64_t> find(uint64_t handle, uint64_t ticks) {
    const std::lock_guard lock(mutex_);
    const auto past = by_handle_.find(handle);
    if (past == by_handle_.end()) return std::nullopt;
    const auto then = std::ranges::lower_bound(past->second, ticks, {}, &Meaning::until_ticks);
    return then != past->second.end() ? std::optional(then->size) : std::nullopt;
  }

  std::mutex mutex_;
  std::unordered_map<uint64_t, std::vector<Meaning>> by_handle_;
  std::atomic<uint64_t> last_ticks_ = 0;
  std::atomic<uint32_t> askers_ = 0;
};

// Never destroyed: programs call MPI from their own destructors. A forked child starts afresh,
// since another thread may have held the lock.
FreedTypes& freed_types = *[] {
  pthread_atfork(nullptr, nullptr, [] { new (&freed_types) FreedTypes; });
  return new FreedTypes;
}();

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
  if (!is_concurrent() || !may_be_derived(type)) return size_from_library(type);
  return freed_types.size_of(type, current_log->open_call.begin_ticks());
}

void TypeFree::watch(const MPI_Datatype* type) {
  const bool is_counted =
      current_log != nullptr && current_log->state<ThreadState>(Source::kMpi) != nullptr;
  const bool has_others = is_concurrent() && world.threads > (is_counted ? 1 : 0);
  if (!has_others || type == nullptr || !may_be_derived(*type)) return;
  const ErrnoKeeper keep;
  freed_types.add(*type);
}

}  // namespace hpcprof::mpi
