// Names the file that a thread has just opened from the path that it gave, where that must be the
// kernel's name too. To ask the kernel takes longer than the open.
//
// The kernel's names hold no links. So if it has lately named a file by this very path, the path is
// the name. If it has named a neighbour that way, one look for a link settles it. Any other path
// keeps its name while it leads to the same inode, unless it leads through a descriptor.
//
// "Lately" is within one epoch. An epoch ends when the program changes its directory, renames
// something, makes a link or sees a child end, and after 8 ms for what other processes do.
#pragma once

#include <array>
#include <string>

#include "collectors/osrt/names.h"

namespace hpcprof::osrt {

// Set once the program has called one of libc's walks of a tree, which change directory unseen.
inline std::atomic<bool> may_change_directory_unseen;
// Set once it has called vfork or clone, whose child may be the caller from then on.
inline std::atomic<bool> may_share_memory;

struct Opening {
  int base;  // A directory's descriptor, or AT_FDCWD.
  const char* path;
  int flags;
  uint64_t changes;  // Files::changes before the call.
};

// One for each thread. It is as safe as Files.
class OpenedPaths : public ThreadState {
 public:
  // In place of Files::learn.
  uint32_t learn(Files& files, const Opening& opening, int descriptor);

 private:
  struct Directory {
    uint64_t epoch = 0;
    std::string name;  // With its last slash.
  };

  struct Inode {
    uint64_t device = 0, number = 0;
    bool operator==(const Inode&) const = default;
  };

  // A path that is not the file's name.
  struct Alias {
    uint64_t epoch = 0, hash = 0;
    Inode inode;
    uint32_t file = format::kNoFile;
  };

  static std::optional<Inode> inode_of(int descriptor);
  std::string_view name_of_base(Files& files, int base);
  bool make_absolute(Files& files, const Opening& opening);
  Files::Name* name_beside_last(Files& files, const Opening& opening);
  uint32_t look_up(Files& files, const Opening& opening, int descriptor);

  std::atomic<bool> is_busy_ = false;  // A signal handler must then leave the rest alone.
  uint64_t epoch_ = 0;
  std::string path_;
  Directory working_, base_, last_;  // The last is that of a path which was the file's name.
  int base_descriptor_ = -1;
  std::array<Alias, 16> aliases_;
};

}  // namespace hpcprof::osrt
