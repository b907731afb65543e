// Consecutive calls of communication of one thread, with their operations. A loop makes the same
// few calls again and again, so a batch describes each of those once, as a pattern, and has only
// the times of each call. The calls are listed, finished, flushed and wholly selected, and have no
// path.
#pragma once

#include <span>
#include <vector>

#include "tools/report/model/events.h"

namespace hpcprof::report {

struct CallBatch {
  struct Pattern {
    uint32_t site = 0;
    uint32_t calls = 0;                            // How many of the batch have it.
    uint32_t first_operation = 0, operations = 0;  // In the batch's `operations`.
  };

  struct Call {
    Interval span;
    uint64_t base_id = 0;  // Its pattern's ids count from this one.
    uint32_t pattern = 0;
    uint32_t operations_before = 0;  // In the batch.
  };

  std::span<const Operation> operations_of(const Pattern& pattern) const {
    return {operations.data() + pattern.first_operation, pattern.operations};
  }

  uint64_t index_of(const Call& call) const {
    return first_index + static_cast<uint64_t>(&call - calls.data());
  }

  // These three give the events that a call stands for.
  Slice slice_of(const Call& call) const {
    return {.role = Role::kCommunication,
            .site = patterns[call.pattern].site,
            .thread = thread,
            .span = call.span,
            .is_selected = true,
            .selected_ns = call.span.length(),
            .index = index_of(call)};
  }

  Owner owner_of(const Call& call) const {
    return {patterns[call.pattern].site, thread, true, call.span, index_of(call), Overlap::kWhole};
  }

  void for_each_operation(const Call& call, auto take) const {
    const Owner owner = owner_of(call);
    uint64_t index = first_operation_index + call.operations_before;
    for (Operation operation : operations_of(patterns[call.pattern])) {
      operation.id += call.base_id;
      operation.index = index++;
      operation.call = &owner;
      take(operation);
    }
  }

  uint32_t thread = format::kNoThread;
  uint64_t first_index = 0, first_operation_index = 0;
  std::span<const Call> calls;
  std::vector<Pattern> patterns;
  std::vector<Operation> operations;  // They have no call and no index.
};

// An EventSink that is also one of these gets a batch in place of the slices and operations in it.
// The last call's operations may go on after the batch.
class CallBatchSink {
 public:
  virtual void add(const CallBatch& batch) = 0;

 protected:
  ~CallBatchSink() = default;
};

}  // namespace hpcprof::report
