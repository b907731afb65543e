// A queue of entries from one producer to one consumer, with no lock.
//
// An entry is a header and a payload, and never wraps: a header of kind kWrap sends the consumer
// back to the start instead. The producer owns the bytes from `committed_` on, and the consumer
// those from `consumed_` up to there. The producer stays a header short of `consumed_`, so the two
// are equal only if the ring is empty.
#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdint>
#include <cstring>
#include <new>
#include <utility>

namespace hpcprof {

// Committed entries that lie next to each other.
class RingEntries {
 public:
  struct Header {
    uint32_t kind, size;
  };

  // They all begin within so many bytes.
  static constexpr size_t kRunBytes = 8 << 10;

  RingEntries(const unsigned char* begin, const unsigned char* end) : at_(begin), end_(end) {}

  bool empty() const { return at_ >= end_; }
  const unsigned char* position() const { return at_; }

  // These are about the first entry.
  uint32_t kind() const { return header().kind; }
  const void* payload() const { return &header() + 1; }
  size_t payload_bytes() const { return header().size - sizeof(Header); }
  void pop() { at_ += header().size; }

  // The same for an entry whose payload is just an `Entry`.
  template <class Entry>
  const Entry& as() const {
    return *static_cast<const Entry*>(payload());
  }
  template <class Entry>
  void pop() {
    __builtin_prefetch(at_ + 1024);
    at_ += entry_bytes(sizeof(Entry));
  }

  static constexpr size_t entry_bytes(size_t payload) {
    return sizeof(Header) + (payload + 7) / 8 * 8;
  }

 private:
  const Header& header() const { return *reinterpret_cast<const Header*>(at_); }

  const unsigned char *at_, *end_;
};

template <size_t kCapacity>
class Ring {
 public:
  // Whether an entry can be written with no call to make_room.
  bool has_room(size_t payload_bytes) const {
    return reinterpret_cast<uintptr_t>(written_) + RingEntries::entry_bytes(payload_bytes) <=
           reinterpret_cast<uintptr_t>(limit_);
  }

  // Returns false if the ring is full. has_room turns false at each sixteenth of the ring, so that
  // the producer comes here regularly and can wake the consumer. It also does before the first
  // use of each page.
  bool make_room(size_t payload_bytes) {
    const size_t size = RingEntries::entry_bytes(payload_bytes);
    const unsigned char* const consumed = consumed_.load(std::memory_order_acquire);
    const auto room_before = [](const unsigned char* end, const unsigned char* from) {
      return static_cast<size_t>(std::max<ptrdiff_t>(end - from - ptrdiff_t{sizeof(Header)}, 0));
    };
    size_t room = room_before(consumed > written_ ? consumed : std::end(bytes_), written_);
    if (room < size) {
      room = room_before(consumed, bytes_);
      if (consumed > written_ || room < size) return false;
      append(kWrap, 0);
      written_ = bytes_;
    }
    limit_ = written_ + std::min(room, std::max(size, kCapacity / 16));
    if (limit_ > touched_) {
      const size_t to_page_end = -reinterpret_cast<uintptr_t>(written_ + size) % kLeastPageBytes;
      limit_ = touched_ = std::min(limit_, std::max(touched_, written_ + size + to_page_end));
    }
    return true;
  }

  // Whether it is time to wake the consumer, who needs a while to come.
  bool is_filling_up() const {
    constexpr ptrdiff_t kReserve = std::min<size_t>(kCapacity / 2, 320 << 10);
    const ptrdiff_t ahead = written_ - consumed_.load(std::memory_order_relaxed);
    return (ahead >= 0 ? ptrdiff_t{kCapacity} - ahead : -ahead) <= kReserve;
  }

  // Returns where the payload goes. There must be room.
  void* append(uint32_t kind, size_t payload_bytes) {
    const size_t size = RingEntries::entry_bytes(payload_bytes);
    // As one word, it is part of an instruction and not a constant on another page.
    const auto header = std::bit_cast<uint64_t>(Header{kind, static_cast<uint32_t>(size)});
    std::memcpy(written_, &header, sizeof header);
    return std::exchange(written_, written_ + size) + sizeof header;
  }

  // Makes all appended entries visible to the consumer.
  void commit() { committed_.store(written_, std::memory_order_release); }

  // Calls take(RingEntries&) until it has popped each committed entry, and frees them. It must pop
  // the first one, and may pop further ones of the kinds that it knows.
  void consume_runs(auto&& take) {
    const unsigned char* const end = committed_.load(std::memory_order_acquire);
    for (const unsigned char* at = consumed_.load(std::memory_order_relaxed); at != end;) {
      RingEntries run(at, at + std::min<size_t>((at < end ? end : std::end(bytes_)) - at,
                                                RingEntries::kRunBytes));
      const bool wraps = run.kind() == kWrap;
      if (!wraps) take(run);
      at = wraps ? bytes_ : run.position();
    }
    consumed_.store(end, std::memory_order_release);
  }

  // Calls visit(kind, payload, payload_bytes) for each committed entry, and frees them.
  void consume(auto&& visit) {
    consume_runs([&](RingEntries& run) {
      visit(run.kind(), run.payload(), run.payload_bytes());
      run.pop();
    });
  }

 private:
  using Header = RingEntries::Header;
  static constexpr uint32_t kWrap = 0;
  static constexpr size_t kLeastPageBytes = 4096;

  unsigned char *written_ = bytes_, *limit_ = bytes_, *touched_ = bytes_;
  std::atomic<const unsigned char*> committed_ = bytes_;
  alignas(64) std::atomic<const unsigned char*> consumed_ = bytes_;
  // Not initialised, so that unused pages are never touched.
  alignas(64) unsigned char bytes_[kCapacity];
};

}  // namespace hpcprof
