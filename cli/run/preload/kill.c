/* Wraps kill, so that a script can still signal its own process group.
 *
 * A command that a shell starts leads its process group, and scripts rely on that: `kill -- -$$` ends their
 * children. Under `opscope run`, opscope is the leader, so no group has the command's pid. A signal for that missing
 * group is sent to opscope's group instead. */
#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>

#include "cli/run/preload/next.h"

DEFINE_NEXT(kill)

static pid_t command;
static pid_t its_group;

__attribute__((constructor)) static void find_group(void) {
  char* text = getenv("OPSCOPE_RUN_GROUP");
  if (!text) return;
  command = (pid_t)strtol(text, &text, 10);
  its_group = (pid_t)strtol(text, &text, 10);
}

static int send_signal(pid_t target, int number) {
  const int result = next_kill()(target, number);
  const bool is_commands_group = command > 1 && its_group > 1 && target == -command;
  return result != 0 && errno == ESRCH && is_commands_group ? next_kill()(-its_group, number) : result;
}

EXPORTED int kill(pid_t pid, int sig) { return send_signal(pid, sig); }

EXPORTED int killpg(pid_t pgrp, int sig) {
  if (pgrp >= 0) return send_signal(-pgrp, sig);
  errno = EINVAL;
  return -1;
}
