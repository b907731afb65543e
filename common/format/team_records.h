// The records of OpenMP's teams of threads, in the events chunks of the thread that opened a
// region. The spans of OpenMP's and OpenACC's constructs are Range records.
#pragma once

#include <cstdint>

#include "common/format/record_traits.h"

namespace hpcprof::format {

// The name of the sites whose ranges are one thread's part of a parallel region.
constexpr const char* kWorkName = "omp work";

// With kNoModule, the innermost frame of a thread that spins in the OpenMP runtime.
constexpr uint64_t kIdleAddress = 1;

// It directly follows the Range of its parallel region.
struct RegionTeam {
  static constexpr RecordType kType{98, "team"};
  uint32_t threads = 0;
  bool measured = false;  // False if the window cut the region, or some thread was not seen.
  uint64_t imbalance_ns = 0;
  uint64_t busy_ns = 0;  // Over all threads, without their waits of any kind.
  uint32_t level = 0;    // 1 for a region that lies in no other, and otherwise 2. 0 is unknown.
  static void fields(auto& r, auto&& visit) {
    visit("threads", r.threads);
    visit("measured", r.measured);
    visit("imbalance_ns", r.imbalance_ns);
    visit("busy_ns", r.busy_ns);
    visit("level", r.level);
  }
};

// In place of a Range and any RegionTeam, for a construct in a team of one thread. Such a region
// has no imbalance and no range of work. Its span serves the time steps and the choice of an
// interval.
struct SoloRange {
  static constexpr RecordType kType{255, "solo_range", Timing::kSpan};
  uint64_t begin_ns = 0, end_ns = 0;
  uint32_t site = 0;
  uint32_t level = 0;      // As in RegionTeam for a parallel region, and otherwise 0.
  uint64_t waited_ns = 0;  // A region's waits for locks.
  static void fields(auto& r, auto&& visit) {
    visit("site", r.site);
    visit("level", r.level);
    visit("waited_ns", r.waited_ns);
  }
};

// The teams of regions that a Summary counts.
struct TeamTotal {
  static constexpr RecordType kType{99, "team_total", Timing::kSpan};
  uint64_t begin_ns = 0, end_ns = 0;
  uint32_t site = 0;
  uint32_t threads = 0;  // The most.
  // Of the measured ones: their time, that times their threads, and the waiting in it.
  uint64_t wall_ns = 0, thread_ns = 0, imbalance_ns = 0;
  uint64_t busy_ns = 0;  // Of the measured ones too.
  uint32_t level = 0;    // The same in all of them.
  uint64_t unmeasured_ns = 0;
  static void fields(auto& r, auto&& visit) {
    visit("site", r.site);
    visit("threads", r.threads);
    visit("wall_ns", r.wall_ns);
    visit("thread_ns", r.thread_ns);
    visit("imbalance_ns", r.imbalance_ns);
    visit("busy_ns", r.busy_ns);
    visit("level", r.level);
    visit("unmeasured_ns", r.unmeasured_ns);
  }
};

}  // namespace hpcprof::format
