#include "cli/metrics/metrics_command.hpp"

#include <fmt/format.h>

#include <mutex>
#include <thread>

#include "base/background_thread.hpp"
#include "base/failure.hpp"
#include "base/text.hpp"
#include "cli/metrics/prometheus_text.hpp"
#include "cli/read_commands.hpp"
#include "cli/serve/http_server.hpp"
#include "exporters/text/text.hpp"

namespace opscope::cli {
namespace {

// Any thread may call it.
class JobTotals {
 public:
  JobTotals(pid_t root, bool keeps_running) : root_(root), keeps_running_(keeps_running) {}

  // Returns the metrics as of now.
  std::string update() {
    const std::lock_guard lock(mutex_);
    const Jobs jobs = jobs_left_of(root_);
    if (jobs.empty() && !keeps_running_) fail_for_no_profiler(root_);
    std::erase_if(processes_, [&](const auto& entry) { return !jobs.contains(entry.first); });
    for (const auto& [pid, job] : jobs) {
      try {
        if (!processes_[pid].is_loader_worker()) processes_[pid].update(job, keeps_running_);
      } catch (const Failure& failure) {  // The process may have just ended. Its status is still worth giving.
        if (std::exchange(last_warning_, failure.what()) != failure.what()) warn(exporters::printable(last_warning_));
      }
    }
    return prometheus_text(processes_);
  }

  // Flight mode overwrites its oldest records, so the totals must be brought up to date between scrapes too.
  [[noreturn]] void keep_up() {
    for (;; std::this_thread::sleep_for(std::chrono::seconds(1))) {
      try {
        update();
      } catch (const Failure&) {  // The next scrape reports it.
      }
    }
  }

 private:
  const pid_t root_;
  const bool keeps_running_;
  std::mutex mutex_;
  std::map<pid_t, ProcessTotals> processes_;
  std::string last_warning_;
};

bool is_alive(pid_t pid) {
  const std::string stat = read_small_file(fmt::format("/proc/{}/stat", pid));
  return !stat.empty() && stat.compare(stat.rfind(')'), 3, ") Z") != 0;
}

}  // namespace

void metrics_command(pid_t root, const std::string& listen) {
  JobTotals totals(root, !listen.empty());
  const size_t colon = listen.rfind(':');
  const auto port = colon != std::string::npos ? parse_number<uint16_t>(listen.substr(colon + 1)) : std::nullopt;
  if (!listen.empty() && (!port || colon == 0))
    throw BadUsage("--listen cannot be '{}'; give a host and a port, as in 127.0.0.1:9464 or 0.0.0.0:9464", listen);
  process_tree(root);
  if (!port) return print_result(totals.update());

  const std::string host = listen.substr(0, colon);
  HttpServer server(host.starts_with('[') ? host.substr(1, host.size() - 2) : host, *port);
  const auto announce = [&] {
    print_result(fmt::format("http://{}:{}/metrics\n", host, server.port()));
    start_background_thread("opscope-metrics", [&] { totals.keep_up(); }).detach();
  };
  const auto router = [&](const HttpRequest& request) -> std::variant<HttpResponse, HttpServer::Answer> {
    if (request.path != "/metrics") return refusal(404, "the metrics are at /metrics");
    return [&] { return HttpResponse{"text/plain; version=0.0.4; charset=utf-8", totals.update()}; };
  };
  server.serve(
      router, announce, [root] { return is_alive(root); }, [] {});
}

}  // namespace opscope::cli
