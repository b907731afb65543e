// An events chunk that is being filled, and the state that all tracks share.
#pragma once

#include <unordered_map>
#include <vector>

#include "common/base/clock.h"
#include "common/format/encoder.h"
#include "common/format/event_records.h"
#include "writer/buffers/launch_table.h"
#include "writer/definitions.h"
#include "writer/tracks/window.h"

namespace hpcprof {

// How much is kept. Totals are exact at every level.
enum class Detail {
  kEverything,
  kUntimed,  // Timed events are folded. Operations, which compress to almost nothing, stay.
  kTotals,
};

struct TrackContext {
  TrackContext(TickSource ticks, const Options& options, uint64_t start_ns)
      : clock(ticks),
        window(options, start_ns),
        threshold_ns(options.threshold_ns),
        os_threshold_ns(options.os_threshold_ns),
        period_ns(options.frequency != 0 ? kSecond / options.frequency : 0) {}

  TickConverter clock;
  const uint64_t clock_read_ns = clock.read_ns();
  Window window;
  Definitions definitions;
  LaunchTable launches;
  bool follows_gpu_calls = true;
  uint64_t threshold_ns, os_threshold_ns;
  uint64_t period_ns;  // Of ticks.
  Detail detail = Detail::kEverything;
  uint64_t folded = 0;  // Events that `detail` kept off the timeline.

  // The most totals of ranges that a flush can have: each live thread's names, added up.
  uint64_t range_totals = 0;

  // For CountTrack::share_out. While the period is 0, no frames are kept.
  uint64_t poll_period_ns = 0;
  std::vector<uint32_t> frames_since_poll;

  // Start/end ranges by id. One whose end was drained before its begin has a site of 0.
  std::unordered_map<uint64_t, format::OpenRange> started_ranges;

  // Whether an event goes on the timeline, given that it is not under the threshold.
  bool has_room() {
    folded += detail == Detail::kEverything ? 0 : 1;
    return detail == Detail::kEverything;
  }
  bool lists(uint64_t duration_ns) { return duration_ns >= threshold_ns && has_room(); }
};

// Events that are counted but not listed, by site.
class SiteTotals {
 public:
  format::Summary& at(uint32_t site, uint64_t begin_ns, uint64_t end_ns) {
    if (site >= position_.size() || position_[site] == 0) [[unlikely]] {
      start(site, begin_ns);
    }
    format::Summary& summary = used_[position_[site] - 1];
    summary.begin_ns = std::min(summary.begin_ns, begin_ns);
    summary.end_ns = std::max(summary.end_ns, end_ns);
    return summary;
  }

  format::Summary& add_call(uint32_t site, uint64_t begin_ns, uint64_t end_ns) {
    format::Summary& summary = at(site, begin_ns, end_ns);
    const uint64_t duration = end_ns - begin_ns;
    summary.min_ns = summary.calls == 0 ? duration : std::min(summary.min_ns, duration);
    summary.max_ns = std::max(summary.max_ns, duration);
    summary.total_ns += duration;
    ++summary.calls;
    return summary;
  }

  bool empty() const { return used_.empty(); }
  void move_to(format::Encoder& out, bool polls);

 private:
  void start(uint32_t site, uint64_t begin_ns);

  std::vector<uint32_t> position_;  // By site: 1 more than its index in `used_`, or 0.
  std::vector<format::Summary> used_;
};

class EventChunk {
 public:
  // Widens the chunk's time range. A chunk that covers no time is not written.
  void cover(uint64_t begin_ns, uint64_t end_ns) {
    first_ns_ = std::min(first_ns_, begin_ns);
    last_ns_ = std::max(last_ns_, end_ns);
  }
  void cover(const EventChunk& other) { cover(other.first_ns_, other.last_ns_); }
  bool empty() const { return last_ns_ == 0; }

  // Lists a span, or folds it if it is under the threshold or there is no room. True if listed.
  template <class Record>
  bool add_span(TrackContext& context, Record record) {
    if (!context.window.clip(record.begin_ns, record.end_ns)) return false;
    cover(record.begin_ns, record.end_ns);
    if (context.lists(record.end_ns - record.begin_ns)) {
      records.add(record);
      return true;
    }
    unlisted.add_call(record.site, record.begin_ns, record.end_ns);
    return false;
  }

  // Appends the chunk to `out`, and starts the next one.
  void seal(uint32_t thread, format::ChunkPacker& packer, uint32_t& sequence, std::string& out);

  format::Encoder records;
  SiteTotals unlisted;

 private:
  uint64_t first_ns_ = UINT64_MAX, last_ns_ = 0;
};

}  // namespace hpcprof
