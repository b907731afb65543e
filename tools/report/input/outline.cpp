// Reads a file's definitions and status into its Process.
#include <algorithm>
#include <iterator>

#include "common/base/losses.h"
#include "tools/report/input/masking.h"
#include "tools/report/input/process.h"

namespace hpcprof::report {
namespace {

class OutlineBuilder {
 public:
  explicit OutlineBuilder(Process& process) : process_(process) {
    process_.losses.resize(std::size(kLosses) + 1);
  }

  void begin(const format::ChunkHeader& header) { sequence_ = header.sequence; }

  void operator()(const format::Process& record) {
    process_.identified = true;
    format::Process& facts = process_.facts = record;
    mask(facts);
    for (std::string* name : {&facts.host, &facts.boot, &facts.traced, &facts.version}) {
      clip(*name, kMaxNameBytes);
    }
    for (std::string* text : {&facts.run, &facts.command}) clip(*text, kMaxTextBytes);
  }

  void operator()(const format::Launch& record) {
    clip((process_.launch = record).job, kMaxNameBytes);
  }

  void operator()(const format::TracedSource& record) { process_.sources.add(record); }
  void operator()(const format::Rank& record) {
    if (record.rank < 0 || record.rank >= record.size) return;
    format::Rank& mpi = process_.mpi.emplace(record);
    clip(mpi.world, kMaxTextBytes);
    clip(mpi.library, kMaxNameBytes);
  }

  void operator()(const format::Thread& record) {
    if (!process_.threads.contains(record.thread) && !budget_.admit(record)) return;
    clip((process_.threads[record.thread] = record).name, kMaxNameBytes);
  }

  void operator()(const format::Roofline& /*record*/) { process_.has_roofline = true; }

  void operator()(const format::Sampler& record) {
    process_.sampler = record.name.substr(0, kMaxNameBytes);
  }

  void operator()(const format::Coverage& record) {
    format::Coverage& coverage = process_.coverage = record;
    for (std::string* why : {&coverage.why_no_kernel, &coverage.why_no_off_cpu}) {
      clip(*why, kMaxTextBytes);
    }
  }

  void operator()(const format::Affinity& record) {
    if (record.cpus.size() <= kMaxCpus) process_.cpus = record.cpus;
  }

  void operator()(const format::ThreadCpus& record) {
    if (record.cpus.size() > kMaxCpus || !cpus_budget_.admit(record)) return;
    process_.other_threads_cpus[record.thread] = record.cpus;
  }

  void operator()(const format::PeakMemory& record) {
    process_.peak_memory_bytes = std::max(process_.peak_memory_bytes.value_or(0), record.bytes);
  }

  void operator()(const format::PythonFunction& /*record*/) { process_.has_python = true; }

  void operator()(const format::CpuEvent& record) {
    if (record.id >= kMaxCpuEvents) return;
    format::CpuEvent& event = process_.cpu_events[record.id] = record;
    clip(event.name, kMaxNameBytes);
    clip(event.unavailable, kMaxTextBytes);
  }

  void operator()(const format::Node& record) {
    format::Node& node = process_.node.emplace(record);
    for (std::string* name : {&node.type, &node.description}) clip(*name, kMaxNameBytes);
  }

  void operator()(const format::Site& record) {
    const Role role = process_.sources.role_of(record);
    process_.has_ranges |= role == Role::kRange || role == Role::kMark;
    process_.has_nccl |=
        record.source == "nccl" || (role == Role::kKernel && format::is_nccl_kernel(record.name));
    process_.has_spawned |=
        role == Role::kCommunication && record.name.starts_with("MPI_Comm_spawn");
    if (role == Role::kRegion && process_.region_sources.size() < kMaxSources) {
      process_.region_sources.insert(record.source.substr(0, kMaxNameBytes));
    }
  }

  void operator()(const format::GpuTracer& record) {
    clip(process_.gpu_tracer.emplace(record).library, kMaxTextBytes);
  }

  void operator()(const format::Device& record) {
    if (process_.devices.size() >= kMaxDevices) return;
    format::Device& device = process_.devices[record.id] = record;
    for (std::string* name : {&device.name, &device.uuid}) clip(*name, kMaxNameBytes);
  }

  void operator()(const format::NcclCommunicator& record) {
    if (!budget_.admit(record)) return;
    clip((process_.nccl_communicators[record.id] = record).name, kMaxNameBytes);
    if (nccl_ids_.try_emplace(record.key, record.id).first->second != record.id) {
      process_.shared_nccl_keys.insert(record.key);
    }
  }

  void operator()(const format::NotReplayed& /*record*/) { process_.has_kernel_counters = true; }

  void operator()(const format::Replay& record) {
    process_.has_kernel_counters = true;
    if (budget_.admit(record)) process_.replays.push_back(record);
  }

  void operator()(const format::Window& record) {
    if (budget_.admit(record)) switches_.push_back(record);
  }

  void operator()(const format::Listing& record) {
    if (budget_.admit(record)) listings_.push_back(record);
  }

  void operator()(const format::Notice& record) {
    format::Notice notice{record.text.substr(0, kMaxTextBytes),
                          record.unavailable.substr(0, kMaxNameBytes)};
    for (const format::Notice& known : process_.notices) {
      if (known.text == notice.text && known.unavailable == notice.unavailable) return;
    }
    if (process_.notices.size() < kMaxNotices) {
      process_.notices.push_back(std::move(notice));
    } else {
      process_.over_limit = true;
    }
  }

  void operator()(const format::Status& record) {
    if (is_stale()) return;
    process_.status = record;
    process_.status_sequence = sequence_;
    process_.open_calls.clear();
    process_.open_ranges.clear();
    process_.fatal_signal.reset();
    open_calls_budget_ = Budget(kMaxOutlineBytes);
  }

  void operator()(const format::OpenCall& record) {
    if (is_stale() || !process_.status) return;
    if (open_calls_budget_.admit(record)) process_.open_calls.push_back(record);
  }

  void operator()(const format::OpenRange& record) {
    if (is_stale() || !process_.status) return;
    if (open_calls_budget_.admit(record)) process_.open_ranges.push_back(record);
  }

  void operator()(const format::FatalSignal& record) {
    if (!is_stale()) process_.fatal_signal = record;
  }

  void operator()(const format::ProcessTime& record) {
    if (!is_stale()) process_.cpu_time = record;
  }

  void operator()(const format::Lineage& record) {
    if (children_budget_.admit(record)) process_.lineage = record;
  }

  void operator()(const format::ChildEnd& record) {
    if (children_budget_.admit(record)) process_.child_ends.push_back(record);
  }

  void operator()(const format::GpuProgress& record) {
    if (!is_stale()) process_.gpu_progress = record;
  }

  void operator()(const format::ThreadTime& record) {
    const bool known = process_.thread_times.contains(record.thread);
    if (known ? !is_stale() : budget_.admit(record)) process_.thread_times[record.thread] = record;
    if (record.has_ended) process_.last_stacks.erase(record.thread);
  }

  void operator()(const format::LastStack& record) {
    if (is_stale() || !process_.status || record.state > format::RunState::kStopped) return;
    const auto time = process_.thread_times.find(record.thread);  // It comes first.
    if (time == process_.thread_times.end() || time->second.has_ended) return;
    process_.last_stacks[record.thread] = record;
  }

  void operator()(const format::Loss& record) {
    uint64_t& count = process_.losses[std::min<size_t>(record.kind, std::size(kLosses))];
    count = std::max(count, record.count);
  }

  void finish() {
    process_.over_limit |= budget_.exceeded() || open_calls_budget_.exceeded();
    order_replays();
    find_unlisted_time();
    count_open_blocks();
    if (!process_.facts.windowed) {
      process_.windows = {Interval{}};
      process_.recorded_before_ns = {0};
      return;
    }
    std::stable_sort(switches_.begin(), switches_.end(),
                     [](const auto& a, const auto& b) { return a.time_ns < b.time_ns; });
    bool open = false;
    for (const format::Window& change : switches_) {
      if (change.open && !open) process_.windows.push_back({change.time_ns, kUnbounded});
      if (!change.open && open) process_.windows.back().end_ns = change.time_ns;
      open = change.open;
    }
    uint64_t total = 0;
    for (const Interval window : process_.windows) {
      process_.recorded_before_ns.push_back(total);
      add_to(total, window.length());
    }
  }

 private:
  void count_open_blocks() {
    for (const auto& [thread, last] : process_.last_stacks) {
      if (last.uncounted_ns == 0) continue;
      const uint64_t open_ns = saturating_sub(process_.status->time_ns, last.uncounted_ns);
      format::ThreadTime& time = process_.thread_times[thread];
      add_to(time.wall_ns, open_ns);
      add_to(time.blocked_ns, open_ns);
    }
  }

  void find_unlisted_time() {
    std::ranges::stable_sort(listings_, {}, &format::Listing::time_ns);
    bool on = true;
    uint64_t total_ns = 0;
    for (const format::Listing& change : listings_) {
      if (std::exchange(on, change.on) == change.on) continue;
      if (on) {
        process_.unlisted.back().end_ns = change.time_ns;
        total_ns += process_.unlisted.back().length();
      } else {
        process_.unlisted.push_back({change.time_ns, kUnbounded});
        process_.unlisted_before_ns.push_back(total_ns);
      }
    }
  }

  void order_replays() {
    std::stable_sort(process_.replays.begin(), process_.replays.end(),
                     [](const auto& a, const auto& b) { return a.start_ns < b.start_ns; });
    uint64_t last_ns = 0, total_ns = 0;
    for (format::Replay& replay : process_.replays) {
      replay.start_ns = std::max(replay.start_ns, last_ns);
      last_ns = replay.stop_ns = std::max(replay.stop_ns, replay.start_ns);
      process_.replayed_before_ns.push_back(total_ns);
      total_ns += replay.stop_ns - replay.start_ns;
    }
  }

  // The chunk lies after a later one in the file.
  bool is_stale() const { return sequence_ < process_.status_sequence; }

  Process& process_;
  Budget budget_{kMaxOutlineBytes}, open_calls_budget_{kMaxOutlineBytes};
  // Apart, so that they take no room from threads' times.
  Budget cpus_budget_{kMaxOutlineBytes}, children_budget_{kMaxOutlineBytes};
  std::map<uint64_t, uint32_t> nccl_ids_;  // By key.
  std::vector<format::Window> switches_;
  std::vector<format::Listing> listings_;
  uint32_t sequence_ = 0;
};

}  // namespace

Process read_outline(const std::string& path, std::optional<Imported> imported, uint64_t bytes) {
  Process process;
  process.path = path;
  process.imported = std::move(imported);
  process.file_bytes = bytes;
  ChunkReader reader = process.records();
  OutlineBuilder builder(process);
  Interval events{kUnbounded, 0};
  for (; reader.next(); ++process.chunks) {
    const format::ChunkHeader& header = reader.header();
    if (header.kind == format::ChunkKind::kDefinitions ||
        header.kind == format::ChunkKind::kStatus) {
      builder.begin(header);
      reader.decode(builder);
    } else if (header.kind == format::ChunkKind::kEvents && header.first_ns <= header.last_ns) {
      events = {std::min(events.begin_ns, header.first_ns),
                std::max(events.end_ns, header.last_ns)};
    }
  }
  builder.finish();
  process.file_bytes = reader.size();
  process.damage = reader.damage();
  const uint64_t status_ns = process.status ? process.status->time_ns : 0;
  const uint64_t end_ns = process.is_cut() ? std::max(status_ns, events.end_ns) : status_ns;
  const uint64_t begin_ns =
      process.identified ? process.facts.start_ns : std::min(events.begin_ns, end_ns);
  process.life = {begin_ns, std::max(begin_ns, end_ns)};
  return process;
}

}  // namespace hpcprof::report
