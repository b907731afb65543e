#include "writer/buffers/thread_log.h"

#include <sys/prctl.h>
#include <unistd.h>

#include "common/base/arch/system_call.h"
#include "common/base/system.h"
#include "common/base/text.h"
#include "common/stacks/memory.h"
#include "writer/buffers/spare_mappings.h"
#include "writer/recorder.h"
#include "writer/resources.h"

namespace hpcprof {
namespace {

constinit SpareMappings<sizeof(ThreadLog)> spare_logs;

}  // namespace

[[gnu::tls_model("initial-exec")]] constinit thread_local ThreadLog* current_log = nullptr;

ThreadLog::ThreadLog(Recorder& owner, TickSource ticks, uint32_t thread_number)
    : recorder(owner),
      number(thread_number),
      tid(arch::thread_id()),
      stack(stacks::current_stack()),
      first_clocks(ThreadClocks::read(tid)),
      ticks_(ticks) {}

ThreadLog::~ThreadLog() {
  for (const ThreadState* state : states_) delete state;
}

void* ThreadLog::operator new(size_t /*size*/) noexcept { return spare_logs.take(); }

void ThreadLog::operator delete(void* memory) { spare_logs.give_back(memory); }

bool ThreadLog::wait_for_room(size_t bytes) {
  spin.time_next_poll();
  if (calls.make_room(bytes)) {
    gave_up_ = false;
    if (calls.is_filling_up()) recorder.wake();
    return true;
  }
  calls.commit();
  const uint64_t begin_ticks = now();
  constexpr size_t kStallBytes = sizeof(StallEntry) + sizeof(uint64_t);  // With its header.
  gave_up_ =
      gave_up_ || !recorder.await_drain([&] { return calls.make_room(kStallBytes + bytes); });
  if (gave_up_) {
    recorder.count(LossKind::kCallsDropped);
    return false;
  }
  new (calls.append(StallEntry::kType.kind, sizeof(StallEntry))) StallEntry{begin_ticks, now()};
  return true;
}

void ThreadLog::push(const WalkedCallEntry& call, std::span<const stacks::CodeAddress> frames) {
  const size_t bytes = sizeof call + frames.size_bytes();
  if (!calls.has_room(bytes) && !wait_for_room(bytes)) return;
  auto* entry = new (calls.append(WalkedCallEntry::kType.kind, bytes)) WalkedCallEntry(call);
  std::copy(frames.begin(), frames.end(), reinterpret_cast<stacks::CodeAddress*>(entry + 1));
}

void ThreadLog::push_launch(const LaunchEntry& launch,
                            std::span<const stacks::CodeAddress> frames) {
  ranges.forget_ended();
  const size_t bytes = sizeof launch + ranges.size() * sizeof(uint64_t) + frames.size_bytes();
  if (!calls.has_room(bytes) && !wait_for_room(bytes)) return;
  auto* entry = new (calls.append(LaunchEntry::kType.kind, bytes)) LaunchEntry(launch);
  entry->range_count = static_cast<uint32_t>(ranges.size());
  auto* word = reinterpret_cast<uint64_t*>(entry + 1);
  for (const auto& range : ranges.started) *word++ = range->site;
  for (const auto& range : ranges.pushed) *word++ = range.site;
  std::copy(frames.begin(), frames.end(), word);
  calls.commit();
}

void ThreadLog::push_sample(const SampleEntry& sample,
                            std::span<const stacks::CodeAddress> frames) {
  spin.time_next_poll();
  last_sample_ticks.store(sample.ticks, std::memory_order_relaxed);
  const size_t bytes = sizeof sample + frames.size_bytes();
  const bool had_room = samples.has_room(bytes);
  if (had_room || samples.make_room(bytes)) {
    auto* entry = new (samples.append(SampleEntry::kType.kind, bytes)) SampleEntry(sample);
    std::copy(frames.begin(), frames.end(), reinterpret_cast<stacks::CodeAddress*>(entry + 1));
    samples.commit();
  } else {
    recorder.count(LossKind::kSamplesDropped);
  }
  if (!had_room && samples.is_filling_up()) recorder.wake();
}

void ThreadLog::watch_states() {
  if (counters != nullptr) counters->watch();
  for (ThreadState* state : states_) {
    if (state != nullptr) state->watch();
  }
}

void ThreadLog::unwatch_states() {
  if (counters != nullptr) counters->unwatch();
  for (ThreadState* state : states_) {
    if (state != nullptr) state->unwatch();
  }
}

std::string ThreadLog::name() const {
  if (has_ended()) return last_name_.data();
  return std::string(trim(read_small_file("/proc/self/task/" + std::to_string(tid) + "/comm")));
}

void ThreadLog::end() {
  last_clocks = ThreadClocks::read(tid);
  last_cpus = allowed_cpus(0);
  prctl(PR_GET_NAME, last_name_.data());
  ended_.store(true, std::memory_order_release);
}

}  // namespace hpcprof
