#include "hooks/python/spans.hpp"

#include <array>
#include <memory>
#include <utility>

#include "hooks/device/events/tracer.hpp"
#include "hooks/operators/scopes.hpp"
#include "hooks/tracks.hpp"

namespace opscope::hooks::python {
namespace {

constexpr int64_t kMinPauseNs = 1'000'000;

// When the current collection began, or 0 if recording was disabled then. Python runs one collection at a time.
int64_t collection_begin_ns = 0;

std::string_view text_of(Object text) noexcept {
  ssize_t size = 0;
  const char* bytes = text != nullptr ? api().PyUnicode_AsUTF8AndSize(text, &size) : nullptr;
  if (bytes != nullptr) return {bytes, static_cast<size_t>(size)};
  api().PyErr_Clear();
  return {};
}

void write_pause(int64_t begin_ns, int64_t end_ns, Object facts) noexcept try {
  tracks::Arguments arguments;
  for (const char* key : {"generation", "collected"}) {
    if (Object value = api().PyDict_GetItemString(facts, key)) arguments.add(key, api().PyLong_AsLong(value));
  }
  tracks::write({.kind = tracks::SpanKind::kGarbageCollection,
                 .track = tracks::other_track("Python GC"),
                 .name = "garbage collection",
                 .clock = tracks::kMonotonicClock,
                 .begin = begin_ns,
                 .end = end_ns,
                 .arguments = arguments.bytes()});
} catch (const std::bad_alloc&) {
  tracks::count_lost(1);
}

Object on_collection(Object /*bound*/, Object arguments, Object /*keywords*/) {
  Object facts = api().PyTuple_GetItem(arguments, 1);
  if (facts == nullptr) return nullptr;
  const int64_t now_ns = recording::gate::is_open() ? recording::monotonic_ns() : 0;
  if (text_of(api().PyTuple_GetItem(arguments, 0)) == "start") {
    collection_begin_ns = now_ns;
  } else if (const int64_t begin_ns = std::exchange(collection_begin_ns, 0);
             begin_ns != 0 && now_ns - begin_ns >= kMinPauseNs) {
    write_pause(begin_ns, now_ns, facts);
  }
  return api().Py_BuildValue("");
}

Object call_as_operator(Object bound, Object arguments, Object keywords) {
  const std::string_view name = text_of(api().PyTuple_GetItem(bound, 0));
  const recording::Key key = begin_keyed(recording::Category::kOperator, name);
  // Constructed and destroyed by hand, because Python may unwind this frame (see api.hpp).
  alignas(KernelEvents) std::array<std::byte, sizeof(KernelEvents)> room;
  auto* events = name.starts_with("cpp_") ? nullptr : new (room.data()) KernelEvents(name, key != 0);
  Object result = api().PyObject_Call(api().PyTuple_GetItem(bound, 1), arguments, keywords);
  if (events != nullptr) std::destroy_at(events);
  end_keyed(key);
  return result;
}

}  // namespace

Object make_collection_callback() {
  static constexpr Method kMethod{"opscope_on_collection", on_collection};
  return api().PyCFunction_NewEx(&kMethod, nullptr, nullptr);
}

Object make_operator(Object name, Object function) {
  static constexpr Method kMethod{"opscope_operator", call_as_operator};
  return bind(kMethod, api().Py_BuildValue("OO", name, function));
}

}  // namespace opscope::hooks::python
