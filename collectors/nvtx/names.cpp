#include "collectors/nvtx/names.h"

#include <bit>
#include <cstdint>
#include <mutex>
#include <set>

namespace hpcprof::nvtx {
namespace {

struct Names {
  std::mutex mutex;
  std::set<std::string, std::less<>> texts;
};

// Never freed: the program may use a handle at any time.
Names* names;

}  // namespace

void reset_names() { names = new Names; }

const void* intern(std::string_view text) {
  const std::lock_guard lock(names->mutex);
  const auto known = names->texts.find(text);
  return &*(known != names->texts.end() ? known : names->texts.emplace(text).first);
}

std::string_view text_behind(const void* handle) {
  return handle != nullptr ? *static_cast<const std::string*>(handle) : std::string_view();
}

std::string to_utf8(std::wstring_view text) {
  std::string bytes;
  for (const wchar_t wide : text) {
    auto code = std::bit_cast<uint32_t>(wide);
    if (code > 0x10ffff || (code >= 0xd800 && code < 0xe000)) code = 0xfffd;
    const int more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    constexpr uint32_t kLead[] = {0, 0xc0, 0xe0, 0xf0};
    bytes += static_cast<char>(kLead[more] | code >> 6 * more);
    for (int i = more - 1; i >= 0; --i) bytes += static_cast<char>(0x80 | (code >> 6 * i & 0x3f));
  }
  return bytes;
}

}  // namespace hpcprof::nvtx
