// The part of a thread's track that follows its ranges and its CUDA calls, which nest inside and
// around its other calls.
#pragma once

#include <algorithm>
#include <vector>

#include "common/format/status_records.h"
#include "writer/buffers/entries.h"
#include "writer/tracks/event_chunk.h"

namespace hpcprof {

// A thread's open push/pop ranges and parallel regions, from the outermost.
struct PushedRanges {
  std::vector<RangeBeginEntry> ranges;

  void forget(uint64_t id) {
    const auto open = std::find_if(ranges.rbegin(), ranges.rend(),
                                   [&](const auto& range) { return range.id == id; });
    if (open != ranges.rend()) ranges.erase(std::next(open).base());
  }
};

class RangeTrack {
 public:
  RangeTrack(uint32_t thread, TrackContext& context, EventChunk& chunk, PushedRanges& pushed)
      : thread_(thread), context_(context), chunk_(chunk), pushed_(pushed) {}
  RangeTrack(const RangeTrack&) = delete;
  ~RangeTrack() { context_.range_totals -= names_; }

  // Takes one of the entries from RangeBeginEntry to GpuCallEntry.
  void take(uint32_t kind, const void* payload, size_t bytes);

  // Adds the push/pop ranges and the CUDA call that are open.
  void add_open(format::Encoder& status, uint64_t now_ns) const;

 private:
  void begin(const RangeBeginEntry& entry);
  void end(const RangeEndEntry& entry);
  void note_name(uint32_t site);
  void launch(const LaunchEntry& entry, std::span<const uint64_t> words);

  const uint32_t thread_;
  TrackContext& context_;
  EventChunk& chunk_;
  PushedRanges& pushed_;
  GpuCallEntry gpu_call_{};
  uint32_t last_kernel_ = 0;
  std::vector<bool> has_used_;  // By site.
  uint64_t names_ = 0;          // That it has used.
};

// The record for a range that is still open, if some of it lies in the window.
void add_open_range(format::Encoder& status, const Window& window, format::OpenRange range,
                    uint64_t now_ns);

}  // namespace hpcprof
