// The records of events chunks: what one thread did.
//
// A Call or an Unlisted is followed by that call's operations (Send to Access), possibly into the
// thread's next chunk. Each call is counted once, by a Call or in a Summary. Each byte is counted
// once, by an operation or in a Summary.
//
// An operation's `id` is unique in the process and rises in the order of posting. An operation
// that is `pending` ends later, on any thread, with a Completion of the same id; a Post ends with
// a Receive or a Completion.
#pragma once

#include "common/format/record_traits.h"
#include "common/format/wall_time_records.h"

namespace hpcprof::format {

// Values of `peer`, `root` and `tag` that are not a rank or a tag.
constexpr int32_t kAny = -1;      // MPI_ANY_SOURCE or MPI_ANY_TAG
constexpr int32_t kNone = -2;     // The call has no such argument.
constexpr int32_t kUnknown = -3;  // A process outside this MPI_COMM_WORLD.

struct Call {
  static constexpr RecordType kType{1, "call", Timing::kSpan};
  uint64_t begin_ns = 0, end_ns = 0;
  uint32_t site = 0;
  static void fields(auto& r, auto&& visit) { visit("site", r.site); }
};

// Stands for a call that is not listed, so that its operations keep their place in the order.
struct Unlisted {
  static constexpr RecordType kType{2, "unlisted"};
  uint32_t site = 0;
  bool counted = false;  // False outside the window: the operations then serve only for pairing.
  static void fields(auto& r, auto&& visit) {
    visit("site", r.site);
    visit("counted", r.counted);
  }
};

struct Send {
  static constexpr RecordType kType{3, "send"};
  uint64_t id = 0, bytes = 0;
  uint32_t comm = 0;
  int32_t peer = 0, tag = 0;
  bool pending = false;
  static void fields(auto& r, auto&& visit) {
    visit("id", r.id, Serial{});
    visit("comm", r.comm);
    visit("peer", r.peer);
    visit("tag", r.tag);
    visit("pending", r.pending);
    visit("bytes", r.bytes);
  }
};

// A receive that was posted, or a message that a matching probe took.
struct Post {
  static constexpr RecordType kType{4, "post"};
  uint64_t id = 0;
  uint32_t comm = 0;
  int32_t peer = 0, tag = 0;
  static void fields(auto& r, auto&& visit) {
    visit("id", r.id, Serial{});
    visit("comm", r.comm);
    visit("peer", r.peer);
    visit("tag", r.tag);
  }
};

// A message that arrived, with its true source, tag and size.
struct Receive {
  static constexpr RecordType kType{5, "receive"};
  uint64_t id = 0, bytes = 0;
  uint32_t comm = 0;
  int32_t peer = 0, tag = 0;
  uint32_t site = 0;    // The call that asked for the message, which its bytes count for.
  bool posted = false;  // It ends a Post. Otherwise it was posted by this very call.
  static void fields(auto& r, auto&& visit) {
    visit("id", r.id, Serial{});
    visit("comm", r.comm);
    visit("peer", r.peer);
    visit("tag", r.tag);
    visit("site", r.site);
    visit("posted", r.posted);
    visit("bytes", r.bytes);
  }
};

enum class Outcome : uint32_t {
  kDone = 0,
  kCancelled = 1,  // No message was sent or received.
  kUnseen = 2,     // The request was freed or failed: it takes effect, but its status is unknown.
  kUncertain = 3,  // It was freed after MPI_Cancel, so it may or may not take effect.
};

struct Completion {
  static constexpr RecordType kType{6, "completion"};
  uint64_t id = 0;
  uint64_t bytes_received = 0;  // Of a file read. They count for `site`, which began it.
  uint32_t site = 0;
  Outcome outcome = Outcome::kDone;
  static void fields(auto& r, auto&& visit) {
    visit("id", r.id, Serial{});
    visit("outcome", r.outcome);
    visit("site", r.site);
    visit("bytes_received", r.bytes_received);
  }
};

// Every member of `comm` records the same collectives on it, in the same order.
struct Collective {
  static constexpr RecordType kType{7, "collective"};
  uint64_t id = 0, bytes_sent = 0, bytes_received = 0;
  uint32_t comm = 0;
  int32_t root = 0;
  bool pending = false;
  static void fields(auto& r, auto&& visit) {
    visit("id", r.id, Serial{});
    visit("comm", r.comm);
    visit("root", r.root);
    visit("pending", r.pending);
    visit("bytes_sent", r.bytes_sent);
    visit("bytes_received", r.bytes_received);
  }
};

// An operation that takes no place in any order: one-sided, file I/O, a probe, or the start of a
// persistent collective. The calls that open and close an epoch have one for each peer in it.
struct Access {
  static constexpr RecordType kType{8, "access"};
  uint64_t id = 0, bytes_sent = 0, bytes_received = 0;
  uint32_t comm = 0;
  int32_t peer = 0, tag = 0;
  bool pending = false;
  bool exclusive = false;  // Of a lock.
  // For the start of a persistent collective: its place among those made on `comm`, from 1, and
  // the site that made it.
  uint32_t request = 0, request_site = 0;
  static void fields(auto& r, auto&& visit) {
    visit("id", r.id, Serial{});
    visit("comm", r.comm);
    visit("peer", r.peer);
    visit("tag", r.tag);
    visit("pending", r.pending);
    visit("bytes_sent", r.bytes_sent);
    visit("bytes_received", r.bytes_received);
    visit("exclusive", r.exclusive);
    visit("request", r.request);
    visit("request_site", r.request_site);
  }
};

// Calls from one site that are not listed, from the first one's begin to the last one's end.
struct Summary {
  static constexpr RecordType kType{9, "summary", Timing::kSpan};
  uint64_t begin_ns = 0, end_ns = 0;
  uint32_t site = 0;
  bool polls = false;  // A run of empty polls, with no listed call of this thread inside it.
  uint64_t calls = 0, total_ns = 0, min_ns = 0, max_ns = 0;
  uint64_t bytes_sent = 0, bytes_received = 0;  // Only of operations that have no record.
  uint64_t idle_ns =
      0;  // Of polls: the time between them and their neighbours in which nothing was done.
  uint64_t estimated_ns = 0;  // Of polls that were not timed. The next listed call may be one.
  static void fields(auto& r, auto&& visit) {
    visit("site", r.site);
    visit("polls", r.polls);
    visit("bytes_sent", r.bytes_sent);
    visit("bytes_received", r.bytes_received);
    visit("calls", r.calls);
    visit("total_ns", r.total_ns);
    visit("min_ns", r.min_ns);
    visit("max_ns", r.max_ns);
    visit("idle_ns", r.idle_ns);
    visit("estimated_ns", r.estimated_ns);
  }
};

// The time that hpcprof took between a thread's MPI calls, besides what is in Summary::idle_ns.
struct OwnTime {
  static constexpr RecordType kType{172, "own_time", Timing::kSpan};
  uint64_t begin_ns = 0, end_ns = 0;
  uint64_t total_ns = 0;
  static void fields(auto& r, auto&& visit) { visit("total_ns", r.total_ns); }
};

// Messages to one peer that have no Send record.
struct Traffic {
  static constexpr RecordType kType{10, "traffic"};
  int32_t peer = 0;
  uint64_t messages = 0, bytes = 0;
  static void fields(auto& r, auto&& visit) {
    visit("peer", r.peer);
    visit("messages", r.messages);
    visit("bytes", r.bytes);
  }
};

// Operations of this thread are missing from here on, so later ones cannot be paired unless a
// Resume follows.
struct Gap {
  static constexpr RecordType kType{11, "gap"};
  uint64_t time_ns = 0;  // Of the first such call: its end if it is counted, otherwise its begin.
  static void fields(auto& r, auto&& visit) { visit("time_ns", r.time_ns); }
};

struct Sample {
  static constexpr RecordType kType{12, "sample", Timing::kTick};
  uint64_t time_ns = 0;
  uint32_t frame = 0;                // The innermost one.
  uint32_t periods = 0;              // The CPU time that it stands for, in Process::period_ns.
  RunState state = RunState::kUser;  // One of those on a CPU.
  static void fields(auto& r, auto&& visit) {
    visit("periods", r.periods);
    visit("frame", r.frame);
    visit("state", r.state);
  }
};

// Samples of one stack and state that are not listed.
struct SampleTotal {
  static constexpr RecordType kType{13, "sample_total"};
  uint32_t frame = 0;
  uint64_t samples = 0, periods = 0;
  RunState state = RunState::kUser;
  static void fields(auto& r, auto&& visit) {
    visit("frame", r.frame);
    visit("samples", r.samples);
    visit("periods", r.periods);
    visit("state", r.state);
  }
};

}  // namespace hpcprof::format
