// All that an untimed poll reads and writes. collectors/mpi/poll_sampler.h says which polls those
// are.
#pragma once

#include <atomic>
#include <bit>

#include "writer/buffers/entries.h"

namespace hpcprof {

class SpinSlot {
 public:
  // A tick, a drain or some slow work of ours has come. The next poll is timed, to place it.
  void time_next_poll() {
    wants_time_.store(true, std::memory_order_relaxed);
    repeat_frame_.store(nullptr, std::memory_order_release);
  }
  bool take_wish_for_time() {
    const bool wants_time = wants_time_.load(std::memory_order_relaxed);
    if (wants_time) wants_time_.store(false, std::memory_order_relaxed);
    return wants_time;
  }

  // Whether the next poll goes untimed.
  bool skips() const { return left != 0 && !wants_time_.load(std::memory_order_relaxed); }

  // The latest untimed polls, which enter the ring only when something else comes.
  UntimedPollsEntry latest() const {
    return std::bit_cast<UntimedPollsEntry>(latest_.load(std::memory_order_acquire));
  }
  // These two count an empty poll. The second is for one from the same site as the latest.
  void count(uint32_t site) { count_as({site, latest().until + 1}); }
  void count_again() {
    constexpr auto kOneMore = std::bit_cast<uint64_t>(UntimedPollsEntry{0, 1});
    static_assert(kOneMore > UINT32_MAX, "a carry must not reach the site");
    count_as(std::bit_cast<UntimedPollsEntry>(latest_.load(std::memory_order_relaxed) + kOneMore));
  }

  // The site of the untimed poll that the thread is in, or 0.
  void set_open_site(uint32_t site) { open_site_.store(site, std::memory_order_relaxed); }
  uint32_t open_site() const { return open_site_.load(std::memory_order_relaxed); }

  // For collectors/mpi/repeated_polls.h. While a frame may repeat, `skips` holds.
  void allow_repeats(const void* frame) {
    repeat_frame_.store(frame, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);  // Or a tick could go unseen.
    if (!skips()) stop_repeats();
  }
  void stop_repeats() { repeat_frame_.store(nullptr, std::memory_order_relaxed); }
  bool may_repeat(const void* frame) const {
    return repeat_frame_.load(std::memory_order_relaxed) == frame;
  }

  uint32_t left = 0;  // Untimed polls of this stretch.
  const uint64_t* repeat_origin = nullptr;
  uint64_t repeat_key = 0;

 private:
  void count_as(UntimedPollsEntry polls) {
    latest_.store(std::bit_cast<uint64_t>(polls), std::memory_order_release);
    if (--left == 0) [[unlikely]] {
      stop_repeats();
    }
  }

  std::atomic<const void*> repeat_frame_ = nullptr;
  std::atomic<uint64_t> latest_ = 0;
  std::atomic<uint32_t> open_site_ = 0;
  std::atomic<bool> wants_time_ = false;
};

}  // namespace hpcprof
