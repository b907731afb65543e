// Every way in which recording can lose or coarsen data, each with its remedy. The recorder counts
// them; the report prints those above zero. Files store the position in the table: only append.
#pragma once

#include <cstdint>
#include <string_view>

namespace hpcprof {

enum class LossKind : uint32_t {
  kSamplesDropped,
  kThreadsWithoutTicks,
  kCallsDropped,
  kFoldedAtMaxSize,
  kFoldedInStall,
  kReceivesUnseen,
  kGpuRecordsDropped,
  kNamesMerged,
  kLaunchesForgotten,
  kAllocationsDropped,
  kRangesForgotten,
  kCudaCallsDropped,
  kDeviceSampleGaps,
  kLineSamplesDropped,
  kOsCallsDropped,
  kFilesMerged,
  kTasksUnseen,
  kUnseenThreadsMs,
  kThreadsMerged,
  kCallsAbandoned,
};

struct LossDescription {
  bool is_dropped;        // Gone for good, and so part of `dropped`; otherwise still in the totals.
  std::string_view what;  // Follows the count.
  std::string_view cure;
};

inline constexpr LossDescription kLosses[] = {
    {true, "samples were dropped", "lower --frequency"},
    {false, "threads were not sampled, because the kernel gave them no timer",
     "raise ulimit -n and ulimit -i"},
    {true, "calls were dropped, because the recording thread got no CPU for 10 s",
     "give the process a core that it does not share with real-time work"},
    {false,
     "events are in the totals but not on the timeline, because a file near --max-size lists only "
     "stretches of the run",
     "raise --max-size, or set --threshold"},
    {false, "events are in the totals but not on the timeline, because the disk did not keep up",
     "point --output at a faster disk, or set --threshold"},
    {false,
     "receives ended without a status (freed, failed, or made by MPI_Isendrecv), so their bytes "
     "are missing from bytes_received",
     "bytes_sent and the messages table still count them"},
    {true, "GPU records were dropped by CUPTI, whose buffers on the device were full",
     "synchronise now and then, or record less with --capture-range"},
    {false,
     "events are counted under [other], because a process keeps at most 100,000 names, and fewer "
     "near --max-size",
     "keep step numbers and the like out of range names"},
    {false,
     "pieces of GPU work are credited to no range, because they arrived more than 262,144 CUDA "
     "calls after their launch",
     "synchronise now and then"},
    {true, "allocations were dropped at --max-size or in a stall, so device memory is unavailable",
     "raise --max-size"},
    {true, "ranges were dropped, because more than 4,096 were open in one thread",
     "end each range that is begun"},
    {true,
     "CUDA calls were dropped, because CUPTI gave them no times, or held them back for more than a "
     "million calls",
     "synchronise now and then"},
    {true, "gaps are in the GPU metrics, because the device's buffer was full",
     "lower --gpu-metrics-frequency"},
    {true, "PC samples were dropped, because the GPU's buffer was full or at --max-size",
     "shares by line hold if this is a small part of the samples in gpu_lines"},
    {true,
     "calls of the operating system were dropped, because a signal handler left one by a jump or "
     "the recording thread got no CPU for 10 s",
     "osrt and files lack only those"},
    {false,
     "files are counted under [other], because a process keeps at most 100,000 of their names, "
     "and fewer near --max-size",
     "write fewer files"},
    {true, "OpenMP tasks were not traced, because the process has more than 512 task constructs",
     "link with LLVM's libomp, which has no such limit"},
    {false, "ms of CPU time went unsampled, in threads that libc or a raw clone started",
     "do the work of SIGEV_THREAD callbacks in a thread from pthread_create"},
    {false,
     "short threads are counted together as [other threads], because a file was near --max-size or "
     "the disk did not keep up",
     "reuse threads, or raise --max-size"},
    {true, "MPI calls never returned, because an error handler threw or jumped",
     "the tables lack only those, and take their time for the program's own"},
};

}  // namespace hpcprof
