// One process's recording, as the program's threads see it.
//
//   program threads --rings--> recording thread --chunks--> disk thread --> file
//                              (writer/drain.h)             (writer/output/spooler.h)
//
// The recording thread never waits for a program thread, so a process can end from a signal
// handler, whatever it interrupted. It never waits for the disk either, so a full ring soon drains.
#pragma once

#include <pthread.h>

#include <array>
#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "common/base/losses.h"
#include "common/base/system.h"
#include "common/format/definition_records.h"
#include "common/format/life_records.h"
#include "common/format/status_records.h"
#include "common/options/options.h"
#include "writer/buffers/gpu_batch.h"
#include "writer/buffers/thread_log.h"
#include "writer/definitions.h"
#include "writer/name_budget.h"
#include "writer/observer.h"
#include "writer/output/sink.h"
#include "writer/size_budget.h"

namespace hpcprof {

class Drain;
class ProcessTrack;

class Recorder {
 public:
  // A process that ends sooner, with no traced call, leaves no file.
  static constexpr uint64_t kShortestLife = 100 * kMillisecond;
  // The longest that a program thread waits for us.
  static constexpr uint64_t kPatience = 10 * kSecond;

  // The times in `process`, and the fields that follow from `settings`, are filled in here.
  Recorder(Options settings, format::Process process, std::unique_ptr<Sink> sink,
           CreateThread create_thread, TickSource ticks = TickSource::best());
  Recorder(const Recorder&) = delete;
  ~Recorder();

  // Starts the recording thread, and returns an error number. Most processes end within a few
  // milliseconds, so the thread rests until the first tick is nearly due, or until it is woken. It
  // then lets `describe` add to the process's record.
  using Describe = void(format::Process& process);
  int start(Describe* describe = nullptr);

  // Ends our threads, after `finish`. False if the disk thread is stuck, and they run on.
  bool stop();

  // Makes the calling thread's log, lets `prepare` add to it, and hands it to the recording thread.
  ThreadLog* attach(void (*prepare)(ThreadLog&));

  template <class Record>
  void define(Record record) {
    post_definition([held = std::move(record)](Definitions& to) { to.add(held); });
  }

  // The same for a record whose `scope` is to stand for these open ranges' sites.
  template <class Record>
  void define_in_scope(std::vector<uint64_t> ranges, Record record) {
    post_definition([sites = std::move(ranges), record](Definitions& to) mutable {
      record.scope = to.intern_scope(sites);
      to.add(record);
    });
  }

  // The number for a traced function called from `caller`. `name` must be a literal.
  uint32_t site(Source source, const char* name, stacks::CodeAddress caller,
                format::SiteKind kind = format::SiteKind::kCall, format::BufferPlace buffers = {});

  // Like the above, but returns a new number on every call, which makes it safe in a signal
  // handler.
  uint32_t new_site(Source source, const char* name, stacks::CodeAddress caller,
                    format::SiteKind kind = format::SiteKind::kCall,
                    format::BufferPlace buffers = {});

  // The number for what the program names: a range, a kernel. Past 100,000 of them, 16 MiB or
  // `name_budget`, the name is "[other]", and `merged` is set. It takes a lock, so a hot path keeps
  // a cache.
  struct NamedSite {
    uint32_t id;
    bool merged;  // Count each use as LossKind::kNamesMerged.
  };
  NamedSite named_site(Source source, format::SiteKind kind, std::string_view name,
                       std::string_view domain = {});

  // For names that are not sites.
  NameBudget& name_budget() { return name_budget_; }

  // May be called on any thread.
  void submit(GpuBatch batch);
  // For a few records, which can wait for the next pass.
  void submit_without_waking(GpuBatch batch);

  // The name that the program gives a thread through NVTX.
  void name_thread(pid_t tid, std::string name);

  // Has the recording thread sample the threads that do not run. Before the first `attach`.
  void observe(LocateBlocked* locate);

  // Has the recording thread run a collector's own track.
  void add_track(std::unique_ptr<ProcessTrack> track);

  // Says that ticks cover time in the kernel, or why they do not.
  void cover_kernel(std::string why_not);

  // Puts the notice in the file, and on standard error once a job for each topic.
  void notify(std::string topic, format::Notice notice);

  // Lets stacks and sites show the frames of a Python that is loaded by now, or says why they
  // cannot. It takes the loader's lock.
  void look_for_python();

  // Makes sure that the process leaves a file, however short its life. Safe in a signal handler.
  void keep_file();

  // Brings the next flush forward to now, and does not wait for it.
  void flush_soon();

  // The short sleeps so far were a library's start-up, so frequent looks need not go on for them.
  // The recording thread learns of it in its next pass.
  void note_end_of_start_up();

  // Waits for a whole pass of the recording thread, which also watches new threads.
  void catch_up() { request(handled_); }

  // A library may be unloaded and then deleted. Waits until the names thread has opened the files
  // of the modules that have been used since the last call.
  void hold_binaries();

  // Opens or closes the window of --capture-range. The change has taken effect on return.
  void set_capture(bool on);

  // Removes the file and writes no more: --ranks leaves this process out.
  void discard();

  // Called on the copy that a forked child inherits. Its threads are gone, so nothing may wait for
  // it again.
  void abandon() { stopping_ = true; }

  // The calls below are safe in a signal handler.

  // Writes all that is pending and how the process ends. Waits for at most kPatience.
  void finish(format::State state, int exit_code);
  // Undoes `finish` when the exec or the abort has failed, and the process goes on.
  void resume();
  // Before `finish`. `signal.frame` is filled in here. A crash gives even a short process a file.
  void note_fatal_signal(format::FatalSignal signal, std::span<const stacks::CodeAddress> frames,
                         bool is_complete);
  void note_child_end(format::ChildEnd end);

  void count(LossKind kind, uint64_t times = 1) { losses_[static_cast<size_t>(kind)] += times; }
  bool is_window_open() const { return window_open_.load(std::memory_order_relaxed); }
  void wake();

  // How many times as long the process has taken lately, by waiting for cores. At least 1.
  double slowdown() const { return slowdown_.load(std::memory_order_relaxed); }

  // Wakes the recording thread until `done` holds. False if patience runs out first.
  template <class Condition>
  bool await_drain(Condition done) {
    return await(passes_, done);
  }

  const Options options;

  // Tells where an address lies. A GPU collector sets it once the program has begun to use a GPU.
  using PlaceOf = format::BufferPlace(const void* address);
  std::atomic<PlaceOf*> place_of = nullptr;

 private:
  friend class Drain;

  // Work for the recording thread, newest first.
  struct Message {
    std::function<void(Drain&)> action;
    Message* next;
  };
  enum class Fate { kUndecided, kKept, kTooShort };

  void run();
  void post(std::function<void(Drain&)> action);
  void post_definition(std::function<void(Definitions&)> add);
  bool request(const std::atomic<uint32_t>& answered);

  template <class Condition>
  bool await(const std::atomic<uint32_t>& progress, Condition done,
             uint64_t patience_ns = kPatience) {
    const uint64_t deadline = now_ns() + patience_ns;
    for (uint32_t seen = progress; !done(); seen = progress) {
      if (stopping_ || now_ns() >= deadline) return false;
      wake();
      futex_wait(progress, seen, kPatience / 100);
    }
    return true;
  }

  const TickSource ticks_;
  const uint64_t start_ns_ = now_ns();
  const CreateThread create_thread_;
  format::Process process_;
  Describe* describe_ = nullptr;
  std::unique_ptr<Drain> drain_;
  pthread_t thread_{};
  bool started_ = false;

  std::atomic<Message*> inbox_ = nullptr;
  std::atomic<uint32_t> wakeups_ = 0, passes_ = 0;
  // Each request takes a ticket number. The recording thread publishes the newest ticket that it
  // has acted on, and the disk thread the newest whose data it has written.
  std::atomic<uint32_t> tickets_ = 0, handled_ = 0, written_ = 0;
  std::atomic<uint32_t> overdue_ticket_ = 0;
  std::atomic<format::State> state_ = format::State::kRunning;
  std::atomic<int> exit_code_ = 0;
  std::atomic<Fate> fate_ = Fate::kUndecided;
  std::atomic<bool> capture_requested_ = false, window_open_ = false, stopping_ = false;
  std::atomic<bool> is_resting_ = true;
  std::atomic<uint32_t> thread_count_ = 0;
  std::atomic<bool> expects_threads_ = false;  // The recording thread will soon look for new ones.
  std::atomic<float> slowdown_ = 1;
  std::atomic<uint32_t> held_module_ = 0, awaited_module_ = 0;  // The last ids.
  std::array<std::atomic<uint64_t>, std::size(kLosses)> losses_{};

  std::mutex sites_mutex_;  // Among program threads only.
  std::map<std::tuple<const char*, stacks::CodeAddress, format::BufferPlace>, uint32_t> sites_;
  std::unordered_map<std::string, uint32_t> named_sites_;
  size_t name_bytes_ = 0;
  std::atomic<uint32_t> last_site_ = 0;
  NameBudget name_budget_{SizeBudget(options.max_size).room_for_names(0)};
};

}  // namespace hpcprof
