#include "base/failure.hpp"

#include <pthread.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <system_error>

namespace opscope {

std::string describe_errno(int code) { return std::generic_category().message(code); }

void warn(std::string_view message) noexcept {
  sigset_t pipe_signal;
  sigset_t before;
  sigemptyset(&pipe_signal);
  sigaddset(&pipe_signal, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &pipe_signal, &before);

  const auto part = [](std::string_view text) { return iovec{const_cast<char*>(text.data()), text.size()}; };
  const std::array parts{part("opscope: "), part(message), part("\n")};
  if (writev(STDERR_FILENO, parts.data(), parts.size()) < 0 && errno == EPIPE) {
    const timespec no_wait{};
    sigtimedwait(&pipe_signal, nullptr, &no_wait);  // Discards the SIGPIPE that the write raised.
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

}  // namespace opscope
