#include "plugin/session/control_requests.hpp"

#include "plugin/session/profiler_state.hpp"

namespace opscope::plugin {

std::string answer_request(const std::string& verb, const std::string& argument) {
  if (verb == "snapshot") return take_snapshot(argument);
  if (verb != "status" && verb != "enable" && verb != "disable")
    throw Failure("its opscope does not know this request; upgrade opscope in the job's environment");
  std::string status;
  with_session("control", [&](Session& session) {
    if (verb != "status") session.set_wanted(verb == "enable");
    status = session.status();
  });
  return status;
}

std::string take_snapshot(const std::string& path) {
  std::shared_ptr<Snapshots> snapshots;
  with_session("take a snapshot of", [&](Session& session) { snapshots = session.snapshots(); });
  return snapshots->take(path);
}

}  // namespace opscope::plugin
