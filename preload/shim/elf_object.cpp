#include "preload/shim/elf_object.h"

#include <algorithm>
#include <cstring>

namespace hpcprof::shim {

ElfObject::ElfObject(uint64_t base, const Elf64_Dyn* dynamic) : base_(base), dynamic_(dynamic) {
  std::array<uint64_t, DT_JMPREL + 1> tags{};
  uint64_t gnu_table = 0, versions = 0, relative = 0;
  for (const Elf64_Dyn* tag = dynamic; tag != nullptr && tag->d_tag != DT_NULL; ++tag) {
    if (static_cast<size_t>(tag->d_tag) < tags.size()) tags[tag->d_tag] = tag->d_un.d_val;
    if (tag->d_tag == DT_GNU_HASH) gnu_table = tag->d_un.d_val;
    if (tag->d_tag == DT_VERSYM) versions = tag->d_un.d_val;
    if (tag->d_tag == DT_RELACOUNT) relative = tag->d_un.d_val;
    has_text_relocations_ |=
        tag->d_tag == DT_TEXTREL || (tag->d_tag == DT_FLAGS && (tag->d_un.d_val & DF_TEXTREL) != 0);
  }
  // The loader cannot relocate a dynamic section that is read-only.
  const auto at = [base](uint64_t address) {
    return reinterpret_cast<const void*>(address != 0 && address < base ? address + base : address);
  };
  symbols_ = static_cast<const Elf64_Sym*>(at(tags[DT_SYMTAB]));
  names_ = static_cast<const char*>(at(tags[DT_STRTAB]));
  if (symbols_ == nullptr || names_ == nullptr) return;
  if (tags[DT_SONAME] != 0) soname_ = names_ + tags[DT_SONAME];
  gnu_table_ = static_cast<const uint32_t*>(at(gnu_table));
  sysv_table_ = static_cast<const uint32_t*>(at(tags[DT_HASH]));
  versions_ = static_cast<const Elf64_Versym*>(at(versions));
  const auto table = [&](int address, int bytes) {
    return std::span(static_cast<const Elf64_Rela*>(at(tags[address])),
                     tags[address] != 0 ? tags[bytes] / sizeof(Elf64_Rela) : 0);
  };
  // Most relocations are relative. Those come first, and name no symbol.
  const std::span data = table(DT_RELA, DT_RELASZ);
  relocations_ = {table(DT_JMPREL, DT_PLTRELSZ), data.subspan(std::min(relative, data.size()))};
}

void* ElfObject::find(const char* name, uint32_t hash) const {
  const Elf64_Sym* const symbol = find_symbol(name, hash);
  const bool is_function = symbol != nullptr && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC;
  return is_function ? reinterpret_cast<void*>(base_ + symbol->st_value) : nullptr;
}

const Elf64_Sym* ElfObject::find_symbol(const char* name, uint32_t hash) const {
  uint32_t index = STN_UNDEF;
  if (gnu_table_ != nullptr) {
    index = find_by_gnu_hash(name, hash);
  } else if (sysv_table_ != nullptr) {
    index = find_by_sysv_hash(name);
  }
  return index != STN_UNDEF ? &symbols_[index] : nullptr;
}

bool ElfObject::needs(const ElfObject& other) const {
  if (names_ == nullptr || other.soname_ == nullptr) return false;
  for (const Elf64_Dyn* tag = dynamic_; tag->d_tag != DT_NULL; ++tag) {
    if (tag->d_tag == DT_NEEDED && std::strcmp(names_ + tag->d_un.d_val, other.soname_) == 0) {
      return true;
    }
  }
  return false;
}

bool ElfObject::is_defined_as(uint32_t index, const char* name) const {
  constexpr Elf64_Versym kHiddenVersion = 0x8000;
  const Elf64_Sym& symbol = symbols_[index];
  return symbol.st_shndx != SHN_UNDEF && std::strcmp(names_ + symbol.st_name, name) == 0 &&
         (versions_ == nullptr || (versions_[index] & kHiddenVersion) == 0);
}

// The table is four words, a Bloom filter, the buckets, and a hash for each symbol from `first` on,
// whose lowest bit marks the end of a chain.
uint32_t ElfObject::find_by_gnu_hash(const char* name, uint32_t hash) const {
  const uint32_t bucket_count = gnu_table_[0], first = gnu_table_[1];
  const uint32_t filter_words = gnu_table_[2], shift = gnu_table_[3];
  if (bucket_count == 0) return STN_UNDEF;
  const auto* filter = reinterpret_cast<const uint64_t*>(gnu_table_ + 4);
  const uint64_t bits = filter[hash / 64 & (filter_words - 1)];
  if ((bits >> hash % 64 & bits >> (hash >> shift) % 64 & 1) == 0) return STN_UNDEF;
  const auto* buckets = reinterpret_cast<const uint32_t*>(filter + filter_words);
  for (uint32_t index = buckets[hash % bucket_count]; index != STN_UNDEF; ++index) {
    const uint32_t found = buckets[bucket_count + index - first];
    if ((found | 1) == (hash | 1) && is_defined_as(index, name)) return index;
    if ((found & 1) != 0) break;
  }
  return STN_UNDEF;
}

// The table is two counts, the buckets, and each symbol's successor in its chain.
uint32_t ElfObject::find_by_sysv_hash(const char* name) const {
  const uint32_t bucket_count = sysv_table_[0];
  if (bucket_count == 0) return STN_UNDEF;
  uint32_t hash = 0;
  for (const char letter : std::string_view(name)) {
    hash = (hash << 4) + static_cast<unsigned char>(letter);
    hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
  }
  uint32_t index = sysv_table_[2 + hash % bucket_count];
  while (index != STN_UNDEF && !is_defined_as(index, name)) {
    index = sysv_table_[2 + bucket_count + index];
  }
  return index;
}

}  // namespace hpcprof::shim
