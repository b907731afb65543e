// The wall time that one process lost in the kernel, blocked, or waiting for a core, by line.
//
// Only what holds up the main thread counts. While that waits for other threads, it inherits what
// holds up those, in proportion. Time inside MPI, CUDA and OpenMP's waits is left to their tables.
#pragma once

#include "tools/report/table/finder.h"

namespace hpcprof::report {

struct Stall {
  enum class Cause : uint8_t {
    kSleep,
    kIo,
    kPoll,  // It waited for input or a timeout, on no known file.
    kChild,
    kLock,
    kIdleThreads,  // It waited for threads that did not work either.
    kFault,
    kMapping,    // A system call that gets or returns memory.
    kAllocator,  // The same, made by malloc or free.
    kSystemCall,
    kNoCore
  };

  Cause cause = Cause::kNoCore;
  FunctionId function = kUnknownCode;  // The program's.
  std::string line{};
  FunctionId callee = kUnknownCode;  // What that line calls.

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the generated body.
  auto operator<=>(const Stall&) const = default;

  void serialize(auto& archive) { archive(cause, function, line, callee); }
};

struct StallTime {
  uint64_t ns = 0;
  std::string file;  // The one that took longest, if any is known.
  uint64_t file_ns = 0;

  void add(uint64_t more_ns, const std::string& more_file, uint64_t more_file_ns) {
    add_to(ns, more_ns);
    if (more_file == file) {
      add_to(file_ns, more_file_ns);
    } else if (!more_file.empty() && (file.empty() || more_file_ns > file_ns)) {
      file = more_file;
      file_ns = more_file_ns;
    }
  }

  void serialize(auto& archive) { archive(ns, file, file_ns); }
};

struct Stalls {
  std::map<Stall, StallTime> times;
  uint64_t wall_ns = 0, working_ns = 0;  // Of the main thread, with the work that it waited for.
  uint64_t running_ns = 0;         // That work without the waits for a core that samples show.
  uint64_t behind_blocked_ns = 0;  // In which it waited for threads that were blocked themselves.
  // The longest sample in which a thread was blocked, by the program's function and line.
  std::map<std::pair<FunctionId, std::string>, Interval> longest_pauses;
  // From the first to the last sample in a fault, and in a system call, by the same.
  std::map<std::pair<FunctionId, std::string>, Interval> fault_spans, system_call_spans;

  void serialize(auto& archive) {
    archive(times, wall_ns, working_ns, running_ns, behind_blocked_ns, longest_pauses, fault_spans,
            system_call_spans);
  }
};

// One trouble's time in each process that has enough of it, and what the run could gain without it.
class LostTime {
 public:
  // `ns` is ignored if it is within the noise of a process that ran for `wall_ns`.
  void add(const Process& process, uint64_t ns, uint64_t wall_ns);

  bool is_empty() const { return by_process_.empty(); }
  void add_ranks_to(Lead& lead) const {
    for (const auto& [process, ns] : by_process_) lead.add(*process);
  }
  bool has(const Process& process) const { return by_process_.contains(&process); }
  uint64_t gain_ns(const Evidence& evidence, const Run& run) const;

  // The same for blocked time, which only the work of other ranks limits, not their own blocking.
  uint64_t blocked_gain_ns(const Evidence& evidence, const Run& run,
                           const std::map<const Process*, uint64_t>& behind_blocked_ns) const;

  // The same for processes without MPI, which cannot end before the others have done their work.
  uint64_t gain_beside(const std::map<const Process*, uint64_t>& working_ns,
                       uint64_t runtime_ns) const;

  // "rank 1 was blocked for 1.50 s", or "ranks 0-3 each spent about 1.50 s", from the two verbs.
  std::string sentence(const Run& run, std::string_view of_one, std::string_view of_many) const;

 private:
  uint64_t most_ns() const;

  // `left_of` gives the time that a rank without this trouble still needs.
  uint64_t gain_within(const Evidence& evidence, const Run& run, const auto& left_of) const;

  std::map<const Process*, uint64_t> by_process_;
  uint64_t all_ns_ = 0;
};

}  // namespace hpcprof::report
