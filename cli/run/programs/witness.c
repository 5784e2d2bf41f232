/* The signal witness. It runs beside the command of `opscope run`, and reports each signal that it receives. A
 * signal that reaches the witness was sent to the whole group, so the command has it too, and opscope must not
 * forward it.
 *
 * The witness starts with every signal blocked, and with a socket as its standard input. It writes each signal to
 * that socket. For each byte that it reads there, it writes any signals that are still pending, and then signal
 * number 0.
 *
 * Its arguments are a copy of the command's, so that `pkill -f` matches both processes or neither. For the same
 * reason it is a separate program, whose name is not opscope. */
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
