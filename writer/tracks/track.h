// Turns one thread's ring entries into records: decides what is listed, and folds the rest into
// totals. It runs on the recording thread, so the program's threads need know no policy.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "common/format/call_path_records.h"
#include "writer/buffers/thread_log.h"
#include "writer/tracks/call_gaps.h"
#include "writer/tracks/count_track.h"
#include "writer/tracks/event_chunk.h"
#include "writer/tracks/folded_operations.h"
#include "writer/tracks/off_cpu_track.h"
#include "writer/tracks/os_call_track.h"
#include "writer/tracks/range_track.h"
#include "writer/tracks/team_track.h"
#include "writer/tracks/untimed_polls.h"

namespace hpcprof {

class Track {
 public:
  Track(ThreadLog& log, TrackContext& context)
      : log_(log), context_(context), ranges_(log.number, context, chunk_, pushed_) {}

  // Empties the thread's rings. Calls `on_full` whenever `chunk_bytes` are ready, which returns the
  // next size.
  void drain(size_t chunk_bytes, const std::function<size_t()>& on_full);

  void read_counters(bool settles) {
    if (log_.counters != nullptr) log_.counters->read(counts_, settles);
  }

  // Puts all totals among the records of the chunk.
  const EventChunk& add_totals();

  // Adds the totals, and appends an events chunk to `out`.
  void seal(format::ChunkPacker& packer, uint32_t& sequence, std::string& out);
  bool has_events() const { return !chunk_.empty(); }
  size_t unsealed_bytes() const { return chunk_.records.size(); }

  // Called between two drains. Operations get records again, if at most `most_bytes` can make up
  // for those that had none.
  void resume(uint64_t most_bytes);

  // For one that makes up for them in this thread's place. Null if no operation lacks its record.
  const FoldedOperations* folded_operations() const {
    return has_gap_ ? &folded_operations_ : nullptr;
  }
  FoldedOperations::LatestCall latest_call() const { return {call_.site, call_.end_ns}; }

  // Adds the calls and ranges that were open at the last drain.
  void add_open(format::Encoder& status, uint64_t now_ns) const;

  OffCpuTrack& off_cpu() { return off_cpu_; }

 private:
  std::optional<format::OpenCall> open_call(uint64_t now_ns) const;
  void take_call(const CallEntry& entry, auto before_record);
  void take_other(uint32_t kind, const void* payload, size_t bytes);
  uint64_t take_gap(const CallEntry& next, uint64_t end_ns);
  bool lists_next_calls() const;
  void list_calls(RingEntries& entries);
  void count_polls(const UntimedPollsEntry& polls);
  void end_spin(uint64_t end_ns);
  void take_walk(const WalkedCallEntry& entry, std::span<const stacks::CodeAddress> frames,
                 bool is_listed);
  void take_sample(const SampleEntry& entry, std::span<const stacks::CodeAddress> frames);
  void take_operation(uint32_t kind, const void* payload);

  template <class Operation>
  void take(const Operation& operation);
  void open_gap();
  void fold(const format::Send& send);
  void fold(const format::Post& /*post*/) {}
  void fold(const format::Receive& receive) { fold_bytes(receive.site, 0, receive.bytes); }
  void fold(const format::Completion& done) { fold_bytes(done.site, 0, done.bytes_received); }
  void fold(const auto& other) { fold_bytes(call_.site, other.bytes_sent, other.bytes_received); }
  void fold_bytes(uint32_t site, uint64_t sent, uint64_t received);

  ThreadLog& log_;
  TrackContext& context_;

  EventChunk chunk_;
  PushedRanges pushed_;
  RangeTrack ranges_;
  TeamTrack teams_{context_, chunk_, pushed_};
  CountTrack counts_{context_, chunk_};
  OsCallTrack os_calls_{context_, chunk_};
  OffCpuTrack off_cpu_{context_, chunk_};
  SiteTotals polls_;
  UntimedPolls untimed_polls_;
  uint32_t untimed_until_ = 0;  // As in UntimedPollsEntry.
  CallGaps gaps_{context_};
  std::map<uint32_t, format::PathTotal> paths_;  // Of calls that are not listed.
  std::map<int32_t, format::Traffic> traffic_;
  std::map<std::pair<uint32_t, format::RunState>, format::SampleTotal> samples_;
  FoldedOperations folded_operations_;
  bool has_gap_ = false;

  // The latest call, which the operations that follow belong to.
  struct {
    uint64_t begin_ticks = 0, begin_ns = 0, end_ns = 0;
    uint32_t site = 0;
    bool counted = false, has_record = false;
  } call_;
  uint64_t polling_since_ns_ = 0;  // 0 unless the latest call was an empty poll.
  OpenCallSlot::Snapshot entered_;
  uint32_t untimed_poll_ = 0;  // The site of one that the thread was in at the last drain.
};

}  // namespace hpcprof
