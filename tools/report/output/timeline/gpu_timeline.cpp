// Categories and arguments have the names that PyTorch's profiler gives them, which tools know.
#include "tools/report/output/timeline/gpu_timeline.h"

#include <fmt/format.h>

#include <bit>
#include <cmath>

#include "tools/report/domains/gpu/device_metrics.h"
#include "tools/report/symbols/constructs.h"
#include "tools/report/util/humanize.h"

namespace hpcprof::report {
namespace {

constexpr size_t kMaxGroups = 4096;
constexpr uint64_t kFirstStreamIndex = 1 << 30;
constexpr uint64_t kBytesOfWork = 250;  // Its arrow, and its arguments beyond a call's.
constexpr uint64_t kBytesOfCounter = 110;

std::string category_of(const format::Site& site, Role role) {
  if (role == Role::kGpuApi) return "runtime";
  if (role == Role::kKernel) return "kernel";
  if (role == Role::kTransfer) return site.name == "[CUDA memset]" ? "memset" : "memcpy";
  return role == Role::kRegion ? site.source : site.domain;
}

// What a thread's track of nested slices may hold.
std::string nested_kinds_of(const Process& process) {
  std::vector<std::string> kinds;
  if (process.has_regions_of("openmp")) kinds.emplace_back("OpenMP");
  if (process.has_regions_of("openacc")) kinds.emplace_back("OpenACC");
  if (process.has_ranges || (kinds.empty() && !process.gpu_tracer)) kinds.emplace_back("ranges");
  if (process.gpu_tracer) kinds.emplace_back("CUDA calls");
  return joined(kinds, " and ");
}

}  // namespace

// Of slices that begin together, those of no length come first and then the outer ones. Of two
// equal ranges the outer one was recorded later.
bool GpuTimeline::HeldSlice::operator<(const HeldSlice& other) const {
  if (span.begin_ns != other.span.begin_ns) return span.begin_ns < other.span.begin_ns;
  if (span.end_ns != other.span.end_ns) {
    return span.length() == 0 || (other.span.length() != 0 && span.end_ns > other.span.end_ns);
  }
  if (record.index() != other.record.index()) return record.index() < other.record.index();
  return arrival > other.arrival;
}

GpuTimeline::GpuTimeline(const ExportedProcess& process, bool with_memory, TraceWriter& writer)
    : process_(process),
      definitions_(process.definitions),
      with_memory_(with_memory),
      writer_(writer),
      arrows_(writer),
      levels_(process.time, std::bind_front(&GpuTimeline::add_level, this)) {}

EventSink::Needs GpuTimeline::needs() const {
  using enum Role;
  return {.roles = {kGpuApi, kKernel, kTransfer, kRange, kMark, kRegion}, .measurements = true};
}

void GpuTimeline::add(const Slice& slice) {
  auto nccl = slice.role == Role::kKernel ? nccl_.take(slice).batch : nullptr;
  if (!slice.is_selected || slice.is_solo) return;
  const Label& label = label_of(slice.site, slice.is_finished);
  HeldSlice held{process_.shown(slice.span), {Group::kThread, slice.thread}, &label};
  const auto take_work = [&](const auto& work) {
    held.group = {Group::kStream, work.device, work.stream};
    held.record = work;
    const LaunchStack& stack = work_args_.stack_of(work, slice.role);
    estimated_bytes_ += kBytesOfWork + stack.text.size() + stack.line.size();
  };
  if (const auto* const call = slice.detail.as<format::ApiCall>()) {
    if (slice.thread == format::kNoThread) held.group = {Group::kForeignThread, call->tid};
    held.record = *call;
  } else if (const auto* const kernel = slice.detail.as<format::Kernel>()) {
    take_work(*kernel);
    estimated_bytes_ += nccl != nullptr ? kBytesOfWork : 0;
    held.nccl = std::move(nccl);
  } else if (const auto* const transfer = slice.detail.as<format::Transfer>()) {
    take_work(*transfer);
  } else if (definitions_.sites.at(slice.site).kind == format::SiteKind::kStartEnd) {
    // These cross others freely, and would push a thread's calls off its first track.
    held.group.kind = Group::kStartEnd;
  }
  if (slice.role == Role::kMark) {
    return writer_.instant(tracks_of(held.group).first_track(), held.span.begin_ns,
                           {label.category, label.name}, {});
  }
  estimated_bytes_ += label.name.size();
  if (writer_.is_counting()) return writer_.open_slice(0, {}, {}, {});
  held.arrival = arrivals_++;
  slices_.add(held, [this](const HeldSlice& next) { place(next); });
}

void GpuTimeline::add(const Measurement& measurement) {
  nccl_.add(measurement);
  if (const auto* const allocation = measurement.record.as<format::Allocation>()) {
    if (with_memory_) levels_.add(*allocation);
  } else if (const auto* const counter = measurement.record.as<format::Counter>()) {
    add_counter(*counter);
  } else if (const auto* const sample = measurement.record.as<format::DeviceSample>()) {
    add_gauges(*sample);
  }
}

void GpuTimeline::add_level(MemoryLevels::Pool pool, uint64_t time_ns, uint64_t bytes) {
  static constexpr std::string_view kKinds[] = {"memory", "managed memory", "pinned host memory"};
  writer_.counter(process_.shown(time_ns),
                  fmt::format("GPU {} {}", pool.first, kKinds[static_cast<size_t>(pool.second)]),
                  "bytes", static_cast<double>(bytes));
}

void GpuTimeline::add_counter(const format::Counter& counter) {
  const auto value = std::bit_cast<double>(counter.value_bits);
  if (!process_.time.holds(counter.begin_ns) || !std::isfinite(value)) return;
  writer_.counter(process_.shown(counter.begin_ns),
                  label_of(definitions_.slot_of(counter.site, Role::kOther)).name, "", value);
}

// A counter holds its value until the next, so only changes are written.
void GpuTimeline::add_gauges(const format::DeviceSample& sample) {
  const Interval span{sample.begin_ns, sample.end_ns};
  if (!process_.time.touches(span)) return;
  if (gauges_.size() >= kMaxDevices && !gauges_.contains(sample.device)) return;
  auto& shown = gauges_[sample.device];
  for (size_t i = 0; i < shown.size(); ++i) {
    const std::optional<double> reading = reading_of(sample, i);
    if (!reading || std::exchange(shown[i], reading) == reading) continue;
    estimated_bytes_ += kBytesOfCounter;
    if (writer_.is_counting()) continue;
    const format::Gauge& gauge = format::kGauges[i];
    writer_.counter(process_.shown(span).begin_ns,
                    fmt::format("GPU {} {}", sample.device, gauge.name), unit_of(gauge),
                    with_six_digits(*reading));
  }
}

void GpuTimeline::add_replays() {
  Track track = 0;
  for (const format::Replay& replay : process_.process.replays) {
    const Interval span{replay.start_ns, replay.stop_ns};
    if (!process_.time.touches(span)) continue;
    const bool repeats = replay.groups == 0;
    if (track == 0)
      track = writer_.add_track(repeats ? "hpcprof's replays" : "hpcprof's counters", 0);
    const Label& kernel = label_of(definitions_.slot_of(replay.site, Role::kKernel));
    args_ = {{"device", replay.device}, {"passes", replay.passes}};
    writer_.slice(track, process_.shown(span),
                  {"replay", (repeats ? "replay of " : "counters of ") + kernel.name}, args_);
  }
}

void GpuTimeline::finish() {
  slices_.finish([this](const HeldSlice& slice) { place(slice); });
  for (auto& entry : tracks_) entry.second.finish();
  levels_.finish();
  add_replays();
}

void GpuTimeline::place(const HeldSlice& slice) {
  const auto* const call = std::get_if<format::ApiCall>(&slice.record);
  const format::GpuWork* work = nullptr;
  args_.clear();
  if (call != nullptr) {
    args_.push_back({"correlation", call->correlation});
  } else if (const auto* const kernel = std::get_if<format::Kernel>(&slice.record)) {
    work = kernel;
    work_args_.assign(*kernel, slice.nccl.get(), args_);
  } else if (const auto* const transfer = std::get_if<format::Transfer>(&slice.record)) {
    work = transfer;
    work_args_.assign(*transfer, args_);
  }
  NestedTracks& tracks = tracks_of(slice.group);
  const Label& label = *slice.label;
  const Track track =
      tracks.add(slice.span, slice.record.index() != 0, {label.category, label.name}, args_);
  if (track == 0) {
    writer_.instant(tracks.first_track(), slice.span.begin_ns,
                    {"summary", label.name + " (overlapping)"}, args_);
  } else if (call != nullptr) {
    arrows_.add_call({call->correlation, track, slice.span});
  } else if (work != nullptr) {
    arrows_.add_work({work->correlation, track, slice.span});
  }
}

const GpuTimeline::Label& GpuTimeline::label_of(uint32_t site, bool is_finished) {
  const auto [entry, is_new] = labels_.try_emplace({site, is_finished});
  if (is_new) {
    const format::Site& known = definitions_.sites.at(site);
    const Role role = definitions_.roles[site];
    std::string name = process_.site_name(site);
    if (role == Role::kRegion) {
      name = construct_text(name, place_of_construct(definitions_, process_.symbols, known));
    }
    entry->second = {category_of(known, role), name.append(is_finished ? "" : " (unfinished)")};
  }
  return entry->second;
}

std::string GpuTimeline::name_of(Group group) const {
  switch (group.kind) {
    case Group::kThread:
      return process_.thread_name(group.id) + " " + nested_kinds_of(process_.process);
    case Group::kStartEnd:
      return process_.thread_name(group.id) + " start/end ranges";
    case Group::kForeignThread:
      return fmt::format("tid {} CUDA calls", group.id);
    case Group::kStream:
      if (group.stream == format::kNoStream) return fmt::format("GPU {} unified memory", group.id);
      return fmt::format("GPU {} stream {}", group.id, group.stream);
    default:
      return "other threads and streams";
  }
}

NestedTracks& GpuTimeline::tracks_of(Group group) {
  constexpr uint64_t kLanes = NestedTracks::kMaxLanes;
  if (tracks_.size() >= kMaxGroups && !tracks_.contains(group)) group = {Group::kRest, 0};
  if (const auto known = tracks_.find(group); known != tracks_.end()) return known->second;
  uint64_t index = kFirstStreamIndex - kLanes;
  if (group.kind == Group::kStream) {
    index = kFirstStreamIndex + (group.id % 64 << 16 | group.stream % (1 << 16)) * kLanes;
  } else if (group.kind == Group::kThread || group.kind == Group::kStartEnd) {
    index =
        group.id * NestedTracks::kTracksAThread + (group.kind == Group::kThread ? 2 : 3) * kLanes;
  }
  return tracks_.try_emplace(group, writer_, name_of(group), index).first->second;
}

}  // namespace hpcprof::report
