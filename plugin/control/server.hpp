// The background thread that answers `opscope ctl` and `opscope top`. It needs nothing of the job's threads, so it
// answers while they hang, and it never waits for one client.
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

  // Warns if it cannot listen: the job is still profiled.
  explicit ControlServer(Handler handler);
  ControlServer(const ControlServer&) = delete;
  ControlServer& operator=(const ControlServer&) = delete;
  ~ControlServer();

  // The object must then be leaked, because its thread is gone.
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
  // Returns true when the client is done with.
  bool hear(Client& client);

  Handler handler_;
  File listener_;
  std::atomic<bool> stopping_{false};  // Publishes nothing, and the shutdown that follows it wakes the thread.
  std::vector<Client> clients_;
  std::thread thread_;
};

}  // namespace opscope::plugin
