#include "common/stacks/memory.h"

#include <pthread.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>

#include "common/base/arch/cpu.h"
#include "common/base/arch/system_call.h"

namespace hpcprof::stacks {
namespace {

// pthread_getattr_np would read /proc/self/maps for the first thread, and under
// `ulimit -s unlimited` would take in the future heap.
AddressRange first_stack() {
  rlimit limit{};
  getrlimit(RLIMIT_STACK, &limit);
  const uint64_t top = getauxval(AT_RANDOM);  // The kernel puts these bytes above the first frame.
  return {top - std::min<uint64_t>(limit.rlim_cur, uint64_t{1} << 36), top};
}

[[gnu::tls_model("initial-exec")]] constinit thread_local size_t own_stack_bytes = 0;

}  // namespace

void set_own_stack_size(size_t bytes) { own_stack_bytes = bytes; }

AddressRange current_stack() {
  if (own_stack_bytes != 0) {  // glibc keeps a thread's descriptor in its stack's top page.
    const auto top = static_cast<uint64_t>(pthread_self());
    return {top - own_stack_bytes + 4096, top};
  }
  static const AddressRange first = first_stack();  // A limit raised later reserves nothing.
  if (first.holds(reinterpret_cast<uint64_t>(__builtin_frame_address(0)))) return first;
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return {};
  void* low = nullptr;
  size_t size = 0;
  pthread_attr_getstack(&attributes, &low, &size);
  pthread_attr_destroy(&attributes);
  return {reinterpret_cast<uint64_t>(low), reinterpret_cast<uint64_t>(low) + size};
}

Memory::Memory(AddressRange stack, uint64_t stack_pointer, Page* page) : page_(page) {
  // The red zone may lie in a page that was never touched, or in the guard.
  const uint64_t page_start = stack_pointer & ~uint64_t{4095};
  if (stack.holds(stack_pointer)) {
    live_stack_ = {std::max(stack_pointer - arch::kRedZone, page_start), stack.high};
  }
}

bool Memory::read_through_kernel(uint64_t address, uint64_t& word) {
  const std::span<uint64_t> line = page_ != nullptr ? *page_ : std::span<uint64_t>(line_);
  const uint64_t start = address & -line.size_bytes();
  if (address % sizeof word != 0 || start == 0) return false;
  if (start != line_address_) {
    const iovec to{line.data(), line.size_bytes()};
    const iovec from{reinterpret_cast<void*>(start), line.size_bytes()};
    line_address_ = 0;
    if (process_vm_readv(arch::thread_id(), &to, 1, &from, 1, 0) != std::ssize(line) * 8)
      return false;
    line_address_ = start;
  }
  word = line[(address - start) / sizeof word];
  return true;
}

}  // namespace hpcprof::stacks
