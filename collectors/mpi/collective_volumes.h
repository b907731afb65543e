// How many bytes each collective sends and receives on one rank: the whole buffer where the
// standard makes it significant, and for MPI_IN_PLACE its equivalent. An argument that the standard
// says is ignored is never read, since programs pass anything there.
//
// Each `volume` takes the function's leading arguments.
#pragma once

#include <type_traits>

#include "collectors/mpi/datatypes.h"
#include "collectors/mpi/groups.h"

namespace hpcprof::mpi {

struct Volume {
  uint64_t sent = 0, received = 0;
  int32_t root = format::kNone;
};

// A rank's part in a collective that has a root.
struct Role {
  Role(const Group& group, int root)
      : is_root(group.is_inter ? root == MPI_ROOT : root == group.rank),
        is_leaf(!group.is_inter || (root != MPI_ROOT && root != MPI_PROC_NULL)),
        world_root(is_root ? group.members[static_cast<size_t>(group.rank)]
                           : group.world_rank(root)) {}

  bool is_root;
  bool is_leaf;  // It exchanges data with the root. In an intracommunicator the root does too.
  int32_t world_root;
};

// The bytes in the first `blocks` blocks, which share a count or have one each; likewise a type.
template <class Counts, class Types>
uint64_t block_bytes(size_t blocks, Counts counts, Types types) {
  if constexpr (!std::is_pointer_v<Counts>) {
    return bytes_of(static_cast<MPI_Count>(blocks) * counts, types);
  } else if constexpr (std::is_same_v<Types, MPI_Datatype>) {
    MPI_Count total = 0;
    for (size_t i = 0; i < blocks; ++i) total += counts[i];
    return bytes_of(total, types);
  } else {
    uint64_t total = 0;
    for (size_t i = 0; i < blocks; ++i) total += bytes_of(counts[i], types[i]);
    return total;
  }
}

// The bytes in this rank's own block.
template <class Counts>
uint64_t own_bytes(const Group& group, Counts counts, MPI_Datatype type) {
  if constexpr (std::is_pointer_v<Counts>) {
    return bytes_of(counts[group.rank], type);
  } else {
    return bytes_of(counts, type);
  }
}

// With whom an all-to-all or an all-gather exchanges blocks.
struct Everyone {
  static size_t sources(const Group& group) { return group.peers.size(); }
  static size_t destinations(const Group& group) { return group.peers.size(); }
};
struct Neighbours {
  static size_t sources(const Group& group) { return static_cast<size_t>(group.sources); }
  static size_t destinations(const Group& group) { return static_cast<size_t>(group.destinations); }
};

struct Barrier {
  static Volume volume(const Group& /*group*/, auto... /*rest*/) { return {}; }
};

struct Bcast {
  static Volume volume(const Group& group, void* /*data*/, auto count, MPI_Datatype type, int root,
                       auto... /*rest*/) {
    const Role role(group, root);
    if (role.is_root) return {bytes_of(count, type), 0, role.world_root};
    return {0, role.is_leaf ? bytes_of(count, type) : 0, role.world_root};
  }
};

struct Reduce {
  static Volume volume(const Group& group, const void* /*in*/, void* /*out*/, auto count,
                       MPI_Datatype type, MPI_Op /*op*/, int root, auto... /*rest*/) {
    const Role role(group, root);
    const uint64_t bytes = role.is_root || role.is_leaf ? bytes_of(count, type) : 0;
    return {role.is_leaf ? bytes : 0, role.is_root ? bytes : 0, role.world_root};
  }
};

struct Allreduce {
  static Volume volume(const Group& /*group*/, const void* /*in*/, void* /*out*/, auto count,
                       MPI_Datatype type, auto... /*rest*/) {
    const uint64_t bytes = bytes_of(count, type);
    return {bytes, bytes};
  }
};

struct Exscan {
  static Volume volume(const Group& group, auto... arguments) {
    const uint64_t bytes = Allreduce::volume(group, arguments...).sent;
    return {bytes, group.rank == 0 ? 0 : bytes};
  }
};

struct ReduceScatter {
  static Volume volume(const Group& group, const void* /*in*/, void* /*out*/, auto counts,
                       MPI_Datatype type, auto... /*rest*/) {
    return {block_bytes(group.members.size(), counts, type), own_bytes(group, counts, type)};
  }
};

struct Gather {
  static Volume volume(const Group& group, const void* in, auto in_count, MPI_Datatype in_type,
                       const void* /*out*/, auto out_counts, MPI_Datatype out_type, int root,
                       auto... /*rest*/) {
    const Role role(group, root);
    Volume volume{.root = role.world_root};
    if (role.is_root) volume.received = block_bytes(group.peers.size(), out_counts, out_type);
    if (role.is_leaf) {
      volume.sent = role.is_root && in == MPI_IN_PLACE ? own_bytes(group, out_counts, out_type)
                                                       : bytes_of(in_count, in_type);
    }
    return volume;
  }
};

struct Gatherv {
  static Volume volume(const Group& group, const void* in, auto in_count, MPI_Datatype in_type,
                       void* out, auto out_counts, auto /*offsets*/, auto... rest) {
    return Gather::volume(group, in, in_count, in_type, out, out_counts, rest...);
  }
};

// A gather, backwards.
struct Scatter {
  static Volume volume(const Group& group, const void* in, auto in_counts, MPI_Datatype in_type,
                       void* out, auto out_count, MPI_Datatype out_type, int root,
                       auto... /*rest*/) {
    const Volume gather =
        Gather::volume(group, out, out_count, out_type, in, in_counts, in_type, root);
    return {gather.received, gather.sent, gather.root};
  }
};

struct Scatterv {
  static Volume volume(const Group& group, const void* in, auto in_counts, auto /*offsets*/,
                       auto... rest) {
    return Scatter::volume(group, in, in_counts, rest...);
  }
};

template <class Partners>
struct Allgather {
  static Volume volume(const Group& group, const void* in, auto in_count, MPI_Datatype in_type,
                       void* /*out*/, auto out_counts, MPI_Datatype out_type, auto... /*rest*/) {
    const uint64_t received = block_bytes(Partners::sources(group), out_counts, out_type);
    if (Partners::destinations(group) == 0) return {0, received};
    return {
        in == MPI_IN_PLACE ? own_bytes(group, out_counts, out_type) : bytes_of(in_count, in_type),
        received};
  }
};

template <class Partners>
struct Allgatherv {
  static Volume volume(const Group& group, const void* in, auto in_count, MPI_Datatype in_type,
                       void* out, auto out_counts, auto /*offsets*/, auto... rest) {
    return Allgather<Partners>::volume(group, in, in_count, in_type, out, out_counts, rest...);
  }
};

template <class Partners>
struct Alltoall {
  static Volume volume(const Group& group, const void* in, auto in_counts, auto in_types,
                       void* /*out*/, auto out_counts, auto out_types, auto... /*rest*/) {
    const uint64_t received = block_bytes(Partners::sources(group), out_counts, out_types);
    if (in == MPI_IN_PLACE) return {received, received};
    return {block_bytes(Partners::destinations(group), in_counts, in_types), received};
  }
};

// Also MPI_Alltoallw.
template <class Partners>
struct Alltoallv {
  static Volume volume(const Group& group, const void* in, auto in_counts, auto /*in_offsets*/,
                       auto in_types, void* out, auto out_counts, auto /*out_offsets*/,
                       auto out_types, auto... /*rest*/) {
    return Alltoall<Partners>::volume(group, in, in_counts, in_types, out, out_counts, out_types);
  }
};

}  // namespace hpcprof::mpi
