// What the parts of the shim share.
#pragma once

#include <dlfcn.h>
#include <poll.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/signalfd.h>
#include <threads.h>
#include <unistd.h>

#include <cstdlib>

#include "preload/core_api.h"

#define HPCPROF_EXPORT extern "C" [[gnu::visibility("default")]]

namespace hpcprof::shim {

#define HPCPROF_HIDDEN_NAMES(X)                                                                 \
  X(_exit)                                                                                      \
  X(__sysv_signal)                                                                              \
  X(daemon)                                                                                     \
  X(dlclose)                                                                                    \
  X(epoll_pwait)                                                                                \
  X(execve)                                                                                     \
  X(execveat) X(execvpe) X(fexecve) X(fork) X(ppoll) X(pselect) X(pthread_create) X(quick_exit) \
      X(setns) X(sigaction) X(sigaltstack) X(signal) X(signalfd) X(sigsuspend) X(sigtimedwait)  \
          X(thrd_create) X(unshare)

// The definitions that come after ours.
struct Next {
#define HPCPROF_DECLARE(name) decltype(&::name) name;
  HPCPROF_HIDDEN_NAMES(HPCPROF_DECLARE)
#undef HPCPROF_DECLARE
};

// Safe in a signal handler once our constructor has run.
const Next& next();

// Null until the core has started, and in a process that it leaves alone.
const Core* core();

// The same, but starts it first. Other libraries' constructors run before ours, and some of them
// make threads or call MPI.
const Core* started_core();

// Prints "hpcprof: " and the three pieces as one line.
void complain(const char* before, const char* name, const char* after);

}  // namespace hpcprof::shim
