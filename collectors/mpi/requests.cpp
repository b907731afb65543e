#include "collectors/mpi/requests.h"

#include <algorithm>
#include <utility>

namespace hpcprof::mpi {

// Never destroyed: programs call MPI from their own destructors.
RequestTable& requests = *new RequestTable;
RequestTable& probed_messages = *new RequestTable;

bool RequestTable::has_active() const {
  return std::ranges::any_of(storage_, [](const Request& request) { return request.id != 0; });
}

void RequestTable::grow() {
  free_ = &storage_.emplace_back();
  if (storage_.size() <= buckets_.size() / 2) return;
  mask_ = 2 * mask_ + 1;
  for (Request* request : std::exchange(buckets_, std::vector<Request*>(mask_ + 1))) {
    while (request != nullptr) {
      Request*& last = link_to(request->handle, 0);
      last = request;
      request = std::exchange(request->next, nullptr);
    }
  }
}

// Such a handle is done with its earlier operations. Either a thread that waited for one has yet to
// tell us, or the library shares the handle among operations that are born complete.
void end_earlier(ThreadLog& log, RequestTable& table, uint64_t handle) {
  uint64_t newest = UINT64_MAX;
  for (uint32_t other = 1; is_concurrent() && other < world.threads; ++other) {
    const Request* const kept = table.link_to(handle, newest);
    if (kept == nullptr) return;
    newest = kept->serial - 1;
  }
  while (table.link_to(handle, newest) != nullptr) {
    Request*& link = table.link_to(handle, newest);
    if (link->id != 0) record_end(log, *link, nullptr);
    table.release(link);
  }
}

int pass_over(ThreadLog& log, int code, const MPI_Request* request) {
  if (code != MPI_SUCCESS || is_born_complete(*request)) return code;
  const auto lock = lock_if_concurrent(requests.mutex);
  enter_request(log, requests, key_of(*request));
  return code;
}

void start_request(ThreadLog& log, Request& request, uint32_t site) {
  if (request.id != 0) record_end(log, request, nullptr);  // Its last run ended in an error.
  request.id = next_operation();
  request.site = site;
  request.is_cancelled = false;
  record(log, request.operation, request.id, true);
}

void record_unusual_end(ThreadLog& log, const Request& request, const MPI_Status* status) {
  const Operation& operation = request.operation;
  if (status != nullptr && request.is_cancelled && was_cancelled(*status)) {
    return log.push(format::Completion{request.id, 0, 0, format::Outcome::kCancelled});
  }
  if (status == nullptr || operation.kind == Operation::Kind::kBlindReceive) {
    if (operation.is_receive()) log.recorder.count(LossKind::kReceivesUnseen);
    const bool is_uncertain = request.is_cancelled && status == nullptr;
    const auto outcome = is_uncertain ? format::Outcome::kUncertain : format::Outcome::kUnseen;
    return log.push(format::Completion{request.id, 0, 0, outcome});
  }
  if (operation.kind == Operation::Kind::kPartitionedReceive) {
    return log.push(format::Receive{request.id, operation.bytes_received, operation.comm,
                                    operation.peer, operation.tag, request.site, true});
  }
  if (operation.kind == Operation::Kind::kReceive) return record_received(log, request, *status);
  log.push(operation.reads_file ? format::Completion{request.id, bytes_in(*status), request.site}
                                : format::Completion{request.id});
}

}  // namespace hpcprof::mpi
