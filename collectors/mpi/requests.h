// Follows each request from the call that made it to the one that completes it.
#pragma once

#include <deque>
#include <mutex>
#include <utility>
#include <vector>

#include "collectors/mpi/call.h"

namespace hpcprof::mpi {

// What a call does, in the terms that its records need.
struct Operation {
  enum class Kind : uint8_t {
    kSend,
    kReceive,
    kBlindReceive,        // Its status will say nothing true.
    kPartitionedReceive,  // It gets exactly `bytes_received`.
    kCollective,
    kAccess,
  };

  Kind kind = Kind::kAccess;
  bool reads_file = false;  // Its status will give bytes_received.
  uint32_t comm = format::kNoCommunicator;
  int32_t peer = format::kNone, tag = format::kNone;
  uint64_t bytes_sent = 0, bytes_received = 0;
  uint32_t request = 0, request_site = 0;  // As in format::Access.

  bool has_peer() const { return kind != Kind::kCollective && peer != format::kNone; }
  bool is_receive() const { return kind >= Kind::kReceive && kind <= Kind::kPartitionedReceive; }
};

struct Request {
  uint64_t handle = 0;
  uint64_t serial = 0;      // Rises in the order in which they enter their table.
  Request* next = nullptr;  // In its bucket, newest first, or among the free ones.
  Operation operation;
  uint64_t id = 0;  // 0 while a persistent request is not active.
  uint32_t site = 0;
  bool is_persistent = false, is_cancelled = false;
  GroupRef group;  // Only for MPI_ANY_SOURCE, whose source is translated at the end.
};

// MPI may give a handle to one thread while another has yet to return from the call that freed it.
// So a handle can have several entries, and a call looks only at those that were there before it.
class RequestTable {
 public:
  uint64_t newest() const { return serial_.load(std::memory_order_relaxed); }

  // What points to the handle's last entry up to the serial `newest`. It is null if there is none.
  Request*& link_to(uint64_t handle, uint64_t newest = UINT64_MAX) {
    Request** link = &bucket_of(handle);
    while (*link != nullptr && ((*link)->handle != handle || (*link)->serial > newest))
      [[unlikely]] { link = &(*link)->next; }
    return *link;
  }
  Request* find(uint64_t handle) { return link_to(handle); }

  // Whether an operation is in flight. It looks at every entry.
  bool has_active() const;

  Request& insert(uint64_t handle) {
    if (free_ == nullptr) [[unlikely]] {
      grow();
    }
    Request& request = *std::exchange(free_, free_->next);
    request.handle = handle;
    request.serial = newest() + 1;
    serial_.store(request.serial, std::memory_order_relaxed);
    request.next = std::exchange(bucket_of(handle), &request);
    request.is_persistent = request.is_cancelled = false;
    return request;
  }

  void release(Request*& link) {
    Request& request = *std::exchange(link, link->next);
    request.id = 0;
    if (request.group) [[unlikely]] {
      request.group.reset();
    }
    request.next = std::exchange(free_, &request);
  }

  std::mutex mutex;  // For lock_if_concurrent.

 private:
  [[gnu::noinline]] void grow();

  Request*& bucket_of(uint64_t handle) { return buckets_[hash_slot(handle, 32) & mask_]; }

  size_t mask_ = 63;
  std::vector<Request*> buckets_ = std::vector<Request*>(mask_ + 1);
  std::deque<Request> storage_;
  Request* free_ = nullptr;
  std::atomic<uint64_t> serial_ = 0;
};

extern RequestTable& requests;
extern RequestTable& probed_messages;  // From MPI_Mprobe until MPI_Mrecv.

// Writes the record with which an operation begins, or all of one that is not `pending`.
[[gnu::always_inline]] inline void record(ThreadLog& log, const Operation& operation, uint64_t id,
                                          bool pending) {
  const auto& [kind, reads_file, comm, peer, tag, sent, received, request, site] = operation;
  if (kind == Operation::Kind::kSend) {
    log.push(format::Send{id, sent, comm, peer, tag, pending});
  } else if (kind == Operation::Kind::kCollective) {
    log.push(format::Collective{id, sent, received, comm, peer, pending});
  } else if (kind == Operation::Kind::kAccess) {
    log.push(format::Access{id, sent, received, comm, peer, tag, pending, false, request, site});
  } else {
    log.push(format::Post{id, comm, peer, tag});
  }
}

// Ends the entries of a handle that is given out again, except those that other threads may be
// about to end.
[[gnu::noinline]] void end_earlier(ThreadLog& log, RequestTable& table, uint64_t handle);

// Enters a handle that MPI has just given out. The caller holds the table's lock.
inline Request& enter_request(ThreadLog& log, RequestTable& table, uint64_t handle) {
  if (table.find(handle) != nullptr) [[unlikely]] {
    end_earlier(log, table, handle);
  }
  return table.insert(handle);
}

// After a call that made a request for no operation. Its entry keeps the call that completes it
// from an earlier one of that handle. Returns `code`.
[[gnu::noinline]] int pass_over(ThreadLog& log, int code, const MPI_Request* request);

// Records an operation that `mode` says is done, begun or prepared. `request` is null if it is
// done.
inline void track(Call& call, Mode mode, const Operation& operation, const GroupRef& group,
                  const MPI_Request* request) {
  if (mode == Mode::kBlocking || (is_born_complete(*request) && !operation.is_receive())) {
    return record(call.log, operation, next_operation(), false);
  }
  const uint64_t id = mode == Mode::kBegin ? next_operation() : 0;
  if (mode == Mode::kBegin) record(call.log, operation, id, true);
  const auto lock = lock_if_concurrent(requests.mutex);
  Request& entry = enter_request(call.log, requests, key_of(*request));
  entry.operation = operation;
  entry.id = id;
  entry.site = call.site;
  entry.is_persistent = mode == Mode::kPersistent;
  if (operation.peer == format::kAny) [[unlikely]] {
    entry.group = group;
  }
}

// Begins a persistent request.
void start_request(ThreadLog& log, Request& request, uint32_t site);

[[gnu::noinline]] void record_unusual_end(ThreadLog& log, const Request& request,
                                          const MPI_Status* status);

inline void record_received(ThreadLog& log, const Request& request, const MPI_Status& status) {
  const int32_t source =
      request.group ? request.group->world_rank(status.MPI_SOURCE) : request.operation.peer;
  log.push(format::Receive{request.id, bytes_in(status), request.operation.comm, source,
                           status.MPI_TAG, request.site, true});
}

// Records the end of an active request. `status` is null if it is not known.
inline void record_end(ThreadLog& log, const Request& request, const MPI_Status* status) {
  if (status != nullptr && !request.is_cancelled) [[likely]] {
    const Operation::Kind kind = request.operation.kind;
    if (kind == Operation::Kind::kReceive) return record_received(log, request, *status);
    if (kind == Operation::Kind::kSend) return log.push(format::Completion{request.id});
  }
  record_unusual_end(log, request, status);
}

}  // namespace hpcprof::mpi
