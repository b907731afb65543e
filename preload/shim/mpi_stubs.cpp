// Stubs for every traced MPI function, with no knowledge of any MPI's types.
//
// A stub is a jump through a slot, and stands for one definition: MPI_X or PMPI_X of a library, or
// another tool's MPI_X. Its first call points the slot at the backend's wrapper. Fortran's bindings
// end in one of the two C names, so they need nothing of their own. There is no lock in that: a
// first call may come from a constructor, under the loader's, and threads that race compute the
// same target.

#include <algorithm>
#include <atomic>
#include <cerrno>

#include "common/base/arch/jump_stubs.h"
#include "common/base/large_table.h"
#include "preload/shim/lookup.h"
#include "preload/shim/shim.h"
#include "preload/shim/stubs.h"

// Four for each function, and some to spare.
#define HPCPROF_MPI_STUB_COUNT 1792

namespace hpcprof::shim {
namespace {

// It holds no pointer, so that a process without MPI neither relocates nor touches the table.
struct MpiFunction {
  char pmpi_name[40];
  uint32_t pmpi_hash, mpi_hash;

  const char* mpi_name() const { return pmpi_name + 1; }
};

constexpr MpiFunction kMpiFunctions[] = {
#define FUNCTION(name, ...) {"PMPI_" #name, gnu_hash("PMPI_" #name), gnu_hash("MPI_" #name)},
#define LARGE(name, ...) FUNCTION(name##_c)
#include "collectors/mpi/functions.def"
};

constexpr size_t kStubsPerFunction = 4;
static_assert(std::size(kMpiFunctions) * kStubsPerFunction <= HPCPROF_MPI_STUB_COUNT);

struct StubUse {
  void* definition;  // Null while the stub is free.
  const void* library;
};
HPCPROF_LARGE_TABLE std::array<StubUse, HPCPROF_MPI_STUB_COUNT> stub_uses;

}  // namespace

extern "C" {
HPCPROF_LARGE_TABLE [[gnu::used]] constinit std::atomic<void*>
    hpcprof_mpi_slots[HPCPROF_MPI_STUB_COUNT];
[[gnu::visibility("hidden")]] extern char hpcprof_mpi_stubs[][arch::kJumpStubBytes];
[[gnu::visibility("hidden")]] void hpcprof_bind_mpi_and_jump();

[[gnu::used]] void* hpcprof_bind_mpi(std::atomic<void*>* slot) {
  const int saved_errno = errno;
  const auto stub = static_cast<size_t>(slot - hpcprof_mpi_slots);
  const MpiFunction& function = kMpiFunctions[stub / kStubsPerFunction];
  StubUse use = stub_uses[stub];
  if (use.definition == nullptr) {  // Its library was unloaded before this first call.
    use = {definitions_of(function.mpi_name()).first, definitions_of("PMPI_Init").first};
    if (use.definition == nullptr) end_for_unloaded(function.mpi_name());
  }
  void* target = use.definition;
  pin_object_of(target);
  void* const library = pin_object_of(use.library);
  if (const Core* running = started_core(); running != nullptr && library != nullptr) {
    target = running->wrap_mpi(function.mpi_name(), target, library);
  }
  *slot = target;
  errno = saved_errno;
  return target;
}
}

HPCPROF_BINDING_STUB(hpcprof_bind_mpi_and_jump, hpcprof_bind_mpi)
HPCPROF_JUMP_TABLE(hpcprof_mpi_stubs, hpcprof_mpi_slots, HPCPROF_MPI_STUB_COUNT)

std::optional<size_t> find_mpi_function(std::string_view name) {
  if (name.starts_with('P')) name.remove_prefix(1);
  if (!name.starts_with("MPI_")) return std::nullopt;
  const uint32_t hash = gnu_hash(name);
  for (size_t i = 0; i < std::size(kMpiFunctions); ++i) {
    if (kMpiFunctions[i].mpi_hash == hash && kMpiFunctions[i].mpi_name() == name) return i;
  }
  return std::nullopt;
}

bool defines_mpi_function(const ElfObject& object) {
  return std::ranges::any_of(kMpiFunctions, [&](const MpiFunction& function) {
    return object.find(function.mpi_name(), function.mpi_hash) != nullptr ||
           object.find(function.pmpi_name, function.pmpi_hash) != nullptr;
  });
}

void* mpi_stub(size_t function, void* definition, const void* library) {
  const std::span uses(&stub_uses[function * kStubsPerFunction], kStubsPerFunction);
  auto use = std::ranges::find(uses, definition, &StubUse::definition);
  if (use == uses.end()) use = std::ranges::find(uses, nullptr, &StubUse::definition);
  if (use == uses.end()) return nullptr;
  const auto stub = static_cast<size_t>(&*use - stub_uses.data());
  if (use->definition == nullptr) {
    *use = {definition, library};
    hpcprof_mpi_slots[stub] = reinterpret_cast<void*>(hpcprof_bind_mpi_and_jump);
  }
  return hpcprof_mpi_stubs[stub];
}

void forget_mpi_stubs(uint64_t low, uint64_t high) {
  for (StubUse& use : stub_uses) {
    const auto address = reinterpret_cast<uint64_t>(use.definition);
    if (address >= low && address < high) use = {};
  }
}

}  // namespace hpcprof::shim
