// One rank's part in a message, a collective or a lock, and the shard where it meets its partners.
#pragma once

#include "tools/report/matching/spill.h"
#include "tools/report/model/call_roles.h"
#include "tools/report/util/numbers.h"

namespace hpcprof::report {

// A call that may wait, but need not, is asked for a cause only from this length on.
constexpr uint64_t kNoticeableNs = 100'000;

// Every MPI library sends a message of this size without waiting for its receiver.
constexpr uint64_t kEagerSendBytes = 256;

// What matching needs of the call that posted or finished an operation.
struct CallRef {
  Interval span;  // It begins with the empty polls that led to it.
  uint64_t index = 0;
  uint32_t site = 0, thread = 0;  // Here and below, `site` is an origin: see origin_of.
  bool is_listed = false;  // Otherwise it has no times; `span` is then a moment shortly before it.
  bool is_finished = true;
  bool is_outside = false;  // It is not listed because it lies outside the windows, or in a gap.
};

// Times are on the rank's own clock.
struct Endpoint {
  enum Flag : uint16_t {
    kPosted = 1,         // `post_ns` is when; otherwise it is only roughly so.
    kAwaited = 2,        // Some call waited for it.
    kUnfinished = 4,     // That call never returned.
    kDoubtful = 8,       // It keeps its place in the order, but its partner is not certain.
    kIsInter = 16,       // Its communicator has two groups,
    kSecondSide = 32,    // and it is in the second.
    kExclusive = 64,     // It holds its lock alone.
    kOwnSend = 128,      // It sends a message to its own rank.
    kSynchronous = 256,  // It is a send that waits for its receiver, whatever its size.
    kFolded =
        512,  // It stands for `call` messages without records. `key` is their sum of channels.
  };
  static constexpr uint64_t kNoOperation = kUnbounded;

  uint64_t key = 0;  // The communicator's.
  uint64_t post_ns = 0;
  uint64_t delay_ns = 0, length_ns = 0, call = 0;  // Of the call that waited, from `post_ns`.
  uint64_t operation = kNoOperation;
  uint32_t post_thread = 0, thread = 0, site = 0;
  int32_t tag = 0;  // Of a collective: its ordinal on the communicator.
  uint16_t flags = 0;
  CallRole role = CallRole::kOther;  // kOther for a message of the program's.

  // Of a collective. `next_rank` is the next member's, so that an absent one can be named.
  int32_t root = 0, next_rank = 0;
  uint32_t position = 0, size = 0;

  uint32_t bytes = 0;  // Of a send or a collective, as far as they fit.

  static uint32_t clamp_bytes(uint64_t all) {
    return static_cast<uint32_t>(std::min<uint64_t>(all, UINT32_MAX));
  }

  // Sums of these tell whether two sets of messages have equally many on each channel.
  static uint64_t sum_of_channels(uint64_t key, uint64_t tag_sum) { return (key | 1) * tag_sum; }

  bool has(Flag flag) const { return (flags & flag) != 0; }
  uint64_t begin_ns() const { return post_ns + delay_ns; }
  uint64_t end_ns() const { return begin_ns() + length_ns; }
};

// The address of the endpoints that can meet. Shards are matched independently of each other.
struct Shard {
  enum class Kind : uint8_t { kLink, kGroup, kLock, kKernels };

  // The collectives of one group are dealt out to lanes, so that threads and peers can share them.
  static constexpr uint64_t kLanes = 16, kOrdinalsInTurn = 256;

  static Shard link(int32_t from, int32_t to) {
    return {static_cast<uint64_t>(from) << 31 | static_cast<uint32_t>(to)};
  }
  static Shard group(uint64_t members_hash, uint64_t ordinal) {
    return Shard{uint64_t{1} << 62 | (members_hash >> 6) * kLanes}.with_ordinal(ordinal);
  }
  // The same for the operations that NCCL's kernels do.
  static Shard kernels(uint64_t channel, uint64_t ordinal) {
    return {uint64_t{3} << 62 | group(channel, ordinal).address};
  }
  static Shard lock(int32_t target) { return {uint64_t{2} << 62 | static_cast<uint32_t>(target)}; }

  // Of a group: the shard of another of its collectives.
  Shard with_ordinal(uint64_t ordinal) const {
    return {address / kLanes * kLanes + ordinal / kOrdinalsInTurn % kLanes};
  }

  Kind kind() const { return static_cast<Kind>(address >> 62); }
  bool is_group() const { return kind() == Kind::kGroup || kind() == Kind::kKernels; }
  int32_t from() const { return static_cast<int32_t>(address >> 31); }
  int32_t to() const { return static_cast<int32_t>(address & INT32_MAX); }

  uint64_t address;
};

// The address of one rank's records from a stretch of its calls or operations, or of its time.
struct RankWindow {
  static constexpr int kIndexBits = 14;

  static uint64_t address(int32_t rank, uint64_t window) {
    return static_cast<uint64_t>(rank) << 32 | (window & UINT32_MAX);
  }
  static uint64_t holding(int32_t rank, uint64_t index) {
    return address(rank, index >> kIndexBits);
  }
  static int32_t rank_of(uint64_t address) { return static_cast<int32_t>(address >> 32); }
  static ParcelSpan all_of(ParcelSpan sorted, int32_t rank) {
    return parcels_in(sorted, address(rank, 0), address(rank, UINT32_MAX));
  }
};

enum class Lateness : uint16_t { kLateSender, kLateReceiver, kCollective, kOneSided };

// As the `kind` of the table `waits`.
inline std::string_view name_of(Lateness kind) {
  constexpr std::string_view kNames[] = {"late_sender", "late_receiver", "collective", "one_sided"};
  return kNames[static_cast<size_t>(kind)];
}

// The part of a call that passed before a partner had come: an edge of the graph of what waited for
// what. Before they are judged, several may claim one call.
struct Wait {
  enum class Tie : uint16_t {
    kNeeded,       // The call could not have ended without this partner.
    kPossible,     // It merely came before the call ended.
    kUnexplained,  // The partner, or when it came, is not known.
    kWithinError,  // The wait is shorter than the error of the two clocks.
  };

  uint64_t call = 0, begin_ns = 0, length_ns = 0;
  uint64_t shift_ns = 0;  // From this rank's clock to the cause's, modulo 2^64.
  int32_t cause = 0;      // A rank.
  uint32_t cause_thread = 0, thread = 0, site = 0;
  Lateness kind = Lateness::kLateSender;
  Tie tie = Tie::kUnexplained;
  uint32_t unused = 0;

  // All of the call that waited for `endpoint`.
  static Wait unexplained(const Endpoint& endpoint) {
    return {.call = endpoint.call,
            .begin_ns = endpoint.begin_ns(),
            .length_ns = endpoint.length_ns,
            .thread = endpoint.thread,
            .site = endpoint.site};
  }

  bool has_cause() const { return tie <= Tie::kPossible; }
  Interval span() const { return {begin_ns, begin_ns + length_ns}; }
};

}  // namespace hpcprof::report
