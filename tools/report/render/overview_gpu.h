// The parts of the overview that are about GPUs and ranges.
#pragma once

#include "tools/report/analyse/analysis.h"
#include "tools/report/render/grid.h"

namespace hpcprof::report {

// Whether some selected process recorded its allocations.
bool has_device_memory(const Subject& subject);

// Each shows about `top` rows, or all with `top` 0.
void write_gpu(const Subject& subject, const Analysis& analysis, size_t top, const Style& style,
               Output& out);
void write_ranges(const Subject& subject, const Table& ranges, size_t top, const Style& style,
                  Output& out);

void write_open_ranges(const Table& open, const Style& style, Output& out);

}  // namespace hpcprof::report
