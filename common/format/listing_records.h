// The records of a file that lists only stretches of its run, as one near --max-size does.
//
// Between two stretches a thread's operations have no records, and a Gap says so. Before the next
// stretch, or when it ends, the thread makes up for them, so that later operations can be paired:
//
//   Resume
//   FoldedMessages and FoldedCollectives    what began and ended in between
//   an Unlisted that is not `counted`, with these operations:
//     the ends of those that were open at the Gap
//     the beginnings of the messages that are open now
#pragma once

#include "common/base/hash.h"
#include "common/format/record_traits.h"

namespace hpcprof::format {

// In definitions chunks. From this time on, events are listed, or are only in totals. A file begins
// with listing on.
struct Listing {
  static constexpr RecordType kType{250, "listing"};
  uint64_t time_ns = 0;
  bool on = false;
  static void fields(auto& r, auto&& visit) {
    visit("time_ns", r.time_ns);
    visit("on", r.on);
  }
};

// Ends the thread's Gap.
struct Resume {
  static constexpr RecordType kType{251, "resume"};
  uint64_t last_id = 0;  // The highest that an operation in the gap had.
  uint64_t time_ns = 0;  // All of the gap's calls had ended by then.
  static void fields(auto& r, auto&& visit) {
    visit("last_id", r.last_id);
    visit("time_ns", r.time_ns);
  }
};

// A program may use any number of tags, so they are added up. Two sets of messages whose sums are
// equal have equally many of each tag, but for a chance of about 2^-64.
constexpr uint64_t hash_of_tag(int32_t tag) {
  return hash_combine(hash_combine(0, static_cast<uint32_t>(tag)), 0);
}

// The messages that were sent to one peer, or received from it.
struct FoldedMessages {
  static constexpr RecordType kType{252, "folded_messages"};
  uint32_t comm = 0;
  int32_t peer = 0;
  bool sent = false;
  uint64_t count = 0;
  uint64_t tag_sum = 0;  // Of hash_of_tag, modulo 2^64.
  static void fields(auto& r, auto&& visit) {
    visit("comm", r.comm);
    visit("peer", r.peer);
    visit("sent", r.sent);
    visit("count", r.count);
    visit("tag_sum", r.tag_sum);
  }
};

// The collectives that were begun on a communicator, or the starts of one persistent collective.
struct FoldedCollectives {
  static constexpr RecordType kType{253, "folded_collectives"};
  uint32_t comm = 0;
  uint32_t request = 0;  // As in Access.
  uint64_t count = 0;
  static void fields(auto& r, auto&& visit) {
    visit("comm", r.comm);
    visit("request", r.request);
    visit("count", r.count);
  }
};

}  // namespace hpcprof::format
