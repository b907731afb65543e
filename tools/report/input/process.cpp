#include "tools/report/input/process.h"

#include <algorithm>
#include <iterator>
#include <unordered_map>

#include "common/base/hash.h"
#include "common/base/losses.h"
#include "common/base/text.h"
#include "tools/report/input/masking.h"

namespace hpcprof::report {
namespace {

// The highest ids are the reader's own.
uint32_t unknown_site(Role role) { return UINT32_MAX - static_cast<uint32_t>(role); }

// How much of `interval` lies in the spans of `items`, which are in order and apart.
template <class Item>
uint64_t covered_ns(const std::vector<Item>& items, const std::vector<uint64_t>& before_ns,
                    Interval interval, auto span_of) {
  const auto up_to = [&](uint64_t time_ns) -> uint64_t {
    const auto after = std::partition_point(items.begin(), items.end(), [&](const Item& item) {
      return span_of(item).begin_ns < time_ns;
    });
    if (after == items.begin()) return 0;
    return before_ns[static_cast<size_t>(after - items.begin()) - 1] +
           span_of(after[-1]).clip({0, time_ns}).length();
  };
  return saturating_sub(up_to(interval.end_ns), up_to(interval.begin_ns));
}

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

class DefinitionsBuilder {
 public:
  void operator()(const format::Module& record) {
    if (format::Module* module = keep(definitions_.modules, record)) {
      clip(module->path, kMaxTextBytes);
      clip(module->build_id, kMaxNameBytes);
      clip(module->stamp, kMaxNameBytes);
    }
  }
  void operator()(const format::GeneratedCode& record) {
    if (budget_.admit(record)) perf_map_.push_back(record);
  }
  void operator()(const format::Site& record) {
    if (format::Site* site = keep(definitions_.sites, record)) {
      mask(*site);
      clip(site->name, site->kind == format::SiteKind::kCall ? kMaxNameBytes : kMaxTextBytes);
      clip(site->domain, kMaxNameBytes);
    }
  }
  void operator()(const format::PythonFunction& record) {
    if (format::PythonFunction* function = keep(definitions_.python_functions, record)) {
      for (std::string* text : {&function->name, &function->file}) clip(*text, kMaxPythonNameBytes);
    }
  }
  void operator()(const format::File& record) {
    if (format::File* file = keep(definitions_.files, record)) {
      mask(*file);
      clip(file->name, kMaxTextBytes);
    }
  }
  void operator()(const format::Blocker& record) {
    if (format::Blocker* blocker = keep(definitions_.blockers, record)) {
      mask(*blocker);
      clip(blocker->call, kMaxNameBytes);
      clip(blocker->file, kMaxTextBytes);
    }
  }
  void operator()(const format::Path& record) { keep(definitions_.paths, record); }
  void operator()(const format::Scope& record) { keep(definitions_.scopes, record); }
  void operator()(const format::Frame& record) { keep(definitions_.frames, record); }
  void operator()(const format::Communicator& record) {
    if (definitions_.communicators.contains(record.id)) return;
    Group group{record.members, record.remote_members, record.has_topology, record.sources,
                record.destinations};
    const uint64_t hash =
        hash_combine(hash_of_ranks(group.members) + hash_of_ranks(group.remote_members),
                     hash_of_ranks(group.sources));
    uint32_t& index = groups_[hash];
    const bool is_new = index == 0 || definitions_.groups[index] != group;
    constexpr size_t kIndexedBytes = sizeof(Communicator) + 8;
    if (!(is_new ? communicator_budget_.admit(record)
                 : communicator_budget_.admit_bytes(kIndexedBytes)))
      return;
    if (is_new) {
      index = static_cast<uint32_t>(definitions_.groups.size());
      definitions_.groups.push_back(std::move(group));
    }
    definitions_.communicators.obtain(record.id) = {record.id, index, record.key};
  }

  Definitions finish(const Sources& sources) {
    definitions_.over_limit = budget_.exceeded() || communicator_budget_.exceeded();
    if (!budget_.exceeded()) {
      definitions_.generated_code =
          match_perf_map(perf_map_, definitions_.frames, definitions_.sites);
    }
    definitions_.files.at(0).name = "[unknown file]";
    for (uint32_t slot = 0; slot < definitions_.sites.slots(); ++slot) {
      definitions_.roles.push_back(sources.role_of(definitions_.sites.at(slot)));
    }
    using enum format::SiteKind;
    add_unknown(Role::kCommunication, Role::kCommunication, "[unknown call]", kCall);
    add_unknown(Role::kGpuApi, Role::kGpuApi, "[unknown call]", kCall);
    add_unknown(Role::kSystemCall, Role::kSystemCall, "[unknown call]", kCall);
    add_unknown(Role::kKernel, Role::kGpuApi, "[unknown kernel]", kKernel);
    add_unknown(Role::kTransfer, Role::kGpuApi, "[unknown transfer]", kTransfer);
    add_unknown(Role::kRange, Role::kRange, "[unknown range]", kPushPop);
    add_unknown(Role::kOther, Role::kOther, "[unknown]", kCounter);
    return std::move(definitions_);
  }

 private:
  // The site of the events of `role` whose own site is lost. That of communication is slot 0.
  void add_unknown(Role role, Role of_source, const char* name, format::SiteKind kind) {
    const uint32_t id = role != Role::kCommunication ? unknown_site(role) : 0;
    if (id != 0) definitions_.sites.obtain(id);
    const uint32_t slot = id != 0 ? definitions_.sites.slot_of(id) : 0;
    definitions_.sites.at(slot) = {
        id, std::string(Sources::usual_source(of_source)), name, format::kNoModule, 0, kind};
    definitions_.roles.resize(definitions_.sites.slots());
    definitions_.roles[slot] = role;
  }

  template <class Record>
  Record* keep(IdTable<Record>& table, const Record& record) {
    if (table.contains(record.id) || !budget_.admit(record)) return nullptr;
    return &(table.obtain(record.id) = record);
  }

  Definitions definitions_;
  std::unordered_map<uint64_t, uint32_t> groups_;  // The latest with each hash.
  std::vector<format::GeneratedCode> perf_map_;
  Budget budget_{kMaxDefinitionBytes};
  // Their share of it, so that millions of brief ones leave room for later stacks and sites.
  Budget communicator_budget_{kMaxDefinitionBytes / 4 * 3};
};

struct CodeDefinitionsBuilder : DefinitionsBuilder {
  using DefinitionsBuilder::operator();
  void operator()(const format::Communicator& record) = delete;  // So the decoder skips them.
};

template <class Builder>
Definitions read_with(const Process& process) {
  Builder builder;
  for (ChunkReader reader = process.records(); reader.next();) {
    if (reader.header().kind == format::ChunkKind::kDefinitions) reader.decode(builder);
  }
  return builder.finish(process.sources);
}

}  // namespace

uint64_t hash_of_ranks(const std::vector<int32_t>& ranks) {
  return std::hash<std::string_view>()(
      {reinterpret_cast<const char*>(ranks.data()), ranks.size() * sizeof ranks[0]});
}

ChunkReader Process::records() const {
  if (!imported) return ChunkReader(path, file_bytes);
  return ChunkReader(imported->records_path, imported->records_bytes, imported->records_start);
}

std::optional<int32_t> Process::rank() const {
  return mpi ? std::optional(mpi->rank) : std::nullopt;
}

std::optional<uint32_t> Process::pid() const {
  return identified && (!imported || imported->has_pid) ? std::optional(facts.pid) : std::nullopt;
}

std::string Process::label() const {
  if (mpi) return "rank " + std::to_string(mpi->rank);
  return pid() ? "pid " + std::to_string(facts.pid) : std::string(file_name(path));
}

WideTime Process::unix_offset_ns() const {
  return status ? status->unix_offset_ns : WideTime{facts.start_unix_ns} - facts.start_ns;
}

const std::vector<int32_t>& Process::cpus_of(uint32_t thread) const {
  static const std::vector<int32_t> kNone;
  if (thread == format::kMainThread) return cpus;
  const auto found = other_threads_cpus.find(thread);
  return found == other_threads_cpus.end() ? kNone : found->second;
}

const format::Device& Process::device(uint32_t id) const {
  static const format::Device kUnknown;
  const auto found = devices.find(id);
  return found == devices.end() ? kUnknown : found->second;
}

std::string Process::unavailable(std::string_view source) const {
  for (const format::Notice& notice : notices) {
    if (notice.unavailable == source) return notice.text.empty() ? "no reason given" : notice.text;
  }
  const Role role = sources.role_of(source);
  if (role == Role::kCommunication && is_worker)
    return "torchrun's ranks do not communicate through MPI";
  if (source == "roofline") return has_roofline ? "" : "record with --roofline";
  if (source == "cpu" && !imported) {
    if (!identified) return "the sampling period was lost with the process's record";
    return facts.period_ns == 0 ? "sampling was off; record with a --frequency above 0" : "";
  }
  if (sources.traces(role)) return "";
  const auto traced = split(facts.traced, ',');
  if (!identified || std::find(traced.begin(), traced.end(), source) != traced.end()) return "";
  if (imported) {
    return "this " + std::string(imported->tool) +
           " trace has no such data; record with hpcprof-run";
  }
  return "it was not traced; record with --trace " + std::string(source);
}

uint64_t Process::recorded_ns(Interval interval) const {
  return covered_ns(windows, recorded_before_ns, interval, [](Interval window) { return window; });
}

uint64_t Process::unlisted_ns(Interval interval) const {
  return covered_ns(unlisted, unlisted_before_ns, interval, [](Interval gap) { return gap; });
}

uint64_t Process::replayed_ns(Interval interval) const {
  return covered_ns(replays, replayed_before_ns, interval, [](const format::Replay& replay) {
    return Interval{replay.start_ns, replay.stop_ns};
  });
}

Interval Process::from_run_time(Interval interval) const {
  return {interval.begin_ns == 0 ? 0 : to_own_time(interval.begin_ns),
          interval.end_ns == kUnbounded ? kUnbounded : to_own_time(interval.end_ns)};
}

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

uint32_t Definitions::unknown_slot(Role role) const {
  return role == Role::kCommunication ? 0 : sites.slot_of(unknown_site(role));
}

Definitions read_definitions(const Process& process) {
  return read_with<DefinitionsBuilder>(process);
}

Definitions read_code_definitions(const Process& process) {
  return read_with<CodeDefinitionsBuilder>(process);
}

}  // namespace hpcprof::report
