#include "common/base/system.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <linux/futex.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <span>

#include "common/base/clock.h"

namespace hpcprof {
namespace {

size_t thread_local_bytes() {
  size_t total = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* object, size_t /*size*/, void* sum) {
        for (const auto& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
          if (segment.p_type != PT_TLS) continue;
          *static_cast<size_t*>(sum) += segment.p_memsz + segment.p_align;
        }
        return 0;
      },
      &total);
  return total;
}

}  // namespace

const char* get_variable(std::string_view name) {
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    if (name.starts_with(**entry) && std::strncmp(*entry, name.data(), name.size()) == 0 &&
        (*entry)[name.size()] == '=') {
      return *entry + name.size() + 1;
    }
  }
  return nullptr;
}

void set_variable(const std::string& name, const std::string& value) {
  reinterpret_cast<decltype(&setenv)>(dlsym(RTLD_NEXT, "setenv"))(name.c_str(), value.c_str(), 1);
}

void unset_variable(const std::string& name) {
  reinterpret_cast<decltype(&unsetenv)>(dlsym(RTLD_NEXT, "unsetenv"))(name.c_str());
}

std::string read_small_file(const std::string& path) {
  constexpr size_t kMost = 64 << 10;
  std::string content;
  const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return content;
  char block[1024];
  for (ssize_t got = 0; content.size() < kMost && (got = read(fd, block, sizeof block)) > 0;) {
    content.append(block, static_cast<size_t>(got));
  }
  close(fd);
  return content;
}

std::string read_link(const std::string& path) {
  for (std::string target(200, '\0');; target.resize(4 * target.size())) {
    const ssize_t size = std::max<ssize_t>(readlink(path.c_str(), target.data(), target.size()), 0);
    if (static_cast<size_t>(size) < target.size()) return target.substr(0, size);
  }
}

std::string name_of_link_target(std::string_view target) {
  constexpr std::string_view kAnonymous = "anon_inode:";
  if (target.starts_with(kAnonymous)) target.remove_prefix(kAnonymous.size());
  if (target.empty() || target.starts_with('/') || target.starts_with('[')) {
    return std::string(target);
  }
  return std::string("[").append(target.substr(0, target.find(':'))).append("]");
}

int make_directories(const std::string& path) {
  if (mkdir(path.c_str(), 0777) == 0 || errno == EEXIST) return 0;
  const size_t slash = path.rfind('/');
  if (errno != ENOENT || slash == 0 || slash == std::string::npos) return errno;
  if (const int error = make_directories(path.substr(0, slash))) return error;
  return mkdir(path.c_str(), 0777) == 0 || errno == EEXIST ? 0 : errno;
}

std::string host_name() {
  char name[HOST_NAME_MAX + 1] = {};
  gethostname(name, sizeof name - 1);
  return name;
}

std::string error_text(int error) {
  // Unlike strerror, these take no lock.
#if __GLIBC_PREREQ(2, 32)
  const char* text = strerrordesc_np(error);
#else
  const char* text = error >= 0 && error < _sys_nerr ? _sys_errlist[error] : nullptr;
#endif
  return text != nullptr ? text : "error " + std::to_string(error);
}

void futex_wait(const std::atomic<uint32_t>& word, uint32_t seen, uint64_t timeout_ns) {
  const ErrnoKeeper keep;
  const timespec timeout = to_timespec(timeout_ns);
  syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, seen, &timeout);
}

void futex_wake_all(const std::atomic<uint32_t>& word) {
  const ErrnoKeeper keep;
  syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, INT_MAX);
}

namespace {

std::array<std::atomic<clockid_t>, 64> quiet_clocks;  // Of the threads that run now, or 0.
std::atomic<uint64_t> ended_quiet_cpu_ns;

struct QuietStart {
  void* (*body)(void*);
  void* argument;
};

void* run_quietly(void* held) {
  const QuietStart start = *std::unique_ptr<QuietStart>(static_cast<QuietStart*>(held));
  clockid_t own = 0;
  pthread_getcpuclockid(pthread_self(), &own);
  auto* const place = std::ranges::find_if(quiet_clocks, [own](std::atomic<clockid_t>& clock) {
    clockid_t none = 0;
    return clock.compare_exchange_strong(none, own);
  });
  void* const result = start.body(start.argument);
  ended_quiet_cpu_ns += read_clock(own);
  if (place != quiet_clocks.end()) *place = 0;
  return result;
}

}  // namespace

int start_quiet_thread(CreateThread create, pthread_t& thread, void* (*body)(void*),
                       void* argument) {
  const SignalsBlocked inherited;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  // The default size follows `ulimit -s`, which can be gigabytes. The program's thread-local data,
  // which can be large too, comes out of the stack.
  static const size_t size = (size_t{1} << 20) + thread_local_bytes();
  pthread_attr_setstacksize(&attributes, size);
  auto* start = new QuietStart{body, argument};
  const int error = create(&thread, &attributes, run_quietly, start);
  if (error != 0) delete start;
  pthread_attr_destroy(&attributes);
  return error;
}

uint64_t quiet_threads_cpu_ns() {
  uint64_t ns = 0;
  for (const clockid_t clock : quiet_clocks) ns += clock != 0 ? read_clock(clock) : 0;
  return ns + ended_quiet_cpu_ns;
}

}  // namespace hpcprof
