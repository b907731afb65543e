// What matching holds in memory for partners that may still come.
#include "tools/report/matching/shards.h"

#include <gmock/gmock.h>

#include "tools/report/matching/rank_trace.h"

namespace hpcprof::report::shards_test {

using testing::ElementsAre;

// An endpoint that is held comes out only after the later ones.
struct Order : MatchSink {
  void message(const Participant& /*send*/, const Participant& /*receive*/,
               uint64_t /*ordinal*/) override {}
  void collective(std::span<const Participant> members) override {
    lines.push_back(std::to_string(members.front()->tag) +
                    (members.size() == 2 ? " met" : " held"));
  }
  void alone(const Participant& one, std::optional<int32_t> /*absent*/, bool /*is_send*/) override {
    lines.push_back(std::to_string(one->tag) + " let go");
  }

  std::vector<std::string> lines;
};

// Collective N is at time 100 N. Rank 0 lists four, and rank 1 only the first and the last.
std::vector<std::string> order_with(const std::vector<Interval>& gaps_of_rank_1) {
  BlockStore store;
  IdTable<RankOutline> ranks;
  Clocks clocks;
  Parcels parcels;
  for (const int32_t rank : {0, 1}) {
    RankOutline& outline = ranks.obtain(static_cast<uint32_t>(rank));
    outline.rank = rank;
    if (rank == 1) outline.unlisted = gaps_of_rank_1;
    clocks.add(rank, outline.clock);
    Outbox<Endpoint> endpoints(store, static_cast<uint64_t>(rank));
    for (int32_t n = 1; n <= 4; n += rank == 0 ? 1 : 3) {
      endpoints.append(Shard::group(0, 0).address) = {.key = 1,
                                                      .post_ns = 100 * static_cast<uint64_t>(n),
                                                      .tag = n,
                                                      .flags = Endpoint::kPosted};
    }
    for (const Parcel& parcel : endpoints.finish()) parcels.push_back(parcel);
  }
  Order order;
  EXPECT_TRUE(match_shard(store, parcels, ranks, clocks, order));
  return order.lines;
}

TEST(Shards, DoNotHoldCollectivesThatLieInAnotherMembersGap) {
  EXPECT_THAT(order_with({{150, 350}}), ElementsAre("1 met", "2 let go", "3 let go", "4 met"));
  EXPECT_THAT(order_with({}),
              testing::AllOf(testing::Contains("2 held"), testing::Contains("4 met")));
}

}  // namespace hpcprof::report::shards_test
