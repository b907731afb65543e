// One record file: its outline, which is kept for the whole report, and its definitions and events,
// which are read when they are needed.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/base/losses.h"
#include "common/format/records.h"
#include "tools/report/input/chunk_reader.h"
#include "tools/report/input/clock_correction.h"
#include "tools/report/input/generated_code.h"
#include "tools/report/input/roles.h"
#include "tools/report/util/id_table.h"
#include "tools/report/util/numbers.h"
#include "tools/report/util/progress.h"

namespace hpcprof::report {

// A process of another tool's trace, whose records were made by read/import.
struct Imported {
  std::string_view tool;  // "PyTorch", "Shamrock" or "chrome".
  bool has_pid = false;
  std::shared_ptr<const void> keeper;  // Of the temporary file that holds the records.
  std::string records_path;
  uint64_t records_start = 0, records_bytes = 0;
};

// Of a process whose file has no end.
enum class Liveness { kUnknown, kRunning, kGone };

inline constexpr const char* kOnlyCpuTime = "this profile does not have it; record again";

struct Process {
  std::string path;  // Like `file_bytes`, of the file that the user has.
  std::optional<Imported> imported;
  uint64_t file_bytes = 0, chunks = 0;
  Damage damage;  // Without events chunks that do not unpack: an EventStream finds those.
  bool over_limit = false;

  bool identified = false;  // `facts` was read.
  format::Process facts;
  std::optional<format::Rank> mpi;
  format::Launch launch;
  Sources sources;
  bool is_worker = false;    // Its rank in `mpi` is torchrun's.
  bool has_spawned = false;  // It called MPI_Comm_spawn.
  std::string sampler;
  format::Coverage coverage{.why_no_kernel = kOnlyCpuTime, .why_no_off_cpu = kOnlyCpuTime};
  std::vector<int32_t> cpus;  // That its main thread may run on; none if that is not known.
  std::map<uint32_t, std::vector<int32_t>> other_threads_cpus;
  std::map<uint32_t, format::Thread> threads;
  std::vector<Interval> windows;             // When recording was on: in order, and apart.
  std::vector<uint64_t> recorded_before_ns;  // By window.
  // When events went only into totals, for want of room or of a fast disk: in order, and apart.
  std::vector<Interval> unlisted;
  std::vector<uint64_t> unlisted_before_ns;  // By each of those.
  std::vector<format::Notice> notices;
  std::map<uint32_t, format::CpuEvent> cpu_events;
  std::optional<format::Node> node;
  std::optional<format::GpuTracer> gpu_tracer;
  std::map<uint32_t, format::Device> devices;
  bool has_nccl = false;  // It defines an operation or a kernel of NCCL's.
  std::map<uint32_t, format::NcclCommunicator> nccl_communicators;
  std::set<uint64_t> shared_nccl_keys;                // Of those in which it has several ranks.
  bool has_roofline = false;                          // It was recorded with --roofline.
  bool has_python = false;                            // Some stack or site has a Python frame.
  bool has_ranges = false;                            // It defines a range or a mark.
  std::set<std::string, std::less<>> region_sources;  // Those of the regions that it defines.
  bool has_kernel_counters = false;          // They were asked for, and it launched a kernel.
  std::vector<format::Replay> replays;       // In order, and apart.
  std::vector<uint64_t> replayed_before_ns;  // By replay.

  std::optional<format::Status> status;  // The last one.
  uint32_t status_sequence = 0;          // Of its chunk.
  std::vector<format::OpenCall> open_calls;
  std::vector<format::OpenRange> open_ranges;
  std::optional<format::GpuProgress> gpu_progress;
  std::map<uint32_t, format::ThreadTime> thread_times;
  // Of the threads that were alive at the last Status. Time that one leaves uncounted has been
  // added to `thread_times`, and an EventStream delivers it as a last sample.
  std::map<uint32_t, format::LastStack> last_stacks;
  std::optional<uint64_t> peak_memory_bytes;
  std::vector<uint64_t> losses;  // By LossKind. Kinds from a later version share the last place.

  std::optional<format::Lineage> lineage;
  std::optional<format::ProcessTime> cpu_time;
  std::optional<format::FatalSignal> fatal_signal;
  std::vector<format::ChildEnd> child_ends;  // Until relate_processes, which sets the next three.
  std::optional<format::ChildEnd> reaped;    // What its parent saw.
  Liveness liveness = Liveness::kUnknown;
  std::optional<uint64_t> unrecorded_children_ns;  // The CPU time of those that left no file.

  Interval life;               // From its start to the last thing that it recorded.
  WideTime origin_ns = 0;      // Its run's start, on its own clock.
  ClockCorrection correction;  // None until synchronize_clocks.

  ChunkReader records() const;
  std::optional<int32_t> rank() const;
  std::optional<uint32_t> pid() const;
  std::string label() const;  // "rank 3", or "pid 4711"
  bool stops_without_an_end() const { return !status || status->state == format::State::kRunning; }
  // The program was not at its end, so calls may be open.
  bool is_cut() const { return stops_without_an_end() || status->state == format::State::kSignal; }
  bool lost(LossKind kind) const { return losses[static_cast<size_t>(kind)] > 0; }
  bool has_regions() const { return !region_sources.empty(); }
  bool has_regions_of(std::string_view source) const { return region_sources.contains(source); }
  // The timer of a file without a Coverage ticked in the kernel too, without telling it apart.
  bool samples_kernel() const {
    return coverage.kernel || (sampler == "timer" && coverage.why_no_kernel == kOnlyCpuTime);
  }
  WideTime unix_offset_ns() const;
  const std::vector<int32_t>& cpus_of(uint32_t thread) const;  // None if they are not known.
  const format::Device& device(uint32_t id) const;             // All empty if it is not known.

  // Why a source, as --trace names it, was not measured; empty if it or another of its role was.
  std::string unavailable(std::string_view source) const;
  std::string unavailable(Role role) const { return unavailable(Sources::usual_source(role)); }

  // How much of `interval` recording was on.
  uint64_t recorded_ns(Interval interval) const;

  // How much of `interval` is in `unlisted`.
  uint64_t unlisted_ns(Interval interval) const;

  // How much of `interval` went into replaying kernels.
  uint64_t replayed_ns(Interval interval) const;

  // The same in processes that share a clock.
  std::string_view clock_name() const { return facts.boot.empty() ? facts.host : facts.boot; }

  // Between this process's clock and the time since the run's start.
  WideTime to_run_time(uint64_t time_ns) const {
    return correction.to_run_time(time_ns - origin_ns);
  }
  uint64_t to_own_time(WideTime time) const {
    return narrow(origin_ns + correction.to_own_time(time));
  }
  Interval from_run_time(Interval interval) const;
};

// Reads the definitions and status chunks in the first `bytes` of the file.
Process read_outline(const std::string& path, std::optional<Imported> imported = {},
                     uint64_t bytes = kUnbounded);

// Who is in a communicator, as in format::Communicator. Those with the same members share one.
struct Group {
  std::vector<int32_t> members, remote_members;
  bool has_topology = false;
  std::vector<int32_t> sources, destinations;

  bool operator==(const Group&) const = default;
  void serialize(auto& archive) {
    archive(members, remote_members, has_topology, sources, destinations);
  }
};

struct Communicator {
  uint32_t id = 0;
  uint32_t group = 0;  // An index into Definitions::groups.
  uint64_t key = 0;

  void serialize(auto& archive) { archive(id, group, key); }
};

uint64_t hash_of_ranks(const std::vector<int32_t>& ranks);

// What events refer to by number. The default values stand for definitions that were lost.
struct Definitions {
  IdTable<format::Module> modules{kUnbounded};
  IdTable<format::PythonFunction> python_functions{kUnbounded};
  IdTable<format::Frame> frames{kUnbounded};
  IdTable<format::Site> sites{kUnbounded};
  IdTable<Communicator> communicators{kUnbounded};
  std::vector<Group> groups = std::vector<Group>(1);
  IdTable<format::Scope> scopes{kUnbounded};
  IdTable<format::File> files{kUnbounded};
  IdTable<format::Blocker> blockers{kUnbounded};
  IdTable<format::Path> paths{kUnbounded};
  GeneratedNames generated_code;
  std::vector<Role> roles;  // By the site's slot.
  bool over_limit = false;

  const Group& group_of(uint32_t communicator) const {
    return groups[communicators[communicator].group];
  }

  // False for the two roots, and for a frame whose definition was lost.
  bool is_frame(uint32_t id) const { return id > format::kCutRoot && frames.contains(id); }

  // A caller's id is below its callee's, so a walk up a stack ends.
  uint32_t caller_of(uint32_t frame) const {
    const uint32_t distance = frames[frame].distance;
    return distance == 0 || distance > frame ? format::kCutRoot : frame - distance;
  }

  // The slot of `site` if it is of `role`, and otherwise of that role's unknown site.
  uint32_t slot_of(uint32_t site, Role role) const {
    const uint32_t slot = sites.slot_of(site);
    return roles[slot] == role ? slot : unknown_slot(role);
  }
  uint32_t unknown_slot(Role role) const;

  // The same for the site of a Range that is no mark.
  uint32_t range_slot(uint32_t site) const {
    const uint32_t slot = sites.slot_of(site);
    return roles[slot] == Role::kRegion ? slot : slot_of(site, Role::kRange);
  }

  void serialize(auto& archive) {
    archive(modules, python_functions, frames, sites, communicators, groups, scopes, files,
            blockers, paths, generated_code, roles, over_limit);
  }
};

Definitions read_definitions(const Process& process);

// Only those that hold or name addresses. A large world's communicators cost more than all of them.
Definitions read_code_definitions(const Process& process);

}  // namespace hpcprof::report
