// From a linker's symbol to the name that the programmer wrote.
#pragma once

#include <string>
#include <string_view>

namespace hpcprof::report {

// Demangles C++ and Fortran, and drops symbol versions and the suffixes of a compiler's clones.
std::string readable_name(std::string_view symbol);

// Of two symbols at one address, whether `a` is the more public: malloc before __libc_malloc.
bool is_better_alias(std::string_view a, std::string_view b);

}  // namespace hpcprof::report
