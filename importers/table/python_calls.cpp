#include "importers/table/python_calls.hpp"

#include "base/text.hpp"
#include "importers/table/replay.hpp"
#include "trace/model/name_cache.hpp"
#include "trace/stack/span_stack.hpp"

namespace opscope::importers {
namespace {

using trace::StackId;
using trace::ThreadState;

// Returns "sleep" for "<built-in function sleep>", and "acquire" for "<built-in method acquire of _thread.lock ...>".
std::string_view built_in_name(std::string_view text) {
  for (const std::string_view start : {"<built-in function ", "<built-in method "}) {
    if (text.starts_with(start))
      return text.substr(start.size(), text.find_first_of(" >", start.size()) - start.size());
  }
  return {};
}

// The trace does not record the threads' states, but some functions do nothing other than wait.
ThreadState state_in_built_in(std::string_view name, std::string_view text) {
  if (name == "sleep") return ThreadState::kSleeping;
  if (name == "acquire" || (name == "get" && mentions(text, "SimpleQueue"))) return ThreadState::kWaitingForLock;
  if (name == "waitpid") return ThreadState::kWaitingForChild;
  const bool waits_for_io = name == "poll" || name == "select" || name == "_accept" || name.starts_with("recv");
  return waits_for_io ? ThreadState::kWaitingForIo : ThreadState::kUnknown;
}

class PythonCallReader final : public trace::Consumer {
 public:
  explicit PythonCallReader(const trace::Window& window) : builder(window) {}

  void track(const trace::Track& track) override {
    stack_.add_track(track);
    if (is_followed(track)) threads_[track.index] = {builder.thread(track.tid, track.name), 0};
  }

  void begin(const trace::Track& track, const trace::Name& name, int64_t begin_ns,
             const trace::Details& details) override {
    Place place = stack_.top(track).data;
    advance(track, begin_ns, place);
    place.is_in_aten = place.is_in_aten || name.text.starts_with("aten::");
    if (name.category == trace::Category::kPython && is_followed(track)) place = inside(place, name, details);
    stack_.begin(track, place);
  }

  void end(const trace::Track& track, const trace::Span& span) override {
    Place place = stack_.end(track, span).data;
    place.is_in_aten = place.is_in_aten && stack_.top(track).data.is_in_aten;
    advance(track, span.end_ns, place);
  }

  trace::SamplesBuilder builder;

 private:
  struct Place {
    StackId stack = 0;
    ThreadState state = ThreadState::kUnknown;
    bool is_in_aten = false;  // The spans inside an ATen operator do not start new samples.
  };
  struct Thread {
    size_t index;
    int64_t since_ns;
  };
  struct Callee {
    uint32_t function = 0;  // 0 for a span that is no call, such as "nn.Module: Linear_0".
    uint32_t line = 0;
    ThreadState state = ThreadState::kUnknown;
  };

  static bool is_followed(const trace::Track& track) {
    return track.kind == trace::Track::Kind::kThread && track.lane == 0;
  }

  void advance(const trace::Track& track, int64_t ns, const Place& place) {
    if (place.is_in_aten || !is_followed(track)) return;
    Thread& thread = threads_[track.index];
    const int64_t since_ns = std::exchange(thread.since_ns, ns);
    if (place.stack == 0) return;
    builder.add(thread.index, {.begin_ns = since_ns, .end_ns = ns, .stack = place.stack, .state = place.state});
  }

  Callee callee_of(std::string_view text) {
    if (const std::string_view name = built_in_name(text); !name.empty()) {
      return {builder.function({std::string(name), "", std::string(trace::kBuiltInFile), 0}), 0,
              state_in_built_in(name, text)};
    }
    const size_t close = text.rfind("): ");
    const size_t open = text.rfind('(', close);
    if (close == std::string_view::npos || open == std::string_view::npos) return {};
    const uint32_t line = parse_number<uint32_t>(text.substr(open + 1, close - open - 1)).value_or(0);
    return {builder.function({std::string(text.substr(close + 3)), "", std::string(text.substr(0, open)), line}), line};
  }

  Place inside(Place place, const trace::Name& name, const trace::Details& details) {
    const Callee callee = callees_.get(name, [&] { return callee_of(name.text); });
    if (callee.function == 0) return place;
    // Newer traces give the line that made the call, which the importer has put in the caller's frame.
    const trace::Frame* from = callee.line == 0 || details.stack == nullptr ? details.stack : details.stack->caller;
    if (const trace::StackFrame caller = builder.samples.frames[place.stack];
        place.stack != 0 && from != nullptr && from->line != caller.line &&
        from->function == builder.samples.function_of(place.stack).name) {
      place.stack = builder.frame(caller.caller, caller.function, from->line);
    }
    return {builder.frame(place.stack, callee.function, callee.line), callee.state, place.is_in_aten};
  }

  trace::SpanStack<Place> stack_;
  std::unordered_map<uint32_t, Thread> threads_;  // By track index.
  trace::NameCache<Callee> callees_;
};

}  // namespace

trace::Samples samples_of_python_calls(const EventTable& table, const trace::Window& window) {
  PythonCallReader reader(window);
  replay(table, reader, 0, window, {});
  reader.builder.samples.pid = table.process.pid;
  reader.builder.samples.are_estimates = false;
  return std::move(reader.builder.samples);
}

}  // namespace opscope::importers
