#include "plugin/session/parent_session.hpp"

#include <fcntl.h>

#include <cerrno>
#include <iomanip>
#include <sstream>

#include "base/environment.hpp"
#include "recording/read/file_state.hpp"

namespace opscope::plugin {

std::string ParentSession::encode() const {
  std::ostringstream out;
  out << family << ' ' << parent_id << ' ' << std::quoted(parent_path) << ' ' << parent_pid << ' '
      << std::quoted(rank_variables) << ' ' << allowance.bytes << ' ' << allowance.since_ns;
  for (const auto& [name, value] : options.given) out << ' ' << name << ' ' << std::quoted(value);
  return out.str();
}

std::optional<ParentSession> ParentSession::from_environment() {
  std::istringstream in(environment_variable(kParentVariable));
  ParentSession parent_session;
  if (!(in >> parent_session.family >> parent_session.parent_id >> std::quoted(parent_session.parent_path) >>
        parent_session.parent_pid >> std::quoted(parent_session.rank_variables) >> parent_session.allowance.bytes >>
        parent_session.allowance.since_ns))
    return std::nullopt;
  for (std::string name, value; in >> name >> std::quoted(value);) set_option(parent_session.options, name, value);
  return parent_session;
}

File ParentSession::open_live_file() const {
  if (!recording::is_being_written(File(parent_path, O_RDONLY | O_NONBLOCK))) return {};
  return {recording::live_path_of(parent_path), O_RDONLY | O_NONBLOCK};
}

std::optional<uint64_t> ParentSession::parent_state(const File& live_file) const {
  recording::LiveHeader header{};
  if (!live_file.is_at(recording::live_path_of(parent_path)) || !live_file.read_at(0, &header, sizeof header) ||
      header.file.id != parent_id) {
    return std::nullopt;
  }
  return header.state;
}

bool ParentSession::has_parent_stopped() const {
  const File file(parent_path, O_RDONLY | O_NONBLOCK);
  if (!file) return errno == ENOENT;
  if (recording::id_of(file) != parent_id) return true;  // A later run has replaced it.
  const auto stop = recording::read_stop(file);
  return stop && (stop->flags & recording::kAtExit) == 0;
}

}  // namespace opscope::plugin
