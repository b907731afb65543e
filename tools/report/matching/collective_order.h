// Writes one rank's collectives to their groups. Every member of a communicator makes the same
// ones in the same order, so the Nth of each meet. A persistent one counts its starts by itself.
#pragma once

#include <map>
#include <optional>
#include <unordered_map>

#include "tools/report/matching/endpoint_writer.h"
#include "tools/report/matching/thread_gaps.h"
#include "tools/report/util/reorder.h"

namespace hpcprof::report {

class CollectiveOrder {
 public:
  struct Collective {
    uint64_t id = 0;
    uint32_t communicator = 0;  // A slot.
    uint32_t request = 0;       // As in format::Access.
    CallRole role = CallRole::kOther;
    int32_t root = format::kNone;
    CallRef poster;
    uint64_t operation = Endpoint::kNoOperation;
    bool is_pending = false;
    bool is_known = true;  // False for a start whose request the file does not name.
    uint32_t bytes = 0;

    bool operator<(const Collective& other) const { return id < other.id; }
  };

  // With threads, a file is not in the order of posting. If `is_doubtful`, that order is not known.
  // `gaps` is null unless the rank has both threads and gaps.
  CollectiveOrder(EndpointWriter& writer, const Definitions& definitions, bool has_threads,
                  bool is_doubtful, const ThreadGaps* gaps);

  void add(const Collective& collective);

  void add(const format::FoldedCollectives& folded);

  // For a blocking collective that the caller writes itself, in a rank with one thread in MPI.
  uint32_t take_ordinal(uint32_t communicator) { return ordinals_[communicator]++; }

  // `call` is null if it was freed or failed. False if no pending collective has this id.
  bool end(uint64_t id, const CallRef* call);

  // Gives `call`, which never returned, the oldest one that is pending on a communicator.
  bool await(const CallRef& call, uint32_t communicator);

  bool is_broken() const { return is_broken_; }

  void finish();

 private:
  // What the communicators with the same members share.
  struct Membership {
    uint64_t hash = 0;
    uint32_t position = 0, size = 0;
    int32_t next_rank = 0;
    uint16_t flags = 0;
  };

  struct Pending {
    Collective collective;
    std::optional<uint32_t> ordinal = {};
    std::optional<CallRef> finisher = {};
    bool has_ended = false;
  };

  void number(const Collective& collective);
  void write(const Collective& collective, uint32_t ordinal, const CallRef* finisher);
  const Membership& membership(const Group& group);

  EndpointWriter& writer_;
  const Definitions& definitions_;
  const bool has_threads_, is_doubtful_;
  const ThreadGaps* const gaps_;
  size_t taken_counts_ = 0;
  Reorder<Collective> unordered_;
  std::map<uint64_t, Pending> pending_;            // By id.
  std::vector<uint32_t> ordinals_;                 // The next ones, by the communicator's slot.
  std::unordered_map<uint64_t, uint32_t> starts_;  // The same, by slot and request.
  std::vector<Membership> memberships_;            // By the group's index.
  uint64_t last_id_ = 0;
  bool is_broken_ = false;
};

}  // namespace hpcprof::report
