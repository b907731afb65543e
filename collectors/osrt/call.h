// One traced call of libc.
//
// Nothing is held while the real function runs, so a cancellation, an exception or a longjmp may
// pass through: that call is then not counted, and nothing else is affected.
#pragma once

#include "collectors/osrt/functions.h"
#include "writer/recorder.h"

namespace hpcprof::osrt {

// For each recording. That of a forked child shares nothing with its parent's.
void begin_recording(Recorder& recorder);

// Calls `next`, and records that for the calling thread.
Word trace(const Function& function, void* next, const Arguments& arguments,
           const void* return_address);

// The same for a function with kChangesDirectory.
Word trace_change(const Function& function, void* next, const Arguments& arguments,
                  const void* return_address);

}  // namespace hpcprof::osrt
