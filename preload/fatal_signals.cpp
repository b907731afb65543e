#include "preload/fatal_signals.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <optional>

#include "collectors/cpu/sampler/signal_mask.h"
#include "collectors/cpu/sampler/tick_signal.h"
#include "common/base/arch/cpu.h"
#include "common/base/arch/system_call.h"
#include "common/base/large_table.h"
#include "common/stacks/code_reader.h"
#include "common/stacks/memory.h"
#include "common/stacks/python/frames.h"
#include "common/stacks/walk.h"
#include "preload/life.h"
#include "preload/malloc_lock.h"
#include "preload/signal_actions.h"

namespace hpcprof::fatal_signals {
namespace {

// A signal, as one thread took it.
struct Taken {
  int number;
  bool is_crash;
  const ucontext_t* context;
  uint64_t counter, stack_pointer;  // From the context, which is gone when its handler is.
  bool is_at_no_code = false;       // The counter itself is the address that faulted.
};

// The last crashes that went to handlers of the program's: a fault, then an abort, which may come
// from the fault's handler. Runtimes also use SIGSEGV and go on, so each counts only while its
// handler is on the stack.
[[gnu::tls_model("initial-exec")]] constinit thread_local std::array<Taken, 2> handled_crashes{};

std::atomic<pid_t> dying_thread;

// The thread's own stack may be used up. One thread at a time holds this.
struct Workspace {
  std::array<stacks::CodeAddress, stacks::python::kDeepestMix> frames;
  std::array<uint64_t, stacks::python::kDeepestMix> stack_pointers;
  alignas(16) std::array<char, 96 << 10> stack;
};
HPCPROF_LARGE_TABLE Workspace workspace;
std::atomic<bool> workspace_is_held;

bool is_fault(int number) {
  constexpr std::array kFaults = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGABRT};
  return std::ranges::count(kFaults, number) != 0;
}

bool is_crash(int number, const siginfo_t& info) {
  return is_fault(number) && (info.si_code > 0 || info.si_pid == getpid());
}

Taken taken_at(int number, const siginfo_t& info, const ucontext_t& context) {
  const arch::Registers registers = arch::registers_of(context);
  const uint64_t counter = registers[arch::kProgramCounter];
  const bool is_at_no_code =
      number == SIGSEGV && info.si_code > 0 && reinterpret_cast<uint64_t>(info.si_addr) == counter;
  return {number,  is_crash(number, info),         &context,
          counter, registers[arch::kStackPointer], is_at_no_code};
}

stacks::AddressRange known_stack() {
  return current_log != nullptr ? current_log->stack : stacks::AddressRange{};
}

stacks::Walk walk_from(const arch::Registers& registers) {
  return stacks::walk_stack(registers, known_stack(), sampler::signal_return_address(),
                            workspace.frames, workspace.stack_pointers);
}

// After a call through a null or wild pointer, the return address is where the call left it.
std::optional<stacks::Walk> walk_from_wild_call(const Taken& crash) {
  arch::Registers caller = arch::registers_of(*crash.context);
  uint64_t& counter = caller[arch::kProgramCounter];
  if constexpr (arch::kReturnAddress == arch::kProgramCounter) {  // The call has pushed it.
    stacks::Memory(known_stack(), crash.stack_pointer).read(crash.stack_pointer, counter);
    caller[arch::kStackPointer] += sizeof counter;
  } else {
    counter = caller[arch::kReturnAddress];
  }
  if (!stacks::CodeReader().follows_call(counter)) return std::nullopt;
  workspace.frames[0] = stacks::code_address(0, crash.counter);
  workspace.stack_pointers[0] = crash.stack_pointer;
  stacks::Walk walk = stacks::walk_stack(caller, known_stack(), sampler::signal_return_address(),
                                         std::span(workspace.frames).subspan(1),
                                         std::span(workspace.stack_pointers).subspan(1), false);
  ++walk.depth;
  return walk;
}

// How many frames lie above the one that `crash` interrupted, if the walk has met it.
std::optional<size_t> depth_of(const Taken& crash, stacks::Walk walk) {
  if (!crash.is_crash) return std::nullopt;
  const auto mapping = stacks::find_mapping(crash.counter);
  const stacks::CodeAddress code =
      mapping ? mapping->name(crash.counter) : stacks::code_address(0, crash.counter);
  for (size_t i = 0; i < walk.depth; ++i) {
    // A walk that does not know the signal's frame takes the counter for a return address.
    const bool is_there = workspace.frames[i] == code || workspace.frames[i] + 1 == code;
    if (is_there && workspace.stack_pointers[i] == crash.stack_pointer) return i;
  }
  return std::nullopt;
}

struct Ending {
  arch::Registers registers;  // Of the thread, now.
  Taken signal;               // Its number is 0 for an exit.
};

void note_on_work_stack(void* argument) {
  const Ending& ending = *static_cast<Ending*>(argument);
  Taken signal = ending.signal;
  stacks::Walk walk = walk_from(ending.registers);
  for (const Taken& crash : handled_crashes) {
    const auto depth = depth_of(crash, walk);
    if (!depth) continue;
    signal = crash;
    if (*depth > 0) walk = walk_from(arch::registers_of(*crash.context));
    break;
  }
  if (signal.is_at_no_code) walk = walk_from_wild_call(signal).value_or(walk);
  Recorder* const recorder = life::recorder();
  if (signal.number == 0 || recorder == nullptr) return;
  walk = stacks::python::mix(walk, workspace.frames, workspace.stack_pointers, known_stack(),
                             stacks::python::Moment::kTick);
  recorder->note_fatal_signal(
      {signal.number, signal.is_crash, current_log != nullptr ? current_log->number : 0},
      std::span(workspace.frames).first(walk.depth), walk.end == stacks::Walk::End::kComplete);
}

void note(Ending& ending) {
  const ErrnoKeeper keep;
  const SignalsBlocked no_handler_on_the_work_stack;
  if (workspace_is_held.exchange(true)) return;
  arch::call_on_stack(&ending, note_on_work_stack, workspace.stack.end());
  workspace_is_held = false;
}

[[noreturn]] void wait_for_the_end() {
  const SignalsBlocked nothing_else_runs;
  for (;;) futex_wait(std::atomic<uint32_t>(0), 0, kSecond);
}

// It stays pending until this handler returns.
void send_again(int number, const siginfo_t& info, ucontext_t& context) {
  struct sigaction standard {};
  life::host().hidden.sigaction(number, &standard, nullptr);
  sigdelset(&context.uc_sigmask, number);  // It is in there after sigsuspend.
  if (arch::system_call(SYS_rt_tgsigqueueinfo, getpid(), arch::thread_id(), number,
                        reinterpret_cast<uint64_t>(&info)) != 0) {
    arch::system_call(SYS_tgkill, getpid(), arch::thread_id(), number);
  }
}

}  // namespace

void end_process(int number, siginfo_t* info, void* context) {
  // A handler that was set past libc has taken us for the one before it, and passes the signal on.
  if (dying_thread == 0 && !is_fault(number) && !signal_actions::ends_process(number)) return;
  auto& interrupted = *static_cast<ucontext_t*>(context);
  const bool was_sent = is_fault(number) && info->si_code <= 0;
  if (was_sent && sampler::defer_if_blocked(*info, interrupted)) return;
  if (life::is_own_process()) {
    pid_t first = 0;
    if (dying_thread.compare_exchange_strong(first, arch::thread_id())) {
      malloc_lock::release_if_interrupted();  // The disk thread may not have been started yet.
      Ending ending{arch::registers_of(interrupted), taken_at(number, *info, interrupted)};
      note(ending);
      life::dying();
    }
    yield_to_dying_thread();
  }
  send_again(number, *info, interrupted);
}

void handler_begins(int number, const siginfo_t* info, const ucontext_t* context) {
  if (info == nullptr || context == nullptr) return;
  if (number == SIGABRT) handled_crashes[1] = {};
  if (!is_crash(number, *info)) return;
  handled_crashes[number == SIGABRT ? 1 : 0] = taken_at(number, *info, *context);
}

void abort_handler_has_returned() {
  if (!handled_crashes[1].is_crash || !life::is_own_process()) return;
  note_handled_crash();
  life::may_be_dying();
}

void note_handled_crash() {
  if (!handled_crashes[0].is_crash && !handled_crashes[1].is_crash) return;
  Ending ending{};
  arch::read_own_registers(ending.registers);
  note(ending);
}

void yield_to_dying_thread() {
  const pid_t dying = dying_thread;
  if (dying != 0 && dying != arch::thread_id()) wait_for_the_end();
}

// It does not wait for ever, since a thread in sigwait may take the signal instead.
void signal_was_sent(pid_t target, int number) {
  const ErrnoKeeper keep;
  sigset_t blocked;
  if ((target != getpid() && target != 0 && target != -getpgrp()) || !life::is_own_process() ||
      !signal_actions::ends_process(number) ||
      life::host().hidden.pthread_sigmask(SIG_BLOCK, nullptr, &blocked) != 0 ||
      sigismember(&blocked, number) != 0) {
    return;
  }
  for (int naps = 0; naps < 1000; ++naps) {
    yield_to_dying_thread();
    futex_wait(std::atomic<uint32_t>(0), 0, kMillisecond);
  }
}

void after_fork_in_child() {
  dying_thread = 0;
  workspace_is_held = false;
  handled_crashes = {};
}

}  // namespace hpcprof::fatal_signals
