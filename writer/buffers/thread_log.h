// All that one program thread shares with the recording thread. Collectors write here, and the hot
// path is inline: a bounds check and a few stores.
#pragma once

#include <pthread.h>
#include <sys/types.h>

#include <array>
#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "common/base/clock.h"
#include "common/options/options.h"
#include "common/stacks/modules.h"
#include "writer/buffers/entries.h"
#include "writer/buffers/open_call_slot.h"
#include "writer/buffers/open_ranges.h"
#include "writer/buffers/os_call_queue.h"
#include "writer/buffers/ring.h"
#include "writer/buffers/spin_slot.h"
#include "writer/thread_time.h"

namespace hpcprof {

class CountTrack;
class Recorder;

// What a collector keeps for one thread. The recording thread destroys it after the thread's end.
class ThreadState {
 public:
  virtual ~ThreadState() = default;

  // Called once on the recording thread, whose descriptors the program cannot see.
  virtual void watch() {}
  // Called on the recording thread too, if recording stops while the thread lives.
  virtual void unwatch() {}
  // And whenever the thread is found to run between the kernel's ticks, in step with them.
  virtual void note_missed_ticks() {}
};

// A thread's CPU counters.
class ThreadCounters : public ThreadState {
 public:
  // Called on the recording thread in each pass. With `settles` it must hand over every count: that
  // is when the thread or the process ends, and before the window opens or closes.
  virtual void read(CountTrack& track, bool settles) = 0;
};

class ThreadLog {
 public:
  // For the calling thread.
  ThreadLog(Recorder& owner, TickSource ticks, uint32_t thread_number);
  ThreadLog(const ThreadLog&) = delete;
  ~ThreadLog();

  // Maps the log directly, so that only the pages in use cost memory. Returns null if that fails.
  static void* operator new(size_t size) noexcept;
  static void operator delete(void* memory);

  uint64_t now() const { return ticks_.now(); }

  // If the ring is full, waits for the recording thread, which never waits for the disk.
  template <class Entry>
  [[gnu::always_inline]] void push(const Entry& entry) {
    if (!calls.has_room(sizeof entry) && !wait_for_room(sizeof entry)) [[unlikely]] {
      return;
    }
    new (calls.append(Entry::kType.kind, sizeof entry)) Entry(entry);
  }
  void push(const WalkedCallEntry& call, std::span<const stacks::CodeAddress> frames);
  void commit() { calls.commit(); }

  // Adds the open ranges, and commits.
  void push_launch(const LaunchEntry& launch, std::span<const stacks::CodeAddress> frames);

  // For a signal handler: if the ring is full, the sample is dropped and counted.
  void push_sample(const SampleEntry& sample, std::span<const stacks::CodeAddress> frames);

  template <class State>
  State* state(Source source) const {
    return static_cast<State*>(
        states_[static_cast<size_t>(source)].load(std::memory_order_relaxed));
  }
  // Called once for each source. The source is watched only if this comes before Recorder::attach
  // returns.
  void set_state(Source source, std::unique_ptr<ThreadState> state) {
    states_[static_cast<size_t>(source)] = state.release();
  }

  void watch_states();
  void unwatch_states();

  // The thread's last use of its log, which the recording thread then frees.
  void end();
  bool has_ended() const { return ended_.load(std::memory_order_acquire); }

  // The kernel's name for the thread. For the recording thread.
  std::string name() const;

  Recorder& recorder;
  const uint32_t number;
  const pid_t tid;
  const pthread_t handle = pthread_self();
  const stacks::AddressRange stack;
  const ThreadClocks first_clocks;
  uint32_t creator = 0;            // As in format::Thread. Set before Recorder::attach returns.
  uint64_t created_ns = 0;         // Likewise.
  ThreadClocks last_clocks;        // Set by `end`.
  std::vector<int32_t> last_cpus;  // Set by `end`.
  std::atomic<uint64_t> last_sample_ticks = 0;
  SpinSlot spin;
  OpenCallSlot open_call;
  OpenRanges ranges;
  std::unique_ptr<ThreadCounters> counters;  // Set before Recorder::attach returns, or never.
  std::unique_ptr<OsCallQueue> os_calls;     // Likewise.

 private:
  [[gnu::cold]] bool wait_for_room(size_t bytes);

  const TickSource ticks_;
  std::array<std::atomic<ThreadState*>, kSourceCount> states_{};
  std::atomic<bool> ended_ = false;
  std::array<char, 16> last_name_{};
  bool gave_up_ = false;

 public:
  // Two rings, because a sample may interrupt a push.
  Ring<1 << 20> calls;
  Ring<128 << 10> samples;
};

// The calling thread's log; null if it is not being recorded.
[[gnu::tls_model("initial-exec")]] extern constinit thread_local ThreadLog* current_log;

}  // namespace hpcprof
