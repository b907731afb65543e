// Counts a thread's operations while they get no records, so that later ones can still be paired.
// common/format/listing_records.h shows what is written when the listing resumes.
#pragma once

#include <map>
#include <unordered_map>
#include <variant>
#include <vector>

#include "common/format/encoder.h"
#include "common/format/event_records.h"
#include "common/format/listing_records.h"

namespace hpcprof {

class FoldedOperations {
 public:
  void add(const format::Send& send);
  void add(const format::Post& post);
  void add(const format::Receive& receive);
  void add(const format::Completion& completion);
  void add(const format::Collective& collective);
  void add(const format::Access& access);

  // Takes over the counts of another thread.
  void add(const FoldedOperations& other);

  // Writes what has been counted, and forgets it. Returns false, and writes nothing, if that would
  // take more than `most_bytes` or the counts are not whole.
  struct LatestCall {
    uint32_t site = 0;
    uint64_t end_ns = 0;
  };
  bool resume(format::Encoder& out, LatestCall latest, uint64_t most_bytes);

 private:
  // An operation that has begun and not ended.
  struct Open {
    enum class Kind : uint8_t { kSend, kReceive, kOther, kEnded };
    uint64_t id = 0;
    uint32_t comm = 0;
    int32_t peer = 0, tag = 0;
    Kind kind = Kind::kOther;
  };

  using Ending = std::variant<format::Receive, format::Completion>;

  size_t size() const {
    return open_.size() - ended_ + endings_.size() + messages_.size() + collectives_.size();
  }
  bool has_room();
  void give_up();
  void begin(const Open& operation);
  Open end(uint64_t id);
  void keep(const Ending& ending);
  void count_messages(const format::FoldedMessages& more);
  void count_message(uint32_t comm, int32_t peer, int32_t tag, bool sent);
  void count_collective(uint32_t comm, uint32_t request);

  std::vector<Open> open_;  // By id. Those that have ended are removed in batches.
  size_t ended_ = 0;
  std::vector<Ending> endings_;  // Of operations whose beginnings have records.
  std::unordered_map<uint64_t, format::FoldedMessages> messages_;
  std::map<std::pair<uint32_t, uint32_t>, uint64_t> collectives_;  // By communicator and request.
  uint64_t last_id_ = 0;
  bool is_whole_ = true;
};

}  // namespace hpcprof
