// What the threads of a parallel region share. As long as a program repeats its regions, the opener
// writes nothing that a worker reads, so no cache line of ours goes from core to core.
#pragma once

#include <array>
#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "collectors/api/gomp_entries.h"
#include "common/base/arch/cpu.h"
#include "common/stacks/modules.h"
#include "writer/buffers/team_entries.h"

namespace hpcprof::openmp {

// Where a construct is: a return address, or the function that the compiler made of it.
struct Origin {
  const void* code;
  bool is_body;
};

// A store would take the cache line from the workers, even if it changed nothing.
template <class Value>
void update(Value& shared, Value value) {
  if (shared != value) shared = value;
}

// Its opener uses it again for the next region at that depth.
class Team : public std::enable_shared_from_this<Team> {
 public:
  // What a region's threads start from. Each construct keeps its own.
  struct alignas(64) Start {
    void* first_word = nullptr;  // Of `data`, for libgomp to read in its place.
    void* data = nullptr;
    const gomp::Runtime* runtime = nullptr;
    Team* team = nullptr;
    const void* return_address = nullptr;  // Of the opening call, as OMPT gives it.
    const void* code = nullptr;            // This and the next are an Origin.
    bool is_body = false;
    uint32_t site = 0, work_site = 0;
    uint32_t generation = 0;  // Of the loaded libraries.
  };
  static constexpr int kStartBits = 6;

  Team() { grow(1); }
  Team(const Team&) = delete;
  ~Team() {
    for (const auto& queue : queues->queues) delete queue.load();
  }

  // For the opener, between regions.
  void reserve(uint32_t most_threads) {
    if (most_threads > queues->queues.size()) [[unlikely]] {
      grow(most_threads);
    }
  }

  // Null if the team has no room for that thread.
  ArrivalQueue* queue_of(uint32_t index) {
    if (index >= queues->queues.size()) return nullptr;
    ArrivalQueue* const queue = queues->queues[index].load(std::memory_order_relaxed);
    return queue != nullptr ? queue : add_queue(index);
  }

  std::array<Start, 1 << kStartBits> starts;  // By a hash of the code.
  TeamQueues* queues = nullptr;

  // The rest is of the open region. A worker reads it only in a sample, or for a late task.
  alignas(64) std::atomic<uint64_t> opened_ticks = 0;  // 0 between regions.
  uint32_t threads = 0;
  std::atomic<bool> has_unseen_tasks = false;
  std::optional<arch::CallFrame> opening_frame;
  stacks::AddressRange opener_stack;
  uint64_t python_thread = 0;  // The opener's.
  const Team* stem = nullptr;  // The opener's.

 private:
  struct Roster : TeamQueues {
    explicit Roster(size_t size) : storage(size) { queues = storage; }
    std::vector<std::atomic<ArrivalQueue*>> storage;
  };

  void grow(uint32_t most_threads);
  ArrivalQueue* add_queue(uint32_t index);

  std::list<Roster> rosters_;  // The opener's ring may still name the smaller ones.
};

}  // namespace hpcprof::openmp
