#include "tools/report/output/html/events/row_writer.h"

#include <fmt/format.h>

#include "tools/report/input/replays.h"
#include "tools/report/matching/lanes.h"
#include "tools/report/model/sample_totals.h"
#include "tools/report/output/html/json.h"

namespace hpcprof::report::html {
namespace {

using KeyType = RowKey::Type;

// The lanes of threads that hpcprof did not see start, by the system's id.
constexpr uint32_t kFirstForeignLane = 1U << 30;

const format::GpuWork* gpu_work_of(const Slice& slice) {
  if (const auto* const kernel = slice.detail.as<format::Kernel>()) return kernel;
  return slice.detail.as<format::Transfer>();
}

// 0 if they are not known.
uint64_t bytes_moved(const Slice& slice, const NcclBatch* nccl) {
  if (const auto* const copy = slice.detail.as<format::Transfer>())
    return copy->bytes_unknown ? 0 : copy->bytes;
  if (const auto* const call = slice.detail.as<format::OsCall>()) {
    const bool has_bytes = format::reads(call->effect) || format::writes(call->effect);
    return has_bytes && !call->bytes_unknown ? call->bytes : 0;
  }
  return nccl != nullptr ? nccl->bytes().value_or(0) : 0;
}

}  // namespace

RowWriter::RowWriter(const ExportedProcess& process, const RunWaits& waits, LaneRows& rows,
                     ProcessKeys& keys, SummaryBins& bins)
    : process_(process),
      definitions_(process.definitions),
      run_waits_(waits),
      rows_(rows),
      keys_(keys),
      bins_(bins),
      links_(waits.links(), process.process, process.time),
      waits_(waits, process.process, process.time, false),
      nccl_(process.process, definitions_),
      work_args_(definitions_, process.symbols),
      communicators_(definitions_.communicators.slots()) {}

LaneRows::Lane& RowWriter::lane_of(const Slice& slice) {
  if (const format::GpuWork* const work = gpu_work_of(slice)) {
    const uint32_t id = stream_lane(work->device, work->stream);
    streams_.try_emplace(id, work->device, work->stream);
    return rows_.lane(id, LaneKind::kStream);
  }
  if (slice.role == Role::kCommunication || slice.role == Role::kOther)
    return rows_.lane(slice.thread, LaneKind::kMpi);
  if (slice.role == Role::kSystemCall) return rows_.lane(slice.thread, LaneKind::kOs);
  const auto* const call = slice.detail.as<format::ApiCall>();
  if (call != nullptr && slice.thread == format::kNoThread)
    return rows_.lane(kFirstForeignLane + call->tid % kFirstForeignLane, LaneKind::kRanges);
  const bool is_async = definitions_.sites.at(slice.site).kind == format::SiteKind::kStartEnd;
  return rows_.lane(slice.thread, is_async ? LaneKind::kAsync : LaneKind::kRanges);
}

int32_t RowWriter::flags_of(const format::OsCall* call, uint32_t thread) const {
  const bool is_idle = call != nullptr && is_helper_thread(process_.process, thread) &&
                       !is_stored_file(definitions_.files[call->file].name);
  return is_idle ? RowKey::kOfIdleHelper : 0;
}

int32_t RowWriter::flags_of(const Slice& slice) const {
  const auto* const copy = slice.detail.as<format::Transfer>();
  if (copy != nullptr && copy->bytes_unknown) return RowKey::kLacksBytes;
  return flags_of(slice.detail.as<format::OsCall>(), slice.thread);
}

void RowWriter::add(const Slice& slice) {
  const auto nccl = slice.role == Role::kKernel ? nccl_.take(slice).batch : nullptr;
  const auto bucket = slice.is_finished ? rows_.bucket_of(slice.span) : std::nullopt;
  if (slice.role == Role::kCommunication && waits_.has_any_until(slice.index))
    waits_.take_until(slice.index, [&](const PageWait& wait) { add_wait(wait, !bucket); });
  if (!slice.is_selected) return;
  LaneRows::Lane& lane = lane_of(slice);
  if (slice.role == Role::kCommunication || slice.role == Role::kOther)
    calls_.obtain(slice.thread) = {&lane,
                                   bucket ? std::nullopt : std::optional(lane.events.size())};
  if (!bucket) return keep(slice, nccl.get(), lane);
  uint64_t ns = slice.span.length();
  if (slice.role == Role::kRange || slice.role == Role::kRegion)
    ns -= process_.process.replayed_ns(slice.span);
  lane.add_sum(*bucket, keys_.number_of({.site = slice.site, .number = flags_of(slice)}),
               {1, ns, bytes_moved(slice, nccl.get())});
}

void RowWriter::keep(const Slice& slice, const NcclBatch* nccl, LaneRows::Lane& lane) {
  RowTable::Row row;
  RowKey key{.site = slice.site,
             .form = slice.is_finished ? RowKey::kListed : RowKey::kUnfinished,
             .number = flags_of(slice)};
  if (slice.path != 0) key.stack = keys_.stack_of(definitions_.paths.at(slice.path).frame);
  if (const format::GpuWork* const work = gpu_work_of(slice)) {
    row.link = work->correlation;
    if (launching_frame(*work) != format::kNoStack)
      key.stack = keys_.stack_of(launching_frame(*work));
    if (nccl != nullptr)
      kept_nccl_[{stream_lane(work->device, work->stream), work->begin_ns}] = work->end_ns;
  }
  args_.clear();
  std::string peers;
  if (const auto* const kernel = slice.detail.as<format::Kernel>()) {
    work_args_.assign(*kernel, nccl, args_);
  } else if (const auto* const copy = slice.detail.as<format::Transfer>()) {
    work_args_.assign(*copy, args_);
  } else if (const auto* const call = slice.detail.as<format::ApiCall>()) {
    row.link = call->correlation;
  } else if (const auto* const os = slice.detail.as<format::OsCall>()) {
    if (os->file != format::kNoFile) args_.push_back({"file", definitions_.files[os->file].name});
  } else if (const auto* const open = slice.detail.as<format::OpenCall>()) {
    for (const int32_t peer : open->peers) {
      if (peer < 0 && peer != format::kAny) continue;
      peers += (peers.empty() ? "" : ", ") + (peer < 0 ? "any rank" : fmt::format("rank {}", peer));
    }
    if (!peers.empty()) args_.push_back({"waits for", peers});
  }
  if (!args_.empty()) key.detail = keys_.text_of(args_);
  row.key = keys_.number_of(key);
  row.amounts.sent = bytes_moved(slice, nccl);
  rows_.add_event(lane, slice.span, row);
}

void RowWriter::add_sum(LaneRows::Lane& lane, Interval span, const RowKey& key,
                        const Amounts& amounts) {
  lane.add_sum(rows_.bucket_of(span).value_or(span), keys_.number_of(key), amounts);
}

void RowWriter::add(const Total& total) {
  if (total.overlap == Overlap::kNone) return;
  LaneRows::Lane& lane =
      rows_.lane(total.thread, total.is_polling ? LaneKind::kMpi : LaneKind::kTotals);
  const Amounts amounts{total.calls, total.total_ns, total.bytes_sent, total.bytes_received};
  const auto* const os = total.detail.as<format::OsTotal>();
  RowKey key{.site = total.site, .number = flags_of(os, total.thread)};
  if (total.calls == 0 || rows_.bucket_of(total.span))
    return add_sum(lane, total.span, key, amounts);
  key.form = total.is_polling ? RowKey::kPolls : RowKey::kTotal;
  if (os != nullptr && os->file != format::kNoFile) {
    args_ = {{"file", definitions_.files[os->file].name}};
    key.detail = keys_.text_of(args_);
  }
  rows_.add_event(lane, total.span, {.key = keys_.number_of(key), .amounts = amounts});
}

void RowWriter::add(const Operation& operation) {
  using enum Operation::Kind;
  const Owner& owner = *operation.call;
  const Call& call = calls_[owner.thread];
  if (owner.overlap == Overlap::kNone) return;
  const Amounts amounts{1, 0, operation.bytes_sent, operation.bytes_received};
  const bool is_kept = owner.is_listed && call.row;
  if (!is_kept && operation.kind != kSend && (amounts.sent | amounts.received) == 0) return;
  RowKey key{.type = KeyType::kOperation,
             .site = operation.site,
             .form = keys_.text_of(operation_name(operation)),
             .number = is_kept || operation.kind == kSend ? operation.peer : format::kNone};
  if (!is_kept) {
    return add_sum(rows_.lane(owner.thread, LaneKind::kMpi),
                   owner.is_listed ? owner.span : stream->chunk_span(), key, amounts);
  }
  if (operation.communicator != 0) {
    uint32_t& name = communicators_[operation.communicator];
    if (name == 0) name = keys_.text_of(process_.communicator_name(operation.communicator));
    key.detail = name;
  }
  const auto event = static_cast<int64_t>(*call.row);
  const auto number = operation.kind != kCollective ? links_.number_of(operation) : std::nullopt;
  call.lane->operations.add({keys_.number_of(key),
                             event,
                             event,
                             {0, 0, amounts.sent, amounts.received},
                             number ? *number + 1 : 0,
                             int64_t{operation.tag} - format::kNone});
}

void RowWriter::add(const Sample& sample) {
  if (sample.overlap == Overlap::kNone) return;
  const bool is_stopped = sample.state == format::RunState::kStopped;
  RowKey key{
      .type = KeyType::kSample,
      .stack = is_stopped ? keys_.suspension() : keys_.stack_of(sample.frame),
      .form = static_cast<uint32_t>(sample.state),
      .number = is_idle_helper(sample, process_.process, definitions_) ? RowKey::kOfIdleHelper : 0};
  LaneRows::Lane& lane = rows_.lane(sample.thread, LaneKind::kSamples);
  const Amounts amounts{sample.samples, sample.wall_ns};
  const Interval span = sample.time_ns ? sample.span() : stream->chunk_span();
  // A sample on the CPU counts where it was taken, and another for its part in a selection.
  const bool is_moment = sample.time_ns && format::is_on_cpu(sample.state);
  const auto bucket = rows_.bucket_of(is_moment ? Interval{span.end_ns, span.end_ns} : span);
  if (bucket && rows_.is_pooled) {
    rows_.add_to_pool(sample.thread, *bucket, keys_.of_pool.number_of(key), amounts);
    key.stack = 0;
  }
  if (bucket || !sample.time_ns)
    return lane.add_sum(bucket.value_or(span), keys_.number_of(key), amounts);
  if (sample.blocker != format::kNoBlocker) {
    const format::Blocker& blocker = definitions_.blockers[sample.blocker];
    key.detail = keys_.text_of(blocker.call + (blocker.file.empty() ? "" : " on ") + blocker.file);
  }
  rows_.add_event(lane, span, {keys_.number_of(key)});
}

void RowWriter::add(const Measurement& measurement) {
  nccl_.add(measurement);
  if (const auto* const snapshot = measurement.record.as<format::HeapSnapshot>())
    heap_span_ = {snapshot->begin_ns, snapshot->end_ns};
  if (const auto* const change = measurement.record.as<format::HeapChange>()) add(*change);
  if (measurement.overlap == Overlap::kNone) return;
  if (const auto* const traffic = measurement.record.as<format::Traffic>()) {
    add_sum(rows_.lane(measurement.thread, LaneKind::kMpi), stream->chunk_span(),
            {.type = KeyType::kOperation, .form = keys_.text_of("send"), .number = traffic->peer},
            {traffic->messages, 0, traffic->bytes});
  } else if (const auto* const untimed = measurement.record.as<format::Untimed>()) {
    const bool is_transfer =
        untimed->bytes > 0 ||
        definitions_.roles[definitions_.sites.slot_of(untimed->site)] == Role::kTransfer;
    add_untimed(definitions_.slot_of(untimed->site, is_transfer ? Role::kTransfer : Role::kKernel),
                stream->chunk_span(), {untimed->count, 0, untimed->bytes});
  }
}

void RowWriter::add(const format::HeapChange& change) {
  if ((change.calls | change.allocated_bytes) == 0 || !process_.time.holds(heap_span_)) return;
  add_sum(rows_.of_no_thread, heap_span_,
          {.type = KeyType::kHeap, .stack = keys_.stack_of(change.frame)},
          {change.calls, 0, change.allocated_bytes});
}

void RowWriter::add_untimed(uint32_t site, Interval span, const Amounts& amounts) {
  add_sum(rows_.of_no_thread, span, {.site = site, .form = RowKey::kUntimed}, amounts);
}

void RowWriter::add(const Gap& gap) {
  constexpr size_t kMostGaps = 16;
  if (gap.kind == Gap::Kind::kUnflushed || gaps_.size() == kMostGaps) return;
  const bool is_lost = gap.kind == Gap::Kind::kLostEvents;
  if (!is_lost && !process_.process.unlisted.empty()) return;  // `finish` tells of those.
  gaps_.push_back(fmt::format(
      R"({{"timeNs":{},"thread":{},"text":"{}"}})", process_.shown(stream->chunk_span().end_ns),
      is_lost ? "null" : std::to_string(gap.thread),
      is_lost ? "some events near here are damaged or missing"
              : "the recorder stopped listing this thread's messages and collectives near here"));
}

void RowWriter::add_wait(const PageWait& wait, bool is_in_kept_event) {
  bins_.add(wait);
  LaneRows::Lane& lane = rows_.lane(wait.lane, LaneKind::kWaits);
  const uint32_t key = keys_.number_of({.type = KeyType::kWait,
                                        .site = wait.site,
                                        .form = keys_.text_of(name_of(wait.kind)),
                                        .number = wait.cause.value_or(-1),
                                        .detail = wait.cause_lane});
  const auto bucket = is_in_kept_event ? std::nullopt : rows_.bucket_of(wait.span);
  if (bucket) return lane.add_sum(*bucket, key, {1, wait.span.length()});
  rows_.add_event(lane, wait.span, {.key = key, .tag = wait.shift_ns});
}

void RowWriter::add_kernels_waits() {
  RunWaits::Reader(run_waits_, process_.process, process_.time, true)
      .take_until(kUnbounded, [&](const PageWait& wait) {
        auto kernel = kept_nccl_.upper_bound({wait.lane, wait.span.begin_ns});
        add_wait(wait, kernel != kept_nccl_.begin() && (--kernel)->first.first == wait.lane &&
                           kernel->second >= wait.span.end_ns);
      });
}

// A replayed launch counts as a call, and as a launch unless its kernel is in the trace.
void RowWriter::add_replayed_launches() {
  if (process_.process.replays.empty()) return;
  const ReplayResults results = read_replay_results(process_.process);
  for (const format::Replay& replay : process_.process.replays) {
    if (!process_.time.holds(replay.start_ns)) continue;
    const Interval moment{replay.start_ns, replay.start_ns};
    if (replay.call_site != 0)
      add_untimed(definitions_.slot_of(replay.call_site, Role::kGpuApi), moment, {1});
    const auto result = results.by_replay.find(replay.id);
    if (result == results.by_replay.end() || !result->second.shape ||
        result->second.shape->kernel_ns == 0) {
      add_untimed(definitions_.slot_of(replay.site, Role::kKernel), moment, {1});
    }
  }
}

void RowWriter::finish() {
  waits_.take_until(kUnbounded, [&](const PageWait& wait) { add_wait(wait, false); });
  add_kernels_waits();
  add_replayed_launches();
  if (const std::vector<Interval>& unlisted = process_.process.unlisted; !unlisted.empty()) {
    gaps_.push_back(fmt::format(
        R"({{"timeNs":{},"thread":null,"text":"{}"}})", process_.shown(unlisted.front().begin_ns),
        "from here on the file lists only stretches, so the timeline has totals between them, and "
        "its waits are only those of the listed time"));
  }
  if (process_.process.lost(LossKind::kCallsDropped))
    gaps_.emplace_back(R"({"timeNs":null,"thread":null,"text":"some calls were dropped"})");
  if (process_.process.lost(LossKind::kGpuRecordsDropped))
    gaps_.emplace_back(R"({"timeNs":null,"thread":null,"text":"some GPU records were dropped"})");
}

std::string RowWriter::gaps_json() const { return array_of(gaps_); }

std::string RowWriter::lanes_json() const {
  std::vector<std::string> lanes;
  for (const auto& [place, lane] : rows_.lanes()) {
    const auto [id, kind] = place;
    std::string name = process_.thread_name(id), thread = "null", device = "null";
    if (const auto found = streams_.find(id); found != streams_.end()) {
      const auto [gpu, number] = found->second;
      device = std::to_string(gpu);
      name = number == format::kNoStream ? fmt::format("GPU {} unified memory", gpu)
                                         : fmt::format("GPU {} stream {}", gpu, number);
    } else if (id >= kFirstForeignLane) {
      name = fmt::format("tid {}", id - kFirstForeignLane);
    } else if (id != format::kNoThread) {
      thread = std::to_string(id);
    }
    lanes.push_back(fmt::format("[{},{},{},{},{}]", static_cast<int>(kind), id, thread, device,
                                quoted_text(name)));
  }
  return array_of(lanes);
}

}  // namespace hpcprof::report::html
