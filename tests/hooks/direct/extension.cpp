// An extension that reaches LibTorch's operators in each of the three ways.
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/neg.h>
#include <ATen/ops/ones.h>

extern "C" [[gnu::visibility("default")]] void run_operators(int count) {
  const at::Tensor x = at::ones({4});
  const auto sign =
      c10::Dispatcher::singleton().findSchemaOrThrow("aten::sign", "").typed<at::Tensor(const at::Tensor&)>();
  const auto tanh = c10::Dispatcher::singleton().findSchemaOrThrow("aten::tanh", "");
  for (int done = 0; done < count; ++done) {
    at::neg(x);    // Through a slot.
    sign.call(x);  // With the dispatcher's code inlined.
    std::vector<c10::IValue> stack{x};
    tanh.callBoxed(stack);
  }
}
