// Who is behind each communicator, window and file.
//
// Every member must arrive at the same key for a communicator without a message. So the key is a
// hash of what all members know: the parent's key, the members, and how many were made before.
#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "collectors/mpi/abi.h"
#include "common/format/event_records.h"
#include "writer/recorder.h"

namespace hpcprof::mpi {

struct Group {
  uint32_t id = format::kNoCommunicator;
  uint64_t key = 0;
  int rank = 0, size = 0;  // In the local group.
  bool is_inter = false;
  int sources = 0, destinations = 0;  // In its topology.
  std::vector<int32_t> members, remote_members;
  bool has_topology = false;
  std::vector<int32_t> source_ranks, destination_ranks;  // In the world, each once.

  // The processes that a rank argument counts among: one of the two lists of members.
  std::span<const int32_t> peers;

  // The world rank for a rank argument.
  int32_t world_rank(int peer) const {
    if (static_cast<size_t>(peer) < peers.size()) [[likely]] {
      return peers[static_cast<size_t>(peer)];
    }
    return peer == MPI_ANY_SOURCE ? format::kAny : format::kUnknown;
  }

  // MPI forbids threads to change these at the same time.
  mutable uint32_t persistent_collectives = 0;
  mutable std::vector<int32_t> targets, origins;  // Of a window's open epochs.

  // The registry's lock guards these.
  mutable uint64_t children = 0;  // Made by calls in which all members take part.
  mutable std::unordered_map<uint64_t, uint32_t> tagged_children;  // By members and tag.
  mutable uint32_t partitioned_id = format::kNoCommunicator;
};

using GroupRef = std::shared_ptr<const Group>;

// Rises when a handle changes its meaning, which outdates the threads' caches.
extern std::atomic<uint32_t> group_generation;

// Asks nothing of MPI, so `handle` may be invalid. Null if it is not known.
GroupRef find_group(uint64_t handle);

// Stands for a handle that is not known. It has no members.
[[gnu::noinline]] const GroupRef& unknown_group();

// MPI_COMM_WORLD and MPI_COMM_SELF. Returns the first.
GroupRef define_world(Recorder& recorder);

// The result of a call that is collective over `parent`. It may be MPI_COMM_NULL.
void define_subset(Recorder& recorder, MPI_Comm comm, const Group& parent);

// A communicator that only its members make, all with `tag`. `parent` is null if they share none.
void define_tagged(Recorder& recorder, MPI_Comm comm, const Group* parent, uint64_t tag = 0);

// A valid communicator whose making we did not see, so that its key is unknown.
[[gnu::noinline]] void define_stranger(Recorder& recorder, MPI_Comm comm);

// A duplicate, a window or a file. Asks nothing of MPI, so `handle` need not be usable yet.
void define_copy(Recorder& recorder, uint64_t handle, const Group& parent);

// The communicator to name in partitioned operations. It has the members of `group` and no key:
// such operations never match ordinary ones, and not in the order in which they start.
uint32_t partitioned_id(Recorder& recorder, const Group& group);

void forget_group(uint64_t handle);
void restore_group(uint64_t handle, const GroupRef& group);

}  // namespace hpcprof::mpi
