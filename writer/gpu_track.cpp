#include "writer/gpu_track.h"

#include "writer/recorder.h"

namespace hpcprof {

void GpuTrack::take(const GpuBatch& batch, size_t chunk_bytes,
                    const std::function<size_t()>& on_full) {
  const auto take_all = [&](const auto& records) {
    for (const auto& record : records) {
      if (chunk_.records.size() >= chunk_bytes) chunk_bytes = on_full();
      take_one(record);
    }
  };
  take_all(batch.api_calls);
  take_all(batch.kernels);
  take_all(batch.transfers);
  take_all(batch.waits);
  take_all(batch.allocations);
  if (batch.progress) progress_ = batch.progress;
}

// Work belongs to the window in which it was launched, whenever it runs, and is never cut short.
template <class Work>
void GpuTrack::take_work(Work work, uint64_t bytes) {
  const bool is_timed = work.begin_ns != 0 && work.end_ns >= work.begin_ns;
  if (!is_timed) work.begin_ns = work.end_ns = now_ns();
  if (const LaunchTable::Launch* launch = context_.launches.find(work.correlation)) {
    if (!launch->counted) return;
    work.scope = launch->scope;
    work.frame = launch->frame;
  } else {
    if (!context_.window.holds(work.begin_ns)) return;
    if (context_.launches.has_forgotten(work.correlation)) {
      recorder_.count(LossKind::kLaunchesForgotten);
    }
  }
  chunk_.cover(work.begin_ns, work.end_ns);
  if (!is_timed) {
    format::Untimed& untimed = untimed_[work.site];
    untimed = {work.site, untimed.count + 1, untimed.bytes + bytes};
  } else if (context_.has_room()) {
    chunk_.records.add(work);
  } else {
    chunk_.unlisted.add_call(work.site, work.begin_ns, work.end_ns).bytes_sent += bytes;
    if (work.scope != format::kNoScope) {
      unlisted_ns_by_scope_[work.scope] += work.end_ns - work.begin_ns;
    }
  }
}

// It only annotates a call, so no total misses it.
void GpuTrack::take_one(format::GpuWait wait) {
  if (!context_.window.clip(wait.begin_ns, wait.end_ns) || context_.detail != Detail::kEverything ||
      wait.end_ns - wait.begin_ns < context_.threshold_ns) {
    return;
  }
  chunk_.cover(wait.begin_ns, wait.end_ns);
  chunk_.records.add(wait);
}

void GpuTrack::take_one(const format::Allocation& allocation) {
  if (context_.detail == Detail::kTotals) return recorder_.count(LossKind::kAllocationsDropped);
  chunk_.cover(allocation.begin_ns, allocation.end_ns);
  chunk_.records.add(allocation);
}

void GpuTrack::seal(format::ChunkPacker& packer, uint32_t& sequence, std::string& out) {
  for (const auto& [site, untimed] : untimed_) chunk_.records.add(untimed);
  for (const auto& [scope, ns] : unlisted_ns_by_scope_)
    chunk_.records.add(format::ScopeTotal{scope, ns});
  untimed_.clear();
  unlisted_ns_by_scope_.clear();
  chunk_.seal(format::kNoThread, packer, sequence, out);
}

}  // namespace hpcprof
