#include "writer/recorder.h"

#include <sys/prctl.h>

#include "common/stacks/python/interpreter.h"
#include "writer/drain.h"
#include "writer/output/descriptors.h"

namespace hpcprof {
namespace {

bool has_reached(uint32_t counter, uint32_t ticket) {
  return static_cast<int32_t>(counter - ticket) >= 0;
}

}  // namespace

Recorder::Recorder(Options settings, format::Process process, std::unique_ptr<Sink> sink,
                   CreateThread create_thread, TickSource ticks)
    : options(std::move(settings)),
      ticks_(ticks),
      create_thread_(create_thread),
      process_(std::move(process)) {
  process_.start_ns = start_ns_;
  process_.start_unix_ns = read_clock(CLOCK_REALTIME);
  process_.period_ns = options.frequency != 0 ? kSecond / options.frequency : 0;
  process_.threshold_ns = options.threshold_ns;
  for (size_t source = 0; source < kSourceCount; ++source) {
    if (!options.traces(static_cast<Source>(source))) continue;
    process_.traced.append(process_.traced.empty() ? "" : ",") += kSourceNames[source];
  }
  process_.windowed = Window::is_limited(options);
  process_.version = HPCPROF_VERSION;
  drain_ = std::make_unique<Drain>(*this, process_, std::move(sink));
}

Recorder::~Recorder() {
  if (started_) stop();
}

int Recorder::start(Describe* describe) {
  describe_ = describe;
  const auto body = [](void* self) -> void* {
    static_cast<Recorder*>(self)->run();
    return nullptr;
  };
  const int error = start_quiet_thread(create_thread_, thread_, body, this);
  started_ = error == 0;
  return error;
}

void Recorder::run() {
  constexpr uint64_t kLongestRest = 20 * kMillisecond;
  prctl(PR_SET_NAME, "hpcprof");
  isolate_descriptors();
  const uint64_t rest_ns = options.traces(Source::kCpu)
                               ? std::min(process_.period_ns * 4 / 5, kLongestRest)
                               : kLongestRest;
  const uint64_t passed_ns = now_ns() - start_ns_;
  if (!process_.windowed && passed_ns < rest_ns) futex_wait(wakeups_, 0, rest_ns - passed_ns);
  is_resting_ = false;
  if (describe_ != nullptr) describe_(process_);
  drain_->introduce(process_);
  drain_->run();
}

bool Recorder::stop() {
  if (!has_reached(written_, overdue_ticket_)) return false;
  stopping_ = true;
  wake();
  pthread_join(thread_, nullptr);
  started_ = false;
  return true;
}

ThreadLog* Recorder::attach(void (*prepare)(ThreadLog&)) {
  auto* log = stopping_ ? nullptr : new ThreadLog(*this, ticks_, ++thread_count_);
  if (log == nullptr) return nullptr;
  const bool is_first = log->number == format::kMainThread;
  if (is_first && options.traces(Source::kCpu)) {
    // The observer may take its first look a few milliseconds from now.
    post([counts = read_own_counts()](Drain& drain) { drain.note_first_counts(counts); });
  }
  prepare(*log);
  post([log](Drain& drain) { drain.adopt(std::unique_ptr<ThreadLog>(log)); });
  if (!expects_threads_ && !(is_first && is_resting_)) wake();
  return log;
}

uint32_t Recorder::site(Source source, const char* name, stacks::CodeAddress caller,
                        format::SiteKind kind, format::BufferPlace buffers) {
  const ErrnoKeeper keep;
  const std::lock_guard lock(sites_mutex_);
  uint32_t& id = sites_[{name, caller, buffers}];
  if (id == 0) id = new_site(source, name, caller, kind, buffers);
  return id;
}

uint32_t Recorder::new_site(Source source, const char* name, stacks::CodeAddress caller,
                            format::SiteKind kind, format::BufferPlace buffers) {
  const uint32_t id = ++last_site_;
  define(format::Site{id, std::string(kSourceNames[static_cast<size_t>(source)]), name,
                      stacks::module_of(caller), stacks::address_of(caller), kind, "", buffers});
  keep_file();
  return id;
}

Recorder::NamedSite Recorder::named_site(Source source, format::SiteKind kind,
                                         std::string_view name, std::string_view domain) {
  constexpr size_t kMaxNames = 100'000, kMaxNameBytes = 16 << 20, kLongestName = 64 << 10;
  const ErrnoKeeper keep;
  name = name.substr(0, kLongestName);
  domain = domain.substr(0, kLongestName);
  const auto key = [&] {
    std::string text{static_cast<char>(source), static_cast<char>(kind)};
    return text.append(domain).append(1, '\0').append(name);
  };
  const std::lock_guard lock(sites_mutex_);
  if (const auto known = named_sites_.find(key()); known != named_sites_.end()) {
    return {known->second, false};
  }
  // CUDA has only so many functions, and the report knows them by name.
  const bool merged =
      named_sites_.size() >= kMaxNames || name_bytes_ >= kMaxNameBytes || stopping_ ||
      (kind != format::SiteKind::kCall && !name_budget_.admit(name.size() + domain.size()));
  if (merged) {
    name = "[other]";
    domain = {};
  }
  uint32_t& id = named_sites_[key()];
  if (id == 0) {
    id = ++last_site_;
    name_bytes_ += name.size() + domain.size();
    define(format::Site{id, std::string(kSourceNames[static_cast<size_t>(source)]),
                        std::string(name), format::kNoModule, 0, kind, std::string(domain)});
    keep_file();
  }
  return {id, merged};
}

void Recorder::submit(GpuBatch batch) {
  submit_without_waking(std::move(batch));
  wake();
}

void Recorder::submit_without_waking(GpuBatch batch) {
  post([held = std::move(batch)](Drain& drain) mutable { drain.queue(std::move(held)); });
}

void Recorder::name_thread(pid_t tid, std::string name) {
  post([tid, held = std::move(name)](Drain& drain) { drain.name_thread(tid, held); });
}

void Recorder::observe(LocateBlocked* locate) {
  post([locate](Drain& drain) { drain.observe(locate); });
}

void Recorder::add_track(std::unique_ptr<ProcessTrack> track) {
  post(
      [held = track.release()](Drain& drain) { drain.adopt(std::unique_ptr<ProcessTrack>(held)); });
  wake();
}

void Recorder::cover_kernel(std::string why_not) {
  post([held = std::move(why_not)](Drain& drain) { drain.cover_kernel(held); });
}

void Recorder::notify(std::string topic, format::Notice notice) {
  post([about = std::move(topic), held = std::move(notice)](Drain& drain) {
    drain.notify(about, held);
  });
  wake();
}

void Recorder::look_for_python() {
  if (std::string line = stacks::python::find_interpreter(); !line.empty()) {
    notify("python", {std::move(line), "python"});
  }
}

void Recorder::flush_soon() {
  post([](Drain& drain) { drain.flush_soon(); });
  wake();
}

void Recorder::note_end_of_start_up() {
  post([time_ns = now_ns()](Drain& drain) { drain.note_end_of_start_up(time_ns); });
}

void Recorder::hold_binaries() {
  const uint32_t last = stacks::last_module_id();
  if (awaited_module_.exchange(last) == last || stopping_) return;
  const ErrnoKeeper keep;
  post([this, last](Drain& drain) {
    drain.hold_binaries([this, last] {
      held_module_ = last;
      futex_wake_all(held_module_);
    });
  });
  await(
      held_module_, [&] { return held_module_ >= last; }, names::Keeper::kLongestHold);
}

void Recorder::set_capture(bool on) {
  if (capture_requested_.exchange(on) != on) request(handled_);
}

void Recorder::discard() {
  post([](Drain& drain) { drain.discard(); });
  request(handled_);
}

void Recorder::finish(format::State state, int exit_code) {
  auto running = format::State::kRunning;
  if (state_ == running) exit_code_ = exit_code;
  state_.compare_exchange_strong(running, state);  // The exit inside MPI_Abort is still an abort.
  // A signal can still come on the way out, as SIGPIPE does when exit flushes the streams.
  if (state == format::State::kSignal && state_ != format::State::kAbort) state_ = state;
  if (now_ns() - start_ns_ >= kShortestLife) keep_file();
  auto fate = Fate::kUndecided;
  if (fate_.compare_exchange_strong(fate, Fate::kTooShort) || fate == Fate::kTooShort) return;
  // A disk that has already kept us waiting once is not waited for again.
  if (has_reached(written_, overdue_ticket_) && !request(written_))
    overdue_ticket_ = tickets_.load();
}

void Recorder::note_fatal_signal(format::FatalSignal signal,
                                 std::span<const stacks::CodeAddress> frames, bool is_complete) {
  post([=, stack = std::vector(frames.begin(), frames.end())](Drain& drain) mutable {
    signal.frame = drain.definitions().intern_stack(stack, is_complete);
    drain.set_fatal_signal(signal);
  });
  if (signal.is_crash) keep_file();
}

void Recorder::note_child_end(format::ChildEnd end) {
  post([end](Drain& drain) { drain.note_child_end(end); });
}

void Recorder::resume() {
  post([](Drain& drain) { drain.set_fatal_signal(std::nullopt); });
  auto fate = Fate::kTooShort;
  fate_.compare_exchange_strong(fate, Fate::kUndecided);
  exit_code_ = 0;
  state_ = format::State::kRunning;
  wake();
}

void Recorder::wake() {
  ++wakeups_;
  futex_wake_all(wakeups_);
}

void Recorder::post(std::function<void(Drain&)> action) {
  if (stopping_) return;
  auto* message = new Message{std::move(action), inbox_.load()};
  while (!inbox_.compare_exchange_weak(message->next, message)) {
  }
}

void Recorder::post_definition(std::function<void(Definitions&)> add) {
  post([held = std::move(add)](Drain& drain) { held(drain.definitions()); });
}

void Recorder::keep_file() {
  auto fate = Fate::kUndecided;
  if (fate_.compare_exchange_strong(fate, Fate::kKept)) wake();
}

bool Recorder::request(const std::atomic<uint32_t>& answered) {
  const uint32_t ticket = ++tickets_;
  return await(answered, [&] { return has_reached(answered, ticket); });
}

}  // namespace hpcprof
