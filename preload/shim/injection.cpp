// The entry points that the CUDA driver and NVTX look for in a tool.

#include <cstdint>

#include "preload/shim/shim.h"

using hpcprof::Core;
using hpcprof::shim::started_core;

// Anything but 1 could fail the program's cuInit.
HPCPROF_EXPORT int InitializeInjection() {
  if (const Core* core = started_core()) core->inject_cuda();
  return 1;
}

HPCPROF_EXPORT int InitializeInjectionNvtx2(const void* (*get_export_table)(uint32_t id)) {
  const Core* core = started_core();
  return core != nullptr && core->inject_nvtx(get_export_table) ? 1 : 0;
}
