/* Stands beside the command of `opscope run`, and tells of each signal that it gets. A signal that reaches it was sent
 * to a whole group, so the command has had it too, and it must not be passed on.
 *
 * It starts with every signal blocked, and with a socket as its standard input. For each byte that it reads there, it
 * sends what it has not sent yet, and then a zero. It ignores its arguments: they are the command's, so that `pkill -f`
 * picks either both or neither. For the same reason it is a program of its own, with another name than opscope. */
#include "cli/run/programs/witness.h"

#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <time.h>
#include <unistd.h>

static void tell(int32_t number, int32_t sender) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  const struct witnessed_signal seen = {number, sender, now.tv_sec * INT64_C(1000000000) + now.tv_nsec};
  if (write(STDIN_FILENO, &seen, sizeof seen) < 0) _exit(0);
}

int main(void) {
  sigset_t all;
  sigfillset(&all);
  struct pollfd inputs[] = {{STDIN_FILENO, POLLIN, 0}, {signalfd(-1, &all, SFD_NONBLOCK), POLLIN, 0}};
  while (inputs[1].fd >= 0) {
    if (poll(inputs, 2, -1) < 0) continue;
    char question = 0;
    if (inputs[0].revents != 0 && read(STDIN_FILENO, &question, 1) != 1) return 0;
    for (struct signalfd_siginfo got; read(inputs[1].fd, &got, sizeof got) > 0;)
      tell((int32_t)got.ssi_signo, (int32_t)got.ssi_pid);
    if (inputs[0].revents != 0) tell(0, 0);
  }
  return 1;
}
