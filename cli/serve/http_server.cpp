#include "cli/serve/http_server.hpp"

#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <event2/listener.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <cerrno>
#include <condition_variable>
#include <csignal>
#include <deque>
#include <mutex>
#include <thread>

#include "base/background_thread.hpp"
#include "base/failure.hpp"
#include "exporters/text/text.hpp"

namespace opscope::cli {
namespace http {
namespace {

constexpr int kMaxHeaderBytes = 16 << 10;
constexpr int kIdleSeconds = 20;
constexpr int kAnsweringThreads = 4;
constexpr size_t kMaxWaitingAnswers = 64;

HttpRequest request_of(evhttp_request* raw) {
  const evhttp_uri* uri = evhttp_request_get_evhttp_uri(raw);
  const auto text_of = [](const char* text) { return text != nullptr ? text : ""; };
  HttpRequest request{text_of(evhttp_request_get_host(raw)), text_of(evhttp_uri_get_path(uri)), {}};
  evkeyvalq pairs{};
  if (evhttp_parse_query_str(text_of(evhttp_uri_get_query(uri)), &pairs) != 0) throw BadUsage("the query is malformed");
  for (const evkeyval* pair = pairs.tqh_first; pair != nullptr; pair = pair->next.tqe_next)
    request.query[pair->key] = pair->value;
  evhttp_clear_headers(&pairs);
  return request;
}

void send(evhttp_request* raw, const HttpResponse& response) {
  evkeyvalq* headers = evhttp_request_get_output_headers(raw);
  for (const auto& [name, value] : {std::pair{"Content-Type", response.type.c_str()},
                                    {"Cache-Control", "no-store"},
                                    {"Referrer-Policy", "no-referrer"},
                                    {"X-Content-Type-Options", "nosniff"},
                                    {"X-Frame-Options", "DENY"},
                                    {"Cross-Origin-Resource-Policy", "same-origin"}})
    evhttp_add_header(headers, name, value);
  if (response.file)
    evhttp_add_header(headers, "Content-Disposition", ("attachment; filename=" + response.file_name).c_str());
  evbuffer* body = evhttp_request_get_output_buffer(raw);
  if (evhttp_request_get_command(raw) == EVHTTP_REQ_GET && response.file) {
    evbuffer_set_flags(body, EVBUFFER_FLAG_DRAINS_TO_FD);  // The kernel then sends the file, which takes no memory.
    evbuffer_add_file(body, dup(response.file.descriptor()), 0, static_cast<ev_off_t>(response.file.size()));
  } else if (evhttp_request_get_command(raw) == EVHTTP_REQ_GET) {
    evbuffer_add(body, response.body.data(), response.body.size());
  }
  evhttp_send_reply(raw, response.status, nullptr, nullptr);
}

template <typename Make>
auto or_refusal(const Make& make) -> decltype(make()) {
  try {
    return make();
  } catch (const std::exception& failure) {
    return refusal(dynamic_cast<const BadUsage*>(&failure) != nullptr ? 400 : 500,
                   exporters::printable(failure.what()));
  }
}

}  // namespace
}  // namespace http

struct HttpServer::State {
  void receive(evhttp_request* raw) {
    auto routed = http::or_refusal([&] { return router(http::request_of(raw)); });
    const std::lock_guard lock(mutex);
    if (std::holds_alternative<Answer>(routed) && waiting.size() == http::kMaxWaitingAnswers)
      routed = refusal(503, "too many requests are waiting; try again");
    if (const auto* response = std::get_if<HttpResponse>(&routed)) return http::send(raw, *response);
    waiting.emplace_back(raw, std::get<Answer>(std::move(routed)));
    has_work.notify_one();
  }

  [[noreturn]] void answer() {
    for (std::unique_lock lock(mutex);;) {
      has_work.wait(lock, [&] { return !waiting.empty(); });
      const auto work = std::move(waiting.front());
      waiting.pop_front();
      lock.unlock();
      HttpResponse response = http::or_refusal(work.second);
      lock.lock();
      answered.emplace_back(work.first, std::move(response));
      eventfd_write(wake.descriptor(), 1);
    }
  }

  // libevent keeps a request until its reply is sent, even if the client has gone.
  void send_answers() {
    eventfd_t count = 0;
    eventfd_read(wake.descriptor(), &count);
    const std::lock_guard lock(mutex);
    for (const auto& [raw, response] : std::exchange(answered, {})) http::send(raw, response);
  }

  std::unique_ptr<event_base, void (*)(event_base*)> base{event_base_new(), event_base_free};
  std::unique_ptr<evhttp, void (*)(evhttp*)> server{evhttp_new(base.get()), evhttp_free};
  evhttp_bound_socket* socket = nullptr;
  File wake = File::adopt(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  Router router;
  std::function<bool()> goes_on;

  std::mutex mutex;
  std::condition_variable has_work;
  std::deque<std::pair<evhttp_request*, Answer>> waiting;
  std::vector<std::pair<evhttp_request*, HttpResponse>> answered;
};

HttpServer::HttpServer(const std::string& host, uint16_t port) : state_(std::make_unique<State>()) {
  event_set_log_callback([](int /*severity*/, const char* /*message*/) {});
  evhttp* server = state_->server.get();
  evhttp_set_allowed_methods(server, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
  evhttp_set_max_headers_size(server, http::kMaxHeaderBytes);
  evhttp_set_max_body_size(server, 0);
  evhttp_set_timeout(server, http::kIdleSeconds);
  errno = EADDRNOTAVAIL;  // A name that cannot be resolved sets none.
  state_->socket = evhttp_bind_socket_with_handle(server, host.c_str(), port);
  if (state_->socket == nullptr)
    throw Failure("cannot listen on {}:{}: {}; choose another address", host, port, describe_errno(errno));
  const int on = 1;  // Connections inherit it. Without it, the end of each answer waits for an acknowledgement.
  setsockopt(evhttp_bound_socket_get_fd(state_->socket), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  // With no descriptor left, accept() fails at once, again and again, until an idle client times out.
  evconnlistener_set_error_cb(evhttp_bound_socket_get_listener(state_->socket), [](evconnlistener*, void*) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  });
}

HttpServer::~HttpServer() = default;

uint16_t HttpServer::port() const {
  sockaddr_in6 address{};  // The port is at the same place for both versions of IP.
  socklen_t size = sizeof address;
  getsockname(evhttp_bound_socket_get_fd(state_->socket), reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin6_port);
}

void HttpServer::serve(Router router, const std::function<void()>& announce, std::function<bool()> goes_on,
                       const std::function<void()>& clean_up) {
  State* state = state_.get();
  state->router = std::move(router);
  state->goes_on = std::move(goes_on);
  const auto watch = [&](int source, short kinds, event_callback_fn callback, const timeval* period = nullptr) {
    event_add(event_new(state->base.get(), source, static_cast<short>(kinds | EV_PERSIST), callback, state), period);
  };
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    if (number == SIGHUP && std::signal(number, SIG_IGN) == SIG_IGN) continue;  // As under nohup.
    watch(number, EV_SIGNAL, [](int, short, void* own) { event_base_loopbreak(static_cast<State*>(own)->base.get()); });
  }
  announce();
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));  // Only now, because a program that was started would inherit it.
  const timeval second{1, 0};
  const auto check = [](int, short, void* own) {
    if (!static_cast<State*>(own)->goes_on()) event_base_loopbreak(static_cast<State*>(own)->base.get());
  };
  watch(-1, 0, check, &second);
  watch(state->wake.descriptor(), EV_READ, [](int, short, void* own) { static_cast<State*>(own)->send_answers(); });
  evhttp_set_gencb(
      state->server.get(), [](evhttp_request* raw, void* own) { static_cast<State*>(own)->receive(raw); }, state);
  for (int count = 0; count < http::kAnsweringThreads; ++count)
    start_background_thread("opscope-answer", [state] { state->answer(); }).detach();
  event_base_dispatch(state->base.get());
  clean_up();
  _exit(0);
}

}  // namespace opscope::cli
