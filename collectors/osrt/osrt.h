// Calls into the operating system: libc's file I/O, sleeps, polls and contended locks.
#pragma once

#include "collectors/api/collector.h"
#include "collectors/osrt/symbols.h"

namespace hpcprof::osrt {

extern const Collector kCollector;

bool is_on();

// Replaces each definition that the shim hides with its wrapper.
void wrap(Addresses& definitions);

}  // namespace hpcprof::osrt
