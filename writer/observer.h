// Looks at the program's threads from the recording thread, to learn where they are when they do
// not run. No signal goes to them, since that would end a poll or a sleep with EINTR.
//
// A look costs one reading of a clock if the thread has been asleep or busy since the last one.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "writer/buffers/thread_log.h"
#include "writer/look_budget.h"
#include "writer/task_files.h"
#include "writer/tracks/off_cpu_track.h"

namespace hpcprof {

// The stack and the blocker of a thread that is blocked at `entry`. `is_still_there` must hold
// after all of it has been read; otherwise, and if it cannot be read now, there is no result.
using LocateBlocked = std::optional<BlockedPlace>(const ThreadLog& log, const KernelEntry& entry,
                                                  const std::function<bool()>& is_still_there,
                                                  const BlockedPlace& latest,
                                                  Definitions& definitions);

class Observer {
 public:
  explicit Observer(TrackContext& context) : context_(context) {}

  void start(LocateBlocked* locate);
  bool is_on() const { return locate_ != nullptr; }
  const std::string& why_off() const { return why_off_; }  // Empty until it has been started.

  void adopt(const ThreadLog& log, OffCpuTrack& track);
  // Takes the last look at a thread that has ended.
  void retire(const ThreadLog& log);

  // When the next looks are due, and by how much they may be late.
  struct Appointment {
    uint64_t time_ns, slack_ns;
  };
  Appointment next() const;

  // The recording thread has ended a pass. Its time from now on is the looks' cost.
  void note_pass();
  // It has slept, and had meant to wake by `planned_ns`.
  void note_waking(uint64_t planned_ns);

  void look_if_due();
  // Unless it is the final one, it leaves out the idle threads that are looked at more seldom.
  //
  // A `dying_thread` is in our handler of a fatal signal. It may have lost its core to this thread
  // before it could wait for the flush, so it is taken to wait whatever the kernel says.
  void look_for_flush(bool is_final, std::optional<uint32_t> dying_thread);
  // Just before the window opens or closes.
  void look_at_all();

  double slowdown() const { return budget_.slowdown(); }

  std::optional<SwitchCounts> first_counts;  // Of the main thread, when its log was made.

 private:
  struct Subject {
    uint64_t due_ns, period_ns;
    const ThreadLog* log;
    OffCpuTrack* track;
    TaskFiles files;
    uint64_t cpu_ns;         // At the last look.
    uint64_t runs_seen = 0;  // By looks, since its last long sleep.
  };

  void look_at(Subject& subject, bool reads_everything);
  std::optional<Look> read_look(Subject& subject, Look look);
  bool is_spread(const Subject& subject) const;
  void plan(Subject& subject, uint64_t now) const;
  void note_cpu(Subject& subject, uint64_t cpu_ns);
  uint64_t take_cost_ns();
  uint64_t period_of(const Subject& subject, uint64_t now) const;
  void check_files();

  TrackContext& context_;
  LocateBlocked* locate_ = nullptr;
  std::string why_off_;
  std::vector<Subject> subjects_;

  std::optional<uint32_t> dying_thread_;  // During a flush.

  uint64_t next_ns_ = 0;
  uint64_t wanted_ns_ = OffCpuTrack::kSlowPeriod;  // The period of rounds, but for the budget.
  size_t turn_ = 0;                                // The subject with which the round goes on.
  uint64_t round_cost_ns_ = 0;                     // Up to that one.
  uint64_t own_queued_ns_ = 0, suspended_ns_ = 0;
  LookBudget budget_;
  uint64_t affordable_ns_ = 0;  // A new thread brings the next round no further forward than this.
  uint64_t own_cpu_ns_ = 0, wakings_ = 0;
};

}  // namespace hpcprof
