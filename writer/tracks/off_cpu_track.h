// Turns occasional looks at a thread into samples of its time off the CPU, and keeps its last
// stack.
//
// The clocks say how long the thread was blocked between two looks, and the kernel's count of its
// blocks says whether those that the looks saw were the only ones. If so, they get that time, which
// is exact. The time of blocks that no look saw goes to the short ones that a look did see: a block
// of a tenth of the looks' period is seen one time in ten, and so stands for a whole period. What
// is left stays without a stack. Time that is uncertain in this way asks for more frequent looks.
//
// Time spent waiting for a core goes to the block that the thread woke from, and else to its ticks.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <tuple>
#include <vector>

#include "common/format/status_records.h"
#include "writer/tracks/event_chunk.h"

namespace hpcprof {

// Where a thread is blocked.
struct BlockedPlace {
  uint32_t frame = format::kCutRoot, blocker = format::kNoBlocker;
  bool is_own = false;  // It waits for the recorder, and so may have caused this very look.

  bool operator==(const BlockedPlace&) const = default;
};

// The numbers are running totals.
struct Look {
  uint64_t time_ns = 0, cpu_ns = 0, queued_ns = 0, turns = 0, blocks = 0;
  uint64_t suspended_ns = 0;  // Of the process.
  std::optional<BlockedPlace> place{};
};

class OffCpuTrack {
 public:
  // The period of looks at a thread whose time leaves no doubt.
  static constexpr uint64_t kSlowPeriod = 50 * kMillisecond;

  OffCpuTrack(TrackContext& context, EventChunk& chunk) : context_(context), chunk_(chunk) {}

  // Starts from `look`, and counts nothing before it.
  void restart(const Look& look);
  // The thread has run since the last look.
  void advance(const Look& look);
  // It has not run at all, or has hardly been off the CPU.
  void stay(uint64_t time_ns, bool has_run);
  // Nothing more is known of it, until `restart`.
  void lose_sight();

  void add_tick(const format::Sample& tick);

  const std::optional<Look>& last_look() const { return last_; }
  const BlockedPlace& latest_place() const { return latest_place_; }
  uint64_t seen_ns() const { return seen_ns_; }
  uint64_t since_ns() const { return since_ns_; }

  // The period of looks that its time needs, from that of ticks up to kSlowPeriod.
  uint64_t wanted_period_ns() const;

  // Its blocks until this time were a library's start-up. If it hardly blocks for a while after
  // that, it is looked at as seldom as a new thread.
  void end_start_up(uint64_t time_ns) { start_up_ = {time_ns}; }

  // False for a thread that is asleep where the last status left it, and has hardly run.
  bool has_news() const;
  // It was last seen asleep, and has had no tick since.
  bool seems_asleep() const {
    return is_blocked() && (!last_tick_ || last_tick_->time_ns <= seen_ns_);
  }

  // In place of a flush that has to wait for the disk. It keeps only totals, whose size is bounded.
  void fold();

  // Before a window opens or closes. Totals wait for the flush, since windows may be very many.
  void end_samples();

  // Puts all samples so far into the chunk. A status must follow, with these two.
  void settle();
  void add_totals(format::ThreadTime& time) const;
  std::optional<format::LastStack> last_stack(uint32_t thread);

 private:
  struct Piece {
    format::RunState state;
    uint32_t blocker, frame;
    uint64_t end_ns, length_ns;
  };

  // Waits for a core between two looks, other than after the block that the first one found.
  struct Preemption {
    uint64_t begin_ns, end_ns, length_ns;
    bool follows_block, has_blocked;
    format::RunState state = format::RunState::kRunnable;  // Or a suspension.
  };

  bool is_blocked() const { return last_ && last_->place; }
  void decay(uint64_t time_ns);
  void take_back(uint64_t wrong_ns);
  void share_blocked(const Look& look, uint64_t blocked_ns, uint64_t asleep_ns);
  void share_queued(const Look& look, uint64_t woken_ns, bool has_blocked);
  void share_among(std::span<const format::Sample> ticks, const Preemption& wait);
  void share_preemptions();
  void add(format::RunState state, BlockedPlace place, uint64_t end_ns, uint64_t length_ns);
  void empty_pieces(bool lists);
  void write_totals();

  TrackContext& context_;
  EventChunk& chunk_;

  std::optional<Look> last_;  // The latest one that read everything.
  uint64_t seen_ns_ = 0;      // The latest of any kind.
  uint64_t since_ns_ = 0;
  bool is_starved_ = false;  // The latest found it waiting for a core.

  BlockedPlace latest_place_;  // In which it was seen, at that time.
  uint64_t latest_place_ns_ = 0;
  bool is_steady_ = false;     // It was seen there twice in a row.
  uint64_t given_ns_ = 0;      // To the block that it is in,
  uint64_t first_gap_ns_ = 0;  // which began between two looks this far apart.

  struct StartUp {
    uint64_t end_ns, blocked_since_ns = 0;
  };
  std::optional<StartUp> start_up_;  // While it is not yet known what follows it.

  int64_t unseen_ns_ = 0;  // Blocked time that no sample has yet.
  // These two decay. The first is of waits for a core after blocks that no look saw.
  uint64_t unseen_waking_ns_ = 0, uncertain_ns_ = 0;
  // Either may turn out to be a wait for a core: the end of the latest block, and what the last
  // look took for stolen.
  uint64_t revocable_ns_ = 0, uncounted_ns_ = 0;

  std::vector<format::Sample> ticks_;  // Those that a preemption may yet go to.
  std::optional<format::Sample> last_tick_;
  std::vector<Preemption> preemptions_;
  uint64_t owed_ns_ = 0;  // Of preemptions, to the next tick.

  std::vector<Piece> pieces_;
  std::map<std::tuple<format::RunState, uint32_t, uint32_t>, format::OffCpuTotal> folded_;
  uint64_t written_until_ns_ = 0, folded_since_ns_ = UINT64_MAX;
  uint64_t blocked_ns_ = 0, runnable_ns_ = 0, stopped_ns_ = 0;

  std::optional<BlockedPlace> reported_place_;  // If the last status left it asleep.
  uint64_t reported_cpu_ns_ = 0;
  bool has_lost_sight_ = false;  // Since then.
  bool was_open_ = false;        // The window, then.
};

}  // namespace hpcprof
