// The entry points that the CUDA driver and NVTX look for in a tool.

#include <atomic>
#include <cerrno>
#include <cstdint>
#include <string_view>

#include "preload/shim/lookup.h"
#include "preload/shim/shim.h"

namespace hpcprof::shim {

// A program may have a getenv and a setenv of its own, as bash does, which are not ready yet.
void announce_injection() {
  static std::atomic<bool> is_done;
  if (environ == nullptr || is_done.exchange(true)) return;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view variable = *entry;
    if (variable.starts_with("HPCPROF_TRACE=") && !variable.starts_with("HPCPROF_TRACE=+")) return;
  }
  const int saved_errno = errno;
  const auto set = reinterpret_cast<decltype(&setenv)>(dlsym(RTLD_NEXT, "setenv"));
  set("CUDA_INJECTION64_PATH", own_path(), 0);
  set("NVTX_INJECTION64_PATH", own_path(), 0);
  errno = saved_errno;
}

}  // namespace hpcprof::shim

using hpcprof::Core;
using hpcprof::shim::started_core;

// Anything but 1 could fail the program's cuInit.
HPCPROF_EXPORT int InitializeInjection() {
  if (const Core* core = started_core()) hpcprof::shim::install_hooks(core->inject_cuda());
  return 1;
}

HPCPROF_EXPORT int InitializeInjectionNvtx2(const void* (*get_export_table)(uint32_t id)) {
  const Core* core = started_core();
  return core != nullptr && core->inject_nvtx(get_export_table) ? 1 : 0;
}

HPCPROF_EXPORT int InitializeInjectionNvtxExtension(const void* extension) {
  const Core* core = started_core();
  return core != nullptr && core->inject_nvtx_extension(extension) ? 1 : 0;
}
