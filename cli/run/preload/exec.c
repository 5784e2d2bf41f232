/* Wraps exec and spawn, to remove opscope from LD_PRELOAD for a program that could not load it: one that runs as a
 * user who cannot read the libraries, in another root, or on another C library. The loader would otherwise print an
 * error, or refuse to run the program.
 *
 * These functions may run after a vfork, so they allocate only on the stack. */
#include <errno.h>
#include <limits.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/run/preload/loadable.h"
#include "cli/run/preload/next.h"

DEFINE_NEXT(execve)
DEFINE_NEXT(execvpe)
DEFINE_NEXT(fexecve)
DEFINE_NEXT(posix_spawn)
DEFINE_NEXT(posix_spawnp)
DEFINE_NEXT(system)
DEFINE_NEXT(popen)

static const char kPreload[] = "LD_PRELOAD=";
static char own_path[PATH_MAX];

__attribute__((constructor)) static void find_own_path(void) {
  Dl_info self;
  if (dladdr(own_path, &self) && strlen(self.dli_fname) < sizeof own_path) stpcpy(own_path, self.dli_fname);
}

static const char* find_entry(char* const* environment, const char* start) {
  for (; environment && *environment; ++environment) {
    if (strncmp(*environment, start, strlen(start)) == 0) return *environment;
  }
  return NULL;
}

/* A path with a space cannot be in LD_PRELOAD, so such a library is found through LD_LIBRARY_PATH. */
static bool can_be_found(char* const* environment) {
  const char* name = strrchr(own_path, '/');
  if (!name) return true;
  const char* folders = find_entry(environment, "LD_LIBRARY_PATH=");
  return access(own_path, R_OK) == 0 &&
         (!strchr(own_path, ' ') || (folders && memmem(folders, strlen(folders), own_path, (size_t)(name - own_path))));
}

/* Returns the LD_PRELOAD entry if opscope must be removed from it, and NULL otherwise. */
static const char* unusable_preload(const char* program, bool search, char* const* environment) {
  const char* entry = find_entry(environment, kPreload);
  if (!entry || !strstr(entry, "libopscope")) return NULL;
  const int error = errno;
  const bool usable = can_be_found(environment) && (!program || opscope_suits_program(program, search));
  errno = error;
  return usable ? NULL : entry;
}

/* Copies the list without opscope's libraries. Returns whether any library is left. */
static bool copy_other_libraries(char* out, const char* list) {
  char* const start = out;
  for (size_t size = 0; *list; list += size + (list[size] != '\0')) {
    size = strcspn(list, ": ");
    const char* slash = memrchr(list, '/', size);
    if (size == 0 || strncmp(slash ? slash + 1 : list, "libopscope", strlen("libopscope")) == 0) continue;
    out = mempcpy(stpcpy(out, out == start ? "" : ":"), list, size);
  }
  *out = '\0';
  return out != start;
}

struct call {
  enum { kExecve, kExecvpe, kFexecve, kSpawn, kSpawnp } kind;
  const char* program;
  char* const* arguments;
  int file;
  pid_t* pid;
  const posix_spawn_file_actions_t* actions;
  const posix_spawnattr_t* attributes;
};

static int make_call(struct call call, char* const* environment) {
  if (call.kind == kExecve) return next_execve()(call.program, call.arguments, environment);
  if (call.kind == kExecvpe) return next_execvpe()(call.program, call.arguments, environment);
  if (call.kind == kFexecve) return next_fexecve()(call.file, call.arguments, environment);
  return (call.kind == kSpawn ? next_posix_spawn() : next_posix_spawnp())(call.pid, call.program, call.actions,
                                                                          call.attributes, call.arguments, environment);
}

static int start(struct call call, char* const* environment) {
  const char* unusable = unusable_preload(call.program, call.kind == kExecvpe || call.kind == kSpawnp, environment);
  if (!unusable) return make_call(call, environment);
  size_t count = 0;
  while (environment[count]) ++count;
  char* entries[count + 1];
  char preload[strlen(unusable) + 1];
  const bool has_others = copy_other_libraries(stpcpy(preload, kPreload), unusable + strlen(kPreload));
  char** out = entries;
  for (; *environment; ++environment) {
    if (*environment != unusable || has_others) *out++ = *environment == unusable ? preload : *environment;
  }
  *out = NULL;
  return make_call(call, entries);
}

EXPORTED int execve(const char* path, char* const* argv, char* const* envp) {
  return start((struct call){.kind = kExecve, .program = path, .arguments = argv}, envp);
}

EXPORTED int execvpe(const char* file, char* const* argv, char* const* envp) {
  return start((struct call){.kind = kExecvpe, .program = file, .arguments = argv}, envp);
}

EXPORTED int fexecve(int fd, char* const* argv, char* const* envp) {
  return start((struct call){.kind = kFexecve, .arguments = argv, .file = fd}, envp);
}

EXPORTED int execv(const char* path, char* const* argv) {
  return start((struct call){.kind = kExecve, .program = path, .arguments = argv}, environ);
}

EXPORTED int execvp(const char* file, char* const* argv) {
  return start((struct call){.kind = kExecvpe, .program = file, .arguments = argv}, environ);
}

EXPORTED int posix_spawn(pid_t* pid, const char* path, const posix_spawn_file_actions_t* file_actions,
                         const posix_spawnattr_t* attrp, char* const* argv, char* const* envp) {
  return start((struct call){kSpawn, path, argv, -1, pid, file_actions, attrp}, envp);
}

EXPORTED int posix_spawnp(pid_t* pid, const char* file, const posix_spawn_file_actions_t* file_actions,
                          const posix_spawnattr_t* attrp, char* const* argv, char* const* envp) {
  return start((struct call){kSpawnp, file, argv, -1, pid, file_actions, attrp}, envp);
}

static int start_with_list(struct call call, const char* first, va_list others, bool ends_with_environment) {
  va_list counted;
  va_copy(counted, others);
  size_t count = 0;
  for (const char* word = first; word; word = va_arg(counted, const char*)) ++count;
  va_end(counted);
  char* arguments[count + 1];
  arguments[0] = (char*)first;
  for (size_t at = 1; at <= count; ++at) arguments[at] = va_arg(others, char*);
  call.arguments = arguments;
  return start(call, ends_with_environment ? va_arg(others, char* const*) : environ);
}

#define DEFINE_EXECL(name, where, its_kind, ends_with_environment)                                                  \
  EXPORTED int name(const char*(where), const char* arg, ...) {                                                     \
    va_list others;                                                                                                 \
    va_start(others, arg);                                                                                          \
    const int result =                                                                                              \
        start_with_list((struct call){.kind = (its_kind), .program = (where)}, arg, others, ends_with_environment); \
    va_end(others);                                                                                                 \
    return result;                                                                                                  \
  }

DEFINE_EXECL(execl, path, kExecve, false)
DEFINE_EXECL(execle, path, kExecve, true)
DEFINE_EXECL(execlp, file, kExecvpe, false)

/* system() and popen() start a shell with this process's own environment, so that environment has to change. */
static void forget_unusable_preload(void) {
  const char* unusable = unusable_preload(NULL, false, environ);
  if (!unusable) return;
  char others[strlen(unusable) + 1];
  if (copy_other_libraries(others, unusable + strlen(kPreload))) {
    setenv("LD_PRELOAD", others, 1);
  } else {
    unsetenv("LD_PRELOAD");
  }
}

EXPORTED int system(const char* command) {
  forget_unusable_preload();
  return next_system()(command);
}

EXPORTED FILE* popen(const char* command, const char* modes) {
  forget_unusable_preload();
  return next_popen()(command, modes);
}
