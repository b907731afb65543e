// Our libraries are linked with --wrap for these, so all their memory comes from glibc's own
// allocator. One that the program brings need not be safe for threads, which it may never have had,
// and its statistics and hooks are not ours to disturb.

#include <cstddef>

extern "C" {

void* __libc_malloc(size_t size);
void* __libc_calloc(size_t count, size_t size);
void* __libc_realloc(void* memory, size_t size);
void* __libc_memalign(size_t alignment, size_t size);
void __libc_free(void* memory);

void* __wrap_malloc(size_t size) { return __libc_malloc(size); }
void* __wrap_calloc(size_t count, size_t size) { return __libc_calloc(count, size); }
void* __wrap_realloc(void* memory, size_t size) { return __libc_realloc(memory, size); }
void* __wrap_aligned_alloc(size_t alignment, size_t size) {
  return __libc_memalign(alignment, size);
}
void __wrap_free(void* memory) { __libc_free(memory); }
}
