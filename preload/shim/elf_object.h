// Reads a loaded object's dynamic section: what it defines, needs and refers to. It calls nothing
// of the loader's, so it runs no constructor and leaves no message for dlerror.
#pragma once

#include <elf.h>

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

namespace hpcprof::shim {

// The hash of DT_GNU_HASH.
constexpr uint32_t gnu_hash(std::string_view text, uint32_t hash = 5381) {
  for (const char letter : text) hash = hash * 33 + static_cast<unsigned char>(letter);
  return hash;
}

// A word that the loader has filled, or will fill, with a symbol's address.
struct Reference {
  const char* name;
  void** word;
  const Elf64_Sym* symbol;
  uint32_t type;
};

class ElfObject {
 public:
  ElfObject() = default;
  ElfObject(uint64_t base, const Elf64_Dyn* dynamic);

  // The default version of a function that this object itself defines, or null.
  void* find(const char* name, uint32_t hash) const;
  void* find(const char* name) const { return find(name, gnu_hash(name)); }

  // The same for a symbol of any type.
  const Elf64_Sym* find_symbol(const char* name, uint32_t hash) const;

  // Whether DT_NEEDED names `other`.
  bool needs(const ElfObject& other) const;

  // Calls `visit` with each Reference, until it returns true. Returns whether it did.
  bool any_reference(auto visit) const {
    for (const std::span<const Elf64_Rela> table : relocations_) {
      for (const Elf64_Rela& entry : table) {
        if (ELF64_R_SYM(entry.r_info) == 0 || entry.r_addend != 0) continue;
        const Elf64_Sym& symbol = symbols_[ELF64_R_SYM(entry.r_info)];
        const Reference reference{names_ + symbol.st_name,
                                  reinterpret_cast<void**>(base_ + entry.r_offset), &symbol,
                                  static_cast<uint32_t>(ELF64_R_TYPE(entry.r_info))};
        if (visit(reference)) return true;
      }
    }
    return false;
  }

  uint64_t base() const { return base_; }
  bool has_text_relocations() const { return has_text_relocations_; }
  bool operator==(const ElfObject& other) const { return dynamic_ == other.dynamic_; }

 private:
  bool is_defined_as(uint32_t index, const char* name) const;
  uint32_t find_by_gnu_hash(const char* name, uint32_t hash) const;
  uint32_t find_by_sysv_hash(const char* name) const;

  uint64_t base_ = 0;
  const Elf64_Dyn* dynamic_ = nullptr;
  const Elf64_Sym* symbols_ = nullptr;
  const char *names_ = nullptr, *soname_ = nullptr;
  const uint32_t *gnu_table_ = nullptr, *sysv_table_ = nullptr;
  const Elf64_Versym* versions_ = nullptr;
  std::array<std::span<const Elf64_Rela>, 2> relocations_;
  bool has_text_relocations_ = false;
};

}  // namespace hpcprof::shim
