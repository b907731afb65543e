// The wrappers. Arguments pass through them as three untyped words. One whose call is not sampled
// ends in a jump, and leaves no frame. A sampled one holds nothing while the allocator runs, which
// may throw.
#include "collectors/heap/heap.h"

#include <sys/mman.h>

#include "collectors/heap/heap_track.h"
#include "collectors/heap/sampling.h"
#include "common/base/large_table.h"

// The program's free. In this library the linker gives the plain name to our own heap.
extern "C" uint64_t __real_free(uint64_t, uint64_t, uint64_t);

namespace hpcprof::allocations {
namespace {

using Word = uint64_t;
using Function = Word(Word, Word, Word);

// clang-format off
#define HPCPROF_NEW_AND_DELETE(X, n, d)                                                        \
  X(_Zn##n##m, sized)                             X(_Zn##n##mRKSt9nothrow_t, sized)            \
  X(_Zn##n##mSt11align_val_t, sized)              X(_Zn##n##mSt11align_val_tRKSt9nothrow_t, sized) \
  X(_Zd##d##Pv, release)                          X(_Zd##d##Pvm, release)                      \
  X(_Zd##d##PvRKSt9nothrow_t, release)            X(_Zd##d##PvSt11align_val_t, release)        \
  X(_Zd##d##PvmSt11align_val_t, release)          X(_Zd##d##PvSt11align_val_tRKSt9nothrow_t, release)

#define HPCPROF_BLOCK_FUNCTIONS(X)                                                             \
  X(malloc, sized) X(valloc, sized) X(pvalloc, sized) X(calloc, counted) X(memalign, aligned)  \
  X(aligned_alloc, aligned) X(posix_memalign, aligned_into) X(realloc, resize)                 \
  X(reallocarray, resize_counted) X(free, release) X(cfree, release) X(free_sized, release)    \
  X(free_aligned_sized, release) X(__libc_free, release) X(__libc_realloc, resize)             \
  HPCPROF_NEW_AND_DELETE(X, w, l) HPCPROF_NEW_AND_DELETE(X, a, a)                              \
  X(mallocx, sized) X(rallocx, resize) X(dallocx, release) X(sdallocx, release)                \
  X(tc_malloc, sized) X(tc_calloc, counted) X(tc_memalign, aligned) X(tc_realloc, resize)      \
  X(tc_free, release) X(tc_free_sized, release) X(mi_free, release) X(mi_realloc, resize)
// clang-format on

enum Symbol {
#define HPCPROF_NUMBER(name, shape) kAt##name,
  HPCPROF_BLOCK_FUNCTIONS(HPCPROF_NUMBER)
#undef HPCPROF_NUMBER
      kBlockSymbols,
  kMmap = kBlockSymbols,
  kMmap64,
  kMunmap,
  kMremap,
  kSymbols
};

HPCPROF_LARGE_TABLE std::array<FunctionHook, kSymbols> function_hooks;

template <class Signature = Function>
[[gnu::always_inline]] inline Signature* original(Symbol symbol) {
  return reinterpret_cast<Signature*>(function_hooks[symbol].original);
}

[[gnu::noinline]] Word allocate_sampled(Word a, Word b, Word c, Symbol symbol, Word size) {
  const uint64_t weight = draw(size);
  const Word block = original(symbol)(a, b, c);
  note_block(block, size, weight, arch::CallFrame::here());
  return block;
}

[[gnu::noinline]] Word allocate_sampled_into(Word place, Word alignment, Word size, Symbol symbol) {
  const uint64_t weight = draw(size);
  const auto error = static_cast<int>(original(symbol)(place, alignment, size));
  if (error == 0) {
    note_block(*reinterpret_cast<Word*>(place), size, weight, arch::CallFrame::here());
  }
  return static_cast<Word>(error);
}

// A block leaves the table first, because another thread may get its address at once.
[[gnu::noinline]] Word release_sampled(Word block, Word b, Word c, Symbol symbol) {
  if (const auto sampled = tables->blocks.take(block)) note_free(*sampled);
  return original(symbol)(block, b, c);
}

[[gnu::noinline]] Word resize_sampled(Word old, Word b, Word c, Symbol symbol, Word size,
                                      bool is_due) {
  const uint64_t weight = is_due ? draw(size) : 0;
  const auto sampled = tables->blocks.take(old);
  const Word block = original(symbol)(old, b, c);
  const bool has_failed = block == 0 && size != 0;
  if (sampled && !(has_failed && tables->blocks.add(old, *sampled))) note_free(*sampled);
  note_block(block, size, weight, arch::CallFrame::here());
  return block;
}

// The allocator refuses a product that overflows.
Word product(Word count, Word size) {
  Word bytes = 0;
  return __builtin_mul_overflow(count, size, &bytes) ? UINT64_MAX : bytes;
}

template <Symbol kSymbol>
[[gnu::always_inline]] inline Word allocate(Word a, Word b, Word c, Word size) {
  if (may_be_drawn(size)) [[unlikely]] {
    return allocate_sampled(a, b, c, kSymbol, size);
  }
  return original(kSymbol)(a, b, c);
}

template <Symbol kSymbol>
[[gnu::always_inline]] inline Word reallocate(Word old, Word b, Word c, Word size) {
  const bool is_due = may_be_drawn(size);
  if (is_due || tables->blocks.may_hold(old)) [[unlikely]] {
    return resize_sampled(old, b, c, kSymbol, size, is_due);
  }
  return original(kSymbol)(old, b, c);
}

template <Symbol kSymbol>
struct Wrap {
  static Word sized(Word size, Word b, Word c) { return allocate<kSymbol>(size, b, c, size); }
  static Word aligned(Word a, Word size, Word c) { return allocate<kSymbol>(a, size, c, size); }
  static Word counted(Word count, Word size, Word c) {
    return allocate<kSymbol>(count, size, c, product(count, size));
  }
  static Word aligned_into(Word place, Word alignment, Word size) {
    if (may_be_drawn(size)) [[unlikely]] {
      return allocate_sampled_into(place, alignment, size, kSymbol);
    }
    return original(kSymbol)(place, alignment, size);
  }
  static Word resize(Word old, Word size, Word c) {
    return reallocate<kSymbol>(old, size, c, size);
  }
  static Word resize_counted(Word old, Word count, Word size) {
    return reallocate<kSymbol>(old, count, size, product(count, size));
  }
  static Word release(Word block, Word b, Word c) {
    if (tables->blocks.may_hold(block)) [[unlikely]] {
      return release_sampled(block, b, c, kSymbol);
    }
    return original(kSymbol)(block, b, c);
  }
};

// To bring in an allocator of its own, UCX rewrites every library's references to free, but not
// those to sized delete. This is such a reference, so it follows libstdc++'s.
[[gnu::used]] Function* rewritable_free = __real_free;

[[gnu::noinline]] Word delete_sampled(Word block, Word b, Word c) {
  if (const auto sampled = tables->blocks.take(block)) note_free(*sampled);
  return rewritable_free(block, b, c);
}

Word short_delete(Word block, Word b, Word c) {
  if (tables->blocks.may_hold(block)) [[unlikely]] {
    return delete_sampled(block, b, c);
  }
  return rewritable_free(block, b, c);
}

uint64_t whole_pages(uint64_t bytes) {
  const auto page = static_cast<uint64_t>(getpagesize());
  return (bytes + page - 1) & -page;
}

// Files are not the heap, and neither is address space that is only reserved.
template <Symbol kSymbol>
void* map(void* wanted, size_t size, int protection, int flags, int file, off_t offset) {
  const uint64_t called_at = tables->events.position();
  void* const pages = original<void*(void*, size_t, int, int, int, off_t)>(kSymbol)(
      wanted, size, protection, flags, file, offset);
  if (pages == MAP_FAILED) return pages;
  const auto address = reinterpret_cast<uint64_t>(pages), bytes = whole_pages(size);
  if ((flags & MAP_ANONYMOUS) != 0 && (protection & PROT_WRITE) != 0) {
    note_mapping({.kind = HeapEvent::kMap, .size = bytes, .address = address},
                 arch::CallFrame::here());
  } else if ((flags & MAP_FIXED) != 0) {
    note_mapping({.kind = HeapEvent::kUnmap,
                  .old_address = address,
                  .old_size = bytes,
                  .called_at = called_at},
                 arch::CallFrame::here());
  }
  return pages;
}

int unmap(void* pages, size_t size) {
  const uint64_t called_at = tables->events.position();
  const int result = original<int(void*, size_t)>(kMunmap)(pages, size);
  if (result != 0) return result;
  note_mapping({.kind = HeapEvent::kUnmap,
                .old_address = reinterpret_cast<uint64_t>(pages),
                .old_size = whole_pages(size),
                .called_at = called_at},
               arch::CallFrame::here());
  return result;
}

void* remap(void* old, size_t old_size, size_t size, int flags, void* wanted) {
  constexpr int kKeepsOld = 4;  // MREMAP_DONTUNMAP, which older headers lack.
  const uint64_t called_at = tables->events.position();
  void* const pages =
      original<void*(void*, size_t, size_t, int, ...)>(kMremap)(old, old_size, size, flags, wanted);
  if (pages == MAP_FAILED) return pages;
  note_mapping({.kind = HeapEvent::kRemap,
                .size = whole_pages(size),
                .address = reinterpret_cast<uint64_t>(pages),
                .old_address = reinterpret_cast<uint64_t>(old),
                .old_size = (flags & kKeepsOld) != 0 ? 0 : whole_pages(old_size),
                .called_at = called_at},
               arch::CallFrame::here());
  return pages;
}

const Host* heap_host;  // Null unless the heap is traced.
const char* why_refused;

void say_refused(Recorder& recorder) {
  recorder.keep_file();
  recorder.notify("heap", {std::string("the heap is not traced, because ") + why_refused, "heap"});
}

void refuse(const char* why) {
  why_refused = why;
  if (Recorder* recorder = heap_host->recorder()) say_refused(*recorder);
}

void start(const Host& host, Recorder& recorder) {
  if (!recorder.options.traces(Source::kHeap)) return;
  heap_host = &host;
  if (why_refused == nullptr && !begin_sampling(recorder)) {
    why_refused = "there is no room for its tables; raise ulimit -v";
  }
  if (why_refused != nullptr) return say_refused(recorder);
  recorder.add_track(std::make_unique<HeapTrack>(tables->events, tables->stacks.table()));
}

}  // namespace

const Collector kCollector = {start, nullptr, nullptr};

const AllocatorHooks* hooks() {
  if (tables == nullptr) return nullptr;
#define HPCPROF_HOOK(name, shape) {#name, nullptr, reinterpret_cast<void*>(Wrap<kAt##name>::shape)},
  function_hooks = {{HPCPROF_BLOCK_FUNCTIONS(HPCPROF_HOOK)  //
                     {"mmap", nullptr, reinterpret_cast<void*>(map<kMmap>)},
                     {"mmap64", nullptr, reinterpret_cast<void*>(map<kMmap64>)},
                     {"munmap", nullptr, reinterpret_cast<void*>(unmap)},
                     {"mremap", nullptr, reinterpret_cast<void*>(remap)}}};
#undef HPCPROF_HOOK
  static const AllocatorHooks all{std::span(function_hooks).first(kBlockSymbols),
                                  std::span(function_hooks).subspan(kBlockSymbols),
                                  reinterpret_cast<void*>(short_delete), refuse};
  return &all;
}

}  // namespace hpcprof::allocations
