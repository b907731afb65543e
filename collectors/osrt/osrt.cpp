// Makes a wrapper of each row of functions.def.
#include "collectors/osrt/osrt.h"

#include <threads.h>

#include <cstdarg>

#include "collectors/osrt/call.h"
#include "collectors/osrt/paths.h"
#include "common/base/arch/jump_stubs.h"
#include "common/base/large_table.h"

namespace hpcprof::osrt {
namespace {

using enum format::FileEffect;

bool is_tracing;
HPCPROF_LARGE_TABLE Addresses hidden_definitions;

constexpr Function kFunctions[] = {
#define CALL(symbol, ...) {__VA_ARGS__},
#define LOCK(symbol, name, ...) {name},
#define VARIADIC LOCK
#define OWN CALL
#include "collectors/osrt/functions.def"
};

// Each is true if the lock is now held. If not, the real function decides, and gives its errors.
bool take_to_read(void* lock) {
  return pthread_rwlock_tryrdlock(static_cast<pthread_rwlock_t*>(lock)) == 0;
}
bool take_to_write(void* lock) {
  return pthread_rwlock_trywrlock(static_cast<pthread_rwlock_t*>(lock)) == 0;
}
bool take_c11_mutex(void* lock) { return mtx_trylock(static_cast<mtx_t*>(lock)) == thrd_success; }
bool take_mutex(void* lock) {
  return pthread_mutex_trylock(static_cast<pthread_mutex_t*>(lock)) == 0;
}

// Trying such a mutex has effects even when it fails, so only the real function may touch it.
bool is_robust(const pthread_mutex_t& mutex) {
  constexpr int kRobust = 16;  // Part of glibc's ABI, since processes share these mutexes.
  return (mutex.__data.__kind & kRobust) != 0;
}

template <Symbol kSymbol>
Word plain(Word a, Word b, Word c, Word d, Word e, Word f) {
  constexpr auto kTrace = kFunctions[kSymbol].path == kChangesDirectory ? trace_change : trace;
  return kTrace(kFunctions[kSymbol], hidden_definitions[kSymbol], {a, b, c, d, e, f},
                __builtin_return_address(0));
}

template <Symbol kSymbol, bool (*kTakeIfFree)(void*)>
Word contended(void* lock, Word b, Word c) {
  const auto* mutex = static_cast<const pthread_mutex_t*>(lock);
  if (kTakeIfFree == take_mutex && is_robust(*mutex)) [[unlikely]] {
    if (__atomic_load_n(&mutex->__data.__lock, __ATOMIC_RELAXED) == 0) {
      return reinterpret_cast<Word (*)(void*, Word, Word)>(hidden_definitions[kSymbol])(lock, b, c);
    }
  } else if (kTakeIfFree(lock)) {
    return 0;
  }
  return trace(kFunctions[kSymbol], hidden_definitions[kSymbol],
               {reinterpret_cast<Word>(lock), b, c}, __builtin_return_address(0));
}

template <Symbol kSymbol, Symbol kTwin, class... Leading>
Word variadic(Leading... leading, Word format, ...) {
  static constexpr Function kFunction{kFunctions[kSymbol].name, kFunctions[kTwin].effect,
                                      kFunctions[kTwin].file, kFunctions[kTwin].bytes};
  va_list rest;
  va_start(rest, format);
  const Word result =
      trace(kFunction, hidden_definitions[kTwin],
            {leading..., format, reinterpret_cast<Word>(&rest)}, __builtin_return_address(0));
  va_end(rest);
  return result;
}

template <class Wrapper>
void* address_of(Wrapper* wrapper) {
  return reinterpret_cast<void*>(wrapper);
}

// Null if another library has replaced only one of the two, which then do not do the same.
template <Symbol kSymbol, int kFixed, Symbol kTwin>
void* variadic_wrapper() {
  const auto module_of = [](Symbol symbol) {
    const auto mapping = stacks::find_mapping(reinterpret_cast<Word>(hidden_definitions[symbol]));
    return mapping ? mapping->module : nullptr;
  };
  if (module_of(kSymbol) != module_of(kTwin)) return nullptr;
  if constexpr (kFixed == 1) {
    return address_of<Word(Word, ...)>(variadic<kSymbol, kTwin>);
  } else if constexpr (kFixed == 2) {
    return address_of<Word(Word, Word, ...)>(variadic<kSymbol, kTwin, Word>);
  } else {
    return address_of<Word(Word, Word, Word, ...)>(variadic<kSymbol, kTwin, Word, Word>);
  }
}

void start(const Host& /*host*/, Recorder& recorder) {
  is_tracing = recorder.options.traces(Source::kOsrt);
  if (is_tracing) begin_recording(recorder);
}

void thread_begins(ThreadLog& log) {
  if (is_tracing) log.os_calls = std::make_unique<OsCallQueue>();
}

}  // namespace

#define CALL(...)
#define LOCK CALL
#define VARIADIC CALL
#define OWN CALL
#define JUMP(symbol, flag)                                                            \
  extern "C" [[gnu::visibility("hidden")]] void hpcprof_before_##symbol();            \
  extern "C" [[gnu::used, gnu::visibility("hidden")]] void* hpcprof_note_##symbol() { \
    (flag) = true;                                                                    \
    return hidden_definitions[k_##symbol];                                            \
  }                                                                                   \
  HPCPROF_BINDING_STUB(hpcprof_before_##symbol, hpcprof_note_##symbol)
#include "collectors/osrt/functions.def"

const Collector kCollector = {start, thread_begins, nullptr};

bool is_on() { return is_tracing; }

void wrap(Addresses& definitions) {
  hidden_definitions = definitions;
  const Addresses wrappers = {
#define CALL(symbol, ...) address_of(plain<k_##symbol>),
#define LOCK(symbol, name, take) address_of(contended<k_##symbol, take>),
#define VARIADIC(symbol, name, fixed, twin) variadic_wrapper<k_##symbol, fixed, k_##twin>(),
#define OWN CALL
#define JUMP(symbol, flag) address_of(hpcprof_before_##symbol),
#include "collectors/osrt/functions.def"
  };
  for (size_t i = 0; i < kSymbolCount; ++i) {
    if (definitions[i] != nullptr && wrappers[i] != nullptr) definitions[i] = wrappers[i];
  }
}

}  // namespace hpcprof::osrt
