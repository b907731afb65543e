// The core's entry point: decides what this process is, and hands the shim its hooks.

#include <dlfcn.h>

#include "collectors/cpu/sampler/signal_mask.h"
#include "collectors/cpu/sampler/tick_signal.h"
#include "collectors/cpu/sampler/ticker.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/options/forwarding.h"
#include "common/options/injection.h"
#include "common/stacks/modules.h"
#include "common/stacks/unload_guard.h"
#include "preload/core_api.h"
#include "preload/fatal_signals.h"
#include "preload/life.h"
#include "preload/own_threads.h"
#include "preload/registry.h"
#include "preload/signal_actions.h"
#include "preload/threads.h"

namespace hpcprof {
namespace {

[[maybe_unused]] void say_left_out(Source source) {
  Recorder* recorder = life::recorder();
  if (recorder == nullptr || !recorder->options.traces(source)) return;
  const std::string name(kSourceNames[static_cast<size_t>(source)]);
  recorder->keep_file();
  recorder->notify(name, {name + " is not traced, because hpcprof was built without CUDA's "
                                 "headers; build it again with nvcc on PATH",
                          name});
}

constexpr Core kCore = {
    .thread_will_start = threads::will_start,
    .thread_did_not_start = threads::did_not_start,
    .exiting = life::exiting,
    .exec_will_happen = life::exec_will_happen,
    .exec_failed = life::exec_failed,
    .child_has_changed = life::child_has_changed,
    .forked_child_is_ready = life::forked_child_is_ready,
    .is_python_counting_threads = own_threads::is_python_counting,
    .program_stat = own_threads::program_stat,
    .library_may_unload =
        [](bool is_done) {
          if (is_done) stacks::unload_ends();
          counters::library_may_unload(is_done);
          ++stacks::unload_generation;
          if (current_log != nullptr && life::is_own_process())
            current_log->recorder.hold_binaries();
          if (!is_done) stacks::unload_begins();
        },
    .pause = life::pause,
    .resume = life::resume,
    .has_changed_capabilities = life::has_changed_capabilities,
    .shares_signal = signal_actions::is_shared,
    .adopt_handler = signal_actions::adopt,
    .sigaction = signal_actions::program_sigaction,
    .pthread_sigmask =
        [](int how, const sigset_t* set, sigset_t* previous) {
          return sampler::program_sigmask(life::host().hidden, how, set, previous);
        },
    .sigaltstack =
        [](const stack_t* wanted, stack_t* previous) {
          return sampler::program_sigaltstack(life::host().hidden, wanted, previous);
        },
    .signal_was_sent = fatal_signals::signal_was_sent,
    .private_signal =
        [] {
          const bool is_ours =
              sampler::has_tick_signal() && !sampler::program_handles_tick_signal();
          return is_ours ? sampler::kTickSignal : 0;
        },
    .is_tick =
        [](const siginfo_t& info) {
          return info.si_signo == sampler::kTickSignal && sampler::has_tick_signal() &&
                 sampler::is_tick(info);
        },
    .burst_guards = bursts::guards,
    .wrap_mpi = mpi::wrap,
    .traces_libc = osrt::is_on,
    .wrap_libc = osrt::wrap,
    .allocator_hooks = allocations::hooks,
    .gomp = {openmp::current_body,
             [](const gomp::Call& call) {
               const bool is_openacc = call.shape >= gomp::Shape::kAccCompute;
               return is_openacc ? openacc::wrap_gomp(call) : openmp::wrap_gomp(call);
             }},
    .start_ompt = openmp::start_ompt,
    .register_openacc = openacc::register_with,
#ifdef HPCPROF_WITH_CUDA
    .inject_cuda = [] { return nccl::cuda_is_starting(), cuda::inject(); },
#else
    .inject_cuda = [] { return say_left_out(Source::kCuda), std::span<const FunctionHook>(); },
#endif
#ifdef HPCPROF_WITH_NVTX
    .inject_nvtx = nvtx::inject,
    .inject_nvtx_extension = nvtx::inject_extension,
#else
    .inject_nvtx = [](const void* (*)(uint32_t)) { return say_left_out(Source::kNvtx), false; },
    .inject_nvtx_extension = [](const void*) { return false; },
#endif
};

// Children may run in another directory, or with another LD_LIBRARY_PATH.
void make_preload_absolute(std::string_view shim_path) {
  const char* list = get_variable("LD_PRELOAD");
  if (list == nullptr || shim_path.find_first_of(" :") != std::string_view::npos) return;
  std::string fixed;
  for (const std::string_view part : split(list, ':')) {
    for (const std::string_view entry : split(part, ' ')) {
      if (!fixed.empty()) fixed += ':';
      fixed += file_name(entry) == file_name(shim_path) ? shim_path : entry;
    }
  }
  if (fixed != list) set_variable("LD_PRELOAD", fixed);
}

std::span<char*> program_arguments;

// glibc passes these to every constructor.
[[gnu::constructor]] void remember_arguments(int count, char** words) {
  program_arguments = {words, static_cast<size_t>(count)};
}

}  // namespace

const Core* hpcprof_start(const HiddenFunctions& hidden, const char* shim_path) {
  const std::string executable = read_link("/proc/self/exe"), program(file_name(executable));
  if (is_remote_daemon(program)) {
    claim_injection_paths(shim_path, {});
    return nullptr;
  }
  take_forwarded_options();
  if (program == "hpcprof-run" || program == "hpcprof-report" || program == "hpcprof-ceilings")
    return nullptr;
  make_preload_absolute(shim_path);

  std::vector<std::string> complaints;
  Options options = options_from_environment(complaints);
  const RunMembership run = join_run(options);
  let_typed_commands_begin_runs();
  const std::vector<Source> taken = claim_injection_paths(shim_path, options);
  forward_to_other_nodes(program, shim_path, program_arguments);
  const auto rank = run.task ? std::optional(run.task->rank) : std::nullopt;
  if (!rank || rank == options.ranks.lowest()) {
    for (const std::string& complaint : complaints) log_line(complaint);
  }

  const bool record =
      !is_launcher(executable, program_arguments) && (!rank || options.ranks.contains(*rank));
  const std::string_view shim = shim_path;
  const std::string lib(shim.substr(0, shim.rfind('/')));
  Host host{hidden, lib + "/hpcprof", threads::adopt, life::recorder, life::ending};
  host.hidden.pthread_create = own_threads::counting(hidden.pthread_create);
  life::begin(std::move(host), options, run, record, lib + "/../bin/hpcprof-report",
              program_arguments);
  for (const Source source : taken) {
    const std::string name(kSourceNames[static_cast<size_t>(source)]);
    if (Recorder* recorder = life::recorder())
      recorder->notify(name, {injection_conflict(source), name});
  }
  return &kCore;
}

}  // namespace hpcprof
