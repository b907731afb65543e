#include "base/overview.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"
#include "base/output_path.h"
#include "base/system.h"

namespace hpcprof {

OverviewCommand::OverviewCommand(const std::string& report_program, const Options& options,
                                 const RunMembership& run)
    : words_{report_program, expand_output_pattern(options.output), "--run-id", run.id} {
  if (!run.outside_launcher) words_.insert(words_.end(), {"--wait", "3s"});
  for (std::string& word : words_) arguments_.push_back(word.data());
  arguments_.push_back(nullptr);
}

void OverviewCommand::run() const {
  const SignalsBlocked no_sigchld_for_the_program;
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  pid_t child = 0;
  const int error =
      posix_spawn(&child, arguments_[0], &actions, &attributes, arguments_.data(), environ);
  if (error == 0) {
    int status = 0;
    if (waitpid(child, &status, 0) == child && WIFSIGNALED(status)) {
      log_line("--stats: hpcprof-report was ended by a signal; the profile is in " + words_[1]);
    }
  } else {
    log_line("--stats cannot run " + words_[0] + ": " + error_text(error) +
             "; keep the install's bin and lib directories side by side");
  }
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
}

}  // namespace hpcprof
