#include "writer/observer.h"

#include <algorithm>

#include "common/base/arch/system_call.h"
#include "common/base/hash.h"

namespace hpcprof {
namespace {

constexpr uint64_t kSlowPeriod = OffCpuTrack::kSlowPeriod;

// A thread that is looked at more seldom than this waits for its turn, and not for a flush.
constexpr uint64_t kSeldomPeriod = 800 * kMillisecond;

// A thread is restless, and dear to look at, once so many looks have found that it had run. It is
// calm again when it has slept for so long.
constexpr uint64_t kRestlessLooks = 4, kCalmingNs = 400 * kMillisecond;

// A thread that has been off the CPU for less than this since it was last read counts as busy.
constexpr uint64_t kBusyDeficitNs = kMillisecond;

// Timers are not this late, so the whole process was suspended.
constexpr uint64_t kShortestSuspensionNs = 100 * kMillisecond;

std::optional<QueueTime> own_queue_time() {
  TaskFiles files(arch::thread_id());
  const std::optional<QueueTime> time = files.queue_time();
  files.close();
  return time;
}

}  // namespace

void Observer::start(LocateBlocked* locate) {
  locate_ = locate;
  check_files();
  own_queued_ns_ = own_queue_time().value_or(QueueTime{}).queued_ns;
}

void Observer::check_files() {
  for (Subject& subject : subjects_) subject.files.close();
  why_off_ = why_task_files_fail();
  if (why_off_.empty()) return;
  locate_ = nullptr;
  for (const Subject& subject : subjects_) {
    if (context_.window.is_open()) subject.track->settle();
    subject.track->lose_sight();
  }
}

// A new thread's counts start at 0, so one that ends soon need not be read at all.
void Observer::adopt(const ThreadLog& log, OffCpuTrack& track) {
  if (!is_on()) return;
  const ThreadClocks& first = log.first_clocks;
  Subject& subject =
      subjects_.emplace_back(Subject{0, 0, &log, &track, TaskFiles(log.tid), first.cpu_ns});
  const bool is_new = log.number != format::kMainThread && first.cpu_ns < kMillisecond;
  if (is_new && context_.window.holds(first.wall_ns)) {
    track.restart(
        {.time_ns = first.wall_ns, .cpu_ns = first.cpu_ns, .suspended_ns = suspended_ns_});
  } else if (context_.window.is_open()) {
    if (log.number == format::kMainThread && first_counts && context_.window.holds(first.wall_ns)) {
      const auto [queue, blocks] = *first_counts;
      track.restart({first.wall_ns, first.cpu_ns, queue.queued_ns, queue.turns, blocks});
    }
    look_at(subject, true);
  }
  const uint64_t now = now_ns(), period_ns = subject.period_ns = period_of(subject, now);
  subject.due_ns = now + period_ns / 2;
  if (next_ns_ == 0 || now + period_ns < next_ns_) {
    next_ns_ = now + period_ns;
    wanted_ns_ = period_ns;
  }
}

void Observer::retire(const ThreadLog& log) {
  const auto subject = std::ranges::find(subjects_, &log, &Subject::log);
  if (subject == subjects_.end()) return;
  look_at(*subject, true);
  subject->files.close();
  *subject = subjects_.back();
  subjects_.pop_back();
}

// Looks that only confirm may wait for any other timer, which spares a busy core an interrupt.
// Those that sample keep to their random times, however seldom the budget lets them come. Otherwise
// they would fall in step with the kernel's tick, or come just as the program's own sleeps end.
Observer::Appointment Observer::next() const {
  if (!is_on() || !context_.window.is_open() || subjects_.empty()) return {Window::kNever, 0};
  return {std::max(next_ns_, affordable_ns_), wanted_ns_ >= kSlowPeriod ? kSlowPeriod / 5 : 0};
}

void Observer::note_waking(uint64_t planned_ns) {
  const uint64_t now = now_ns();
  if (!is_on() || now < planned_ns + kShortestSuspensionNs) return;
  const auto own = own_queue_time();
  if (!own) return;
  const uint64_t late_ns = now - planned_ns;
  const uint64_t queued_ns = own->queued_ns - std::exchange(own_queued_ns_, own->queued_ns);
  if (late_ns >= queued_ns + kShortestSuspensionNs / 2) suspended_ns_ += late_ns - queued_ns;
}

uint64_t Observer::take_cost_ns() {
  const uint64_t cpu_ns = read_clock(CLOCK_THREAD_CPUTIME_ID);
  return cpu_ns - std::exchange(own_cpu_ns_, cpu_ns);
}

void Observer::note_pass() {
  if (is_on()) take_cost_ns();
}

void Observer::plan(Subject& subject, uint64_t now) const {
  subject.period_ns = period_of(subject, now);
  subject.due_ns = now + subject.period_ns * 5 / 8;
}

// Threads that move in step are all in one place at one moment, so a round that looked at them
// together would be worth one sample. Where the budget makes rounds scarce, a round therefore
// pauses before each further restless thread, and is spread over its whole period.
void Observer::look_if_due() {
  const uint64_t now = now_ns();
  if (now < next().time_ns) return;
  const size_t first = turn_ = turn_ < subjects_.size() ? turn_ : 0;
  for (bool has_sampled = false; turn_ < subjects_.size(); ++turn_) {
    Subject& subject = subjects_[turn_];
    if (subject.due_ns > now) continue;
    if (is_spread(subject) && std::exchange(has_sampled, true)) break;
    look_at(subject, false);
    plan(subject, now);
  }
  const auto part_of = [&, part = turn_ - first](uint64_t ns) {
    return ns * part / subjects_.size();
  };
  round_cost_ns_ += take_cost_ns();
  if (turn_ == subjects_.size()) {
    turn_ = 0;
    budget_.charge_round(now, std::exchange(round_cost_ns_, 0));
    wanted_ns_ = kSlowPeriod;
    for (const Subject& subject : subjects_) wanted_ns_ = std::min(wanted_ns_, subject.period_ns);
  }
  const uint64_t least_ns = budget_.period_ns(), gap_ns = part_of(std::max(wanted_ns_, least_ns));
  next_ns_ = now + gap_ns * 3 / 4 + hash_combine(now, ++wakings_) % (gap_ns / 2 + 1);
  affordable_ns_ = now + part_of(least_ns) * 3 / 4;
}

bool Observer::is_spread(const Subject& subject) const {
  return subject.runs_seen >= kRestlessLooks && subject.period_ns < kSlowPeriod &&
         budget_.period_ns() > wanted_ns_;
}

// The files are opened afresh, which shows whether the kernel still allows that.
void Observer::look_for_flush(bool is_final, std::optional<uint32_t> dying_thread) {
  if (!is_on()) return;
  take_cost_ns();
  dying_thread_ = dying_thread;
  const uint64_t now = now_ns(), least_ns = budget_.period_ns();
  for (Subject& subject : subjects_) {
    subject.files.close();
    const OffCpuTrack& track = *subject.track;
    const bool awaits_turn = subject.period_ns > kSeldomPeriod && now < subject.due_ns;
    const bool is_too_dear = least_ns > kSeldomPeriod && subject.runs_seen >= kRestlessLooks;
    const bool is_seldom =
        is_spread(subject) || ((awaits_turn || is_too_dear) && !track.has_news());
    const bool may_wait = !is_final && subject.log->number != format::kMainThread &&
                          context_.window.is_open() && track.seems_asleep();
    if (is_seldom && may_wait) continue;
    look_at(subject, false);
    if (subject.period_ns > kSlowPeriod) plan(subject, now);
  }
  dying_thread_.reset();
  own_queued_ns_ = own_queue_time().value_or(QueueTime{}).queued_ns;
  budget_.charge(now, take_cost_ns());
}

void Observer::look_at_all() {
  for (Subject& subject : subjects_) look_at(subject, true);
  if (is_on()) own_queued_ns_ = own_queue_time().value_or(QueueTime{}).queued_ns;
}

void Observer::note_cpu(Subject& subject, uint64_t cpu_ns) {
  if (cpu_ns <= subject.cpu_ns) return;
  ++subject.runs_seen;
  budget_.note_use(cpu_ns - std::exchange(subject.cpu_ns, cpu_ns), 0);
}

uint64_t Observer::period_of(const Subject& subject, uint64_t now) const {
  const OffCpuTrack& track = *subject.track;
  const uint64_t wanted_ns = track.wanted_period_ns();
  if (subject.log->number == format::kMainThread) return wanted_ns;
  // Among hundreds of threads, those that have long been asleep take turns.
  if (const auto& last = track.last_look(); last && last->place && wanted_ns == kSlowPeriod) {
    const uint64_t asleep_ns = now - std::min(now, track.since_ns());
    if (asleep_ns > kSlowPeriod) {
      return std::max(kSlowPeriod, std::min(asleep_ns, subjects_.size() * kMillisecond));
    }
  }
  // A thread may end at any time, and its files go with it.
  const uint64_t age_ns = now - std::min(now, subject.log->first_clocks.wall_ns);
  return std::min(wanted_ns, std::max(age_ns / 2, context_.period_ns));
}

void Observer::look_at(Subject& subject, bool reads_everything) {
  if (!is_on()) return;
  const ThreadLog& log = *subject.log;
  OffCpuTrack& track = *subject.track;
  const std::optional<Look>& last = track.last_look();
  const bool counts = last && context_.window.is_open();
  if (log.has_ended()) {
    if (!counts) return;
    note_cpu(subject, log.last_clocks.cpu_ns);
    Look end = *last;
    end.time_ns = std::max(log.last_clocks.wall_ns, track.seen_ns());
    end.cpu_ns = log.last_clocks.cpu_ns;
    end.suspended_ns = suspended_ns_;
    end.place.reset();
    track.advance(end);
    track.settle();
    return track.lose_sight();
  }
  const Look look{.time_ns = now_ns(),
                  .cpu_ns = read_clock(cpu_clock_of(log.tid)),
                  .suspended_ns = suspended_ns_};
  if (look.cpu_ns == 0) return track.lose_sight();  // It has left by a raw system call.
  note_cpu(subject, look.cpu_ns);
  if (last && last->place && look.cpu_ns == last->cpu_ns) {
    if (look.time_ns - last->time_ns > kCalmingNs) subject.runs_seen = 0;
    if (counts) return track.stay(look.time_ns, false);
    Look same = *last;
    same.time_ns = look.time_ns;
    return track.restart(same);
  }
  if (counts && !reads_everything && !last->place && track.wanted_period_ns() == kSlowPeriod &&
      look.time_ns - last->time_ns < look.cpu_ns - last->cpu_ns + kBusyDeficitNs) {
    return track.stay(look.time_ns, true);
  }
  const std::optional<Look> whole = read_look(subject, look);
  if (!whole) return counts ? void() : track.lose_sight();
  if (!counts) return track.restart(*whole);
  // A thread that is waiting for a core has not been charged for that yet.
  const bool is_starved = !whole->place && whole->cpu_ns == last->cpu_ns;
  if (is_starved) return track.stay(look.time_ns, false);
  budget_.note_use(0, whole->queued_ns - std::min(whole->queued_ns, last->queued_ns));
  track.advance(*whole);
}

std::optional<Look> Observer::read_look(Subject& subject, Look look) {
  const ThreadLog& log = *subject.log;
  const auto entry = subject.files.kernel_entry();
  const auto queue = subject.files.queue_time();
  const auto blocks = subject.files.block_count();
  if (!entry || !queue || !blocks) return check_files(), std::nullopt;
  look.queued_ns = queue->queued_ns;
  look.turns = queue->turns;
  look.blocks = *blocks;
  if (log.number == dying_thread_) {
    look.place = BlockedPlace{.is_own = true};
    return look;
  }
  if (!entry->is_blocked) return look;
  const auto is_still_there = [&] { return read_clock(cpu_clock_of(log.tid)) == look.cpu_ns; };
  look.place =
      locate_(log, *entry, is_still_there, subject.track->latest_place(), context_.definitions);
  return look.place || !is_still_there() ? std::optional(look) : std::nullopt;
}

}  // namespace hpcprof
