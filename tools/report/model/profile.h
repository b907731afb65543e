// One process's events, reduced to totals: those that all domains share, and each domain's own
// results. Its size follows the number of names, not of events.
#pragma once

#include <any>
#include <map>
#include <typeindex>

#include "tools/report/model/diagnostics.h"
#include "tools/report/model/sample_totals.h"
#include "tools/report/symbols/stack_tree.h"
#include "tools/report/util/archive.h"
#include "tools/report/util/distribution.h"

namespace hpcprof::report {

struct CallTotals {
  uint64_t calls = 0, total_ns = 0, min_ns = kUnbounded, max_ns = 0;
  uint64_t bytes_sent = 0, bytes_received = 0;
  uint64_t estimated_ns = 0;  // The part of `total_ns` that is of polls which were not timed.

  [[gnu::always_inline]] void add_call(uint64_t ns) {
    add_to(calls, 1);
    add_to(total_ns, ns);
    min_ns = std::min(min_ns, ns);
    max_ns = std::max(max_ns, ns);
  }

  // Of CallTotals or a Total.
  void add(const auto& more) {
    add_to(calls, more.calls);
    add_to(total_ns, more.total_ns);
    min_ns = std::min(min_ns, more.min_ns);
    max_ns = std::max(max_ns, more.max_ns);
    add_to(bytes_sent, more.bytes_sent);
    add_to(bytes_received, more.bytes_received);
    add_to(estimated_ns, more.estimated_ns);
  }

  bool is_empty() const { return (calls | total_ns | bytes_sent | bytes_received) == 0; }

  void serialize(auto& archive) { serialize_bytes(archive, *this); }
};

// "MPI" stands for the calls whose role is communication.
struct ThreadTotals {
  SampleTotals sampled;
  uint64_t mpi_calls = 0, mpi_ns = 0;
  uint64_t unflushed_until_ns = 0;  // The end of its last event that no Status follows.
  bool mpi_is_exact = true;  // No total of its calls crosses --from or --to, or has lost its site.

  void serialize(auto& archive) { serialize_bytes(archive, *this); }
};

class Profile {
 public:
  // `run_time` is what was asked for, since the run's start. The totals are still empty.
  Profile(const Process& of, const Symbols& symbols, Interval run_time);
  explicit Profile(const Process& of) : process(&of) {}  // To be filled from another rank's.

  // Reads the events once, for the shared totals and for `sinks`. When those are finished, the
  // shared totals are complete. The slices of the roles `with_durations` fill `durations`.
  void read(const Symbols& symbols, RoleSet with_durations, std::vector<EventSink*> sinks,
            Progress& progress);

  // The result of a domain's sink. The table must have asked for it, unless that sink always runs.
  template <class Result>
  const Result& get() const {
    return std::any_cast<const Result&>(results_.at(typeid(Result)));
  }

  template <class Result>
  Result& obtain() {
    std::any& result = results_[typeid(Result)];
    return result.has_value() ? std::any_cast<Result&>(result) : result.emplace<Result>();
  }

  // Whether a total of `events` counts. One that lies only partly in `time` is noted in `unsplit`.
  bool admit(Overlap overlap, uint64_t events) {
    if (overlap == Overlap::kPartial) add_to(unsplit, events);
    return overlap == Overlap::kWhole;
  }

  bool lost_events() const;

  // `by_frame`, `no_stack` and `suspended`, by their nodes in `stacks`.
  SamplesById by_node(StackTree& stacks) const;

  bool is_mpi(const format::OpenCall& call) const {
    return definitions.roles[definitions.sites.slot_of(call.site)] == Role::kCommunication;
  }

  // Null where the process's samples were not taken.
  std::optional<uint64_t> if_sampled(uint64_t value) const;

  // Without the domains' results, which their SinkKinds send.
  void serialize(auto& archive) {
    archive(definitions, time, sites, durations, threads, open_calls, open_ranges, by_frame, nodes,
            self, no_stack, suspended, samples, complete_samples, damage, has_gap, unsplit,
            untraced_mpi, diagnostics);
  }

  const Process* process;
  Definitions definitions;
  Interval time;  // What was asked for, on the process's clock.

  // By the site's slot. Calls of communication that never ended count up to the last flush.
  std::vector<CallTotals> sites;
  IdTable<Distribution> durations{kUnbounded};  // Of listed slices.
  IdTable<ThreadTotals> threads;
  std::vector<format::OpenCall> open_calls;  // These two were not seen to end; at any time.
  std::vector<format::OpenRange> open_ranges;

  SamplesById by_frame;  // By the slot of their innermost frame.
  std::vector<StackNode> nodes;
  SamplesById self;        // By node. One of them has `no_stack`.
  SampleTotals no_stack;   // What the threads' clocks have beyond their samples.
  SampleTotals suspended;  // It is no frame's time, and has a node of its own too.
  uint64_t samples = 0, complete_samples = 0;

  Damage damage;
  bool has_gap = false;  // The recorder stopped listing some thread's operations.
  uint64_t unsplit = 0;  // Calls, operations and samples known only as totals that cross `time`.
  std::string untraced_mpi;  // Why its MPI calls are not all there, if samples show that.
  std::vector<Diagnostic> diagnostics;  // Its sinks'. diagnostics_on() adds the others.

 private:
  std::map<std::type_index, std::any> results_;
};

}  // namespace hpcprof::report
