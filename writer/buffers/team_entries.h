// What OpenMP's threads put in their rings.
#pragma once

#include <span>

#include "common/format/record_traits.h"
#include "writer/buffers/arrival_queue.h"

namespace hpcprof {

// What the recording thread knows of one of an opener's teams. It lasts as long as the opener's
// log, and a larger one takes its place when the team outgrows it.
struct TeamQueues {
  // By a thread's index in the team. Null until that thread has worked in it.
  std::span<std::atomic<ArrivalQueue*>> queues;
  // The recording thread's sum over the barriers of the region so far.
  alignas(64) uint64_t idle_ticks = 0;
};

// A thread's part of a region, a wait or a task.
struct ConstructEntry {
  static constexpr format::RecordType kType{1255, "construct"};
  uint64_t begin_ticks, end_ticks;
  uint32_t site;
  bool is_solo;
};

// In place of that, when the opener has passed a barrier of its team.
struct BarrierEntry {
  static constexpr format::RecordType kType{1256, "barrier"};
  uint64_t begin_ticks, end_ticks, number;
  TeamQueues* team;
  uint32_t site, threads;
};

struct RegionBeginEntry {
  static constexpr format::RecordType kType{1257, "region_begin"};
  uint64_t ticks;
  uint32_t site;
};

// The end of a parallel region.
struct RegionEntry {
  static constexpr format::RecordType kType{1258, "region"};
  uint64_t begin_ticks, end_ticks;
  TeamQueues* team;
  uint32_t site, threads;
  bool has_unseen_tasks, is_nested;
};

// In place of that, for a team of one thread.
struct SoloRegionEntry {
  static constexpr format::RecordType kType{1259, "solo_region"};
  uint64_t begin_ticks, end_ticks, waited_ticks;
  uint32_t site;
  bool is_nested;
};

constexpr bool is_team_entry(uint32_t kind) {
  return kind >= ConstructEntry::kType.kind && kind <= SoloRegionEntry::kType.kind;
}

}  // namespace hpcprof
