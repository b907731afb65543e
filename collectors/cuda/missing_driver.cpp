#include "collectors/cuda/missing_driver.h"

#include <elf.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <string>

#include "common/base/system.h"
#include "common/hardware/cupti/search.h"

namespace hpcprof::cuda {
namespace {

bool read_at(int fd, uint64_t offset, void* to, size_t bytes) {
  return pread(fd, to, bytes, static_cast<off_t>(offset)) == static_cast<ssize_t>(bytes);
}

// nvcc links the runtime statically by default, which leaves no sign but the kernels' section.
bool has_kernels(int fd) {
  constexpr std::string_view kSection(".nv_fatbin", sizeof ".nv_fatbin");
  constexpr size_t kMaxNameBytes = 1 << 20;
  Elf64_Ehdr file;
  Elf64_Shdr section;
  if (!read_at(fd, 0, &file, sizeof file) || file.e_shstrndx == SHN_UNDEF ||
      !read_at(fd, file.e_shoff + file.e_shstrndx * sizeof section, &section, sizeof section)) {
    return false;
  }
  std::string names(std::min<size_t>(section.sh_size, kMaxNameBytes), '\0');
  if (!read_at(fd, section.sh_offset, names.data(), names.size()) ||
      names.find(kSection) == std::string::npos) {
    return false;
  }
  for (size_t i = 0; i < file.e_shnum; ++i) {
    if (read_at(fd, file.e_shoff + i * sizeof section, &section, sizeof section) &&
        section.sh_type == SHT_PROGBITS && section.sh_name < names.size() &&
        names.compare(section.sh_name, kSection.size(), kSection) == 0) {
      return true;
    }
  }
  return false;
}

bool is_built_for_cuda() {
  if (!cupti::loaded_library("libcudart").empty()) return true;
  const int fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
  if (fd < 0) return false;
  const bool found = has_kernels(fd);
  close(fd);
  return found;
}

}  // namespace

bool wants_missing_driver() {
  const ErrnoKeeper keep;
  // The last two are WSL's driver and Tegra's.
  return access("/dev/nvidiactl", F_OK) != 0 && is_built_for_cuda() &&
         access("/dev/dxg", F_OK) != 0 && access("/dev/nvmap", F_OK) != 0;
}

}  // namespace hpcprof::cuda
