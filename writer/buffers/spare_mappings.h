// Memory of one size for each thread. That of ended threads is used again, since mapping, touching
// and unmapping it costs more than all the rest of a short thread's recording. It takes no lock.
#pragma once

#include <sys/mman.h>

#include <array>
#include <atomic>

namespace hpcprof {

template <size_t kBytes, size_t kGuardBytes = 0>
class SpareMappings {
 public:
  // Null if the kernel refuses. Only the pages in use cost memory, and they may hold anything.
  void* take() {
    for (std::atomic<void*>& spare : spares_) {
      if (void* const memory = spare != nullptr ? spare.exchange(nullptr) : nullptr) return memory;
    }
    // MAP_STACK keeps out transparent huge pages.
    void* const memory = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (memory == MAP_FAILED) return nullptr;
    if (kGuardBytes != 0) mprotect(memory, kGuardBytes, PROT_NONE);
    return memory;
  }

  void give_back(void* memory) {
    for (std::atomic<void*>& spare : spares_) {
      void* none = nullptr;
      if (spare == nullptr && spare.compare_exchange_strong(none, memory)) return;
    }
    munmap(memory, kBytes);
  }

 private:
  std::array<std::atomic<void*>, 64> spares_{};
};

}  // namespace hpcprof
