/* Loads opscope at run time, as a host program with no link to it would.
 * Usage: load_plugin $(opscope doctor --library) /path/to/libtorch_cpu.so */
#include <dlfcn.h>
#include <opscope/opscope.h>
#include <stdio.h>

/* Declares a pointer to the function `name` of `library`, with the type that the header gives it. */
#define FIND(library, name)  \
  __typeof__(name)* name##_; \
  *(void**)&name##_ = dlsym(library, #name)

/* From LibTorch's own C interface, which stands in here for the host's model. */
int aoti_torch_empty_strided(int64_t, const int64_t*, const int64_t*, int32_t, int32_t, int32_t, void**);
int aoti_torch_zero_(void*);

int main(int count, char** words) {
  if (count != 3) return 2;
  void* torch = dlopen(words[2], RTLD_NOW);
  void* plugin = torch != NULL ? dlopen(words[1], RTLD_NOW) : NULL;
  if (plugin == NULL) {
    fprintf(stderr, "%s\n", dlerror());
    return 1;
  }
  FIND(torch, aoti_torch_empty_strided);
  FIND(torch, aoti_torch_zero_);
  FIND(plugin, opscope_start);
  FIND(plugin, opscope_stop);
  FIND(plugin, opscope_summary);
  FIND(plugin, opscope_free);
  FIND(plugin, opscope_last_error);

  const char* const options[] = {"buffer=8MB", NULL};
  if (opscope_start_("plugin.opscope", options) != OPSCOPE_OK) {
    fprintf(stderr, "%s\n", opscope_last_error_());
    return 1;
  }
  const int64_t size = 1024;
  const int64_t stride = 1;
  const int32_t float32 = 6;
  void* tensor = NULL;
  aoti_torch_empty_strided_(1, &size, &stride, float32, 0, 0, &tensor);
  for (int step = 0; step < 10; ++step) aoti_torch_zero__(tensor);
  opscope_stop_();

  const char* const inputs[] = {"plugin.opscope", NULL};
  opscope_result* summary = NULL;
  if (opscope_summary_(inputs, NULL, NULL, NULL, 0, &summary) != OPSCOPE_OK) {
    fprintf(stderr, "%s\n", opscope_last_error_());
    return 1;
  }
  fputs(summary->text, stdout);
  opscope_free_(summary);
  return dlclose(plugin);
}
