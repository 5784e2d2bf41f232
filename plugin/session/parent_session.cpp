#include "plugin/session/parent_session.hpp"

#include <fcntl.h>

#include <cerrno>
#include <iomanip>
#include <sstream>

#include "base/environment.hpp"
#include "recording/read/file_state.hpp"

namespace opscope::plugin {

std::string Heritage::encode() const {
  std::ostringstream out;
  out << family << ' ' << parent_id << ' ' << std::quoted(parent_path) << ' ' << parent_pid << ' '
      << std::quoted(rank_variables) << ' ' << allowance.bytes << ' ' << allowance.since_ns;
  for (const auto& [name, value] : options.given) out << ' ' << name << ' ' << std::quoted(value);
  return out.str();
}

std::optional<Heritage> Heritage::from_environment() {
  std::istringstream in(environment_variable(kParentVariable));
  Heritage heritage;
  if (!(in >> heritage.family >> heritage.parent_id >> std::quoted(heritage.parent_path) >> heritage.parent_pid >>
        std::quoted(heritage.rank_variables) >> heritage.allowance.bytes >> heritage.allowance.since_ns))
    return std::nullopt;
  for (std::string name, value; in >> name >> std::quoted(value);) set_option(heritage.options, name, value);
  return heritage;
}

File Heritage::open_side_file() const {
  if (!recording::is_being_written(File(parent_path, O_RDONLY | O_NONBLOCK))) return {};
  return {recording::live_path_of(parent_path), O_RDONLY | O_NONBLOCK};
}

std::optional<uint64_t> Heritage::parent_state(const File& side_file) const {
  recording::LiveHeader header{};
  if (!side_file.is_at(recording::live_path_of(parent_path)) || !side_file.read_at(0, &header, sizeof header) ||
      header.file.id != parent_id) {
    return std::nullopt;
  }
  return header.state;
}

bool Heritage::has_parent_stopped() const {
  const File file(parent_path, O_RDONLY | O_NONBLOCK);
  if (!file) return errno == ENOENT;
  if (recording::id_of(file) != parent_id) return true;  // A later run has replaced it.
  const auto stop = recording::read_stop(file);
  return stop && (stop->flags & recording::kAtExit) == 0;
}

}  // namespace opscope::plugin
