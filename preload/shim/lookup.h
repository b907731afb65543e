// Finds definitions, also in libraries that were loaded privately, which RTLD_NEXT cannot see.
// Each call of dlopen, dlsym or dlclose clears the program's message for dlerror, so the loader is
// asked only where its list of objects does not settle the answer.
#pragma once

#include <cstddef>

namespace hpcprof::shim {

// The definitions of a function in the objects that follow the shim in the loader's list.
struct Definitions {
  void* first = nullptr;
  bool is_first_initial = false;  // Its object was loaded with the program.
  size_t count = 0;
};
// With `unless_beside`, objects that define that function too are passed over.
Definitions definitions_of(const char* symbol, const char* unless_beside = nullptr);

// Whether the object that holds `address` was loaded with the program.
bool is_in_initial_object(const void* address);

// Where the loader has found the shim.
const char* own_path();

// What dlsym(RTLD_NEXT) gives for one of libc's functions, in a fraction of the time. It takes no
// lock, and so is safe in a signal handler, unless libc lacks the function or another library makes
// an indirect function of it.
void* next_in_libc(const char* symbol);

// What dlsym(RTLD_NEXT) gives.
void* find_next(const char* symbol);

// The definition in a loaded object or its dependencies. This always asks the loader.
void* find_in_object(const char* path, const char* symbol);

// Never closed, since a slot will point into it. Only the first call for an object asks the loader.
void* pin_object_of(const void* address);

// What the loader does when a lazily bound function turns out to have no definition.
[[noreturn]] void end_for_unloaded(const char* name);

}  // namespace hpcprof::shim
