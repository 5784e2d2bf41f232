#include "hooks/tracers.hpp"

#include <fmt/format.h>

#include <array>
#include <utility>

#include "hooks/custom.hpp"
#include "hooks/device/device.hpp"
#include "hooks/limit_hits.hpp"
#include "hooks/memory/memory.hpp"
#include "hooks/operators/collectives.hpp"
#include "hooks/operators/shapes.hpp"
#include "hooks/python/context.hpp"
#include "hooks/sampler/tracer.hpp"

namespace opscope::hooks {
namespace {

// The device tracer comes last, so that its events are recorded closest to the operator.
constexpr std::array kFactories{make_sampler,       make_collectives_tracer, make_python_context_tracer,
                                make_shapes_tracer, make_memory_tracer,      make_device_tracer};

Callback plain_callback(const TracerSettings& settings) {
  return {.enabled = true,
          .scopes_only = settings.filter.level == Level::kScopes,
          .top_only = settings.filter.level == Level::kTop,
          .observed = settings.filter.has_patterns() || settings.filter.level == Level::kScopes,
          .sample = settings.sample};
}

}  // namespace

Callback callback_before_start(const TracerSettings& settings) {
  Callback callback = plain_callback(settings);
  callback.scopes_only = false;  // Any operator must be able to start the recording. The filter then drops it.
  callback.observed = callback.inputs = callback.outputs = true;
  return callback;
}

Tracers::Tracers(const TracerSettings& settings, bool has_timeline, Metadata& metadata)
    : hook_{plain_callback(settings)} {
  reset_limit_hits();
  if (settings.sample < 1) metadata["sample"] = fmt::format("{}", settings.sample);
  std::vector<const Observer*> observers;
  const char* needs_callback = nullptr;
  for (TracerFactory* make : kFactories) {
    auto tracer = has_timeline ? make(settings, metadata) : nullptr;
    if (!tracer) continue;
    if (const Observer* observer = tracer->observer()) {
      observers.push_back(observer);
      hook_.callback.observed |= observer->sees_dispatched;
      hook_.callback.inputs |= observer->needs_inputs;
      hook_.callback.outputs |= observer->needs_outputs;
      hook_.needs_sequence_numbers |= observer->needs_sequence_numbers;
      if (observer->needs_callback != nullptr) needs_callback = observer->needs_callback;
    }
    tracers_.push_back(std::move(tracer));
  }
  for (const std::string& path : settings.libraries) {
    if (!settings.forked) tracers_.push_back(load_custom_tracer(path));
  }
  choose_hook(settings, needs_callback, hook_, metadata);
  set_filter(settings.filter);
  set_observers(observers);
}

void Tracers::start() noexcept {
  if (std::exchange(started_, true)) return;
  for (const auto& tracer : tracers_) tracer->start();
}

void Tracers::stop() noexcept {
  if (!std::exchange(started_, false)) return;
  for (const auto& tracer : tracers_) tracer->stop();
}

void Tracers::flush() const noexcept {
  for (const auto& tracer : tracers_) tracer->flush();
  store_limit_hits();
}

void Tracers::finish(bool exiting) noexcept {
  for (const auto& tracer : tracers_) tracer->finish(exiting);
  store_limit_hits();
}

void Tracers::abandon_in_child() noexcept {
  for (const auto& tracer : tracers_) tracer->abandon_in_child();
}

}  // namespace opscope::hooks
