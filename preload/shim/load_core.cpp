// Finds the functions that the shim hides, and loads the core.

#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstring>

#include "preload/shim/lookup.h"
#include "preload/shim/shim.h"

namespace hpcprof::shim {
namespace {

Next hidden;
std::atomic<bool> has_found_hidden, has_begun;
std::atomic<const Core*> running_core;

const Core* load_core() {
  char shim_path[PATH_MAX];
  if (realpath(own_path(), shim_path) == nullptr) return nullptr;
  constexpr char kCoreName[] = "/hpcprof/libhpcprof-core.so";
  char core_path[PATH_MAX + sizeof kCoreName];
  const auto directory_size = static_cast<size_t>(std::strrchr(shim_path, '/') - shim_path);
  std::memcpy(core_path, shim_path, directory_size);
  std::memcpy(core_path + directory_size, kCoreName, sizeof kCoreName);
  void* library = dlopen(core_path, RTLD_NOW | RTLD_LOCAL);
  void* start = library != nullptr ? dlsym(library, "hpcprof_start") : nullptr;
  if (start == nullptr) {
    complain("nothing is recorded: ", dlerror(),
             "; keep the directory hpcprof beside libhpcprof.so");
    return nullptr;
  }
  return reinterpret_cast<decltype(&hpcprof_start)>(start)(
      {next().pthread_create, next().sigaction, next().sigaltstack, next().pthread_sigmask},
      shim_path);
}

[[gnu::constructor]] void start_with_the_process() { started_core(); }

}  // namespace

const Next& next() {
  if (!has_found_hidden.load(std::memory_order_acquire)) {
#define HPCPROF_FIND(name) \
  hidden.name = reinterpret_cast<decltype(hidden.name)>(dlsym(RTLD_NEXT, #name));
    HPCPROF_HIDDEN_NAMES(HPCPROF_FIND)
    HPCPROF_FIND(sigset)
#undef HPCPROF_FIND
    has_found_hidden.store(true, std::memory_order_release);
  }
  return hidden;
}

const Core* core() { return running_core.load(std::memory_order_acquire); }

const Core* started_core() {
  // A sanitizer's runtime can make a thread before libc has an environment.
  if (environ != nullptr && !has_begun.exchange(true)) {
    const int saved_errno = errno;
    next();
    running_core = load_core();
    if (core() != nullptr) {
      if (core()->traces_libc()) wrap_libc(*core());
      hook_allocator(*core());
    }
    dlerror();  // Leaves no failure of ours for the program to find.
    errno = saved_errno;
  }
  return core();
}

void complain(const char* before, const char* name, const char* after) {
  dprintf(STDERR_FILENO, "hpcprof: %s%s%s\n", before, name, after);
}

}  // namespace hpcprof::shim

// AddressSanitizer ends a program in which it is not the first library, unless it is told this.
HPCPROF_EXPORT const char* __asan_default_options() { return "verify_asan_link_order=0"; }

// ThreadSanitizer sees our calls into libc, but not the atomics that order them.
HPCPROF_EXPORT const char* __tsan_default_suppressions() { return "race:libhpcprof\n"; }
