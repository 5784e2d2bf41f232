#include "hooks/device/events/tracer.hpp"

#include <pthread.h>

#include <atomic>
#include <utility>

#include "hooks/device/events/devices.hpp"
#include "hooks/device/events/marker.hpp"
#include "hooks/loader/hook_loader.hpp"
#include "recording/write/gate.hpp"

#pragma weak opscope_torch_events

namespace opscope::hooks {
namespace {
namespace events {

// Set before the gate opens, which publishes them. They are atomic because a late call from the previous recording may
// still read them.
constinit std::atomic<const EventBackend*> backend{nullptr};
constinit std::atomic<bool> times_nested{false};
constinit std::atomic<bool> only_top{false};
constinit std::atomic<bool> is_chosen{false};  // Its release store publishes the three above to KernelEvents.

thread_local EventMarker* marker = nullptr;
thread_local bool is_thread_ending = false;
thread_local bool is_inside = false;

struct MarkerOwner {
  ~MarkerOwner() {
    is_thread_ending = true;
    delete std::exchange(marker, nullptr);
  }
};

// Does nothing inside the tracer: a signal handler that calls exit() may have interrupted this thread while it held a
// lock.
void stop_at_exit() noexcept try {
  if (!is_inside) event_devices::stop(true);
} catch (const std::exception&) {  // The process is exiting, so there is nowhere to report it.
}

// Runs `run` unless this thread is already inside the tracer. A backend may itself call operators, which are not the
// job's.
template <typename Run>
void guarded(Run run) noexcept {
  if (std::exchange(is_inside, true)) return;
  try {
    run();
  } catch (const std::exception&) {
    count_untimed(Untimed::kFailed);
  }
  is_inside = false;
}

// Calls begin(EventMarker&, EventRules).
template <typename Begin>
void begin_with_marker(Begin begin) noexcept {
  guarded([&] {
    if (marker == nullptr) {
      if (is_thread_ending) return;
      thread_local const MarkerOwner owner;
      marker = std::make_unique<EventMarker>(*backend.load(std::memory_order_relaxed)).release();
    }
    begin(*marker, {times_nested.load(std::memory_order_relaxed), only_top.load(std::memory_order_relaxed)});
  });
}

void on_begin(const ObservedCall& observed) noexcept {
  begin_with_marker([&](EventMarker& mine, EventRules rules) { mine.begin(observed, rules); });
}

void on_end(const ObservedCall& observed) noexcept {
  if (marker != nullptr) guarded([&] { marker->end(observed); });
}

void on_hidden(const ObservedCall& observed) noexcept {
  if (marker != nullptr) guarded([&] { marker->hidden(observed); });
}

// This also runs for a fork between recordings, because the list of devices outlasts a recording.
void forget_in_child() {
  marker = nullptr;
  is_chosen.store(false, std::memory_order_relaxed);
  event_devices::forget();
}

constexpr Observer kObserver{.begin = on_begin,
                             .end = on_end,
                             .hidden = on_hidden,
                             .needs_inputs = true,
                             .needs_outputs = true,
                             .needs_callback = "the events tracer needs the callback; CUPTI and device=off do not"};

class EventsTracer final : public Tracer {
 public:
  EventsTracer() { is_chosen.store(true, std::memory_order_release); }
  ~EventsTracer() override { is_chosen.store(false, std::memory_order_relaxed); }

  const Observer* observer() const override { return &kObserver; }

  void start() noexcept override {
    guarded([] { event_devices::start(*backend.load(std::memory_order_relaxed), stop_at_exit); });
  }
  void stop() noexcept override {
    guarded([] { event_devices::stop(false); });
  }
  void flush() noexcept override { guarded(event_devices::flush); }
  void finish(bool exiting) noexcept override {
    guarded([&] {
      event_devices::stop(exiting);
      if (const std::string untimed = take_untimed(); !untimed.empty()) tracks::set_metadata("device_untimed", untimed);
    });
  }
};

}  // namespace events
}  // namespace

KernelEvents::KernelEvents(std::string_view name, bool has_span) noexcept
    : has_begun_(recording::gate::is_open() && events::is_chosen.load(std::memory_order_acquire)) {
  if (!has_begun_) return;
  events::begin_with_marker(
      [&](EventMarker& mine, EventRules rules) { mine.begin_kernel(this, name, has_span, rules); });
}

KernelEvents::~KernelEvents() {
  if (has_begun_ && events::marker != nullptr) events::guarded([&] { events::marker->end_kernel(this); });
}

std::unique_ptr<Tracer> make_events_tracer(const TracerSettings& settings, Metadata& /*metadata*/) {
  if (events::backend.load(std::memory_order_relaxed) == nullptr) {
    const void* part = load_part("events", opscope_torch_events, nullptr);
    events::backend.store(static_cast<const EventBackend*>(part), std::memory_order_relaxed);
    pthread_atfork(nullptr, nullptr, events::forget_in_child);
  }
  events::times_nested.store(settings.device_nested, std::memory_order_relaxed);
  events::only_top.store(settings.filter.level == Level::kTop, std::memory_order_relaxed);
  take_untimed();
  return std::make_unique<events::EventsTracer>();
}

}  // namespace opscope::hooks
