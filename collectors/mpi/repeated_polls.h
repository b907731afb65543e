// The shortest way through a wrapper, for an untimed poll that comes from the same place as the one
// before it. Its site is known, and if it is empty it is only counted. A program may wait for
// memory between two polls, and then each instruction here takes the place of one that overlaps
// that wait.
//
// The handler has a type `Repeat`, which is made from the arguments and keeps what the poll needs
// afterwards. It has the poll's `flag` and `status`, a function `end` that records what the poll
// found, and a function `serves` that says whether it can take those arguments.
#pragma once

#include "collectors/mpi/call.h"

namespace hpcprof::mpi {

template <class Handler>
struct Repeated : Handler {
  static constexpr bool kIsRepeated = true;
};

// For one wrapper, which has a `kNumber` and a `function` of its own.
template <class Wrapper, class Repeat>
class Repeater {
 public:
  // After an untimed poll. While kernels are replayed, each call has to pass their gate.
  [[gnu::noinline]] static void expect(Call& call, arch::CallFrame frame) {
    SpinSlot& spin = call.log.spin;
    spin.stop_repeats();
    spin.repeat_origin = call.thread.sites.origin(Wrapper::function(), frame);
    if (spin.repeat_origin == nullptr || world.guards_replay) return;
    spin.repeat_key = key_of(spin, frame);
    call.thread.repeated_poll = WrapperFrame::of(frame);
    spin.allow_repeats(frame.record());
  }

  // A call from within a poll has a deeper frame, and one from another fiber has another stack.
  [[gnu::always_inline]] static bool is_repeat(const ThreadLog* log, arch::CallFrame frame) {
    if (log == nullptr || !log->spin.may_repeat(frame.record())) [[unlikely]] {
      return false;
    }
    return __builtin_expect(key_of(log->spin, frame) == log->spin.repeat_key, true);
  }

  [[gnu::always_inline]] static int run(ThreadLog& log, auto next, auto... arguments) {
    const Repeat poll(arguments...);
    log.spin.set_open_site(log.spin.latest().site);
    const int code = next(poll.status.in_place_of(arguments)...);
    log.spin.set_open_site(0);
    const arch::CallFrame frame = arch::CallFrame::here();
    if (code != MPI_SUCCESS || *poll.flag != 0 || !log.spin.may_repeat(frame.record()))
        [[unlikely]] {
      return end(log, frame, poll, code);
    }
    log.spin.count_again();
    return MPI_SUCCESS;
  }

 private:
  // One line can call several functions through a pointer, and a binding calls for many lines. A
  // poll that was left by a throw is still open, and so has no repeat.
  static uint64_t key_of(const SpinSlot& spin, arch::CallFrame frame) {
    return frame.record()->return_address + *spin.repeat_origin + spin.open_site() +
           (uint64_t{Wrapper::kNumber} << 50);
  }

  [[gnu::noinline]] static int end(ThreadLog& log, arch::CallFrame frame, const Repeat& poll,
                                   int code) {
    const uint64_t end_ticks = log.now();
    MpiThread& thread = *log.state<MpiThread>(Source::kMpi);
    Call call(log, thread, thread.sites.find(log, Wrapper::function(), frame), frame, true);
    thread.polls.push(0, end_ticks, call.site, code == MPI_SUCCESS && *poll.flag == 0, frame);
    return poll.end(call, code);
  }
};

}  // namespace hpcprof::mpi
