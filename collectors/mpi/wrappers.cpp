// Makes a wrapper for each row of functions.def, with the type that signatures.h gives it.

#include <cstring>

#include "collectors/mpi/communicators.h"
#include "collectors/mpi/completion.h"
#include "collectors/mpi/exposure.h"
#include "collectors/mpi/file_io.h"
#include "collectors/mpi/life_cycle.h"
#include "collectors/mpi/loader.h"
#include "collectors/mpi/one_sided.h"
#include "collectors/mpi/point_to_point.h"
#include "collectors/mpi/repeated_polls.h"

namespace hpcprof::mpi {
namespace {

// A function has two, so that another PMPI tool's MPI_X and the library's PMPI_X each get one.
struct Target {
  std::atomic<void*> next = nullptr;
  std::array<Function, 3> functions;  // By format::BufferPlace.
};

template <class Argument>
constexpr bool kIsBuffer = std::is_same_v<Argument, void*> || std::is_same_v<Argument, const void*>;

// A null buffer is unused, or is MPI_BOTTOM, whose datatype has the addresses.
template <class... Arguments>
[[gnu::noinline]] format::BufferPlace place_of_buffers(Recorder::PlaceOf* place_of,
                                                       Arguments... arguments) {
  auto place = format::BufferPlace::kUnseen;
  const auto is_on_device = [&]<class Argument>(Argument buffer) {
    if constexpr (kIsBuffer<Argument>) {
      if (buffer != nullptr) place = std::max(place, place_of(buffer));
    }
    return place == format::BufferPlace::kDevice;
  };
  (void)(is_on_device(arguments) || ...);
  return place;
}

[[gnu::noinline]] MpiThread* prepare_thread() {
  const ErrnoKeeper keep;
  ThreadLog* log = world.host->adopt_thread();
  if (log == nullptr) {
    replay_gate.lose_sight_of_mpi(kUntraced);
    return nullptr;
  }
  log->set_state(Source::kMpi, std::make_unique<MpiThread>(*log));
  return log->state<MpiThread>(Source::kMpi);
}

// Only a thread's outermost call is recorded, whichever name it came by: libraries and bindings
// build some MPI functions from others. `then` gets each call that was recorded.
template <class Handler, class Signature, class... Arguments>
[[gnu::always_inline]] inline int trace(Arguments... arguments, const Target& target,
                                        arch::CallFrame frame, auto then) {
  const auto next = reinterpret_cast<Signature*>(target.next.load(std::memory_order_relaxed));
  ThreadLog* log = current_log;
  MpiThread* thread = log != nullptr ? log->state<MpiThread>(Source::kMpi) : nullptr;
  if (thread == nullptr) [[unlikely]] {
    thread = prepare_thread();
    log = current_log;
  }
  if (thread == nullptr || thread->is_inside_call(*log, frame)) [[unlikely]] {
    if constexpr (requires { Handler::when_nested(arguments...); })
      Handler::when_nested(arguments...);
    return next(arguments...);
  }
  // MPI_Abort must not wait for a replay, which may be what is stuck.
  constexpr bool kIsEssential = std::is_base_of_v<Essential, Handler>;
  if (!kIsEssential && world.guards_replay) [[unlikely]] {
    thread->enter_gate();
  }
  const Function* function = target.functions.data();
  if constexpr ((kIsBuffer<Arguments> || ...)) {
    Recorder::PlaceOf* const place_of = log->recorder.place_of.load(std::memory_order_acquire);
    if (place_of != nullptr) [[unlikely]] {
      function += static_cast<size_t>(place_of_buffers(place_of, arguments...));
    }
  }
  const uint32_t site =
      !kIsEssential || world.tracing ? thread->sites.find(*log, function, frame) : 0;
  Call call(
      *log, *thread, site, frame, requires { requires Handler::kPolls; });
  const int code = Handler::handle(call, next, arguments...);
  then(call);
  return code;
}

// One copy for all the functions that have this handler and type.
template <class Handler, class Signature, class... Arguments>
[[gnu::noinline]] int trace_apart(Arguments... arguments, const Target& target,
                                  arch::CallFrame frame) {
  return trace<Handler, Signature, Arguments...>(arguments..., target, frame, [](Call&) {});
}

template <int kRow, class Handler, class Signature, class... Arguments>
struct Wrapper {
  static constexpr int kNumber = kRow;
  static inline constinit Target target;

  static const Function* function() { return target.functions.data(); }

  [[gnu::flatten]] static int call(Arguments... arguments) {
    const arch::CallFrame frame = arch::CallFrame::here();
    int code = MPI_SUCCESS;
    if constexpr (requires { Handler::watch(arguments...); }) {
      Handler::watch(arguments...);
      code = next()(arguments...);
    } else if constexpr (requires { Handler::kIsRepeated; }) {
      code = poll(arguments..., frame);
    } else if constexpr (requires { Handler::kIsInlined; }) {
      code = trace<Handler, Signature, Arguments...>(arguments..., target, frame, [](Call&) {});
    } else {
      code = trace_apart<Handler, Signature, Arguments...>(arguments..., target, frame);
    }
    asm volatile("" ::: "memory");  // No tail call: this frame has to outlast `trace`.
    return code;
  }

 private:
  static Signature* next() {
    return reinterpret_cast<Signature*>(target.next.load(std::memory_order_relaxed));
  }

  [[gnu::always_inline]] static int poll(Arguments... arguments, arch::CallFrame frame) {
    using Repeats = Repeater<Wrapper, typename Handler::Repeat>;
    ThreadLog* const log = current_log;
    if (!Repeats::is_repeat(log, frame) || !Handler::Repeat::serves(arguments...)) [[unlikely]] {
      return poll_afresh(arguments..., frame);
    }
    return Repeats::run(*log, next(), arguments...);
  }

  [[gnu::noinline, gnu::flatten]] static int poll_afresh(Arguments... arguments,
                                                         arch::CallFrame frame) {
    return trace<Handler, Signature, Arguments...>(arguments..., target, frame, [&](Call& call) {
      if (call.follows_its_like && Handler::Repeat::serves(arguments...))
        Repeater<Wrapper, typename Handler::Repeat>::expect(call, frame);
    });
  }
};

template <int kNumber, class Handler, class... Arguments>
Wrapper<kNumber, Handler, int(Arguments...), Arguments...> wrapper_for(int (*)(Arguments...));

// MPI_Pcontrol's further arguments are passed like named ones on both processors. So this hands on
// whatever they are: the 8 floating registers, the integer ones, and 17 or more words of the stack.
template <class Type, size_t /*kIndex*/>
using Repeat = Type;
template <int kNumber, class Handler, size_t... kFloat, size_t... kWord>
Wrapper<kNumber, Handler, int(int, ...), int, Repeat<double, kFloat>..., Repeat<uint64_t, kWord>...>
    variadic_wrapper(std::index_sequence<kFloat...>, std::index_sequence<kWord...>);
template <int kNumber, class Handler>
auto wrapper_for(int (*)(int, ...))
    -> decltype(variadic_wrapper<kNumber, Handler>(std::make_index_sequence<8>(),
                                                   std::make_index_sequence<24>()));

struct Row {
  const char* name;
  bool is_essential;
  Target* target;
  void* wrapper;
};

template <int kNumber, class Signature, class Handler>
Row row(const char* name) {
  using Made = decltype(wrapper_for<kNumber, Handler>(std::declval<Signature*>()));
  return {name, std::is_base_of_v<Essential, Handler>, &Made::target,
          reinterpret_cast<void*>(&Made::call)};
}

#define HPCPROF_ROW(name, signature, ...) row<__COUNTER__, signature, __VA_ARGS__>(name),
#define HPCPROF_ROWS(...) HPCPROF_ROW(__VA_ARGS__) HPCPROF_ROW(__VA_ARGS__)
#define FUNCTION(name, ...) HPCPROF_ROWS("MPI_" #name, Signatures::name, __VA_ARGS__)
#define LARGE(name, ...) HPCPROF_ROWS("MPI_" #name "_c", LargeSignatures::name, __VA_ARGS__)
const Row kRows[] = {
#include "collectors/mpi/functions.def"
};

}  // namespace

extern "C" BackendWrap hpcprof_mpi_wrap;

void* hpcprof_mpi_wrap(const char* name, void* next, void* mpi_library, const Host& host,
                       bool tracing) {
  attach_library(mpi_library, host, tracing);
  for (const Row& row : kRows) {
    if (std::strcmp(row.name, name) != 0) continue;
    if (!tracing && !row.is_essential) return next;
    using enum format::BufferPlace;
    row.target->functions = {{{row.name, kUnseen}, {row.name, kHost}, {row.name, kDevice}}};
    void* held = nullptr;
    if (row.target->next.compare_exchange_strong(held, next) || held == next) return row.wrapper;
  }
  return next;  // A third definition lies behind one of the first two, within a traced call.
}

}  // namespace hpcprof::mpi
