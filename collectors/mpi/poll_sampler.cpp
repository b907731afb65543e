#include "collectors/mpi/poll_sampler.h"

#include "writer/recorder.h"

namespace hpcprof::mpi {
namespace {

constexpr uint32_t kMostSkipped = 255;
constexpr uint64_t kTimePerDoubt = 16;
constexpr uint32_t kLeastFrequency = 100;  // Rarer ticks would miss long turns.

}  // namespace

void PollSampler::push_untimed() {
  if (untimed_site_ == 0) return;
  log_.spin.stop_repeats();
  log_.push(log_.spin.latest());
  log_.commit();  // Before the log's own copy moves on to another site.
  untimed_site_ = 0;
}

void PollSampler::forget_spin() {
  push_untimed();
  log_.spin.left = planned_ = quick_turns_ = 0;
}

void PollSampler::push(uint64_t begin_ticks, uint64_t end_ticks, uint32_t site, bool is_empty,
                       arch::CallFrame frame) {
  CallEntry poll{begin_ticks, end_ticks, site, is_empty, true};
  if (begin_ticks == 0) {
    poll.begin_ticks = std::max(end_ticks - turn_ticks_, last_end_);
    poll.is_estimated = true;
  }
  if (end_ticks >= next_calibration_) calibrate(end_ticks);
  const bool was_hit = log_.spin.take_wish_for_time();
  const bool has_ticked = log_.last_sample_ticks.load(std::memory_order_relaxed) > last_end_;
  if (has_ticked) audit_until_ = std::max(audit_until_, end_ticks + limits_.audit);

  const uint32_t skipped = planned_ - log_.spin.left;
  const Turn turn = planned_ != 0 ? end_stretch(poll, skipped, was_hit) : audit(poll, was_hit);
  if (skipped != 0) {
    push_untimed();
    log_.push(SpinEndEntry{turn.begin});
  }
  const auto pause = pauses_.look(log_, turn.begin, poll.begin_ticks, end_ticks);
  // A sleep is far more likely between two polls than in one. No tick hits it, so one in a quick
  // poll after it is chance.
  const bool is_placed = was_hit && !(has_ticked && pause.has_only_woken);
  const bool is_inside = turn.inside != 0 && (is_placed || !pause.was_absent);
  if (is_inside) poll.begin_ticks -= turn.inside;
  poll.follows_absence = pause.was_absent_before && !is_inside;
  // A thread that was off its CPU only waited, wherever that is put.
  if (turn.doubted > (is_empty ? limits_.interrupt : 0) && !(is_empty && pause.was_absent))
    doubt(turn.doubted, end_ticks);
  last_end_ = end_ticks;

  // A quick empty poll stands for the untimed ones too.
  const uint32_t weight = is_empty && quick_turns_ != 0 ? skipped + 1 : 1;
  if (is_empty) {
    plan(end_ticks);
  } else {
    forget_spin();
    paths_.note_successful_poll();
  }
  paths_.push(log_, poll, frame, weight);
}

PollSampler::Turn PollSampler::end_stretch(CallEntry& poll, uint32_t skipped, bool was_hit) {
  poll.begin_ticks = std::max(poll.begin_ticks, last_end_);
  const uint64_t spent = poll.begin_ticks - last_end_;
  const uint64_t expected = std::min(spent, skipped * turn_ticks_), excess = spent - expected;

  Turn turn{last_end_ + expected};
  bool is_inside = poll.is_estimated && !poll.is_empty_poll;
  if (excess > limits_.slack) {
    quick_turns_ = 0;
    if (was_hit) {
      is_inside = poll.is_estimated;
      note_long_turn(excess, is_inside);
    } else {
      is_inside = is_inside && !works_between_polls_;
      turn.doubted = excess;
    }
  } else if (log_.spin.left == 0) {
    turn_ticks_ = std::min(spent / skipped, timed_turn_ticks_);  // Or work would hide in it.
    turns_of_a_spin_ = kTurnsOfTheNextSpin;
    turn.begin = poll.begin_ticks;
  } else if (!is_inside) {
    turn.begin = poll.begin_ticks;
  }
  if (is_inside) turn.inside = excess;
  return turn;
}

// A timed turn shows what a stretch would have made of it.
PollSampler::Turn PollSampler::audit(const CallEntry& poll, bool was_hit) {
  const uint64_t gap = poll.begin_ticks - last_end_, inside = poll.end_ticks - poll.begin_ticks;
  if (gap + inside <= limits_.turn) {
    if (quick_turns_ == 0) spin_begin_ = last_end_;
    if (quick_turns_ < kTurnsOfASpin)
      turn_ticks_ = timed_turn_ticks_ = (poll.end_ticks - spin_begin_) / ++quick_turns_;
    return {last_end_};
  }
  if (std::exchange(quick_turns_, 0) < turns_of_a_spin_) return {last_end_};
  note_long_turn(std::max(gap, inside), inside > gap);
  if (was_hit) return {last_end_};
  // A stretch would take all or part of short work for waiting, and a slow empty poll for work.
  // While polls are timed a spin is half as fast, so the shortest work counts twice.
  const uint64_t longest = std::max(gap > limits_.turn ? gap : 0,
                                    poll.is_empty_poll && inside > limits_.slack ? inside : 0);
  if (longest != 0 && longest <= limits_.interrupt) {
    const uint64_t longer = kTimePerDoubt * (longest <= 2 * limits_.slack ? 2 : 1) * longest;
    audit_until_ =
        std::min(std::max(audit_until_, poll.end_ticks) + longer, poll.end_ticks + limits_.credit);
  }
  return {last_end_, gap + inside > limits_.slack ? gap + inside : 0};
}

void PollSampler::note_long_turn(uint64_t ticks, bool is_inside_poll) {
  if (ticks > limits_.interrupt) works_between_polls_ = !is_inside_poll;
}

void PollSampler::doubt(uint64_t ticks, uint64_t now) {
  const uint64_t from = std::max(doubt_until_, now - std::min(now, limits_.credit));
  doubt_until_ = std::min(from + kTimePerDoubt * ticks, now + limits_.debt);
  turns_of_a_spin_ = kTurnsOfASpin;
}

void PollSampler::plan(uint64_t now) {
  log_.spin.left = planned_ = 0;
  if (quick_turns_ < turns_of_a_spin_ || now < std::max(audit_until_, doubt_until_)) return;
  if (turn_ticks_ > limits_.turn) {
    quick_turns_ = 0;
    return;
  }
  const uint64_t last_tick = log_.last_sample_ticks.load(std::memory_order_relaxed);
  if (last_tick + limits_.tickless < now || log_.recorder.options.frequency < kLeastFrequency)
    return;
  // The length varies, so that the timed polls do not keep step with a cycle of the program's.
  const uint64_t most = std::min<uint64_t>(limits_.stretch / (turn_ticks_ + 1), kMostSkipped);
  phase_ += 0x9e3779b9;
  quick_turns_ = kTurnsOfASpin;
  log_.spin.left = planned_ = static_cast<uint32_t>(most - (most * phase_ >> 34));
}

void PollSampler::calibrate(uint64_t now) {
  const double rate = rate_.at(log_.now(), now_ns());
  const auto ticks = [rate](uint64_t ns) {
    return static_cast<uint64_t>(rate * static_cast<double>(ns));
  };
  limits_ = {.turn = ticks(kLongestPollTurn),
             .stretch = ticks(kLongestPollStretch),
             .slack = ticks(6 * kMicrosecond),
             .interrupt = ticks(kLongestInterrupt),
             .audit = ticks(50 * kMicrosecond),
             .credit = ticks(20 * kMillisecond),
             .debt = ticks(250 * kMillisecond),
             .tickless = ticks(kSecond)};
  next_calibration_ = now + rate_.ticks_since_start(now);  // The rate gets better with its base.
}

}  // namespace hpcprof::mpi
