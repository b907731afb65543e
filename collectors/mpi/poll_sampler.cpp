#include "collectors/mpi/poll_sampler.h"

#include "writer/recorder.h"

namespace hpcprof::mpi {
namespace {

constexpr uint32_t kTurnsOfASpin = 32, kMostSkipped = 255;
constexpr uint64_t kTimePerDoubt = 16;
constexpr uint32_t kLeastFrequency = 100;  // Rarer ticks would miss long turns.

}  // namespace

void PollSampler::push(uint64_t begin_ticks, uint64_t end_ticks, uint32_t site, bool is_empty,
                       arch::CallFrame frame) {
  CallEntry poll{begin_ticks, end_ticks, site, is_empty, true};
  if (poll.end_ticks >= next_calibration_) calibrate(poll.end_ticks);
  const bool was_hit = log_.wants_time.load(std::memory_order_relaxed);
  if (was_hit) log_.wants_time.store(false, std::memory_order_relaxed);
  if (log_.last_sample_ticks.load(std::memory_order_relaxed) > last_end_)
    audit_until_ = std::max(audit_until_, end_ticks + limits_.audit);

  const uint32_t skipped = spin_.planned - spin_.left;
  uint64_t gap_begin = last_end_;
  if (spin_.planned != 0) {
    gap_begin = end_stretch(poll, skipped, was_hit);
    if (skipped != 0) log_.push(SpinEndEntry{gap_begin});
  } else {
    audit_turn(poll, was_hit);
  }
  poll.follows_absence = pauses_.was_absent(log_, gap_begin, poll.begin_ticks, poll.end_ticks);
  last_end_ = poll.end_ticks;

  // A quick empty poll stands for the untimed ones too.
  const uint32_t weight = is_empty && spin_.quick_turns != 0 ? skipped + 1 : 1;
  if (is_empty) {
    plan(poll.end_ticks);
  } else {
    end_spin();
    paths_.note_successful_poll();
  }
  paths_.push(log_, poll, frame, weight);
}

// Gives `poll` its begin, and returns the time at which the untimed polls before it ended.
uint64_t PollSampler::end_stretch(CallEntry& poll, uint32_t skipped, bool was_hit) {
  poll.is_estimated = poll.begin_ticks == 0;
  if (poll.is_estimated) poll.begin_ticks = poll.end_ticks - turn_ticks_;
  poll.begin_ticks = std::max(poll.begin_ticks, last_end_);
  const uint64_t spent = poll.begin_ticks - last_end_;
  const uint64_t expected = std::min(spent, skipped * turn_ticks_), excess = spent - expected;

  bool is_inside = poll.is_estimated && !poll.is_empty_poll;
  if (excess > limits_.slack) {
    spin_.quick_turns = 0;
    if (was_hit) {
      is_inside = poll.is_estimated;
      note_long_turn(excess, is_inside);
    } else {
      is_inside = is_inside && !works_between_polls_;
      if (!poll.is_empty_poll || excess > limits_.interrupt) doubt(excess, poll.end_ticks);
    }
  } else if (!is_inside) {
    if (spin_.left == 0) turn_ticks_ = spent / skipped;
    return poll.begin_ticks;
  }
  if (is_inside) poll.begin_ticks -= excess;
  return last_end_ + expected;
}

// A timed turn shows what a stretch would have made of it.
void PollSampler::audit_turn(const CallEntry& poll, bool was_hit) {
  const uint64_t gap = poll.begin_ticks - last_end_, inside = poll.end_ticks - poll.begin_ticks;
  if (gap + inside <= limits_.turn) {
    if (spin_.quick_turns == 0) spin_begin_ = last_end_;
    if (spin_.quick_turns < kTurnsOfASpin && ++spin_.quick_turns == kTurnsOfASpin)
      turn_ticks_ = (poll.end_ticks - spin_begin_) / kTurnsOfASpin;
    return;
  }
  if (std::exchange(spin_.quick_turns, 0) < kTurnsOfASpin) return;
  note_long_turn(std::max(gap, inside), inside > gap);
  if (was_hit) return;
  const uint64_t turn = gap + inside;
  if (turn > (poll.is_empty_poll ? limits_.interrupt : limits_.slack))
    return doubt(turn, poll.end_ticks);
  // A stretch would take short work for waiting, and a slow empty poll for work. While polls are
  // timed a spin is half as fast, so work counts twice.
  const uint64_t misplaced = inside > limits_.slack                       ? inside
                             : gap > limits_.turn && gap <= limits_.slack ? 2 * gap
                                                                          : 0;
  if (misplaced == 0) return;
  audit_until_ = std::min(std::max(audit_until_, poll.end_ticks) + kTimePerDoubt * misplaced,
                          poll.end_ticks + limits_.credit);
}

void PollSampler::note_long_turn(uint64_t ticks, bool is_inside_poll) {
  if (ticks > limits_.interrupt) works_between_polls_ = !is_inside_poll;
}

void PollSampler::doubt(uint64_t ticks, uint64_t now) {
  const uint64_t from = std::max(doubt_until_, now - std::min(now, limits_.credit));
  doubt_until_ = std::min(from + kTimePerDoubt * ticks, now + limits_.debt);
}

void PollSampler::plan(uint64_t now) {
  spin_.left = spin_.planned = 0;
  if (spin_.quick_turns < kTurnsOfASpin || now < std::max(audit_until_, doubt_until_)) return;
  if (turn_ticks_ > limits_.turn) {
    spin_.quick_turns = 0;
    return;
  }
  const uint64_t last_tick = log_.last_sample_ticks.load(std::memory_order_relaxed);
  if (last_tick + limits_.tickless < now || log_.recorder.options.frequency < kLeastFrequency)
    return;
  // The length varies, so that the timed polls do not keep step with a cycle of the program's.
  const uint64_t most = std::min<uint64_t>(limits_.stretch / (turn_ticks_ + 1), kMostSkipped);
  phase_ += 0x9e3779b9;
  spin_.left = spin_.planned = static_cast<uint16_t>(most - (most * phase_ >> 34));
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
