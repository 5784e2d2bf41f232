/* Preload this to count the RecordFunction objects that LibTorch makes for dispatched operators. It is what the direct
 * hook saves, and a recording does not show it. */
#include <dlfcn.h>
#include <stddef.h>

#define CONSTRUCTOR "_ZN2at14RecordFunctionC1EONS_13StepCallbacksE"

long record_functions;

void construct(void* self, void* callbacks) __asm__(CONSTRUCTOR);
void construct(void* self, void* callbacks) {
  static __typeof__(construct)* real;
  if (real == NULL) *(void**)&real = dlsym(dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD), CONSTRUCTOR);
  __atomic_fetch_add(&record_functions, 1, __ATOMIC_RELAXED);
  real(self, callbacks);
}
