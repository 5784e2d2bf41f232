#include "cli/child.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

#include "exporters/text.hpp"
#include "recording/failure.hpp"

namespace opscope::cli {
namespace {

// All but those that stop and continue a whole job, and those that report our own faults.
sigset_t signals_to_wait_for() {
  sigset_t signals;
  sigfillset(&signals);
  for (const int own : {SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT, SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&signals, own);
  return signals;
}

int wait_passing_signals(pid_t child, const sigset_t& signals) {
  for (int status = 0;;) {
    siginfo_t info{};
    if (sigwaitinfo(&signals, &info) < 0) continue;
    if (info.si_signo == SIGCHLD) {
      if (waitpid(child, &status, WNOHANG) == child) return status;
      continue;
    }
    // The terminal signals the whole job, so the child has had Ctrl-C already. A hang-up goes to the leader alone.
    const bool child_has_it = info.si_code == SI_KERNEL && !(info.si_signo == SIGHUP && getsid(0) == getpid());
    if (!child_has_it && (info.si_code == SI_KERNEL || info.si_pid != child)) kill(child, info.si_signo);
  }
}

}  // namespace

Ending run_child(std::vector<std::string> command) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);

  const sigset_t signals = signals_to_wait_for();
  sigset_t before;
  sigprocmask(SIG_BLOCK, &signals, &before);
  const auto inherited = std::signal(SIGCHLD, SIG_DFL);
  std::array<int, 2> exec_failure{};  // Closed by a successful exec.
  const pid_t child = pipe2(exec_failure.data(), O_CLOEXEC) == 0 ? fork() : -1;
  if (child < 0) throw Failure("cannot start {}: {}", command[0], describe_errno(errno));
  int error = 0;
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);  // The one signal that cannot be passed on by hand.
    std::signal(SIGCHLD, inherited);
    sigprocmask(SIG_SETMASK, &before, nullptr);
    execvp(words[0], words.data());
    error = errno;
    [[maybe_unused]] const ssize_t ignored = write(exec_failure[1], &error, sizeof error);
    _exit(error == ENOENT ? 127 : 126);
  }
  close(exec_failure[1]);
  const bool started = read(exec_failure[0], &error, sizeof error) <= 0;
  close(exec_failure[0]);
  if (!started) warn(fmt::format("cannot run {}: {}", exporters::printable(command[0]), describe_errno(error)));

  const int status = wait_passing_signals(child, signals);
  sigprocmask(SIG_SETMASK, &before, nullptr);
  if (WIFSIGNALED(status)) return {128 + WTERMSIG(status), WTERMSIG(status), started};
  return {WEXITSTATUS(status), 0, started};
}

int end_like(const Ending& ending) {
  if (ending.signal != 0) {
    const rlimit no_core{};  // Ours would replace the child's.
    setrlimit(RLIMIT_CORE, &no_core);
    std::signal(ending.signal, SIG_DFL);
    std::raise(ending.signal);
  }
  return ending.status;
}

}  // namespace opscope::cli
