// The part of a thread's track that follows OpenMP's constructs.
//
// A region's imbalance is the time that its threads had nothing to do at its barriers, the closing
// one included, until the last of them was done. The barrier's own latency and the tasks that a
// thread runs in it are no part of that.
#pragma once

#include <map>

#include "common/format/team_records.h"
#include "writer/buffers/ring.h"
#include "writer/buffers/team_entries.h"
#include "writer/tracks/range_track.h"

namespace hpcprof {

class TeamTrack {
 public:
  TeamTrack(TrackContext& context, EventChunk& chunk, PushedRanges& pushed)
      : context_(context), chunk_(chunk), pushed_(pushed) {}

  // Takes the first entry, which is one of OpenMP's. With `takes_run` it may take those that
  // follow.
  void take(RingEntries& entries, bool takes_run);

  // Must be called before the chunk is sealed.
  void add_totals();

 private:
  class Listing;
  class Choosing;

  void list_run(RingEntries& entries);
  void fold(const format::Range& region, const format::RegionTeam& team);

  TrackContext& context_;
  EventChunk& chunk_;
  PushedRanges& pushed_;
  std::map<std::pair<uint32_t, uint32_t>, format::TeamTotal> totals_;  // By site and level.
};

}  // namespace hpcprof
