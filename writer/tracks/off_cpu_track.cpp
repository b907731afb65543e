#include "writer/tracks/off_cpu_track.h"

#include <algorithm>
#include <utility>

#include "common/base/saturating.h"

namespace hpcprof {
namespace {

using format::RunState;

// Looks are as frequent as ticks if a fiftieth of the last two seconds was uncertain.
constexpr uint64_t kMemoryNs = 2 * kSecond, kFullSpeedNs = kMemoryNs / 50;

// Unseen time is handed out over about this many samples, so that no single one is inflated.
constexpr int64_t kSpread = 10;

// A thread that has used less CPU time than this has hardly run.
constexpr uint64_t kLittleCpuNs = kMillisecond;

// After a start-up, a thread is watched for this long, and may block for this long.
constexpr uint64_t kTrialNs = 200 * kMillisecond, kBlockedInTrialNs = 5 * kMillisecond;

}  // namespace

void OffCpuTrack::restart(const Look& look) {
  const bool has_stayed =
      is_blocked() && last_->place == look.place && last_->cpu_ns == look.cpu_ns;
  if (!has_stayed) since_ns_ = look.time_ns;
  last_ = look;
  seen_ns_ = look.time_ns;
  given_ns_ = first_gap_ns_ = uncounted_ns_ = revocable_ns_ = 0;
  if (look.place && !look.place->is_own) latest_place_ = *look.place, latest_place_ns_ = seen_ns_;
}

void OffCpuTrack::lose_sight() {
  has_lost_sight_ |= last_.has_value();
  last_.reset();
}

void OffCpuTrack::decay(uint64_t time_ns) {
  const uint64_t passed_ns = std::min(saturating_sub(time_ns, seen_ns_), kMemoryNs);
  uncertain_ns_ -= uncertain_ns_ * passed_ns / kMemoryNs;
  unseen_waking_ns_ -= unseen_waking_ns_ * passed_ns / kMemoryNs;
  if (start_up_ && seen_ns_ > start_up_->end_ns + kTrialNs && !is_blocked()) {
    start_up_.reset();
    uncertain_ns_ = unseen_waking_ns_ = 0;
    unseen_ns_ = std::min<int64_t>(unseen_ns_, 0);  // No later block is to stand for that time.
  }
}

void OffCpuTrack::stay(uint64_t time_ns, bool has_run) {
  decay(time_ns);
  seen_ns_ = time_ns;
  is_starved_ = !has_run && !is_blocked();
}

void OffCpuTrack::advance(const Look& look) {
  const Look& last = *last_;
  const uint64_t queued_ns = saturating_sub(look.queued_ns, last.queued_ns);
  const uint64_t cpu_ns = saturating_sub(look.cpu_ns, last.cpu_ns);
  // A wait for a core that was under way at the last look shows only now.
  const uint64_t elapsed_ns = saturating_sub(look.time_ns, last.time_ns) +
                              std::min(std::exchange(uncounted_ns_, 0), queued_ns);
  uint64_t absent_ns = saturating_sub(elapsed_ns, cpu_ns + queued_ns);
  take_back(saturating_sub(cpu_ns + queued_ns, elapsed_ns));
  decay(look.time_ns);

  // The suspension began while the recording thread slept, some time before it was due to wake.
  uint64_t stopped_ns = saturating_sub(look.suspended_ns, last.suspended_ns);
  if (stopped_ns != 0) {
    stopped_ns = std::min(absent_ns, stopped_ns + (last.place ? 0 : 2 * kSlowPeriod));
    absent_ns -= stopped_ns;
  }

  const uint64_t watched_ns = last.place ? seen_ns_ - last.time_ns : 0;
  const uint64_t asleep_ns = std::min(watched_ns, absent_ns);
  // With no block, the host of a virtual machine has taken the time, or it still waits for a core.
  const bool has_blocked = last.place || look.place || look.blocks > last.blocks;
  if (has_blocked) share_blocked(look, absent_ns, asleep_ns);
  if (!has_blocked) uncounted_ns_ = absent_ns;
  if (look.place) revocable_ns_ = 0;
  share_queued(look, watched_ns - asleep_ns, has_blocked);
  stopped_ns_ += stopped_ns;
  if (last.place) add(RunState::kStopped, {last.place->frame}, look.time_ns, stopped_ns);
  if (!last.place && stopped_ns != 0) {
    preemptions_.push_back({seen_ns_, look.time_ns, stopped_ns, false, false, RunState::kStopped});
  }

  const bool is_own = look.place && look.place->is_own;
  const bool has_moved = last.place != look.place || (look.place && cpu_ns >= kLittleCpuNs);
  if (has_moved && !is_own) since_ns_ = look.time_ns - (look.place ? given_ns_ : 0);
  if (look.place && !is_own) {
    is_steady_ = latest_place_ == *look.place;
    latest_place_ = *look.place;
  }
  if (!is_own && (look.place || last.place))
    latest_place_ns_ = look.place ? look.time_ns : seen_ns_;
  if (is_own && last.place && !last.place->is_own) latest_place_ns_ = look.time_ns;
  last_ = look;
  seen_ns_ = look.time_ns;
  is_starved_ = false;
}

// This much of what was counted as blocked has turned out to be a wait for a core.
void OffCpuTrack::take_back(uint64_t wrong_ns) {
  wrong_ns = std::min(wrong_ns, blocked_ns_);
  blocked_ns_ -= wrong_ns;
  const auto piece = std::find_if(pieces_.rbegin(), pieces_.rend(),
                                  [](const Piece& one) { return one.state == RunState::kBlocked; });
  if (piece != pieces_.rend()) {
    const uint64_t cut_ns = std::min({wrong_ns, revocable_ns_, piece->length_ns});
    piece->length_ns -= cut_ns;
    piece->end_ns -= cut_ns;
    revocable_ns_ -= cut_ns;
    wrong_ns -= cut_ns;
  }
  unseen_ns_ -= static_cast<int64_t>(wrong_ns);
}

// Of `blocked_ns`, looks have watched `asleep_ns` go by in the block that the last one found.
void OffCpuTrack::share_blocked(const Look& look, uint64_t blocked_ns, uint64_t asleep_ns) {
  const std::optional<BlockedPlace>& before = last_->place;
  const std::optional<BlockedPlace> after =
      look.place && !look.place->is_own ? look.place : std::nullopt;
  blocked_ns_ += blocked_ns;
  if (start_up_ && seen_ns_ > start_up_->end_ns) start_up_->blocked_since_ns += blocked_ns;
  if (start_up_ && start_up_->blocked_since_ns > kBlockedInTrialNs) start_up_.reset();

  const uint64_t gap_ns = saturating_sub(look.time_ns, seen_ns_), rest_ns = blocked_ns - asleep_ns;
  const uint64_t ends = (before ? 1 : 0) + (after ? 1 : 0);
  // A helper that wakes now and then, and always goes back to one place, needs no closer look.
  const bool is_idle = is_steady_ && after.value_or(latest_place_) == latest_place_ &&
                       saturating_sub(look.cpu_ns, last_->cpu_ns) < gap_ns / 8;
  const bool has_unseen = !is_idle && look.blocks > last_->blocks + (look.place ? 1 : 0);
  uint64_t part_ns = ends != 0 ? rest_ns / ends : 0;
  if (has_unseen) part_ns = std::min(part_ns, gap_ns / 2);
  if (ends == 2 ? before != after : has_unseen) {
    uncertain_ns_ = std::min(uncertain_ns_ + rest_ns, 4 * kFullSpeedNs);
  }
  const auto most_unseen_ns = kSpread * static_cast<int64_t>(std::max(gap_ns, wanted_period_ns()));
  unseen_ns_ =
      std::min(unseen_ns_ + static_cast<int64_t>(rest_ns - ends * part_ns), most_unseen_ns);

  if (before) {
    // Samples may run a little ahead of the clock. If they could not, chance would only ever take.
    const auto period_ns = static_cast<int64_t>(first_gap_ns_ + gap_ns) / 2;
    const int64_t credit_ns = std::min(2 * period_ns, static_cast<int64_t>(blocked_ns_ / 32));
    const int64_t due_ns = period_ns + std::min(unseen_ns_ / kSpread, period_ns);
    const int64_t lacking_ns = due_ns - static_cast<int64_t>(given_ns_ + asleep_ns + part_ns);
    const int64_t extra_ns =
        before->is_own ? 0 : std::max<int64_t>(0, std::min(lacking_ns, unseen_ns_ + credit_ns));
    unseen_ns_ -= extra_ns;
    const uint64_t length_ns = asleep_ns + part_ns + static_cast<uint64_t>(extra_ns);
    add(RunState::kBlocked, *before, std::min(last_->time_ns + length_ns, look.time_ns), length_ns);
    revocable_ns_ = length_ns;
  }
  given_ns_ = after ? part_ns : 0;
  first_gap_ns_ = gap_ns;
  if (after) add(RunState::kBlocked, *after, look.time_ns, part_ns);
}

// Looks took it for blocked during `woken_ns`, when it was already waiting for a core.
void OffCpuTrack::share_queued(const Look& look, uint64_t woken_ns, bool has_blocked) {
  const Look& last = *last_;
  uint64_t left_ns = saturating_sub(look.queued_ns, last.queued_ns);
  runnable_ns_ += left_ns;
  uint64_t turns = std::max<uint64_t>(saturating_sub(look.turns, last.turns), 1);
  if (last.place) {
    const bool has_hardly_run = saturating_sub(look.cpu_ns, last.cpu_ns) < kLittleCpuNs;
    uint64_t waking_ns = has_hardly_run ? left_ns : std::clamp(woken_ns, left_ns / turns, left_ns);
    left_ns -= waking_ns;
    turns = std::max<uint64_t>(turns - 1, 1);
    if (seen_ns_ == last.time_ns && !last.place->is_own) {
      waking_ns += std::exchange(unseen_waking_ns_, 0);  // It was short, like those.
    }
    add(RunState::kRunnable, {last.place->frame}, look.time_ns, waking_ns);
  }
  const uint64_t unseen =
      std::min(saturating_sub(look.blocks, last.blocks + (look.place ? 1 : 0)), turns);
  const uint64_t unseen_ns = left_ns * unseen / turns;
  unseen_waking_ns_ = std::min(unseen_waking_ns_ + unseen_ns, kMemoryNs / 4);
  uncertain_ns_ = std::min(uncertain_ns_ + unseen_ns, 4 * kFullSpeedNs);
  if (left_ns == unseen_ns) return;
  preemptions_.push_back(
      {last.time_ns, look.time_ns, left_ns - unseen_ns, last.place.has_value(), has_blocked});
}

void OffCpuTrack::add_tick(const format::Sample& tick) {
  last_tick_ = tick;
  if (last_) ticks_.push_back(tick);
}

// Ticks that come late show where the thread lost its core, unless blocks made them late.
void OffCpuTrack::share_among(std::span<const format::Sample> ticks, const Preemption& wait) {
  const uint64_t period_ns = context_.period_ns;
  const auto weight_of = [&](size_t i) {
    const uint64_t gap_ns =
        saturating_sub(ticks[i].time_ns, i > 0 ? ticks[i - 1].time_ns : wait.begin_ns);
    const uint64_t cpu_ns = ticks[i].periods * period_ns;
    return cpu_ns / 16 + 1 + (wait.has_blocked ? 0 : saturating_sub(gap_ns, cpu_ns + period_ns));
  };
  uint64_t all = 0;
  for (size_t i = 0; i < ticks.size(); ++i) all += weight_of(i);
  for (size_t i = 0; i < ticks.size(); ++i) {
    owed_ns_ += static_cast<uint64_t>(__uint128_t{wait.length_ns} * weight_of(i) /
                                      std::max<uint64_t>(all, 1));
    if (owed_ns_ < period_ns / 2) continue;  // Small shares are sampled, to keep the file small.
    const uint64_t end_ns =
        std::min(std::max(ticks[i].time_ns, wait.begin_ns + owed_ns_), wait.end_ns);
    add(RunState::kRunnable, {ticks[i].frame}, end_ns, std::exchange(owed_ns_, 0));
  }
}

// A wait without a tick of its own goes to the one before it or, just after a block, to the next.
// One that is far from any stays without a stack.
void OffCpuTrack::share_preemptions() {
  const auto first_after = [this](uint64_t time_ns) {
    return std::ranges::upper_bound(ticks_, time_ns, {}, &format::Sample::time_ns);
  };
  for (const Preemption& wait : preemptions_) {
    auto first = first_after(wait.begin_ns), past = first_after(wait.end_ns);
    if (first == past) {
      const bool takes_next =
          past != ticks_.end() && (wait.follows_block || first == ticks_.begin());
      if (takes_next) ++past;
      if (!takes_next && first != ticks_.begin()) --first;
    }
    if (wait.state == RunState::kRunnable) share_among({first, past}, wait);
    if (wait.state == RunState::kStopped && first != past) {
      add(wait.state, {first->frame}, wait.end_ns, wait.length_ns);
    }
  }
  preemptions_.clear();
  const uint64_t kept_ns =
      std::max(last_ ? last_->time_ns : 0, saturating_sub(seen_ns_, kMemoryNs / 2));
  auto kept = first_after(kept_ns);
  if (kept != ticks_.begin() && !is_blocked()) --kept;
  ticks_.erase(ticks_.begin(), kept);
}

// It joins the last piece of that state if the place is the same, and they touch or both are tiny.
void OffCpuTrack::add(RunState state, BlockedPlace place, uint64_t end_ns, uint64_t length_ns) {
  if (length_ns == 0 || place.frame == format::kCutRoot) return;
  const auto recent = std::span(pieces_).last(std::min<size_t>(pieces_.size(), 4));
  const auto last = std::find_if(recent.rbegin(), recent.rend(),
                                 [state](const Piece& piece) { return piece.state == state; });
  if (last != recent.rend() && last->frame == place.frame && last->blocker == place.blocker) {
    const bool touch = end_ns <= last->end_ns + length_ns + length_ns / 4;
    if (touch || last->length_ns + length_ns < context_.period_ns / 4) {
      last->end_ns = std::max(last->end_ns, end_ns);
      last->length_ns += length_ns;
      return;
    }
  }
  pieces_.push_back({state, place.blocker, place.frame, end_ns, length_ns});
}

uint64_t OffCpuTrack::wanted_period_ns() const {
  const uint64_t fastest_ns = std::min(context_.period_ns, kSlowPeriod);
  return std::clamp(fastest_ns * kFullSpeedNs / (uncertain_ns_ + 1), fastest_ns, kSlowPeriod);
}

bool OffCpuTrack::has_news() const {
  constexpr size_t kPiecesOfIdling = 2;  // Its sleep, and the waits for a core when it woke.
  if (!folded_.empty()) return true;
  if (!last_) return has_lost_sight_;
  return !is_blocked() || last_->place != reported_place_ || pieces_.size() > kPiecesOfIdling ||
         last_->cpu_ns - reported_cpu_ns_ >= kLittleCpuNs || was_open_ != context_.window.is_open();
}

void OffCpuTrack::settle() {
  end_samples();
  write_totals();
}

void OffCpuTrack::end_samples() {
  reported_place_.reset();
  if (is_blocked()) {
    const uint64_t asleep_ns = seen_ns_ - last_->time_ns;
    last_->time_ns = seen_ns_;
    add(RunState::kBlocked, *last_->place, seen_ns_, asleep_ns);
    blocked_ns_ += asleep_ns;
    given_ns_ += asleep_ns;
  }
  share_preemptions();
  empty_pieces(true);
}

void OffCpuTrack::fold() {
  share_preemptions();
  empty_pieces(false);
}

void OffCpuTrack::empty_pieces(bool lists) {
  std::ranges::sort(pieces_, {}, &Piece::end_ns);
  for (const Piece& piece : pieces_) {
    const uint64_t length_us = (piece.length_ns + kMicrosecond / 2) / kMicrosecond;
    if (length_us == 0) continue;
    const uint64_t end_ns = written_until_ns_ = std::max(written_until_ns_, piece.end_ns);
    const uint64_t rounded_ns = end_ns - end_ns % kMicrosecond;
    if (context_.has_room() && lists) {
      chunk_.cover(rounded_ns, end_ns);
      chunk_.records.add(
          format::OffCpuSample{end_ns, piece.state, piece.blocker, piece.frame, length_us});
      continue;
    }
    folded_since_ns_ =
        std::min({folded_since_ns_, rounded_ns, saturating_sub(end_ns, piece.length_ns)});
    format::OffCpuTotal& total = folded_[{piece.state, piece.blocker, piece.frame}];
    total = {piece.state, piece.blocker, piece.frame, total.length_us + length_us,
             total.samples + 1};
  }
  pieces_.clear();
}

void OffCpuTrack::write_totals() {
  if (folded_.empty()) return;
  chunk_.cover(std::exchange(folded_since_ns_, UINT64_MAX), written_until_ns_);
  for (const auto& [key, total] : folded_) chunk_.records.add(total);
  folded_.clear();
}

// The clocks are read at slightly different moments, which must not make the parts exceed the
// whole.
void OffCpuTrack::add_totals(format::ThreadTime& time) const {
  uint64_t left_ns = saturating_sub(time.wall_ns, time.user_ns + time.kernel_ns);
  left_ns -= time.stopped_ns = std::min(stopped_ns_, left_ns);
  left_ns -= time.runnable_ns = std::min(runnable_ns_, left_ns);
  time.blocked_ns = std::min(blocked_ns_, left_ns);
}

std::optional<format::LastStack> OffCpuTrack::last_stack(uint32_t thread) {
  const bool is_open = was_open_ = context_.window.is_open();
  has_lost_sight_ = false;
  format::LastStack stack{.thread = thread, .since_ns = since_ns_};
  const bool has_newer_tick = last_tick_ && last_tick_->time_ns > latest_place_ns_;
  // A thread that waits for the recorder, as one that a signal is ending, is shown where it was.
  const bool is_own = is_blocked() && last_->place->is_own;
  if (is_blocked() && (!is_own || (!has_newer_tick && latest_place_ns_ != 0))) {
    stack.state = RunState::kBlocked;
    stack.blocker = latest_place_.blocker;
    stack.frame = latest_place_.frame;
    if (!is_own) {
      stack.uncounted_ns = is_open ? last_->time_ns : 0;
      reported_place_ = last_->place;
      reported_cpu_ns_ = last_->cpu_ns;
    }
    return stack;
  }
  if (!last_ && !last_tick_ && latest_place_ns_ == 0) return std::nullopt;
  stack.state = is_starved_      ? RunState::kRunnable
                : has_newer_tick ? last_tick_->state
                                 : stack.state;
  stack.frame = has_newer_tick ? last_tick_->frame : latest_place_.frame;
  if (!is_open) stack.frame = format::kCutRoot;  // It has no ticks now.
  return stack;
}

}  // namespace hpcprof
