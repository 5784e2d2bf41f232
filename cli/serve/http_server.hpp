// The HTTP server of `opscope view` and `opscope metrics`, on libevent. It answers only GET and HEAD, and refuses a
// body or more than 16 KiB of headers. One thread does all networking, and a few others make the answers, so a slow
// answer or a slow client delays no refusal.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <variant>

#include "base/file.hpp"

namespace opscope::cli {

struct HttpRequest {
  std::string host;  // From the Host header, without the port.
  std::string path;  // As it was sent.
  std::map<std::string, std::string> query;
};

struct HttpResponse {
  std::string type;
  std::string body{};
  int status = 200;
  File file{};  // If it is open, it is sent in place of the body, as a download with this name.
  std::string file_name{};
};

inline HttpResponse refusal(int status, const std::string& reason) {
  return {"text/plain; charset=utf-8", reason + "\n", status};
}

class HttpServer {
 public:
  // Runs on one of the answering threads. A BadUsage that it throws becomes status 400, and any other exception 500.
  using Answer = std::function<HttpResponse()>;
  // Runs on the networking thread, so it must be quick. It returns the response, or the function that makes it.
  using Router = std::function<std::variant<HttpResponse, Answer>(const HttpRequest&)>;

  // Port 0 takes any free port. Throws if it cannot listen.
  HttpServer(const std::string& host, uint16_t port);
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  ~HttpServer();

  uint16_t port() const;
  // Serves until SIGINT, SIGTERM or SIGHUP, or until `goes_on`, which is asked every second, returns false. Then it
  // calls `clean_up` and ends the process with status 0, without waiting for answers that are still being made.
  // It calls `announce` once it handles those signals, so whoever has been told the address can end it cleanly.
  [[noreturn]] void serve(Router router, const std::function<void()>& announce, std::function<bool()> goes_on,
                          const std::function<void()>& clean_up);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace opscope::cli
