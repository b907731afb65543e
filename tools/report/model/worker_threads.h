// Which threads of a process use the GPU on behalf of another. Each kind rests on a fact about the
// two threads. That one ran while the other was in some range, or was blocked, is none.
#pragma once

#include <map>

#include "tools/report/input/stack_fold.h"
#include "tools/report/model/events.h"
#include "tools/report/symbols/symbols.h"

namespace hpcprof::report {

constexpr std::string_view kParallelRegionName = "omp parallel";

struct WorkerThread {
  enum class Kind : uint8_t {
    kEngine,  // It runs PyTorch's backward passes, and the owner waits in each.
    kTeam,    // It works in the owner's parallel regions.
    kChild,   // The owner started it.
  };

  Kind kind = Kind::kChild;
  uint32_t owner = format::kNoThread;  // kNoThread if it is not known.
  Interval life{0, 0};      // From its start, if that is known, to the end of its last CUDA call.
  bool is_joined = false;   // The owner was waiting for a thread's end at that time.
  uint64_t joining_ns = 0;  // Since when.

  void serialize(auto& archive) { archive(kind, owner, life, is_joined, joining_ns); }
};

// Each thread but the first that launched GPU work, by its id.
using WorkerThreads = std::map<uint32_t, WorkerThread>;

class WorkerFinder final : public EventSink {
 public:
  WorkerFinder(const Process& process, const Definitions& definitions, const Symbols& symbols);

  Needs needs() const override;
  void add(const Slice& slice) override;
  void add(const Sample& sample) override;

  WorkerThreads workers() const;

 private:
  enum Sign : uint8_t { kRunsEngine = 1, kCallsEngine = 2, kJoins = 4 };

  struct Thread {
    uint8_t signs = 0;  // Of all its stacks.
    bool launches = false, is_in_team = false, opens_regions = false;
    bool was_last_seen_joining = false;
    uint64_t last_call_end_ns = 0;
    std::vector<Interval> joins;
  };

  uint8_t signs_of(uint32_t frame);
  bool is_engine(uint32_t id) const;
  uint32_t caller_of_engine() const;

  const Process& process_;
  const Definitions& definitions_;
  const Symbols& symbols_;
  std::vector<bool> launches_;  // By the site's slot.
  StackFold<uint8_t> signs_;    // Of a frame and its callers.
  IdTable<Thread> threads_;
};

}  // namespace hpcprof::report
