#include "tools/run/supervise.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "base/log.h"
#include "base/system.h"
#include "tools/run/program.h"

namespace hpcprof::run {

int supervise(const std::vector<std::string>& words) {
  sigset_t awaited;
  sigfillset(&awaited);
  for (const int job_control : {SIGTSTP, SIGTTIN, SIGTTOU}) sigdelset(&awaited, job_control);
  sigset_t original;
  sigprocmask(SIG_BLOCK, &awaited, &original);
  const auto original_sigchld = signal(SIGCHLD, SIG_DFL);  // If ignored, there is no status.

  const pid_t child = fork();
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);  // The one signal that cannot be passed on.
    signal(SIGCHLD, original_sigchld);
    sigprocmask(SIG_SETMASK, &original, nullptr);
    _exit(execute(words));
  }
  if (child < 0) {
    log_line("cannot start a process: " + error_text(errno) + "; raise ulimit -u");
    std::exit(kCannotExecute);
  }
  int status = 0;
  while (waitpid(child, &status, WNOHANG) != child) {
    siginfo_t info{};
    const int number = sigwaitinfo(&awaited, &info);
    // What the terminal sends has reached the program already.
    if (number > 0 && number != SIGCHLD && info.si_code <= 0 && info.si_pid != child) {
      kill(child, number);
    }
  }
  return status;
}

void end_like(int wait_status) {
  if (!WIFSIGNALED(wait_status)) std::exit(WEXITSTATUS(wait_status));
  const int number = WTERMSIG(wait_status);
  const rlimit no_core{0, 0};  // It would replace the program's.
  setrlimit(RLIMIT_CORE, &no_core);
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, number);
  signal(number, SIG_DFL);
  sigprocmask(SIG_UNBLOCK, &only, nullptr);
  raise(number);
  std::exit(128 + number);
}

}  // namespace hpcprof::run
