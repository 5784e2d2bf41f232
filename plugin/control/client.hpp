// The control socket's address and protocol, and its client. Plain functions: any thread may call them.
//
// A request is a verb, a space, an argument and a zero byte. The reply is '+' or '-' and then text, up to the end of
// the stream. The socket is abstract, so a killed job leaves no file; each side checks the other's user.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <optional>
#include <string>
#include <string_view>

#include "base/file.hpp"

namespace opscope::plugin {

inline constexpr size_t kMaxRequestSize = 8192;
inline constexpr std::string_view kNoProfiler = "no profiler is running";  // Opens the refusal of one that is stopping.

struct ControlAddress {
  explicit ControlAddress(pid_t pid);
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address); }

  sockaddr_un address{};
  socklen_t size = 0;
};

std::optional<ucred> peer_of(const File& socket);

// Nothing if that process runs no profiler. Throws if it refuses, fails or does not answer.
std::optional<std::string> ask_profiler(pid_t pid, std::string_view verb, std::string_view argument = {});

}  // namespace opscope::plugin
