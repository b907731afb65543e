#include "tools/report/domains/cpu/stalls.h"

#include <fmt/format.h>

#include <memory>

#include "common/base/units.h"
#include "tools/report/input/merged_threads.h"
#include "tools/report/model/sample_labels.h"
#include "tools/report/util/humanize.h"

namespace hpcprof::report {
namespace {

class StallSink final : public DomainSink<Stalls> {
 public:
  using DomainSink::DomainSink;

  Needs needs() const override {
    const bool has_states = process_.coverage.kernel || process_.coverage.off_cpu;
    return {.samples = has_states, .off_cpu_samples = has_states};
  }

  using EventSink::add;
  void add(const Sample& sample) override {
    if (sample.overlap != Overlap::kWhole || sample.state == format::RunState::kStopped ||
        (is_idle_helper(sample, process_, definitions_) && !awaits_gpu(sample)))
      return;
    add_to(sampled_[{sample.thread, definitions_.frames.slot_of(sample.frame), sample.state,
                     definitions_.blockers.slot_of(sample.blocker)}],
           sample.wall_ns);
    if (sample.state == format::RunState::kFault || sample.state == format::RunState::kSystemCall) {
      widen(kernel_spans_, {definitions_.frames.slot_of(sample.frame), sample.state},
            {sample.time_ns.value_or(0), sample.time_ns.value_or(kUnbounded)});
    }
    if (sample.state != format::RunState::kBlocked || !sample.time_ns) return;
    keep_longer(pauses_, definitions_.frames.slot_of(sample.frame), sample.span());
  }

  void finish() override {
    if (sampled_.empty()) return;
    gpu_labels_.reset();
    SampleLabels labels(definitions_, symbols_);
    for (const auto& [frame, pause] : pauses_) {
      const SampleLabel label = labels.of(definitions_.frames.id_at(frame));
      if (label.is_in_library_wait()) continue;
      keep_longer(result_.longest_pauses, {label.caller, label.line != nullptr ? *label.line : ""},
                  pause);
    }
    for (const auto& [key, span] : kernel_spans_) {
      const SampleLabel label = labels.of(definitions_.frames.id_at(key.first));
      widen(
          key.second == format::RunState::kFault ? result_.fault_spans : result_.system_call_spans,
          {label.caller, label.line != nullptr ? *label.line : ""}, span);
    }
    std::map<uint32_t, Thread> threads;
    for (const auto& [key, ns] : sampled_) {
      const auto& [thread, frame, state, blocker] = key;
      threads[thread].add(labels.of(definitions_.frames.id_at(frame)), state,
                          definitions_.blockers.at(blocker), ns);
    }
    const Thread main = std::move(threads[format::kMainThread]);
    threads.erase(format::kMainThread);
    add_unsampled_time(threads);
    combine(main, threads);
  }

 private:
  using Cause = Stall::Cause;

  struct Thread {
    std::map<std::pair<Stall, std::string>, uint64_t> stalls;  // With the file.
    uint64_t wall_ns = 0;
    uint64_t cpu_ns = 0, runnable_ns = 0;  // These three are outside MPI's and OpenMP's waits.
    uint64_t held_ns = 0;                  // By storage or a lock, so that it had work to do.
    uint64_t joining_ns = 0, in_openmp_ns = 0, in_mpi_ns = 0;
    uint64_t unsampled_ns = 0;  // Work that only its clocks show.
    uint64_t starting_ns = 0;   // It may have waited this long for a core before its clocks began.

    uint64_t working_ns() const {
      return saturating_add(saturating_add(cpu_ns, runnable_ns), unsampled_ns);
    }
    uint64_t busy_ns() const { return saturating_add(working_ns(), held_ns); }

    void add(const SampleLabel& label, format::RunState state, const format::Blocker& blocker,
             uint64_t ns) {
      using enum format::RunState;
      add_to(wall_ns, ns);
      if (label.is_in_library_wait())
        return add_to(label.layer == SampleLabel::Layer::kOpenMp ? in_openmp_ns : in_mpi_ns, ns);
      const auto stall = [&](Cause cause) {
        if (label.caller == kUnknownCode) return;  // The loader's, before the program has begun.
        if (label.is_own) return;
        const FunctionId callee = cause == Cause::kFault ? kUnknownCode : label.callee;
        add_to(stalls[{{cause, label.caller, label.line != nullptr ? *label.line : "", callee},
                       blocker.file}],
               ns);
      };
      if (state == kRunnable) return add_to(runnable_ns, ns);
      if (state != kBlocked) add_to(cpu_ns, ns);
      if (state == kFault) stall(Cause::kFault);
      if (state == kSystemCall) stall(cause_of_system_call(label));
      if (state != kBlocked) return;
      if (label.is_stalled_by(blocker.kind)) {
        const bool is_lock = blocker.kind == format::BlockKind::kLock;
        stall(is_lock ? Cause::kLock : cause_of_pause(blocker));
        if (is_lock || is_stored_file(blocker.file)) add_to(held_ns, ns);
      } else if (blocker.kind == format::BlockKind::kLock) {
        stall(Cause::kIdleThreads);
        add_to(joining_ns, ns);
      } else if (blocker.call == "wait4" || blocker.call == "waitid") {
        stall(Cause::kChild);
      }
    }

    static Cause cause_of_pause(const format::Blocker& blocker) {
      if (blocker.kind == format::BlockKind::kSleep) return Cause::kSleep;
      const bool polls = blocker.call.find("poll") != std::string::npos ||
                         blocker.call.find("select") != std::string::npos;
      return polls && blocker.file.empty() ? Cause::kPoll : Cause::kIo;
    }

    static Cause cause_of_system_call(const SampleLabel& label) {
      if (label.allocates) return Cause::kAllocator;
      return label.maps ? Cause::kMapping : Cause::kSystemCall;
    }
  };

  template <class Key>
  static void keep_longer(std::map<Key, Interval>& pauses, const Key& key, Interval pause) {
    Interval& longest = pauses.try_emplace(key, pause).first->second;
    if (pause.length() > longest.length()) longest = pause;
  }

  template <class Key>
  static void widen(std::map<Key, Interval>& spans, const Key& key, Interval more) {
    Interval& span = spans.try_emplace(key, more).first->second;
    span = {std::min(span.begin_ns, more.begin_ns), std::max(span.end_ns, more.end_ns)};
  }

  // A thread that only launches takes next to no CPU time, but unlike CUDA's own it is at work.
  bool awaits_gpu(const Sample& sample) {
    if (!process_.gpu_tracer) return false;
    if (!gpu_labels_) gpu_labels_ = std::make_unique<SampleLabels>(definitions_, symbols_);
    const SampleLabel label = gpu_labels_->of(sample.frame);
    return label.layer == SampleLabel::Layer::kGpu && label.caller != kUnknownCode;
  }

  // Whether samples lack most of the thread's time, as they do if it is shorter than a period.
  // Clocks cover a whole life, so of a part of the run that is known only for short threads.
  bool is_unsampled(uint32_t id, const format::ThreadTime& clocks) const {
    constexpr uint64_t kShortPeriods = 4;
    const SampleTotals& sampled = profile_.threads[id].sampled;
    const bool lacks_most = is_helper_thread(process_, id)
                                ? sampled.wall_ns < clocks.wall_ns / 2
                                : sampled.ns < saturating_add(clocks.user_ns, clocks.kernel_ns) / 2;
    if (id == format::kMainThread || !process_.status || !lacks_most) return false;
    return profile_.time.holds(Interval{process_.life.begin_ns, process_.status->time_ns}) ||
           clocks.wall_ns / kShortPeriods < process_.facts.period_ns ||
           is_merged_thread(process_, id);
  }

  // A thread without samples is not idle if its clocks or its MPI calls say otherwise. It may end
  // before any check has seen why it was off the CPU, and then takes after those that were seen.
  void add_unsampled_time(std::map<uint32_t, Thread>& threads) const {
    constexpr uint64_t kTimeSliceNs = 4 * kMillisecond;
    uint64_t ready_ns = 0, seen_ns = 0;
    for (const auto& [id, clocks] : process_.thread_times) {
      if (!is_unsampled(id, clocks)) continue;
      add_to(ready_ns, clocks.runnable_ns);
      add_to(seen_ns, saturating_add(clocks.runnable_ns, clocks.blocked_ns));
    }
    for (const auto& [id, clocks] : process_.thread_times) {
      if (!is_unsampled(id, clocks)) continue;
      Thread& thread = threads[id];
      uint64_t working_ns = 0;
      for (const uint64_t ns : {clocks.user_ns, clocks.kernel_ns, clocks.runnable_ns})
        add_to(working_ns, ns);
      const uint64_t unseen_ns = saturating_sub(
          clocks.wall_ns,
          saturating_add(working_ns, saturating_add(clocks.blocked_ns, clocks.stopped_ns)));
      add_to(working_ns, scaled_by(unseen_ns, ready_ns, seen_ns));
      const uint64_t rest_ns = saturating_sub(clocks.wall_ns, thread.wall_ns);
      const uint64_t in_mpi_ns =
          std::min(rest_ns, saturating_sub(profile_.threads[id].mpi_ns, thread.in_mpi_ns));
      thread.unsampled_ns =
          std::min(rest_ns - in_mpi_ns, saturating_sub(working_ns, thread.working_ns()));
      add_to(thread.in_mpi_ns, in_mpi_ns);
      add_to(thread.wall_ns, in_mpi_ns + thread.unsampled_ns);
      if (thread.wall_ns <= clocks.wall_ns / 2) continue;
      thread.starting_ns = saturating_mul(
          is_merged_thread(process_, id) ? merged_threads(process_) : 1, kTimeSliceNs);
    }
  }

  void combine(const Thread& main, const std::map<uint32_t, Thread>& others) {
    uint64_t busiest_ns = 0, all_busy_ns = 0, active_ns = 0, unsampled_ns = 0;
    for (const auto& [id, thread] : others) {
      add_to(unsampled_ns, thread.unsampled_ns);
      busiest_ns = std::max(busiest_ns, thread.busy_ns());
      add_to(all_busy_ns, saturating_add(thread.busy_ns(), thread.in_mpi_ns));
      add_to(all_busy_ns, thread.starting_ns);
    }
    std::vector<const Thread*> workers;
    for (const auto& [id, thread] : others) {
      if (thread.busy_ns() < busiest_ns / 4) continue;
      workers.push_back(&thread);
      add_to(active_ns, saturating_sub(thread.wall_ns,
                                       saturating_add(thread.joining_ns, thread.in_openmp_ns)));
    }
    const uint64_t waiting_ns = saturating_add(main.joining_ns, main.in_openmp_ns);
    const uint64_t inherited_ns = std::min(waiting_ns, active_ns);
    for (const Thread* worker : workers) {
      take(*worker, [&](Cause cause, const std::string& /*file*/, uint64_t ns) {
        return cause == Cause::kIdleThreads ? 0 : scaled_by(ns, inherited_ns, active_ns);
      });
    }
    for (const auto& [stall, time] : result_.times) {
      if (stall.cause < Cause::kFault) add_to(result_.behind_blocked_ns, time.ns);
    }

    // A main thread may also wait for its workers by sleeping, or by reading a pipe.
    uint64_t pausing_ns = 0;
    for (const auto& [key, ns] : main.stalls) {
      if (is_pause(key.first.cause, key.second)) add_to(pausing_ns, ns);
    }
    // Short threads may work one after another, or on all CPUs at once.
    const uint64_t awake_ns = saturating_sub(main.wall_ns, pausing_ns);
    const uint64_t cpus = std::max<uint64_t>(process_.cpus.size(), 1);
    const uint64_t covered_ns =
        std::max(saturating_sub(busiest_ns, awake_ns),
                 saturating_sub(unsampled_ns, saturating_mul(awake_ns, cpus)));
    const uint64_t unexplained_ns =
        saturating_sub(main.joining_ns, std::max(all_busy_ns, active_ns));
    take(main, [&](Cause cause, const std::string& file, uint64_t ns) {
      if (is_pause(cause, file))
        return scaled_by(ns, saturating_sub(pausing_ns, covered_ns), pausing_ns);
      if (cause != Cause::kIdleThreads) return ns;
      return unexplained_ns > main.joining_ns / 2 ? scaled_by(ns, unexplained_ns, main.joining_ns)
                                                  : 0;
    });
    for (const auto& [stall, time] : result_.times) {
      if (stall.cause == Cause::kIdleThreads) add_to(result_.behind_blocked_ns, time.ns);
    }
    result_.wall_ns = main.wall_ns;
  }

  static bool is_pause(Cause cause, const std::string& file) {
    return cause == Cause::kSleep || cause == Cause::kPoll || cause == Cause::kChild ||
           (cause == Cause::kIo && !is_stored_file(file));
  }

  // `part_of` gives how much of one of the thread's times holds up the process.
  void take(const Thread& thread, const auto& part_of) {
    for (const auto& [key, own_ns] : thread.stalls) {
      const auto& [stall, file] = key;
      const uint64_t ns = part_of(stall.cause, file, own_ns);
      if (ns > 0) result_.times[stall].add(ns, file, ns);
    }
    add_to(result_.times[{}].ns, part_of(Cause::kNoCore, "", thread.runnable_ns));
    add_to(result_.working_ns, part_of(Cause::kNoCore, "", thread.working_ns()));
    add_to(result_.running_ns,
           part_of(Cause::kNoCore, "", saturating_add(thread.cpu_ns, thread.unsampled_ns)));
  }

  std::map<uint32_t, Interval> pauses_;       // The longest, by the frame's slot.
  std::unique_ptr<SampleLabels> gpu_labels_;  // Only with a GPU, since it is large.
  std::map<std::pair<uint32_t, format::RunState>, Interval> kernel_spans_;  // By the frame's slot.
  // By thread, the frame's slot, state and the blocker's slot.
  std::map<std::tuple<uint32_t, uint32_t, format::RunState, uint32_t>, uint64_t> sampled_;
};

}  // namespace

void LostTime::add(const Process& process, uint64_t ns, uint64_t wall_ns) {
  constexpr uint64_t kLeastPeriods = 10, kLeastPart = 25;
  if (ns < std::max({saturating_mul(process.facts.period_ns, kLeastPeriods), 50 * kMillisecond,
                     wall_ns / kLeastPart}))
    return;
  add_to(by_process_[&process], ns);
  add_to(all_ns_, ns);
}

uint64_t LostTime::most_ns() const {
  uint64_t most = 0;
  for (const auto& [process, ns] : by_process_) most = std::max(most, ns);
  return most;
}

// The run loses what its mean rank does, or more if it is the busiest rank's. It cannot get shorter
// than what some rank has left to do.
uint64_t LostTime::gain_within(const Evidence& evidence, const Run& run,
                               const auto& left_of) const {
  if (!evidence.has_useful_time()) return most_ns();
  const Waiting& waiting = evidence.waiting;
  uint64_t left_ns = 0;
  for (const Waiting::Rank& rank : waiting.ranks) {
    const auto lost = by_process_.find(&run.processes[rank.process]);
    left_ns =
        std::max(left_ns, lost != by_process_.end() ? saturating_sub(rank.useful_ns, lost->second)
                                                    : left_of(rank));
  }
  return std::min({most_ns(), saturating_sub(evidence.runtime_ns, left_ns),
                   std::max(all_ns_ / waiting.ranks.size(), waiting.most_useful_ns() - left_ns)});
}

uint64_t LostTime::gain_ns(const Evidence& evidence, const Run& run) const {
  return gain_within(evidence, run, [](const Waiting::Rank& rank) { return rank.useful_ns; });
}

uint64_t LostTime::blocked_gain_ns(
    const Evidence& evidence, const Run& run,
    const std::map<const Process*, uint64_t>& behind_blocked_ns) const {
  return gain_within(evidence, run, [&](const Waiting::Rank& rank) {
    const auto behind = behind_blocked_ns.find(&run.processes[rank.process]);
    return saturating_sub(saturating_sub(rank.useful_ns, rank.stalled_ns),
                          behind != behind_blocked_ns.end() ? behind->second : 0);
  });
}

uint64_t LostTime::gain_beside(const std::map<const Process*, uint64_t>& working_ns,
                               uint64_t runtime_ns) const {
  uint64_t others_ns = 0;
  for (const auto& [process, ns] : working_ns) {
    if (!by_process_.contains(process)) others_ns = std::max(others_ns, ns);
  }
  return std::min(most_ns(), saturating_sub(runtime_ns, others_ns));
}

std::string LostTime::sentence(const Run& run, std::string_view of_one,
                               std::string_view of_many) const {
  std::vector<int32_t> numbers;
  for (const auto& [process, ns] : by_process_) {
    numbers.push_back(process->rank().value_or(static_cast<int32_t>(process->facts.pid)));
  }
  const std::string who = run.processes.size() == 1 && run.ranks == 0
                              ? "the program"
                              : numbered(run.ranks > 0 ? "rank" : "pid", numbers);
  return fmt::format("{} {} {}", who, numbers.size() == 1 ? of_one : of_many,
                     time_text(all_ns_ / numbers.size()));
}

extern const SinkKind kStallSink = sink_kind<StallSink>();

}  // namespace hpcprof::report
