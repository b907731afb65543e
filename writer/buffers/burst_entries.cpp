#include "writer/buffers/burst_entries.h"

#include <algorithm>

#include "writer/recorder.h"
#include "writer/tracks/event_chunk.h"

namespace hpcprof {
namespace {

constexpr size_t kLargestBurstEntry = 48 << 10;

template <class Entry, class Item>
bool push_with_items(ThreadLog& log, const Entry& head, std::span<const Item> items) {
  auto& ring = log.samples;
  const size_t bytes = sizeof head + items.size_bytes();
  const bool fits = bytes <= kLargestBurstEntry && !ring.is_filling_up() &&
                    (ring.has_room(bytes) || ring.make_room(bytes));
  if (fits) {
    auto* entry = new (ring.append(Entry::kType.kind, bytes)) Entry(head);
    std::uninitialized_copy(items.begin(), items.end(), reinterpret_cast<Item*>(entry + 1));
    ring.commit();
  }
  if (ring.is_filling_up()) log.recorder.wake();
  return fits;
}

template <class Item, class Entry>
std::span<const Item> items_after(const Entry& entry, size_t bytes) {
  return {reinterpret_cast<const Item*>(&entry + 1), (bytes - sizeof entry) / sizeof(Item)};
}

uint32_t frame_for(stacks::CodeAddress code, TrackContext& context) {
  return context.definitions.intern_stack(std::span(&code, 1), false);
}

void take_address_burst(const AddressBurstEntry& entry, size_t bytes, TrackContext& context,
                        EventChunk& chunk) {
  format::AddressBurst burst = entry.burst;
  burst.time_ns = context.clock.to_ns(entry.ticks);
  if (!context.window.holds(burst.time_ns) || context.detail != Detail::kEverything) return;
  chunk.cover(burst.time_ns - burst.time_ns % kMicrosecond, burst.time_ns);
  chunk.records.add(burst);
  for (BlockItem item : items_after<BlockItem>(entry, bytes)) {
    item.chains.frame = frame_for(item.code, context);
    uint32_t level = 0;
    for (format::BlockTraffic& traffic : item.traffic) {
      traffic.frame = item.chains.frame;
      traffic.level = ++level;
      if (traffic.asked != 0) chunk.records.add(traffic);
    }
    if (item.chains.instructions != 0) chunk.records.add(item.chains);
  }
}

}  // namespace

void push_burst(ThreadLog& log, const BurstEntry& burst, std::span<const WorkItem> work) {
  push_with_items(log, burst, work);
}

void push_loop_code(ThreadLog& log, std::vector<LoopCodeItem>& items) {
  const size_t count = std::min(items.size(), kLargestBurstEntry / 2 / sizeof(LoopCodeItem));
  if (push_with_items(log, LoopCodeEntry{log.now()},
                      std::span<const LoopCodeItem>(items).last(count))) {
    items.resize(items.size() - count);
  }
}

void push_address_burst(ThreadLog& log, const AddressBurstEntry& burst,
                        std::span<const BlockItem> blocks) {
  static_assert(sizeof burst + kMaxBlockItems * sizeof(BlockItem) <= kLargestBurstEntry);
  push_with_items(log, burst, blocks);
}

bool take_burst_entry(uint32_t kind, const void* payload, size_t bytes, TrackContext& context,
                      EventChunk& chunk) {
  if (kind == BurstEntry::kType.kind) {
    const auto& burst = *static_cast<const BurstEntry*>(payload);
    const uint64_t time_ns = context.clock.to_ns(burst.ticks);
    if (!context.window.holds(time_ns) || context.detail != Detail::kEverything) return true;
    chunk.cover(time_ns - time_ns % kMicrosecond, time_ns);
    chunk.records.add(format::Burst{time_ns, burst.duration_ns, burst.weight, burst.cut_short});
    for (WorkItem item : items_after<WorkItem>(burst, bytes)) {
      item.work.frame = frame_for(item.code, context);
      chunk.records.add(item.work);
    }
    return true;
  }
  if (kind == AddressBurstEntry::kType.kind) {
    take_address_burst(*static_cast<const AddressBurstEntry*>(payload), bytes, context, chunk);
    return true;
  }
  if (kind != LoopCodeEntry::kType.kind) return false;
  if (context.definitions.room() != Definitions::Room::kPlenty) return true;
  const auto& entry = *static_cast<const LoopCodeEntry*>(payload);
  const uint64_t time_ns = context.clock.to_ns(entry.ticks);
  chunk.cover(time_ns, time_ns);
  for (const LoopCodeItem& item : items_after<LoopCodeItem>(entry, bytes)) {
    const uint32_t loop = frame_for(item.loop, context);
    if (item.role) {
      const auto code = stacks::code_address(stacks::module_of(item.loop), item.address);
      chunk.records.add(format::LoopMark{loop, frame_for(code, context), *item.role});
    } else {
      chunk.records.add(format::LoopCode{loop, item.address, item.size});
    }
  }
  return true;
}

}  // namespace hpcprof
