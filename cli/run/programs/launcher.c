/* The `opscope` command of a pip install. It runs the Python script beside it, which knows where the package is.
 *
 * Python ignores SIGPIPE and SIGXFSZ from its start, and cannot tell whether its caller ignored them too. The
 * command under `opscope run` must inherit the caller's choice, so this program saves that choice in a variable
 * first. */
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int number_if_ignored(int number) {
  struct sigaction action;
  return sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN ? number : 0;
}

int main(int count, char** words) {
  (void)count;
  char ignored[32];
  snprintf(ignored, sizeof ignored, "%d %d", number_if_ignored(SIGPIPE), number_if_ignored(SIGXFSZ));
  setenv("OPSCOPE_IGNORED_SIGNALS", ignored, 1);

  char self[PATH_MAX] = "";
  char script[PATH_MAX + 16] = "/proc/self/exe";
  if (readlink(script, self, sizeof self - 1) > 0) {
    snprintf(script, sizeof script, "%.*s/_opscope", (int)(strrchr(self, '/') - self), self);
    execv(script, words);
  }
  fprintf(stderr, "opscope: %s: %s; reinstall opscope\n", script, strerror(errno));
  return 1;
}
