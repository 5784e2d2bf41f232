#include "cli/view/view_command.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "base/environment.hpp"
#include "base/failure.hpp"
#include "base/process.hpp"
#include "base/scratch.hpp"
#include "cli/view/routes.hpp"

namespace opscope::cli {
namespace {

std::string new_token() {
  std::array<uint8_t, 16> bytes{};
  if (getentropy(bytes.data(), bytes.size()) != 0) throw Failure("cannot get random bytes: {}", describe_errno(errno));
  return fmt::format("{:02x}", fmt::join(bytes, ""));
}

// Takes the same time wherever the first difference is.
bool starts_with_secret(std::string_view text, std::string_view secret) {
  int difference = text.size() < secret.size() ? 1 : 0;
  for (size_t at = 0; at < std::min(text.size(), secret.size()); ++at) difference |= text[at] ^ secret[at];
  return difference == 0;
}

// Other users can read a command line, so the browser gets a private file that leads to the address. Returns that
// file's path, or "" if there is no browser.
std::string open_browser(const std::string& url) {
  std::string browser = environment_variable("BROWSER");
  if (browser.empty() && (environment_variable("DISPLAY") + environment_variable("WAYLAND_DISPLAY")).empty()) return "";
  if (browser.empty()) browser = "xdg-open";
  constexpr std::string_view kEnding = ".html";
  std::string path = (temporary_folder() / "opscope-view-XXXXXX").string().append(kEnding);
  const File file = File::adopt(mkostemps(path.data(), kEnding.size(), O_CLOEXEC));
  if (!file) return "";
  file.write(fmt::format(R"(<meta http-equiv="refresh" content="0;url={0}"><a href="{0}">opscope</a>)", url));
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO})
    posix_spawn_file_actions_addopen(&actions, stream, "/dev/null", O_WRONLY, 0);
  const std::array<char*, 3> words{browser.data(), path.data(), nullptr};
  if (const int error = posix_spawnp(nullptr, browser.c_str(), &actions, nullptr, words.data(), environ))
    warn(fmt::format("cannot run {}: {}; open the address yourself", browser, describe_errno(error)));
  posix_spawn_file_actions_destroy(&actions);
  return path;
}

}  // namespace

void view_command(const Inputs& inputs, uint16_t port, bool opens_browser) {
  HttpServer server("127.0.0.1", port);
  ViewedTrace viewed(inputs);
  const std::string root = fmt::format("/{}/", new_token());
  const std::string url = fmt::format("http://127.0.0.1:{}{}", server.port(), root);
  std::string redirect;
  const auto announce = [&] {
    print_result(url + "\n");
    if (isatty(STDERR_FILENO) != 0) {
      warn(fmt::format("press Ctrl-C to stop. From another machine, first run: ssh -L {0}:127.0.0.1:{0} {1}",
                       server.port(), host_name()));
    }
    if (opens_browser) redirect = open_browser(url);
    viewed.start();
  };
  const auto router = [&](const HttpRequest& request) -> std::variant<HttpResponse, HttpServer::Answer> {
    // A page on another site can point its own name at 127.0.0.1. A tunnel changes only the port.
    const bool is_local = request.host == "127.0.0.1" || request.host == "localhost" || request.host == "[::1]";
    if (!is_local || !starts_with_secret(request.path, root))
      return refusal(403, "use the whole address that `opscope view` printed");
    return route_view(viewed, request.path.substr(root.size()), request);
  };
  server.serve(
      router, announce, [] { return true; }, [&] { unlink(redirect.c_str()); });
}

}  // namespace opscope::cli
