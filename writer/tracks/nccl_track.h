// The part of the GPU's track that holds NCCL's operations.
#pragma once

#include <unordered_set>

#include "common/format/nccl_records.h"
#include "writer/tracks/event_chunk.h"

namespace hpcprof {

class NcclTrack {
 public:
  NcclTrack(TrackContext& context, EventChunk& chunk) : context_(context), chunk_(chunk) {}

  // A captured operation is written outside the window too, since its graph may run inside it.
  // Where nothing is listed, the totals of NCCL's kernels stand for its operations.
  void take(const format::NcclOperation& operation) {
    if (operation.captured) captured_.insert(operation.correlation);
    has_missed_run_ |= operation.captured && context_.detail == Detail::kTotals;
    const bool is_listed =
        context_.window.holds(operation.time_ns) && context_.detail == Detail::kEverything;
    if (!is_listed && !(operation.captured && context_.detail != Detail::kTotals)) return;
    chunk_.cover(operation.time_ns - operation.time_ns % kMicrosecond, operation.time_ns);
    chunk_.records.add(operation);
  }

  void take(const format::NcclAlgorithm& algorithm) {
    if (context_.detail != Detail::kEverything ||
        !(context_.window.is_open() || captured_.contains(algorithm.correlation))) {
      return;
    }
    chunk_.records.add(algorithm);
  }

  // `work` is a run of the node that the launch with the correlation `batch` made. If it is listed,
  // its record must come next. Otherwise it matters only if a later run may be.
  void take_graph_run(uint32_t batch, const format::GpuWork& work, bool is_listed) {
    uint64_t from_ns = work.begin_ns, to_ns = Window::kNever - 1;
    if (!captured_.contains(batch)) return;
    // Runs are paired by their number, so none may follow one that was left out.
    has_missed_run_ |= context_.detail == Detail::kTotals;
    if (has_missed_run_ ||
        (!is_listed && context_.window.is_over() && !context_.window.clip(from_ns, to_ns))) {
      return;
    }
    chunk_.cover(work.begin_ns, work.begin_ns);
    chunk_.records.add(format::NcclGraphRun{batch, work.correlation, is_listed});
  }

 private:
  TrackContext& context_;
  EventChunk& chunk_;
  std::unordered_set<uint32_t> captured_;  // The correlations of batches.
  bool has_missed_run_ = false;
};

}  // namespace hpcprof
