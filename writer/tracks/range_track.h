// The part of a thread's track that follows its ranges and its CUDA calls, which nest inside and
// around its other calls.
#pragma once

#include <vector>

#include "common/format/status_records.h"
#include "writer/buffers/entries.h"
#include "writer/tracks/event_chunk.h"
#include "writer/tracks/team_track.h"

namespace hpcprof {

class RangeTrack {
 public:
  RangeTrack(uint32_t thread, TrackContext& context, EventChunk& chunk)
      : thread_(thread), context_(context), chunk_(chunk) {}

  // Takes one of the entries from RangeBeginEntry to GpuCallEntry, or one of OpenMP's.
  void take(uint32_t kind, const void* payload, size_t bytes);

  // Adds the push/pop ranges and the CUDA call that are open.
  void add_open(format::Encoder& status, uint64_t now_ns) const;

  // Must be called before the chunk is sealed.
  void add_totals() { teams_.add_totals(); }

 private:
  void start(const RangeBeginEntry& entry);
  void end(const RangeEndEntry& entry);
  void end_region(const auto& entry);
  void forget_pushed(uint64_t id);
  void launch(const LaunchEntry& entry, std::span<const uint64_t> words);

  const uint32_t thread_;
  TrackContext& context_;
  EventChunk& chunk_;
  std::vector<RangeBeginEntry> pushed_;
  TeamTrack teams_{context_, chunk_};
  GpuCallEntry gpu_call_{};
  uint32_t last_kernel_ = 0;
};

// The record for a range that is still open, if some of it lies in the window.
void add_open_range(format::Encoder& status, const Window& window, format::OpenRange range,
                    uint64_t now_ns);

}  // namespace hpcprof
