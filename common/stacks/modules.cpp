#include "common/stacks/modules.h"

#include <link.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <climits>
#include <cstring>

#include "common/base/arch/system_call.h"
#include "common/base/file_stamp.h"
#include "common/base/hash.h"
#include "common/base/large_table.h"
#include "common/base/loaded_objects.h"
#include "common/base/system.h"
#include "common/base/text.h"
#include "common/stacks/unload_guard.h"

namespace hpcprof::stacks {

std::atomic<uint32_t> unload_generation, module_events;

namespace {

constexpr int kIndexBits = 13;
constexpr uint32_t kMaxModules = 1 << (kIndexBits - 1);

// Untouched pages of these cost nothing.
HPCPROF_LARGE_TABLE Module modules[kMaxModules];
HPCPROF_LARGE_TABLE std::atomic<bool> is_finished[kMaxModules];
std::atomic<uint32_t> module_count;
HPCPROF_LARGE_TABLE std::atomic<const Module*> module_index[1 << kIndexBits];
HPCPROF_LARGE_TABLE char text_arena[1 << 20];
std::atomic<size_t> text_used;

using Segments = std::span<const ElfW(Phdr)>;

std::string_view keep_text(std::string_view text) {
  const size_t at = text_used.fetch_add(text.size());
  if (at + text.size() > sizeof text_arena) return {};
  std::copy(text.begin(), text.end(), text_arena + at);
  return {text_arena + at, text.size()};
}

bool is_loaded(Segments segments, const ElfW(Phdr) & part) {
  return std::any_of(segments.begin(), segments.end(), [&](const auto& segment) {
    return segment.p_type == PT_LOAD && (segment.p_flags & PF_R) != 0 &&
           AddressRange{segment.p_vaddr, segment.p_vaddr + segment.p_filesz}.holds(part.p_vaddr,
                                                                                   part.p_filesz);
  });
}

std::string_view build_id_of(Segments segments, uint64_t bias) {
  for (const auto& segment : segments) {
    if (segment.p_type != PT_NOTE || !is_loaded(segments, segment)) continue;
    const std::string_view id = find_build_id(
        {reinterpret_cast<const char*>(bias + segment.p_vaddr), segment.p_filesz}, segment.p_align);
    if (!id.empty()) return id;
  }
  return {};
}

// The loader's name is empty for the program, and relative for dlopen("./plugin.so"), after which
// the program may have changed directory. The kernel knows the file behind the first segment, and
// marks its name if it has been deleted or replaced. Only now is the module sure to be loaded, so
// one without a build id is stamped here.
[[gnu::noinline]] void locate(Module& module, std::string_view name, Segments segments) {
  constexpr std::string_view kDeleted = " (deleted)";
  constexpr const char* kProgram = "/proc/thread-self/exe";
  module.path = keep_text(name);
  const auto first = std::find_if(segments.begin(), segments.end(),
                                  [](const auto& segment) { return segment.p_type == PT_LOAD; });
  if (first == segments.end()) return;
  const ErrnoKeeper keep;
  const uint64_t page = getauxval(AT_PAGESZ), start = module.bias + first->p_vaddr;
  module.first_pages = {start & -page, (start + first->p_filesz + page - 1) & -page};
  module.is_program = name.empty() && getauxval(AT_BASE) != 0;  // Not so for `ld.so PROGRAM`.
  if (name.starts_with('/') && !module.build_id.empty()) return;

  char link[64] = "/proc/self/map_files/";
  char* end = link + std::strlen(link);
  end = std::to_chars(end, std::end(link) - 18, module.first_pages.low, 16).ptr;
  *end++ = '-';
  std::to_chars(end, std::end(link) - 1, module.first_pages.high, 16);
  char target[PATH_MAX];
  ssize_t size = readlink(link, target, sizeof target - 1);
  if (size <= 0 && name.empty()) size = readlink(kProgram, target, sizeof target - 1);
  if (size <= 0) return;
  target[size] = '\0';
  std::string_view path(target, static_cast<size_t>(size));
  struct stat status {};
  if (module.build_id.empty() && stat(module.is_program ? kProgram : target, &status) == 0) {
    module.stamp = file_stamp(status);
  }
  if (path.ends_with(kDeleted)) path.remove_suffix(kDeleted.size());
  if (!name.starts_with('/')) module.path = keep_text(path);
}

const Module* add_module(uint64_t key, std::string_view name, std::string_view build_id,
                         Segments segments, uint64_t bias) {
  if (module_count.load() >= kMaxModules) return nullptr;
  const uint32_t index = module_count.fetch_add(1);
  if (index >= kMaxModules) return nullptr;
  Module& module = modules[index];
  module.id = index + 1;
  module.key = key;
  const std::string_view kept = keep_text(build_id);
  module.build_id = {reinterpret_cast<const unsigned char*>(kept.data()), kept.size()};
  module.bias = bias;
  locate(module, name, segments);
  size_t count = 0;
  for (const auto& segment : segments) {
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_R) != 0 &&
        count < module.readable.size()) {
      module.readable[count++] = {segment.p_vaddr, segment.p_vaddr + segment.p_memsz};
    }
  }
  is_finished[index] = true;
  ++module_events;
  futex_wake_all(module_events);
  return &module;
}

// Identifies the file afresh each time, since another may since have been loaded in its place.
const Module* intern(const LoadedObject& object) {
  const std::string_view name = object.map->l_name;
  const uint64_t bias = object.map->l_addr;
  const Segments segments = segments_of(object);
  const std::string_view build_id = build_id_of(segments, bias);
  uint64_t key = hash_combine(hash_bytes(name), hash_bytes(build_id));
  for (const auto& segment : segments) key = hash_combine(key, segment.p_memsz);

  const Module* added = nullptr;
  for (uint64_t slot = hash_slot(key, kIndexBits);; slot = (slot + 1) % std::size(module_index)) {
    const Module* found = module_index[slot].load(std::memory_order_acquire);
    if (found == nullptr) {
      if (added == nullptr) added = add_module(key, name, build_id, segments, bias);
      if (added == nullptr || module_index[slot].compare_exchange_strong(found, added)) {
        return added;
      }
    }
    if (found->key == key) return found;
  }
}

// glibc unmaps a library before it takes it off its lists.
bool is_unmapped(const LoadedObject& object) {
  if (!is_unloading()) return false;
  const uint64_t first_page = object.low & -getauxval(AT_PAGESZ);
  return arch::system_call(SYS_msync, first_page, 1, MS_ASYNC) == -ENOMEM;
}

// The program and libc are in every stack and are never unloaded, so each is identified only once.
class PermanentMapping {
 public:
  const Mapping* around(uint64_t address) const {
    return is_set_.load(std::memory_order_acquire) && mapping_.range.holds(address) ? &mapping_
                                                                                    : nullptr;
  }
  void set(const Mapping& mapping) {
    if (is_claimed_.exchange(true)) return;
    mapping_ = mapping;
    is_set_ = true;
  }

 private:
  std::atomic<bool> is_claimed_ = false, is_set_ = false;
  Mapping mapping_;
};
constinit PermanentMapping program_mapping, libc_mapping;

}  // namespace

std::optional<Mapping> find_mapping(uint64_t address) {
  if (const Mapping* known = program_mapping.around(address)) return *known;
  if (const Mapping* known = libc_mapping.around(address)) return *known;
  const auto object = find_loaded_object(address);
  const Module* module = object && !is_unmapped(*object) ? intern(*object) : nullptr;
  if (module == nullptr) return std::nullopt;
  const Mapping mapping{
      module, {object->low, object->high}, object->map->l_addr, object->unwind_table};
  if (module->is_program) program_mapping.set(mapping);
  if (mapping.range.holds(reinterpret_cast<uint64_t>(&getauxval))) libc_mapping.set(mapping);
  return mapping;
}

bool Module::is_own() const { return file_name(path).starts_with("libhpcprof"); }

uint32_t last_module_id() { return std::min(module_count.load(), kMaxModules); }

const Module* finished_module(uint32_t id) {
  return id - 1 < kMaxModules && is_finished[id - 1] ? &modules[id - 1] : nullptr;
}

std::string_view find_build_id(std::string_view notes, uint64_t alignment) {
  const uint64_t step = alignment == 8 ? 8 : 4;
  const auto aligned = [step](uint64_t offset) { return (offset + step - 1) & -step; };
  ElfW(Nhdr) note;
  for (uint64_t at = 0; at + sizeof note <= notes.size();) {
    std::memcpy(&note, &notes[at], sizeof note);
    const uint64_t data = aligned(at + sizeof note + note.n_namesz);
    if (data + note.n_descsz > notes.size()) break;
    if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == 4 &&
        std::memcmp(&notes[at + sizeof note], "GNU", 4) == 0) {
      return notes.substr(data, note.n_descsz);
    }
    at = aligned(data + note.n_descsz);
  }
  return {};
}

const Module& module_by_id(uint32_t id) {
  static constexpr Module kNoFile{};
  return id - 1 < kMaxModules ? modules[id - 1] : kNoFile;
}

}  // namespace hpcprof::stacks
