// Chooses the polls of one thread that are timed. Each poll is counted, but two reads of the clock
// take longer than an empty poll does.
//
// Once the thread spins, with many quick empty polls in a row, it times only the poll that ends
// each stretch of a few microseconds. If a stretch lasts much longer than its polls explain, the
// thread has either worked between two polls or stayed inside one. A tick of the sampler tells
// which, since it ends the stretch where it falls. A long turn that no tick hits is put where it
// most likely was, and while those take more than one part in kTimePerDoubt of the time, every poll
// is timed.
//
// Shorter turns cannot be told from interrupts. So every poll is also timed for a moment after each
// tick, and that audit goes on for as long as it finds turns which a stretch would have misplaced.
#pragma once

#include "collectors/mpi/path_sampler.h"
#include "collectors/mpi/poll_pauses.h"

namespace hpcprof::mpi {

class PollSampler {
 public:
  PollSampler(ThreadLog& log, PathSampler& paths)
      : log_(log), paths_(paths), pauses_(log), rate_(log) {}

  // Whether the latest poll was from this site, and was only counted.
  bool is_counting(uint32_t site) const { return site == untimed_site_; }

  // After an untimed poll that was empty. Returns false if it has to end the stretch, or if
  // a call by another fiber of the thread has ended that meanwhile.
  [[gnu::always_inline]] bool count(ThreadLog& log, uint32_t site) {
    if (!log.spin.skips()) [[unlikely]] {
      return false;
    }
    if (!is_counting(site)) [[unlikely]] {
      push_untimed();
      untimed_site_ = site;
    }
    log.spin.count(site);
    return true;
  }

  // Pushes any other poll, which has just returned. `begin_ticks` is 0 if it was not timed.
  [[gnu::noinline]] void push(uint64_t begin_ticks, uint64_t end_ticks, uint32_t site,
                              bool is_empty, arch::CallFrame frame);

  // The thread makes another call.
  [[gnu::always_inline]] void end_spin() {
    if (quick_turns_ != 0) [[unlikely]] {
      forget_spin();
    }
  }

 private:
  // Fewer suffice while stretches go as planned.
  static constexpr uint32_t kTurnsOfASpin = 32, kTurnsOfTheNextSpin = 8;

  // Lengths of time, in ticks.
  struct Limits {
    uint64_t turn = 0, stretch = 0, slack = 0, interrupt = 0, audit = 0, credit = 0, debt = 0;
    uint64_t tickless = 0;
  };

  // From the end of the polls before one, timed or not, to its own end.
  struct Turn {
    uint64_t begin = 0;
    uint64_t doubted = 0;  // A long part of it, whose place a stretch does not know.
    uint64_t inside = 0;   // The poll, which was not timed, seems to have begun so much earlier.
  };

  [[gnu::noinline]] void push_untimed();
  [[gnu::noinline]] void forget_spin();
  Turn end_stretch(CallEntry& poll, uint32_t skipped, bool was_hit);
  Turn audit(const CallEntry& poll, bool was_hit);
  void note_long_turn(uint64_t ticks, bool is_inside_poll);
  void doubt(uint64_t ticks, uint64_t now);
  void plan(uint64_t now);
  void calibrate(uint64_t now);

  uint32_t quick_turns_ = 0;
  uint32_t planned_ = 0;       // Untimed polls of this stretch.
  uint32_t untimed_site_ = 0;  // Of the latest ones; 0 if all have been pushed.
  ThreadLog& log_;
  PathSampler& paths_;
  PollPauses pauses_;
  const TickRate rate_;
  Limits limits_;
  uint64_t next_calibration_ = 0, last_end_ = 0, spin_begin_ = 0;
  uint64_t turn_ticks_ = 0, timed_turn_ticks_ = 0;  // From one poll of the spin to the next.
  uint64_t audit_until_ = 0, doubt_until_ = 0;
  uint32_t phase_ = 0, turns_of_a_spin_ = kTurnsOfASpin;
  bool works_between_polls_ = false;
};

}  // namespace hpcprof::mpi
