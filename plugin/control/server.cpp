#include "plugin/control/server.hpp"

#include <poll.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "base/background_thread.hpp"
#include "base/failure.hpp"
#include "plugin/control/client.hpp"

namespace opscope::plugin {
namespace {

// Each client takes one of the job's descriptors. So the oldest is dropped at the limit, and silent ones after a time.
constexpr size_t kMaxClients = 16;
constexpr int kSilenceMs = 2000;

void reply(const File& socket, const std::string& text) {
  send(socket.descriptor(), text.data(), text.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
  shutdown(socket.descriptor(), SHUT_RDWR);  // Closing would not end the stream if a forked child shares it.
}

}  // namespace

ControlServer::ControlServer(Handler handler) : handler_(std::move(handler)) {
  if (listen()) {
    thread_ = start_background_thread("opscope-control", [this] { run(); });
  } else {
    warn(fmt::format("`opscope ctl` cannot reach this process: {}", describe_errno(errno)));
  }
}

ControlServer::~ControlServer() {
  if (!thread_.joinable()) return;
  stopping_ = true;
  if (listener_.is_still_ours()) shutdown(listener_.descriptor(), SHUT_RDWR);
  thread_.join();
}

bool ControlServer::listen() {
  listener_ = File::adopt(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!listener_) return false;
  const ControlAddress address(getpid());
  // Retry, because a child between its fork and its exec can briefly hold the socket of this process's previous run.
  for (int attempt = 0; bind(listener_.descriptor(), address.get(), address.size) != 0; ++attempt) {
    if (errno != EADDRINUSE || attempt == 50) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return ::listen(listener_.descriptor(), SOMAXCONN) == 0;
}

void ControlServer::close_in_child() noexcept { listener_.close(); }

void ControlServer::run() {
  for (bool serving = true; serving;) {
    try {
      serving = serve_once();
    } catch (const std::bad_alloc&) {
      clients_.clear();
    }
  }
}

bool ControlServer::serve_once() {
  std::vector<pollfd> watched{{listener_.descriptor(), POLLIN, 0}};
  for (const Client& client : clients_) watched.push_back({client.socket.descriptor(), POLLIN, 0});
  // The timeout also lets this thread notice that the job has closed every descriptor, as a daemon does.
  if (poll(watched.data(), watched.size(), kSilenceMs) <= 0) clients_.clear();
  if (stopping_ || !listener_.is_still_ours()) return false;

  for (size_t index = clients_.size(); index-- > 0;) {
    if (watched[index + 1].revents != 0 && hear(clients_[index]))
      clients_.erase(clients_.begin() + static_cast<ptrdiff_t>(index));
  }
  if (watched[0].revents != 0) accept_client();
  return true;
}

void ControlServer::accept_client() {
  File socket = File::adopt(accept4(listener_.descriptor(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (!socket) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));  // Out of descriptors, most likely. Do not spin.
    return;
  }
  if (const auto peer = peer_of(socket); !peer || peer->uid != geteuid()) {
    reply(socket, "-it belongs to another user; run this command as that user");
    return;
  }
  if (clients_.size() == kMaxClients) clients_.erase(clients_.begin());
  clients_.push_back({std::move(socket), {}});
}

bool ControlServer::hear(Client& client) {
  if (!client.socket.is_still_ours()) return true;
  std::array<char, kMaxRequestSize> piece{};
  const ssize_t size = read(client.socket.descriptor(), piece.data(), piece.size());
  if (size <= 0) return size == 0 || errno != EAGAIN;
  client.request.append(piece.data(), static_cast<size_t>(size));
  const size_t end = client.request.find('\0');
  if (end == std::string::npos) return client.request.size() > kMaxRequestSize;

  const size_t space = std::min(client.request.find(' '), end);
  try {
    const std::string argument = space < end ? client.request.substr(space + 1, end - space - 1) : "";
    reply(client.socket, "+" + handler_(client.request.substr(0, space), argument));
  } catch (const std::exception& failure) {
    reply(client.socket, std::string("-") + failure.what());
  }
  return true;
}

}  // namespace opscope::plugin
