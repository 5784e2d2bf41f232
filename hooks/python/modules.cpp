#include "hooks/python/modules.hpp"

#include <utility>

#include "base/failure.hpp"
#include "hooks/limit_hits.hpp"
#include "hooks/python/frames.hpp"
#include "hooks/python/greenlets.hpp"
#include "hooks/python/module_paths.hpp"
#include "recording/write/gate.hpp"

namespace opscope::hooks::python {
namespace {

using recording::NameId;
using Vectorcall = Object (*)(Object function, const Object* arguments, size_t count_and_flag, Object keywords);

// This thread's innermost module call. With greenlets, it holds only a call that began before greenlet was imported.
constinit thread_local ModuleCall module_call{};

// The GIL guards these.
ModulePaths* module_paths = nullptr;  // Null while not watching.
Object watched_call = nullptr;
Vectorcall plain_call = nullptr;

Caller caller_in(const Backward& backward) {
  const ModuleCall* call = has_greenlets() ? greenlets::innermost_call() : nullptr;
  if (call == nullptr) call = &module_call;
  return call->node == backward.node ? call->caller : Caller{nullptr, backward.origin.module};
}

// A closed gate is not enough to tell: a thread without a writer may be in a forked child, whose first operator will
// start its recording.
bool is_disabled() { return !recording::gate::is_open() && recording::gate::is_registered(); }

[[gnu::noinline]] ModuleCall enter_module(Object module) noexcept {
  if (is_disabled()) return {};
  const Backward backward = running_backward();
  Caller inside{};
  try {
    inside = module_paths->enter(module, caller_in(backward));
  } catch (const std::exception&) {  // Memory is short, and the module stays unknown.
  }
  return {inside, backward.node};
}

template <typename Run>
Object run_inside(const ModuleCall& call, Object function, Object module, Run run) {
  if (has_greenlets()) [[unlikely]] {
    const uintptr_t key = greenlets::open_call(function, module, call);
    Object result = run();
    greenlets::close_call(key);
    return result;
  }
  const ModuleCall outer = std::exchange(module_call, call);
  Object result = run();
  module_call = outer;
  return result;
}

// Whether `result` is a generator or a coroutine. A forward() that yields, or is async, has run none of its code when
// its call returns.
bool is_deferred(Object result) {
  const Api& python = api();
  Object type = type_of(result);
  return type == python.PyGen_Type || type == python.PyCoro_Type || type == python.PyAsyncGen_Type;
}

Object call_module(Object function, const Object* arguments, size_t count_and_flag, Object keywords) {
  const auto run = [&] { return plain_call(function, arguments, count_and_flag, keywords); };
  if (module_paths == nullptr || (count_and_flag << 1) == 0) return run();
  Object result = run_inside(enter_module(arguments[0]), function, arguments[0], run);
  if (result != nullptr && is_deferred(result) && recording::gate::is_open()) count_hit(Limit::kDeferredModules);
  return result;
}

Vectorcall& vectorcall_of(Object function) {
  constexpr uintptr_t kTypeVectorcallOffset = 56;
  const auto offset = field_at<uintptr_t>(address_of(api().PyFunction_Type) + kTypeVectorcallOffset);
  return field_at<Vectorcall>(address_of(function) + offset);
}

void replace_vectorcall(Object function, Vectorcall from, Vectorcall to) {
  if (type_of(function) != api().PyFunction_Type || vectorcall_of(function) != from) return;
  if (api().PyFunction_SetVectorcall == nullptr) {
    vectorcall_of(function) = to;
  } else {
    api().PyFunction_SetVectorcall(function, reinterpret_cast<void*>(to));
  }
}

// Python 3.11, and no other version, ignores the vectorcall pointer in a call such as `super().__call__(x)`. So in 3.11
// a class's own __call__ is intercepted too. That is never undone, because the class may be freed before the stop.
void watch_own_call(Object module) {
  Object call = api().PyObject_GetAttrString(type_of(module), "__call__");
  if (call == nullptr) return api().PyErr_Clear();
  replace_vectorcall(call, plain_call, call_module);
  api().Py_DecRef(call);
}

Object call_in_kept_module(Object bound, Object arguments, Object keywords) {
  const auto name = static_cast<NameId>(api().PyLong_AsLong(api().PyTuple_GetItem(bound, 1)));
  Object function = api().PyTuple_GetItem(bound, 0);
  return run_inside({{nullptr, name}, running_backward().node}, function, nullptr,
                    [&] { return api().PyObject_Call(function, arguments, keywords); });
}

}  // namespace

void watch_modules(Object module_class, Object call) {
  if (module_paths != nullptr) return;
  if (type_of(call) != api().PyFunction_Type) throw Failure("torch.nn.Module.__call__ is not a Python function");
  module_paths = new ModulePaths(module_class, layout()->minor_version == 11 ? watch_own_call : nullptr);
  if (vectorcall_of(call) != call_module) plain_call = vectorcall_of(call);
  replace_vectorcall(call, plain_call, call_module);
  api().Py_IncRef(watched_call = call);
}

void unwatch_modules() {
  if (module_paths == nullptr) return;
  delete std::exchange(module_paths, nullptr);
  replace_vectorcall(watched_call, call_module, plain_call);
  api().Py_DecRef(std::exchange(watched_call, nullptr));
}

Object keep_in_current_module(Object function) {
  static constexpr Method kMethod{"in_module", call_in_kept_module};
  return bind(kMethod, api().Py_BuildValue("OI", function, current_module(running_backward())));
}

NameId current_module(const Backward& backward) noexcept { return caller_in(backward).name; }

}  // namespace opscope::hooks::python
