// Finds the part of each MPI call that was spent before a partner had come. Each partner makes a
// claim on the call, and a judge then settles all the claims on one call.
#pragma once

#include "tools/report/matching/rank_trace.h"
#include "tools/report/matching/shards.h"

namespace hpcprof::report {

class ClaimWriter : public MatchSink {
 public:
  ClaimWriter(const IdTable<RankOutline>& ranks, const Clocks& clocks, Outbox<Wait>& claims)
      : ranks_(ranks), clocks_(clocks), claims_(claims) {}

  void message(const Participant& send, const Participant& receive, uint64_t ordinal) override;
  void collective(std::span<const Participant> members) override;
  void lock(const Participant& waiter, const Participant& holder, int64_t held_since) override;
  void alone(const Participant& one, std::optional<int32_t> absent, bool is_send) override;

 private:
  void claim(const Participant& waiter, const Participant& partner, Lateness kind, Wait::Tie tie);
  void need(const Participant& waiter, const Participant* partner);
  void claim_for_early_leavers(std::span<const Participant> members, const Participant& last);
  void need_the_last(std::span<const Participant> members);
  void need_the_root(std::span<const Participant> members);
  void need_those_before(std::span<const Participant> members);
  void add(const Participant& waiter, uint64_t until_ns, uint64_t cause_ns, int32_t cause,
           uint32_t cause_thread, Lateness kind, Wait::Tie tie);

  const IdTable<RankOutline>& ranks_;
  const Clocks& clocks_;
  Outbox<Wait>& claims_;
};

// Writes the waits of one RankWindow of a rank's calls, in their order, to the same address.
void judge_claims(const BlockStore& store, ParcelSpan claims, const Clocks& clocks,
                  Outbox<Wait>& waits);

}  // namespace hpcprof::report
