// Gives a time to the empty polls that a thread has only counted: what its timed ones from the same
// site took.
#pragma once

#include <vector>

#include "writer/tracks/event_chunk.h"

namespace hpcprof {

class UntimedPolls {
 public:
  // An empty poll that was timed, less the read of the clock that this took.
  void learn(uint32_t site, uint64_t ns);

  void add(uint32_t site, uint64_t calls);
  bool empty() const { return waiting_.empty(); }
  void clear() { waiting_.clear(); }

  // The time inside those that were added, and with the loop around them.
  uint64_t inside_ns() const;
  uint64_t turns_ns() const;
  // They are known to have taken so long, with that loop.
  void learn_turns(uint64_t ns);

  // Puts them in a span, and returns the rest of its time.
  uint64_t move_to(SiteTotals& totals, uint64_t begin_ns, uint64_t end_ns);

 private:
  static constexpr uint64_t kScale = 16;  // The means are in such parts of a nanosecond.

  struct Count {
    uint32_t site;
    uint64_t calls;
  };

  uint64_t calls() const;
  uint64_t inside_ns(const Count& count) const;

  std::vector<Count> waiting_;
  std::vector<uint32_t> mean_by_site_;
  uint64_t mean_turn_ = 0;
};

}  // namespace hpcprof
