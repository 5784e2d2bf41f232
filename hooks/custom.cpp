#include "hooks/custom.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <utility>

#include "base/failure.hpp"
#include "hooks/tracks.hpp"
#include "opscope/tracer.h"
#include "recording/write/thread_names.hpp"

namespace opscope::hooks {
namespace {

static_assert(OPSCOPE_HOST_CLOCK == tracks::kMonotonicClock);

std::string_view text_of(const char* text) { return text != nullptr ? text : ""; }

// Returns call(), or a zero value if memory runs out, because no exception may reach the tracer's C code. Nothing else
// throws here.
template <typename Call>
auto or_nothing(Call call) noexcept -> decltype(call()) {
  try {
    return call();
  } catch (const std::bad_alloc&) {
    return decltype(call())();
  }
}

void write_custom_span(const opscope_span* span) noexcept try {
  tracks::Arguments arguments;
  for (const opscope_argument& argument : std::span(span->arguments, span->argument_count)) {
    if (argument.text != nullptr) {
      arguments.add(text_of(argument.key), text_of(argument.text));
    } else {
      arguments.add(text_of(argument.key), argument.number);
    }
  }
  tracks::write({.kind = static_cast<tracks::SpanKind>(span->kind),
                 .track = span->track,
                 .name = text_of(span->name),
                 .clock = static_cast<tracks::ClockId>(span->clock),
                 .begin = span->begin_ns,
                 .end = span->end_ns,
                 .tid = span->launch.thread,
                 .launched = span->launch.time,
                 .arguments = arguments.bytes()});
} catch (const std::bad_alloc&) {
  tracks::count_lost(1);
}

constexpr opscope_tracer_host kCustomHost{
    OPSCOPE_TRACER_VERSION,
    [](const char* name, uint32_t device, int64_t stream) {
      return or_nothing([&] { return tracks::stream_track(text_of(name), device, stream); });
    },
    [](const char* name) { return or_nothing([&] { return tracks::other_track(text_of(name)); }); },
    [](const char* name, const char* unit) {
      return or_nothing([&] { return tracks::counter(text_of(name), text_of(unit)); });
    },
    [](const char* name) -> opscope_id {
      return or_nothing([&] { return tracks::own_clock(fmt::format("custom {}", text_of(name))); });
    },
    [](opscope_id clock, int64_t (*read)(void*), void* context) {
      const recording::Ticks earliest = recording::read_ticks();
      const int64_t ns = read(context);
      tracks::tie_clock(static_cast<tracks::ClockId>(clock), ns, earliest, recording::read_ticks());
    },
    [] {
      return opscope_launch{recording::current_tid(), static_cast<int64_t>(recording::read_ticks())};
    },
    write_custom_span,
    [](opscope_id counter, opscope_id clock, int64_t ns, double value) {
      tracks::write_counter(counter, static_cast<tracks::ClockId>(clock), ns, value);
    },
    [](const char* key, const char* value) { or_nothing([&] { tracks::set_metadata(text_of(key), text_of(value)); }); },
    tracks::count_lost};

class CustomTracer : public Tracer {
 public:
  explicit CustomTracer(const opscope_tracer& functions) : functions_(functions) {}
  // The recording can fail to start after this tracer was prepared, and the tracer must still be finished then.
  ~CustomTracer() override { finish(false); }

  void start() noexcept override {
    started_ = true;
    call(functions_.start);
  }
  void stop() noexcept override {
    if (std::exchange(started_, false)) call(functions_.stop);
  }
  void flush() noexcept override { call(functions_.flush); }
  void finish(bool /*exiting*/) noexcept override {
    stop();
    if (!std::exchange(finished_, true)) call(functions_.finish);
  }

 private:
  static void call(void (*function)()) {
    if (function != nullptr) function();
  }

  const opscope_tracer& functions_;
  bool started_ = false;
  bool finished_ = false;
};

}  // namespace

std::unique_ptr<Tracer> load_custom_tracer(const std::string& path) {
  // dlopen() would search for a bare file name everywhere except in the working folder.
  void* library = dlopen((access(path.c_str(), F_OK) == 0 && path[0] != '/' ? "./" + path : path).c_str(),
                         RTLD_NOW | RTLD_NODELETE);
  if (library == nullptr) throw Failure("cannot load the tracer {}; check the `tracers` option", text_of(dlerror()));
  const auto entry = reinterpret_cast<decltype(&opscope_tracer_entry)>(dlsym(library, "opscope_tracer_entry"));
  const opscope_tracer* tracer = entry != nullptr ? entry() : nullptr;
  if (tracer == nullptr)
    throw Failure("{}: this library is not a tracer; it must export opscope_tracer_entry (see <opscope/tracer.h>)",
                  path);
  if (tracer->version != OPSCOPE_TRACER_VERSION) {
    throw Failure(
        "{}: built for version {} of the tracer interface, but this opscope has version {}; rebuild the tracer or "
        "upgrade opscope",
        path, tracer->version, OPSCOPE_TRACER_VERSION);
  }
  if (const char* refusal = tracer->prepare != nullptr ? tracer->prepare(&kCustomHost) : nullptr) {
    throw Failure("{}: the tracer {} cannot start: {}", path, text_of(tracer->name), refusal);
  }
  return std::make_unique<CustomTracer>(*tracer);
}

}  // namespace opscope::hooks
