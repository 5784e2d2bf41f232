#include "cli/run/signal_relay.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <deque>
#include <optional>
#include <utility>

#include "base/monotonic_clock.hpp"
#include "cli/run/signal_witness.hpp"

namespace opscope::cli {
namespace {

// After Ctrl-Z, a command may restore its terminal before it stops. A stop later than this has some other cause.
constexpr int64_t kTimeToStopNs = 5'000'000'000;
constexpr int64_t kGroupCheckNs = 100'000'000;

class SignalRelay {
 public:
  SignalRelay(pid_t child, std::vector<std::string> command, const File& terminal,
              const std::function<void(pid_t, int)>& reaped)
      : child_(child), terminal_(terminal), witness_(std::move(command)), reaped_(reaped) {}

  int run() {
    while (!status_) {
      receive();
      for (; !status_ && !waiting_.empty() && monotonic_ns() >= waiting_.front().due_ns; waiting_.pop_front())
        pass_on(waiting_.front());
      hand_over_terminal();
      stop_with_child();
    }
    if (child_has_terminal()) tcsetpgrp(terminal_.descriptor(), getpgrp());
    return *status_;
  }

 private:
  struct Waiting {
    siginfo_t info;
    int64_t due_ns;
  };

  void receive() {
    sigset_t all;
    sigfillset(&all);
    const timespec timeout{
        0, waiting_.empty() ? kGroupCheckNs : std::max<int64_t>(0, waiting_.front().due_ns - monotonic_ns())};
    siginfo_t info{};
    const int number = sigtimedwait(&all, &info, waiting_.empty() && !terminal_ ? nullptr : &timeout);
    if (number == SIGCHLD) reap();
    if (number < 0 || (number == SIGCHLD && info.si_code > 0)) return;
    waiting_.push_back({info, monotonic_ns() + kWitnessGraceNs});
    if (number == SIGTSTP || number == SIGTTIN || number == SIGTTOU) stop_asked_ = waiting_.back();
    if (number == SIGCONT) stop_asked_.reset();
  }

  // Reaps every child, because as a container's first process we also inherit orphans.
  void reap() {
    int status = 0;
    for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED)) > 0;) {
      if (pid == child_) child_is_stopped_ = WIFSTOPPED(status);
      if (pid == child_ && child_is_stopped_ && WSTOPSIG(status) == SIGTSTP && child_has_terminal()) {
        stop_asked_ = Waiting{{}, monotonic_ns()};  // Ctrl-Z reached only the command's group.
        stop_asked_->info.si_signo = SIGTSTP;
      }
      if (!WIFEXITED(status) && !WIFSIGNALED(status)) continue;
      if (reaped_) reaped_(pid, status);
      if (pid == child_) status_ = status;
    }
  }

  void pass_on(const Waiting& signal) {
    const siginfo_t& info = signal.info;
    const pid_t sender = info.si_code <= 0 ? info.si_pid : 0;
    const bool to_group = witness_.has_seen({info.si_signo, sender, signal.due_ns - kWitnessGraceNs});
    if (to_group && (sender == child_ || getpgid(child_) == getpgrp())) return;
    if (to_group && getpgid(child_) == child_) {
      killpg(child_, info.si_signo);
      return;
    }
    // A signal that the command sends to its parent is meant for our parent.
    const pid_t target = sender == child_ ? getppid() : child_;
    if (target == 0) return;
    info.si_code == SI_QUEUE ? sigqueue(target, info.si_signo, info.si_value) : kill(target, info.si_signo);
  }

  bool child_has_terminal() const { return terminal_ && tcgetpgrp(terminal_.descriptor()) == child_; }

  // Gives the terminal to a command that has started its own process group, as `timeout` does. Without opscope, the
  // command would already lead the foreground group, and nothing would change. Under opscope, the new group is in the
  // background, where reading the terminal would stop the command.
  void hand_over_terminal() {
    if (!terminal_ || status_ || !waiting_.empty() || getpgid(child_) != child_ ||
        tcgetpgrp(terminal_.descriptor()) != getpgrp())
      return;
    if (tcsetpgrp(terminal_.descriptor(), child_) == 0) killpg(child_, SIGCONT);
  }

  // The shell watches this process and not the command. So after Ctrl-Z, we stop if and when the command stops.
  void stop_with_child() {
    if (!stop_asked_ || !child_is_stopped_ || status_) return;
    const Waiting asked = *std::exchange(stop_asked_, std::nullopt);
    if (monotonic_ns() - asked.due_ns > kTimeToStopNs) return;
    for (; !waiting_.empty(); waiting_.pop_front()) pass_on(waiting_.front());
    std::raise(asked.info.si_signo);
    const sigset_t blocked = unblock(asked.info.si_signo);
    sigprocmask(SIG_SETMASK, &blocked, nullptr);
  }

  const pid_t child_;
  const File& terminal_;
  SignalWitness witness_;
  const std::function<void(pid_t, int)>& reaped_;
  std::deque<Waiting> waiting_;
  std::optional<Waiting> stop_asked_;
  bool child_is_stopped_ = false;
  std::optional<int> status_;
};

}  // namespace

int relay_signals_until_end(pid_t child, std::vector<std::string> command, const File& terminal,
                            const std::function<void(pid_t, int)>& reaped) {
  return SignalRelay(child, std::move(command), terminal, reaped).run();
}

sigset_t unblock(int number) {
  sigset_t one;
  sigset_t before;
  sigemptyset(&one);
  sigaddset(&one, number);
  sigprocmask(SIG_UNBLOCK, &one, &before);
  return before;
}

}  // namespace opscope::cli
