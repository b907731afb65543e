// The functions of libc that -t osrt follows. Each is a jump through a slot, which leads straight
// to libc unless they are being traced.
//
// A slot is set by its first call, which may come from a signal handler or from one of our threads.

#include <atomic>
#include <cerrno>

#include "common/base/arch/jump_stubs.h"
#include "preload/shim/lookup.h"
#include "preload/shim/shim.h"

namespace hpcprof::shim {

struct LibcSlot {
  std::atomic<void (*)()> target;
  const char* symbol;
  void (*own)();  // The shim's definition, if it has one.

  void* find() const {
    return own != nullptr ? reinterpret_cast<void*>(own) : next_in_libc(symbol);
  }
};

extern "C" void hpcprof_bind_libc_and_jump();

extern "C" [[gnu::used]] void* hpcprof_bind_libc(LibcSlot* slot) {
  const int saved_errno = errno;
  void* const definition = slot->find();
  auto* unset = hpcprof_bind_libc_and_jump;
  slot->target.compare_exchange_strong(unset, reinterpret_cast<void (*)()>(definition));
  errno = saved_errno;
  return definition;
}

HPCPROF_BINDING_STUB(hpcprof_bind_libc_and_jump, hpcprof_bind_libc)

#define HPCPROF_LIBC_STUB(symbol, own)                                                        \
  extern "C" {                                                                                \
  [[gnu::used]] constinit LibcSlot hpcprof_libc_##symbol{hpcprof_bind_libc_and_jump, #symbol, \
                                                         own};                                \
  }                                                                                           \
  HPCPROF_JUMP_STUB(symbol, hpcprof_libc_##symbol)
#define CALL(symbol, ...) HPCPROF_LIBC_STUB(symbol, nullptr)
#define LOCK CALL
#define VARIADIC CALL
#define OWN(symbol, ...)                                                  \
  extern "C" void hpcprof_untyped_##symbol() asm("hpcprof_own_" #symbol); \
  HPCPROF_LIBC_STUB(symbol, hpcprof_untyped_##symbol)
#include "collectors/osrt/functions.def"

// clang-format off
#if defined(__x86_64__)  // Here libc also has an older kind of condition variable under these names.
HPCPROF_ONLY_AS(pthread_cond_wait, "GLIBC_2.3.2")
HPCPROF_ONLY_AS(pthread_cond_timedwait, "GLIBC_2.3.2")
#endif

// Those that glibc 2.28 lacks. Some got a second version when libpthread became part of libc.
#define HPCPROF_MOVED(symbol) \
  asm(".symver " #symbol ", " #symbol "@GLIBC_2.30"); HPCPROF_ONLY_AS(symbol, "GLIBC_2.34")
HPCPROF_MOVED(pthread_cond_clockwait)
HPCPROF_MOVED(pthread_mutex_clocklock)
HPCPROF_MOVED(pthread_rwlock_clockrdlock)
HPCPROF_MOVED(pthread_rwlock_clockwrlock)
HPCPROF_MOVED(sem_clockwait)
HPCPROF_ONLY_AS(stat, "GLIBC_2.33")
HPCPROF_ONLY_AS(stat64, "GLIBC_2.33")
HPCPROF_ONLY_AS(fstat, "GLIBC_2.33")
HPCPROF_ONLY_AS(fstat64, "GLIBC_2.33")
HPCPROF_ONLY_AS(lstat, "GLIBC_2.33")
HPCPROF_ONLY_AS(lstat64, "GLIBC_2.33")
HPCPROF_ONLY_AS(fstatat, "GLIBC_2.33")
HPCPROF_ONLY_AS(fstatat64, "GLIBC_2.33")
HPCPROF_ONLY_AS(close_range, "GLIBC_2.34")
HPCPROF_ONLY_AS(closefrom, "GLIBC_2.34")
HPCPROF_ONLY_AS(epoll_pwait2, "GLIBC_2.35")
HPCPROF_ONLY_AS(__isoc23_vfscanf, "GLIBC_2.38")
HPCPROF_ONLY_AS(__isoc23_vscanf, "GLIBC_2.38")
HPCPROF_ONLY_AS(__isoc23_fscanf, "GLIBC_2.38")
HPCPROF_ONLY_AS(__isoc23_scanf, "GLIBC_2.38")
// clang-format on

constexpr LibcSlot* kLibcSlots[] = {
#define CALL(symbol, ...) &hpcprof_libc_##symbol,
#define LOCK CALL
#define VARIADIC CALL
#define OWN CALL
#include "collectors/osrt/functions.def"
};

void wrap_libc(const Core& running) {
  osrt::Addresses targets;
  for (size_t i = 0; i < targets.size(); ++i) targets[i] = kLibcSlots[i]->find();
  running.wrap_libc(targets);
  for (size_t i = 0; i < targets.size(); ++i) {
    kLibcSlots[i]->target = reinterpret_cast<void (*)()>(targets[i]);
  }
}

}  // namespace hpcprof::shim
