// Keeps a file under --max-size, however long the run.
//
// Everything is listed until the file is three quarters full. The last sixteenth is kept for the
// final flush. What is left in between is spent ever more slowly: in a tenth of the process's age,
// about a twentieth of what remains. Stretches of listed events, flushes and new stacks each have a
// part of that, so stretches and flushes come at widening intervals. New names, new threads and the
// edges of windows each have a sixty-fourth of the file for all that time, and are merged once that
// is spent.
//
// Ranks exchange no messages, and their files fill at different speeds. But stretches begin only
// when the wall clock is at a multiple of a power of two, so whenever the rank with the widest
// interval begins one, all others do. Flushes are aligned likewise, so that the files of a killed
// job have a last flush in common. A stretch lasts until its bytes are spent, so a program with
// long steps and few calls gets long stretches.
#pragma once

#include <cstdint>

#include "common/base/saturating.h"

namespace hpcprof {

class SizeBudget {
 public:
  struct Moment {
    uint64_t unix_ns = 0;
    uint64_t age_ns = 0;  // Of the process.
  };

  explicit SizeBudget(uint64_t limit_bytes);

  // Called between two drains. `bytes` counts what is yet to be written too. `defined_bytes` is the
  // part that definitions take.
  void update(Moment now, uint64_t bytes, uint64_t defined_bytes);

  // Called during a burst of definitions, which cannot wait for the next update.
  void charge_definitions(uint64_t defined_bytes);

  // Called during a drain. It ends the listing only if that cannot wait for the next update.
  void check(uint64_t bytes);

  bool is_stretch_due() const { return is_thinning_ && now_.unix_ns >= next_stretch_ns_; }
  void begin_stretch(uint64_t bytes);

  // Of those between stretches. While events are listed, the budget has no say in flushes.
  bool is_flush_due() const { return !lists_ && now_.unix_ns >= next_flush_ns_; }

  // `bytes` are those of a flush that held only totals.
  void note_flush(uint64_t bytes);

  bool lists() const { return lists_; }
  bool is_thinning() const { return is_thinning_; }
  bool is_full() const { return left_ == 0; }
  bool has_room_for_definitions() const { return !is_thinning_ || definition_credit_ > 0; }

  // `bytes` are those that threads, or windows' edges, have taken while no events were listed.
  bool has_late_room(uint64_t bytes) const { return !is_full() && bytes < late_bytes(); }

  // What new names may take until the next call or, once the file is thinned, from then on.
  uint64_t room_for_names(uint64_t bytes) const {
    return late_bytes() + (is_thinning_ ? 0 : saturating_sub(end_bytes_, bytes) / 2);
  }

  // What may be listed before `check` ends the listing.
  uint64_t room(uint64_t bytes) const { return saturating_sub(latest_bytes_, bytes); }
  uint64_t left() const { return left_; }

  // From the latest update to the time at which the next is needed.
  uint64_t pause_ns() const;

 private:
  uint64_t late_bytes() const { return limit_ / 64; }
  uint64_t share(double part, uint64_t period_ns) const;
  uint64_t period_for(uint64_t bytes, double part, uint64_t least_ns) const;
  uint64_t next_multiple(uint64_t period_ns) const;
  void end_listing();
  void plan_stretch();

  const uint64_t limit_;  // Less than was given, if a sixteenth of that is too little to keep.
  Moment now_;
  uint64_t bytes_ = 0, defined_bytes_ = 0, left_;
  bool lists_ = true, is_thinning_ = false;

  // The listing that is on began at this age and size. It should end at the second size, and must
  // at the third.
  uint64_t begin_ns_ = 0, begin_bytes_ = 0, end_bytes_, latest_bytes_;

  uint64_t next_stretch_ns_ = 0, next_stretch_bytes_ = 0, next_flush_ns_ = 0;
  uint64_t flush_bytes_ = 0;
  int64_t definition_credit_ = 0;
};

}  // namespace hpcprof
