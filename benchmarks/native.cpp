// The benchmarks' C++ helpers: RecordFunction callbacks that record nothing, and a loop of operators with no Python in
// it. Several threads may run the loop at once. Only one callback may be installed at a time.
#include <ATen/ops/add.h>
#include <ATen/ops/mul.h>
#include <ATen/ops/neg.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/sub.h>
#include <ATen/record_function.h>

#include <memory>

namespace {

using Context = std::unique_ptr<at::ObserverContext>;

at::CallbackHandle handle = at::INVALID_CALLBACK_HANDLE;

template <bool kHidesNested>
at::RecordFunctionCallback make_callback() {
  return at::RecordFunctionCallback(
      [](const at::RecordFunction&) -> Context {
        if (kHidesNested) at::enableRecordFunction(false);
        return nullptr;
      },
      [](const at::RecordFunction&, at::ObserverContext*) {
        if (kHidesNested) at::enableRecordFunction(true);
      });
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

// The lowest possible cost of a profiler that uses RecordFunction.
void add_empty_callback() { handle = at::addGlobalCallback(make_callback<false>()); }

// The lowest possible cost of such a profiler when it records shapes.
void add_boxing_callback() {
  handle = at::addGlobalCallback(make_callback<false>().needsInputs(true).needsOutputs(true));
}

// The lowest possible cost of such a profiler when it switches callbacks off for nested operators.
void add_hiding_callback() { handle = at::addGlobalCallback(make_callback<true>()); }

void remove_callback() { at::removeCallback(handle); }

// The operators allocate nothing, so that the instruction count does not depend on the state of the heap.
void run_small_operators(int count) {
  const at::Tensor a = at::ones({16});
  const at::Tensor b = at::ones({16});
  at::Tensor out = at::ones({16});
  for (int done = 0; done < count; done += 4) {
    at::add_out(out, a, b);
    at::mul_out(out, a, b);
    at::neg_out(out, a);
    at::sub_out(out, a, b);
  }
}
}
#pragma GCC visibility pop
