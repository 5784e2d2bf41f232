// The background thread that answers `opscope ctl` and `opscope top`. It does not depend on the job's threads, so it
// answers while they hang. A slow client never blocks the others.
#pragma once

#include <atomic>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "base/file.hpp"

namespace opscope::plugin {

class ControlServer {
 public:
  // Returns the reply's text, or throws.
  using Handler = std::function<std::string(const std::string& verb, const std::string& argument)>;

  // If it cannot listen, it only warns, and the job is still profiled.
  explicit ControlServer(Handler handler);
  ControlServer(const ControlServer&) = delete;
  ControlServer& operator=(const ControlServer&) = delete;
  ~ControlServer();

  // Call this in a forked child, and then leak the object: its thread does not exist there.
  void close_in_child() noexcept;

 private:
  struct Client {
    File socket;
    std::string request;
  };

  bool listen();
  void run();
  bool serve_once();
  void accept_client();
  // Reads from the client, and replies once the request is complete. Returns true if the connection can be closed.
  bool hear(Client& client);

  Handler handler_;
  File listener_;
  std::atomic<bool> stopping_{false};  // Publishes no data. The socket's shutdown wakes the thread.
  std::vector<Client> clients_;
  std::thread thread_;
};

}  // namespace opscope::plugin
