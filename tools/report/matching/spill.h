// Sequences of records that may be too long for memory, and the means to sort them by address.
//
// A stage writes records to addresses, each through an Outbox of its thread. What they hand in is a
// list of parcels. Sorted, those of one address lie together, and the next stage reads them.
#pragma once

#include <algorithm>
#include <functional>
#include <unordered_map>
#include <utility>

#include "common/base/hash.h"
#include "tools/report/matching/block_store.h"
#include "tools/report/matching/column_block.h"

namespace hpcprof::report {

struct Parcel {
  uint64_t address = 0;
  uint64_t source = 0;  // Parcels of one address and source keep the order of writing.
  StoredBlocks extent;
};

using Parcels = std::vector<Parcel>;
using ParcelSpan = std::span<const Parcel>;

inline void sort_parcels(Parcels& parcels) {
  std::ranges::stable_sort(parcels, {}, [](auto& p) { return std::pair(p.address, p.source); });
}

// Of sorted parcels, those from one address up to another.
inline ParcelSpan parcels_in(ParcelSpan sorted, uint64_t first, uint64_t last) {
  return {std::ranges::lower_bound(sorted, first, {}, &Parcel::address),
          std::ranges::upper_bound(sorted, last, {}, &Parcel::address)};
}

// Cuts parcels wherever `key` changes.
std::vector<ParcelSpan> split_parcels(ParcelSpan parcels, auto key) {
  std::vector<ParcelSpan> parts;
  for (size_t begin = 0, end = 0; begin < parcels.size(); begin = end) {
    while (end < parcels.size() &&
           std::invoke(key, parcels[end]) == std::invoke(key, parcels[begin]))
      ++end;
    parts.push_back(parcels.subspan(begin, end - begin));
  }
  return parts;
}

template <class Record>
class Outbox {
 public:
  explicit Outbox(BlockStore& store, uint64_t source = 0) : store_(store), source_(source) {}

  // Room for one record, with whatever was there before. It lasts until the next call. A record
  // that is built in place is not copied from stores that have yet to finish, which is slow.
  [[gnu::always_inline]] Record& append(uint64_t address) {
    return append(address, hint_for(address));
  }

  // `hint` is any number that is the same for one address, and mostly differs for those in use
  // together. Later loads may wait until the record's place is known, so it should be quick to get.
  [[gnu::always_inline]] Record& append(uint64_t address, size_t hint) {
    Room& room = rooms_[hint % rooms_.size()];
    if (room.address != address || room.next == room.end) [[unlikely]] {
      make_room(address, room);
    }
    return *room.next++;
  }

  static size_t hint_for(uint64_t address) { return hash_slot(address, kRoomBits); }

  template <class... Fields>
  [[gnu::always_inline]] void emplace(uint64_t address, Fields... fields) {
    new (&append(address)) Record{fields...};
  }

  void flush() {
    for (auto& [address, queue] : queues_) {
      close_room(queue);
      if (queue.count > 0) pack(queue);
      if (!queue.packed.empty()) store(queue);
    }
    queues_.clear();
    packed_bytes_ = 0;
  }

  Parcels finish() {
    flush();
    return std::exchange(parcels_, {});
  }

 private:
  static constexpr int kRoomBits = 6;
  static constexpr size_t kExtentBytes = 16 << 10;
  // A flush forgets the addresses that are done with. It waits until much has been written, or a
  // stage that goes round many ranks would write single records.
  static constexpr size_t kMinQueues = 256, kMaxQueues = 1 << 17, kMaxPackedBytes = 8 << 20;

  struct Queue;

  // The free records of a queue that was used lately.
  struct Room {
    uint64_t address = 0;
    Record *next = nullptr, *end = nullptr;
    Queue* queue = nullptr;
  };

  struct Queue {
    uint64_t address = 0;
    std::vector<Record> records;
    uint32_t count = 0;  // Of those, when it last had no room.
    int room = -1;
    std::string packed;
    uint32_t packed_records = 0;
  };

  [[gnu::noinline]] void make_room(uint64_t address, Room& room) {
    Queue& queue = room.queue != nullptr && room.address == address ? *room.queue : find(address);
    if (room.queue != nullptr) close_room(*room.queue);
    close_room(queue);
    if (queue.count == ColumnBlock<Record>::kMaxRecords) pack(queue);
    if (queue.count == queue.records.size())
      queue.records.resize(queue.count == 0 ? 4 : 4 * queue.count);
    Record* const first = queue.records.data();
    room = {address, first + queue.count, first + queue.records.size(), &queue};
    queue.room = static_cast<int>(&room - rooms_.data());
  }

  void close_room(Queue& queue) {
    if (queue.room < 0) return;
    const Room room = std::exchange(rooms_[static_cast<size_t>(std::exchange(queue.room, -1))], {});
    queue.count = static_cast<uint32_t>(room.next - queue.records.data());
  }

  Queue& find(uint64_t address) {
    if (const auto found = queues_.find(address); found != queues_.end()) return found->second;
    if (queues_.size() >= kMaxQueues ||
        (queues_.size() >= kMinQueues && packed_bytes_ > kMaxPackedBytes))
      flush();
    return queues_.try_emplace(address, Queue{address}).first->second;
  }

  void pack(Queue& queue) {
    const size_t before = queue.packed.size();
    const std::span<const Record> records(queue.records.data(), queue.count);
    ColumnBlock<Record>::pack(records, queue.packed);
    packed_bytes_ += queue.packed.size() - before;
    queue.packed_records += static_cast<uint32_t>(records.size());
    queue.count = 0;
    if (queue.packed.size() >= kExtentBytes) store(queue);
  }

  void store(Queue& queue) {
    parcels_.push_back({queue.address, source_, store_.put(queue.packed, queue.packed_records)});
    queue.packed.clear();
    queue.packed_records = 0;
  }

  BlockStore& store_;
  const uint64_t source_;
  std::unordered_map<uint64_t, Queue> queues_;
  std::array<Room, 1 << kRoomBits> rooms_{};
  size_t packed_bytes_ = 0;  // Since the last flush.
  Parcels parcels_;
};

// Reads the records of some parcels, from the first or from the last.
template <class Record, bool kBackwards = false>
class ParcelReader {
 public:
  ParcelReader(const BlockStore& store, ParcelSpan parcels) : store_(&store), parcels_(parcels) {
    fill();
  }
  ParcelReader(const ParcelReader&) = delete;  // It may point into its own buffer.

  explicit operator bool() const { return at_ != end_; }
  const Record& operator*() const { return at_[kBackwards ? -1 : 0]; }
  const Record* operator->() const { return &**this; }

  [[gnu::always_inline]] void next() {
    at_ += kBackwards ? -1 : 1;
    if (at_ == end_) [[unlikely]] {
      fill();
    }
  }

  // Forwards, what is left of the current block, and the step past all of that. A loop over it
  // keeps its place in a register.
  std::span<const Record> block() const requires(!kBackwards) { return {at_, end_}; }
  void next_block() {
    at_ = end_;
    fill();
  }

 private:
  [[gnu::noinline]] void fill() {
    if (blocks_.empty()) {
      if (parcels_.empty()) return;
      blocks_ = store_->get((kBackwards ? parcels_.back() : parcels_.front()).extent, buffer_);
      parcels_ = parcels_.subspan(kBackwards ? 0 : 1, parcels_.size() - 1);
    }
    if constexpr (kBackwards) {
      blocks_ = {blocks_.data(), ColumnBlock<Record>::begin_of_block(blocks_.end())};
      ColumnBlock<Record>::unpack(blocks_.end(), records_);
    } else {
      blocks_ = {ColumnBlock<Record>::unpack(blocks_.data(), records_), blocks_.end()};
    }
    at_ = records_.data();
    end_ = at_ + records_.size();
    if (kBackwards) std::swap(at_, end_);
  }

  const BlockStore* store_;
  ParcelSpan parcels_;       // Those that are left.
  std::string_view blocks_;  // Likewise, of the current one.
  std::string buffer_;
  std::vector<Record> records_;
  const Record *at_ = nullptr, *end_ = nullptr;
};

}  // namespace hpcprof::report
