#include "collectors/mpi/path_sampler.h"

#include <sys/sysinfo.h>

#include "collectors/mpi/loader.h"
#include "common/base/hash.h"
#include "common/base/system.h"
#include "common/options/node_type.h"
#include "common/stacks/python/frames.h"

namespace hpcprof::mpi {
namespace {

// The budget: this much, and one part in kTimePerWalkTime of the thread's time. Where
// ranks share cores, that is the time that the rank has a core.
constexpr uint64_t kAllowanceNs = 2 * kMillisecond, kTimePerWalkTime = 1600;

// Past this, the allowance shrinks faster than ranks are added, so that dozens on one core get
// about one between them.
constexpr double kSlowdownWithAllowance = 6;

// A longer walk was preempted, or paid for first touching an unwind table.
constexpr uint64_t kDearestWalkNs = 50 * kMicrosecond;

// The recorder learns of shared cores only after a while, and the launcher may tell at once.
double crowding() {
  static const double ranks_a_core = static_cast<double>(local_ranks()) / std::max(get_nprocs(), 1);
  return ranks_a_core;
}

}  // namespace

stacks::Walk PathSampler::walk_aside(const ThreadLog& log, arch::CallFrame frame, bool is_native) {
  stacks::Walk walk{};
  auto work = [&] {
    arch::Registers registers{};
    registers[arch::kProgramCounter] = arch::plain_address(frame.record()->return_address);
    registers[arch::kFramePointer] = frame.record()->caller_frame_pointer;
    registers[arch::kStackPointer] = frame.caller_stack_pointer();
    walk = stacks::walk_stack(registers, log.stack, 0, frames_, stack_pointers_, false);
    if (is_native) return;
    walk = stacks::python::mix(walk, frames_, stack_pointers_, log.stack,
                               stacks::python::Moment::kCall);
    if (TeamHook* hook = current_team_hook()) walk = hook(log, walk, 0, frames_, stack_pointers_);
  };
  const SignalsBlocked no_handler_on_our_stack;
  arch::call_on_stack(
      &work, [](void* held) { (*static_cast<decltype(work)*>(held))(); },
      work_stack_.data() + work_stack_.size());
  return walk;
}

bool PathSampler::may_be_under_wrapper(const ThreadLog& log, arch::CallFrame frame,
                                       const arch::FrameRecord* outer) {
  const uint64_t key = hash_combine(
      hash_combine(reinterpret_cast<uint64_t>(frame.record()), frame.record()->return_address),
      reinterpret_cast<uint64_t>(outer));
  uint64_t& known = nested_calls_[key % nested_calls_.size()];
  if (known == key) return true;
  const ErrnoKeeper keep;
  const auto wrappers = stacks::find_mapping(reinterpret_cast<uint64_t>(&crowding));
  const size_t depth = wrappers ? walk_aside(log, frame, true).depth : 0;
  for (size_t i = 0; i < depth; ++i) {
    if (stack_pointers_[i] > reinterpret_cast<uint64_t>(outer)) return false;
    if (stacks::module_of(frames_[i]) == wrappers->module->id) break;
  }
  known = key;
  return true;
}

void PathSampler::walk(ThreadLog& log, const CallEntry& call, arch::CallFrame frame,
                       uint32_t weight) {
  if (!log.recorder.is_window_open()) {
    until_draw_ = threshold_ticks_;
    return log.push(call);
  }
  const ErrnoKeeper keep;
  const stacks::Walk walk = walk_aside(log, frame, false);
  const uint64_t alike_ticks = weight > 1 ? (call.end_ticks - call.begin_ticks + 1) * weight : 0;
  const auto threshold = static_cast<uint32_t>(std::max<uint64_t>(threshold_ticks_, alike_ticks));
  log.push({call, threshold, walk.end == stacks::Walk::End::kComplete},
           std::span(frames_).first(walk.depth));
  has_walked_poll_ |= call.is_empty_poll;
  log.spin.time_next_poll();  // Or a spin would take the walk for work.

  const uint64_t ns = now_ns(), ticks = log.now();
  const double rate = rate_.at(ticks, ns);
  const double slowdown = std::max<double>(log.recorder.slowdown(), crowding());
  const auto passed_ns = static_cast<double>(ns - std::exchange(last_walk_ns_, ns));
  debt_ns_ -= std::min(debt_ns_, static_cast<uint64_t>(passed_ns / slowdown) / kTimePerWalkTime);
  debt_ns_ += static_cast<uint64_t>(
      std::min<double>(static_cast<double>(ticks - call.end_ticks) / rate, kDearestWalkNs));
  const double excess = std::max(1.0, slowdown / kSlowdownWithAllowance);
  const double allowance_ns = kAllowanceNs / (excess * excess);
  const double over_ns = std::max(0.0, static_cast<double>(debt_ns_) - allowance_ns);
  threshold_ticks_ = static_cast<uint32_t>(std::min<double>(over_ns * slowdown * rate, UINT32_MAX));
  until_draw_ = threshold_ticks_ - -until_draw_ % (int64_t{threshold_ticks_} + 1);
}

}  // namespace hpcprof::mpi
