// An executable, a shared library or a separate debug file. Only local files are ever looked at.
#pragma once

#include <libelf.h>

#include <memory>
#include <string>

#include "tools/report/read/input_file.h"
#include "tools/report/read/resolution.h"

namespace hpcprof::report {

class ElfFile {
 public:
  explicit ElfFile(const std::string& path);

  bool is_elf() const { return elf_ && elf_kind(elf_.get()) == ELF_K_ELF; }
  const InputFile& file() const { return file_; }
  std::string build_id() const;

  // Fills in each of `resolutions`, with the help of the separate debug file if there is one.
  void resolve(Resolutions& resolutions);

 private:
  std::unique_ptr<ElfFile> find_debug_file();
  uint32_t checksum() const;

  std::string path_;
  InputFile file_;
  std::unique_ptr<Elf, int (*)(Elf*)> elf_;
};

}  // namespace hpcprof::report
