#include "preload/signal_actions.h"

#include <ucontext.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstring>
#include <utility>

#include "collectors/cpu/bursts/loader.h"
#include "collectors/cpu/sampler/signal_mask.h"
#include "collectors/cpu/sampler/tick_signal.h"
#include "collectors/cpu/sampler/ticker.h"
#include "common/base/system.h"
#include "preload/fatal_signals.h"
#include "preload/life.h"
#include "preload/malloc_lock.h"

extern "C" [[gnu::weak]] void __tsan_init();

namespace hpcprof::signal_actions {
namespace {

using Handler = void (*)(int, siginfo_t*, void*);

// What the program last asked for.
struct Action {
  std::atomic<Handler> handler;  // The last one, kept for a signal that is already on its way.
  std::atomic<int> flags;
  std::atomic<uint64_t> mask;
};

const HiddenFunctions* libc;
std::array<Action, NSIG> actions;
bool leaves_defaults_alone;
[[gnu::tls_model("initial-exec")]] constinit thread_local bool heap_is_in_use = false;

bool is_number(int number) { return number > 0 && number < NSIG; }

bool ends_process_by_default(int number) {
  constexpr int kFirstRealTime = 32;
  for (const int other :
       {SIGKILL, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT, SIGCHLD, SIGURG, SIGWINCH}) {
    if (number == other) return false;
  }
  return number < kFirstRealTime && !leaves_defaults_alone;
}

[[gnu::noinline]] bool prepare_for_handler(int number, const siginfo_t* info, void* context) {
  const ErrnoKeeper keep;
  fatal_signals::handler_begins(number, info, static_cast<const ucontext_t*>(context));
  // The kernel has gone back to the real default.
  if ((static_cast<unsigned>(actions[number].flags) & SA_RESETHAND) != 0) adopt(number, SIG_DFL);
  return malloc_lock::release_if_interrupted();
}

// Mostly it ends in a tail call, and so leaves no frame of ours in the handler's backtraces.
void run_handler(int number, siginfo_t* info, void* context) {
  // The kernel would have taken the default action for a fault that the thread has blocked.
  if (sampler::is_blocked_for_program(number, static_cast<const ucontext_t*>(context))) {
    return fatal_signals::end_process(number, info, context);
  }
  const Handler handler = actions[number].handler;
  const bool has_interrupted_malloc = prepare_for_handler(number, info, context);
  if (!has_interrupted_malloc && number != SIGABRT) return handler(number, info, context);
  const bool was_in_use = std::exchange(heap_is_in_use, heap_is_in_use || has_interrupted_malloc);
  handler(number, info, context);
  heap_is_in_use = was_in_use;
  if (number == SIGABRT) fatal_signals::abort_handler_has_returned();
}

sighandler_t as_plain(Handler handler) {
  return reinterpret_cast<sighandler_t>(reinterpret_cast<void (*)()>(handler));
}

// Bursts must see a signal before anything else does.
sighandler_t for_kernel(Handler ours) {
  const BurstGuards* guards = bursts::guards();
  return guards != nullptr ? guards->wrap_handler(as_plain(ours)) : as_plain(ours);
}

sighandler_t from_kernel(sighandler_t handler) {
  const BurstGuards* guards = bursts::guards();
  return guards != nullptr ? guards->unwrap_handler(handler) : handler;
}

bool is_ours(sighandler_t handler) {
  return handler == as_plain(run_handler) || handler == as_plain(fatal_signals::end_process);
}

// Remembers the program's action, and returns the one to give the kernel.
struct sigaction stand_in_for(int number, const struct sigaction& wanted) {
  const bool is_default = wanted.sa_handler == SIG_DFL;
  if (wanted.sa_handler == SIG_IGN || (is_default && !ends_process_by_default(number)) ||
      is_ours(from_kernel(wanted.sa_handler))) {
    return wanted;
  }
  uint64_t mask = 0;
  std::memcpy(&mask, &wanted.sa_mask, sizeof mask);
  actions[number].flags = wanted.sa_flags;
  actions[number].mask = mask;
  struct sigaction ours = wanted;
  if (is_default) {
    ours.sa_handler = for_kernel(fatal_signals::end_process);
    ours.sa_flags = SA_SIGINFO | SA_ONSTACK;
    sigfillset(&ours.sa_mask);
  } else {
    actions[number].handler = wanted.sa_sigaction;
    ours.sa_handler = for_kernel(run_handler);
    ours.sa_flags |= SA_SIGINFO;
    sampler::let_ticks_into_handler(ours.sa_mask);
  }
  return ours;
}

// A copy of an Action, taken before it changes.
struct Remembered {
  explicit Remembered(const Action& action)
      : handler(action.handler), flags(action.flags), mask(action.mask) {}

  // Turns what the kernel had into what the program had asked for.
  void show(struct sigaction& action) const {
    action.sa_handler = from_kernel(action.sa_handler);
    if (action.sa_handler == as_plain(run_handler)) {
      action.sa_sigaction = handler;
      action.sa_flags = (action.sa_flags & ~SA_SIGINFO) | (flags & SA_SIGINFO);
      if ((mask >> (sampler::kTickSignal - 1) & 1) != 0) {
        sigaddset(&action.sa_mask, sampler::kTickSignal);
      }
    } else if (action.sa_handler == as_plain(fatal_signals::end_process)) {
      action.sa_handler = SIG_DFL;
      action.sa_flags = flags;
      std::memcpy(&action.sa_mask, &mask, sizeof mask);
    }
  }

  Handler handler;
  int flags;
  uint64_t mask;
};

// A child of vfork has actions of its own, but shares our memory.
bool may_stand_in(int number) {
  return libc != nullptr && is_number(number) && number != SIGKILL && number != SIGSTOP &&
         life::is_own_process();
}

void stand_in(int number) {
  struct sigaction action {};
  if (libc->sigaction(number, nullptr, &action) != 0) return;
  if (is_ours(from_kernel(action.sa_handler))) return;
  if (action.sa_handler == SIG_DFL) {
    // SA_RESETHAND leaves the flags of our handler behind.
    action.sa_flags &= ~SA_SIGINFO | actions[number].flags;
  }
  const struct sigaction ours = stand_in_for(number, action);
  if (ours.sa_handler != action.sa_handler) libc->sigaction(number, &ours, nullptr);
}

// It takes one system call and not two where the action is as exec left it. Any other is put back,
// so the signal must be blocked and not pending.
void stand_in_for_default(int number) {
  struct sigaction previous {};
  const struct sigaction ours = stand_in_for(number, previous);
  if (libc->sigaction(number, &ours, &previous) != 0) return;
  if (previous.sa_handler == SIG_DFL && previous.sa_flags == 0) return;
  libc->sigaction(number, &previous, nullptr);
  stand_in(number);
}

}  // namespace

void begin(const HiddenFunctions& hidden) {
  libc = &hidden;
  // The first process of a PID namespace ignores signals that would end another. ThreadSanitizer
  // holds a handler back, perhaps for ever.
  leaves_defaults_alone = getpid() == 1 || __tsan_init != nullptr;
  malloc_lock::find();
  const SignalsBlocked meanwhile;
  sigset_t pending;
  sigpending(&pending);
  for (int number = 1; number < NSIG; ++number) {
    if (!ends_process_by_default(number)) continue;
    sigismember(&pending, number) != 0 ? stand_in(number) : stand_in_for_default(number);
  }
}

bool is_shared(int number) {
  return number == sampler::kTickSignal && sampler::has_tick_signal() && life::is_own_process();
}

int program_sigaction(int number, const struct sigaction* wanted, struct sigaction* previous) {
  if (is_shared(number)) return sampler::program_sigaction(wanted, previous);
  const HiddenFunctions& hidden = life::host().hidden;
  if (!is_number(number)) return hidden.sigaction(number, wanted, previous);
  const Remembered before(actions[number]);
  struct sigaction ours {};
  if (wanted != nullptr && may_stand_in(number)) wanted = &(ours = stand_in_for(number, *wanted));
  if (hidden.sigaction(number, wanted, previous) != 0) return -1;
  if (previous != nullptr) before.show(*previous);
  return 0;
}

sighandler_t adopt(int number, sighandler_t previous) {
  if (previous == SIG_ERR || !is_number(number)) return previous;
  struct sigaction shown {};
  shown.sa_handler = previous;
  Remembered(actions[number]).show(shown);
  if (may_stand_in(number)) stand_in(number);
  return shown.sa_handler;
}

bool ends_process(int number) {
  struct sigaction action {};
  return libc != nullptr && is_number(number) && libc->sigaction(number, nullptr, &action) == 0 &&
         from_kernel(action.sa_handler) == as_plain(fatal_signals::end_process);
}

bool is_heap_in_use() { return heap_is_in_use; }

}  // namespace hpcprof::signal_actions
