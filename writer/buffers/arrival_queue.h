// When one thread of an OpenMP team reached each of the team's barriers.
//
// A team's threads tell each other nothing, since a cache line that goes from core to core costs
// more than all the rest of timing a region. Each fills its own queue. Once the opener has passed a
// barrier, its ring says so, and the recording thread takes one arrival from each queue.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

namespace hpcprof {

// Its thread updates it after each task that it runs in the barrier.
struct Arrival {
  static constexpr uint64_t kClosing = UINT64_MAX;

  uint64_t barrier;     // Counted from 0 in each region, or kClosing.
  uint64_t free_since;  // When the thread last ran out of work.
  uint64_t idle_ticks;  // In this barrier, before that.
  uint64_t busy_ticks;  // In the whole region. Only the closing barrier has it.
};

// From one producer to one consumer, with no lock.
class ArrivalQueue {
 public:
  bool has_room() const { return written_.load(std::memory_order_relaxed) < limit_; }

  // Returns false if the queue is full. has_room turns false at each quarter of the queue, so that
  // the producer comes here regularly and can wake the consumer.
  bool make_room() {
    limit_ = std::min(consumed_.load(std::memory_order_acquire) + kCapacity,
                      written_.load(std::memory_order_relaxed) + kCapacity / 4);
    return has_room();
  }

  bool is_half_full() const {
    return written_.load(std::memory_order_relaxed) - consumed_.load(std::memory_order_relaxed) >=
           kCapacity / 2;
  }

  // There must be room.
  Arrival& push(const Arrival& arrival) {
    const uint64_t at = written_.load(std::memory_order_relaxed);
    Arrival& slot = slots_[at % kCapacity] = arrival;
    written_.store(at + 1, std::memory_order_release);
    return slot;
  }

  // Null if the queue is empty.
  const Arrival* front() {
    const uint64_t at = consumed_.load(std::memory_order_relaxed);
    if (at == seen_) seen_ = written_.load(std::memory_order_acquire);
    return at != seen_ ? &slots_[at % kCapacity] : nullptr;
  }

  void pop() {
    consumed_.store(consumed_.load(std::memory_order_relaxed) + 1, std::memory_order_release);
  }

 private:
  static constexpr uint64_t kCapacity = 4096;

  alignas(64) std::atomic<uint64_t> written_ = 0;
  uint64_t limit_ = kCapacity / 4;
  alignas(64) std::atomic<uint64_t> consumed_ = 0;
  uint64_t seen_ = 0;  // The consumer's copy of `written_`.
  // Not initialised, so that unused pages are never touched.
  alignas(64) std::array<Arrival, kCapacity> slots_;
};

}  // namespace hpcprof
