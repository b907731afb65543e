// Sends the program's calls of MPI and libgomp to our stubs, a few of CUPTI to their hooks and,
// under -t heap, those of the allocator to its wrappers.
//
// The shim exports none of those names, so the loader binds each reference as it would without us:
// a weak one stays null, and dlopen and dlsym fail where they would. Afterwards we overwrite the
// words that it has filled, in every object and whatever its scope. dlsym is redirected as well, so
// that it gives out stubs. In a process that has none of these libraries, nothing is overwritten.
//
// The moment is the call of __gmon_start__ that the C runtime puts in each object's _init: after
// relocation, and before the object's constructors. A wrapper for dlopen would come too late for
// those, and would change which run path the loader searches.

#include <linux/futex.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include <atomic>
#include <cerrno>
#include <cstring>
#include <new>
#include <utility>

#include "common/base/arch/jump_stubs.h"
#include "common/base/arch/system_call.h"
#include "common/base/large_table.h"
#include "preload/shim/allocator_redirect.h"
#include "preload/shim/providers.h"
#include "preload/shim/shim.h"
#include "preload/shim/stubs.h"

namespace hpcprof::shim {

extern "C" {
[[gnu::visibility("hidden")]] void hpcprof_dlsym();
[[gnu::visibility("hidden")]] void hpcprof_dlopen();
}

namespace {

// How many objects the loader has ever added to its list, and removed from it.
struct ListVersion {
  uint64_t added = 0, removed = 0;
  bool operator==(const ListVersion&) const = default;
};

// The lock on the loader's list guards these.
ListVersion handled_version;
size_t initial_count;
constinit Object shim_object;
bool has_mpi, has_gomp;
// A program that is built with -pg has a __gmon_start__ of its own. Then dlsym finds new objects.
bool lacks_init_hook;
// These two are set once, before `has_hooks`.
constinit std::span<const FunctionHook> function_hooks;
constinit Object hooked_library;
std::atomic<bool> has_hooks;

// Made at its first use, so that other processes do not touch its pages.
Providers& providers() {
  HPCPROF_LARGE_TABLE alignas(Providers) static char storage[sizeof(Providers)];
  static Providers* made;
  return *(made != nullptr ? made : made = new (storage) Providers);
}

bool is_redirecting() {
  return has_mpi || has_gomp || lacks_init_hook || has_hooks || is_allocator_bound();
}

// Calls `visit` with each object's dl_phdr_info, until it returns true. The list is locked
// meanwhile.
template <class Visit>
bool any_in_list(Visit visit) {
  const auto step = [](dl_phdr_info* info, size_t /*size*/, void* argument) {
    return (*static_cast<Visit*>(argument))(*info) ? 1 : 0;
  };
  return dl_iterate_phdr(step, &visit) != 0;
}

void for_each_object(size_t first, auto visit) {
  size_t position = 0;
  any_in_list([&](const dl_phdr_info& info) {
    if (position >= first) visit(Object(info, position, position < initial_count));
    ++position;
    return false;
  });
}

// Asks the kernel to add 0 to the word, which cannot fault.
bool is_writable(void** word) {
  uint32_t no_waiters = 0;
  return arch::system_call(SYS_futex, reinterpret_cast<uint64_t>(&no_waiters),
                           FUTEX_WAKE_OP_PRIVATE, 0, 0, reinterpret_cast<uint64_t>(word),
                           FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_LT, 0)) >= 0;
}

// Writes words, and leaves each page's protection as it was: other tools that rewrite the GOT make
// it writable once and for all.
class WordWriter {
 public:
  WordWriter() = default;
  WordWriter(const WordWriter&) = delete;
  ~WordWriter() { leave_page(); }

  void write(void** word, void* value) {
    auto* const page = reinterpret_cast<void*>(reinterpret_cast<uint64_t>(word) & -page_bytes_);
    if (page != page_) {
      leave_page();
      const bool is_protected = !is_writable(word);
      if (is_protected && mprotect(page, page_bytes_, PROT_READ | PROT_WRITE) != 0) return;
      page_ = page;
      was_protected_ = is_protected;
    }
    __atomic_store_n(word, value, __ATOMIC_RELEASE);
  }

 private:
  void leave_page() {
    if (page_ != nullptr && was_protected_) mprotect(page_, page_bytes_, PROT_READ);
    page_ = nullptr;
  }

  const uint64_t page_bytes_ = getauxval(AT_PAGESZ);
  void* page_ = nullptr;
  bool was_protected_ = false;
};

bool may_be_traced(const char* name) {
  if (name[0] == 'G') return name[1] == 'O';
  if (name[0] == 'o') return is_omp_setter(name) && gomp_stub(name) != nullptr;
  return (name[0] == 'M' || name[0] == 'P') &&
         std::strncmp(name + (name[0] == 'P'), "MPI_", 4) == 0;
}

// An unbound call leads to the object's own PLT.
bool is_unbound(const Object& object, const Reference& reference) {
  const bool is_own =
      reference.symbol->st_shndx != SHN_UNDEF &&
      reinterpret_cast<uint64_t>(*reference.word) == object.base() + reference.symbol->st_value;
  return reference.type == arch::kCallRelocation && object.holds(*reference.word) && !is_own;
}

const FunctionHook* hook_named(const char* name) {
  if (name[0] != 'c' || !has_hooks) return nullptr;
  for (const FunctionHook& hook : function_hooks) {
    if (hook.original != nullptr && std::strcmp(hook.name, name) == 0) return &hook;
  }
  return nullptr;
}

// What the word should hold instead, or null.
void* replacement(const Object& object, const Reference& reference) {
  const char* const name = reference.name;
  if ((reference.type != arch::kCallRelocation && reference.type != arch::kGotRelocation &&
       reference.type != arch::kDataRelocation) ||
      reinterpret_cast<uint64_t>(reference.word) % sizeof(void*) != 0) {
    return nullptr;
  }
  if (may_be_traced(name)) {
    return is_unbound(object, reference) ? providers().lazy_stub_for(object, name)
                                         : providers().stub_for(name, *reference.word);
  }
  if (const FunctionHook* hook = hook_named(name); hook != nullptr && object != hooked_library) {
    const bool leads_there = is_unbound(object, reference) ? object.needs(hooked_library)
                                                           : *reference.word == hook->original;
    return leads_there ? hook->replacement : nullptr;
  }
  if (is_allocator_bound()) {
    void* const wrapper = allocator_wrapper(object, reference, is_unbound(object, reference),
                                            providers().has_deep_binding());
    if (wrapper != nullptr) return wrapper;
  }
  // Where the symbol has a value, our own calls of the function may pass through this word.
  if (name[0] != 'd' || name[1] != 'l' || reference.symbol->st_value != 0) return nullptr;
  const auto is = [&](const char* wanted, auto* function) {
    return std::strcmp(name, wanted) == 0 &&
           (*reference.word == reinterpret_cast<void*>(function) || is_unbound(object, reference));
  };
  if (is("dlsym", dlsym)) return reinterpret_cast<void*>(hpcprof_dlsym);
  return is("dlopen", dlopen) ? reinterpret_cast<void*>(hpcprof_dlopen) : nullptr;
}

void redirect(const Object& object) {
  if (object.is_ours) return;
  WordWriter writer;
  object.any_reference([&](const Reference& reference) {
    // Such a word may lie in code, which must stay executable.
    if (object.has_text_relocations() && reference.type == arch::kDataRelocation) return false;
    if (void* stub = replacement(object, reference)) writer.write(reference.word, stub);
    return false;
  });
}

// A library that is loaded with RTLD_DEEPBIND binds to libc and not to us. It would take our
// handler for the program's, and its threads would go unsampled.
void redirect_to_shim(const Object& object, const Object& shim) {
  const Next& libc = next();
#define HPCPROF_HIDDEN(name) std::pair(#name, reinterpret_cast<void*>(libc.name))
  const std::array functions = {
      HPCPROF_HIDDEN(sigaction),     HPCPROF_HIDDEN(signal),          HPCPROF_HIDDEN(sigaltstack),
      HPCPROF_HIDDEN(__sysv_signal), HPCPROF_HIDDEN(pthread_sigmask), HPCPROF_HIDDEN(fork),
      HPCPROF_HIDDEN(_exit),         HPCPROF_HIDDEN(pthread_create),  HPCPROF_HIDDEN(dlclose)};
#undef HPCPROF_HIDDEN
  WordWriter writer;
  object.any_reference([&](const Reference& reference) {
    if (reference.symbol->st_shndx != SHN_UNDEF ||
        (reference.type != arch::kCallRelocation && reference.type != arch::kGotRelocation)) {
      return false;
    }
    const bool is_lazy = is_unbound(object, reference);
    for (const auto& [name, definition] : functions) {
      if (is_lazy ? std::strcmp(name, reference.name) != 0 : *reference.word != definition)
        continue;
      const auto is_earlier_rival = [&](const dl_phdr_info& info) {
        return Object(info, 0, true).find(reference.name) != nullptr;
      };
      // The loader would bind an ordinary library to the first definition, which may not be ours.
      bool is_first = false;
      any_in_list([&](const dl_phdr_info& info) {
        is_first = info.dlpi_addr == shim.base();
        return is_first || is_earlier_rival(info);
      });
      void* const ours = shim.find(reference.name);
      if (ours != nullptr && is_first) writer.write(reference.word, ours);
    }
    return false;
  });
}

bool is_loaded(const Object& object) {
  return any_in_list([&](const dl_phdr_info& info) {
    return info.dlpi_addr == object.base() && Object(info, 0, false) == object;
  });
}

// New objects are at the end of the list. To handle an object twice does no harm.
void handle_changes(ListVersion version) {
  size_t count = 0;
  any_in_list([&](const dl_phdr_info& /*info*/) { return ++count == 0; });
  if (initial_count == 0) initial_count = count;
  size_t first = count - std::min<uint64_t>(count, version.added - handled_version.added);
  if (is_redirecting() && version.removed != handled_version.removed) {
    providers().drop_unloaded(is_loaded);
  }
  handled_version = version;

  const std::pair had(has_mpi, has_gomp);
  for_each_object(first, [](const Object& object) {
    if (object.holds(&handled_version)) shim_object = object;
    if (!object.is_initial && !object.is_ours && core() != nullptr) {
      redirect_to_shim(object, shim_object);
    }
    has_mpi |= object.find("PMPI_Init") != nullptr;
    has_gomp |= object.find(kGompMarker) != nullptr;
  });
  if (!is_redirecting()) return;
  if (had != std::pair(has_mpi, has_gomp)) first = 0;
  bool has_new_provider = false;
  for_each_object(
      first, [&](const Object& object) { has_new_provider |= providers().add(object, has_mpi); });
  for_each_object(has_new_provider ? 0 : first, redirect);
}

// A child of fork inherits the lock on the loader's list as it is, so a fork waits for our work
// under that lock. It does not wait for ever: it may come from a signal that interrupted that work.
std::atomic<int> threads_in_list, forking_threads;

void await_zero(const std::atomic<int>& count) {
  const timespec nap{0, 100'000};
  for (int naps = 0; count != 0 && naps < 10'000; ++naps) {
    arch::system_call(SYS_nanosleep, reinterpret_cast<uint64_t>(&nap), 0);
  }
}

void between_forks(auto action) {
  ++threads_in_list;
  for (int turns = 0; forking_threads != 0 && turns < 8; ++turns) {
    --threads_in_list;
    await_zero(forking_threads);
    ++threads_in_list;
  }
  action();
  --threads_in_list;
}

// Redirects the objects that are new, and then calls `action` with the list still locked.
void catch_up(auto action) {
  const int saved_errno = errno;
  // The list also holds what another thread's dlopen has yet to relocate. dladdr waits for that.
  ListVersion relocated;
  const auto attempt = [&](const dl_phdr_info& info) {
    const ListVersion version{info.dlpi_adds, info.dlpi_subs};
    if (version != handled_version && version == relocated) handle_changes(version);
    relocated = version;
    if (version != handled_version) return false;
    action();
    return true;
  };
  while (true) {
    bool is_done = false;
    between_forks([&] {
      any_in_list([&](const dl_phdr_info& info) { return is_done = attempt(info), true; });
    });
    if (is_done) break;
    Dl_info unused;
    dladdr(nullptr, &unused);
  }
  errno = saved_errno;
}

// The stub that dlsym is to return, or null if the loader must answer. For the two special handles
// the loader's answer depends on who calls it, so we cannot ask in the caller's place.
void* stub_from_dlsym(void* handle, const char* name, const void* caller) {
  const int saved_errno = errno;
  void* const found = handle != RTLD_NEXT ? dlsym(handle, name) : nullptr;
  void* stub = nullptr;
  const auto answer_for = [&](const Object& object) {
    if (!object.holds(caller)) return;
    void* const expected = handle == RTLD_NEXT ? providers().next_definition(object, name)
                                               : providers().lazy_definition(object, name);
    const bool is_visible = handle == RTLD_NEXT || expected == found ||
                            (found == nullptr && providers().is_needed_by(object, expected));
    if (is_visible) stub = providers().stub_for(name, expected);
  };
  catch_up([&] {
    if (handle != RTLD_DEFAULT && handle != RTLD_NEXT) {
      stub = providers().stub_for(name, found);
    } else if (handle == RTLD_DEFAULT || find_mpi_function(name)) {
      for_each_object(0, answer_for);
    }
  });
  dlerror();
  errno = saved_errno;
  return stub;
}

[[gnu::tls_model("initial-exec")]] constinit thread_local void* dlsym_answer = nullptr;
[[gnu::tls_model("initial-exec")]] constinit thread_local bool has_opened_library = false;

void* give_dlsym_answer() { return dlsym_answer; }

[[gnu::constructor(101)]] void redirect_without_init_hook() {
  any_in_list([](const dl_phdr_info& /*info*/) {
    lacks_init_hook = initial_count == 0;
    return true;
  });
  if (lacks_init_hook) catch_up([] {});
}

}  // namespace

void visit_objects(void (*visit)(const Object&, void* argument), void* argument) {
  between_forks(
      [&] { for_each_object(0, [&](const Object& object) { visit(object, argument); }); });
}

void install_hooks(std::span<const FunctionHook> hooks) {
  if (hooks.empty()) return;
  catch_up([&] {
    function_hooks = hooks;
    for_each_object(0, [&](const Object& object) {
      if (object.holds(hooks.front().original)) hooked_library = object;
    });
    has_hooks = true;
    for_each_object(0, redirect);
  });
}

void hook_allocator(const Core& running) {
  const AllocatorHooks* const hooks = running.allocator_hooks();
  if (hooks == nullptr) return;
  const char* why_not = nullptr;
  catch_up([&] {
    why_not = bind_allocator(*hooks, initial_count);
    if (why_not == nullptr) for_each_object(0, redirect);
  });
  if (why_not != nullptr) hooks->refuse(why_not);
}

pid_t fork_outside_loader_list() {
  ++forking_threads;
  await_zero(threads_in_list);
  const pid_t child = next().fork();
  if (child == 0) {
    threads_in_list = forking_threads = 0;
  } else {
    --forking_threads;
  }
  return child;
}

// Both end in a jump, so the loader sees the program's return address.
extern "C" [[gnu::used]] void* hpcprof_bind_dlsym(void* /*slot*/, const void* caller, void* handle,
                                                  const char* name) {
  if (name != nullptr && may_be_traced(name) &&
      (find_mpi_function(name) || gomp_stub(name) != nullptr)) {
    dlsym_answer = stub_from_dlsym(handle, name, caller);
    if (dlsym_answer != nullptr) return reinterpret_cast<void*>(give_dlsym_answer);
  } else if (const FunctionHook* hook = name != nullptr ? hook_named(name) : nullptr) {
    dlsym_answer = hook->replacement;
    if (handle != RTLD_NEXT && !hooked_library.holds(caller) &&
        dlsym(handle, name) == hook->original) {
      return reinterpret_cast<void*>(give_dlsym_answer);
    }
  } else if (handle != RTLD_DEFAULT && handle != RTLD_NEXT &&
             std::exchange(has_opened_library, false)) {
    catch_up([] {});  // The library may have no _init.
  }
  if (const FunctionHook* hook = name != nullptr ? allocator_hook_named(name, caller) : nullptr;
      hook != nullptr && handle != RTLD_DEFAULT && handle != RTLD_NEXT &&
      dlsym(handle, name) == hook->original) {
    dlsym_answer = hook->replacement;
    return reinterpret_cast<void*>(give_dlsym_answer);
  }
  return reinterpret_cast<void*>(dlsym);
}

extern "C" [[gnu::used]] void* hpcprof_bind_dlopen(void* /*slot*/, const void* /*caller*/,
                                                   const char* /*path*/, uint64_t flags) {
  has_opened_library = true;
  if ((flags & RTLD_DEEPBIND) != 0) catch_up([] { providers().note_deep_binding(); });
  return reinterpret_cast<void*>(dlopen);
}

HPCPROF_BINDING_STUB(hpcprof_dlsym, hpcprof_bind_dlsym)
HPCPROF_BINDING_STUB(hpcprof_dlopen, hpcprof_bind_dlopen)

HPCPROF_EXPORT void __gmon_start__() {
  announce_injection();
  catch_up([] {});
}

}  // namespace hpcprof::shim
