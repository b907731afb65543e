#include "tools/report/model/event_stream.h"

#include <array>

#include "tools/report/model/call_batcher.h"
#include "tools/report/model/still_open.h"

namespace hpcprof::report {

class EventStream::Reader {
 public:
  Reader(const Process& process, const Definitions& definitions, Interval time,
         std::span<EventSink* const> sinks, std::optional<uint32_t> thread)
      : process_(process),
        definitions_(definitions),
        time_(time),
        only_thread_(thread),
        chunks_(process.records()),
        still_open_(process),
        maker_(definitions),
        batcher_(definitions),
        all_(sinks.begin(), sinks.end()) {
    for (const auto& [id, known] : process.threads) threads_by_tid_.emplace(known.tid, id);
    for (EventSink* const sink : sinks) {
      const EventSink::Needs needs = sink->needs();
      for (size_t role = 0; role < kRoleCount; ++role) {
        if (needs.roles.has(static_cast<Role>(role))) by_role_[role].push_back(sink);
      }
      if (needs.operations) for_operations_.push_back(sink);
      if (needs.samples) for_samples_.push_back(sink);
      if (needs.off_cpu_samples) for_off_cpu_.push_back(sink);
      if (needs.measurements) for_measurements_.push_back(sink);
      if (needs.status) for_status_.push_back(sink);
      const bool needs_calls = needs.roles.has(Role::kCommunication);
      if (auto* const batched = dynamic_cast<CallBatchSink*>(sink)) {
        if (needs_calls || needs.operations) for_batches_.push_back(batched);
      } else {
        if (needs_calls) for_single_calls_.push_back(sink);
        if (needs.operations) for_single_operations_.push_back(sink);
      }
    }
  }

  bool step() {
    if (is_finished_) return false;
    if (!chunks_.next()) return finish(), false;
    ++chunks_read_;
    const uint64_t missing = chunks_.damage().missing_chunks;
    if (std::exchange(missing_chunks_, missing) != missing) lose_events();
    const format::ChunkHeader& header = chunks_.header();
    if (header.kind == format::ChunkKind::kStatus && !for_status_.empty()) read_status();
    if (header.kind != format::ChunkKind::kEvents) return true;
    if (header.thread != only_thread_.value_or(header.thread)) return true;
    enter_chunk(header);
    if (!decode_chunk()) lose_events();
    return true;
  }

  uint64_t bytes_read() const {
    return is_finished_ ? process_.file_bytes : std::min(chunks_.offset(), process_.file_bytes);
  }

  Damage damage() const {
    Damage damage = process_.damage;
    damage.unreadable_chunks +=
        chunks_.damage().unreadable_chunks - unreadable_status_chunks_ + vanished_chunks_;
    if (damage.error.empty()) damage.error = chunks_.damage().error;
    return damage;
  }

  Interval chunk_span() const { return chunk_span_; }

  bool is_still_open(const format::OpenCall& call) const {
    const Role role = definitions_.roles[definitions_.sites.slot_of(call.site)];
    return threads_[call.thread].last_call_end_ns <= call.begin_ns &&
           (role == Role::kCommunication || still_open_.has_gpu_call(call.thread));
  }

  std::vector<format::OpenCall> open_calls() const {
    std::vector<format::OpenCall> open = process_.open_calls;
    std::erase_if(open, [this](const format::OpenCall& call) { return !is_still_open(call); });
    return open;
  }

  std::vector<format::OpenRange> open_ranges() const { return still_open_.ranges(); }

  std::vector<uint32_t> threads() const {
    std::vector<uint32_t> ids;
    for (uint32_t slot = 1; slot < threads_.slots(); ++slot) ids.push_back(threads_.id_at(slot));
    return ids;
  }

  void operator()(const format::Call& record) {
    const uint32_t site = maker_.call_site(record.site);
    Slice call = slice_of(site, {record.begin_ns, record.end_ns}, thread_id_);
    call.index = calls_++;
    if (next_path_ != 0) [[unlikely]] {
      call.path = std::exchange(next_path_, 0);
      if (definitions_.paths.at(call.path).site != record.site) call.path = 0;
    }
    thread_->last_call_end_ns = record.end_ns;
    // Built in place: a copy would wait for the stores that it reads.
    new (&thread_->call) Owner{site,       thread_id_,
                               true,       {record.begin_ns, record.end_ns},
                               call.index, call.is_selected ? Overlap::kWhole : Overlap::kNone};
    deliver(call);
  }

  void operator()(const format::Unlisted& record) {
    thread_->call = {.site = maker_.call_site(record.site),
                     .thread = thread_id_,
                     .overlap = record.counted ? chunk_overlap_ : Overlap::kNone};
  }

  void operator()(const OperationRecord auto& record) {
    deliver(maker_.of(record, thread_->call.site));
  }

  void operator()(const format::Summary& record) {
    Total total = total_of(summary_site(record), record);
    total.is_polling = record.polls;
    total.idle_ns = record.idle_ns;
    total.estimated_ns = record.estimated_ns;
    total.bytes_sent = record.bytes_sent;
    total.bytes_received = record.bytes_received;
    deliver(total);
  }
  void operator()(const format::OsTotal& record) {
    Total total = total_of(definitions_.slot_of(record.site, Role::kSystemCall), record);
    total.detail = &record;
    deliver(total);
  }

  void operator()(const format::Range& record) {
    if (!is_flushed_) still_open_.add(record);
    deliver(slice_of(range_site(record.site), {record.begin_ns, record.end_ns}, thread_id_));
  }
  void operator()(const format::SoloRange& record) {
    if (!is_flushed_) still_open_.add(format::Range{record.begin_ns, record.end_ns, record.site});
    Slice slice = slice_of(range_site(record.site), {record.begin_ns, record.end_ns}, thread_id_);
    slice.is_solo = true;
    deliver(slice);
    if (record.level == 0) return;
    (*this)(format::RegionTeam{.threads = 1,
                               .measured = true,
                               .busy_ns = saturating_sub(slice.span.length(), record.waited_ns),
                               .level = record.level});
  }
  void operator()(const format::ApiCall& record) {
    if (!is_flushed_) still_open_.add(record);
    const auto caller = threads_by_tid_.find(record.tid);
    add_slice(record, Role::kGpuApi,
              caller != threads_by_tid_.end() ? caller->second : format::kNoThread);
  }
  void operator()(const format::OsCall& r) { add_slice(r, Role::kSystemCall, thread_id_); }
  void operator()(const format::Kernel& r) { add_slice(r, Role::kKernel, format::kNoThread); }
  void operator()(const format::Transfer& r) { add_slice(r, Role::kTransfer, format::kNoThread); }

  void operator()(const format::Sample& record) {
    const Overlap overlap = time_.holds(record.time_ns) ? Overlap::kWhole : Overlap::kNone;
    add_sample({thread_id_, record.frame, record.time_ns, overlap, 1, record.periods},
               record.state);
  }
  void operator()(const format::SampleTotal& record) {
    Sample total{thread_id_, record.frame, {}, chunk_overlap_, record.samples, record.periods};
    total.total_span = span_of_totals();
    add_sample(total, record.state);
  }
  void operator()(const format::OffCpuSample& record) {
    thread_->off_cpu_end_ns = record.time_ns;
    const uint64_t length_ns = saturating_mul(record.length_us, uint64_t{1000});
    add_off_cpu(thread_id_, record, {saturating_sub(record.time_ns, length_ns), record.time_ns});
  }
  void operator()(const format::OffCpuTotal& record) {
    thread_->off_cpu_end_ns = chunks_.header().last_ns;
    deliver_off_cpu({.thread = thread_id_,
                     .frame = record.frame,
                     .time_ns = {},
                     .overlap = chunk_overlap_,
                     .samples = record.samples,
                     .wall_ns = saturating_mul(record.length_us, uint64_t{1000}),
                     .state = record.state,
                     .blocker = record.blocker,
                     .total_span = span_of_totals()});
  }

  void operator()(const format::Gap& record) {
    tell({Gap::Kind::kOperations, thread_id_, record.time_ns});
  }

  template <class Record>
  requires std::is_constructible_v<decltype(Measurement::record), const Record*>
  void operator()(const Record& record) {
    if constexpr (std::is_same_v<Record, format::PathTotal>) {
      next_path_ = record.is_listed ? definitions_.paths.slot_of(record.path) : 0;
    }
    const Measurement measurement{thread_id_, chunk_overlap_, &record};
    for (EventSink* const sink : for_measurements_) sink->add(measurement);
  }

 private:
  struct Thread {
    Owner call;           // Of its next operations.
    uint64_t losses = 0;  // If events were lost since, that call is not known.
    uint64_t last_call_end_ns = 0, off_cpu_end_ns = 0;
  };

  // As one function, a record goes from its bytes to its event in registers.
  [[gnu::flatten, gnu::noinline]] bool decode_chunk() {
    const bool may_batch = !for_batches_.empty() && is_flushed_ && time_.is_all();
    return chunks_.decode_with([&](format::Decoder& decoder) {
      while (!decoder.is_done()) {
        if (may_batch && next_path_ == 0 && batcher_.is_due(decoder)) {
          format::Decoder after = decoder;  // So that `decoder` can stay in registers.
          deliver_batch(batcher_.take(after));
          decoder = after;
        } else if (!decoder.visit_next(*this)) {
          return false;
        }
      }
      return true;
    });
  }

  [[gnu::noinline]] void deliver_batch(CallBatch& batch) {
    if (batch.calls.empty()) return;
    const CallBatch::Call& last = batch.calls.back();
    batch.thread = thread_id_;
    batch.first_index = calls_;
    batch.first_operation_index = operations_;
    calls_ += batch.calls.size();
    operations_ += last.operations_before + batch.patterns[last.pattern].operations;
    thread_->last_call_end_ns = last.span.end_ns;
    thread_->call = batch.owner_of(last);
    for (CallBatchSink* const sink : for_batches_) sink->add(batch);
    if (for_single_calls_.empty() && for_single_operations_.empty()) return;
    for (const CallBatch::Call& call : batch.calls) {
      const Slice slice = batch.slice_of(call);
      for (EventSink* const sink : for_single_calls_) sink->add(slice);
      if (for_single_operations_.empty()) continue;
      batch.for_each_operation(call, [&](const Operation& operation) {
        for (EventSink* const sink : for_single_operations_) sink->add(operation);
      });
    }
  }

  struct StatusReader {
    const Reader& reader;

    template <class Record>
    requires std::is_same_v<Record, format::ResidentMemory> ||
        std::is_same_v<Record, format::MemoryLimit>
    void operator()(const Record& record) const {
      const Overlap overlap = reader.time_.holds(record.time_ns) ? Overlap::kWhole : Overlap::kNone;
      const Measurement measurement{format::kNoThread, overlap, &record};
      for (EventSink* const sink : reader.for_status_) sink->add(measurement);
    }
  };

  void read_status() {
    if (!chunks_.decode(StatusReader{*this})) ++unreadable_status_chunks_;
  }

  void enter_chunk(const format::ChunkHeader& header) {
    thread_id_ = header.thread;
    thread_ = &threads_.obtain(header.thread);
    chunk_span_ = {header.first_ns, header.last_ns};
    chunk_overlap_ = overlap_of(time_, chunk_span_);
    is_flushed_ = header.sequence < process_.status_sequence;
    if (!is_flushed_) tell({Gap::Kind::kUnflushed, thread_id_});
    if (std::exchange(thread_->losses, losses_) == losses_) return;
    const bool all_counts = time_.is_all() && !process_.facts.windowed;
    thread_->call = {.thread = thread_id_,
                     .overlap = all_counts ? Overlap::kWhole : Overlap::kNone};
  }

  void lose_events() {
    ++losses_;
    tell({Gap::Kind::kLostEvents});
  }

  void finish() {
    is_finished_ = true;
    vanished_chunks_ = saturating_sub(process_.chunks, chunks_read_);  // Since the outline's pass.
    if (vanished_chunks_ > 0) lose_events();
    if (process_.status && !process_.windows.empty()) add_unfinished(process_.status->time_ns);
    for (EventSink* const sink : all_) sink->finish();
  }

  void add_unfinished(uint64_t flush_ns) {
    is_flushed_ = true;
    const auto unfinished = [&](uint32_t site, const auto& open) {
      Slice slice = slice_of(site, {open.begin_ns, std::max(open.begin_ns, flush_ns)}, open.thread);
      slice.is_finished = false;
      slice.selected_ns = process_.recorded_ns(time_.clip(slice.span));
      return slice;
    };
    for (const format::OpenCall& open : process_.open_calls) {
      if (open.polling || !is_still_open(open)) continue;  // A run of polls has its Total.
      Slice call = unfinished(definitions_.sites.slot_of(open.site), open);
      if (call.role == Role::kCommunication) call.index = calls_++;
      call.detail = &open;
      deliver(call);
    }
    for (const format::OpenRange& open : still_open_.ranges()) {
      deliver(unfinished(range_site(open.site), open));
    }
    for (const auto& [thread, last] : process_.last_stacks) {
      if (last.uncounted_ns == 0 || thread != only_thread_.value_or(thread)) continue;
      const uint64_t begin_ns = std::max(last.uncounted_ns, threads_[thread].off_cpu_end_ns);
      if (begin_ns < flush_ns) add_off_cpu(thread, last, {begin_ns, flush_ns});
    }
  }

  Interval span_of_totals() const { return chunk_span_.length() > 0 ? chunk_span_ : process_.life; }

  uint32_t range_site(uint32_t id) const {
    const uint32_t slot = definitions_.sites.slot_of(id);
    return definitions_.roles[slot] == Role::kMark ? slot : definitions_.range_slot(id);
  }

  // One whose site is lost counts as communication only if it can be nothing else.
  uint32_t summary_site(const format::Summary& summary) const {
    const uint32_t slot = definitions_.sites.slot_of(summary.site);
    const bool has_others = process_.has_ranges || process_.has_regions();
    if (slot != 0 || summary.polls || (thread_id_ != format::kNoThread && !has_others)) return slot;
    return definitions_.unknown_slot(Role::kOther);
  }

  [[gnu::always_inline]] Slice slice_of(uint32_t site, Interval span, uint32_t thread) const {
    return {.role = definitions_.roles[site],
            .site = site,
            .thread = thread,
            .span = span,
            .is_selected = time_.touches(span),
            .selected_ns = time_.clip(span).length(),
            .is_flushed = is_flushed_};
  }

  Total total_of(uint32_t site, const auto& record) const {
    const Interval span{record.begin_ns, record.end_ns};
    return {.role = definitions_.roles[site],
            .site = site,
            .thread = thread_id_,
            .span = span,
            .overlap = overlap_of(time_, span),
            .is_flushed = is_flushed_,
            .calls = record.calls,
            .total_ns = record.total_ns,
            .min_ns = record.calls > 0 ? record.min_ns : kUnbounded,
            .max_ns = record.calls > 0 ? record.max_ns : 0};
  }

  void add_slice(const auto& record, Role role, uint32_t thread) {
    Slice slice =
        slice_of(definitions_.slot_of(record.site, role), {record.begin_ns, record.end_ns}, thread);
    slice.detail = &record;
    deliver(slice);
  }

  void add_sample(Sample sample, format::RunState state) {
    if (process_.facts.period_ns == 0 || !format::is_on_cpu(state)) return;
    sample.state = state;
    sample.wall_ns = sample.cpu_ns = saturating_mul(sample.periods, process_.facts.period_ns);
    for (EventSink* const sink : for_samples_) sink->add(sample);
  }

  void add_off_cpu(uint32_t thread, const auto& record, Interval span) {
    const bool is_selected = time_.clip(span).length() > 0;
    if (is_selected) span = time_.clip(span);
    deliver_off_cpu({.thread = thread,
                     .frame = record.frame,
                     .time_ns = span.end_ns,
                     .overlap = is_selected ? Overlap::kWhole : Overlap::kNone,
                     .wall_ns = span.length(),
                     .state = record.state,
                     .blocker = record.blocker});
  }

  // A state from a later version is left out, and so becomes time without a stack.
  void deliver_off_cpu(const Sample& sample) {
    if (format::is_on_cpu(sample.state) || sample.state > format::RunState::kStopped) return;
    for (EventSink* const sink : for_off_cpu_) sink->add(sample);
  }

  [[gnu::always_inline]] void deliver(Operation&& operation) {
    operation.index = operations_++;
    operation.call = &thread_->call;
    for (EventSink* const sink : for_operations_) sink->add(operation);
  }

  [[gnu::always_inline]] void deliver(const auto& event) {
    for (EventSink* const sink : by_role_[static_cast<size_t>(event.role)]) sink->add(event);
  }

  void tell(const Gap& gap) {
    for (EventSink* const sink : all_) sink->add(gap);
  }

  const Process& process_;
  const Definitions& definitions_;
  const Interval time_;
  const std::optional<uint32_t> only_thread_;
  ChunkReader chunks_;
  StillOpen still_open_;
  const OperationMaker maker_;
  CallBatcher batcher_;
  std::map<uint32_t, uint32_t> threads_by_tid_;

  const std::vector<EventSink*> all_;
  std::array<std::vector<EventSink*>, kRoleCount> by_role_;
  std::vector<EventSink*> for_operations_, for_samples_, for_off_cpu_, for_measurements_,
      for_status_;
  std::vector<CallBatchSink*> for_batches_;
  std::vector<EventSink*> for_single_calls_, for_single_operations_;  // Those that take no batches.

  IdTable<Thread> threads_;
  Thread* thread_ = nullptr;  // This and the next four are the current chunk's.
  uint32_t thread_id_ = format::kNoThread;
  Interval chunk_span_{0, 0};
  Overlap chunk_overlap_ = Overlap::kNone;
  bool is_flushed_ = true;

  uint32_t next_path_ = 0;  // Of the next call.
  uint64_t calls_ = 0, operations_ = 0, losses_ = 1;
  uint64_t chunks_read_ = 0, missing_chunks_ = 0, vanished_chunks_ = 0;
  uint64_t unreadable_status_chunks_ = 0;  // The outline has counted these.
  bool is_finished_ = false;
};

EventStream::EventStream(const Process& process, const Definitions& definitions, Interval time,
                         std::span<EventSink* const> sinks, std::optional<uint32_t> thread)
    : reader_(std::make_unique<Reader>(process, definitions, time, sinks, thread)) {}

EventStream::~EventStream() = default;

bool EventStream::step() { return reader_->step(); }

void EventStream::run(Progress& progress) {
  for (bool has_more = true; has_more;) {
    const uint64_t before = reader_->bytes_read();
    has_more = step();
    progress.advance(reader_->bytes_read() - before);
  }
}

Damage EventStream::damage() const { return reader_->damage(); }

Interval EventStream::chunk_span() const { return reader_->chunk_span(); }

std::vector<format::OpenCall> EventStream::open_calls() const { return reader_->open_calls(); }

std::vector<format::OpenRange> EventStream::open_ranges() const { return reader_->open_ranges(); }

std::vector<uint32_t> EventStream::threads() const { return reader_->threads(); }

}  // namespace hpcprof::report
