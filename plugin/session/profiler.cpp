#include "plugin/session/profiler.hpp"

#include "base/failure.hpp"
#include "hooks/operators/collectives.hpp"
#include "plugin/session/control_requests.hpp"
#include "plugin/session/life_cycle.hpp"
#include "plugin/session/profiler_state.hpp"
#include "plugin/session/run_facts.hpp"
#include "recording/write/gate.hpp"
#include "trace/model/snapshot_reasons.hpp"

namespace opscope::plugin {

void enable() {
  start_pending();
  with_session("enable", [](Session& session) { session.set_wanted(true); });
}

void disable() {
  start_pending();
  with_session(nullptr, [](Session& session) { session.set_wanted(false); });
}

bool is_running() {
  const Lock lock(&Profiler::state_mutex);
  return profiler().session || (profiler().pending && !profiler().pending->is_private);
}

bool is_enabled() {
  if (recording::gate::on_first_use.load(std::memory_order_relaxed) == nullptr) return recording::gate::is_open();
  const Lock lock(&Profiler::state_mutex);
  const auto& plan = profiler().pending;
  return plan ? plan->should_record() : recording::gate::is_open();
}

std::optional<Options> running_options() {
  const Lock lock(&Profiler::state_mutex);
  if (profiler().session) return profiler().session->options();
  if (profiler().pending) return profiler().pending->options;
  return std::nullopt;
}

std::string running_path() {
  start_pending();
  std::string path;
  with_session(nullptr, [&](Session& session) {
    if (!session.plan().is_private) path = session.path();
  });
  return path;
}

bool is_private() {
  const Lock lock(&Profiler::state_mutex);
  return profiler().session && profiler().session->plan().is_private;
}

void step(StepSource source) {
  start_pending();
  with_session(nullptr, [&](Session& session) { session.step(source); });
}

std::string snapshot(const std::string& path) {
  start_pending();
  return take_snapshot(path);
}

void set_rank(Rank rank) {
  if (rank.number >= rank.world_size) {
    throw BadUsage("rank {} is not in a world of {}; ranks count from 0", rank.number, rank.world_size);
  }
  start_pending();
  {
    const Lock life_cycle(&Profiler::life_cycle_mutex);
    note_process_group(rank);
    record_rank(rank);
  }
  if (const auto options = running_options(); options && options->mode != recording::Mode::kStats)
    hooks::watch_collectives();
}

void note_exception(const std::string& name, bool fatal) {
  std::shared_ptr<Snapshots> snapshots;
  with_session(nullptr, [&](Session& session) {
    if (fatal) session.note_failure();
    if (session.plan().options.mode == recording::Mode::kFlight) snapshots = session.snapshots();
  });
  if (snapshots) snapshots->take_for(Trigger::kException, std::string(trace::kExceptionReason) + name);
}

std::string child_variable() {
  std::string value;
  with_session(nullptr, [&](Session& session) {
    if (!session.plan().is_private) value = session.parent_session().encode();
  });
  return value;
}

}  // namespace opscope::plugin
