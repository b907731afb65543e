// Handlers for access to windows. A shape has the position of the target's rank, and a `volume`
// that takes the function's leading arguments.
#pragma once

#include <numeric>

#include "collectors/mpi/collectives.h"

namespace hpcprof::mpi {

struct Put {
  static constexpr int kTarget = 3;
  static Volume volume(const void* /*data*/, auto count, MPI_Datatype type, auto... /*rest*/) {
    return {bytes_of(count, type), 0};
  }
};

struct Get {
  static constexpr int kTarget = 3;
  static Volume volume(auto... arguments) { return {0, Put::volume(arguments...).sent}; }
};

// With MPI_NO_OP the origin's arguments are ignored.
struct GetAccumulate {
  static constexpr int kTarget = 6;
  static Volume volume(const void* /*in*/, auto in_count, MPI_Datatype in_type, void* /*out*/,
                       auto out_count, MPI_Datatype out_type, auto... rest) {
    const bool sends = argument<4>(rest...) != library.no_op;
    return {sends ? bytes_of(in_count, in_type) : 0, bytes_of(out_count, out_type)};
  }
};

struct FetchAndOp {
  static constexpr int kTarget = 3;
  static Volume volume(const void* /*in*/, void* /*out*/, MPI_Datatype type, int /*target*/,
                       MPI_Aint /*offset*/, MPI_Op op, MPI_Win /*window*/) {
    const uint64_t bytes = bytes_of(1, type);
    return {op != library.no_op ? bytes : 0, bytes};
  }
};

// It sends the new value and the one to compare with.
struct CompareAndSwap {
  static constexpr int kTarget = 4;
  static Volume volume(auto... arguments) {
    const uint64_t bytes = bytes_of(1, argument<3>(arguments...));
    return {2 * bytes, bytes};
  }
};

struct Synchronise {
  static constexpr int kTarget = 0;
  static Volume volume(auto... /*arguments*/) { return {}; }
};

// The arguments end with the window, or with the window and a request.
template <class Shape, Mode kMode>
struct OneSided {
  static int handle(Call& call, auto next, auto... arguments) {
    const GroupRef& group = call.known_group(argument<-1 - static_cast<int>(kMode)>(arguments...));
    const int target = argument<Shape::kTarget>(arguments...);
    if (target == MPI_PROC_NULL) {
      const int code = call.run(next, arguments...);
      if constexpr (kMode == Mode::kBegin) pass_over(call.log, code, argument<-1>(arguments...));
      return code;
    }
    const int32_t peer = group->world_rank(target);
    call.log.open_call.set_comm(group->id);
    call.await(peer, format::kNone);
    const int code = call.run(next, arguments...);
    if (code != MPI_SUCCESS) return code;
    const Volume volume = Shape::volume(arguments...);
    const Operation access{.comm = group->id,
                           .peer = peer,
                           .bytes_sent = volume.sent,
                           .bytes_received = volume.received};
    if constexpr (kMode == Mode::kBlocking) {
      record(call.log, access, next_operation(), false);
    } else {
      track(call, kMode, access, group, argument<-1>(arguments...));
    }
    return code;
  }
};

struct Lock {
  static int handle(Call& call, auto next, int type, int target, int assertion, MPI_Win window) {
    const Group& group = *call.known_group(window);
    call.await(group, target, format::kNone);
    const int code = call.run(next, type, target, assertion, window);
    if (code != MPI_SUCCESS || target == MPI_PROC_NULL) return code;
    call.log.push(format::Access{.id = next_operation(),
                                 .comm = group.id,
                                 .peer = group.world_rank(target),
                                 .tag = format::kNone,
                                 .exclusive = type == MPI_LOCK_EXCLUSIVE});
    return code;
  }
};

inline void record_epoch(Call& call, const Group& window, const std::vector<int32_t>& peers) {
  for (const int32_t peer : peers) {
    record(call.log, {.comm = window.id, .peer = peer}, next_operation(), false);
  }
}

// World ranks. The window's group is used because groups of different sessions must not be mixed.
inline std::vector<int32_t> members_among(MPI_Group group, MPI_Win handle, const Group& window) {
  int size = 0;
  library.Group_size(group, &size);
  if (size == 0) return {};
  std::vector<int32_t> own(static_cast<size_t>(size)), ranks(own.size(), MPI_UNDEFINED);
  std::iota(own.begin(), own.end(), 0);
  MPI_Group all{};
  library.Win_get_group(handle, &all);
  library.Group_translate_ranks(group, size, own.data(), all, ranks.data());
  library.Group_free(&all);
  std::erase(ranks, MPI_UNDEFINED);
  for (int32_t& rank : ranks) rank = window.world_rank(rank);
  return ranks;
}

// MPI_Win_start opens an epoch of access, and MPI_Win_post one of exposure.
template <bool kIsAccess>
struct OpenEpoch {
  static int handle(Call& call, auto next, MPI_Group group, int assertion, MPI_Win handle) {
    const Group& window = *call.known_group(handle);
    const int code = call.run(next, group, assertion, handle);
    if (code != MPI_SUCCESS || window.id == format::kNoCommunicator) return code;
    const ErrnoKeeper keep;
    std::vector<int32_t>& peers = kIsAccess ? window.targets : window.origins;
    peers = members_among(group, handle, window);
    record_epoch(call, window, peers);
    return code;
  }
};

// MPI_Win_complete closes the first kind, and MPI_Win_wait or MPI_Win_test the second.
template <bool kIsAccess>
struct CloseEpoch {
  static int handle(Call& call, auto next, MPI_Win handle, auto... flag) {
    const Group& window = *call.known_group(handle);
    const std::vector<int32_t>& peers = kIsAccess ? window.targets : window.origins;
    const auto describe = [&] { call.log.open_call.set_comm(window.id); };
    int code = MPI_SUCCESS;
    if constexpr (sizeof...(flag) == 0) {
      describe();
      for (const int32_t peer : peers) call.await(peer, format::kNone);
      code = call.run(next, handle);
    } else {
      code = call.poll(describe, flag..., next, handle, flag...);
    }
    if (code == MPI_SUCCESS && ((*flag != 0) && ...)) record_epoch(call, window, peers);
    return code;
  }
};

struct TestEpoch : CloseEpoch<false>, Polls<> {};

struct Fence {
  static int handle(Call& call, auto next, int assertion, MPI_Win window) {
    return run_together(call, *call.known_group(window), next, assertion, window);
  }
};

}  // namespace hpcprof::mpi
