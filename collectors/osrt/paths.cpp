#include "collectors/osrt/paths.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <utility>

#include "common/base/arch/system_call.h"

namespace hpcprof::osrt {
namespace {

constexpr int kEpochBits = 23;  // Of nanoseconds.

// Unlike fstat, it does not make a network file system ask its server.
bool read_status(int base, const char* path, int flags, unsigned wanted, struct statx& status) {
  return arch::system_call(SYS_statx, base, reinterpret_cast<uint64_t>(path),
                           flags | AT_STATX_DONT_SYNC, wanted,
                           reinterpret_cast<uint64_t>(&status)) == 0 &&
         (status.stx_mask & wanted) == wanted;
}

std::string working_directory() {
  std::array<char, 512> name;
  const int64_t size =
      arch::system_call(SYS_getcwd, reinterpret_cast<uint64_t>(name.data()), name.size());
  return size > 0 ? name.data() : "";
}

std::string_view directory_of(std::string_view path) { return path.substr(0, path.rfind('/') + 1); }

// As /dev/fd/3 does. The inode of a deleted file goes to the next new one, so it proves nothing.
bool may_follow_descriptor(std::string_view path) {
  return path.starts_with("/proc/") || path.starts_with("/dev/fd/") || path.starts_with("/dev/std");
}

}  // namespace

uint32_t OpenedPaths::learn(Files& files, const Opening& opening, int descriptor) {
  constexpr int kNamesAnother = O_PATH | (O_TMPFILE & ~O_DIRECTORY);
  if (descriptor < 0 || (may_share_memory && !files.is_own_process())) return format::kNoFile;
  if ((opening.flags & kNamesAnother) != 0 || opening.changes % Files::kOneChange != 0 ||
      is_busy_.exchange(true)) {
    return files.learn(descriptor);
  }
  epoch_ =
      1 + opening.changes / Files::kOneChange + (read_clock(CLOCK_MONOTONIC_COARSE) >> kEpochBits);
  const uint32_t file =
      make_absolute(files, opening) ? look_up(files, opening, descriptor) : format::kNoFile;
  is_busy_.store(false, std::memory_order_release);
  if (file == format::kNoFile || files.changes != opening.changes) return files.learn(descriptor);
  files.keep(descriptor, file);
  return file;
}

std::optional<OpenedPaths::Inode> OpenedPaths::inode_of(int descriptor) {
  struct statx status;
  if (!read_status(descriptor, "", AT_EMPTY_PATH, STATX_INO, status)) return std::nullopt;
  return Inode{uint64_t{status.stx_dev_major} << 32 | status.stx_dev_minor, status.stx_ino};
}

// Empty if it is not known. A descriptor's is asked for only at its second use, since many have
// one.
std::string_view OpenedPaths::name_of_base(Files& files, int base) {
  if (base == AT_FDCWD && may_change_directory_unseen) return {};
  if (base != AT_FDCWD && std::exchange(base_descriptor_, base) != base) {
    base_.epoch = 0;
    return {};
  }
  Directory& directory = base == AT_FDCWD ? working_ : base_;
  if (directory.epoch == epoch_) return directory.name;
  if (base != AT_FDCWD && !files.watch(base)) return {};
  directory = {epoch_, base == AT_FDCWD ? working_directory() : name_behind(base)};
  if (!directory.name.starts_with('/')) directory.name.clear();
  if (directory.name.size() > 1) directory.name += '/';
  return directory.name;
}

bool OpenedPaths::make_absolute(Files& files, const Opening& opening) {
  std::string_view path = opening.path, base;
  if (!path.starts_with('/')) {
    base = name_of_base(files, opening.base);
    if (base.empty()) return false;
    for (; path.starts_with("./") || path.starts_with("../");
         path.remove_prefix(path.find('/') + 1)) {
      if (path[1] == '.' && base.size() > 1) base = directory_of(base.substr(0, base.size() - 1));
    }
  }
  path_.assign(base).append(path);
  return true;
}

// Null unless the path lies in the last directory and is no link.
Files::Name* OpenedPaths::name_beside_last(Files& files, const Opening& opening) {
  if (last_.epoch != epoch_ || directory_of(path_) != last_.name) return nullptr;
  const std::string_view file = std::string_view(path_).substr(last_.name.size());
  struct statx status;
  if (file.empty() || file == "." || file == ".." ||
      !read_status(opening.base, opening.path, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT, STATX_TYPE,
                   status) ||
      S_ISLNK(status.stx_mode)) {
    return nullptr;
  }
  return &files.enter(path_, -1, S_ISREG(status.stx_mode));
}

uint32_t OpenedPaths::look_up(Files& files, const Opening& opening, int descriptor) {
  const uint64_t hash = hash_bytes(path_);
  Files::Name* name = files.find_name(hash, path_);
  if (name != nullptr && name->epoch.load(std::memory_order_relaxed) == epoch_) return name->id;
  Alias& alias = aliases_[hash_slot(hash, 4)];
  if (alias.epoch == epoch_ && alias.hash == hash && inode_of(descriptor) == alias.inode)
    return alias.file;

  name = name_beside_last(files, opening);
  if (name == nullptr) {
    const std::string kernels = name_behind(descriptor);
    if (kernels.empty()) return format::kNoFile;
    name = &files.enter(kernels, descriptor);
    if (kernels != path_) {
      const bool may_keep =
          kernels.starts_with('/') && !name->is_rest && !may_follow_descriptor(path_);
      const auto inode = may_keep ? inode_of(descriptor) : std::nullopt;
      if (inode) alias = {epoch_, hash, *inode, name->id};
      return name->id;
    }
    last_.epoch = epoch_;
    last_.name = directory_of(path_);
  }
  name->epoch.store(epoch_, std::memory_order_relaxed);
  return name->id;
}

}  // namespace hpcprof::osrt
