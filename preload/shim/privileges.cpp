// Calls that a process with one thread can make, but one with ours beside it cannot. Container
// runtimes and their entry points make them. Recording pauses, and goes on in a new file.

#include <cerrno>

#include "preload/shim/shim.h"

using hpcprof::shim::core;
using hpcprof::shim::next;

namespace {

int call_and_resume(auto function, auto... arguments) {
  const int result = function(arguments...);
  core()->resume();
  return result;
}

int enter_namespace(auto function, auto... arguments) {
  const int result = function(arguments...);
  const int error = errno;
  if (result != 0 && (error == EINVAL || error == EUSERS) && core() != nullptr && core()->pause()) {
    return call_and_resume(function, arguments...);
  }
  errno = error;
  return result;
}

// libc repeats these on every thread, and aborts if the results differ. They can, once the program
// has changed its own thread's capabilities.
int change_identity(auto function, auto... arguments) {
  const bool paused = core() != nullptr && core()->has_changed_capabilities() && core()->pause();
  return paused ? call_and_resume(function, arguments...) : function(arguments...);
}

}  // namespace

HPCPROF_EXPORT int unshare(int flags) noexcept { return enter_namespace(next().unshare, flags); }

HPCPROF_EXPORT int setns(int fd, int kind) noexcept {
  return enter_namespace(next().setns, fd, kind);
}

#define HPCPROF_CHANGES_IDENTITY(name, parameters, ...) \
  HPCPROF_EXPORT int name parameters noexcept { return change_identity(next().name, __VA_ARGS__); }

HPCPROF_CHANGES_IDENTITY(setuid, (uid_t id), id)
HPCPROF_CHANGES_IDENTITY(setgid, (gid_t id), id)
HPCPROF_CHANGES_IDENTITY(seteuid, (uid_t id), id)
HPCPROF_CHANGES_IDENTITY(setegid, (gid_t id), id)
HPCPROF_CHANGES_IDENTITY(setreuid, (uid_t real, uid_t effective), real, effective)
HPCPROF_CHANGES_IDENTITY(setregid, (gid_t real, gid_t effective), real, effective)
HPCPROF_CHANGES_IDENTITY(setresuid, (uid_t real, uid_t effective, uid_t saved), real, effective,
                         saved)
HPCPROF_CHANGES_IDENTITY(setresgid, (gid_t real, gid_t effective, gid_t saved), real, effective,
                         saved)
HPCPROF_CHANGES_IDENTITY(setgroups, (size_t count, const gid_t* groups), count, groups)

HPCPROF_EXPORT int initgroups(const char* user, gid_t group) {
  return change_identity(next().initgroups, user, group);
}
