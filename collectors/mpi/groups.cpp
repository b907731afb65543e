#include "collectors/mpi/groups.h"

#include <algorithm>
#include <numeric>
#include <optional>

#include "collectors/mpi/world.h"
#include "common/base/hash.h"

namespace hpcprof::mpi {

std::atomic<uint32_t> group_generation = 1;

namespace {

struct Registry {
  std::mutex mutex;
  std::unordered_map<uint64_t, GroupRef> by_handle;
  Group orphans;  // The parent of communicators whose members share none.
  uint32_t last_id = 0;
};

// Never destroyed: programs call MPI from their own destructors.
Registry& registry = *new Registry;

std::vector<int32_t> world_ranks(MPI_Comm comm, decltype(library.Comm_group) get_group) {
  MPI_Group group{};
  get_group(comm, &group);
  std::vector<int32_t> ranks;
  if (comm == library.world) {
    int size = 0;
    library.Group_size(group, &size);
    ranks.resize(static_cast<size_t>(size));
    std::iota(ranks.begin(), ranks.end(), 0);
  } else {
    ranks = world_ranks_of(group);
  }
  library.Group_free(&group);
  std::replace(ranks.begin(), ranks.end(), MPI_UNDEFINED, format::kUnknown);
  return ranks;
}

std::vector<int32_t> distinct_peers(const Group& group, const std::vector<int>& ranks) {
  std::vector<int32_t> peers;
  for (const int rank : ranks) {
    if (rank >= 0 && rank < group.size && rank != group.rank) peers.push_back(group.members[rank]);
  }
  std::ranges::sort(peers);
  peers.erase(std::unique(peers.begin(), peers.end()), peers.end());
  return peers;
}

void find_neighbours(MPI_Comm comm, Group& group) {
  int topology = MPI_UNDEFINED;
  library.Topo_test(comm, &topology);
  std::vector<int> sources, destinations;
  if (topology == MPI_DIST_GRAPH) {
    int weighted = 0;
    library.Dist_graph_neighbors_count(comm, &group.sources, &group.destinations, &weighted);
    sources.resize(group.sources + 1, -1);  // A library may refuse a null array.
    destinations.resize(group.destinations + 1, -1);
    std::vector<int> weights(std::max(sources.size(), destinations.size()));
    library.Dist_graph_neighbors(comm, group.sources, sources.data(), weights.data(),
                                 group.destinations, destinations.data(), weights.data());
  } else if (topology == MPI_GRAPH) {
    library.Graph_neighbors_count(comm, group.rank, &group.sources);
    sources.resize(group.sources + 1, -1);
    library.Graph_neighbors(comm, group.rank, group.sources, sources.data());
  } else if (topology == MPI_CART) {
    library.Cartdim_get(comm, &group.sources);
    sources.resize(group.sources *= 2);
    for (int i = 0; i < group.sources; i += 2) {
      library.Cart_shift(comm, i / 2, 1, &sources[i], &sources[i + 1]);
    }
  } else {
    return;
  }
  if (topology != MPI_DIST_GRAPH) {
    group.destinations = group.sources;
    destinations = sources;
  }
  group.has_topology = true;
  group.source_ranks = distinct_peers(group, sources);
  group.destination_ranks = distinct_peers(group, destinations);
}

Group describe(MPI_Comm comm) {
  Group group;
  int is_inter = 0;
  library.Comm_test_inter(comm, &is_inter);
  library.Comm_rank(comm, &group.rank);
  group.is_inter = is_inter != 0;
  group.members = world_ranks(comm, library.Comm_group);
  group.size = static_cast<int>(group.members.size());
  if (group.is_inter) {
    group.remote_members = world_ranks(comm, library.Comm_remote_group);
  } else {
    find_neighbours(comm, group);
  }
  return group;
}

// The same from both sides of an intercommunicator. 0 if some member is outside the world.
uint64_t hash_members(const Group& group) {
  uint64_t sum = 0;
  for (const auto* side : {&group.members, &group.remote_members}) {
    if (std::count(side->begin(), side->end(), format::kUnknown) != 0) return 0;
    sum += std::accumulate(side->begin(), side->end(), uint64_t{1}, hash_combine);
  }
  return sum;
}

// Tells a communicator from the others that `parent` has had with the same members, in a way that
// all those members agree on. 0 if it cannot.
uint64_t number_among_siblings(const Group& parent, uint64_t members, std::optional<uint64_t> tag) {
  if (!tag) return ++parent.children;
  // Threads that make communicators at the same time must give different tags, and may come in any
  // order. So tags are counted apart, but in few enough classes that new ones take no more memory.
  constexpr uint64_t kTagClasses = 256, kMaxCounts = 1 << 17;
  const uint64_t kind = hash_combine(members, *tag % kTagClasses);
  auto& counts = parent.tagged_children;
  if (counts.size() >= kMaxCounts && !counts.contains(kind)) return 0;
  return hash_combine(hash_combine(kind, *tag), ++counts[kind]) | 1;
}

// `parent` is null if the key cannot be known.
GroupRef add(Recorder& recorder, uint64_t handle, Group group, const Group* parent,
             std::optional<uint64_t> tag) {
  const uint64_t members = hash_members(group);
  const std::lock_guard lock(registry.mutex);
  group.id = ++registry.last_id;
  group.key = 0;
  if (parent != nullptr && (parent->key != 0 || parent == &registry.orphans)) {
    const uint64_t number = number_among_siblings(*parent, members, tag);
    if (members != 0 && number != 0) {
      group.key = hash_combine(hash_combine(parent->key, members), number) | 1;
    }
  }
  if (world.tracing) {
    recorder.define(format::Communicator{group.id, group.key, group.members, group.remote_members,
                                         group.has_topology, group.source_ranks,
                                         group.destination_ranks});
  }
  group.peers = group.is_inter ? group.remote_members : group.members;
  GroupRef& entry = registry.by_handle[handle];
  if (entry) ++group_generation;
  return entry = std::make_shared<Group>(std::move(group));
}

}  // namespace

GroupRef find_group(uint64_t handle) {
  const std::lock_guard lock(registry.mutex);
  const auto found = registry.by_handle.find(handle);
  return found != registry.by_handle.end() ? found->second : nullptr;
}

const GroupRef& unknown_group() {
  static const GroupRef& unknown = *new GroupRef(std::make_shared<Group>());
  return unknown;
}

GroupRef define_world(Recorder& recorder) {
  GroupRef everyone =
      add(recorder, key_of(library.world), describe(library.world), &registry.orphans, 1);
  add(recorder, key_of(library.self), describe(library.self), &registry.orphans, 2);
  return everyone;
}

void define_subset(Recorder& recorder, MPI_Comm comm, const Group& parent) {
  const ErrnoKeeper keep;
  if (comm != library.no_comm) {
    add(recorder, key_of(comm), describe(comm), &parent, std::nullopt);
    return;
  }
  const std::lock_guard lock(registry.mutex);
  ++parent.children;  // As the members do.
}

void define_tagged(Recorder& recorder, MPI_Comm comm, const Group* parent, uint64_t tag) {
  const ErrnoKeeper keep;
  if (comm == library.no_comm) return;
  add(recorder, key_of(comm), describe(comm), parent != nullptr ? parent : &registry.orphans, tag);
}

void define_stranger(Recorder& recorder, MPI_Comm comm) {
  const ErrnoKeeper keep;
  add(recorder, key_of(comm), describe(comm), nullptr, std::nullopt);
}

void define_copy(Recorder& recorder, uint64_t handle, const Group& parent) {
  const ErrnoKeeper keep;
  Group copy{.rank = parent.rank,
             .size = parent.size,
             .is_inter = parent.is_inter,
             .sources = parent.sources,
             .destinations = parent.destinations,
             .members = parent.members,
             .remote_members = parent.remote_members,
             .has_topology = parent.has_topology,
             .source_ranks = parent.source_ranks,
             .destination_ranks = parent.destination_ranks};
  add(recorder, handle, std::move(copy), &parent, std::nullopt);
}

uint32_t partitioned_id(Recorder& recorder, const Group& group) {
  const std::lock_guard lock(registry.mutex);
  if (group.partitioned_id == format::kNoCommunicator) {
    group.partitioned_id = ++registry.last_id;
    if (world.tracing) {
      recorder.define(
          format::Communicator{group.partitioned_id, 0, group.members, group.remote_members});
    }
  }
  return group.partitioned_id;
}

void forget_group(uint64_t handle) {
  const std::lock_guard lock(registry.mutex);
  if (registry.by_handle.erase(handle) != 0) ++group_generation;
}

void restore_group(uint64_t handle, const GroupRef& group) {
  const std::lock_guard lock(registry.mutex);
  if (group != unknown_group()) registry.by_handle.emplace(handle, group);
}

}  // namespace hpcprof::mpi
