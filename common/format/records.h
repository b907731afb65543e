// Every record of the format. Times are nanoseconds of the host's CLOCK_MONOTONIC_RAW, and ranks
// are ranks in MPI_COMM_WORLD.
#pragma once

#include "common/format/burst_records.h"
#include "common/format/cache_records.h"
#include "common/format/call_path_records.h"
#include "common/format/cpu_counter_records.h"
#include "common/format/definition_records.h"
#include "common/format/event_records.h"
#include "common/format/gpu_records.h"
#include "common/format/gpu_sample_records.h"
#include "common/format/kernel_counter_records.h"
#include "common/format/launch_records.h"
#include "common/format/life_records.h"
#include "common/format/listing_records.h"
#include "common/format/memory_records.h"
#include "common/format/nccl_records.h"
#include "common/format/os_records.h"
#include "common/format/python_records.h"
#include "common/format/resource_records.h"
#include "common/format/source_records.h"
#include "common/format/status_records.h"
#include "common/format/team_records.h"
#include "common/format/wall_time_records.h"

namespace hpcprof::format {

// clang-format off
using AllRecords = RecordList<
    Call, Unlisted, Send, Post, Receive, Completion, Collective, Access, Summary, Traffic, Gap,
    Sample, SampleTotal,

    Listing, Resume, FoldedMessages, FoldedCollectives,

    OffCpuSample, OffCpuTotal, Blocker, Coverage, LastStack,

    Process, Rank, Thread, Module, Frame, Site, Communicator, Sampler, Window, Notice, Affinity,

    Roofline, LoopCode, LoopMark, Burst, BurstWork,

    AddressBurst, BlockTraffic, BlockChains,

    Status, OpenCall, ThreadTime, Loss,

    Lineage, ChildEnd, ProcessTime, FatalSignal,

    Range, ApiCall, Kernel, Transfer, GpuWait, Allocation, Untimed, ScopeTotal, Counter,
    Scope, Device, GpuTracer, OpenRange, GpuProgress,

    GpuEvent, ApiDelay, GpuEnvironment,

    DeviceSample, LineSamples,

    NcclOperation, NcclAlgorithm, NcclGraphRun, NcclCommunicator,

    PythonFunction, PeakMemory, ThreadCpus,

    ResidentMemory, MemoryLimit, HeapSnapshot, HeapChange,

    File, OsCall, OsTotal,

    Launch, TracedSource,

    RegionTeam, SoloRange, TeamTotal,

    GeneratedCode,

    Path, PathTotal, OwnTime,

    CpuEvent, EventSample, EventTotal, Node,

    Metric, Replay, MetricValue, ReplayShape, NotReplayed>;
// clang-format on

}  // namespace hpcprof::format
