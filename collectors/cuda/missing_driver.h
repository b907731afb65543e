// With no driver nothing calls InitializeInjection, so that case has to be looked for.
#pragma once

namespace hpcprof::cuda {

// This process holds CUDA's runtime or compiled kernels, on a machine with no NVIDIA driver.
bool wants_missing_driver();

}  // namespace hpcprof::cuda
