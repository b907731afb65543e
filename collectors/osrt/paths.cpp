#include "collectors/osrt/paths.h"

#include <fcntl.h>

#include <algorithm>

#include "common/base/arch/system_call.h"

namespace hpcprof::osrt {
namespace {

using PathBuffer = std::array<char, 512>;  // A signal handler may have little stack.

// The size of its name without a last slash. Nothing if a relative path may have begun elsewhere.
std::optional<size_t> read_working_directory(const Opening& opening, PathBuffer& buffer) {
  if (opening.base != AT_FDCWD || opening.directory_changes % kOneChange != 0) return std::nullopt;
  const int64_t size =
      arch::system_call(SYS_getcwd, reinterpret_cast<uint64_t>(buffer.data()), buffer.size());
  if (size <= 0 || buffer[0] != '/' || may_change_directory_unseen ||
      directory_changes != opening.directory_changes) {
    return std::nullopt;
  }
  return buffer[1] != '\0' ? size - 1 : 0;
}

// Empty where only the kernel can tell, as after a name and "..", since that name may be a link.
std::string_view absolute_path(const Opening& opening, PathBuffer& buffer) {
  const std::optional<size_t> directory =
      opening.path[0] == '/' ? 0 : read_working_directory(opening, buffer);
  if (!directory) return {};
  size_t size = *directory, resolved = size;
  for (std::string_view rest = opening.path; !rest.empty();) {
    const std::string_view part = rest.substr(0, rest.find('/'));
    rest.remove_prefix(std::min(part.size() + 1, rest.size()));
    if (part == "..") {
      if (size != resolved || size == 0) return {};
      size = resolved = std::string_view(buffer.data(), size).rfind('/');
    } else if (!part.empty() && part != ".") {
      if (size + part.size() >= buffer.size()) return {};
      buffer[size++] = '/';
      size += part.copy(&buffer[size], part.size());
    }
  }
  return {buffer.data(), size};
}

// As /dev/fd/3 does, which says nothing of its file.
bool may_follow_descriptor(std::string_view path) {
  return path.starts_with("/proc/") || path.starts_with("/dev/fd/") || path.starts_with("/dev/std");
}

}  // namespace

[[gnu::noinline]] uint32_t learn_opened(Files& files, const Opening& opening, int descriptor) {
  if (descriptor < 0 || (may_share_memory && !files.is_own_process())) return format::kNoFile;
  if (opening.path == nullptr || (opening.flags & O_TMPFILE) == O_TMPFILE)
    return files.learn(descriptor);
  PathBuffer buffer;
  const std::string_view path = absolute_path(opening, buffer);
  return path.empty() || may_follow_descriptor(path) ? files.learn(descriptor)
                                                     : files.learn(descriptor, path);
}

}  // namespace hpcprof::osrt
