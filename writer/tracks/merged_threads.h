// One made-up thread with the totals of those that the file has no room for. Each of them began and
// ended between two flushes, while no events were listed.
#pragma once

#include <map>
#include <tuple>

#include "common/format/records.h"
#include "writer/tracks/event_chunk.h"

namespace hpcprof {

class MergedThreads {
 public:
  explicit MergedThreads(uint32_t number) : time_{.thread = number, .has_ended = true} {}

  // Whether the chunk has nothing but totals. Both take one whose totals are among its records.
  static bool can_take(const EventChunk& chunk);
  void take(const EventChunk& chunk, const format::ThreadTime& time);

  bool has_events() const { return !chunk_.empty(); }
  void seal(format::ChunkPacker& packer, uint32_t& sequence, std::string& out);
  const format::ThreadTime& time() const { return time_; }

 private:
  template <class... Records>
  using ByKey = std::tuple<std::map<std::pair<uint64_t, uint64_t>, Records>...>;
  struct Reader;

  ByKey<format::Gap, format::Summary, format::PathTotal, format::OwnTime, format::Traffic,
        format::SampleTotal, format::OffCpuTotal, format::EventTotal, format::TeamTotal,
        format::OsTotal>
      totals_;
  EventChunk chunk_;
  format::ThreadTime time_;
};

}  // namespace hpcprof
