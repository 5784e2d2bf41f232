#include "hooks/python/greenlets.hpp"

#include <unordered_map>
#include <utility>

#include "hooks/python/frames.hpp"

namespace opscope::hooks::python::greenlets {
namespace {

struct OpenCall {
  ModuleCall call;
  uintptr_t code;  // The code of the called function, if there is no calling frame. Otherwise 0.
};

// The key is the calling frame. A greenlet that was started directly on a module has no calling frame, and then the key
// is the module. Any number of such calls can be open, and they are interchangeable.
using OpenCalls = std::unordered_multimap<uintptr_t, OpenCall>;
// Null while no call is open. It is a pointer because a thread_local object could be destroyed before the thread's last
// operator.
constinit thread_local OpenCalls* open_calls = nullptr;

const ModuleCall* call_with(uintptr_t key, uintptr_t code) {
  const auto found = open_calls->find(key);
  return found != open_calls->end() && found->second.code == code ? &found->second.call : nullptr;
}

uintptr_t code_in(Object function) {
  Object code = api().PyObject_GetAttrString(function, "__code__");
  if (code == nullptr) api().PyErr_Clear();
  api().Py_DecRef(code);  // The function holds it.
  return address_of(code);
}

}  // namespace

uintptr_t open_call(Object function, Object module, const ModuleCall& call) noexcept try {
  const uintptr_t frame = FrameReader(*layout()).innermost();
  if (frame == 0 && module == nullptr) return 0;
  if (open_calls == nullptr) open_calls = new OpenCalls;
  return open_calls
      ->emplace(frame != 0 ? frame : address_of(module), OpenCall{call, frame != 0 ? 0 : code_in(function)})
      ->first;
} catch (const std::exception&) {  // Memory is short, and the module stays unknown.
  return 0;
}

void close_call(uintptr_t key) noexcept {
  if (key == 0) return;
  open_calls->erase(open_calls->find(key));
  if (open_calls->empty()) delete std::exchange(open_calls, nullptr);
}

const ModuleCall* innermost_call() noexcept try {
  if (open_calls == nullptr) return nullptr;
  const FrameReader reader(*layout());
  uintptr_t outermost = 0;
  for (uintptr_t frame = reader.innermost(); frame != 0; frame = reader.caller_of(frame)) {
    if (const ModuleCall* call = call_with(frame, 0)) return call;
    if (reader.is_visible(frame)) outermost = frame;
  }
  if (outermost == 0) return nullptr;
  // The frame may be of a function that has no argument, so this word is only compared, and never dereferenced.
  const uintptr_t first_argument = field_at<uintptr_t>(outermost + layout()->frame.locals) & ~Layout::kTagBits;
  return call_with(first_argument, layout()->code_of(outermost));
} catch (const std::exception&) {
  return nullptr;
}

bool is_running(uintptr_t frame) noexcept try {
  const FrameReader reader(*layout());
  uintptr_t running = reader.innermost();
  while (running != 0 && running != frame) running = reader.caller_of(running);
  return running != 0;
} catch (const std::exception&) {
  return true;
}

}  // namespace opscope::hooks::python::greenlets
