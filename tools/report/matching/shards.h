// Brings together the endpoints of one shard. They meet by their order, never by their times, which
// only decide whose turn it is so that few have to be held for their partners.
#pragma once

#include <optional>

#include "tools/report/matching/clocks.h"
#include "tools/report/matching/endpoint.h"
#include "tools/report/util/id_table.h"

namespace hpcprof::report {

struct RankOutline;

struct Participant {
  int32_t rank;
  const HostClock* clock;
  const Endpoint* endpoint;

  const Endpoint* operator->() const { return endpoint; }
};

class MatchSink {
 public:
  virtual ~MatchSink() = default;

  // One of the two may lack its times. `ordinal` numbers the sends of their link.
  virtual void message(const Participant& send, const Participant& receive, uint64_t ordinal) = 0;

  // Members that were not recorded, or have not come, are missing.
  virtual void collective(std::span<const Participant> members) = 0;

  // The same, if some member's time is not known. That one was probably the last, whose call is the
  // shortest, so no one can be blamed.
  virtual void untimed_collective(std::span<const Participant> members) {
    for (const Participant& one : members) alone(one, std::nullopt, false);
  }

  // `holder` gave up a lock that `waiter` needed, while that was in its call. The lock had been
  // taken without a break since `held_since`, on the scale that hosts share.
  virtual void lock(const Participant& /*waiter*/, const Participant& /*holder*/,
                    int64_t /*held_since*/) {}

  // One without a partner. `absent` is the rank whose file holds none for it, if that is certain.
  virtual void alone(const Participant& /*one*/, std::optional<int32_t> /*absent*/,
                     bool /*is_send*/) {}
};

// False if some endpoints were left alone for want of memory.
bool match_shard(const BlockStore& store, ParcelSpan shard, const IdTable<RankOutline>& ranks,
                 const Clocks& clocks, MatchSink& sink);

}  // namespace hpcprof::report
