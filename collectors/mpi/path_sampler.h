// Chooses the calls of one thread whose stacks are walked, and walks them.
//
// A call that is longer than a threshold is always walked, and a shorter one with a chance in
// proportion to its length. The threshold is the time by which the walks are over their budget. So
// it is 0 while calls are few, and otherwise settles where the walks just use the budget up.
#pragma once

#include <array>
#include <utility>

#include "collectors/mpi/tick_rate.h"
#include "common/base/arch/cpu.h"
#include "common/stacks/walk.h"

namespace hpcprof::mpi {

class PathSampler {
 public:
  explicit PathSampler(const ThreadLog& log) : rate_(log) {}

  // Pushes a call, with its stack if it is drawn. `frame` is its wrapper's, and it stands for
  // `weight` calls like it. Draws lie a threshold apart in the time that all calls take together.
  [[gnu::always_inline]] void push(ThreadLog& log, const CallEntry& call, arch::CallFrame frame,
                                   uint32_t weight = 1) {
    until_draw_ -= static_cast<int64_t>((call.end_ticks - call.begin_ticks) * weight);
    if (until_draw_ <= 0) [[unlikely]] {
      return walk(log, CallEntry(call), frame, weight);
    }
    log.push(call);
  }

  // These two come before `push`. A site's first call is walked, so that a rare one has a path.
  void note_site(ThreadLog& log, uint32_t site) {
    if (site <= newest_site_) return;
    newest_site_ = site;
    draw_next();
    log.spin.time_next_poll();
  }
  // So is a poll that ends a wait which was long enough to have an empty poll drawn.
  void note_successful_poll() {
    if (std::exchange(has_walked_poll_, false)) draw_next();
  }

  // False if a walk from `frame` passes the place of `outer` and meets no wrapper.
  [[gnu::noinline]] bool may_be_under_wrapper(const ThreadLog& log, arch::CallFrame frame,
                                              const arch::FrameRecord* outer);

 private:
  static constexpr size_t kDeepest = 256;

  void draw_next() { until_draw_ = threshold_ticks_ = 0; }
  [[gnu::noinline]] void walk(ThreadLog& log, const CallEntry& call, arch::CallFrame frame,
                              uint32_t weight);

  // Fills `frames_`. The caller may be a fiber with a small stack, so this runs on `work_stack_`.
  stacks::Walk walk_aside(const ThreadLog& log, arch::CallFrame frame, bool is_native);

  int64_t until_draw_ = 0;
  uint32_t threshold_ticks_ = 0, newest_site_ = 0;
  bool has_walked_poll_ = false;
  const TickRate rate_;
  uint64_t debt_ns_ = 0, last_walk_ns_ = 0;
  std::array<uint64_t, 64> nested_calls_{};  // Hashes of those that need no second walk.
  std::array<stacks::CodeAddress, kDeepest> frames_;
  std::array<uint64_t, kDeepest> stack_pointers_;
  alignas(16) std::array<char, 96 << 10> work_stack_;
};

}  // namespace hpcprof::mpi
