#include "collectors/mpi/groups.h"

#include <algorithm>
#include <numeric>

#include "base/hash.h"
#include "collectors/mpi/world.h"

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
  int size = 0;
  get_group(comm, &group);
  library.Group_size(group, &size);
  std::vector<int32_t> own(static_cast<size_t>(size));
  std::iota(own.begin(), own.end(), 0);
  std::vector<int32_t> ranks(own.size(), MPI_UNDEFINED);
  if (world.initialised && comm == library.world) {
    ranks = own;
  } else if (world.initialised) {
    MPI_Group everyone{};
    library.Comm_group(library.world, &everyone);
    library.Group_translate_ranks(group, size, own.data(), everyone, ranks.data());
    library.Group_free(&everyone);
  }
  library.Group_free(&group);
  std::replace(ranks.begin(), ranks.end(), MPI_UNDEFINED, format::kUnknown);
  return ranks;
}

void count_neighbours(MPI_Comm comm, Group& group) {
  int topology = MPI_UNDEFINED;
  library.Topo_test(comm, &topology);
  if (topology == MPI_DIST_GRAPH) {
    int weighted = 0;
    library.Dist_graph_neighbors_count(comm, &group.sources, &group.destinations, &weighted);
    return;
  }
  if (topology == MPI_GRAPH) library.Graph_neighbors_count(comm, group.rank, &group.sources);
  if (topology == MPI_CART) {
    library.Cartdim_get(comm, &group.sources);
    group.sources *= 2;
  }
  group.destinations = group.sources;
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
    count_neighbours(comm, group);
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

// `parent` is null if the key cannot be known.
GroupRef add(Recorder& recorder, uint64_t handle, Group group, const Group* parent, uint64_t salt) {
  const uint64_t members = hash_members(group);
  const std::lock_guard lock(registry.mutex);
  group.id = ++registry.last_id;
  group.key = 0;
  if (members != 0 && parent != nullptr && (parent->key != 0 || parent == &registry.orphans)) {
    const uint64_t likeness = hash_combine(members, salt);
    group.key = hash_combine(hash_combine(parent->key, likeness), ++parent->children[likeness]) | 1;
  }
  if (world.tracing) {
    recorder.define(format::Communicator{group.id, group.key, group.members, group.remote_members});
  }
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

void define_communicator(Recorder& recorder, MPI_Comm comm, const Group* parent, uint64_t salt) {
  const ErrnoKeeper keep;
  // Without MPI_Init, Open MPI's null handle is not known, and any question about it is fatal.
  if (library.no_comm == MPI_Comm{} || comm == library.no_comm) return;
  add(recorder, key_of(comm), describe(comm), parent != nullptr ? parent : &registry.orphans, salt);
}

void define_stranger(Recorder& recorder, MPI_Comm comm) {
  const ErrnoKeeper keep;
  add(recorder, key_of(comm), describe(comm), nullptr, 0);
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
             .children = {}};
  add(recorder, handle, std::move(copy), &parent, 0);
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
