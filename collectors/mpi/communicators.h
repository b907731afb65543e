// Handlers for making and freeing communicators, windows and files. kOld and kNew are the positions
// of the communicator that is called on and of the result.
#pragma once

#include "collectors/mpi/collectives.h"
#include "collectors/mpi/exposure.h"

namespace hpcprof::mpi {

// Calls made(old group, new handle) if a call that is collective over the old one succeeds.
template <int kOld, int kNew>
int make_from(Call& call, auto made, auto next, auto... arguments) {
  const MPI_Comm old = argument<kOld>(arguments...);
  const GroupRef& known = call.known_group(old);
  const int code = run_together(call, *known, next, arguments...);
  if (code == MPI_SUCCESS) made(*call.accepted(old, known), *argument<kNew>(arguments...));
  return code;
}

// The result has the same members.
template <int kOld, int kNew>
struct Duplicate {
  static int handle(Call& call, auto next, auto... arguments) {
    const auto made = [&](const Group& parent, auto copy) {
      define_copy(call.log.recorder, key_of(copy), parent);
    };
    return make_from<kOld, kNew>(call, made, next, arguments...);
  }
};

// Libraries give out the new handle at once, though it cannot be used until the request completes.
template <int kNew>
struct BeginDuplicate {
  static int handle(Call& call, auto next, MPI_Comm old, auto... rest) {
    const int code = call.run(next, old, rest...);
    if (code != MPI_SUCCESS) return code;
    const GroupRef& parent = call.accepted(old, call.known_group(old));
    define_copy(call.log.recorder, key_of(*argument<kNew>(old, rest...)), *parent);
    track(call, Mode::kBegin, collective_on(*parent), parent, argument<-1>(rest...));
    return code;
  }
};

// The result has some of the old one's members.
template <int kOld, int kNew>
struct Derive {
  static int handle(Call& call, auto next, auto... arguments) {
    const auto made = [&](const Group& parent, MPI_Comm comm) {
      define_subset(call.log.recorder, comm, parent);
    };
    return make_from<kOld, kNew>(call, made, next, arguments...);
  }
};

// A call that all the new members make, on no common communicator, is the first collective on its
// result.
inline void found(Call& call, MPI_Comm made, const Group* parent, uint64_t tag = 0) {
  define_tagged(call.log.recorder, made, parent, tag);
  if (made == library.no_comm) return;
  record(call.log, collective_on(*call.known_group(made)), next_operation(), false);
}

// The result has members whose old communicator is another.
template <int kOld, int kNew>
struct Bridge {
  static int handle(Call& call, auto next, auto... arguments) {
    const auto made = [&](const Group& /*local*/, MPI_Comm comm) { found(call, comm, nullptr); };
    return make_from<kOld, kNew>(call, made, next, arguments...);
  }
};

// There is no old communicator.
template <int kNew>
struct Found {
  static int handle(Call& call, auto next, auto... arguments) {
    const int code = call.run(next, arguments...);
    if (code == MPI_SUCCESS) found(call, *argument<kNew>(arguments...), nullptr);
    return code;
  }
};

struct CreateFromGroup {
  static int handle(Call& call, auto next, MPI_Group members, const char* tag, auto... rest) {
    const int code = call.run(next, members, tag, rest...);
    if (code == MPI_SUCCESS) {
      found(call, *argument<-1>(rest...), nullptr, tag != nullptr ? hash_bytes(tag) : 0);
    }
    return code;
  }
};

// Only the new members call it.
struct CreateGroup {
  static int handle(Call& call, auto next, MPI_Comm old, MPI_Group members, int tag,
                    MPI_Comm* made) {
    const int code = call.run(next, old, members, tag, made);
    if (code == MPI_SUCCESS) {
      found(call, *made, call.accepted(old, call.known_group(old)).get(),
            static_cast<uint64_t>(tag));
    }
    return code;
  }
};

// The handle is forgotten first, because another thread may be given it before the call returns.
struct Free {
  static int handle(Call& call, auto next, auto* owner) {
    if (owner == nullptr) return call.run(next, owner);
    const GroupRef group = call.known_group(*owner);
    const uint64_t key = key_of(*owner);
    forget_group(key);
    const int code = run_together(call, *group, next, owner);
    if (code != MPI_SUCCESS) restore_group(key, group);
    if (code == MPI_SUCCESS && world.guards_replay) forget_owner(key);
    return code;
  }

  // Attribute callbacks free communicators from inside other calls.
  static void when_nested(auto* owner) {
    if (owner != nullptr) forget_group(key_of(*owner));
  }
};

}  // namespace hpcprof::mpi
