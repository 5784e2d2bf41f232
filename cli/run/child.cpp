#include "cli/run/child.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

#include "base/failure.hpp"
#include "base/scratch.hpp"
#include "base/text.hpp"
#include "cli/run/signal_relay.hpp"
#include "exporters/text/text.hpp"
#include "plugin/options/options.hpp"

namespace opscope::cli {
namespace {

ChildEnding ending_if_interrupted;

// Another process may wait for the command to close a pipe or release a lock. Our copies must not keep those open.
void close_inherited_descriptors() {
  for (const std::filesystem::path& entry : paths_in("/proc/self/fd")) {
    const int descriptor = parse_number<int>(entry.filename().string()).value_or(-1);
    if (descriptor > STDERR_FILENO && fcntl(descriptor, F_GETFD) == 0) close(descriptor);
  }
  const File nothing("/dev/null", O_RDWR);
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO}) dup2(nothing.descriptor(), descriptor);
}

}  // namespace

std::vector<char*> c_words(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

ChildEnding run_child(std::vector<std::string> command, const std::function<void(pid_t, int)>& reaped) {
  const std::vector<char*> words = c_words(command);
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, &before);
  const auto inherited = std::signal(SIGCHLD, SIG_DFL);
  std::array<int, 2> exec_failure{};  // Closed by a successful exec.
  const pid_t child = pipe2(exec_failure.data(), O_CLOEXEC) == 0 ? fork() : -1;
  if (child < 0) throw Failure("cannot start {}: {}", command[0], describe_errno(errno));
  int error = 0;
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);  // We cannot forward SIGKILL, so the kernel sends it when we die.
    if (getpgrp() == getppid()) setenv(plugin::kRunGroupVariable, fmt::format("{} {}", getpid(), getpgrp()).c_str(), 1);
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

  // In a pipeline, other programs share the terminal with us.
  const bool leads_terminal = getpgrp() == getpid() && isatty(STDIN_FILENO) != 0 && isatty(STDOUT_FILENO) != 0;
  const File terminal = leads_terminal ? File::duplicate(STDIN_FILENO) : File();
  close_inherited_descriptors();
  const int status = relay_signals_until_end(child, std::move(command), terminal, reaped);
  if (WIFSIGNALED(status)) return {128 + WTERMSIG(status), WTERMSIG(status), started};
  return {WEXITSTATUS(status), 0, started};
}

void allow_interruption(const ChildEnding& ending) {
  ending_if_interrupted = ending;
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) {
    // Ignoring the signal also discards a pending one that was meant for the command.
    if (std::signal(number, SIG_IGN) == SIG_IGN) continue;
    std::signal(number, [](int) { _exit(end_like(ending_if_interrupted)); });
    unblock(number);
  }
}

int end_like(const ChildEnding& ending) {
  if (ending.signal != 0) {
    const rlimit no_core{};  // Our core dump would overwrite the child's.
    setrlimit(RLIMIT_CORE, &no_core);
    std::signal(ending.signal, SIG_DFL);
    std::raise(ending.signal);
    unblock(ending.signal);
  }
  return ending.status;
}

}  // namespace opscope::cli
