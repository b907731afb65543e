// The latest call that a thread entered, kept where the recording thread can see it. The call is
// still open if the ring holds no CallEntry that began as late.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <optional>

namespace hpcprof {

// The begin serves as a sequence lock: it is 0 while the thread describes a call.
class OpenCallSlot {
 public:
  static constexpr uint32_t kMaxPeers = 16;
  enum class Kind : uint32_t { kPlain, kCollective, kPoll };

  // Clang calls libatomic for a type that is not aligned to its size.
  struct alignas(8) Awaited {
    int32_t peer, tag;
  };

  struct Snapshot {
    uint64_t begin_ticks = 0;
    uint32_t site = 0, comm = 0;
    Kind kind = Kind::kPlain;
    uint32_t awaited_count = 0;  // It may be more than kMaxPeers.
    std::array<Awaited, kMaxPeers> awaited{};

    uint32_t listed() const { return std::min(awaited_count, kMaxPeers); }
  };

  void start_describing(uint32_t site) {
    begin_ticks_.store(0, std::memory_order_relaxed);
    site_.store(site, kPublish);
    comm_.store(0, kPublish);
    kind_.store(Kind::kPlain, kPublish);
    awaited_count_.store(0, kPublish);
  }

  void set_kind(Kind kind) { kind_.store(kind, kPublish); }
  void set_comm(uint32_t comm) { comm_.store(comm, kPublish); }

  // `place` counts up from 0.
  void await(uint32_t place, int32_t peer, int32_t tag) {
    if (place < kMaxPeers) awaited_[place].store({peer, tag}, kPublish);
    awaited_count_.store(place + 1, kPublish);
  }

  void enter(uint64_t ticks) { begin_ticks_.store(ticks, kPublish); }

  uint64_t begin_ticks() const { return begin_ticks_; }

  // Returns nothing if the thread is in the middle of describing a call.
  std::optional<Snapshot> read() const {
    Snapshot copy{begin_ticks_, site_, comm_, kind_, awaited_count_};
    std::copy_n(awaited_.begin(), copy.listed(), copy.awaited.begin());
    if (copy.begin_ticks == 0 || begin_ticks_ != copy.begin_ticks) return std::nullopt;
    return copy;
  }

 private:
  static constexpr auto kPublish = std::memory_order_release;

  std::atomic<uint32_t> site_ = 0, comm_ = 0, awaited_count_ = 0;
  std::atomic<Kind> kind_ = Kind::kPlain;
  std::atomic<uint64_t> begin_ticks_ = 0;
  std::array<std::atomic<Awaited>, kMaxPeers> awaited_{};
};

}  // namespace hpcprof
