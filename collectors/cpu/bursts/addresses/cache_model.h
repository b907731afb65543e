// Replays a thread's trace on its three caches, and sums the traffic of each basic block.
//
// L2 and L3 see all of a burst, in a sixteenth of their sets. L1 has too few sets to sample, so it
// sees every address, but only in a few pieces of the burst. A line that is written counts as a
// write-back to come, against the block that wrote it.
#pragma once

#include <array>

#include "collectors/cpu/bursts/addresses/cache_level.h"
#include "collectors/cpu/bursts/addresses/traced_code.h"
#include "writer/buffers/burst_entries.h"

namespace hpcprof::bursts {

using CacheSizes = std::array<uint64_t, 3>;  // In bytes, from L1 on.

class CacheModel {
 public:
  explicit CacheModel(const CacheSizes& sizes);

  const CacheSizes& sizes() const { return sizes_; }

  // The copies have been thrown away, and sites and blocks will be numbered anew.
  void forget_code();

  void begin_burst(uint64_t seed);
  void replay(Trace trace, const TracedCode& code);

  // Whether the burst may end, if it is to settle L2, or L3 too.
  bool has_seen_enough(bool of_l3) const;

  // Fills `items` with the blocks that did most. Returns the record, without its times.
  format::AddressBurst end_burst(const TracedCode& code, std::vector<BlockItem>& items);

  // Whether the last burst ran mostly code that bursts have seen little of with L2 settled, or that
  // none has seen with L3 settled.
  bool is_code_new(bool to_l3) const { return is_code_new_[to_l3 ? 1 : 0]; }

  // Whether the burst has come to the part that counts for L2, or for L3.
  bool has_overflowed(bool of_l3) const { return (of_l3 ? l3_ : l2_).has_overflowed(); }

 private:
  enum Level { kL1, kL2, kL3 };

  // The fills of L1 by one site, by which a prefetcher would judge it.
  struct SiteState {
    uint32_t way = 0;  // Of its latest access.
    uint64_t line = 0;
    int64_t step = 0;
    int32_t irregularity = 0;  // Above 0 if most of its recent fills were unforeseen.
  };
  // A line of an earlier burst is as far away as the bursts happened to fall, so a few bursts'
  // mean distance scatters widely. It cannot truly exceed the data that are resident. That bounds
  // the sum over all bursts, since a bound on each would make the mean too low.
  struct DistanceBound {
    uint64_t found = 0, most = 0;

    void apply(format::BlockTraffic& sums, uint64_t resident_bytes);
  };
  // The bursts that a block ran in.
  struct Settling {
    uint64_t l2_words = 0;  // Of those that settled L2.
    bool has_l3 = false;
    std::array<DistanceBound, 2> bounds{};  // In L2 and L3.
  };
  struct L1Line {
    uint64_t used = 0;    // A bit for each byte.
    uint32_t filler = 0;  // In `items_`, from 1; 0 if its fill was not counted.
  };

  BlockItem& item_of(uint32_t block) {
    if (item_numbers_[block] == 0) add_item(block);
    return items_[item_numbers_[block] - 1].second;
  }
  void add_item(uint32_t block);
  void replay_l1(Trace trace, const TracedCode& code);
  [[gnu::always_inline]] inline void access_l1(SiteState& state, const AccessSite& site,
                                               Address address, uint64_t size,
                                               format::BlockTraffic& sums);
  void replay_outer(Trace trace, const TracedCode& code);
  void access_outer(uint32_t number, const AccessSite& site, uint64_t line);
  void add_runs(const TracedCode& code);
  void count_from_now(Level level, const TracedCode& code);

  const CacheSizes sizes_;
  CacheSets l1_;
  SampledLevel l2_, l3_;
  std::vector<L1Line> l1_lines_;
  std::vector<SiteState> states_;       // By site.
  std::vector<uint32_t> runs_;          // By site, since add_runs.
  std::vector<uint32_t> item_numbers_;  // By block: its place in `items_`, from 1, or 0.
  std::vector<Settling> settlings_;     // By block.
  std::vector<std::pair<uint32_t, BlockItem>> items_;  // The blocks that ran in this burst.
  uint64_t words_ = 0;                                 // Of this burst.
  uint64_t far_hits_ = 0, l3_misses_ = 0;              // Since L3 overflowed.
  bool counts_l1_ = false, is_streaming_ = true, has_wide_entries_ = false;
  std::array<bool, 2> is_code_new_{};
};

}  // namespace hpcprof::bursts
