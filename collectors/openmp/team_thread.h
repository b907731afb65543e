// What one thread does in OpenMP's teams, whichever runtime tells us.
//
// A team of one thread is solo. Nobody waits for anybody in it, so its region takes two reads of
// the clock, and has neither a part for its thread nor arrivals at barriers.
#pragma once

#include <memory>
#include <vector>

#include "collectors/api/constructs.h"
#include "collectors/openmp/team.h"

namespace hpcprof::openmp {

enum class Phase : uint8_t { kOutside, kWorking, kWaiting };

// Every thread of a team passes its barriers in the same order, which a side barrier need not be.
enum class Wait : uint8_t { kTeamBarrier, kSideBarrier, kTasks };

class TeamThread : public ThreadState {
 public:
  explicit TeamThread(ThreadLog& owner);

  // Null if the calling thread is not traced. It changes with a fork, so a call into the program
  // outdates it. Hence each end of something is ignored where it had no begin.
  static TeamThread* current() {
    TeamThread* known = existing();
    return known != nullptr ? known : adopt();
  }
  static TeamThread* existing() {
    return current_log != nullptr ? current_log->state<TeamThread>(Source::kOpenMp) : nullptr;
  }

  // `find_frame` gives the call that opens the region, if that is known.
  Team::Start& open_region(Origin origin, uint32_t most_threads, auto find_frame) {
    Team::Start& start = find_start(origin);
    if (most_threads != 1) prepare_team(*start.team, most_threads, find_frame());
    begin_region(start);
    return start;
  }
  void close_region();
  bool has_opened_region() const { return !teams_.empty(); }

  // A region that is not traced. Its barriers and its end are not those of the region around it.
  void open_hidden_region();
  void close_hidden_region();

  // The thread's part of a region, up to the closing barrier. Only the opener, whose index is 0,
  // need know the number of `threads`.
  void begin_work(const Team::Start& start, uint32_t index, uint32_t threads) {
    if (index != 0 || threads != 1) return begin_shared_work(start, index, threads);
    if (is_in(Step::kRegion)) top_->is_solo = top_->is_in_team = true;
  }
  void end_work() {
    if (is_in(Step::kWork)) end_shared_work();
  }

  void begin_wait(Origin origin, Wait kind);
  void end_wait();

  // `task` is whatever identifies it, and `suspended` the same for the task that it interrupts.
  void begin_task(Origin origin, const void* task, const void* suspended);
  void end_task();
  bool runs(const void* task) const { return is_in(Step::kTask) && top_->task == task; }
  bool would_resume(const void* task) const {
    return is_in(Step::kTask) && top_->suspended == task;
  }

  // A lock that is only tried may never be acquired. One without a name is not timed.
  void begin_lock_wait() {
    lock_ticks_ = log.now();
    step_.store(Step::kLockWait, std::memory_order_relaxed);
  }
  void end_lock_wait(const char* name, Origin origin) {
    const uint64_t begin_ticks = std::exchange(lock_ticks_, 0), end_ticks = log.now();
    step_.store(top_->step, std::memory_order_relaxed);
    if (name == nullptr || begin_ticks == 0 || end_ticks <= begin_ticks) return;
    if (end_ticks - begin_ticks >= shortest_lock_wait_ticks_) {
      return record_lock_wait(name, origin, begin_ticks, end_ticks);
    }
    if (!top_->is_solo) waited_ticks_ += end_ticks - begin_ticks;
  }

  uint32_t site(const char* name, Origin origin);

  // That of the innermost region.
  const Team::Start* start() const { return top_->start; }
  const void* body() const { return top_->body; }

  // These two are safe in a signal handler. The stem is the team in which the thread is a worker,
  // for as long as that region cannot end.
  Phase phase() const;
  const Team* stem() const { return stem_.load(std::memory_order_relaxed); }

  ThreadLog& log;
  gomp::Call gomp_call{};  // From wrap_gomp to the wrapper that it chose.
  // From wrap_gomp to OMPT. GCC gives a region's line to its function, not to the call.
  const void* gomp_body = nullptr;

 private:
  // From kClosing on, they are waits.
  enum class Step : uint8_t {
    kOutside,
    kRegion,
    kHiddenRegion,
    kWork,
    kTask,
    kClosing,
    kBarrier,
    kOtherWait,
    kLockWait
  };

  // A worker's kClosing stays until its next region, when the team may be long gone.
  struct Open {
    // These hold for the steps inside it too, unless those change them.
    const Team::Start* start = nullptr;
    const Team* stem = nullptr;
    const void* body = nullptr;
    bool is_solo = false, is_in_team = false;

    Step step = Step::kOutside;
    bool is_opener = false;  // Of work.
    uint32_t site = 0;
    uint64_t begin_ticks = 0;  // Of kClosing, the end of the work.
    uint64_t waited_before = 0;
    uint64_t task_ticks = 0;        // Of the tasks directly inside a wait.
    uint64_t barriers = 0;          // That the work has reached.
    ArrivalQueue* queue = nullptr;  // Of work.
    Arrival* arrival = nullptr;     // Of kBarrier and kClosing.
    const void *task = nullptr, *suspended = nullptr;
  };

  static TeamThread* adopt();
  bool is_in(Step step) const { return top_->step == step; }
  Open& push(Step step, uint32_t site);
  void grow_stack();
  void publish();

  Team::Start& find_start(Origin origin);
  void add_team();
  void renew_start(Team::Start& start, Team& team, Origin origin);
  void prepare_team(Team& team, uint32_t most_threads, std::optional<arch::CallFrame> frame) const;
  void begin_region(const Team::Start& start);
  void begin_shared_work(const Team::Start& start, uint32_t index, uint32_t threads);
  void end_shared_work();
  uint64_t busy_ticks(const Open& step, uint64_t end_ticks) const;

  Arrival& arrive(const Open& work, uint64_t barrier, uint64_t ticks, uint64_t busy);
  Arrival& lose_arrival(const ArrivalQueue* queue);
  void wait_for_room(ArrivalQueue& queue, bool is_opener);
  void write(const auto& entry);
  void record_lock_wait(const char* name, Origin origin, uint64_t begin_ticks, uint64_t end_ticks);

  std::vector<Open> open_ = std::vector<Open>(8);  // The first stands for no construct.
  Open* top_ = open_.data();
  std::vector<std::shared_ptr<Team>> teams_;  // By depth.
  size_t regions_open_ = 0;
  uint64_t lock_ticks_ = 0;
  const uint64_t shortest_lock_wait_ticks_;
  uint64_t waited_ticks_ = 0;  // In all waits that have ended, without the tasks that ran in them.
  std::shared_ptr<Team> joined_;  // Keeps it readable after its opener has ended.
  std::atomic<Step> step_ = Step::kOutside;
  std::atomic<const Team*> stem_ = nullptr;
  Arrival lost_arrival_{};  // For those that have no place in a queue.
  ConstructSites sites_;
};

}  // namespace hpcprof::openmp
