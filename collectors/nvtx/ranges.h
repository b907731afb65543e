// What NVTX's ranges and marks do to a thread's log, and to the window of --capture-range
// nvtx:NAME.
#pragma once

#include <cstdint>
#include <string_view>

#include "collectors/nvtx/names.h"
#include "writer/recorder.h"

namespace hpcprof::nvtx {

struct Label {
  std::string_view text;
  const void* domain;  // A handle: see names.h.
};

// For each recording.
void reset_ranges();

void mark(ThreadLog& log, const Label& label);

// Both return the range's depth in its domain, from 0. A pop with nothing to pop gives -1.
int push(ThreadLog& log, const Label& label);
int pop(ThreadLog& log, const void* domain);

// An id that is not open is ignored.
uint64_t start(ThreadLog& log, const Label& label);
void end(ThreadLog& log, uint64_t id);

}  // namespace hpcprof::nvtx
