#include "common/stacks/python/functions.h"

#include <algorithm>
#include <new>

#include "common/base/hash.h"
#include "common/base/large_table.h"

namespace hpcprof::stacks::python {
namespace {

constexpr int kFunctionBits = 16;
constexpr uint32_t kMaxFunctions = 50'000;
constexpr Function kOtherFunctions{"[other Python code]", "", 0};

// A function's id is its slot. Untouched pages of these cost nothing.
HPCPROF_LARGE_TABLE std::atomic<const Function*> function_slots[1 << kFunctionBits];
std::atomic<uint32_t> function_count;
HPCPROF_LARGE_TABLE alignas(Function) char function_arena[8 << 20];
std::atomic<size_t> function_arena_used;

const Function* keep_function(const Function& function) {
  const size_t bytes = sizeof function + function.name.size() + function.file.size();
  const size_t rounded = (bytes + alignof(Function) - 1) & -alignof(Function);
  if (function_count >= kMaxFunctions) return nullptr;
  const size_t at = function_arena_used.fetch_add(rounded);
  if (at + rounded > sizeof function_arena) return nullptr;
  ++function_count;
  char* name = function_arena + at + sizeof function;
  char* file = std::ranges::copy(function.name, name).out;
  std::ranges::copy(function.file, file);
  return new (function_arena + at)
      Function{{name, function.name.size()}, {file, function.file.size()}, function.first_line};
}

}  // namespace

uint32_t intern(const Function& function) {
  const uint64_t key =
      hash_combine(hash_bytes(function.name) + function.first_line, hash_bytes(function.file));
  const Function* added = nullptr;
  for (uint64_t slot = hash_slot(key, kFunctionBits);;
       slot = (slot + 1) % std::size(function_slots)) {
    if (slot == 0) continue;
    const Function* found = function_slots[slot].load(std::memory_order_acquire);
    if (found == nullptr) {
      if (added == nullptr) added = keep_function(function);
      if (added == nullptr) return 0;
      if (function_slots[slot].compare_exchange_strong(found, added)) found = added;
    }
    if (*found == function) return static_cast<uint32_t>(slot);
  }
}

const Function& function_by_id(uint32_t id) {
  return id == 0 ? kOtherFunctions : *function_slots[id];
}

}  // namespace hpcprof::stacks::python
