// The recording thread: empties every thread's rings, keeps the window and the file's size, and
// flushes twice a second, so that any death loses less than a second.
#pragma once

#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "writer/memory_limits.h"
#include "writer/observer.h"
#include "writer/output/spooler.h"
#include "writer/recorder.h"
#include "writer/size_budget.h"
#include "writer/tracks/gpu_track.h"
#include "writer/tracks/merged_threads.h"
#include "writer/tracks/process_track.h"
#include "writer/tracks/track.h"
#include "writer/window_edges.h"

namespace hpcprof {

class Drain {
 public:
  Drain(Recorder& recorder, const format::Process& process, std::unique_ptr<Sink> sink);

  // Adds the first definitions.
  void introduce(const format::Process& process);
  // Runs until the recorder stops.
  void run();

  // The recorder's messages call these.
  void adopt(std::unique_ptr<ThreadLog> log);
  void adopt(std::unique_ptr<ProcessTrack> track) { tracks_.push_back(std::move(track)); }
  void notify(const std::string& topic, const format::Notice& notice);
  void observe(LocateBlocked* locate) { observer_.start(locate); }
  void note_first_counts(std::optional<SwitchCounts> counts) { observer_.first_counts = counts; }
  void cover_kernel(const std::string& why_not) { why_no_kernel_ = why_not; }
  void discard();
  void hold_binaries(std::function<void()> then);
  void flush_soon() { next_flush_ns_ = 0; }
  void note_end_of_start_up(uint64_t time_ns);
  void queue(GpuBatch batch) { gpu_batches_.push_back(std::move(batch)); }
  void name_thread(pid_t tid, const std::string& name);
  void set_fatal_signal(std::optional<format::FatalSignal> signal) { fatal_signal_ = signal; }
  void note_child_end(const format::ChildEnd& end);
  Definitions& definitions() { return context_.definitions; }

 private:
  struct Thread {
    Thread(std::unique_ptr<ThreadLog> thread_log, TrackContext& context)
        : log(std::move(thread_log)), track(*log, context), timer(log->first_clocks) {}

    std::unique_ptr<ThreadLog> log;
    Track track;
    ThreadTimer timer;
    bool is_watched = false;
    bool is_reported = false;               // By the status of this flush.
    bool has_run = false;                   // Since its time was last written.
    std::optional<std::string> name;        // As last written.
    std::vector<int32_t> cpus;              // Likewise.
    std::optional<std::string> given_name;  // By the program.
    bool is_in_file = false;
  };

  uint64_t expect_threads();
  uint64_t thread_wait_ns() const;
  void sleep(uint32_t wakeups, uint64_t pause_ns);
  void pass(format::State state, bool is_requested);
  void give_up();
  void read_messages();
  void drain_threads();
  void drain_gpu(const std::vector<GpuBatch>& batches);
  void choose_detail();
  Detail affordable_detail() const;
  void set_detail(Detail detail, uint64_t time_ns);
  void update_listing(format::State state);
  uint64_t sealed_bytes() const { return sent_bytes_ + unsent_.size(); }
  uint64_t committed_bytes() const;
  bool has_little_room() const { return context_.definitions.room() != Definitions::Room::kPlenty; }
  void update_window();
  void read_clocks(Thread& thread) const;
  void update_time(Thread& thread, format::State state);
  static format::ThreadTime time_of(Thread& thread);
  void retire(Thread& thread);
  bool merge(Thread& thread, const format::ThreadTime& time);
  void note_affinity();
  void note_cpus(Thread& thread);
  void note_coverage();
  void note_node();
  void note_lineage();
  void count_unseen_threads(uint64_t all_ns);

  size_t chunk_bytes() const;
  void seal(format::ChunkKind kind, format::Encoder& records);
  void seal_definitions();
  void seal_track(auto& track);
  void seal_events(Thread& thread);
  void set_name(Thread& thread, const std::string& name);
  void seal_status(format::State state, uint64_t time_ns);
  void flush(format::State state);
  void send();
  void send_batch();
  size_t send_full_chunk();  // Returns the size for the next chunk.

  Recorder& recorder_;
  TrackContext context_;
  std::optional<Spooler> spooler_;
  std::list<Thread> threads_;
  uint64_t last_start_ns_ = 0;      // Of a thread.
  bool has_thread_series_ = false;  // Two have started close together, since the last sleep.
  Observer observer_{context_};
  uint64_t slack_ns_ = 0;  // Of this thread's timers; 0 for the default.
  std::optional<std::string> why_no_kernel_;
  std::optional<format::Coverage> coverage_;  // As last written.
  GpuTrack gpu_;
  std::vector<GpuBatch> gpu_batches_;
  std::vector<std::unique_ptr<ProcessTrack>> tracks_;
  std::vector<format::ThreadTime> ended_threads_;
  std::optional<MergedThreads> merged_threads_;
  format::Affinity affinity_;            // As last written.
  std::optional<uint32_t> local_ranks_;  // Under --roofline, until the node is written.
  std::optional<format::FatalSignal> fatal_signal_;
  MemoryLimits limits_;
  WindowEdges edges_{context_.definitions};
  bool opened_at_start_ = false;  // The window.
  bool has_lineage_ = false;
  // User time that no live thread has: from before the recording, and of threads that have ended.
  uint64_t past_user_ns_ = process_user_ns();
  const uint64_t first_own_cpu_ns_ = quiet_threads_cpu_ns();

  std::optional<format::ChunkPacker> packer_;
  uint32_t sequence_ = 0;
  std::string unsent_;
  // Notices that are not yet printed: topic and line.
  std::vector<std::pair<std::string, std::string>> unsaid_;
  uint64_t sent_bytes_ = 0;
  uint64_t next_flush_ns_ = 0;

  SizeBudget budget_{recorder_.options.max_size};
  uint64_t defined_bytes_ = 0;      // Of `sealed_bytes`.
  uint64_t late_thread_bytes_ = 0;  // Of threads that began and ended while nothing was listed.
  uint64_t late_edge_bytes_ = 0;    // Of windows' edges in such times.
  // NameBudget::charged at the last reading of messages, and before the file was thinned.
  uint64_t read_names_ = 0, early_names_ = 0;
  uint64_t drained_ns_ = 0;  // When the rings were last emptied.
  uint64_t next_listing_ns_ = Window::kNever;
};

}  // namespace hpcprof
