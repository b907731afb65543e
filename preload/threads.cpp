#include "preload/threads.h"

#include <utility>

#include "collectors/cpu/sampler/signal_mask.h"
#include "common/stacks/memory.h"
#include "preload/life.h"
#include "preload/registry.h"

namespace hpcprof::threads {
namespace {

// Each log takes a few of the process's 65,530 memory mappings, which the program needs more.
constexpr int kMaxSampledThreads = 4096;

pthread_key_t end_key;
std::atomic<int> live_threads;  // Of those that we saw start.

struct NewThread {
  ThreadStart start;
  size_t stack_bytes;
  sampler::InheritedMask mask;
  uint32_t creator;
  uint64_t created_ns;
};

size_t stack_bytes_in(const pthread_attr_t* attributes) {
  pthread_attr_t standard;
  pthread_attr_init(&standard);
  size_t bytes = 0;
  pthread_attr_getstacksize(attributes != nullptr ? attributes : &standard, &bytes);
  pthread_attr_destroy(&standard);
  return bytes;
}

struct ThisThread {
  bool is_counted, is_ending, has_ended;
  uint32_t creator;
  uint64_t created_ns;
};
[[gnu::tls_model("initial-exec")]] constinit thread_local ThisThread this_thread{};

// Asks for a second round of destructors, so that the program's own come before the end.
void on_thread_end(void* marker) {
  if (!std::exchange(this_thread.is_ending, true)) {
    pthread_setspecific(end_key, marker);
    return;
  }
  this_thread.has_ended = true;
  release();
  if (this_thread.is_counted && --live_threads == 0) life::last_thread_ends();
}

void count_this_thread() {
  this_thread.is_counted = true;
  pthread_setspecific(end_key, &this_thread);
}

[[gnu::noinline]] ThreadStart enter_thread(void* held) {
  const ErrnoKeeper keep;
  const std::unique_ptr<NewThread> thread(static_cast<NewThread*>(held));
  stacks::set_own_stack_size(thread->stack_bytes);
  sampler::let_ticks_through(thread->mask);
  count_this_thread();
  this_thread.creator = thread->creator;
  this_thread.created_ns = thread->created_ns;
  if (live_threads <= kMaxSampledThreads) {
    adopt();
  } else if (Recorder* recorder = life::recorder()) {
    recorder->count(LossKind::kThreadsWithoutTicks);
  }
  return thread->start;
}

// It ends in a tail call, and so leaves no frame of ours under the program's.
void* run_thread(void* held) {
  const ThreadStart start = enter_thread(held);
  return start.routine(start.argument);
}

// Returns the log that the calling thread had.
ThreadLog* leave_log() {
  ThreadLog* log = std::exchange(current_log, nullptr);
  if (log == nullptr) return nullptr;
  std::atomic_signal_fence(std::memory_order_seq_cst);  // No tick finds the log from here on.
  for (const Collector* collector : kCollectors) {
    if (collector->thread_ends != nullptr) collector->thread_ends(*log);
  }
  return log;
}

}  // namespace

void begin() {
  pthread_key_create(&end_key, on_thread_end);
  live_threads = 1;
  count_this_thread();
}

ThreadStart will_start(ThreadStart start, const pthread_attr_t* attributes) {
  if (live_threads == 0) return start;
  ++live_threads;
  return {run_thread, new NewThread{start, stack_bytes_in(attributes), sampler::mask_to_inherit(),
                                    current_log != nullptr ? current_log->number : 0, now_ns()}};
}

void did_not_start(ThreadStart wrapped) {
  if (wrapped.routine != run_thread) return;
  delete static_cast<NewThread*>(wrapped.argument);
  --live_threads;
}

ThreadLog* adopt() {
  Recorder* recorder = life::recorder();
  if (current_log != nullptr || recorder == nullptr || this_thread.has_ended) return current_log;
  pthread_setspecific(end_key, &this_thread);
  current_log = recorder->attach([](ThreadLog& log) {
    log.creator = this_thread.creator;
    log.created_ns = this_thread.created_ns;
    for (const Collector* collector : kCollectors) {
      if (collector->thread_begins != nullptr) collector->thread_begins(log);
    }
  });
  // The recording thread opens its counters, which must miss none of its work.
  if (current_log != nullptr && current_log->counters != nullptr) recorder->catch_up();
  return current_log;
}

void release() {
  if (ThreadLog* log = leave_log()) log->end();
}

void after_fork_in_child() {
  leave_log();
  live_threads = 1;
  this_thread.creator = 0;
  this_thread.created_ns = 0;
  count_this_thread();
}

bool is_alone() { return live_threads == 1 && this_thread.is_counted; }

}  // namespace hpcprof::threads
