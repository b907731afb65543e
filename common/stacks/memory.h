// Reads of this process's memory that cannot fault, whatever the address.
#pragma once

#include <cstdint>
#include <cstring>

#include "common/stacks/modules.h"

namespace hpcprof::stacks {

// For a new thread. It spares current_stack a call that would give the thread a malloc arena.
void set_own_stack_size(size_t bytes);

// The calling thread's stack. Not safe in a signal handler.
AddressRange current_stack();

// Lasts for one walk.
class Memory {
 public:
  // The part of `stack` above the stack pointer is mapped, if the thread is running on it at all.
  // With a `page` to copy into, the kernel is asked less often for data that lies together.
  using Page = std::array<uint64_t, 512>;
  Memory(AddressRange stack, uint64_t stack_pointer, Page* page = nullptr);

  // For addresses that are known to be good, or null. It reads them directly, and so can fault.
  static Memory trusting() { return {{0, UINT64_MAX}, 4096}; }

  bool read(uint64_t address, uint64_t& word) {
    if (!live_stack_.holds(address, sizeof word)) return read_through_kernel(address, word);
    std::memcpy(&word, reinterpret_cast<const void*>(address), sizeof word);
    return true;
  }

 private:
  bool read_through_kernel(uint64_t address, uint64_t& word);

  AddressRange live_stack_;
  uint64_t line_address_ = 0;
  Page* page_;
  std::array<uint64_t, 64> line_;  // The latest copy, unless there is a page for it.
};

}  // namespace hpcprof::stacks
