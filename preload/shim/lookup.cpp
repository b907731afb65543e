#include "preload/shim/lookup.h"

#include <link.h>

#include <array>
#include <atomic>

#include "common/base/loaded_objects.h"
#include "preload/shim/providers.h"
#include "preload/shim/shim.h"

namespace hpcprof::shim {
namespace {

// Null in a namespace of dlmopen's.
const link_map* own_object() {
  const link_map* object = _r_debug.r_map;
  while (object != nullptr && object->l_ld != _DYNAMIC) object = object->l_next;
  return object;
}

}  // namespace

const char* own_path() {
  if (const link_map* own = own_object()) return own->l_name;
  Dl_info self{};
  return dladdr(_DYNAMIC, &self) != 0 ? self.dli_fname : "";
}

// The objects up to libc were loaded with the program, so none of them can go away meanwhile.
void* next_in_libc(const char* symbol) {
  const uint32_t hash = gnu_hash(symbol);
  for (const link_map* map = own_object(); map != nullptr && (map = map->l_next) != nullptr;) {
    const Elf64_Sym* const found = ElfObject(map->l_addr, map->l_ld).find_symbol(symbol, hash);
    if (found == nullptr) continue;
    if (ELF64_ST_TYPE(found->st_info) != STT_FUNC) break;
    return reinterpret_cast<void*>(map->l_addr + found->st_value);
  }
  return dlsym(RTLD_NEXT, symbol);
}

Definitions definitions_of(const char* symbol, const char* unless_beside) {
  Definitions found;
  bool is_past_shim = false;
  visit_objects([&](const Object& object) {
    void* const definition = is_past_shim ? object.find(symbol) : nullptr;
    is_past_shim |= object.is_ours;
    if (definition == nullptr ||
        (unless_beside != nullptr && object.find(unless_beside) != nullptr))
      return;
    if (found.count++ > 0) return;
    found.first = definition;
    found.is_first_initial = object.is_initial;
  });
  return found;
}

bool is_in_initial_object(const void* address) {
  bool is_initial = false;
  visit_objects(
      [&](const Object& object) { is_initial |= object.is_initial && object.holds(address); });
  return is_initial;
}

// Only the loader knows which of the later objects were loaded with RTLD_GLOBAL.
void* find_next(const char* symbol) {
  const Definitions found = definitions_of(symbol);
  if (found.count == 0 || found.is_first_initial) return found.first;
  void* const definition = dlsym(RTLD_NEXT, symbol);
  dlerror();
  return definition;
}

void* find_in_object(const char* path, const char* symbol) {
  void* const object = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
  void* const definition = object != nullptr ? dlsym(object, symbol) : nullptr;
  if (object != nullptr) next().dlclose(object);
  dlerror();
  return definition;
}

void* pin_object_of(const void* address) {
  static std::array<std::atomic<void*>, 32> pinned;  // In glibc, a handle is the object's link_map.
  const auto object = find_loaded_object(reinterpret_cast<uint64_t>(address));
  for (const std::atomic<void*>& handle : pinned) {
    if (object && handle == object->map) return handle;
  }
  Dl_info info{};
  dladdr(address, &info);
  const char* path = info.dli_fname;
  if (object && *object->map->l_name == '\0') path = "";  // The program itself.
  void* const handle = path != nullptr ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
  dlerror();
  for (std::atomic<void*>& place : pinned) {
    if (void* none = nullptr; place.compare_exchange_strong(none, handle)) break;
  }
  return handle;
}

void end_for_unloaded(const char* name) {
  complain("the program called ", name, " after it unloaded the library that defines it");
  _exit(127);
}

}  // namespace hpcprof::shim
