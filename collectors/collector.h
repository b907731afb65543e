// What a source of events gives to the process's life cycle. preload/registry.h lists them all.
#pragma once

#include <string>

#include "base/options.h"
#include "collectors/hidden_functions.h"
#include "writer/recorder.h"

namespace hpcprof {

// What the process offers to collectors.
struct Host {
  HiddenFunctions hidden;
  std::string library_directory;  // Where our other libraries are.
  std::string unwinder_failure;   // Empty if stacks can be walked.
  // The calling thread's log, made now if we did not see the thread start. Null if it has none.
  ThreadLog* (*adopt_thread)();
};

// A collector that cannot work says why with Recorder::notify; everything else goes on.
// Any of these may be null.
struct Collector {
  // For each recording: when the process starts, and again in a forked child.
  void (*start)(const Host& host, Recorder& recorder);
  // On the thread itself.
  void (*thread_begins)(ThreadLog& log);
  void (*thread_ends)(ThreadLog& log);
};

}  // namespace hpcprof
