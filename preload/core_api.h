// What the shim and the core know of each other. The shim holds the names that hide libc's and
// MPI's, and needs only libc. Every decision is the core's, which the shim loads from beside itself
// and keeps out of the program's sight.
#pragma once

#include <pthread.h>
#include <sys/resource.h>

#include <csignal>
#include <cstdint>
#include <span>
#include <string_view>

#include "collectors/api/allocator_hooks.h"
#include "collectors/api/burst_guards.h"
#include "collectors/api/function_hook.h"
#include "collectors/api/gomp_entries.h"
#include "collectors/api/hidden_functions.h"
#include "collectors/osrt/symbols.h"

namespace hpcprof {

// A thread's first function, whatever it returns.
struct ThreadStart {
  void* (*routine)(void*);
  void* argument;
};

struct Core {
  // Returns what the new thread is to run instead. If the thread is not made, call the second.
  ThreadStart (*thread_will_start)(ThreadStart start, const pthread_attr_t* attributes);
  void (*thread_did_not_start)(ThreadStart wrapped);

  // These four are safe in a signal handler and after vfork.
  void (*exiting)(int status);
  void (*exec_will_happen)();
  void (*exec_failed)();
  void (*child_has_changed)(pid_t child, int wait_status, const rusage& usage);

  void (*forked_child_is_ready)();
  // From 3.12 on, Python opens /proc/self/stat after a fork, and warns if it shows other threads.
  bool (*is_python_counting_threads)(const char* path);
  std::string_view (*program_stat)(std::span<char> buffer);

  void (*library_may_unload)(bool is_done);

  // For a system call that only a process with one thread may make. If `pause` is true, our threads
  // are gone until `resume`.
  bool (*pause)();
  void (*resume)();
  // Whether the calling thread's capabilities are no longer those that our threads were made with.
  bool (*has_changed_capabilities)();

  // Whether this is the sampler's signal, whose action in the kernel must never change.
  bool (*shares_signal)(int number);
  sighandler_t (*adopt_handler)(int number, sighandler_t previous);  // See signal_actions.h.
  int (*sigaction)(int number, const struct sigaction* wanted, struct sigaction* previous);
  int (*pthread_sigmask)(int how, const sigset_t* set, sigset_t* previous);
  int (*sigaltstack)(const stack_t* wanted, stack_t* previous);
  void (*signal_was_sent)(pid_t target, int number);
  // The signal that only the profiler has a use for, or 0.
  int (*private_signal)();
  bool (*is_tick)(const siginfo_t& info);

  // Null unless bursts are on.
  const BurstGuards* (*burst_guards)();

  void* (*wrap_mpi)(const char* symbol, void* next, void* mpi_library);
  bool (*traces_libc)();
  void (*wrap_libc)(osrt::Addresses& definitions);
  // Null unless the heap is traced.
  const AllocatorHooks* (*allocator_hooks)();

  gomp::Hooks gomp;
  // An OpenMP runtime is starting. Returns the tool that it is to use.
  void* (*start_ompt)(void* other_tool);
  void (*register_openacc)(void* acc_prof_register);

  // The CUDA driver is starting. Returns the functions of CUPTI whose calls we must see.
  std::span<const FunctionHook> (*inject_cuda)();
  // A library makes its first NVTX call. False if we have no use for its calls.
  bool (*inject_nvtx)(const void* (*get_export_table)(uint32_t id));
  // The same for one of NVTX's extensions.
  bool (*inject_nvtx_extension)(const void* extension);
};

// The core's one entry point. Null if there is nothing to do in this process.
extern "C" const Core* hpcprof_start(const HiddenFunctions& hidden, const char* shim_path);

}  // namespace hpcprof
