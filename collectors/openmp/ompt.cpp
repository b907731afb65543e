#include "collectors/openmp/ompt.h"

#include <omp-tools.h>

#include <utility>

#include "collectors/openmp/team_thread.h"

namespace hpcprof::openmp {
namespace {

// The standard lets a runtime give any address in its frame, so it must prove itself.
std::optional<arch::CallFrame> frame_of_call(const ThreadLog& log, const ompt_frame_t* frames,
                                             const void* return_address) {
  if (frames == nullptr) return std::nullopt;
  const auto* frame = static_cast<const arch::FrameRecord*>(frames->enter_frame.ptr);
  const stacks::AddressRange live{reinterpret_cast<uint64_t>(&frame), log.stack.high};
  return log.stack.holds(live.low) && live.holds(frames->enter_frame.value, sizeof *frame) &&
                 frame->return_address == reinterpret_cast<uint64_t>(return_address)
             ? arch::CallFrame::around(frame)
             : std::nullopt;
}

// For `target nowait`, libomp starts a thread whose region of helpers lasts until the process ends.
[[gnu::noinline]] bool opens_helpers(const TeamThread& thread, const void* code) {
  if (thread.log.number == format::kMainThread || thread.phase() != Phase::kOutside) return false;
  const auto address = reinterpret_cast<uint64_t>(code);
  const auto mapping = stacks::find_mapping(address);
  return mapping && is_runtime_code(mapping->name(address));
}

// A league has no barrier, and libomp opens a region from nowhere for each of its teams.
[[gnu::flatten]] void on_parallel_begin(ompt_data_t* /*task*/, const ompt_frame_t* frames,
                                        ompt_data_t* parallel, unsigned threads, int flags,
                                        const void* code) {
  parallel->ptr = nullptr;
  TeamThread* thread = TeamThread::current();
  if (thread == nullptr) return;
  const void* const body = std::exchange(thread->gomp_body, nullptr);
  const Origin origin{body != nullptr ? body : code, body != nullptr};
  if ((flags & ompt_parallel_league) != 0 || origin.code == nullptr ||
      (!thread->has_opened_region() && opens_helpers(*thread, origin.code))) {
    return thread->open_hidden_region();
  }
  Team::Start& start = thread->open_region(
      origin, threads, [&] { return frame_of_call(thread->log, frames, code); });
  update(start.return_address, code);
  parallel->ptr = &start;
}

void on_parallel_end(ompt_data_t* parallel, ompt_data_t* /*task*/, int /*flags*/,
                     const void* /*code*/) {
  TeamThread* thread = TeamThread::existing();
  if (thread == nullptr) return;
  parallel->ptr != nullptr ? thread->close_region() : thread->close_hidden_region();
}

// A worker hears of the end of a region only when the next one begins, so its work ends where the
// closing barrier begins. A team of one thread has no such barrier.
void on_implicit_task(ompt_scope_endpoint_t endpoint, ompt_data_t* parallel, ompt_data_t* /*task*/,
                      unsigned threads, unsigned index, int flags) {
  TeamThread* thread = TeamThread::current();
  if (thread == nullptr || (flags & ompt_task_initial) != 0) return;
  if (endpoint == ompt_scope_end) return thread->end_work();
  if (parallel == nullptr || parallel->ptr == nullptr) return;
  thread->begin_work(*static_cast<const Team::Start*>(parallel->ptr), index, threads);
}

// Before OpenMP 5.1 all implicit barriers are of one kind. The closing one has the region's address
// in the opener, and none in a worker.
bool closes_region(const TeamThread& thread, ompt_sync_region_t kind, const void* code) {
  constexpr int kImplicitBarrier = 2, kClosingBarrier = 9, kLeagueBarrier = 10;
  const int number = kind;
  if (number != kImplicitBarrier) return number == kClosingBarrier || number == kLeagueBarrier;
  return code == nullptr || thread.start() == nullptr || code == thread.start()->return_address;
}

// libomp reports the end of an untied task on whichever thread leaves it last. So one that has run
// its final piece may learn only from the next event that it is back in `task`.
void note_running(TeamThread& thread, const ompt_data_t* task) {
  if (thread.would_resume(task)) thread.end_task();
}

void on_wait(ompt_sync_region_t kind, ompt_scope_endpoint_t endpoint, ompt_data_t* /*parallel*/,
             ompt_data_t* task, const void* code) {
  TeamThread* thread = TeamThread::current();
  if (thread == nullptr) return;
  note_running(*thread, task);
  if (endpoint == ompt_scope_end) return thread->end_wait();
  if (closes_region(*thread, kind, code)) return thread->end_work();
  thread->begin_wait({code, false},
                     kind == ompt_sync_region_taskwait || kind == ompt_sync_region_taskgroup
                         ? Wait::kTasks
                         : Wait::kTeamBarrier);
}

// A wait for dependences is reported as a made-up task, which since OpenMP 5.1 has a flag and an
// end of its own. libomp aborts if its data is still set when a task within it has such a wait too.
constexpr int kIsTaskwait = 0x10, kTaskwaitComplete = 8;

void on_task_create(ompt_data_t* parent, const ompt_frame_t* /*frames*/, ompt_data_t* task,
                    int flags, int has_dependences, const void* code) {
  if ((flags & kIsTaskwait) != 0) {
    TeamThread* thread = TeamThread::current();
    if (thread == nullptr) return;
    note_running(*thread, parent);
    return thread->begin_wait({code, false}, Wait::kTasks);
  }
  constexpr int kMadeUp = ompt_task_undeferred | ompt_task_mergeable;
  if (has_dependences == 0 || (flags & kMadeUp) != kMadeUp) task->ptr = const_cast<void*>(code);
}

void on_task_schedule(ompt_data_t* prior, ompt_task_status_t status, ompt_data_t* next) {
  TeamThread* thread = TeamThread::current();
  if (thread == nullptr) return;
  if (static_cast<int>(status) == kTaskwaitComplete) return thread->end_wait();
  if (next == nullptr) return;
  note_running(*thread, prior);
  if (status == ompt_task_complete || status == ompt_task_cancel || status == ompt_task_detach) {
    if (thread->runs(prior)) thread->end_task();
    return;
  }
  if (status != ompt_task_switch && status != ompt_task_yield) return;
  if (thread->would_resume(next)) return thread->end_task();  // An untied task has paused.
  thread->begin_task({next->ptr, false}, next, prior);
}

const char* name_of_lock(ompt_mutex_t kind) {
  switch (kind) {
    case ompt_mutex_lock:
    case ompt_mutex_nest_lock:
      return "omp lock wait";
    case ompt_mutex_critical:
      return "omp critical wait";
    case ompt_mutex_atomic:
      return "omp atomic wait";
    case ompt_mutex_ordered:
      return "omp ordered wait";
    default:
      return nullptr;
  }
}

void on_lock_wanted(ompt_mutex_t kind, unsigned /*hint*/, unsigned /*implementation*/,
                    ompt_wait_id_t /*lock*/, const void* /*code*/) {
  TeamThread* thread = TeamThread::current();
  if (thread != nullptr && name_of_lock(kind) != nullptr) thread->begin_lock_wait();
}

void on_lock_acquired(ompt_mutex_t kind, ompt_wait_id_t /*lock*/, const void* code) {
  if (TeamThread* thread = TeamThread::existing()) {
    thread->end_lock_wait(name_of_lock(kind), {code, false});
  }
}

void on_lock_held_already(ompt_scope_endpoint_t /*endpoint*/, ompt_wait_id_t /*lock*/,
                          const void* /*code*/) {
  if (TeamThread* thread = TeamThread::existing()) thread->end_lock_wait(nullptr, {});
}

void on_target(ompt_target_t kind, ompt_scope_endpoint_t endpoint, int /*device*/,
               ompt_data_t* /*task*/, ompt_id_t /*id*/, const void* code) {
  static constexpr const char* kNames[] = {"omp target", "omp target enter data",
                                           "omp target exit data", "omp target update"};
  TeamThread* thread = TeamThread::current();
  if (thread == nullptr) return;
  const char* name = kNames[(kind - 1U) % std::size(kNames)];  // With nowait, each is 8 more.
  if (endpoint != ompt_scope_end) {
    open_gpu_construct(thread->log, thread->site(name, {code, false}), name);
  }
  if (endpoint != ompt_scope_begin) close_gpu_construct(thread->log, name);
}

int initialize(ompt_function_lookup_t look_up, int /*device*/, ompt_data_t* /*tool*/) {
  const auto set_callback = reinterpret_cast<ompt_set_callback_t>(look_up("ompt_set_callback"));
  if (set_callback == nullptr) return 0;
  const auto on = [set_callback](ompt_callbacks_t event, auto* callback) {
    set_callback(event, reinterpret_cast<ompt_callback_t>(callback));
  };
  on(ompt_callback_parallel_begin, on_parallel_begin);
  on(ompt_callback_parallel_end, on_parallel_end);
  on(ompt_callback_implicit_task, on_implicit_task);
  on(ompt_callback_sync_region_wait, on_wait);
  on(ompt_callback_task_create, on_task_create);
  on(ompt_callback_task_schedule, on_task_schedule);
  on(ompt_callback_mutex_acquire, on_lock_wanted);
  on(ompt_callback_mutex_acquired, on_lock_acquired);
  on(ompt_callback_nest_lock, on_lock_held_already);
  on(ompt_callback_target, on_target);
  return 1;
}

}  // namespace

void* ompt_tool() {
  static constinit ompt_start_tool_result_t tool{initialize, [](ompt_data_t* /*tool*/) {}, {}};
  return &tool;
}

}  // namespace hpcprof::openmp
