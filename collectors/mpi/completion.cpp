#include "collectors/mpi/completion.h"

#include <cstring>

#include "collectors/mpi/exposure.h"

namespace hpcprof::mpi {
namespace {

// Returns the index after a run of equal handles, such as those of requests that are done.
size_t end_of_run(std::span<const MPI_Request> handles, size_t begin) {
  size_t last = begin;
  const auto goes_on_for = [&](size_t more) {
    return last + more < handles.size() && handles[last + more] == handles[last] &&
           std::memcmp(&handles[last], &handles[last + 1], more * sizeof handles[0]) == 0;
  };
  if (!goes_on_for(1)) return begin + 1;
  for (const size_t step : {512, 32, 1}) {
    while (goes_on_for(step)) last += step;
  }
  return last + 1;
}

}  // namespace

int Wait::end_if_freed(ThreadLog& log, int code, const MPI_Request* request, MPI_Request before,
                       uint64_t newest) {
  if (request != nullptr && *request != before) end_request(log, before, newest, nullptr);
  return code;
}

// Most of a long array is as the last call left it, and comparing is quicker than copying.
void Awaited::copy_many() {
  given_ = many_.at_least(count_);
  constexpr int kBlock = 2048 / sizeof(MPI_Request);  // NOLINT(bugprone-sizeof-expression)
  for (int i = 0; i < count_; i += kBlock) {
    const auto block = std::as_bytes(std::span(handles_ + i, std::min(kBlock, count_ - i)));
    if (std::memcmp(given_ + i, block.data(), block.size()) != 0)
      std::memcpy(given_ + i, block.data(), block.size());
  }
}

// It stops as soon as it is clear that the list of peers will not be whole. In a long array, it
// begins where the last call found its first active request.
void Awaited::describe() const {
  constexpr size_t kLongArray = 256;
  const std::span<const MPI_Request> handles(given_, count_);
  size_t& first_active = log_.state<MpiThread>(Source::kMpi)->first_active;
  const size_t start = handles.size() >= kLongArray ? first_active % handles.size() : 0;
  const auto lock = lock_if_concurrent(requests.mutex);
  bool has_active = false;
  uint32_t peers = 0;
  for (const auto part : {handles.subspan(start), handles.first(start)}) {
    for (size_t i = 0; i < part.size() && peers <= OpenCallSlot::kMaxPeers;
         i = end_of_run(part, i)) {
      const Operation* const operation = active_operation(part[i]);
      if (operation == nullptr) continue;
      if (!std::exchange(has_active, true)) {
        log_.open_call.set_comm(operation->comm);
        if (handles.size() >= kLongArray) first_active = &part[i] - handles.data();
      }
      if (operation->has_peer()) log_.open_call.await(peers++, operation->peer, operation->tag);
    }
  }
}

void Awaited::end(int index, const MPI_Status* status) const {
  if (index < 0 || index >= count_) return;  // MPI_UNDEFINED
  end_request(log_, given_[index], newest_, status);
  given_[index] = handles_[index];  // So that end_failed passes over it.
}

void Awaited::end_by_status(int code, int index, const MPI_Status& status) const {
  if (code == MPI_SUCCESS || status.MPI_ERROR == MPI_SUCCESS) {
    end(index, &status);
  } else if (!is_error(status.MPI_ERROR, MPI_ERR_PENDING)) {
    end(index, nullptr);
  }
}

int Awaited::end_failed(int code) const {
  for (int i = 0; code != MPI_SUCCESS && i < count_; ++i)
    Wait::end_if_freed(log_, code, &handles_[i], given_[i], newest_);
  return code;
}

int Awaited::end_any(int code, const int* index, const MPI_Status* status) const {
  if (code == MPI_SUCCESS) end(*index, status);
  return end_failed(code);
}

int Awaited::end_all(int code, const int* flag, const MPI_Status* statuses) const {
  const bool has_statuses =
      code == MPI_SUCCESS ? flag == nullptr || *flag != 0 : is_error(code, MPI_ERR_IN_STATUS);
  for (int i = 0; has_statuses && i < count_; ++i) end_by_status(code, i, statuses[i]);
  return end_failed(code);
}

int Awaited::end_some(int code, const int* count, const int* indices,
                      const MPI_Status* statuses) const {
  if (code == MPI_SUCCESS || is_error(code, MPI_ERR_IN_STATUS)) {
    for (int i = 0; i < *count; ++i) end_by_status(code, indices[i], statuses[i]);
  }
  return end_failed(code);
}

int Awaited::start(int code, uint32_t site) const {
  const auto lock = lock_if_concurrent(requests.mutex);
  for (int i = 0; i < count_; ++i) {
    Request*& link = requests.link_to(key_of(given_[i]), newest_);
    Request* request = link;
    if (request == nullptr || !request->is_persistent) continue;
    // Open MPI gives a buffered send a new handle if its last message is still on its way.
    if (given_[i] != handles_[i]) {
      const Operation operation = request->operation;  // Only sends move, so it has no `group`.
      requests.release(link);
      request = &enter_request(log_, requests, key_of(handles_[i]));
      request->operation = operation;
      request->is_persistent = true;
    }
    if (code == MPI_SUCCESS) start_request(log_, *request, site);
  }
  return code;
}

int Awaited::forget(int code) const {
  if (code != MPI_SUCCESS || count_ == 0) return code;
  const auto lock = lock_if_concurrent(requests.mutex);
  Request*& link = requests.link_to(key_of(*given_), newest_);
  if (link == nullptr) return code;
  if (link->id != 0) record_end(log_, *link, nullptr);
  if (link->id != 0 && link->operation.kind != Operation::Kind::kSend) {
    replay_gate.lose_sight_of_mpi(
        "an unfinished MPI receive was freed, so there is no telling when its data arrives");
  }
  requests.release(link);
  return code;
}

int Cancel::handle(Call& call, int (*next)(MPI_Request*), MPI_Request* request) {
  if (request != nullptr) {  // First, since a thread that waits for it may return before we do.
    const auto lock = lock_if_concurrent(requests.mutex);
    if (Request* entry = requests.find(key_of(*request))) entry->is_cancelled = true;
  }
  return call.run(next, request);
}

int RequestFree::handle(Call& call, int (*next)(MPI_Request*), MPI_Request* request) {
  if (request != nullptr && world.guards_replay) forget_owner(key_of(*request));
  const Awaited freed(call, 1, request);
  return freed.forget(call.run(next, request));
}

}  // namespace hpcprof::mpi
