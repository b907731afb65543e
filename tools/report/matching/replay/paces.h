// How much of each stretch of one rank's work is left in each scenario. A pace is a row of such
// factors, and pace 0 leaves all as it was.
//
// Ranges, calls and kernels have exact times. A function is known by its samples: a long stretch
// has enough of its own, and short ones share those of all that are about as long and lie between
// the same calls.
#pragma once

#include <deque>

#include "tools/report/input/stack_fold.h"
#include "tools/report/matching/rank_trace.h"
#include "tools/report/matching/replay/speedups.h"
#include "tools/report/model/sample_labels.h"

namespace hpcprof::report::replay {

class Paces final : public EventSink {
 public:
  using TakeWork = std::function<void(uint64_t ns, uint32_t pace)>;

  Paces(const Process& process, const Definitions& definitions, const Symbols& symbols,
        const Speedups& speedups, uint32_t main_thread, Interval region, BlockStore& store);

  // First it reads the process's events.
  Needs needs() const override;
  void add(const Slice& slice) override;
  void add(const Total& total) override;
  void add(const Sample& sample) override;
  void finish() override;

  // Then it is told which threads are replayed, and asked about the host's time in its order.
  void begin(std::set<uint32_t> threads);
  NameSet of_site(uint32_t slot) const { return sites_[slot]; }
  uint32_t pace_of(NameSet names);

  // The names of the ranges and calls that are open. It lowers `until_ns` to their next change.
  NameSet open_at(uint64_t time_ns, uint64_t& until_ns);
  NameSet of_ranges() const { return ranges_; }

  // Splits the work that was done in `span`. `place` tells which calls it lies between.
  void split(Interval span, uint64_t work_ns, NameSet open, uint64_t place, const TakeWork& take);

  // Notes the time of something with exact times that was replayed.
  void count(NameSet names, uint64_t ns);

  // At the end: the factors by pace and scenario, and what the rank has of each name.
  std::vector<double> factors() const;
  std::vector<NameUse> uses() const;

 private:
  struct Cover {
    uint64_t begin_ns = 0, length_ns = 0, thread = 0;

    bool operator<(const Cover& other) const { return begin_ns < other.begin_ns; }
  };

  struct Name {
    NameUse use;
    Reorder<Cover> unsorted;
    std::optional<ParcelReader<Cover>> covers;
    uint64_t open_until_ns = 0;
    std::map<uint32_t, uint64_t> by_thread;  // Its time in the region.
  };

  using Tally = std::map<NameSet, uint64_t>;

  struct Pace {
    NameSet names = 0;
    uint32_t fallback = 0;  // Whose samples it takes if it has none.
    uint64_t work_ns = 0;
    Tally sampled{};
  };

  NameSet of_frame(uint32_t frame);
  void tally_samples(Interval span);
  uint32_t sampled_pace(NameSet open, uint64_t key, uint32_t fallback);
  uint64_t whole_of(const Tally& sampled, uint64_t work_ns) const;

  const Process& process_;
  const Definitions& definitions_;
  const Symbols& symbols_;
  const Speedups& speedups_;
  const uint32_t main_thread_;
  const Interval region_;
  BlockStore& store_;
  SampleLabels labels_;
  std::vector<NameSet> sites_;  // By slot.
  StackFold<NameSet> frames_;   // With their callers.
  NameSet ranges_ = 0, sampled_ = 0;
  std::deque<Name> names_;
  std::set<uint32_t> threads_;

  Outbox<Cover> cover_outbox_;              // By name.
  Outbox<LabelledInterval> sample_outbox_;  // On the CPU, and off it. The label is a NameSet.
  Parcels covers_, samples_;
  std::optional<ParcelReader<LabelledInterval>> on_cpu_, off_cpu_;
  Tally tally_;  // Of the current stretch.

  std::vector<Pace> paces_ = std::vector<Pace>(1);
  std::unordered_map<NameSet, uint32_t> exact_paces_{{0, 0}};
  std::unordered_map<uint64_t, uint32_t> sampled_paces_;
};

}  // namespace hpcprof::report::replay
