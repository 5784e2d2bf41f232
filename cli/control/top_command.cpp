#include "cli/control/top_command.hpp"

#include <unistd.h>

#include <algorithm>
#include <map>

#include "analysis/info.hpp"
#include "base/failure.hpp"
#include "cli/control/jobs.hpp"
#include "cli/control/terminal.hpp"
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
  const size_t lines = terminal_size().lines;
  return lines == 0 ? 20 : std::max(lines, other_lines + 3) - other_lines;
}

std::string json_of(const JobStatus& lead, size_t processes, const analysis::Summary& summary, int64_t interval_ns) {
  exporters::JsonObject json = exporters::summary_object(summary);
  json.add("pid", lead.pid).add("processes", processes).add("state", lead.state).add("mode", lead.mode);
  json.add("step", lead.step).add("path", lead.path);
  json.add_json("interval_ns", interval_ns > 0 ? std::to_string(interval_ns) : "null");
  std::vector<exporters::JsonObject> in_flight;
  uint64_t resident_bytes = 0;
  for (const trace::FileInfo& file_info : summary.file_infos) {
    resident_bytes += file_info.last_resident_bytes;
    for (const trace::InFlight& span : file_info.in_flight) {
      in_flight.emplace_back().add("pid", file_info.pid).add("thread", span.tid).add("thread_name", span.thread_name);
      in_flight.back().add("name", span.name).add("open_ns", span.open_ns);
    }
  }
  json.add_json("resident_bytes", resident_bytes > 0 ? std::to_string(resident_bytes) : "null");
  json.add("in_flight", in_flight).add("last_stacks", exporters::last_stacks_json(summary.file_infos));
  std::string line = json.text();
  std::erase(line, '\n');  // Those inside strings are escaped.
  return line + "\n";
}

// `earlier` holds the statuses from one interval ago. The bytes that a recording had then are not read again.
std::string view_of(pid_t root, const Jobs& jobs, const Jobs& earlier, int64_t interval_ns, bool json) {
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
  if (sources.empty() && json) return json_of(lead, jobs.size(), {}, interval_ns);
  if (sources.empty()) return title + fmt::format("The profiler is disabled. To record: opscope ctl {} enable\n", root);
  trace::Selection latest;
  if (!totals_only) latest.from_ns = -interval_ns;
  trace::Trace trace(std::move(sources), latest);

  analysis::SummaryQuery query;
  query.top = json ? 0 : rows_that_fit(totals_only);
  analysis::Summary summary = analysis::summarize(trace, query);
  if (json) return json_of(lead, jobs.size(), summary, totals_only ? 0 : interval_ns);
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
         ":\n" + exporters::summary_text(summary, terminal_size().columns) +
         exporters::in_flight_text(summary.file_infos) +
         (hidden > 0 ? fmt::format("  and {} more: see opscope info\n", hidden) : "") + places +
         (resident_bytes > 0 ? fmt::format("Resident memory: {}\n", exporters::format_size(resident_bytes)) : "");
}

}  // namespace

void top_command(pid_t root, int64_t interval_ns, int count, bool json) {
  Jobs earlier = jobs_under(root);
  if (earlier.empty()) fail_for_no_profiler(root);

  const bool terminal = isatty(STDOUT_FILENO) != 0;
  if (count == 0 && !terminal) count = 1;
  const Keyboard keyboard(terminal);
  for (int shown = 0; count == 0 || shown < count; ++shown) {
    if (keyboard.quits_within(std::chrono::nanoseconds(interval_ns))) return;
    Jobs jobs = jobs_left_of(root);
    if (jobs.empty()) {
      warn(fmt::format("the profiler has stopped; to read the recording, run: opscope summary {}",
                       exporters::shell_word(earlier.begin()->second.path)));
      return;
    }
    try {
      std::string view = view_of(root, jobs, earlier, interval_ns, json);
      if (const size_t width = terminal_size().columns; width > 0 && !json) view = exporters::fit_lines(view, width);
      print_result((json ? "" : (terminal ? "\x1b[H\x1b[J" : (shown > 0 ? "\n" : ""))) + view);
    } catch (const Failure& failure) {
      if (count != 0) throw;
      warn(exporters::printable(failure.what()));  // A worker may have just exited. Try again in the next view.
    }
    earlier = std::move(jobs);
  }
}

}  // namespace opscope::cli
