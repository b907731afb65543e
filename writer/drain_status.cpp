// What the recording thread finds out about the process and its threads for each flush.
#include <unistd.h>

#include "common/base/saturating.h"
#include "common/format/resource_records.h"
#include "common/options/node_type.h"
#include "writer/drain.h"
#include "writer/lineage.h"
#include "writer/output/descriptors.h"
#include "writer/resources.h"

namespace hpcprof {

void Drain::read_clocks(Thread& thread) const {
  const ThreadLog& log = *thread.log;
  const ThreadClocks clocks = log.has_ended() ? log.last_clocks : ThreadClocks::read(log.tid);
  if (thread.timer.advance(clocks, context_.window.is_open())) thread.has_run = true;
}

// A thread that stays asleep costs a flush at most one reading of a clock, and nothing in the file.
void Drain::update_time(Thread& thread, format::State state) {
  OffCpuTrack& off_cpu = thread.track.off_cpu();
  const std::optional<Look>& look = off_cpu.last_look();
  thread.is_reported = thread.log->number == format::kMainThread ||
                       state != format::State::kRunning || off_cpu.has_news();
  if (thread.is_reported || !look || look->cpu_ns > thread.timer.cpu_ns()) read_clocks(thread);
  if (!look) thread.is_reported |= thread.has_run;
  if (thread.is_reported) off_cpu.settle();
  if (state != format::State::kRunning || !thread.timer.has_missed_ticks()) return;
  if (auto* sampled = thread.log->state<ThreadState>(Source::kCpu)) sampled->note_missed_ticks();
}

format::ThreadTime Drain::time_of(Thread& thread) {
  format::ThreadTime time = thread.timer.total(thread.log->number);
  thread.track.off_cpu().add_totals(time);
  return time;
}

// OpenMP runtimes and programs bind themselves at any time, so each flush looks again.
void Drain::note_affinity() {
  if (has_little_room()) return;
  format::Affinity now{allowed_cpus(getpid())};
  if (now.cpus.empty() || now.cpus == affinity_.cpus) return;
  affinity_ = std::move(now);
  definitions().add(affinity_);
}

void Drain::note_coverage() {
  if (!why_no_kernel_ && !observer_.is_on() && observer_.why_off().empty()) return;
  const std::string why_no_kernel = why_no_kernel_.value_or("no thread has had ticks");
  const format::Coverage now{why_no_kernel.empty(), observer_.is_on(), why_no_kernel,
                             observer_.why_off()};
  if (coverage_ && coverage_->kernel == now.kernel && coverage_->off_cpu == now.off_cpu) return;
  definitions().add(coverage_.emplace(now));
}

void Drain::note_cpus(Thread& thread) {
  const ThreadLog& log = *thread.log;
  if (has_little_room() || !thread.has_run || log.number == format::kMainThread) return;
  std::vector<int32_t> now = log.has_ended() ? log.last_cpus : allowed_cpus(log.tid);
  if (now.empty() || now == thread.cpus) return;
  thread.cpus = std::move(now);
  definitions().add(format::ThreadCpus{log.number, thread.cpus});
}

// This waits for the first flush, so that a process that leaves no file does not pay for it.
void Drain::note_node() {
  if (!local_ranks_) return;
  const NodeType node = this_node_type();
  definitions().add(format::Node{node.id, node.description, node.cpus, *local_ranks_});
  local_ranks_.reset();
}

// It waits for the first flush too.
void Drain::note_lineage() {
  if (!std::exchange(has_lineage_, true)) definitions().add(own_lineage());
}

// Threads that libc starts for itself, or a raw clone does, show only in the process's clock.
void Drain::count_unseen_threads(uint64_t all_ns) {
  if (!recorder_.options.traces(Source::kCpu) || Window::is_limited(recorder_.options)) return;
  uint64_t known_ns = past_user_ns_ + quiet_threads_cpu_ns() - first_own_cpu_ns_;
  for (const Thread& thread : threads_) {
    known_ns += thread.timer.ticked_user_ns() - thread.log->first_clocks.ticked_user_ns;
  }
  const uint64_t unseen_ns = saturating_sub(all_ns, known_ns);
  auto& count = recorder_.losses_[static_cast<size_t>(LossKind::kUnseenThreadsMs)];
  if (unseen_ns >= std::max(100 * kMillisecond, all_ns / 10)) count = unseen_ns / kMillisecond;
}

void Drain::seal_status(format::State state, uint64_t time_ns) {
  format::Encoder status;
  const auto unix_offset = static_cast<int64_t>(read_clock(CLOCK_REALTIME) - now_ns());
  status.add(format::Status{time_ns, unix_offset, state, recorder_.exit_code_});
  for (Thread& thread : threads_) {
    thread.track.add_open(status, time_ns);
    if (std::exchange(thread.is_reported, false)) {
      thread.is_in_file = true;
      status.add(time_of(thread));
      if (const auto last = thread.track.off_cpu().last_stack(thread.log->number))
        status.add(*last);
    }
    thread.has_run = false;
  }
  for (const auto& [id, range] : context_.started_ranges) {
    add_open_range(status, context_.window, range, time_ns);
  }
  if (const auto& progress = gpu_.progress()) status.add(*progress);
  if (const auto memory = resident_memory(time_ns)) {
    status.add(format::PeakMemory{memory->peak_kib << 10});
    status.add(*memory);
    // In a table that we share, each file that is opened could take a number from the program.
    const bool looks = state == format::State::kRunning && descriptors_are_private();
    if (const auto limit = looks ? limits_.look(*memory) : std::nullopt) status.add(*limit);
  }
  status.add(own_process_time());
  if (fatal_signal_ && state != format::State::kRunning) status.add(*fatal_signal_);
  for (const format::ThreadTime& time : ended_threads_) status.add(time);
  ended_threads_.clear();
  if (merged_threads_) status.add(merged_threads_->time());
  for (uint32_t kind = 0; kind < recorder_.losses_.size(); ++kind) {
    if (const uint64_t count = recorder_.losses_[kind]) status.add(format::Loss{kind, count});
  }
  seal(format::ChunkKind::kStatus, status);
}

}  // namespace hpcprof
