#include "preload/life.h"

#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "collectors/cpu/sampler/signal_mask.h"
#include "common/base/hash.h"
#include "common/base/log.h"
#include "common/base/secrets.h"
#include "common/base/text.h"
#include "common/format/launch_records.h"
#include "common/options/output_path.h"
#include "common/options/overview.h"
#include "preload/fatal_signals.h"
#include "preload/own_threads.h"
#include "preload/registry.h"
#include "preload/signal_actions.h"
#include "preload/threads.h"
#include "writer/lineage.h"
#include "writer/output/descriptors.h"
#include "writer/output/file_sink.h"

extern "C" [[gnu::weak]] const char* Py_GetVersion();

namespace hpcprof::life {
namespace {

// Those of one thread: its secure bits, then its capability sets.
using Capabilities = std::array<uint32_t, 7>;

Capabilities own_capabilities() {
  const ErrnoKeeper keep;
  Capabilities held = {static_cast<uint32_t>(prctl(PR_GET_SECUREBITS))};
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  syscall(SYS_capget, &header, &held[1]);
  return held;
}

struct State {
  Host host;
  Options options;
  std::string directory;
  format::Process identity;
  std::string arguments;  // As they were at the start, each with a null byte.
  std::optional<int> launched_rank;
  std::optional<format::Launch> launch;
  std::string original_stderr;
  Capabilities capabilities{};
  bool records = false;
  pid_t pid = getpid();
  std::atomic<Recorder*> recorder = nullptr;
  std::atomic<const OverviewCommand*> overview = nullptr;
};

// Never destroyed: we go on after every destructor has run.
State* state;

std::string joined(std::span<char* const> arguments) {
  constexpr size_t kMaxBytes = 64 << 10;
  std::string text;
  for (const char* word : arguments) {
    if (word == nullptr || text.size() >= kMaxBytes) break;
    text.append(word, strnlen(word, kMaxBytes - text.size())) += '\0';
  }
  return text;
}

format::Launch launch_record(const Task& task) {
  format::Launch launch{task.job.empty() ? "" : hex(hash_bytes(task.job)), task.is_spawned};
  if (task.is_torch_worker) {
    launch.rank = task.rank;
    launch.size = task.size.value_or(0);
  }
  return launch;
}

// On the recording thread, so a process that ends at once does not pay for it.
void describe(format::Process& process) {
  process.boot = clock_identity();
  process.command = masked_command(state->arguments);
}

void start_recording() {
  state->capabilities = own_capabilities();
  format::Process process = state->identity;
  process.pid = static_cast<uint32_t>(state->pid);
  process.parent_pid = static_cast<uint32_t>(getppid());
  std::string stem = FileSink::stem_for(process.pid);
  auto fresh = std::make_unique<Recorder>(
      state->options, std::move(process),
      std::make_unique<FileSink>(state->directory, std::move(stem), state->launched_rank,
                                 state->original_stderr),
      state->host.hidden.pthread_create);
  if (const int error = fresh->start(describe)) {
    // EINVAL: the process has entered a PID namespace, which is no trouble of the user's.
    if (error != EINVAL && has_stderr(state->original_stderr)) {
      log_line("this process is not recorded, because it cannot start a thread: " +
               error_text(error) + "; raise ulimit -u");
    }
    return;
  }
  if (state->launch) fresh->define(*state->launch);
  if (const std::string line = untraced_notice(state->options); !line.empty()) {
    fresh->notify("untraced", {line, ""});
  }
  for (const Collector* collector : kCollectors) {
    if (collector->start != nullptr) collector->start(state->host, *fresh);
  }
  state->recorder = fresh.release();
  threads::adopt();
}

// The child lets go of the parent's recording, unwritten records and all. Its own starts later,
// when every library's fork handler has run and a thread can safely be made.
void after_fork_in_child() {
  state->pid = getpid();
  state->overview = nullptr;
  own_threads::after_fork_in_child();
  fatal_signals::after_fork_in_child();
  threads::after_fork_in_child();
  if (Recorder* inherited = state->recorder.exchange(nullptr)) inherited->abandon();
}

void finish(format::State how, int status) {
  const ErrnoKeeper keep;
  if (Recorder* current = is_own_process() ? recorder() : nullptr) current->finish(how, status);
}

void ending_abruptly() {
  for (const Collector* collector : kCollectors) {
    if (collector->ending_abruptly != nullptr) collector->ending_abruptly();
  }
}

// By exit or exec.
void leave(format::State how, int status) {
  if (!is_own_process()) return;
  fatal_signals::yield_to_dying_thread();
  fatal_signals::note_handled_crash();
  if (how == format::State::kExit) ending_abruptly();  // After exit, nothing is left for it.
  finish(how, status);
  fatal_signals::yield_to_dying_thread();
}

void carry_on() {
  if (Recorder* current = is_own_process() ? recorder() : nullptr) current->resume();
}

// False if our threads run on.
bool stop_recording(format::State how) {
  Recorder* current = recorder();
  if (current == nullptr) return false;
  finish(how, 0);
  if (!current->stop()) return false;
  threads::release();
  state->recorder = nullptr;
  return true;
}

}  // namespace

void begin(Host host, const Options& options, const RunMembership& run, bool record,
           const std::string& report_program, std::span<char* const> arguments) {
  state = new State;
  state->host = std::move(host);
  state->options = options;
  state->records = record;
  if (OverviewCommand::is_wanted(options) && run.speaks)
    state->overview = new OverviewCommand(report_program, options, run);
  // Registered before main and for no library, it runs after all destructors, which may call MPI.
  on_exit(
      [](int status, void* /*argument*/) {
        if (state->overview != nullptr) std::fflush(stdout);
        exiting(status);
      },
      nullptr);
  if (!record) return;
  state->directory = expand_output_pattern(options.output) + "/" + run.id;
  state->identity.run = run.id;
  state->identity.host = host_name();
  state->arguments = joined(arguments);
  if (run.task) {
    state->launched_rank = run.task->rank;
    state->launch = launch_record(*run.task);
  }
  state->original_stderr = program_stderr();
  pthread_atfork(nullptr, own_threads::after_fork_in_parent, after_fork_in_child);
  threads::begin();
  signal_actions::begin(state->host.hidden);
  start_recording();
  if (recorder() != nullptr && Py_GetVersion != nullptr) recorder()->look_for_python();
}

const Host& host() { return state->host; }

Recorder* recorder() { return state->recorder; }

bool is_own_process() { return getpid() == state->pid; }

void exiting(int status) {
  leave(format::State::kExit, status & 0xff);
  if (!is_own_process()) return;
  if (const OverviewCommand* overview = state->overview.exchange(nullptr)) overview->run();
}

void exec_will_happen() {
  leave(format::State::kExec, 0);
  sampler::restore_mask_for_exec();
}

void exec_failed() {
  sampler::let_ticks_through();
  carry_on();
}

void dying() {
  ending_abruptly();
  finish(format::State::kSignal, 0);
}

void may_be_dying() {
  finish(format::State::kSignal, 0);
  carry_on();
}

void child_has_changed(pid_t child, int wait_status, const rusage& usage) {
  if (!WIFEXITED(wait_status) && !WIFSIGNALED(wait_status)) return;
  const ErrnoKeeper keep;
  if (Recorder* current = is_own_process() ? recorder() : nullptr) {
    current->note_child_end(child_end(child, wait_status, usage));
  }
}

void forked_child_is_ready() {
  const ErrnoKeeper keep;
  // Starting a thread takes memory from the program's heap.
  if (signal_actions::is_heap_in_use()) return;
  if (state->records && is_own_process() && recorder() == nullptr) start_recording();
}

bool pause() {
  if (!state->records || !is_own_process() || !threads::is_alone()) return false;
  if (!stop_recording(format::State::kExec)) return false;
  // The kernel lets go of a thread a little after it can be joined.
  const timespec nap = to_timespec(kMillisecond);
  for (int tries = 0; tries < 100 && own_threads::program_thread_count() > 1; ++tries)
    nanosleep(&nap, nullptr);
  return true;
}

void resume() { forked_child_is_ready(); }

bool has_changed_capabilities() { return own_capabilities() != state->capabilities; }

void ending() {
  for (const Collector* collector : kCollectors) {
    if (collector->ending != nullptr) collector->ending();
  }
}

void last_thread_ends() {
  ending();
  stop_recording(format::State::kExit);
}

}  // namespace hpcprof::life
