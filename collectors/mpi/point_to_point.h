// Handlers for sends, receives and probes. Counts are `auto` to serve the large-count forms too.
#pragma once

#include "collectors/mpi/requests.h"

namespace hpcprof::mpi {

inline Operation send_to(const Group& group, int peer, int tag, uint64_t bytes) {
  return {Operation::Kind::kSend, false, group.id, group.world_rank(peer), tag, bytes};
}

inline Operation receive_from(const Group& group, int peer, int tag) {
  return {Operation::Kind::kReceive, false, group.id, group.world_rank(peer), Call::tag_of(tag)};
}

// A blocking receive that MPI has accepted. Even a truncated one has taken its message.
inline void record_receive(Call& call, int code, const Group& group, const MPI_Status& status) {
  if (status.MPI_SOURCE == MPI_PROC_NULL) return;
  const Operation receive = receive_from(group, status.MPI_SOURCE, status.MPI_TAG);
  const uint64_t id = next_operation();
  if (code == MPI_SUCCESS) {
    return call.log.push(
        format::Receive{id, bytes_in(status), group.id, receive.peer, receive.tag, call.site});
  }
  record(call.log, receive, id, true);
  record_end(call.log, {.operation = receive, .id = id, .group = {}}, nullptr);
}

inline bool has_received(int code) {
  return code == MPI_SUCCESS || is_error(code, MPI_ERR_TRUNCATE);
}

struct Send {
  static int handle(Call& call, auto next, const void* data, auto count, MPI_Datatype type,
                    int peer, int tag, MPI_Comm comm) {
    const Group& known = *call.known_group(comm);
    Operation send = send_to(known, peer, tag, 0);
    call.await(known, peer, tag);
    const int code = call.run(next, data, count, type, peer, tag, comm);
    if (code != MPI_SUCCESS || peer == MPI_PROC_NULL) return code;
    if (send.comm == format::kNoCommunicator) [[unlikely]] {
      send = send_to(*call.accepted(comm, unknown_group()), peer, tag, 0);
    }
    send.bytes_sent = bytes_of(count, type);
    record(call.log, send, next_operation(), false);
    return code;
  }
};

template <Mode kMode>
struct RequestSend {
  static int handle(Call& call, auto next, const void* data, auto count, MPI_Datatype type,
                    int peer, int tag, MPI_Comm comm, MPI_Request* request) {
    const int code = call.run(next, data, count, type, peer, tag, comm, request);
    if (code != MPI_SUCCESS || peer == MPI_PROC_NULL) return pass_over(call.log, code, request);
    const GroupRef& group = call.accepted(comm, call.known_group(comm));
    track(call, kMode, send_to(*group, peer, tag, bytes_of(count, type)), group, request);
    return code;
  }
};

struct Recv {
  static int handle(Call& call, auto next, void* data, auto count, MPI_Datatype type, int peer,
                    int tag, MPI_Comm comm, MPI_Status* given) {
    const GroupRef& known = call.known_group(comm);
    const FilledStatus status(given);
    call.await(*known, peer, tag);
    const int code = call.run(next, data, count, type, peer, tag, comm, status.get());
    if (has_received(code)) record_receive(call, code, *call.accepted(comm, known), *status);
    return code;
  }
};

template <Mode kMode>
struct RequestRecv {
  static int handle(Call& call, auto next, void* data, auto count, MPI_Datatype type, int peer,
                    int tag, MPI_Comm comm, MPI_Request* request) {
    const int code = call.run(next, data, count, type, peer, tag, comm, request);
    if (code != MPI_SUCCESS || peer == MPI_PROC_NULL) return pass_over(call.log, code, request);
    const GroupRef& group = call.accepted(comm, call.known_group(comm));
    track(call, kMode, receive_from(*group, peer, tag), group, request);
    return code;
  }
};

// MPI_Psend_init and MPI_Precv_init. Each start moves all partitions, as one message.
struct PartitionedInit {
  static int handle(Call& call, auto next, auto* data, int partitions, MPI_Count count,
                    MPI_Datatype type, int peer, int tag, MPI_Comm comm, MPI_Info info,
                    MPI_Request* request) {
    const int code = call.run(next, data, partitions, count, type, peer, tag, comm, info, request);
    if (code != MPI_SUCCESS || peer == MPI_PROC_NULL) return pass_over(call.log, code, request);
    const GroupRef& group = call.accepted(comm, call.known_group(comm));
    Operation operation = send_to(*group, peer, tag, bytes_of(partitions * count, type));
    operation.comm = partitioned_id(call.log.recorder, *group);
    if constexpr (std::is_same_v<decltype(data), void*>) {
      operation.kind = Operation::Kind::kPartitionedReceive;
      operation.bytes_received = std::exchange(operation.bytes_sent, 0);
    }
    track(call, Mode::kPersistent, operation, group, request);
    return code;
  }
};

// All four forms begin with the send's arguments, and end with source, tag, comm and either a
// status or a request.
struct Sendrecv {
  static int handle(Call& call, auto next, auto data, auto count, MPI_Datatype type, int to,
                    int send_tag, auto... rest) {
    const int from = argument<-4>(rest...);
    const int receive_tag = argument<-3>(rest...);
    const MPI_Comm comm = argument<-2>(rest...);
    const auto last = argument<-1>(rest...);
    constexpr bool kBlocks = std::is_same_v<decltype(last), MPI_Status* const>;
    const GroupRef& known = call.known_group(comm);
    call.await(*known, from, receive_tag);
    call.await(*known, to, send_tag);
    const FilledStatus status(kBlocks ? reinterpret_cast<MPI_Status*>(last) : MPI_STATUS_IGNORE);
    const int code = call.run(next, data, count, type, to, send_tag, status.in_place_of(rest)...);
    if (!has_received(code)) return code;
    const GroupRef& group = call.accepted(comm, known);
    if (to != MPI_PROC_NULL) {
      record(call.log, send_to(*group, to, send_tag, bytes_of(count, type)), next_operation(),
             false);
    }
    if constexpr (kBlocks) {
      record_receive(call, code, *group, *status);
    } else if (from != MPI_PROC_NULL) {
      Operation receive = receive_from(*group, from, receive_tag);
      // MPICH leaves in the status whatever an earlier request had there.
      if (!library.is_open_mpi()) receive.kind = Operation::Kind::kBlindReceive;
      track(call, Mode::kBegin, receive, group, last);
    } else {
      pass_over(call.log, code, last);
    }
    return code;
  }
};

// A matching probe takes the message's place in the order, so it counts as the receive's posting.
inline void record_match(Call& call, const Group& group, MPI_Message message,
                         const MPI_Status& status) {
  const auto lock = lock_if_concurrent(probed_messages.mutex);
  Request& entry = enter_request(call.log, probed_messages, key_of(message));
  entry.operation = receive_from(group, status.MPI_SOURCE, status.MPI_TAG);
  entry.id = next_operation();
  record(call.log, entry.operation, entry.id, true);
}

// Before the call that receives it, which frees the handle. The id is 0 if it is not known.
inline Request take_match(const Call& call, const MPI_Message* message) {
  if (message == nullptr) return {};
  const auto lock = lock_if_concurrent(probed_messages.mutex);
  Request*& entry = probed_messages.link_to(key_of(*message));
  if (entry == nullptr) return {};
  Request match{.operation = entry->operation, .id = entry->id, .site = call.site, .group = {}};
  probed_messages.release(entry);
  return match;
}

// A probe that leaves the message where it is.
inline void record_probe(Call& call, const Group& group, const MPI_Status& status) {
  call.log.push(format::Access{next_operation(), 0, 0, group.id,
                               group.world_rank(status.MPI_SOURCE), status.MPI_TAG});
}

// All four probes. After the communicator come a flag if it polls, a message if it matches, and the
// status.
template <bool kIsPoll, bool kMatches>
struct Probe : Polls<kIsPoll> {
  static int handle(Call& call, auto next, int peer, int tag, MPI_Comm comm, auto... rest) {
    const FilledStatus status(argument<-1>(rest...));
    // Another thread may free the communicator during the call. Failing that, a poll saves the
    // look.
    const GroupRef* const early = !kIsPoll || is_concurrent() ? &call.known_group(comm) : nullptr;
    const auto known = [&]() -> const GroupRef& {
      return early != nullptr ? *early : call.known_group(comm);
    };
    const auto describe = [&] { call.await(*known(), peer, tag); };
    int code = MPI_SUCCESS;
    if constexpr (kIsPoll) {
      const int* flag = argument<0>(rest...);
      code = call.poll(describe, flag, next, peer, tag, comm, status.in_place_of(rest)...);
      if (code == MPI_SUCCESS && *flag == 0) return code;
    } else {
      describe();
      code = call.run(next, peer, tag, comm, status.in_place_of(rest)...);
    }
    if (code != MPI_SUCCESS) return code;
    const Group& group = *call.accepted(comm, known());
    const MPI_Status& found = *status;
    if (found.MPI_SOURCE == MPI_PROC_NULL) return code;
    if constexpr (kMatches) {
      record_match(call, group, *argument<-2>(rest...), found);
    } else {
      record_probe(call, group, found);
    }
    return code;
  }
};

struct Iprobe : Probe<true, false> {
  // As collectors/mpi/repeated_polls.h describes it.
  struct Repeat {
    static bool serves(auto... /*arguments*/) { return !is_concurrent(); }

    Repeat(int /*peer*/, int /*tag*/, MPI_Comm probed, int* found, MPI_Status* given)
        : comm(probed), flag(found), status(given) {}

    int end(Call& call, int code) const {
      if (code == MPI_SUCCESS && *flag != 0 && (*status).MPI_SOURCE != MPI_PROC_NULL)
        record_probe(call, *call.accepted(comm, call.known_group(comm)), *status);
      return code;
    }

    const MPI_Comm comm;
    const int* const flag;
    const FilledStatus status;
  };
};

struct Mrecv {
  static int handle(Call& call, auto next, void* data, auto count, MPI_Datatype type,
                    MPI_Message* message, MPI_Status* given) {
    const Request match = take_match(call, message);
    const FilledStatus status(given);
    if (match.id != 0) call.await(match.operation.peer, match.operation.tag);
    const int code = call.run(next, data, count, type, message, status.get());
    if (match.id != 0) record_end(call.log, match, code == MPI_SUCCESS ? status.get() : nullptr);
    return code;
  }
};

struct Imrecv {
  static int handle(Call& call, auto next, void* data, auto count, MPI_Datatype type,
                    MPI_Message* message, MPI_Request* request) {
    const Request match = take_match(call, message);
    const int code = call.run(next, data, count, type, message, request);
    if (match.id == 0) return pass_over(call.log, code, request);
    if (code != MPI_SUCCESS) {
      record_end(call.log, match, nullptr);
      return code;
    }
    const auto lock = lock_if_concurrent(requests.mutex);
    Request& entry = enter_request(call.log, requests, key_of(*request));
    entry.operation = match.operation;
    entry.id = match.id;
    entry.site = match.site;
    return code;
  }
};

}  // namespace hpcprof::mpi
