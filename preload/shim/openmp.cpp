// The names through which OpenMP's and OpenACC's runtimes reach a tool, and stubs for the entry
// points of libgomp, which has no OMPT.
//
// A process may hold several runtimes, each private to the libraries that loaded it, and a call
// must go to the one that has the caller's other calls. So each call is bound anew, by the object
// that it comes from. Only an object's first call may take the loader's lock.

#include <link.h>

#include <algorithm>
#include <cerrno>
#include <string_view>

#include "common/base/arch/jump_stubs.h"
#include "common/base/hash.h"
#include "common/base/large_table.h"
#include "common/base/loaded_objects.h"
#include "preload/shim/lookup.h"
#include "preload/shim/shim.h"
#include "preload/shim/stubs.h"

namespace hpcprof::shim {

namespace {

#define HPCPROF_NAME(name, shape) #name,
constexpr const char* kGompNames[] = {HPCPROF_GOMP_ENTRIES(HPCPROF_NAME)};
#undef HPCPROF_NAME
#define HPCPROF_SHAPE(name, shape) gomp::Shape::shape,
constexpr gomp::Shape kGompShapes[] = {HPCPROF_GOMP_ENTRIES(HPCPROF_SHAPE)};
#undef HPCPROF_SHAPE

struct KnownRuntime : gomp::Runtime {
  std::atomic<const link_map*> object;
  std::atomic<bool> is_ready, can_unload;
};
HPCPROF_LARGE_TABLE std::array<KnownRuntime, 64> runtimes;

// Each holds an object's link_map or a page of its code, and in its top byte 1 more than its
// runtime's index, or 0.
constexpr int kBindingBits = 13, kIndexShift = 56;
HPCPROF_LARGE_TABLE std::array<std::atomic<uint64_t>, 1 << kBindingBits> bindings;
std::atomic<bool> has_bindings;

const link_map* object_holding(const void* address) {
  const auto found = find_loaded_object(reinterpret_cast<uint64_t>(address));
  return found ? found->map : nullptr;
}

KnownRuntime* known_runtime(const link_map* object) {
  for (KnownRuntime& runtime : runtimes) {
    if (runtime.is_ready && runtime.object == object) return &runtime;
  }
  return nullptr;
}

// Threads that race store the same values.
KnownRuntime* learn_runtime(const void* marker) {
  const link_map* const object = object_holding(marker);
  if (object == nullptr) return nullptr;
  for (KnownRuntime& runtime : runtimes) {
    const link_map* held = nullptr;
    if (!runtime.object.compare_exchange_strong(held, object) && held != object) continue;
    if (runtime.is_ready) return &runtime;
    const ElfObject own(object->l_addr, object->l_ld);
    for (size_t i = 0; i < gomp::kEntryCount; ++i) {
      // Another tool may stand between us and a runtime that all can see.
      const bool has_tool =
          definitions_of(kGompNames[i], kGompMarker).count > 0 && find_next(kGompMarker) == marker;
      runtime.entries[i] = has_tool ? find_next(kGompNames[i]) : own.find(kGompNames[i]);
    }
    const auto query = [&](const char* name) {
      return reinterpret_cast<int (*)()>(own.find(name));
    };
    runtime.thread_number = query("omp_get_thread_num");
    runtime.team_size = query("omp_get_num_threads");
    runtime.default_team_size = query("omp_get_max_threads");
    runtime.has_ompt = own.find("__kmpc_fork_call") != nullptr;
    runtime.can_unload = !is_in_initial_object(marker);
    runtime.is_ready = true;
    return &runtime;
  }
  return nullptr;
}

struct Imports {
  bool any = false;                    // Of a runtime's names.
  const link_map* bound_to = nullptr;  // Where the loader has already sent one of them.
};

Imports imports_of(const link_map& object) {
  Imports imports;
  ElfObject(object.l_addr, object.l_ld).any_reference([&](const Reference& reference) {
    const std::string_view name = reference.name;
    if (!name.starts_with("GOMP_") && !name.starts_with("GOACC_") &&
        !name.starts_with("omp_get_")) {
      return false;
    }
    imports.any = true;
    const link_map* const target = object_holding(*reference.word);
    if (target != &object && target != object_holding(&runtimes)) imports.bound_to = target;
    return imports.bound_to != nullptr;
  });
  return imports;
}

// The marker of the runtime that the loader gives `object`.
const void* find_marker(const link_map& object, const link_map* bound_to) {
  const Definitions all = definitions_of(kGompMarker);
  if (all.count == 1) return all.first;
  const void* marker = nullptr;
  if (bound_to != nullptr) {
    marker = ElfObject(bound_to->l_addr, bound_to->l_ld).find(kGompMarker);
    if (marker == nullptr) marker = find_in_object(bound_to->l_name, kGompMarker);
  }
  if (marker == nullptr) marker = find_next(kGompMarker);
  if (marker == nullptr) marker = find_in_object(object.l_name, kGompMarker);
  return marker != nullptr ? marker : all.first;
}

// Null if the object calls no runtime.
[[gnu::noinline]] KnownRuntime* find_runtime(const link_map& object) {
  if (KnownRuntime* itself = known_runtime(&object)) return itself;
  const Imports imports = imports_of(object);
  if (!imports.any) return nullptr;
  if (KnownRuntime* bound = known_runtime(imports.bound_to)) return bound;
  const int saved_errno = errno;
  KnownRuntime* const runtime = learn_runtime(find_marker(object, imports.bound_to));
  errno = saved_errno;
  return runtime;
}

KnownRuntime* bound_runtime(uint64_t key, auto find) {
  constexpr size_t kProbes = 16;
  for (size_t probe = 0; probe < kProbes; ++probe) {
    auto& binding = bindings[(hash_slot(key, kBindingBits) + probe) % bindings.size()];
    uint64_t held = binding.load(std::memory_order_acquire);
    if (held == 0) {
      KnownRuntime* const runtime = find();
      const uint64_t number = runtime != nullptr ? runtime - runtimes.data() + 1 : 0;
      has_bindings = true;
      binding.compare_exchange_strong(held, key | number << kIndexShift);
      return runtime;
    }
    const uint64_t number = held >> kIndexShift;
    if ((held ^ number << kIndexShift) == key) return number != 0 ? &runtimes[number - 1] : nullptr;
  }
  return find();
}

uint64_t page_key(const void* code) {
  constexpr uint64_t kPageEnd = 4095;  // No link_map has such an address.
  return reinterpret_cast<uint64_t>(code) | kPageEnd;
}

// Null unless the page is bound to a runtime, and in the first slot that it may take.
KnownRuntime* runtime_at_hand(const void* code) {
  const uint64_t key = page_key(code);
  const uint64_t held = bindings[hash_slot(key, kBindingBits)].load(std::memory_order_acquire);
  const uint64_t number = held >> kIndexShift;
  return number != 0 && (held ^ number << kIndexShift) == key ? &runtimes[number - 1] : nullptr;
}

KnownRuntime* runtime_of(const void* code) {
  return bound_runtime(page_key(code), [code]() -> KnownRuntime* {
    const link_map* const object = object_holding(code);
    if (object == nullptr) return nullptr;
    return bound_runtime(reinterpret_cast<uint64_t>(object),
                         [object] { return find_runtime(*object); });
  });
}

// For a call whose origin is not known: the thread's latest, or else any.
[[gnu::tls_model("initial-exec")]] constinit thread_local KnownRuntime* latest_runtime = nullptr;

KnownRuntime* likely_runtime() {
  if (latest_runtime != nullptr) return latest_runtime;
  if (runtimes[0].is_ready) return runtimes.data();
  const int saved_errno = errno;
  KnownRuntime* const runtime = learn_runtime(definitions_of(kGompMarker).first);
  errno = saved_errno;
  return runtime;
}

// For a function that the caller's runtime lacks. Some object had it when the stub was put in
// place.
[[gnu::noinline]] void* definition_outside_runtime(const char* name) {
  void* const definition = definitions_of(name).first;
  if (definition == nullptr) end_for_unloaded(name);
  return definition;
}

// The program's own calls of a lock function can be tail calls, which hide the calling object, and
// runtimes lay out their locks differently. So each of these stubs serves only one definition.
struct LockFunction {
  std::atomic<void*> definition;
  std::atomic<int (*)(const void*)> test;
};
std::array<LockFunction, gomp::kEntryCount> lock_functions;

bool is_lock(gomp::Shape shape) {
  return shape == gomp::Shape::kLock || shape == gomp::Shape::kNestLock;
}

size_t entry_of(std::string_view name) {
  return static_cast<size_t>(std::ranges::find(kGompNames, name) - kGompNames);
}

[[gnu::noinline]] void* bind_lock(size_t entry, const void* return_address, const void* lock) {
  const Core* const running = core() != nullptr ? core() : started_core();
  static constinit gomp::Runtime no_runtime{};
  const LockFunction& function = lock_functions[entry];
  if (running == nullptr) return function.definition;
  // A lock that is free needs no clock.
  if (const auto test = function.test.load(); test != nullptr && test(lock) != 0) {
    return reinterpret_cast<void*>(+[] {});
  }
  return running->gomp.wrap(
      {kGompShapes[entry], function.definition, &no_runtime, return_address, false});
}

// `code` is the construct's function if it has one, and otherwise the return address.
[[gnu::noinline]] void* bind_slowly(size_t entry, const void* code) {
  const Core* const running = core() != nullptr ? core() : started_core();
  gomp::Call call{kGompShapes[entry], nullptr, nullptr, code, false};
  KnownRuntime* runtime = runtime_of(call.code);
  if (runtime == nullptr && call.shape > gomp::Shape::kTask && running != nullptr) {
    call.code = running->gomp.current_body();
    call.is_tail_call = true;
    runtime = runtime_of(call.code);
  }
  if (runtime == nullptr) runtime = likely_runtime();
  call.runtime = latest_runtime = runtime;
  if (runtime != nullptr) call.next = runtime->entries[entry];
  if (call.next == nullptr) return definition_outside_runtime(kGompNames[entry]);
  return running != nullptr ? running->gomp.wrap(call) : call.next;
}

}  // namespace

void pin_gomp_runtimes() {
  for (KnownRuntime& runtime : runtimes) {
    if (!runtime.is_ready || !runtime.can_unload) continue;
    pin_object_of(runtime.object.load()->l_ld);
    runtime.can_unload = false;
  }
}

void forget_gomp_callers() {
  if (!has_bindings.exchange(false)) return;
  for (auto& binding : bindings) binding.store(0, std::memory_order_relaxed);
}

#define HPCPROF_GOMP_STUB_COUNT 56
static_assert(gomp::kEntryCount <= HPCPROF_GOMP_STUB_COUNT);

extern "C" {
[[gnu::used]] constinit std::atomic<void (*)()> hpcprof_gomp_slots[HPCPROF_GOMP_STUB_COUNT];
[[gnu::visibility("hidden")]] extern char hpcprof_gomp_stubs[][arch::kJumpStubBytes];
[[gnu::visibility("hidden")]] void hpcprof_bind_gomp_and_jump();
}

extern "C" [[gnu::used]] void* hpcprof_bind_gomp(const std::atomic<void (*)()>* slot,
                                                 const void* return_address,
                                                 const void* first_argument) {
  const auto entry = static_cast<size_t>(slot - hpcprof_gomp_slots);
  const gomp::Shape shape = kGompShapes[entry];
  if (is_lock(shape)) return bind_lock(entry, return_address, first_argument);
  const void* const code = shape <= gomp::Shape::kTask ? first_argument : return_address;
  const Core* const running = core();
  KnownRuntime* const runtime = runtime_at_hand(code);
  void* const next = runtime != nullptr ? runtime->entries[entry].load() : nullptr;
  if (running == nullptr || next == nullptr) return bind_slowly(entry, code);
  latest_runtime = runtime;
  return running->gomp.wrap({shape, next, runtime, code, false});
}

HPCPROF_INTEGER_BINDING_STUB(hpcprof_bind_gomp_and_jump, hpcprof_bind_gomp)
HPCPROF_JUMP_TABLE(hpcprof_gomp_stubs, hpcprof_gomp_slots, HPCPROF_GOMP_STUB_COUNT)

void* gomp_stub(std::string_view name) {
  const size_t entry = entry_of(name);
  if (entry == gomp::kEntryCount) return nullptr;
  hpcprof_gomp_slots[entry] = hpcprof_bind_gomp_and_jump;
  return hpcprof_gomp_stubs[entry];
}

void* gomp_lock_stub(const char* name, const ElfObject& provider) {
  const size_t entry = entry_of(name);
  if (entry == gomp::kEntryCount || provider.find(kGompMarker) == nullptr ||
      provider.find("__kmpc_fork_call") != nullptr) {
    return nullptr;
  }
  void *held = nullptr, *const definition = provider.find(name);
  LockFunction& function = lock_functions[entry];
  if (!function.definition.compare_exchange_strong(held, definition) && held != definition) {
    return nullptr;
  }
  if (kGompShapes[entry] == gomp::Shape::kLock) {
    const char* const test =
        std::string_view(name).ends_with('_') ? "omp_test_lock_" : "omp_test_lock";
    function.test = reinterpret_cast<int (*)(const void*)>(provider.find(test));
  }
  return gomp_stub(name);
}

bool defines_gomp_function(const ElfObject& object) {
  return std::ranges::any_of(kGompNames, [&](const char* name) { return object.find(name); });
}

// A runtime takes one tool, and the program's own comes first.
HPCPROF_EXPORT void* ompt_start_tool(unsigned version, const char* runtime) {
  const auto other = reinterpret_cast<decltype(&ompt_start_tool)>(find_next(__func__));
  void* const other_tool = other != nullptr ? other(version, runtime) : nullptr;
  const Core* const running = started_core();
  return running != nullptr ? running->start_ompt(other_tool) : other_tool;
}

HPCPROF_EXPORT void acc_register_library(void* add, void* remove, void* look_up) {
  if (const Core* running = started_core()) running->register_openacc(add);
  const auto other = reinterpret_cast<decltype(&acc_register_library)>(find_next(__func__));
  if (other != nullptr) other(add, remove, look_up);
}

}  // namespace hpcprof::shim
