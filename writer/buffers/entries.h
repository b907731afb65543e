// What program threads put in their rings. Operations (format::Send to format::Access) go in as
// they are. The entries here are those that the recording thread has to work on first.
#pragma once

#include <span>

#include "common/base/units.h"
#include "common/format/definition_records.h"
#include "common/format/wall_time_records.h"

namespace hpcprof {

// Entry kinds are numbered above all record kinds, so that the two can share a ring.

struct CallEntry {
  static constexpr format::RecordType kType{1001, "call"};
  uint64_t begin_ticks, end_ticks;
  uint32_t site;
  bool is_empty_poll;
  bool is_poll = false;
  bool follows_absence = false;  // Since its previous poll, the thread was hardly on a CPU.
  bool is_estimated = false;     // It is a poll that was not timed, and only its end is exact.
};

// A thread that takes no longer from one empty poll to the next only waits.
constexpr uint64_t kLongestPollTurn = 2 * kMicrosecond;
constexpr uint64_t kLongestPollStretch = 10 * kMicrosecond;  // Of untimed polls, as planned.
constexpr uint64_t kLongestInterrupt = 50 * kMicrosecond;

// Empty polls from one site that were not timed. They follow a timed one, or more of these.
struct alignas(8) UntimedPollsEntry {
  static constexpr format::RecordType kType{1072, "untimed_polls"};
  uint32_t site = 0;
  uint32_t until = 0;  // The thread's number of untimed polls after them, which wraps.
};

// When the untimed polls before it ended. It is missing if a call that is no poll follows them.
struct SpinEndEntry {
  static constexpr format::RecordType kType{1073, "spin_end"};
  uint64_t ticks;
};

// In place of a CallEntry, for a call whose stack was walked. Its frames follow it, innermost
// first.
struct WalkedCallEntry {
  static constexpr format::RecordType kType{1070, "walked_call"};
  CallEntry call;
  uint32_t threshold_ticks;  // A shorter call had only a chance of a walk, in proportion.
  bool is_complete;
};

// The thread has waited for room in its ring, to push the entry that follows.
struct StallEntry {
  static constexpr format::RecordType kType{1071, "stall"};
  uint64_t begin_ticks, end_ticks;
};

// Its frames follow it, as stacks::CodeAddress, innermost first.
struct SampleEntry {
  static constexpr format::RecordType kType{1002, "sample"};
  uint64_t ticks;
  uint32_t periods;
  bool is_complete;
  format::RunState state = format::RunState::kUser;
};

// `id` is unique among the thread's open push/pop ranges, or the process's start/end ranges.
struct RangeBeginEntry {
  static constexpr format::RecordType kType{1003, "range_begin"};
  uint64_t ticks, id;
  uint32_t site;
  format::SiteKind kind;
};

// A start/end range may end on another thread than it began. A mark has only this entry.
struct RangeEndEntry {
  static constexpr format::RecordType kType{1004, "range_end"};
  uint64_t begin_ticks, end_ticks, id;
  uint32_t site;
  format::SiteKind kind;
};

// The thread has entered a CUDA call that puts work or an event on a GPU. It must be committed
// before the call goes on. The sites of the open ranges follow it, then any frames: see
// ThreadLog::push_launch.
struct LaunchEntry {
  static constexpr format::RecordType kType{1005, "launch"};
  uint64_t ticks;
  uint32_t correlation;
  uint32_t kernel_site;  // 0 for a copy, a fill, a graph or an event.
  bool is_complete;      // Whether the frames are a whole stack.
  uint32_t range_count = 0;
};

// The thread has entered a CUDA call that may block, or with a site of 0 has left it. It serves
// only to name a call that never returns: the call's time comes in a GpuBatch.
struct GpuCallEntry {
  static constexpr format::RecordType kType{1006, "gpu_call"};
  uint64_t ticks;
  uint32_t site;
};

// The words that follow an entry whose payload is `bytes` long.
template <class Entry>
std::span<const uint64_t> words_after(const Entry& entry, size_t bytes) {
  return {reinterpret_cast<const uint64_t*>(&entry + 1), (bytes - sizeof entry) / sizeof(uint64_t)};
}

}  // namespace hpcprof
