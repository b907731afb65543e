// Preloaded into a program, this walks the stack at each SIGPROF with our walker and with
// libunwind. At exit it prints how often they agreed, and what each took.
//
// Our walk for a blocked thread starts from the stack pointer and the program counter alone, so it
// is tried at the same moments too.

#define UNW_LOCAL_ONLY
#include <libunwind.h>
#include <link.h>
#include <pthread.h>
#include <sys/time.h>

#include <algorithm>
#include <cinttypes>
#include <csignal>
#include <cstdio>

#include "common/base/clock.h"
#include "common/base/system.h"
#include "common/stacks/blocked_walk.h"
#include "common/stacks/memory.h"
#include "common/stacks/unwind_table.h"

namespace {

using namespace hpcprof;
using stacks::CodeAddress;
using stacks::Walk;

constexpr size_t kDepth = 1024;

struct Tally {
  uint64_t same = 0, cut = 0, wrong = 0;  // A cut stack is right as far as it goes.

  void add(Walk walk, std::span<const CodeAddress> ours, std::span<const CodeAddress> theirs) {
    const bool is_prefix = walk.depth <= theirs.size() &&
                           std::ranges::equal(ours.first(walk.depth), theirs.first(walk.depth));
    const bool is_complete = walk.end == Walk::End::kComplete;
    ++(!is_prefix || (is_complete && walk.depth < theirs.size()) ? wrong
       : is_complete                                             ? same
                                                                 : cut);
  }
};

pid_t main_thread;
stacks::AddressRange main_stack, loader;
Tally ticked, blocked;
uint64_t ticks, unjudged, frame_count;
std::array<uint64_t, 3> spent_ns;
std::array<CodeAddress, kDepth> ours, theirs;
std::array<uint64_t, kDepth> stack_pointers;
std::array<void*, kDepth> addresses;

// libunwind takes the loader's lock, and reads each library on the loader's list. So it would hang
// while this thread is half way into that lock or out of it, and crash while a library is unmapped.
bool is_loader_changing(const arch::Registers& registers) {
  const auto is_half_held_lock = [](uint64_t address) {
    if (address % 8 != 0 || !loader.holds(address, sizeof(pthread_mutex_t))) return false;
    const auto& lock = reinterpret_cast<const pthread_mutex_t*>(address)->__data;
    return lock.__kind == PTHREAD_MUTEX_RECURSIVE && lock.__lock != 0 &&
           (lock.__owner == 0 || lock.__count == 0);
  };
  return _r_debug.r_state == r_debug::RT_DELETE ||
         std::ranges::any_of(registers, is_half_held_lock);
}

// Returns the depth, or 0 if libunwind itself loses its way.
size_t step_with_libunwind(ucontext_t& context) {
  unw_cursor_t cursor;
  unw_init_local2(&cursor, reinterpret_cast<unw_context_t*>(&context), UNW_INIT_SIGNAL_FRAME);
  size_t depth = 0;
  int result = 1;
  for (; result > 0 && depth < kDepth; result = unw_step(&cursor)) {
    unw_word_t pc = 0;
    unw_get_reg(&cursor, UNW_REG_IP, &pc);
    theirs[depth] = depth > 0 ? pc - 1 : pc;
    ++depth;
  }
  return result == 0 && depth > 1 ? depth : 0;
}

// Returns the depth, or 0 if some frame has no unwind entry, where libunwind only guesses.
size_t name_frames(size_t depth) {
  for (CodeAddress& code : std::span(theirs).first(depth)) {
    const auto mapping = stacks::find_mapping(code);
    if (!mapping || stacks::unwind_entry_around(*mapping, code).high == 0) return 0;
    code = mapping->name(code);
  }
  return depth;
}

void on_tick(int /*number*/, siginfo_t* /*info*/, void* untyped) {
  const ErrnoKeeper keep;
  if (arch::thread_id() != main_thread) return;
  auto& context = *static_cast<ucontext_t*>(untyped);
  const arch::Registers registers = arch::registers_of(context);
  const auto signal_return = reinterpret_cast<uint64_t>(__builtin_return_address(0));
  if (is_loader_changing(registers)) return;

  Walk walk{};
  size_t depth = 0;
  // Whichever goes first meets the cache misses, so they take turns, and only that one is timed.
  const size_t first = ticks++ % 3;
  for (size_t turn = first; turn < first + 3; ++turn) {
    const uint64_t start_ns = now_ns();
    if (turn % 3 == 0)
      walk = stacks::walk_stack(registers, main_stack, signal_return, ours, stack_pointers);
    if (turn % 3 == 1) depth = step_with_libunwind(context);
    if (turn % 3 == 2) unw_backtrace(addresses.data(), kDepth);
    if (turn == first) spent_ns[first] += now_ns() - start_ns;
  }
  frame_count += walk.depth;

  const auto truth = std::span(theirs).first(name_frames(depth));
  if (truth.empty()) return void(++unjudged);
  ticked.add(walk, ours, truth);
  walk =
      stacks::walk_blocked_stack(registers[arch::kStackPointer], registers[arch::kProgramCounter],
                                 signal_return, ours, stack_pointers);
  blocked.add(walk, ours, truth);
}

void set_period(suseconds_t microseconds) {
  const itimerval schedule{{0, microseconds}, {0, microseconds}};
  setitimer(ITIMER_PROF, &schedule, nullptr);
}

FILE* report;

[[gnu::constructor]] void begin() {
  unsetenv("LD_PRELOAD");  // NOLINT(concurrency-mt-unsafe): there is one thread
  report = fopen("oracle.txt", "we");
  main_thread = arch::thread_id();
  main_stack = stacks::current_stack();
  loader = stacks::find_mapping(_r_debug.r_ldbase).value_or(stacks::Mapping{}).range;
  unw_backtrace(addresses.data(), kDepth);  // It allocates its caches.
  struct sigaction action {};
  action.sa_sigaction = on_tick;
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  sigaction(SIGPROF, &action, nullptr);
  set_period(1000);
}

[[gnu::destructor]] void end() {
  if (arch::thread_id() != main_thread) return;
  set_period(0);
  const std::pair<const char*, uint64_t> figures[] = {{"same", ticked.same},
                                                      {"cut", ticked.cut},
                                                      {"wrong", ticked.wrong},
                                                      {"blocked_same", blocked.same},
                                                      {"blocked_cut", blocked.cut},
                                                      {"blocked_wrong", blocked.wrong},
                                                      {"unjudged", unjudged},
                                                      {"frames", frame_count},
                                                      {"our_ns", spent_ns[0]},
                                                      {"unw_step_ns", spent_ns[1]},
                                                      {"unw_backtrace_ns", spent_ns[2]}};
  for (const auto& [name, value] : figures) fprintf(report, "%s %" PRIu64 "\n", name, value);
  fclose(report);
}

}  // namespace
