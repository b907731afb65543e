#include "writer/drain.h"

#include <sys/prctl.h>

#include "common/base/heap.h"
#include "common/base/saturating.h"
#include "common/format/source_records.h"
#include "common/options/node_type.h"
#include "writer/output/descriptors.h"
#include "writer/resources.h"

namespace hpcprof {
namespace {

constexpr uint64_t kFlushPeriod = 500 * kMillisecond;
constexpr size_t kChunkBytes = 256 << 10;
constexpr size_t kPacking = 3;             // Records shrink by about this factor.
constexpr size_t kBatchBytes = 128 << 10;  // Between two flushes, the disk thread gets no less.

// How far the disk may fall behind before detail is given up. They bound our memory.
constexpr size_t kUntimedBacklog = 4 << 20;
constexpr size_t kTotalsBacklog = 8 << 20;

void describe_sources(const Options& options, auto& definitions) {
  using enum format::SourceRole;
  constexpr format::SourceRole kRoles[] = {kOther,      kCommunication,    kGpuApi,
                                           kRegion,     kRegion,           kRegion,
                                           kSystemCall, kGpuCommunication, kOther};
  static_assert(std::size(kRoles) == kSourceCount, "each of kSourceNames needs a role");
  for (size_t source = 0; source < kSourceCount; ++source) {
    if (!options.traces(static_cast<Source>(source))) continue;
    definitions.add(format::TracedSource{std::string(kSourceNames[source]), kRoles[source]});
  }
}

}  // namespace

Drain::Drain(Recorder& recorder, const format::Process& process, std::unique_ptr<Sink> sink)
    : recorder_(recorder),
      context_(recorder.ticks_, recorder.options, process.start_ns),
      spooler_(std::in_place, std::move(sink), recorder.create_thread_,
               recorder.options.max_size / 4),
      gpu_(recorder, context_),
      unsent_(format::bytes_of(format::FileHeader{})) {
  if (recorder.options.roofline) local_ranks_ = local_ranks();
  if (!context_.window.is_open() && context_.window.should_be_open(process.start_ns, false)) {
    context_.window.toggle(process.start_ns);
    opened_at_start_ = true;
  }
  recorder_.window_open_ = context_.window.is_open();
}

void Drain::introduce(const format::Process& process) {
  definitions().add(process);
  describe_sources(recorder_.options, definitions());
  if (opened_at_start_) definitions().add(format::Window{process.start_ns, true});
}

void Drain::run() {
  while (!recorder_.stopping_) {
    const uint32_t wakeups = recorder_.wakeups_;
    const uint32_t ticket = recorder_.tickets_;
    const format::State state = recorder_.state_;
    const bool is_requested = ticket != recorder_.handled_;
    // After the final flush nothing more is written, or the process's end could tear it.
    if (state == format::State::kRunning || is_requested) pass(state, is_requested);
    if (heap::is_exhausted()) give_up();
    if (is_requested) {
      recorder_.handled_ = ticket;
      futex_wake_all(recorder_.handled_);
      if (state != format::State::kRunning) {
        spooler_->finish_names();
        spooler_->then([&written = recorder_.written_, ticket] {
          written = ticket;
          futex_wake_all(written);
        });
      }
    }
    const uint64_t now = now_ns();
    const uint64_t due = std::min(
        {context_.window.next_change(now, recorder_.capture_requested_), next_listing_ns_,
         sent_bytes_ != 0 ? next_flush_ns_ : recorder_.start_ns_ + Recorder::kShortestLife});
    const bool is_over = state != format::State::kRunning;
    const uint64_t pause = std::min(context_.poll_period_ns != 0 ? context_.poll_period_ns : due,
                                    saturating_sub(due, now));
    is_over ? futex_wait(recorder_.wakeups_, wakeups, kFlushPeriod) : sleep(wakeups, pause);
  }
  read_messages();
  for (Thread& thread : threads_) thread.log->unwatch_states();
  spooler_.reset();
}

// While threads start in quick succession, they do not wake this one. It comes for them in time for
// their first ticks. Returns the longest that it may sleep.
uint64_t Drain::expect_threads() {
  const bool expects = std::exchange(has_thread_series_, false);
  const bool has_expected = recorder_.expects_threads_.exchange(expects);
  if (expects) return thread_wait_ns();
  return has_expected && recorder_.inbox_ != nullptr ? 0 : UINT64_MAX;
}

uint64_t Drain::thread_wait_ns() const {
  constexpr uint64_t kLongest = 5 * kMillisecond;
  return context_.period_ns != 0 ? std::min(context_.period_ns, kLongest) : kLongest;
}

// The observer's looks go on meanwhile.
void Drain::sleep(uint32_t wakeups, uint64_t pause_ns) {
  const uint64_t end_ns = now_ns() + std::min(pause_ns, expect_threads());
  observer_.note_pass();
  for (;;) {
    const Observer::Appointment look = observer_.next();
    const uint64_t now = now_ns(), wake_ns = std::max(now, std::min(end_ns, look.time_ns));
    const uint64_t slack_ns = wake_ns + look.slack_ns < end_ns ? look.slack_ns : 0;
    if (std::exchange(slack_ns_, slack_ns) != slack_ns) prctl(PR_SET_TIMERSLACK, slack_ns);
    futex_wait(recorder_.wakeups_, wakeups, wake_ns - now);
    observer_.note_waking(wake_ns);
    observer_.look_if_due();
    recorder_.slowdown_.store(static_cast<float>(observer_.slowdown()), std::memory_order_relaxed);
    if (recorder_.wakeups_ != wakeups || now_ns() >= end_ns) return;
  }
}

void Drain::pass(format::State state, bool is_requested) {
  context_.clock.calibrate();
  read_messages();
  choose_detail();
  const std::vector<GpuBatch> batches = std::exchange(gpu_batches_, {});
  drain_threads();
  for (Thread& thread : threads_) thread.track.read_counters(state != format::State::kRunning);
  drain_gpu(batches);
  for (const auto& track : tracks_) track->drain(context_, state != format::State::kRunning);
  ++recorder_.passes_;
  futex_wake_all(recorder_.passes_);
  update_listing(state);
  update_window();

  const uint64_t now = now_ns();
  if (now - recorder_.start_ns_ >= Recorder::kShortestLife) recorder_.keep_file();
  const bool is_final = is_requested && state != format::State::kRunning;
  if (recorder_.fate_ == Recorder::Fate::kKept && (is_final || now >= next_flush_ns_)) {
    next_flush_ns_ = now + kFlushPeriod;
    if (is_final || (budget_.lists() && spooler_->backlog_bytes() < kTotalsBacklog)) {
      flush(state);
    } else {
      for (Thread& thread : threads_) thread.track.off_cpu().fold();
    }
    follow_program_stderr();
    send();
  }
  is_requested || !unsaid_.empty() ? send() : send_batch();

  // Last, because a process's first perf event can take the kernel tens of milliseconds.
  for (Thread& thread : threads_) {
    if (!thread.is_watched && !is_final && !thread.log->has_ended()) thread.log->watch_states();
    thread.is_watched = thread.is_watched || !is_final;
  }
}

void Drain::give_up() {
  recorder_.stopping_ = true;
  notify("memory", {"recording stopped early, because the process ran out of memory; the program "
                    "runs on; raise ulimit -v",
                    ""});
  recorder_.keep_file();
  flush(recorder_.state_);
  send();
}

void Drain::read_messages() {
  const size_t most_bytes =
      std::clamp<uint64_t>(recorder_.options.max_size / 32, 2 << 10, kChunkBytes);
  read_names_ = recorder_.name_budget_.charged();
  std::vector<std::unique_ptr<Recorder::Message>> messages;
  for (auto* message = recorder_.inbox_.exchange(nullptr); message != nullptr;
       message = message->next) {
    messages.emplace_back(message);
  }
  for (auto message = messages.rbegin(); message != messages.rend(); ++message) {
    (*message)->action(*this);
    if (std::max(definitions().fresh.size(), definitions().repeated.size()) >= most_bytes) {
      seal(format::ChunkKind::kDefinitions, definitions().fresh);
      seal(format::ChunkKind::kDefinitions, definitions().repeated);
      budget_.charge_definitions(defined_bytes_);
      choose_detail();
    }
  }
}

void Drain::adopt(std::unique_ptr<ThreadLog> log) {
  const uint64_t started_ns = log->first_clocks.wall_ns;
  has_thread_series_ |= started_ns < std::exchange(last_start_ns_, started_ns) + thread_wait_ns();
  Thread& thread = threads_.emplace_back(std::move(log), context_);
  observer_.adopt(*thread.log, thread.track.off_cpu());
}

void Drain::notify(const std::string& topic, const format::Notice& notice) {
  definitions().add(notice);
  unsaid_.emplace_back(topic, notice.text);
}

void Drain::discard() { spooler_->remove(); }

void Drain::hold_binaries(std::function<void()> then) {
  spooler_->hold_binaries();
  spooler_->then(std::move(then));
}

void Drain::note_end_of_start_up(uint64_t time_ns) {
  for (Thread& thread : threads_) thread.track.off_cpu().end_start_up(time_ns);
}

void Drain::note_child_end(const format::ChildEnd& end) {
  if (!has_little_room()) definitions().add(end);
}

void Drain::name_thread(pid_t tid, const std::string& name) {
  for (Thread& thread : threads_) {
    if (thread.log->tid == tid) thread.given_name = name;
  }
}

void Drain::set_name(Thread& thread, const std::string& name) {
  if (thread.name == name) return;
  thread.name = name;
  thread.is_in_file = true;
  const ThreadLog& log = *thread.log;
  definitions().add(format::Thread{log.number, static_cast<uint32_t>(log.tid), name, log.creator,
                                   log.created_ns});
}

void Drain::drain_threads() {
  for (auto thread = threads_.begin(); thread != threads_.end();) {
    // If it has, its rings now hold all of its events.
    const bool has_ended = thread->log->has_ended();
    if (has_ended) read_messages();  // A message may carry the thread's name.
    thread->track.drain(chunk_bytes(), [&] {
      thread->name ? seal_track(thread->track) : seal_events(*thread);
      return send_full_chunk();
    });
    if (has_ended) retire(*thread);
    thread = has_ended ? threads_.erase(thread) : std::next(thread);
  }
}

void Drain::seal_track(auto& track) {
  if (!track.has_events()) return;
  seal_definitions();
  if (!packer_) packer_.emplace();
  track.seal(*packer_, sequence_, unsent_);
}

void Drain::drain_gpu(const std::vector<GpuBatch>& batches) {
  for (const GpuBatch& batch : batches) {
    gpu_.take(batch, chunk_bytes(), [&] {
      seal_track(gpu_);
      return send_full_chunk();
    });
  }
}

size_t Drain::send_full_chunk() {
  send_batch();
  choose_detail();
  return chunk_bytes();
}

// What the file has, and what is sure to follow besides the events that are not sealed yet.
uint64_t Drain::committed_bytes() const {
  constexpr size_t kThreadTimeBytes = 16;
  return sealed_bytes() + context_.definitions.fresh.size() / kPacking +
         ended_threads_.size() * kThreadTimeBytes +
         recorder_.name_budget_.owed(context_.range_totals);
}

// This may come in the middle of a drain, so it only ever gives up detail.
void Drain::choose_detail() {
  const LossKind cause = budget_.is_thinning() || spooler_->has_failed()
                             ? LossKind::kFoldedAtMaxSize
                             : LossKind::kFoldedInStall;
  recorder_.losses_[static_cast<size_t>(cause)] += std::exchange(context_.folded, 0);
  const uint64_t bytes = committed_bytes();
  budget_.check(bytes);
  if (!budget_.is_thinning()) early_names_ = read_names_;
  recorder_.name_budget_.set_ceiling(early_names_ + budget_.room_for_names(bytes));
  set_detail(std::max(context_.detail, affordable_detail()), drained_ns_);
  using enum Definitions::Room;
  definitions().set_room(budget_.is_full() || spooler_->has_failed() ? kNone
                         : budget_.has_room_for_definitions()        ? kPlenty
                                                                     : kLittle);
}

Detail Drain::affordable_detail() const {
  const size_t backlog = spooler_->backlog_bytes();
  if (!budget_.lists() || spooler_->has_failed() || backlog >= kTotalsBacklog)
    return Detail::kTotals;
  return backlog >= kUntimedBacklog ? Detail::kUntimed : Detail::kEverything;
}

void Drain::set_detail(Detail detail, uint64_t time_ns) {
  const bool lists = detail == Detail::kEverything;
  if (lists == (std::exchange(context_.detail, detail) == Detail::kEverything)) return;
  definitions().add(format::Listing{time_ns, lists});
  drained_ns_ = time_ns;  // The next change must not come before this one.
}

// Begins and ends stretches, just after the rings were emptied. A flush at either edge keeps a
// stretch's events apart from the totals around it.
void Drain::update_listing(format::State state) {
  const uint64_t now = drained_ns_ = now_ns();
  if (state != format::State::kRunning) return;
  const size_t fresh_bytes = definitions().fresh.size() / kPacking;
  uint64_t bytes = committed_bytes();
  for (const Thread& thread : threads_) bytes += thread.track.unsealed_bytes() / kPacking;
  budget_.update({read_clock(CLOCK_REALTIME), now - recorder_.start_ns_}, bytes,
                 defined_bytes_ + fresh_bytes);
  const bool was_listing = context_.detail == Detail::kEverything;
  const bool will_list = budget_.is_stretch_due() || affordable_detail() == Detail::kEverything;
  if ((was_listing != will_list || budget_.is_flush_due()) &&
      spooler_->backlog_bytes() < kTotalsBacklog) {
    flush(state);
    send();
    bytes = committed_bytes();
  }
  if (budget_.is_stretch_due()) budget_.begin_stretch(bytes);
  const Detail detail = affordable_detail();
  if (context_.detail == Detail::kTotals && detail != Detail::kTotals) {
    for (Thread& thread : threads_) thread.track.resume(budget_.left() / 4);
    if (merged_threads_ && !context_.window.is_over()) merged_threads_->resume(budget_.left() / 4);
  }
  set_detail(detail, was_listing ? now : now_ns());
  next_listing_ns_ = now + budget_.pause_ns();
}

void Drain::update_window() {
  Window& window = context_.window;
  const uint64_t now = now_ns();
  if (window.should_be_open(now, recorder_.capture_requested_) == window.is_open()) return;
  observer_.look_at_all();
  for (Thread& thread : threads_) {
    read_clocks(thread);
    thread.track.off_cpu().end_samples();
    thread.track.read_counters(true);
  }
  window.toggle(now);
  // Where events are listed, the edges are paid for with them.
  constexpr uint64_t kEdgeBytes = 10;
  const bool is_late = context_.detail == Detail::kTotals;
  if (is_late) late_edge_bytes_ += kEdgeBytes;
  edges_.add({now, window.is_open()}, !is_late || budget_.has_late_room(late_edge_bytes_));
  recorder_.window_open_ = window.is_open();
}

void Drain::retire(Thread& thread) {
  observer_.retire(*thread.log);
  thread.track.off_cpu().settle();
  thread.track.read_counters(true);
  read_clocks(thread);
  past_user_ns_ += thread.timer.ticked_user_ns() - thread.log->first_clocks.ticked_user_ns;
  format::ThreadTime time = time_of(thread);
  time.has_ended = true;
  const bool is_late = context_.detail == Detail::kTotals && !thread.is_in_file &&
                       thread.log->number != format::kMainThread;
  if (is_late && !budget_.has_late_room(late_thread_bytes_) && merge(thread, time)) return;
  const uint64_t bytes_before = committed_bytes();
  thread.track.add_totals();  // They belong to the gap that this ends.
  thread.track.resume(budget_.left() / 4);
  seal_events(thread);
  note_cpus(thread);
  ended_threads_.push_back(time);
  if (is_late) late_thread_bytes_ += saturating_sub(committed_bytes(), bytes_before);
  choose_detail();
}

// False if some of its events were listed.
bool Drain::merge(Thread& thread, const format::ThreadTime& time) {
  if (!MergedThreads::can_take(thread.track)) return false;
  if (!merged_threads_) {
    const uint32_t number = ++recorder_.thread_count_;
    definitions().add(format::Thread{number, 0, "[other threads]"});
    merged_threads_.emplace(number);
  }
  merged_threads_->take(thread.track, time);
  recorder_.count(LossKind::kThreadsMerged);
  return true;
}

// Chunks shrink as the listing nears its end, so that the last ones do not carry it far past.
size_t Drain::chunk_bytes() const {
  if (!budget_.lists()) return kChunkBytes;
  const uint64_t least = std::clamp<uint64_t>(budget_.left() / 8, 1 << 10, 16 << 10);
  return std::clamp<uint64_t>(budget_.room(committed_bytes()) / (threads_.size() + 1), least,
                              kChunkBytes);
}

void Drain::seal(format::ChunkKind kind, format::Encoder& records) {
  if (records.empty()) return;
  if (!packer_) packer_.emplace();
  const uint64_t now = now_ns(), before = unsent_.size();
  packer_->pack({.kind = kind, .sequence = sequence_++, .first_ns = now, .last_ns = now},
                records.payload(), unsent_);
  if (kind == format::ChunkKind::kDefinitions) defined_bytes_ += unsent_.size() - before;
  records.clear();
}

void Drain::seal_definitions() {
  read_messages();  // A site is posted before the first call that uses it.
  seal(format::ChunkKind::kDefinitions, definitions().fresh);
}

void Drain::seal_events(Thread& thread) {
  const bool is_new_sleeper = !thread.name && thread.track.off_cpu().last_look();
  if (thread.given_name) {
    set_name(thread, *thread.given_name);
  } else if (thread.track.has_events() || is_new_sleeper) {
    set_name(thread, thread.log->name());
  }
  seal_track(thread.track);
}

void Drain::flush(format::State state) {
  const uint64_t user_ns = process_user_ns(), bytes_before = sealed_bytes() - defined_bytes_;
  const bool has_only_totals = context_.detail == Detail::kTotals;
  read_messages();  // Each thread that has added to that is adopted before its clocks are read.
  const bool is_final = state != format::State::kRunning;
  observer_.look_for_flush(
      is_final, fatal_signal_ && is_final ? std::optional(fatal_signal_->thread) : std::nullopt);
  for (Thread& thread : threads_) update_time(thread, state);
  const uint64_t time_ns = now_ns();
  count_unseen_threads(user_ns);
  edges_.flush();
  if (merged_threads_) seal_track(*merged_threads_);
  for (Thread& thread : threads_) seal_events(thread);
  seal_track(gpu_);
  // By index, since sealing reads messages, which may add a track.
  for (size_t i = 0; i < tracks_.size(); ++i) {  // NOLINT(modernize-loop-convert)
    tracks_[i]->flush(context_, state != format::State::kRunning);
    seal_track(*tracks_[i]);
  }
  definitions().name_generated_code();
  note_affinity();
  for (Thread& thread : threads_) note_cpus(thread);
  note_coverage();
  note_node();
  note_lineage();
  seal_definitions();
  choose_detail();
  seal(format::ChunkKind::kDefinitions, definitions().repeated);
  seal_status(state, time_ns);
  if (has_only_totals) budget_.note_flush(sealed_bytes() - defined_bytes_ - bytes_before);
}

void Drain::send_batch() {
  if (unsent_.size() >= kBatchBytes) send();
}

void Drain::send() {
  if (recorder_.fate_ != Recorder::Fate::kKept) return;
  sent_bytes_ += unsent_.size();
  if (!unsent_.empty()) spooler_->append(unsent_);
  unsent_.clear();
  for (auto& [topic, text] : unsaid_) spooler_->say(std::move(topic), std::move(text));
  unsaid_.clear();
}

}  // namespace hpcprof
