// Wrappers for libgomp's entry points. All their arguments are integers or pointers, so each shape
// has one wrapper, which passes on as many words as the longest of its functions takes.

#include <array>
#include <utility>

#include "collectors/openmp/openmp.h"
#include "collectors/openmp/team_thread.h"

namespace hpcprof::openmp {
namespace {

using Word = uintptr_t;
using Body = void (*)(void*);

void run_work(void* argument) {
  const auto& start = *static_cast<const Team::Start*>(argument);
  if (TeamThread* thread = TeamThread::current()) {
    const auto index = static_cast<uint32_t>(start.runtime->thread_number.load()());
    thread->begin_work(start, index, index == 0 ? start.runtime->team_size.load()() : 0);
  }
  reinterpret_cast<Body>(const_cast<void*>(start.code))(start.data);
  if (TeamThread* thread = TeamThread::existing()) thread->end_work();
}

template <class... Words>
[[gnu::flatten]] Word call_region(Body body, void* data, unsigned threads, Words... rest) {
  TeamThread& thread = *TeamThread::existing();
  const gomp::Call& call = thread.gomp_call;
  const auto next = reinterpret_cast<Word (*)(Body, void*, unsigned, Words...)>(call.next);
  const arch::CallFrame frame = arch::CallFrame::here();
  const uint32_t most_threads = threads != 0 ? threads : call.runtime->default_team_size.load()();
  Team::Start& start = thread.open_region({call.code, true}, most_threads, [&] { return frame; });
  if (most_threads == 1) {
    thread.begin_work(start, 0, 1);
  } else {
    if (call.shape == gomp::Shape::kReducingRegion) {
      update(start.first_word, *static_cast<void**>(data));
    }
    update(start.data, std::exchange(data, &start));
    update(start.runtime, call.runtime);
    body = run_work;
  }
  const Word result = next(body, data, threads, rest...);
  if (TeamThread* same = TeamThread::existing()) same->close_region();
  return result;
}

Word call_wait(Word argument) {
  TeamThread& thread = *TeamThread::existing();
  const gomp::Call& call = thread.gomp_call;
  thread.begin_wait({call.code, call.is_tail_call},
                    call.shape == gomp::Shape::kBarrier       ? Wait::kTeamBarrier
                    : call.shape == gomp::Shape::kSideBarrier ? Wait::kSideBarrier
                                                              : Wait::kTasks);
  const Word result = reinterpret_cast<Word (*)(Word)>(call.next)(argument);
  if (TeamThread* same = TeamThread::existing()) same->end_wait();
  return result;
}

const char* lock_wait_name(gomp::Shape shape) {
  switch (shape) {
    case gomp::Shape::kCritical:
      return "omp critical wait";
    case gomp::Shape::kAtomic:
      return "omp atomic wait";
    case gomp::Shape::kOrdered:
      return "omp ordered wait";
    default:
      return "omp lock wait";
  }
}

// GOMP_doacross_wait is variadic, with a word for each loop of its nest.
template <size_t... kIndex>
Word call_lock(decltype(Word{kIndex})... words) {
  TeamThread& thread = *TeamThread::existing();
  const gomp::Call& call = thread.gomp_call;
  const char* const name = lock_wait_name(call.shape);
  const Origin origin{call.code, call.is_tail_call};
  thread.begin_lock_wait();
  const Word result = reinterpret_cast<Word (*)(Word, ...)>(call.next)(words...);
  thread.end_lock_wait(name, origin);
  return result;
}

template <size_t... kIndex>
void* lock_wrapper(std::index_sequence<kIndex...> /*words*/) {
  return reinterpret_cast<void*>(&call_lock<kIndex...>);
}

// libgomp copies and looks into a task's data, so the task's function cannot travel with that.
// Each function gets a stand-in of its own instead.
constexpr int kTaskBits = 9;
std::array<std::atomic<Body>, 1 << kTaskBits> task_bodies;

[[gnu::noinline]] void run_task(void* data, size_t slot) {
  const Body body = task_bodies[slot].load(std::memory_order_relaxed);
  if (TeamThread* thread = TeamThread::current()) {
    thread->begin_task({reinterpret_cast<const void*>(body), true}, nullptr, nullptr);
  }
  body(data);
  if (TeamThread* thread = TeamThread::existing()) thread->end_task();
}

template <size_t kSlot>
void stand_in(void* data) {
  run_task(data, kSlot);
}

template <size_t... kSlots>
constexpr auto make_stand_ins(std::index_sequence<kSlots...> /*slots*/) {
  return std::array<Body, sizeof...(kSlots)>{stand_in<kSlots>...};
}

// Null if all are taken.
Body stand_in_for(Body body) {
  static constexpr auto kStandIns = make_stand_ins(std::make_index_sequence<1 << kTaskBits>());
  const size_t first = hash_slot(reinterpret_cast<uint64_t>(body), kTaskBits);
  for (size_t probe = 0; probe < kStandIns.size(); ++probe) {
    const size_t slot = (first + probe) % kStandIns.size();
    Body held = task_bodies[slot].load(std::memory_order_relaxed);
    if (held == nullptr && task_bodies[slot].compare_exchange_strong(held, body)) held = body;
    if (held == body) return kStandIns[slot];
  }
  return nullptr;
}

template <class... Words>
void call_task(Body body, Words... rest) {
  TeamThread& thread = *TeamThread::existing();
  const gomp::Call& call = thread.gomp_call;
  const Body traced = stand_in_for(body);
  if (traced == nullptr) {
    thread.log.recorder.count(LossKind::kTasksUnseen);
    if (const Team::Start* start = thread.start()) start->team->has_unseen_tasks = true;
  }
  // A taskloop waits for its tasks inside this call, unless its sixth argument has this flag.
  constexpr Word kNoGroup = 1 << 11;
  const bool waits =
      call.shape == gomp::Shape::kTaskLoop && (std::array{rest...}[4] & kNoGroup) == 0;
  if (waits) thread.begin_wait({call.code, true}, Wait::kTasks);
  reinterpret_cast<void (*)(Body, Words...)>(call.next)(traced != nullptr ? traced : body, rest...);
  if (TeamThread* same = waits ? TeamThread::existing() : nullptr) same->end_wait();
  // A tail call would write every word back, and the last ones may be the caller's variables.
  asm volatile("" ::: "memory");
}

}  // namespace

const void* current_body() {
  const TeamThread* thread = TeamThread::existing();
  return thread != nullptr ? thread->body() : nullptr;
}

void* wrap_gomp(const gomp::Call& call) {
  TeamThread* thread = TeamThread::current();
  if (thread == nullptr) return call.next;
  if (call.runtime->has_ompt) {
    if (call.shape < gomp::Shape::kTaskLoop) thread->gomp_body = call.code;
    return call.next;
  }
  // Word by word, as the shim has just stored them: a wider load would have to wait.
  gomp::Call& kept = thread->gomp_call;
  kept.shape = call.shape;
  kept.next = call.next;
  kept.runtime = call.runtime;
  kept.code = call.code;
  kept.is_tail_call = call.is_tail_call;
  switch (call.shape) {
    case gomp::Shape::kRegion:
    case gomp::Shape::kReducingRegion:
      return reinterpret_cast<void*>(&call_region<Word, Word, Word, Word, Word>);
    case gomp::Shape::kTaskLoop:
    case gomp::Shape::kTask:
      return reinterpret_cast<void*>(
          &call_task<Word, Word, Word, Word, Word, Word, Word, Word, Word, Word>);
    case gomp::Shape::kBarrier:
    case gomp::Shape::kSideBarrier:
    case gomp::Shape::kTaskWait:
      return reinterpret_cast<void*>(&call_wait);
    case gomp::Shape::kOrdered:
      return lock_wrapper(std::make_index_sequence<24>());
    default:
      return lock_wrapper(std::make_index_sequence<1>());
  }
}

}  // namespace hpcprof::openmp
