#include "cli/control/top_command.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <thread>

#include "analysis/info.hpp"
#include "base/failure.hpp"
#include "cli/control/jobs.hpp"
#include "cli/read_commands.hpp"
#include "exporters/text/info_text.hpp"
#include "exporters/text/last_stacks.hpp"
#include "exporters/text/summary_text.hpp"
#include "exporters/text/text.hpp"
#include "trace/replay/recording_source.hpp"

namespace opscope::cli {
namespace {

constexpr size_t kMaxInFlight = 8;
constexpr size_t kMaxPlaces = 4;

// A table of totals needs extra lines, because a note on sampling may follow it.
size_t rows_that_fit(bool totals_only) {
  const size_t other_lines = kMaxInFlight + (totals_only ? 11 : 11 + kMaxPlaces);
  winsize window{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) != 0 || window.ws_row == 0) return 20;
  return std::max<size_t>(window.ws_row, other_lines + 3) - other_lines;
}

using Jobs = std::map<pid_t, JobStatus>;

Jobs jobs_among(const std::vector<pid_t>& pids) {
  Jobs jobs;
  for (const pid_t pid : pids) {
    if (const auto job = ask_status(pid)) jobs[pid] = *job;
  }
  return jobs;
}

// Returns no jobs if the root process has ended, which can happen at any point during this call.
Jobs jobs_left_of(pid_t root) {
  try {
    return jobs_among(process_tree(root));
  } catch (const Failure&) {
    if (access(fmt::format("/proc/{}", root).c_str(), F_OK) == 0) throw;
    return {};
  }
}

// `earlier` holds the statuses from one interval ago. The bytes that a recording had then are not read again.
std::string view_of(pid_t root, const Jobs& jobs, const Jobs& earlier, int64_t interval_ns) {
  const auto by_step = [](const auto& a, const auto& b) { return a.second.step < b.second.step; };
  const JobStatus& lead = std::max_element(jobs.begin(), jobs.end(), by_step)->second;
  const std::string title = fmt::format("process {}{}, {}, {} mode, step {}: {}\n", lead.pid,
                                        jobs.size() > 1 ? fmt::format(" and {} more", jobs.size() - 1) : "", lead.state,
                                        lead.mode, lead.step, exporters::printable(lead.path));
  std::vector<std::unique_ptr<trace::Source>> sources;
  bool totals_only = false;
  for (const auto& [pid, job] : jobs) {
    if (job.state == "disabled") continue;
    const auto then = earlier.find(pid);
    const bool can_skip = job.mode == "trace" && then != earlier.end() && job.path == then->second.path &&
                          job.size_bytes >= then->second.size_bytes;
    sources.push_back(trace::open_recording(job.path, can_skip ? then->second.size_bytes : 0));
    totals_only = totals_only || job.mode == "stats";
  }
  if (sources.empty()) return title + fmt::format("The profiler is disabled. To record: opscope ctl {} enable\n", root);
  trace::Selection latest;
  if (!totals_only) latest.from_ns = -interval_ns;
  trace::Trace trace(std::move(sources), latest);

  analysis::SummaryQuery query;
  query.top = rows_that_fit(totals_only);
  analysis::Summary summary = analysis::summarize(trace, query);
  const std::string places = exporters::last_places_text(summary.file_infos, kMaxPlaces);
  const uint64_t resident_bytes = summary.file_infos.front().last_resident_bytes;
  summary.file_infos = {analysis::combine(summary.file_infos)};
  trace::FileInfo& file_info = summary.file_infos.front();
  file_info.complete = true;  // The job is still running, so do not warn that the recording is incomplete.
  const size_t hidden = file_info.in_flight.size() - std::min(file_info.in_flight.size(), kMaxInFlight);
  file_info.in_flight.resize(file_info.in_flight.size() - hidden);
  return title +
         (totals_only ? "Since the start"
                      : "The last " + exporters::format_duration(static_cast<uint64_t>(interval_ns))) +
         ":\n" + exporters::summary_text(summary) + exporters::in_flight_text(summary.file_infos) +
         (hidden > 0 ? fmt::format("  and {} more: see opscope info\n", hidden) : "") + places +
         (resident_bytes > 0 ? fmt::format("Resident memory: {}\n", exporters::format_size(resident_bytes)) : "");
}

}  // namespace

void top_command(pid_t root, int64_t interval_ns, int count) {
  Jobs earlier = jobs_among(process_tree(root));
  if (earlier.empty()) fail_for_no_profiler(root);

  const bool terminal = isatty(STDOUT_FILENO) != 0;
  if (count == 0 && !terminal) count = 1;
  for (int shown = 0; count == 0 || shown < count; ++shown) {
    std::this_thread::sleep_for(std::chrono::nanoseconds(interval_ns));
    Jobs jobs = jobs_left_of(root);
    if (jobs.empty()) {
      warn(fmt::format("the profiler has stopped; to read the recording, run: opscope summary {}",
                       exporters::shell_word(earlier.begin()->second.path)));
      return;
    }
    try {
      print_result((terminal ? "\x1b[H\x1b[J" : (shown > 0 ? "\n" : "")) + view_of(root, jobs, earlier, interval_ns));
    } catch (const Failure& failure) {
      if (count != 0) throw;
      warn(exporters::printable(failure.what()));  // A worker may have just exited. Try again in the next view.
    }
    earlier = std::move(jobs);
  }
}

}  // namespace opscope::cli
