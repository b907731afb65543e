#include "common/base/heap.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdint>

#include "common/base/arch/system_call.h"
#include "common/base/large_table.h"
#include "common/base/system.h"

namespace hpcprof::heap {
namespace {

// Small blocks come in classes, from slabs that are never given back. Large ones are mappings.
constexpr size_t kAlignment = 16, kLargestStep = 256, kLargestClass = 32 << 10;
constexpr size_t kSlabBytes = 4 * kLargestClass;

struct alignas(kAlignment) Block {
  size_t bytes;  // With this header.
  std::atomic<Block*> next_free;
};

constexpr size_t class_bytes(size_t bytes) {
  return bytes <= kLargestStep ? (bytes + kAlignment - 1) & -kAlignment : std::bit_ceil(bytes);
}

// The top 16 bits of the head count its changes, so that a pop which slept cannot succeed wrongly.
class FreeList {
 public:
  void push(Block* block) {
    uint64_t head = head_;
    do {
      block->next_free = block_in(head);
    } while (!head_.compare_exchange_weak(head, successor(head, block)));
  }

  Block* pop() {
    uint64_t head = head_;
    while (block_in(head) != nullptr &&
           !head_.compare_exchange_weak(head, successor(head, block_in(head)->next_free))) {
    }
    return block_in(head);
  }

 private:
  static Block* block_in(uint64_t head) { return reinterpret_cast<Block*>(head << 16 >> 16); }
  static uint64_t successor(uint64_t head, Block* top) {
    return ((head >> 48) + 1) << 48 | reinterpret_cast<uint64_t>(top);
  }

  std::atomic<uint64_t> head_ = 0;
};

std::array<FreeList, kLargestStep / kAlignment + std::bit_width(kLargestClass)> free_lists;

FreeList& list_for(size_t bytes) {
  return free_lists[bytes <= kLargestStep ? bytes / kAlignment
                                          : kLargestStep / kAlignment + std::countr_zero(bytes)];
}

HPCPROF_LARGE_TABLE alignas(kAlignment) char reserve[8 << 20];
std::atomic<size_t> reserve_used;

// Not from the start, because sanitizers need to see our mappings.
std::atomic<bool> bypasses_libc;

void* map_fresh(size_t bytes) {
  if (bypasses_libc) {
    const int64_t at = arch::map_pages(0, bytes, PROT_READ | PROT_WRITE);
    return at < 0 ? MAP_FAILED : reinterpret_cast<void*>(at);
  }
  const ErrnoKeeper keep;
  return mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

char* map(size_t bytes) {
  void* memory = map_fresh(bytes);
  if (memory != MAP_FAILED) return static_cast<char*>(memory);
  const size_t at = reserve_used.fetch_add(bytes);
  return at + bytes <= sizeof reserve ? reserve + at : nullptr;
}

// All classes are cut from one slab, in order, so a process touches only the pages that it fills.
struct Slab {
  std::atomic<size_t> used;
  alignas(kAlignment) char bytes[kSlabBytes - kAlignment];
};

// preload/layout.ld puts it right behind the small variables.
[[gnu::section(".bss.heap")]] constinit Slab first_slab{};
std::atomic<Slab*> current_slab = &first_slab;

Block* cut(size_t bytes) {
  Slab* slab = current_slab;
  const size_t at = slab->used.fetch_add(bytes);
  if (at + bytes <= sizeof slab->bytes) return reinterpret_cast<Block*>(slab->bytes + at);
  auto* const fresh = reinterpret_cast<Slab*>(map(sizeof(Slab)));
  if (fresh == nullptr) return nullptr;
  fresh->used = bytes;
  current_slab.compare_exchange_strong(slab, fresh);  // The loser's slab holds only this block.
  return reinterpret_cast<Block*>(fresh->bytes);
}

}  // namespace

void* allocate(size_t size) {
  size_t bytes = (size + sizeof(Block) + kAlignment - 1) & -kAlignment;
  Block* block = nullptr;
  if (bytes > kLargestClass) {
    block = reinterpret_cast<Block*>(map(bytes));
  } else {
    bytes = class_bytes(bytes);
    block = list_for(bytes).pop();
    if (block == nullptr) block = cut(bytes);
  }
  if (block == nullptr) return nullptr;
  block->bytes = bytes;
  return block + 1;
}

// Inside a larger block, behind a header of no size that points at that block.
void* allocate_aligned(size_t size, size_t alignment) {
  auto* outer = static_cast<Block*>(allocate(size + alignment + sizeof(Block)));
  if (outer == nullptr) return nullptr;
  auto* memory = reinterpret_cast<Block*>((reinterpret_cast<uint64_t>(outer + 1) + alignment - 1) &
                                          -alignment);
  memory[-1].bytes = 0;
  memory[-1].next_free = outer;
  return memory;
}

void release(void* memory) {
  if (memory == nullptr) return;
  Block* block = static_cast<Block*>(memory) - 1;
  if (block->bytes == 0) return release(block->next_free);
  if (block->bytes <= kLargestClass) return list_for(block->bytes).push(block);
  if (memory >= reserve && memory < std::end(reserve)) return;
  if (bypasses_libc) return arch::unmap_pages(reinterpret_cast<uint64_t>(block), block->bytes);
  munmap(block, block->bytes);
}

void bypass_libc() { bypasses_libc = true; }

size_t capacity_of(const void* memory) {
  return (static_cast<const Block*>(memory) - 1)->bytes - sizeof(Block);
}

bool is_exhausted() { return reserve_used != 0; }

}  // namespace hpcprof::heap
