// The state of MPI in this process.
#pragma once

#include <atomic>
#include <mutex>
#include <vector>

#include "collectors/api/collector.h"
#include "collectors/mpi/abi.h"

namespace hpcprof::mpi {

struct World {
  const Host* host = nullptr;
  bool tracing = false;  // If not, we only learn the rank, and follow MPI_Pcontrol and MPI_Abort.
  bool guards_replay = false;  // Kernels are replayed: see writer/replay_gate.h.
  // MPI_THREAD_MULTIPLE, or not known. Each session has a level of its own, and threads may be in
  // different sessions at any level.
  std::atomic<bool> concurrent = true;
  std::atomic<uint64_t> last_operation = 0;
  std::atomic<uint32_t> threads = 0;  // That have called MPI, and have not ended.
};

extern World world;

void attach_library(void* handle, const Host& host, bool tracing);

// MPI_Init has succeeded.
void begin_world(Recorder& recorder);
// MPI_Finalize is about to run.
void end_world();

// Before and after MPI_Session_init.
void expect_session();
void begin_session(Recorder& recorder, Session session);
// Before MPI_Session_finalize.
void end_session(Session session);

// The world ranks of a group's members, or MPI_UNDEFINED.
std::vector<int32_t> world_ranks_of(MPI_Group group);

inline bool is_concurrent() { return world.concurrent.load(std::memory_order_relaxed); }

inline uint64_t next_operation() {
  if (is_concurrent()) [[unlikely]] {
    return world.last_operation.fetch_add(1, std::memory_order_relaxed) + 1;
  }
  const uint64_t id = world.last_operation.load(std::memory_order_relaxed) + 1;
  world.last_operation.store(id, std::memory_order_relaxed);
  return id;
}

// Locks only if threads may be in MPI at the same time.
inline std::unique_lock<std::mutex> lock_if_concurrent(std::mutex& mutex) {
  if (is_concurrent()) [[unlikely]] {
    return std::unique_lock(mutex);
  }
  return {};
}

}  // namespace hpcprof::mpi
