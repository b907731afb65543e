// Turns one thread's ring entries into records: decides what is listed, and folds the rest into
// totals. It runs on the recording thread, so the program's threads need know no policy.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "base/clock.h"
#include "format/encoder.h"
#include "format/event_records.h"
#include "format/status_records.h"
#include "writer/definitions.h"
#include "writer/thread_log.h"
#include "writer/window.h"

namespace hpcprof {

// How much is kept. Totals are exact at every level.
enum class Detail {
  kEverything,
  kUntimed,  // Calls and samples are folded. Operations, which compress to almost nothing, stay.
  kTotals,
};

struct TrackContext {
  TickConverter clock;
  Window window;
  Definitions definitions;
  uint64_t threshold_ns = 0;
  Detail detail = Detail::kEverything;
  uint64_t folded = 0;  // Events that `detail` kept off the timeline.
};

// Calls that are counted but not listed, by site.
class SiteTotals {
 public:
  format::Summary& at(uint32_t site, uint64_t begin_ns, uint64_t end_ns);
  void add_call(uint32_t site, uint64_t begin_ns, uint64_t end_ns);
  bool empty() const { return used_.empty(); }
  void move_to(format::Encoder& out, bool polls);

 private:
  std::vector<uint32_t> position_;  // By site: 1 more than its index in `used_`, or 0.
  std::vector<format::Summary> used_;
};

class Track {
 public:
  Track(ThreadLog& log, TrackContext& context) : log_(log), context_(context) {}

  // Empties the thread's rings. Calls `on_full` whenever `chunk_bytes` are ready.
  void drain(size_t chunk_bytes, const std::function<void()>& on_full);

  // Adds the totals, and appends an events chunk to `out` if there is anything to say.
  void seal(format::ChunkPacker& packer, uint32_t& sequence, std::string& out);
  bool has_events() const { return last_ns_ != 0; }

  // As of the last drain.
  std::optional<format::OpenCall> open_call(uint64_t now_ns) const;

 private:
  void take_call(const CallEntry& entry);
  void take_sample(const SampleEntry& entry, std::span<const stacks::CodeAddress> frames);
  void take_operation(uint32_t kind, const void* payload);

  template <class Operation>
  void take(const Operation& operation);
  void fold(const format::Send& send);
  void fold(const format::Post& /*post*/) {}
  void fold(const format::Receive& receive) { fold_bytes(receive.site, 0, receive.bytes); }
  void fold(const format::Completion& done) { fold_bytes(done.site, 0, done.bytes_received); }
  void fold(const auto& other) { fold_bytes(call_.site, other.bytes_sent, other.bytes_received); }
  void fold_bytes(uint32_t site, uint64_t sent, uint64_t received);
  void cover(uint64_t begin_ns, uint64_t end_ns);

  ThreadLog& log_;
  TrackContext& context_;

  format::Encoder events_;
  uint64_t first_ns_ = UINT64_MAX, last_ns_ = 0;  // Of the chunk being made.
  SiteTotals unlisted_, polls_;
  std::map<int32_t, format::Traffic> traffic_;
  std::map<uint32_t, format::SampleTotal> samples_;
  bool has_gap_ = false;

  // The latest call, which the operations that follow belong to.
  struct {
    uint64_t begin_ticks = 0, begin_ns = 0, end_ns = 0;
    uint32_t site = 0;
    bool counted = false, has_record = false;
  } call_;
  uint64_t polling_since_ns_ = 0;  // 0 unless the latest call was an empty poll.
  OpenCallSlot::Snapshot entered_;
};

}  // namespace hpcprof
