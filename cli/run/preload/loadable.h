/* Whether a program could load opscope's libraries. It allocates nothing, so it is safe after a vfork. */
#pragma once

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Returns false for a program that is built for another processor, or against another C library. With `search`, a
 * name without a slash is looked up on the PATH. */
bool opscope_suits_program(const char* program, bool search);

#ifdef __cplusplus
}
#endif
