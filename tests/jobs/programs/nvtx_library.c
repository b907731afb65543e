// A library with its own copy of NVTX, which it uses before the profiler's constructor has run.

#include <nvtx3/nvToolsExt.h>

__attribute__((constructor)) static void annotate_early(void) {
  nvtxRangePushA("in a constructor");
  nvtxRangePop();
}
