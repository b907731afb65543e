#include "collectors/openmp/team_thread.h"

#include "common/base/clock_pair.h"
#include "common/base/saturating.h"
#include "common/format/team_records.h"
#include "common/stacks/python/frames.h"

namespace hpcprof::openmp {
namespace {

constexpr auto kRelaxed = std::memory_order_relaxed;
constexpr uint64_t kShortestLockWaitNs = kMicrosecond;  // A lock that comes sooner was free.

[[gnu::noinline]] uint32_t define_site(Recorder& recorder, const char* name, uint64_t address,
                                       bool is_body) {
  const auto mapping = stacks::find_mapping(address);
  return recorder.site(Source::kOpenMp, name,
                       mapping ? mapping->name(address) : stacks::code_address(0, address),
                       is_body ? format::SiteKind::kOutlined : format::SiteKind::kConstruct);
}

}  // namespace

TeamThread::TeamThread(ThreadLog& owner)
    : log(owner),
      shortest_lock_wait_ticks_(ticks_in(
          kShortestLockWaitNs, [&] { return owner.now(); }, now_ns)) {}

uint32_t TeamThread::site(const char* name, Origin origin) {
  uint64_t address = reinterpret_cast<uint64_t>(origin.code);
  if (address != 0 && !origin.is_body) --address;
  return sites_.find(name, address,
                     [&] { return define_site(log.recorder, name, address, origin.is_body); });
}

Phase TeamThread::phase() const {
  const Step step = step_.load(kRelaxed);
  return step == Step::kOutside   ? Phase::kOutside
         : step >= Step::kClosing ? Phase::kWaiting
                                  : Phase::kWorking;
}

[[gnu::always_inline]] inline TeamThread::Open& TeamThread::push(Step step, uint32_t site) {
  if (top_ == &open_.back()) [[unlikely]] {
    grow_stack();
  }
  const Open& outer = *top_;
  Open& open = *++top_;
  open.start = outer.start;
  open.stem = outer.stem;
  open.body = outer.body;
  open.is_solo = outer.is_solo;
  open.is_in_team = outer.is_in_team;
  open.step = step;
  open.site = site;
  open.waited_before = waited_ticks_;
  open.begin_ticks = log.now();
  return open;
}

[[gnu::noinline]] void TeamThread::grow_stack() {
  const ErrnoKeeper keep;
  const size_t depth = open_.size();
  open_.resize(2 * depth);
  top_ = &open_[depth - 1];
}

[[gnu::always_inline]] inline void TeamThread::publish() {
  const Open& top = *top_;
  stem_.store(top.stem, std::memory_order_release);
  step_.store(top.step, kRelaxed);
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

[[gnu::always_inline]] inline void TeamThread::write(const auto& entry) {
  if (log.calls.has_room(sizeof entry)) [[likely]] {
    log.push(entry);
  } else {
    const ErrnoKeeper keep;
    log.push(entry);
  }
  log.commit();
}

// The wait for room comes after the arrival, so that it is no part of the thread's work.
[[gnu::always_inline]] inline Arrival& TeamThread::arrive(const Open& work, uint64_t barrier,
                                                          uint64_t ticks, uint64_t busy) {
  ArrivalQueue* const queue = work.queue;
  if (queue == nullptr || (!queue->has_room() && !queue->make_room())) [[unlikely]] {
    return lose_arrival(queue);
  }
  Arrival& arrival = queue->push({barrier, ticks, 0, busy});
  if (!queue->has_room()) [[unlikely]] {
    wait_for_room(*queue, work.is_opener);
  }
  return arrival;
}

// A queue stays full only if the recording thread did not answer the wait for room.
[[gnu::noinline]] Arrival& TeamThread::lose_arrival(const ArrivalQueue* queue) {
  if (queue != nullptr) log.recorder.count(LossKind::kCallsDropped);
  return lost_arrival_;
}

[[gnu::noinline]] void TeamThread::wait_for_room(ArrivalQueue& queue, bool is_opener) {
  const ErrnoKeeper keep;
  if (queue.make_room()) {
    if (is_opener && queue.is_half_full()) log.recorder.wake();
    return;
  }
  const uint64_t begin_ticks = log.now();
  log.recorder.await_drain([&] { return queue.make_room(); });
  write(StallEntry{begin_ticks, log.now()});
}

uint64_t TeamThread::busy_ticks(const Open& step, uint64_t end_ticks) const {
  return saturating_sub(end_ticks, step.begin_ticks + (waited_ticks_ - step.waited_before));
}

Team::Start& TeamThread::find_start(Origin origin) {
  if (regions_open_ == teams_.size()) [[unlikely]] {
    add_team();
  }
  Team& team = *teams_[regions_open_];
  Team::Start& start =
      team.starts[hash_slot(reinterpret_cast<uint64_t>(origin.code), Team::kStartBits)];
  if (start.code != origin.code || start.is_body != origin.is_body ||
      start.generation != stacks::unload_generation.load(kRelaxed)) [[unlikely]] {
    renew_start(start, team, origin);
  }
  return start;
}

[[gnu::noinline]] void TeamThread::add_team() {
  const ErrnoKeeper keep;
  teams_.push_back(std::make_shared<Team>());
  teams_.back()->opener_stack = log.stack;
}

[[gnu::noinline]] void TeamThread::renew_start(Team::Start& start, Team& team, Origin origin) {
  start.generation = stacks::unload_generation.load(kRelaxed);
  start.team = &team;
  start.code = origin.code;
  start.is_body = origin.is_body;
  start.work_site = site(format::kWorkName, origin);
  start.site = site("omp parallel", origin);
}

void TeamThread::prepare_team(Team& team, uint32_t most_threads,
                              std::optional<arch::CallFrame> frame) const {
  team.reserve(most_threads);
  team.threads = 0;
  team.has_unseen_tasks.store(false, kRelaxed);
  team.opening_frame = frame;
  team.python_thread = stacks::python::own_thread();
  team.stem = stem();
}

void TeamThread::begin_region(const Team::Start& start) {
  ++regions_open_;
  Open& region = push(Step::kRegion, start.site);
  region.start = &start;
  region.body = start.is_body ? start.code : nullptr;
  region.is_solo = false;
  const uint64_t ticks = region.begin_ticks;
  start.team->opened_ticks.store(ticks, kRelaxed);
  publish();
  write(RegionBeginEntry{ticks, start.site});
}

void TeamThread::close_region() {
  if (regions_open_ == 0) return;
  const uint64_t end_ticks = log.now();
  --regions_open_;
  while (!is_in(Step::kRegion)) --top_;
  const Open& region = *top_--;
  Team& team = *region.start->team;
  team.opened_ticks.store(0, kRelaxed);
  publish();
  if (region.is_solo) {
    return write(SoloRegionEntry{region.begin_ticks, end_ticks,
                                 waited_ticks_ - region.waited_before, region.site,
                                 top_->is_in_team});
  }
  write(RegionEntry{region.begin_ticks, end_ticks, team.queues, region.site, team.threads,
                    team.has_unseen_tasks.load(kRelaxed), top_->is_in_team});
}

void TeamThread::open_hidden_region() {
  push(Step::kHiddenRegion, 0).is_solo = false;
  publish();
}

void TeamThread::close_hidden_region() {
  if (is_in(Step::kHiddenRegion)) --top_;
  publish();
}

[[gnu::noinline]] void TeamThread::begin_shared_work(const Team::Start& start, uint32_t index,
                                                     uint32_t threads) {
  Team& team = *start.team;
  const bool is_worker = index != 0 && regions_open_ == 0;
  if (index == 0) team.threads = threads;
  if (is_worker) {
    top_ = open_.data();
    if (joined_.get() != &team) [[unlikely]] {
      const ErrnoKeeper keep;
      joined_ = team.shared_from_this();
    }
  }
  ArrivalQueue* const queue = team.queue_of(index);
  Open& work = push(Step::kWork, start.work_site);
  work.start = &start;
  work.body = start.is_body ? start.code : nullptr;
  work.is_solo = false;
  work.is_in_team = true;
  work.is_opener = index == 0;
  work.barriers = 0;
  work.queue = queue;
  if (is_worker) work.stem = &team;
  publish();
}

[[gnu::noinline]] void TeamThread::end_shared_work() {
  Open& work = *top_;
  const uint64_t end_ticks = log.now();
  const uint64_t busy = busy_ticks(work, end_ticks);
  const uint64_t begin_ticks = std::exchange(work.begin_ticks, end_ticks);
  work.step = Step::kClosing;
  if (work.stem == work.start->team) work.stem = nullptr;
  publish();
  work.arrival = &arrive(work, Arrival::kClosing, end_ticks, busy);
  write(ConstructEntry{begin_ticks, end_ticks, work.site, false});
}

[[gnu::flatten]] void TeamThread::begin_wait(Origin origin, Wait kind) {
  const bool is_teams_barrier = kind == Wait::kTeamBarrier && is_in(Step::kWork);
  Open& wait = push(is_teams_barrier ? Step::kBarrier : Step::kOtherWait,
                    site(kind != Wait::kTasks ? "omp barrier" : "omp taskwait", origin));
  wait.task_ticks = 0;
  publish();
  if (!is_teams_barrier) return;
  Open& work = top_[-1];
  wait.arrival = &arrive(work, work.barriers++, wait.begin_ticks, 0);
}

void TeamThread::end_wait() {
  if (is_in(Step::kTask) && top_[-1].step > Step::kClosing) [[unlikely]] {
    end_task();  // The runtime has not told us of its end.
  }
  if (!is_in(Step::kBarrier) && !is_in(Step::kOtherWait)) return;
  const uint64_t end_ticks = log.now();
  const Open& wait = *top_--;
  publish();
  if (!wait.is_solo) waited_ticks_ += saturating_sub(end_ticks, wait.begin_ticks + wait.task_ticks);
  if (wait.step != Step::kBarrier || !top_->is_opener) {
    return write(ConstructEntry{wait.begin_ticks, end_ticks, wait.site, wait.is_solo});
  }
  const Team& team = *wait.start->team;
  write(BarrierEntry{wait.begin_ticks, end_ticks, top_->barriers - 1, team.queues, wait.site,
                     team.threads});
}

[[gnu::flatten]] void TeamThread::begin_task(Origin origin, const void* task,
                                             const void* suspended) {
  // A task holds its region open. But it may be one of a later team, which we have not seen.
  if (is_in(Step::kClosing) && regions_open_ == 0) {
    const uint64_t opened_ticks = top_->start->team->opened_ticks.load(kRelaxed);
    if (opened_ticks == 0 || opened_ticks > top_->begin_ticks) top_ = open_.data();
  }
  const bool is_late_worker = is_in(Step::kClosing) && top_ == &open_[1];
  Open& open = push(Step::kTask, site("omp task", origin));
  open.body = origin.is_body ? origin.code : nullptr;
  open.task = task;
  open.suspended = suspended;
  if (is_late_worker) open.stem = open.start->team;
  publish();
}

void TeamThread::end_task() {
  if (!is_in(Step::kTask)) return;
  const uint64_t end_ticks = log.now();
  const Open& task = *top_--;
  publish();
  top_->task_ticks += saturating_sub(end_ticks, task.begin_ticks);
  if (is_in(Step::kBarrier) || is_in(Step::kClosing)) {
    Arrival& arrival = *top_->arrival;
    arrival.idle_ticks +=
        saturating_sub(task.begin_ticks, std::exchange(arrival.free_since, end_ticks));
    if (is_in(Step::kClosing)) arrival.busy_ticks += busy_ticks(task, end_ticks);
  }
  write(ConstructEntry{task.begin_ticks, end_ticks, task.site, task.is_solo});
}

[[gnu::noinline]] void TeamThread::record_lock_wait(const char* name, Origin origin,
                                                    uint64_t begin_ticks, uint64_t end_ticks) {
  waited_ticks_ += end_ticks - begin_ticks;
  write(ConstructEntry{begin_ticks, end_ticks, site(name, origin), false});
}

}  // namespace hpcprof::openmp
