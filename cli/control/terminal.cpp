#include "cli/control/terminal.hpp"

#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <thread>

namespace opscope::cli {
namespace {

termios terminal_before{};

void restore_terminal() { tcsetattr(STDIN_FILENO, TCSANOW, &terminal_before); }

void restore_terminal_and_end(int number) {
  restore_terminal();
  static_cast<void>(std::signal(number, SIG_DFL));
  static_cast<void>(std::raise(number));
}

}  // namespace

TerminalSize terminal_size() {
  winsize window{};
  return ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0 ? TerminalSize{window.ws_col, window.ws_row} : TerminalSize{};
}

Keyboard::Keyboard(bool is_wanted) {
  const pid_t foreground = tcgetpgrp(STDIN_FILENO);  // A background job would be stopped for touching its terminal.
  if (!is_wanted || (foreground > 0 && foreground != getpgrp()) || tcgetattr(STDIN_FILENO, &terminal_before) != 0)
    return;
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) {
    if (std::signal(number, restore_terminal_and_end) == SIG_IGN) static_cast<void>(std::signal(number, SIG_IGN));
  }
  termios raw = terminal_before;
  raw.c_lflag &= ~static_cast<tcflag_t>(ICANON | ECHO);
  raw.c_cc[VMIN] = 1;
  raw.c_cc[VTIME] = 0;
  is_taken_ = tcsetattr(STDIN_FILENO, TCSANOW, &raw) == 0;
}

Keyboard::~Keyboard() {
  if (is_taken_) restore_terminal();
}

bool Keyboard::quits_within(std::chrono::nanoseconds time) const {
  using Clock = std::chrono::steady_clock;
  const auto deadline = Clock::now() + time;
  while (is_taken_ && Clock::now() < deadline) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    pollfd input{STDIN_FILENO, POLLIN, 0};
    if (poll(&input, 1, static_cast<int>(std::clamp<int64_t>(left.count(), 0, 1000))) <= 0) continue;
    char key = 0;
    if (read(STDIN_FILENO, &key, 1) != 1) break;
    if (key == 'q' || key == 'Q') return true;
  }
  std::this_thread::sleep_until(deadline);
  return false;
}

}  // namespace opscope::cli
