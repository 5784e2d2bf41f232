#include "plugin/control/client.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "base/failure.hpp"

namespace opscope::plugin {
namespace {

[[noreturn]] void fail_for_silence(pid_t pid) {
  throw Failure("process {} did not answer; check that it is running, and not stopped", pid);
}

// Returns nullopt if no profiler is listening, and "" if the profiler closes the connection without a reply.
std::optional<std::string> ask_once(pid_t pid, std::string_view verb, std::string_view argument) {
  const File connection = File::adopt(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const timeval patience{.tv_sec = verb == "snapshot" ? 600 : 10, .tv_usec = 0};
  for (const int direction : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    setsockopt(connection.descriptor(), SOL_SOCKET, direction, &patience, sizeof patience);
  }
  const ControlAddress address(pid);
  if (connect(connection.descriptor(), address.get(), address.size) != 0) {
    if (errno == ECONNREFUSED) return std::nullopt;
    throw Failure("process {}: cannot connect: {}; check that it is not stopped", pid, describe_errno(errno));
  }
  const auto peer = peer_of(connection);
  if (!peer || peer->pid != pid) return std::nullopt;  // Some other process has taken the name.
  if (peer->uid != geteuid())
    throw Failure("process {} belongs to user {}; run this command as that user", pid, peer->uid);

  const std::string request = fmt::format("{} {}", verb, argument);
  send(connection.descriptor(), request.c_str(), request.size() + 1, MSG_NOSIGNAL);
  std::string reply;
  std::array<char, 4096> piece{};
  for (ssize_t size = 1; size > 0 || (size < 0 && errno == EINTR);) {
    size = read(connection.descriptor(), piece.data(), piece.size());
    if (size < 0 && errno == EAGAIN && reply.empty()) fail_for_silence(pid);
    if (size > 0) reply.append(piece.data(), static_cast<size_t>(size));
  }
  return reply;
}

}  // namespace

ControlAddress::ControlAddress(pid_t pid) {
  // The name includes the pid namespace. Socket names belong to the network namespace, which containers can share while
  // they use the same pids.
  struct stat pids {};
  stat("/proc/self/ns/pid", &pids);
  address.sun_family = AF_UNIX;
  const char* end = fmt::format_to(&address.sun_path[1], "opscope-{}-{}", pids.st_ino, pid);
  size = static_cast<socklen_t>(end - reinterpret_cast<const char*>(&address));
}

std::optional<ucred> peer_of(const File& socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(socket.descriptor(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return std::nullopt;
  return peer;
}

std::optional<std::string> ask_profiler(pid_t pid, std::string_view verb, std::string_view argument) {
  auto reply = ask_once(pid, verb, argument);
  // A profiler that is stopping closes the connections that it has not answered. By then it accepts no new ones, so a
  // second try tells whether it has stopped.
  if (reply && reply->empty()) reply = ask_once(pid, verb, argument);
  if (!reply) return std::nullopt;
  if (reply->empty()) fail_for_silence(pid);
  std::string text = reply->substr(1);
  if (reply->front() == '+') return text;
  if (text.starts_with(kNoProfiler)) return std::nullopt;
  throw Failure("process {}: {}", pid, text);
}

}  // namespace opscope::plugin
