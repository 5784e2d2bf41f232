#include "plugin/session/profile_window.hpp"

#include "base/failure.hpp"
#include "plugin/session/life_cycle.hpp"
#include "plugin/session/profiler.hpp"
#include "plugin/session/profiler_state.hpp"

namespace opscope::plugin {
namespace {

void check_can_serve(const Options& running, const Options& wanted) {
  if (running.mode == recording::Mode::kStats) throw Failure("the running recording is in stats mode");
  if (!running.tracers.filter.passes_all())
    throw Failure("the running recording leaves out operators, because of `level`, `include` or `exclude`");
  if (running.tracers.device == hooks::DeviceTracer::kOff && wanted.tracers.device != hooks::DeviceTracer::kOff)
    throw Failure("the running recording has device=off");
}

}  // namespace

ProfileWindow open_window(const Options& wanted) {
  start_pending();
  ProfileWindow window;
  if (const auto running = running_options()) {
    check_can_serve(*running, wanted);
    hooks::Tracers::build_hooks_for(wanted.tracers);
  } else {
    window.own_run = start_private(wanted).index;
  }
  with_session("open a window in", [&](Session& session) { session.open_window(wanted.tracers, window); });
  return window;
}

bool close_window(const ProfileWindow& window, const std::string& path) {
  if (window.own_run != 0) return stop(window.own_run), false;
  std::shared_ptr<Snapshots> snapshots;
  with_session(nullptr, [&](Session& session) {
    if (session.close_window(window)) snapshots = session.snapshots();
  });
  return snapshots && snapshots->take_since(window.stored_size, path);
}

}  // namespace opscope::plugin
