// The events of one process, as every table and export takes them. Sites are slots of its
// Definitions, and times are on its own clock. An event lasts only for the call that delivers it.
#pragma once

#include <variant>

#include "tools/report/input/process.h"

namespace hpcprof::report {

// How much of an event lies in the time that was asked for. Only a total can lie partly in it.
enum class Overlap : uint8_t { kNone, kPartial, kWhole };

inline Overlap overlap_of(Interval time, Interval span) {
  if (time.holds(span)) return Overlap::kWhole;
  return time.touches(span) ? Overlap::kPartial : Overlap::kNone;
}

// A pointer to one of several kinds of record, for what only its own domain needs to know.
template <class... Records>
struct Detail : std::variant<std::monostate, const Records*...> {
  using std::variant<std::monostate, const Records*...>::variant;

  // Null if it is of another kind.
  template <class Record>
  const Record* as() const {
    const auto* const held = std::get_if<const Record*>(this);
    return held != nullptr ? *held : nullptr;
  }
};

// A call, a range, a mark, a region, a kernel or a transfer.
struct Slice {
  Role role = Role::kOther;
  uint32_t site = 0, thread = format::kNoThread;
  uint32_t path = 0;  // A slot, for a call of communication whose stack was walked.
  Interval span;
  bool is_selected = false;  // It touches the time that was asked for.
  uint64_t selected_ns = 0;  // Its length there.
  bool is_finished = true;   // Otherwise it was open at the file's last flush, and ends there.
  bool is_flushed = true;    // A Status follows it, so the thread's clocks cover it.
  bool is_solo = false;      // A construct of OpenMP in a team of one thread.
  uint64_t index = 0;        // Numbers the calls of communication, in the order of the stream.
  Detail<format::ApiCall, format::Kernel, format::Transfer, format::OsCall, format::OpenCall>
      detail;
};

// Slices of one site that the file does not list.
struct Total {
  Role role = Role::kOther;
  uint32_t site = 0, thread = format::kNoThread;
  Interval span;  // From the first one's begin to the last one's end.
  Overlap overlap = Overlap::kNone;
  bool is_flushed = true;
  bool is_polling = false;  // A run of empty polls, with no listed call of the thread inside it.
  uint64_t calls = 0, total_ns = 0, min_ns = kUnbounded, max_ns = 0;
  uint64_t bytes_sent = 0, bytes_received = 0;
  uint64_t idle_ns = 0;       // Between those polls, in which the thread only waited.
  uint64_t estimated_ns = 0;  // Of polls that were not timed. The next listed call may be one.
  Detail<format::OsTotal> detail;
};

// The call of communication that made an operation.
struct Owner {
  uint32_t site = 0, thread = format::kNoThread;
  bool is_listed = false;  // Otherwise it has no Slice, and the next two mean nothing.
  Interval span;
  uint64_t index = 0;
  Overlap overlap = Overlap::kNone;
};

// One end of a message, a part in a collective, or a step towards either. Operations come right
// after their call's Slice, though slices of other threads may lie between.
struct Operation {
  enum class Kind : uint8_t { kSend, kPost, kReceive, kCompletion, kCollective, kAccess };

  Kind kind = Kind::kSend;
  bool is_pending = false;  // A later operation with the same id ends it.
  bool is_ending = false;   // It is that later one.
  format::Outcome outcome = format::Outcome::kDone;
  uint64_t id = 0;            // It rises in the order of posting.
  uint64_t index = 0;         // Numbers the operations, in the order of the stream.
  uint32_t communicator = 0;  // A slot.
  int32_t peer = format::kNone, tag = format::kNone;  // A collective's peer is its root.
  uint32_t site = 0;                                  // The one that its bytes count for.
  uint64_t bytes_sent = 0, bytes_received = 0;
  const Owner* call = nullptr;
  const format::Access* access = nullptr;  // For that kind.
};

// A stack, and the time that it stands for, which ends at `time_ns`. One that is off the CPU has
// been cut to the time that was asked for. A thread's samples come in the order of their times
// only among those on the CPU, and among the others. Process::coverage says which states there are.
struct Sample {
  uint32_t thread = format::kNoThread, frame = 0;
  std::optional<uint64_t> time_ns;  // None for samples that are known only as a total.
  Overlap overlap = Overlap::kNone;
  uint64_t samples = 1, periods = 0, cpu_ns = 0;  // Off the CPU, the last two are 0.
  uint64_t wall_ns = 0;                           // Its length in any state; on the CPU, `cpu_ns`.
  format::RunState state = format::RunState::kUser;
  uint32_t blocker = format::kNoBlocker;  // An id in Definitions::blockers, if it is blocked.
  Interval total_span{};                  // Without `time_ns`: the samples lie within it.

  // The time that it stands for or, for a total, the time that its samples lie within.
  Interval span() const {
    return time_ns ? Interval{saturating_sub(*time_ns, wall_ns), *time_ns} : total_span;
  }
};

// Something is missing from here on.
struct Gap {
  enum class Kind : uint8_t {
    kLostEvents,  // Chunks of any thread are damaged or absent.
    kOperations,  // The recorder stopped listing the operations of `thread`, until any Resume.
    kUnflushed,   // The last Status has passed, so one thread's events may be there without
                  // another's.
  };
  Kind kind = Kind::kLostEvents;
  uint32_t thread = format::kNoThread;
  uint64_t time_ns = 0;  // As in format::Gap; 0 if the file does not say.
};

// A record that only one domain understands, with the chunk that holds it.
struct Measurement {
  uint32_t thread = format::kNoThread;
  Overlap overlap = Overlap::kNone;  // Of the chunk, for a record that has no time of its own.
  Detail<format::Traffic, format::RegionTeam, format::TeamTotal, format::EventSample,
         format::EventTotal, format::AddressBurst, format::BlockTraffic, format::BlockChains,
         format::GpuWait, format::GpuEvent, format::ApiDelay, format::GpuEnvironment,
         format::Allocation, format::Untimed, format::ScopeTotal, format::Counter,
         format::DeviceSample, format::LineSamples, format::LoopCode, format::LoopMark,
         format::Burst, format::BurstWork, format::PathTotal, format::OwnTime,
         format::NcclOperation, format::NcclAlgorithm, format::NcclGraphRun, format::ResidentMemory,
         format::MemoryLimit, format::HeapSnapshot, format::HeapChange, format::Resume,
         format::FoldedMessages, format::FoldedCollectives>
      record;
};

class EventSink {
 public:
  struct Needs {
    RoleSet roles = {};  // Of its slices and totals.
    bool operations = false, samples = false, measurements = false;
    bool off_cpu_samples = false;  // `samples` alone brings only those on the CPU.
    bool status = false;           // The measurements that status chunks hold.
  };

  virtual ~EventSink() = default;

  virtual Needs needs() const = 0;

  virtual void add(const Slice& /*slice*/) {}
  virtual void add(const Total& /*total*/) {}
  virtual void add(const Operation& /*operation*/) {}
  virtual void add(const Sample& /*sample*/) {}
  virtual void add(const Measurement& /*measurement*/) {}
  virtual void add(const Gap& /*gap*/) {}

  // After the last event. Unfinished slices come just before it.
  virtual void finish() {}
};

}  // namespace hpcprof::report
