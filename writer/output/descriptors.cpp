#include "writer/output/descriptors.h"

#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>

#include "common/base/system.h"
#include "common/base/units.h"

namespace hpcprof {
namespace {

std::atomic<bool> are_private, holds_stderr;

// For kernels before 5.9, which lack close_range.
bool unshare_and_close() {
  if (syscall(SYS_unshare, CLONE_FILES) != 0) return false;
  close(STDIN_FILENO);  // Makes sure of a free number for the directory.
  if (DIR* open_files = opendir("/proc/thread-self/fd")) {
    while (const dirent* entry = readdir(open_files)) {
      const auto fd = static_cast<int>(parse_count(entry->d_name).value_or(0));
      if (fd > STDERR_FILENO && fd != dirfd(open_files)) close(fd);
    }
    closedir(open_files);
  }
  return true;
}

}  // namespace

void isolate_descriptors() {
  constexpr int kCloseRange = 436, kUnshare = 2;  // Older headers lack them.
  are_private = syscall(kCloseRange, STDERR_FILENO + 1, ~0U, kUnshare) == 0 || unshare_and_close();
  // If the program has none, the number will be one of our own files'.
  holds_stderr = are_private && fcntl(STDERR_FILENO, F_GETFD) >= 0;
  if (!are_private) return;
  syscall(SYS_close, STDIN_FILENO);
  syscall(SYS_close, STDOUT_FILENO);
}

bool descriptors_are_private() { return are_private; }

std::string program_stderr() { return read_link("/proc/self/fd/2"); }

bool has_stderr(const std::string& original) {
  return !original.empty() && read_link("/proc/thread-self/fd/2") == original;
}

void follow_program_stderr() {
  if (holds_stderr && !has_stderr(program_stderr())) {
    holds_stderr = false;
    syscall(SYS_close, STDERR_FILENO);
  }
}

}  // namespace hpcprof
