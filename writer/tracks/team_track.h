// The part of a thread's track that follows OpenMP's constructs.
//
// A region's imbalance is the time that its threads had nothing to do at its barriers, the closing
// one included, until the last of them was done. The barrier's own latency and the tasks that a
// thread runs in it are no part of that.
#pragma once

#include <map>

#include "common/format/team_records.h"
#include "writer/buffers/team_entries.h"
#include "writer/tracks/event_chunk.h"

namespace hpcprof {

class TeamTrack {
 public:
  TeamTrack(TrackContext& context, EventChunk& chunk) : context_(context), chunk_(chunk) {}

  void take(const ConstructEntry& entry);
  void take(const BarrierEntry& entry);
  void take(const RegionEntry& entry);
  void take(const SoloRegionEntry& entry);

  // Must be called before the chunk is sealed.
  void add_totals();

 private:
  std::pair<uint64_t, uint64_t> span_of(const auto& entry) const;
  uint64_t length_ns(const auto& entry, uint64_t ticks) const;
  void fold(const format::Range& region, const format::RegionTeam& team);

  TrackContext& context_;
  EventChunk& chunk_;
  std::map<std::pair<uint32_t, uint32_t>, format::TeamTotal> totals_;  // By site and level.
};

}  // namespace hpcprof
