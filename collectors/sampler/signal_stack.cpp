#include "collectors/sampler/signal_stack.h"

#include <sys/mman.h>

namespace hpcprof::sampler {
namespace {

constexpr size_t kGuardBytes = 4 << 10, kWorkBytes = 96 << 10;
// A handler of the program's that asks for SA_ONSTACK, and has set no stack, lands here too.
constexpr size_t kAlternateBytes = 256 << 10;
constexpr size_t kTotalBytes = kGuardBytes + kWorkBytes + kAlternateBytes;
constexpr stack_t kNoStack{nullptr, SS_DISABLE, 0};

}  // namespace

SignalStack::SignalStack(const HiddenFunctions& hidden) : hidden_(hidden) {
  void* memory = mmap(nullptr, kTotalBytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (memory == MAP_FAILED) return;
  memory_ = static_cast<char*>(memory);
  mprotect(memory_, kGuardBytes, PROT_NONE);
}

SignalStack::~SignalStack() {
  if (exists()) munmap(memory_, kTotalBytes);
}

void* SignalStack::work_top() const { return memory_ + kGuardBytes + kWorkBytes; }

stack_t SignalStack::current() const {
  stack_t stack = kNoStack;
  hidden_.sigaltstack(nullptr, &stack);
  return stack;
}

void SignalStack::install() {
  const stack_t ours{work_top(), 0, kAlternateBytes};
  if ((current().ss_flags & SS_DISABLE) != 0) hidden_.sigaltstack(&ours, nullptr);
}

void SignalStack::uninstall() {
  // If the thread is running on it, the memory has to stay.
  if (current().ss_sp == work_top() && hidden_.sigaltstack(&kNoStack, nullptr) != 0) {
    memory_ = nullptr;
  }
}

int SignalStack::program_sigaltstack(const stack_t* wanted, stack_t* previous) {
  if (hidden_.sigaltstack(wanted, previous) != 0) return -1;
  if (previous != nullptr && previous->ss_sp == work_top()) *previous = kNoStack;
  if (wanted != nullptr) install();
  return 0;
}

}  // namespace hpcprof::sampler
