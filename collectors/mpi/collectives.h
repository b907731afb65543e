// Handlers for what all members of a group call together.
#pragma once

#include "collectors/mpi/collective_volumes.h"
#include "collectors/mpi/requests.h"

namespace hpcprof::mpi {

inline Operation collective_on(const Group& group, const Volume& volume = {}) {
  return {Operation::Kind::kCollective,
          false,
          group.id,
          volume.root,
          format::kNone,
          volume.sent,
          volume.received};
}

// Runs a collective that moves none of the program's data.
inline int run_together(Call& call, const Group& group, auto next, auto... arguments) {
  call.await_all(group);
  const int code = call.run(next, arguments...);
  if (code == MPI_SUCCESS) record(call.log, collective_on(group), next_operation(), false);
  return code;
}

// The same, as the handler for a function whose first argument is a communicator, window or file.
struct Together {
  static int handle(Call& call, auto next, auto owner, auto... rest) {
    return run_together(call, *call.known_group(owner), next, owner, rest...);
  }
};

// The arguments end with comm; or comm, request; or comm, info, request.
template <class Shape, Mode kMode>
struct Collective {
  static int handle(Call& call, auto next, auto... arguments) {
    const MPI_Comm comm = argument<-1 - static_cast<int>(kMode)>(arguments...);
    const GroupRef& known = call.known_group(comm);
    if (kMode == Mode::kBlocking) call.await_all(*known);
    const int code = call.run(next, arguments...);
    if (code != MPI_SUCCESS) return code;
    const GroupRef& group = call.accepted(comm, known);
    Operation operation = collective_on(*group, Shape::volume(*group, arguments...));
    if constexpr (kMode == Mode::kBlocking) {
      record(call.log, operation, next_operation(), false);
    } else {
      // Members may start their persistent collectives in different orders.
      if (kMode == Mode::kPersistent) {
        operation.kind = Operation::Kind::kAccess;
        operation.request = ++group->persistent_collectives;
        operation.request_site = call.site;
      }
      track(call, kMode, operation, group, argument<-1>(arguments...));
    }
    return code;
  }
};

}  // namespace hpcprof::mpi
