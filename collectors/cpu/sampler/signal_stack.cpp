#include "collectors/cpu/sampler/signal_stack.h"

#include <sys/auxv.h>

#include <algorithm>

#include "writer/buffers/spare_mappings.h"

namespace hpcprof::sampler {
namespace {

constexpr size_t kGuardBytes = 64 << 10;  // The largest page.
constexpr size_t kWorkBytes = 96 << 10;
// A handler of the program's that asks for SA_ONSTACK, and has set no stack, lands here too.
constexpr size_t kAlternateBytes = 256 << 10;
constexpr size_t kTotalBytes = kGuardBytes + kWorkBytes + kAlternateBytes;

constinit SpareMappings<kTotalBytes, kGuardBytes> spare_stacks;

}  // namespace

SignalStack::SignalStack(const HiddenFunctions& hidden)
    : hidden_(hidden), memory_(static_cast<char*>(spare_stacks.take())) {}

SignalStack::~SignalStack() {
  if (exists()) spare_stacks.give_back(memory_);
}

void* SignalStack::work_top() const { return memory_ + kGuardBytes + kWorkBytes; }

stack_t SignalStack::current() const {
  stack_t stack{};
  hidden_.sigaltstack(nullptr, &stack);
  return stack;
}

void SignalStack::install() {
  // Room for the program's handler and, on top of it, the kernel's frame for a tick.
  constexpr int kSignalFrameBytes = 51;  // AT_MINSIGSTKSZ, which older headers lack.
  const size_t enough = std::max<size_t>(16 << 10, 3 * getauxval(kSignalFrameBytes));
  const stack_t theirs = current();
  if (theirs.ss_sp == work_top() ||
      ((theirs.ss_flags & SS_DISABLE) == 0 && theirs.ss_size >= enough))
    return;
  const stack_t ours{work_top(), 0, kAlternateBytes};
  if (hidden_.sigaltstack(&ours, nullptr) == 0) replaced_ = theirs;
}

void SignalStack::uninstall() {
  // If the thread is running on it, the memory has to stay.
  if (current().ss_sp == work_top() && hidden_.sigaltstack(&replaced_, nullptr) != 0) {
    memory_ = nullptr;
  }
}

int SignalStack::program_sigaltstack(const stack_t* wanted, stack_t* previous) {
  const SignalsBlocked no_tick_meanwhile;
  if (hidden_.sigaltstack(wanted, previous) != 0) return -1;
  if (previous != nullptr && previous->ss_sp == work_top()) {
    const int running_on_it = replaced_.ss_sp != nullptr ? previous->ss_flags & SS_ONSTACK : 0;
    *previous = replaced_;
    previous->ss_flags |= running_on_it;
  }
  if (wanted != nullptr) install();
  return 0;
}

}  // namespace hpcprof::sampler
