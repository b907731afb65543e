// What /proc says of a thread of this process. Reading it disturbs the thread in no way.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

namespace hpcprof {

std::string task_path(pid_t tid, std::string_view file);

struct QueueTime {
  uint64_t queued_ns = 0;  // Waiting for a core. A wait counts only once it is over.
  uint64_t turns = 0;      // How often it has been given one.
};

// That and its count of blocks, for the calling thread. Nothing unless it is the process's first.
struct SwitchCounts {
  QueueTime queue;
  uint64_t blocks = 0;
};
std::optional<SwitchCounts> read_own_counts();

struct KernelEntry {
  bool is_blocked = false;  // Otherwise it runs or waits for a core, and the rest is not known.
  int64_t number = -1;      // Of the system call; negative in a fault.
  std::array<uint64_t, 6> arguments{};
  uint64_t stack_pointer = 0, program_counter = 0;
};

// Opening a file costs as much as reading it, so a few stay open until `close`. The destructor
// leaves them, since it may run on a thread with another table of descriptors.
class TaskFiles {
 public:
  explicit TaskFiles(pid_t tid) : tid_(tid) {}

  // Each of these gives nothing if its file cannot be read.
  std::optional<QueueTime> queue_time();
  std::optional<uint64_t> block_count();  // How often it has blocked.
  std::optional<KernelEntry> kernel_entry();

  void close();

 private:
  enum File { kSchedstat, kStatus, kSyscall };

  std::string_view read(File file, std::span<char> buffer);

  pid_t tid_;
  std::array<int8_t, 3> descriptors_{-1, -1, -1};
};

// Tries them on the calling thread. Empty if they work; otherwise the cause and its cure.
std::string why_task_files_fail();

}  // namespace hpcprof
