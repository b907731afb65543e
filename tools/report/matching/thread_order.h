// Checks that a rank's threads used each channel in the order of their operations' ids. An id is
// taken just after its call, so that holds unless two threads were in calls on the channel at once.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "tools/report/matching/rank_trace.h"
#include "tools/report/matching/thread_gaps.h"

namespace hpcprof::report {

// One side's view of a channel. In a posted receive, `peer` and `tag` may be kAny.
struct ChannelKey {
  uint64_t communicator = 0;
  int32_t peer = 0, tag = 0;
  bool is_send = false;

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the generated body.
  auto operator<=>(const ChannelKey&) const = default;
};

class ThreadOrder {
 public:
  // The call that posted an operation.
  struct Posting {
    enum class Timing : uint8_t {
      kWhole,
      kCut,      // At a window's edge.
      kOutside,  // It lies outside the windows, or in a gap. `span` is some moment before it.
      kUntimed,  // The same, but it may lie among listed calls.
    };

    uint64_t id = 0;
    Interval span;
    uint32_t thread = 0;
    Timing timing = Timing::kWhole;

    bool is_listed() const { return timing <= Timing::kCut; }
  };

  // On a channel that has one, only whole calls that had ended by `from_ns` are sure of their
  // place.
  struct Doubt {
    uint64_t from_ns = kUnbounded;
    SharedChannel cause = SharedChannel::kNone;

    bool covers(const Posting& posting) const {
      return posting.timing != Posting::Timing::kWhole || posting.span.end_ns > from_ns ||
             posting.span.begin_ns >= from_ns;
    }
    bool operator==(const Doubt&) const = default;
  };
  using Doubts = std::map<ChannelKey, Doubt>;

  // Gives the lowest id that may belong to a channel and has not been added; kUnbounded if none.
  using FirstMissing = std::function<uint64_t(const ChannelKey&)>;

  ThreadOrder(const Process& process, const ThreadGaps* gaps, FirstMissing first_missing)
      : process_(process), gaps_(gaps), first_missing_(std::move(first_missing)) {}

  // In the order in which they go to their links.
  void add(const ChannelKey& channel, const Posting& next);

  // None of the operations that are still missing was posted before `missing_from_ns`.
  Doubts finish(uint64_t missing_from_ns);

 private:
  struct History {
    std::optional<Posting> last, last_listed;
    bool has_unseen_turn = false;  // Since `last_listed`, an outside call had another's beside it.
    uint64_t first_edge_ns = kUnbounded;  // Before the first turn with a cut or outside call.
  };

  void doubt(const ChannelKey& channel, const History& history, uint64_t from_ns,
             SharedChannel cause);
  bool has_break(const Posting& earlier, const Posting& later) const;
  void forget_idle_channels();

  const Process& process_;
  const ThreadGaps* const gaps_;
  const FirstMissing first_missing_;
  std::map<ChannelKey, History> histories_;
  History forgotten_;  // Stands for the channels that were idle for long.
  size_t forget_at_ = 1 << 16;
  Doubts doubts_;
};

}  // namespace hpcprof::report
