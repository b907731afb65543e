// Handlers for reading and writing files. What is written counts as sent. What is read counts as
// received, and comes from the status, because a read stops at the end of the file.
#pragma once

#include "collectors/mpi/collectives.h"

namespace hpcprof::mpi {

// Whether the ranks that opened the file all take part.
struct Alone {
  static constexpr auto kKind = Operation::Kind::kAccess;
  static void await(Call& call, const Group& group) { call.log.open_call.set_comm(group.id); }
};
struct WithAll {
  static constexpr auto kKind = Operation::Kind::kCollective;
  static void await(Call& call, const Group& group) { call.await_all(group); }
};

template <class Company>
struct FileRead {
  static int handle(Call& call, auto next, MPI_File file, auto... rest) {
    const Group& group = *call.known_group(file);
    const FilledStatus status(argument<-1>(rest...));
    Company::await(call, group);
    const int code = call.run(next, file, status.in_place_of(rest)...);
    if (code != MPI_SUCCESS) return code;
    record(call.log,
           {.kind = Company::kKind, .comm = group.id, .bytes_received = bytes_in(*status)},
           next_operation(), false);
    return code;
  }
};

template <class Company>
struct FileBeginRead {
  static int handle(Call& call, auto next, MPI_File file, auto... rest) {
    const int code = call.run(next, file, rest...);
    if (code != MPI_SUCCESS) return code;
    const GroupRef& group = call.known_group(file);
    track(call, Mode::kBegin, {.kind = Company::kKind, .reads_file = true, .comm = group->id},
          group, argument<-1>(rest...));
    return code;
  }
};

// The count is the argument at kCount, and the type follows it.
template <class Company, int kCount>
Operation file_write(const Group& group, auto... arguments) {
  return {
      .kind = Company::kKind,
      .comm = group.id,
      .bytes_sent = bytes_of(argument<kCount>(arguments...), argument<kCount + 1>(arguments...))};
}

template <class Company, int kCount>
struct FileWrite {
  static int handle(Call& call, auto next, MPI_File file, auto... rest) {
    const Group& group = *call.known_group(file);
    Company::await(call, group);
    const int code = call.run(next, file, rest...);
    if (code != MPI_SUCCESS) return code;
    record(call.log, file_write<Company, kCount>(group, file, rest...), next_operation(), false);
    return code;
  }
};

template <class Company, int kCount>
struct FileBeginWrite {
  static int handle(Call& call, auto next, MPI_File file, auto... rest) {
    const int code = call.run(next, file, rest...);
    if (code != MPI_SUCCESS) return code;
    const GroupRef& group = call.known_group(file);
    track(call, Mode::kBegin, file_write<Company, kCount>(*group, file, rest...), group,
          argument<-1>(rest...));
    return code;
  }
};

}  // namespace hpcprof::mpi
