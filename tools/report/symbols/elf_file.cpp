#include "tools/report/symbols/elf_file.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <fmt/format.h>
#include <gelf.h>
#include <zlib.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "common/base/file_stamp.h"
#include "common/base/text.h"
#include "tools/report/symbols/debug_info.h"
#include "tools/report/symbols/symbol_table.h"
#include "tools/report/util/zstd_frames.h"

namespace hpcprof::report {
namespace {

constexpr std::string_view kDebugRoot = "/usr/lib/debug";

constexpr uint32_t kZstdCompression = 2;  // ELFCOMPRESS_ZSTD, which older headers lack.

Elf_Scn* find_section(Elf* elf, std::string_view name, GElf_Shdr& header) {
  size_t names = 0;
  if (elf_getshdrstrndx(elf, &names) != 0) return nullptr;
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf, section)) != nullptr;) {
    if (gelf_getshdr(section, &header) == nullptr || header.sh_type == SHT_NOBITS) continue;
    const char* const text = elf_strptr(elf, names, header.sh_name);
    if (text != nullptr && text == name) return section;
  }
  return nullptr;
}

// The contents and the address of .eh_frame_hdr. A kept part has only sections, and a binary may
// have only segments.
std::pair<const Elf_Data*, uint64_t> unwind_index(Elf* elf) {
  GElf_Shdr header;
  if (Elf_Scn* const section = find_section(elf, ".eh_frame_hdr", header)) {
    return {elf_rawdata(section, nullptr), header.sh_addr};
  }
  GElf_Phdr segment;
  for (int i = 0; gelf_getphdr(elf, i, &segment) != nullptr; ++i) {
    if (segment.p_type != PT_GNU_EH_FRAME) continue;
    return {elf_getdata_rawchunk(elf, static_cast<int64_t>(segment.p_offset), segment.p_filesz,
                                 ELF_T_BYTE),
            segment.p_vaddr};
  }
  return {};
}

// The start of every unwind entry, in order, from the search table in .eh_frame_hdr.
std::vector<uint64_t> unwind_starts(Elf* elf) {
  constexpr unsigned char kLayout[] = {1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
                                       DW_EH_PE_datarel | DW_EH_PE_sdata4};
  constexpr size_t kTableHeaderBytes = 12, kEntryBytes = 8;
  std::vector<uint64_t> starts;
  const auto [data, address] = unwind_index(elf);
  if (data == nullptr || data->d_size < kTableHeaderBytes ||
      std::memcmp(data->d_buf, kLayout, sizeof kLayout) != 0) {
    return starts;
  }
  const char* const bytes = static_cast<const char*>(data->d_buf);
  uint32_t count = 0;
  std::memcpy(&count, bytes + kTableHeaderBytes - sizeof count, sizeof count);
  for (size_t at = kTableHeaderBytes; count > 0 && at + kEntryBytes <= data->d_size;
       at += kEntryBytes, --count) {
    int32_t distance = 0;
    std::memcpy(&distance, bytes + at, sizeof distance);
    starts.push_back(address + static_cast<uint64_t>(int64_t{distance}));
  }
  std::sort(starts.begin(), starts.end());
  return starts;
}

void group_nameless(Elf* elf, Resolutions& resolutions) {
  const std::vector<uint64_t> starts = unwind_starts(elf);
  const std::unique_ptr<Dwarf_CFI, int (*)(Dwarf_CFI*)> unwind(dwarf_getcfi_elf(elf),
                                                               dwarf_cfi_end);
  for (auto& [address, resolution] : resolutions) {
    if (!resolution.functions.empty()) continue;
    resolution.function_start = address;
    const auto after = std::upper_bound(starts.begin(), starts.end(), address);
    Dwarf_Frame* frame = nullptr;
    if (after != starts.begin() && dwarf_cfi_addrframe(unwind.get(), address, &frame) == 0) {
      resolution.function_start = after[-1];
      free(frame);
    }
  }
}

// libdw inflates every section that it knows as it opens a file. These are large and name nothing.
void hide_unused_sections(Elf* elf) {
  for (const char* name : {".debug_loc", ".debug_loclists", ".debug_macro", ".debug_macinfo"}) {
    GElf_Shdr header;
    Elf_Scn* const section = find_section(elf, name, header);
    if (section == nullptr || (header.sh_flags & SHF_COMPRESSED) == 0) continue;
    header.sh_type = SHT_NOBITS;
    gelf_update_shdr(section, &header);
  }
}

bool start_libelf() {
  static const bool usable = elf_version(EV_CURRENT) != EV_NONE;
  return usable;
}

}  // namespace

ElfFile::ElfFile(const std::string& path) : path_(path), file_(path) {
  if (!start_libelf() || !file_.is_open()) return;
  elf_.reset(elf_begin(file_.descriptor(), ELF_C_READ_MMAP, nullptr));
}

ElfFile::ElfFile(std::vector<char> image) : file_(""), image_(std::move(image)) {
  if (start_libelf()) elf_.reset(elf_memory(image_.data(), image_.size()));
}

bool ElfFile::has_section(std::string_view name) const {
  GElf_Shdr header;
  return find_section(elf_.get(), name, header) != nullptr;
}

std::string ElfFile::stamp() const {
  struct stat status {};
  return fstat(file_.descriptor(), &status) == 0 ? hex(file_stamp(status)) : "";
}

std::string ElfFile::build_id() const {
  const void* bytes = nullptr;
  const ssize_t size = dwelf_elf_gnu_build_id(elf_.get(), &bytes);
  if (size <= 0) return "";
  return hex({static_cast<const unsigned char*>(bytes), static_cast<size_t>(size)});
}

uint32_t ElfFile::checksum() const {
  size_t size = 0;
  const char* const bytes = elf_rawfile(elf_.get(), &size);
  return static_cast<uint32_t>(crc32_z(0, reinterpret_cast<const Bytef*>(bytes), size));
}

// The places where gdb looks.
std::unique_ptr<ElfFile> ElfFile::find_debug_file() const {
  const std::string id = build_id();
  std::vector<std::string> candidates;
  if (id.size() > 2) {
    candidates.push_back(
        fmt::format("{}/.build-id/{}/{}.debug", kDebugRoot, id.substr(0, 2), id.substr(2)));
  }
  GElf_Word wanted_checksum = 0;
  if (const char* const link = dwelf_elf_gnu_debuglink(elf_.get(), &wanted_checksum)) {
    std::error_code error;
    const std::string directory = std::filesystem::canonical(path_, error).parent_path();
    candidates.push_back(fmt::format("{}/{}", directory, link));
    candidates.push_back(fmt::format("{}/.debug/{}", directory, link));
    candidates.push_back(fmt::format("{}{}/{}", kDebugRoot, directory, link));
  }
  for (const std::string& candidate : candidates) {
    if (candidate == path_) continue;
    auto debug = std::make_unique<ElfFile>(candidate);
    if (!debug->is_elf()) continue;
    if (id.empty() ? debug->checksum() == wanted_checksum : debug->build_id() == id) return debug;
  }
  return nullptr;
}

// elfutils reads zstd only from 0.189, and only if it was built with it.
void ElfFile::inflate_zstd_sections() {
  constexpr size_t kMaxInflatedBytes = size_t{4} << 30;
  size_t room = kMaxInflatedBytes;
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf_.get(), section)) != nullptr;) {
    GElf_Shdr header;
    GElf_Chdr packing;
    if (gelf_getshdr(section, &header) == nullptr || header.sh_type == SHT_NOBITS ||
        gelf_getchdr(section, &packing) == nullptr || packing.ch_type != kZstdCompression ||
        packing.ch_size > room) {
      continue;
    }
    Elf_Data *const raw = elf_rawdata(section, nullptr), *const data =
                                                             elf_getdata(section, nullptr);
    const size_t skipped = gelf_fsize(elf_.get(), ELF_T_CHDR, 1, EV_CURRENT);
    if (raw == nullptr || data == nullptr || raw->d_size < skipped) continue;
    std::vector<char>& bytes = inflated_.emplace_back(unpack_zstd_frames(
        {static_cast<const char*>(raw->d_buf) + skipped, raw->d_size - skipped}, packing.ch_size));
    room -= bytes.size();
    header.sh_flags &= ~uint64_t{SHF_COMPRESSED};
    header.sh_size = bytes.size();
    gelf_update_shdr(section, &header);
    for (Elf_Data* const view : {raw, data}) {
      view->d_buf = bytes.data();
      view->d_size = bytes.size();
      view->d_type = ELF_T_BYTE;
    }
  }
}

void ElfFile::resolve(std::span<const std::unique_ptr<ElfFile>> files, Resolutions& resolutions) {
  std::vector<Elf*> handles;
  for (const auto& file : files) handles.push_back(file->elf_.get());
  const std::map<uint64_t, NamedSymbol> symbols = find_symbols(handles, resolutions);
  for (const auto& [address, symbol] : symbols)
    resolutions[address].functions = {{symbol.name, ""}};
  for (const auto& file : files) {
    hide_unused_sections(file->elf_.get());
    file->inflate_zstd_sections();
    if (add_debug_info(file->elf_.get(), resolutions)) break;
  }
  for (const auto& [address, symbol] : symbols) {
    SourceFunction& function = resolutions[address].functions.front();
    if (function.location.empty()) function.name += symbol.label;
  }
  group_nameless(handles.front(), resolutions);
}

}  // namespace hpcprof::report
