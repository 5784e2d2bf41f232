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
#include "hooks/python/autograd.hpp"
#include "hooks/python/context.hpp"
#include "hooks/sampler/tracer.hpp"
#include "hooks/tracks.hpp"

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
    : own_settings_(settings), settings_(settings) {
  reset_limit_hits();
  if (settings.sample < 1) metadata["sample"] = fmt::format("{}", settings.sample);
  for (TracerFactory* make : kFactories) {
    if (auto tracer = has_timeline ? make(settings, metadata) : nullptr) tracers_.push_back(std::move(tracer));
  }
  for (const std::string& path : settings.libraries) {
    if (!settings.forked) tracers_.push_back(load_custom_tracer(path));
  }
  choose_hook(settings, connect_observers(), hook_, metadata);
  set_filter(settings.filter);
}

const char* Tracers::connect_observers() {
  hook_.callback = plain_callback(settings_);
  hook_.needs_sequence_numbers = false;
  std::vector<const Observer*> observers;
  const char* needs_callback = nullptr;
  for (const auto* list : {&added_, &tracers_}) {
    for (const auto& tracer : *list) {
      const Observer* observer = tracer->observer();
      if (observer == nullptr || std::ranges::count(observers, observer) > 0) continue;
      observers.push_back(observer);
      hook_.callback.observed |= observer->sees_dispatched;
      hook_.callback.inputs |= observer->needs_inputs;
      hook_.callback.outputs |= observer->needs_outputs;
      hook_.needs_sequence_numbers |= observer->needs_sequence_numbers;
      if (observer->needs_callback != nullptr) needs_callback = observer->needs_callback;
    }
  }
  set_observers(observers);
  return needs_callback;
}

void Tracers::build_hooks_for(const TracerSettings& wanted) {
  Metadata unused;
  make_shapes_tracer(wanted, unused);
  if (wanted.stacks || wanted.modules) python::load_autograd();
}

void Tracers::add(const TracerSettings& wanted) {
  std::vector<std::string_view> names;
  const auto add_one = [&](std::string_view name, bool TracerSettings::*option, TracerFactory* make) {
    if (!(wanted.*option) || std::exchange(settings_.*option, true)) return;
    Metadata metadata;
    added_.push_back(make(settings_, metadata));
    if (started_) added_.back()->start();
    for (const auto& [key, value] : metadata) tracks::set_metadata(key, value);
    names.push_back(name);
  };
  add_one("stacks", &TracerSettings::stacks, make_python_context_tracer);
  add_one("modules", &TracerSettings::modules, make_python_context_tracer);
  add_one("shapes", &TracerSettings::shapes, make_shapes_tracer);
  add_one("memory", &TracerSettings::memory, make_memory_tracer);
  if (names.empty()) return;
  connect_observers();
  ever_added_.insert(names.begin(), names.end());
  tracks::set_metadata(
      kAddedTracersKey,
      fmt::format("it has some details ({}) only for the times when the job's torch.profiler profile asked for them",
                  fmt::join(ever_added_, ", ")));
}

void Tracers::remove_added() {
  if (added_.empty()) return;
  for (const auto& tracer : std::exchange(added_, {})) {
    tracer->stop();
    tracer->finish(false);
  }
  settings_ = own_settings_;
  Metadata unused;
  make_python_context_tracer(settings_, unused);  // Its observer is shared, and must get its own settings back.
  connect_observers();
}

void Tracers::start() noexcept {
  if (std::exchange(started_, true)) return;
  for (const auto& tracer : tracers_) tracer->start();
  for (const auto& tracer : added_) tracer->start();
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
  for (const auto& tracer : added_) tracer->finish(exiting);
  store_limit_hits();
}

void Tracers::abandon_in_child() noexcept {
  for (const auto& tracer : tracers_) tracer->abandon_in_child();
  for (const auto& tracer : added_) tracer->abandon_in_child();
}

}  // namespace opscope::hooks
