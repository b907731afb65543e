#include "writer/task_files.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <charconv>
#include <utility>

#include "common/base/system.h"
#include "common/base/text.h"
#include "writer/output/descriptors.h"

namespace hpcprof {
namespace {

// The perf events and the record file need the other descriptors.
bool may_stay_open(int64_t descriptor) {
  constexpr int64_t kMaxDescriptor = 64;
  rlimit limit{};
  return descriptor < kMaxDescriptor && getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
         static_cast<rlim_t>(descriptor) < limit.rlim_cur / 16;
}

// Takes the next word, which is decimal or starts with "0x".
template <class Number>
bool take_number(std::string_view& text, Number& number) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  const bool is_hex = text.starts_with("0x");
  const auto [end, error] =
      std::from_chars(text.begin() + (is_hex ? 2 : 0), text.end(), number, is_hex ? 16 : 10);
  text = {end, text.end()};
  return error == std::errc{};
}

std::optional<QueueTime> queue_time_in(std::string_view text) {
  uint64_t cpu_ns = 0;
  QueueTime time;
  const bool is_read = take_number(text, cpu_ns) && take_number(text, time.queued_ns) &&
                       take_number(text, time.turns);
  return is_read && time.turns != 0 ? std::optional(time) : std::nullopt;
}

}  // namespace

std::optional<SwitchCounts> read_own_counts() {
  rusage usage{};
  if (arch::thread_id() != getpid() || getrusage(RUSAGE_THREAD, &usage) != 0) return std::nullopt;
  const int64_t fd =
      arch::system_call(SYS_openat, AT_FDCWD, reinterpret_cast<uint64_t>("/proc/self/schedstat"),
                        O_RDONLY | O_CLOEXEC);
  if (fd < 0) return std::nullopt;
  std::array<char, 128> text{};
  arch::system_call(SYS_read, fd, reinterpret_cast<uint64_t>(text.data()), text.size() - 1);
  arch::system_call(SYS_close, fd);
  const auto queue = queue_time_in(text.data());
  if (!queue) return std::nullopt;
  return SwitchCounts{*queue, static_cast<uint64_t>(usage.ru_nvcsw)};
}

std::string task_path(pid_t tid, std::string_view file) {
  return ("/proc/self/task/" + std::to_string(tid)).append("/").append(file);
}

// One read brings the whole file. Empty, with errno set, on failure.
std::string_view TaskFiles::read(File file, std::span<char> buffer) {
  constexpr std::string_view kNames[] = {"schedstat", "status", "syscall"};
  int64_t fd = int{descriptors_[file]};
  if (fd < 0) {
    fd = arch::system_call(SYS_openat, AT_FDCWD,
                           reinterpret_cast<uint64_t>(task_path(tid_, kNames[file]).c_str()),
                           O_RDONLY | O_CLOEXEC);
    if (fd >= 0 && may_stay_open(fd)) descriptors_[file] = static_cast<int8_t>(fd);
  }
  int64_t size = fd;
  if (fd >= 0) {
    size = arch::system_call(SYS_pread64, fd, reinterpret_cast<uint64_t>(buffer.data()),
                             buffer.size(), 0);
    if (descriptors_[file] < 0) arch::system_call(SYS_close, fd);
  }
  errno = size < 0 ? static_cast<int>(-size) : ENODATA;
  return {buffer.data(), size > 0 ? static_cast<size_t>(size) : 0};
}

void TaskFiles::close() {
  for (int8_t& fd : descriptors_) {
    if (fd >= 0) arch::system_call(SYS_close, std::exchange(fd, -1));
  }
}

std::optional<QueueTime> TaskFiles::queue_time() {
  std::array<char, 128> buffer;
  return queue_time_in(read(kSchedstat, buffer));
}

std::optional<uint64_t> TaskFiles::block_count() {
  constexpr std::string_view kLabel = "\nvoluntary_ctxt_switches:";
  std::array<char, 32 << 10> buffer;  // The user's groups and the masks of CPUs come first.
  std::string_view text = read(kStatus, buffer);
  const size_t at = text.rfind(kLabel);
  if (at == std::string_view::npos) return std::nullopt;
  text.remove_prefix(at + kLabel.size());
  uint64_t count = 0;
  return take_number(text, count) ? std::optional(count) : std::nullopt;
}

std::optional<KernelEntry> TaskFiles::kernel_entry() {
  std::array<char, 256> buffer;
  std::string_view text = read(kSyscall, buffer);
  KernelEntry entry;
  if (text.starts_with("running")) return entry;
  entry.is_blocked = take_number(text, entry.number);
  for (uint64_t& argument : entry.arguments) {
    if (entry.number >= 0) entry.is_blocked &= take_number(text, argument);
  }
  entry.is_blocked &=
      take_number(text, entry.stack_pointer) && take_number(text, entry.program_counter);
  return entry.is_blocked ? std::optional(entry) : std::nullopt;
}

std::string why_task_files_fail() {
  if (!descriptors_are_private()) return kWhyNoPrivateDescriptors;
  const pid_t tid = arch::thread_id();
  const std::string own = read_link("/proc/thread-self");
  if (own.empty()) return "/proc is hidden from the process; mount it";
  if (own != std::to_string(getpid()) + "/task/" + std::to_string(tid)) {
    return "/proc belongs to another PID namespace; mount the process's own";
  }
  TaskFiles files(tid);
  const char* const file = !files.kernel_entry()  ? "syscall"
                           : !files.queue_time()  ? "schedstat"
                           : !files.block_count() ? "status"
                                                  : nullptr;
  const int error = errno;
  files.close();
  if (file == nullptr) return {};
  if (error == EACCES && prctl(PR_GET_DUMPABLE) != 1) {
    return "the process is not dumpable, so the kernel hides its threads' state; do not change its "
           "user or call prctl(PR_SET_DUMPABLE, 0), and make its file readable";
  }
  return std::string("/proc/self/task/TID/") + file + " cannot be read (" + error_text(error) +
         "); " + (error == EMFILE ? "raise ulimit -n" : "run on a kernel that provides it");
}

}  // namespace hpcprof
