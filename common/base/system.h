// Thin calls into the operating system, fit for use inside someone else's process.
#pragma once

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <string>
#include <string_view>

#include "common/base/arch/system_call.h"

namespace hpcprof {

// Bash has a getenv and a setenv of its own, which do not work before its main. These avoid them.
const char* get_variable(std::string_view name);
void set_variable(const std::string& name, const std::string& value);
void unset_variable(const std::string& name);

// For files under /proc and /sys. Empty if it cannot be read.
std::string read_small_file(const std::string& path);
std::string read_link(const std::string& path);

// For a link in /proc/PID/fd. What has no path goes by its kind, as in "[pipe]", not by its inode.
std::string name_of_link_target(std::string_view target);

// With its parents. Returns an error number.
int make_directories(const std::string& path);

std::string host_name();
std::string error_text(int error);

// Points `function` at a symbol of a loaded library. False, and null, if there is none.
template <class Function>
bool bind_symbol(void* library, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(library, name));
  return function != nullptr;
}

// Sleeps while `word` is `seen`, for at most `timeout_ns`. Both are safe in a signal handler.
void futex_wait(const std::atomic<uint32_t>& word, uint32_t seen, uint64_t timeout_ns);
void futex_wake_all(const std::atomic<uint32_t>& word);

using CreateThread = int (*)(pthread_t*, const pthread_attr_t*, void* (*)(void*), void*);

// Starts one of the profiler's own threads, which take no signal. Returns an error number.
int start_quiet_thread(CreateThread create, pthread_t& thread, void* (*body)(void*),
                       void* argument);

// The CPU time that all such threads have used so far.
uint64_t quiet_threads_cpu_ns();

class ErrnoKeeper {
 public:
  ErrnoKeeper() = default;
  ErrnoKeeper(const ErrnoKeeper&) = delete;
  ~ErrnoKeeper() { errno = saved_; }

 private:
  int saved_ = errno;
};

// It goes straight to the kernel, since the shim's pthread_sigmask lets ticks through.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    set(all, &saved_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { set(saved_, nullptr); }

 private:
  static void set(const sigset_t& mask, sigset_t* previous) {
    arch::system_call(SYS_rt_sigprocmask, SIG_SETMASK, reinterpret_cast<uint64_t>(&mask),
                      reinterpret_cast<uint64_t>(previous), sizeof(uint64_t));
  }

  sigset_t saved_{};
};

}  // namespace hpcprof
