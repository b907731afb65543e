// Every collector. A new one is a folder under collectors/, a name in base/options.h and a line
// here.
#pragma once

#include "collectors/mpi/loader.h"
#include "collectors/sampler/sampler.h"

namespace hpcprof {

inline constexpr const Collector* kCollectors[] = {
    &sampler::kCollector,
    &mpi::kCollector,
};

}  // namespace hpcprof
