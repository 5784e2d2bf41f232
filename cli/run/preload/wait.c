/* Wraps the wait functions, to tell `opscope run` how each profiled process ended. Only a process's parent learns
 * that, from one of these calls. plugin/control/run_list.hpp describes the files that carry the status. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "cli/run/preload/next.h"

DEFINE_NEXT(wait4)
DEFINE_NEXT(waitid)

/* Kept short, because a shell may call wait on a signal handler's stack, and note_ending() copies this path there. */
static char list_path[512];

__attribute__((constructor)) static void find_list(void) {
  const char* path = getenv("OPSCOPE_RUN_LIST");
  if (path && strlen(path) < sizeof list_path) stpcpy(list_path, path);
}

/* Appends a dot and the number. snprintf is not safe in a signal handler. */
static char* append_number(char* out, unsigned number) {
  *out++ = '.';
  unsigned power = 1;
  while (number / power >= 10) power *= 10;
  for (; power > 0; power /= 10) *out++ = (char)('0' + number / power % 10);
  *out = '\0';
  return out;
}

static void note_ending(pid_t pid, int status) {
  if (pid <= 0 || !list_path[0] || !(WIFEXITED(status) || WIFSIGNALED(status))) return;
  char awaited[sizeof list_path + 16];
  char ended[sizeof list_path + 32];
  append_number(stpcpy(awaited, list_path), (unsigned)pid);
  append_number(stpcpy(ended, awaited), (unsigned)status);
  const int error = errno;
  rename(awaited, ended); /* It fails for a process that recorded nothing. */
  errno = error;
}

static pid_t wait_and_note(pid_t pid, int* status, int options, struct rusage* usage) {
  int own_status = 0;
  if (!status) status = &own_status;
  const pid_t reaped = next_wait4()(pid, status, options, usage);
  if (reaped > 0) note_ending(reaped, *status);
  return reaped;
}

EXPORTED pid_t wait(int* stat_loc) { return wait_and_note(-1, stat_loc, 0, NULL); }

EXPORTED pid_t waitpid(pid_t pid, int* stat_loc, int options) { return wait_and_note(pid, stat_loc, options, NULL); }

EXPORTED pid_t wait3(int* stat_loc, int options, struct rusage* usage) {
  return wait_and_note(-1, stat_loc, options, usage);
}

EXPORTED pid_t wait4(pid_t pid, int* stat_loc, int options, struct rusage* usage) {
  return wait_and_note(pid, stat_loc, options, usage);
}

EXPORTED int waitid(idtype_t idtype, id_t id, siginfo_t* infop, int options) {
  const int result = next_waitid()(idtype, id, infop, options);
  if (result != 0 || !infop) return result;
  if (infop->si_code == CLD_EXITED) note_ending(infop->si_pid, W_EXITCODE(infop->si_status, 0));
  if (infop->si_code == CLD_KILLED || infop->si_code == CLD_DUMPED) note_ending(infop->si_pid, infop->si_status);
  return result;
}
