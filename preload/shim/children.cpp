// Tells the core how each child ended, and hides our threads from Python's check after a fork.

#include <sys/resource.h>
#include <sys/wait.h>

#include <array>
#include <cstdio>

#include "preload/shim/shim.h"

using hpcprof::shim::core;
using hpcprof::shim::next;

namespace {

FILE* open_stream(decltype(&fopen) open, const char* path, const char* mode) {
  if (core() == nullptr || !core()->is_python_counting_threads(path)) return open(path, mode);
  std::array<char, 1024> buffer;
  const std::string_view line = core()->program_stat(buffer);
  FILE* const stream = line.empty() ? nullptr : fmemopen(nullptr, buffer.size() + 1, "w+");
  if (stream == nullptr) return open(path, mode);
  fwrite(line.data(), 1, line.size(), stream);
  rewind(stream);
  return stream;
}

}  // namespace

// All but wait3 are reached through libc_stubs.cpp.

extern "C" pid_t hpcprof_own_wait4(pid_t which, int* status, int options, rusage* usage) {
  int own_status = 0;
  rusage own_usage{};
  if (status == nullptr) status = &own_status;
  if (usage == nullptr) usage = &own_usage;
  const pid_t child = next().wait4(which, status, options, usage);
  if (child > 0 && core() != nullptr) core()->child_has_changed(child, *status, *usage);
  return child;
}

extern "C" pid_t hpcprof_own_waitpid(pid_t which, int* status, int options) {
#if __GLIBC_PREREQ(2, 31)
  return hpcprof_own_wait4(which, status, options, nullptr);
#else  // Here waitpid is a cancellation point, and wait4 is none.
  int type = 0;
  pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &type);
  const pid_t child = hpcprof_own_wait4(which, status, options, nullptr);
  pthread_setcanceltype(type, nullptr);
  return child;
#endif
}

extern "C" pid_t hpcprof_own_wait(int* status) { return hpcprof_own_waitpid(-1, status, 0); }

HPCPROF_EXPORT pid_t wait3(int* status, int options, rusage* usage) noexcept {
  return hpcprof_own_wait4(-1, status, options, usage);
}

extern "C" FILE* hpcprof_own_fopen(const char* path, const char* mode) {
  return open_stream(next().fopen, path, mode);
}

extern "C" FILE* hpcprof_own_fopen64(const char* path, const char* mode) {
  return open_stream(next().fopen64, path, mode);
}
