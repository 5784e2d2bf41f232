/* Finds the C library's own version of a function that this library wraps. */
#pragma once

#include <dlfcn.h>

#define EXPORTED __attribute__((visibility("default")))

/* Defines next_NAME(). It looks the function up when the library is loaded, because the call may come after a vfork or
 * in a signal handler, where dlsym is not safe. */
#define DEFINE_NEXT(name)                                                         \
  static __typeof__(name)* next_##name(void) {                                    \
    static __typeof__(name)* found;                                               \
    if (!found) found = __extension__(__typeof__(name)*) dlsym(RTLD_NEXT, #name); \
    return found;                                                                 \
  }                                                                               \
  __attribute__((constructor)) static void find_##name(void) { next_##name(); }
