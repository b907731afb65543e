// Keeps each stack's totals on the recording thread, and writes snapshots of those that changed.
//
// Only the report knows which stacks end in one line, and a line's peak is not the sum of theirs.
// So besides the snapshot of each flush, one is taken whenever live bytes are about to fall after a
// rise. A credit of records bounds how fast those make the file grow.
#pragma once

#include <map>
#include <vector>

#include "collectors/heap/event_queue.h"
#include "collectors/heap/stack_table.h"
#include "writer/tracks/process_track.h"

namespace hpcprof::allocations {

class HeapTrack final : public ProcessTrack {
 public:
  HeapTrack(EventQueue& events, const StackTable& stacks) : events_(events), stacks_(stacks) {}

  void drain(TrackContext& context, bool is_final) override;
  void flush(TrackContext& context, bool is_final) override;

 private:
  struct Totals {
    uint64_t live = 0, written_live = 0;
    uint64_t peak = 0, samples = 0, allocated = 0;  // These and the next are not yet written.
    double calls = 0, variance = 0;
    std::optional<uint32_t> frame;
    bool has_changed = false;

    uint64_t rise() const { return live - std::min(live, written_live); }
  };

  struct Mapping {
    uint64_t end, weight;
    uint64_t position;  // Of its event.
    uint32_t stack;
  };

  void take(TrackContext& context, const HeapEvent& event, uint64_t position);
  void allocate(const HeapEvent& event);
  void release(TrackContext& context, uint32_t stack, uint64_t weight);
  void unmap(TrackContext& context, uint64_t begin, uint64_t end, uint64_t before);
  Totals& change(uint32_t stack);
  void snapshot(TrackContext& context);

  static constexpr int64_t kFullCredit = 20'000;

  EventQueue& events_;
  const StackTable& stacks_;
  std::vector<Totals> totals_;            // By stack.
  std::vector<uint32_t> changed_;         // Since the last snapshot.
  std::map<uint64_t, Mapping> mappings_;  // By their first address.
  uint64_t rise_ = 0;                     // The sum of all stacks'.
  uint64_t unseen_ = 0;                   // Its most before a fall that took no snapshot.
  int64_t credit_ = kFullCredit;
  uint64_t last_pass_ns_ = now_ns(), pass_ns_ = last_pass_ns_, changed_since_ns_ = 0;
  bool has_given_up_ = false;
  bool has_ended_ = false;  // Other threads may go on allocating while the process exits.
};

}  // namespace hpcprof::allocations
