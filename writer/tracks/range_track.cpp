#include "writer/tracks/range_track.h"

#include <algorithm>

namespace hpcprof {

void RangeTrack::take(uint32_t kind, const void* payload, size_t bytes) {
  if (kind == RangeBeginEntry::kType.kind) {
    begin(*static_cast<const RangeBeginEntry*>(payload));
  } else if (kind == RangeEndEntry::kType.kind) {
    end(*static_cast<const RangeEndEntry*>(payload));
  } else if (kind == LaunchEntry::kType.kind) {
    const auto& entry = *static_cast<const LaunchEntry*>(payload);
    launch(entry, words_after(entry, bytes));
  } else {
    gpu_call_ = *static_cast<const GpuCallEntry*>(payload);
  }
}

void RangeTrack::begin(const RangeBeginEntry& entry) {
  if (entry.kind == format::SiteKind::kPushPop) return pushed_.ranges.push_back(entry);
  const format::OpenRange range{thread_, entry.site, context_.clock.to_ns(entry.ticks)};
  const auto [known, is_new] = context_.started_ranges.emplace(entry.id, range);
  if (!is_new) context_.started_ranges.erase(known);
}

void RangeTrack::note_name(uint32_t site) {
  if (site >= has_used_.size()) has_used_.resize(site + 1);
  if (has_used_[site]) return;
  has_used_[site] = true;
  ++names_;
  ++context_.range_totals;
}

void RangeTrack::end(const RangeEndEntry& entry) {
  note_name(entry.site);
  const uint64_t begin_ns = context_.clock.to_ns(entry.begin_ticks);
  format::Range range{begin_ns, std::max(begin_ns, context_.clock.to_ns(entry.end_ticks)),
                      entry.site};
  if (entry.kind == format::SiteKind::kPushPop) {
    pushed_.forget(entry.id);
  } else if (entry.kind == format::SiteKind::kStartEnd) {
    const auto [known, is_new] = context_.started_ranges.emplace(entry.id, format::OpenRange{});
    if (!is_new) context_.started_ranges.erase(known);
  } else if (entry.kind == format::SiteKind::kMark && context_.window.holds(begin_ns) &&
             context_.detail == Detail::kEverything) {
    chunk_.cover(begin_ns, begin_ns);  // A mark has no length for the threshold to judge.
    return chunk_.records.add(range);
  }
  chunk_.add_span(context_, range);
}

void RangeTrack::launch(const LaunchEntry& entry, std::span<const uint64_t> words) {
  if (entry.kernel_site != 0) last_kernel_ = entry.kernel_site;
  const uint64_t time_ns = context_.clock.to_ns(entry.ticks);
  LaunchTable::Launch launch{.correlation = entry.correlation,
                             .counted = context_.window.holds(time_ns)};
  if (launch.counted) {
    chunk_.cover(time_ns, time_ns);  // So that the thread is defined.
    launch.scope = context_.definitions.intern_scope(words.first(entry.range_count));
    if (const auto frames = words.subspan(entry.range_count); !frames.empty()) {
      launch.frame = context_.definitions.intern_stack(frames, entry.is_complete);
    }
  }
  context_.launches.add(launch);
}

void RangeTrack::add_open(format::Encoder& status, uint64_t now_ns) const {
  for (const RangeBeginEntry& range : pushed_.ranges) {
    add_open_range(status, context_.window,
                   {thread_, range.site, context_.clock.to_ns(range.ticks)}, now_ns);
  }
  if (gpu_call_.site == 0 || !context_.follows_gpu_calls) return;
  format::OpenCall open;
  open.thread = thread_;
  open.site = gpu_call_.site;
  open.begin_ns = std::min(context_.clock.to_ns(gpu_call_.ticks), now_ns);
  open.last_launch = last_kernel_;
  status.add(open);
}

void add_open_range(format::Encoder& status, const Window& window, format::OpenRange range,
                    uint64_t now_ns) {
  range.begin_ns = std::min(range.begin_ns, now_ns);
  if (range.site != 0 && window.clip(range.begin_ns, now_ns)) status.add(range);
}

}  // namespace hpcprof
