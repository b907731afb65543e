// One made-up thread with the totals of those that the file has no room for. Each of them began and
// ended between two flushes, while no events were listed.
#pragma once

#include <map>
#include <tuple>

#include "common/format/records.h"
#include "writer/tracks/track.h"

namespace hpcprof {

class MergedThreads {
 public:
  explicit MergedThreads(uint32_t number) : time_{.thread = number, .has_ended = true} {}

  // Whether the track has nothing but totals.
  static bool can_take(Track& track);
  void take(Track& track, const format::ThreadTime& time);

  // As Track::resume, for the operations of all that it has taken.
  void resume(uint64_t most_bytes);

  bool has_events() const { return !chunk_.empty(); }
  void seal(format::ChunkPacker& packer, uint32_t& sequence, std::string& out);
  const format::ThreadTime& time() const { return time_; }

 private:
  template <class... Records>
  using ByKey = std::tuple<std::map<std::pair<uint64_t, uint64_t>, Records>...>;
  struct Reader;

  void add_totals();

  ByKey<format::Gap, format::Summary, format::PathTotal, format::OwnTime, format::Traffic,
        format::SampleTotal, format::OffCpuTotal, format::EventTotal, format::TeamTotal,
        format::OsTotal>
      totals_;
  FoldedOperations operations_;
  std::optional<FoldedOperations::LatestCall> latest_call_;  // While there is a gap.
  EventChunk chunk_;
  format::ThreadTime time_;
};

}  // namespace hpcprof
