// Names a file that has just been opened by the path that the program gave, made absolute. To ask
// the kernel for its name takes longer than the open.
//
// Nothing is remembered about where a path leads, since another process can change that at any
// time. So links stay unresolved, and the working directory is read for each relative path.
#pragma once

#include "collectors/osrt/names.h"

namespace hpcprof::osrt {

// kOneChange for each change of the working directory, and 1 for each that is under way.
inline std::atomic<uint64_t> directory_changes;
constexpr uint64_t kOneChange = 1 << 20;

// Set once the program has called one of libc's walks of a tree, which change directory unseen.
inline std::atomic<bool> may_change_directory_unseen;
// Set once it has called vfork or clone, whose child may be the caller from then on.
inline std::atomic<bool> may_share_memory;

struct Opening {
  int base;  // A directory's descriptor, or AT_FDCWD.
  const char* path;
  int flags;
  uint64_t directory_changes;  // Before the call.
};

// In place of Files::learn, and as safe.
uint32_t learn_opened(Files& files, const Opening& opening, int descriptor);

}  // namespace hpcprof::osrt
