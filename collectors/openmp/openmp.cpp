#include "collectors/openmp/openmp.h"

#include "collectors/openmp/ompt.h"
#include "collectors/openmp/team_stacks.h"
#include "collectors/openmp/team_thread.h"

extern "C" [[gnu::weak]] void __tsan_init();

namespace hpcprof::openmp {
namespace {

const Host* host;
bool is_traced;

void start(const Host& process, Recorder& recorder) {
  host = &process;
  is_traced = recorder.options.traces(Source::kOpenMp);
  if (is_traced) team_hook = stack_in_team;
}

// A runtime looks for these only if we decline.
bool is_other_tool_waiting() {
  const char* libraries = get_variable("OMP_TOOL_LIBRARIES");
  return (libraries != nullptr && *libraries != '\0') || __tsan_init != nullptr;
}

}  // namespace

const Collector kCollector = {start, nullptr, nullptr};

[[gnu::noinline, gnu::cold]] TeamThread* TeamThread::adopt() {
  if (!is_traced) return nullptr;
  const ErrnoKeeper keep;
  ThreadLog* log = host->adopt_thread();
  if (log == nullptr) return nullptr;
  log->set_state(Source::kOpenMp, std::make_unique<TeamThread>(*log));
  return log->state<TeamThread>(Source::kOpenMp);
}

void* start_ompt(void* other_tool) {
  Recorder* recorder = is_traced ? host->recorder() : nullptr;
  if (recorder == nullptr) return other_tool;
  const char* why =
      "the runtime takes one tool, and the program has another; unset OMP_TOOL_LIBRARIES, or run "
      "without that tool or ThreadSanitizer";
  if (other_tool == nullptr && !is_other_tool_waiting()) {
#ifdef HPCPROF_WITH_OMPT
    return ompt_tool();
#else
    why = "hpcprof was built without omp-tools.h; install libomp's headers and build it again";
#endif
  }
  recorder->keep_file();
  recorder->notify("openmp", {std::string("OpenMP is not traced: ") + why, "openmp"});
  return other_tool;
}

}  // namespace hpcprof::openmp
