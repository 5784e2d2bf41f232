/* Runs the loop of native.cpp once for each case, between two calls of mark(), at which callgrind writes its counts.
 * Usage: under_callgrind NATIVE_LIBRARY OPSCOPE_LIBRARY OPERATORS CASE...
 * A case is "none", a function of native.cpp that adds a callback, or a recording's path and options, with
 * spaces between them. */
#include <dlfcn.h>
#include <opscope/opscope.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { kMaxOptions = 8, kDrainWaitUs = 300000 };

static void* native;
static void* plugin;

#define FIND(library, type, name) (__extension__(__typeof__(type)*) dlsym(library, name))

__attribute__((noinline)) static void mark(void) {
  usleep(kDrainWaitUs);
  __asm__ volatile("");
}

static int start_opscope(char* words) {
  const char* output = strsep(&words, " ");
  const char* options[kMaxOptions + 1] = {0};
  for (int count = 0; count < kMaxOptions; ++count) options[count] = strsep(&words, " ");
  if (FIND(plugin, opscope_start, "opscope_start")(output, options) == OPSCOPE_OK) return 1;
  fprintf(stderr, "%s\n", FIND(plugin, opscope_last_error, "opscope_last_error")());
  return 0;
}

int main(int count, char** words) {
  if (count < 4) return 2;
  native = dlopen(words[1], RTLD_NOW);
  plugin = native != NULL ? dlopen(words[2], RTLD_NOW) : NULL;
  if (plugin == NULL) {
    fprintf(stderr, "%s\n", dlerror());
    return 1;
  }
  const int operators = (int)strtol(words[3], NULL, 10);
  void (*run)(int) = FIND(native, void(int), "run_small_operators");
  for (char** name = words + 4; *name != NULL; ++name) {
    void (*add_callback)(void) = FIND(native, void(void), *name);
    if (add_callback != NULL) {
      add_callback();
    } else if (strcmp(*name, "none") != 0 && !start_opscope(*name)) {
      return 1;
    }
    run(operators / 8);
    mark();
    run(operators);
    mark();
    if (add_callback != NULL) FIND(native, void(void), "remove_callback")();
    FIND(plugin, opscope_stop, "opscope_stop")();
  }
  return 0;
}
