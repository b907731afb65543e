// What the parts of the shim share.
#pragma once

#include <dlfcn.h>
#include <grp.h>
#include <poll.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <threads.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "preload/core_api.h"

#define HPCPROF_EXPORT extern "C" [[gnu::visibility("default")]]

// What ppoll becomes under _FORTIFY_SOURCE.
extern "C" int __ppoll_chk(pollfd* fds, nfds_t count, const timespec* timeout, const sigset_t* mask,
                           size_t bytes);

// Older headers lack these.
#if !__GLIBC_PREREQ(2, 34)
extern "C" int execveat(int fd, const char* path, char* const* words, char* const* variables,
                        int flags) noexcept;
#endif
#if !__GLIBC_PREREQ(2, 35)
extern "C" int epoll_pwait2(int fd, epoll_event* events, int count, const timespec* timeout,
                            const sigset_t* mask);
#endif

// Only a program that was linked with this version of libc's function gets ours. One that asks
// dlsym whether libc has the function is told the truth. versions.map lists the versions.
#define HPCPROF_ONLY_AS(symbol, version) \
  asm(".symver " #symbol ", " #symbol "@" version ", remove");

namespace hpcprof::shim {

// clang-format off
#define HPCPROF_HIDDEN_NAMES(X)                                                                  \
  X(daemon) X(dlclose) X(epoll_pwait) X(epoll_pwait2) X(execve) X(execveat) X(execvpe) X(_exit)  \
  X(fexecve) X(fopen) X(fopen64) X(fork) X(initgroups) X(ppoll) X(__ppoll_chk) X(pselect)        \
  X(kill) X(sigqueue)                                                                            \
  X(pthread_cancel) X(pthread_create) X(pthread_sigmask) X(quick_exit) X(setegid) X(seteuid)     \
  X(setgid) X(setgroups) X(setns) X(setregid) X(setresgid) X(setresuid) X(setreuid) X(setuid)    \
  X(sigaction) X(sigaltstack) X(signal) X(signalfd) X(sigsuspend) X(sigtimedwait)                \
  X(__sysv_signal) X(thrd_create) X(unshare) X(wait4)
// clang-format on

// The definitions that come after ours.
struct Next {
// NOLINTNEXTLINE(bugprone-macro-parentheses): it is a declarator.
#define HPCPROF_DECLARE(name) decltype(&::name) name;
  HPCPROF_HIDDEN_NAMES(HPCPROF_DECLARE)
#undef HPCPROF_DECLARE
  decltype(&::signal) sigset;  // Apart, because naming it draws a warning.
};

// Safe in a signal handler once our constructor has run.
const Next& next();

// Null until the core has started, and in a process that it leaves alone.
const Core* core();

// The same, but starts it first. Other libraries' constructors run before ours, and some of them
// make threads or call MPI.
const Core* started_core();

inline const BurstGuards* burst_guards() {
  return core() != nullptr ? core()->burst_guards() : nullptr;
}

// Points each of libc_stubs.cpp's stubs at what the core wants in place of libc's function.
void wrap_libc(const Core& running);

// Names the shim as the tool of CUDA and NVTX, for constructors that use them before the core has
// started. With a list of sources that is not the default, that is left to the core.
void announce_injection();

// Redirects these functions of one library, in the objects that are loaded and in later ones.
void install_hooks(std::span<const FunctionHook> hooks);

// The same for malloc and its kin, if the core wants them.
void hook_allocator(const Core& running);

// libc's fork, at a moment when we do not hold the lock on the loader's list.
pid_t fork_outside_loader_list();

// A library may be unloaded, and must not take along an OpenMP runtime that our stubs lead to.
void pin_gomp_runtimes();
// A library has been unloaded, and another may come in its place.
void forget_gomp_callers();

// Prints "hpcprof: " and the three pieces as one line.
void complain(const char* before, const char* name, const char* after);

}  // namespace hpcprof::shim
