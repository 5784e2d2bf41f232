// The floor for any operator profiler: a RecordFunction callback that does nothing.
#include <ATen/record_function.h>

extern "C" [[gnu::visibility("default")]] void add_empty_callback() {
  at::addGlobalCallback(at::RecordFunctionCallback(
      [](const at::RecordFunction&) -> std::unique_ptr<at::ObserverContext> { return nullptr; },
      [](const at::RecordFunction&, at::ObserverContext*) {}));
}
