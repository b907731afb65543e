// NVTX's strings. The handle of a domain or a registered string is the address of its interned
// text, so two libraries that create the same domain get the same one.
#pragma once

#include <string>
#include <string_view>

namespace hpcprof::nvtx {

// Starts a new table, since a fork may have caught the old one locked. Old handles stay good.
void reset_names();

const void* intern(std::string_view text);

// Empty for a null handle, which is the default domain.
std::string_view text_behind(const void* handle);

// Without the locale, which is the program's. What is no character becomes U+FFFD.
std::string to_utf8(std::wstring_view text);

}  // namespace hpcprof::nvtx
