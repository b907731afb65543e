#include "collectors/heap/heap_track.h"

#include <cmath>

#include "common/base/rounding.h"
#include "common/format/memory_records.h"

namespace hpcprof::allocations {

HeapTrack::Totals& HeapTrack::change(uint32_t stack) {
  if (stack >= totals_.size()) totals_.resize(stack + 1);
  if (changed_.empty()) changed_since_ns_ = last_pass_ns_;
  if (!std::exchange(totals_[stack].has_changed, true)) changed_.push_back(stack);
  return totals_[stack];
}

void HeapTrack::allocate(const HeapEvent& event) {
  if (event.weight == 0) return;
  Totals& totals = change(event.stack);
  rise_ -= totals.rise();
  totals.live += event.weight;
  rise_ += totals.rise();
  totals.peak = std::max(totals.peak, totals.live);
  totals.allocated += event.weight;
  ++totals.samples;
  const auto weight = static_cast<double>(event.weight), size = static_cast<double>(event.size);
  totals.calls += weight / size;
  totals.variance += weight * std::abs(weight - size);
}

void HeapTrack::release(TrackContext& context, uint32_t stack, uint64_t weight) {
  if (weight == 0) return;
  // Once half of the credit is spent, each further twentieth doubles the rise that is worth it.
  constexpr uint64_t kLeastRise = 2 << 20;
  const int64_t doublings = std::max<int64_t>(10 - credit_ / (kFullCredit / 20), 0);
  if (credit_ > 0 && rise_ >= kLeastRise << doublings && context.detail == Detail::kEverything) {
    snapshot(context);
  }
  unseen_ = std::max(unseen_, rise_);
  Totals& totals = change(stack);
  rise_ -= totals.rise();
  totals.live -= std::min(totals.live, weight);
  rise_ += totals.rise();
}

// What is left of a mapping keeps its share of the weight.
void HeapTrack::unmap(TrackContext& context, uint64_t begin, uint64_t end, uint64_t before) {
  auto next = mappings_.upper_bound(begin);
  if (next != mappings_.begin()) --next;
  while (begin < end && next != mappings_.end() && next->first < end) {
    const auto [first, whole] = *next;
    if (whole.end <= begin || whole.position >= before) {
      ++next;
      continue;
    }
    next = mappings_.erase(next);
    uint64_t freed = whole.weight;
    for (const auto& [from, to] : {std::pair(first, begin), std::pair(end, whole.end)}) {
      if (from >= to) continue;
      const auto weight =
          static_cast<uint64_t>(__uint128_t{whole.weight} * (to - from) / (whole.end - first));
      mappings_[from] = {to, weight, whole.position, whole.stack};
      freed -= weight;
    }
    release(context, whole.stack, freed);
  }
}

void HeapTrack::take(TrackContext& context, const HeapEvent& event, uint64_t position) {
  if (event.kind == HeapEvent::kAllocate) return allocate(event);
  if (event.kind == HeapEvent::kFree) return release(context, event.stack, event.weight);
  const auto after_old = mappings_.upper_bound(event.old_address);
  const bool was_heap =
      after_old != mappings_.begin() && std::prev(after_old)->second.end > event.old_address;
  unmap(context, event.old_address, event.old_address + event.old_size, event.called_at);
  unmap(context, event.address, event.address + event.size, position);
  if (event.kind == HeapEvent::kUnmap || (event.kind == HeapEvent::kRemap && !was_heap)) return;
  mappings_[event.address] = {event.address + event.size, event.weight, position, event.stack};
  allocate(event);
}

void HeapTrack::snapshot(TrackContext& context) {
  if (changed_.empty()) return;
  chunk_.cover(changed_since_ns_, pass_ns_);
  chunk_.records.add(format::HeapSnapshot{changed_since_ns_, pass_ns_, std::exchange(unseen_, 0)});
  for (const uint32_t id : changed_) {
    Totals& totals = totals_[id];
    if (!totals.frame) {
      const StackTable::Stack* const stack = stacks_.find(id);
      totals.frame = stack != nullptr
                         ? context.definitions.intern_stack(stack->frames, stack->is_complete)
                         : format::kCutRoot;
    }
    const auto calls = static_cast<double>(std::max<int64_t>(nearest_integer(totals.calls), 0));
    chunk_.records.add(format::HeapChange{
        id, *totals.frame, totals.live, totals.peak, totals.samples, static_cast<uint64_t>(calls),
        totals.allocated, static_cast<uint64_t>(std::sqrt(totals.variance))});
    totals = {.live = totals.live,
              .written_live = totals.live,
              .calls = totals.calls - calls,
              .frame = totals.frame};
  }
  credit_ = std::max<int64_t>(credit_ - 1 - std::ssize(changed_), 0);
  changed_.clear();
  rise_ = 0;
}

void HeapTrack::drain(TrackContext& context, bool is_final) {
  if (events_.is_broken() && !(has_ended_ && is_final) && !std::exchange(has_given_up_, true)) {
    context.definitions.add(format::Notice{
        "the heap's samples were dropped, because the recording thread fell behind; give the "
        "process a core that it does not share with real-time work",
        "heap"});
  }
  has_ended_ = is_final;
  last_pass_ns_ = std::exchange(pass_ns_, now_ns());
  events_.drain(is_final,
                [&](const HeapEvent& event, uint64_t position) { take(context, event, position); });
}

void HeapTrack::flush(TrackContext& context, bool /*is_final*/) {
  constexpr int64_t kCreditOfAFlush = 500;
  const int64_t credit = credit_;
  snapshot(context);
  credit_ = std::min(credit + kCreditOfAFlush, kFullCredit);
}

}  // namespace hpcprof::allocations
