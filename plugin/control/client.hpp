// The control socket's address and protocol, and its client.
//
// A request is a verb, a space, an argument and a zero byte. The reply is '+' for success or '-' for failure, and then
// text up to the end of the stream. The socket is abstract, so a killed job leaves no file. Each side checks that the
// other runs as the same user.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <optional>
#include <string>
#include <string_view>

#include "base/file.hpp"

namespace opscope::plugin {

inline constexpr size_t kMaxRequestSize = 8192;
// A profiler that is stopping starts its error reply with these words, and the client matches on them.
inline constexpr std::string_view kNoProfiler = "no profiler is running";

struct ControlAddress {
  explicit ControlAddress(pid_t pid);
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address); }

  sockaddr_un address{};
  socklen_t size = 0;
};

std::optional<ucred> peer_of(const File& socket);

// Returns the reply's text, or nullopt if the process has no running profiler. Throws if the process refuses the
// request, fails or does not answer.
std::optional<std::string> ask_profiler(pid_t pid, std::string_view verb, std::string_view argument = {});

}  // namespace opscope::plugin
