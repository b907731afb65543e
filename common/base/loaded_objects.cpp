#include "common/base/loaded_objects.h"

#include <sys/auxv.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <span>

#include "common/base/arch/system_call.h"
#include "common/base/hash.h"
#include "common/base/large_table.h"

namespace hpcprof {

// struct dl_find_object, which older headers lack.
struct FoundObject {
  uint64_t flags, low, high;
  const link_map* map;
  uint64_t unwind_table, reserved[7];
};

[[gnu::weak, gnu::visibility("default")]] int ask_loader(uint64_t address,
                                                         FoundObject* found) asm("_dl_find_object");

namespace {

// Another thread may unload any object but the one that is looked for, so the loader's list is read
// through the kernel, where a stale pointer cannot fault.
template <class Value>
bool fetch(const void* address, Value& value) {
  const iovec to{&value, sizeof value}, from{const_cast<void*>(address), sizeof value};
  return arch::system_call(SYS_process_vm_readv, arch::thread_id(), reinterpret_cast<uint64_t>(&to),
                           1, reinterpret_cast<uint64_t>(&from), 1) == sizeof value;
}

std::optional<LoadedObject> object_of(const link_map* map, const link_map& copy,
                                      std::span<const ElfW(Phdr)> segments, uint64_t address) {
  LoadedObject object{map, UINT64_MAX};
  bool is_that_file = false;
  for (const auto& segment : segments) {
    const uint64_t low = copy.l_addr + segment.p_vaddr;
    if (segment.p_type == PT_DYNAMIC) is_that_file = low == reinterpret_cast<uint64_t>(copy.l_ld);
    if (segment.p_type == PT_GNU_EH_FRAME) object.unwind_table = low;
    if (segment.p_type != PT_LOAD) continue;
    object.low = std::min(object.low, low);
    object.high = std::max(object.high, low + segment.p_memsz);
  }
  if (!is_that_file || address < object.low || address >= object.high) return std::nullopt;
  return object;
}

// A library's first segment begins with its headers, and is linked at 0.
std::optional<LoadedObject> library_holding(const link_map* map, uint64_t address) {
  struct {
    ElfW(Ehdr) header;
    std::array<ElfW(Phdr), 24> segments;
  } start{};
  link_map copy{}, previous{};
  if (map == nullptr || !fetch(map, copy) || !fetch(copy.l_prev, previous) ||
      previous.l_next != map || !fetch(reinterpret_cast<const void*>(copy.l_addr), start) ||
      std::memcmp(start.header.e_ident, ELFMAG, SELFMAG) != 0 ||
      start.header.e_phoff != sizeof start.header || start.header.e_phnum > start.segments.size()) {
    return std::nullopt;
  }
  return object_of(map, copy, std::span(start.segments).first(start.header.e_phnum), address);
}

const link_map* nearest_library_below(uint64_t address) {
  constexpr int kMaxLibraries = 1 << 14;
  const link_map *nearest = nullptr, *map = _r_debug.r_map->l_next;
  uint64_t nearest_start = 0;
  link_map copy{};
  for (int seen = 0; seen < kMaxLibraries && map != nullptr && fetch(map, copy); ++seen) {
    if (copy.l_addr <= address && copy.l_addr > nearest_start) {
      nearest = map;
      nearest_start = copy.l_addr;
    }
    map = copy.l_next;
  }
  return nearest;
}

}  // namespace

std::optional<LoadedObject> search_loaded_objects(uint64_t address) {
  const link_map* const program = _r_debug.r_map;
  const std::span segments(reinterpret_cast<const ElfW(Phdr)*>(getauxval(AT_PHDR)),
                           getauxval(AT_PHNUM));
  if (const auto found = object_of(program, *program, segments, address)) return found;

  constexpr int kHintBits = 12, kPageBits = 12;
  HPCPROF_LARGE_TABLE static std::array<std::atomic<const link_map*>, 1 << kHintBits> hints;
  auto& hint = hints[hash_slot(address >> kPageBits, kHintBits)];
  if (const auto found = library_holding(hint, address)) return found;
  const link_map* const nearest = nearest_library_below(address);
  hint = nearest;
  return library_holding(nearest, address);
}

std::span<const ElfW(Phdr)> segments_of(const LoadedObject& object) {
  constexpr uint64_t kSmallestPage = 4096;
  if (object.map->l_name[0] == '\0') {
    return {reinterpret_cast<const ElfW(Phdr)*>(getauxval(AT_PHDR)), getauxval(AT_PHNUM)};
  }
  const uint64_t start = object.low & -kSmallestPage;
  const auto& header = *reinterpret_cast<const ElfW(Ehdr)*>(start);
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
      header.e_phoff + header.e_phnum * sizeof(ElfW(Phdr)) > kSmallestPage) {
    return {};
  }
  return {reinterpret_cast<const ElfW(Phdr)*>(start + header.e_phoff), header.e_phnum};
}

std::optional<LoadedObject> find_loaded_object(uint64_t address) {
  if (ask_loader == nullptr) return search_loaded_objects(address);
  FoundObject found;
  if (ask_loader(address, &found) != 0 || found.map == nullptr) return std::nullopt;
  return LoadedObject{found.map, found.low, found.high, found.unwind_table};
}

}  // namespace hpcprof
