#include "cli/top_command.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "cli/jobs.hpp"
#include "cli/read_commands.hpp"
#include "exporters/info_text.hpp"
#include "exporters/summary_text.hpp"
#include "exporters/text.hpp"
#include "recording/failure.hpp"
#include "trace/recording_source.hpp"

namespace opscope::cli {
namespace {

constexpr size_t kMaxInFlight = 8;

size_t rows_that_fit() {
  constexpr size_t kOtherLines = kMaxInFlight + 8;
  winsize window{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) != 0 || window.ws_row == 0) return 20;
  return std::max<size_t>(window.ws_row, kOtherLines + 3) - kOtherLines;
}

// `earlier` is the status one interval ago. What the file held then need not be read again.
std::string view_of(const JobStatus& job, const JobStatus& earlier, int64_t interval_ns) {
  const std::string title = fmt::format("process {}, {}, {} mode, step {}: {}\n", job.pid, job.state, job.mode,
                                        job.step, exporters::printable(job.path));
  if (job.state == "disabled") return title + fmt::format("To record: opscope ctl {} enable\n", job.pid);
  const bool totals_only = job.mode == "stats";
  trace::Selection latest;
  if (!totals_only) latest.from_ns = -interval_ns;
  const bool can_skip = job.mode == "trace" && job.path == earlier.path && job.size_bytes >= earlier.size_bytes;
  trace::Trace trace(trace::open_recording(job.path, can_skip ? earlier.size_bytes : 0), latest);

  analysis::SummaryQuery query;
  query.top = rows_that_fit();
  analysis::Summary summary = analysis::summarize(trace, query);
  trace::Report& report = summary.reports.front();
  report.complete = true;  // A live view need not say so.
  const size_t hidden = report.in_flight.size() - std::min(report.in_flight.size(), kMaxInFlight);
  report.in_flight.resize(report.in_flight.size() - hidden);
  return title +
         (totals_only ? "Since the start"
                      : "The last " + exporters::format_duration(static_cast<uint64_t>(interval_ns))) +
         ":\n" + exporters::summary_text(summary) + exporters::in_flight_text(summary.reports) +
         (hidden > 0 ? fmt::format("  and {} more: see opscope info\n", hidden) : "");
}

}  // namespace

void top_command(pid_t root, int64_t interval_ns, int count) {
  std::optional<JobStatus> earlier;
  for (const pid_t pid : process_tree(root)) {
    if (!earlier) earlier = ask_status(pid);
  }
  if (!earlier) fail_for_no_profiler(root);

  const bool terminal = isatty(STDOUT_FILENO) != 0;
  if (count == 0 && !terminal) count = 1;
  for (int shown = 0; count == 0 || shown < count; ++shown) {
    std::this_thread::sleep_for(std::chrono::nanoseconds(interval_ns));
    const auto job = ask_status(earlier->pid);
    if (!job) {
      warn(fmt::format("the profiler has stopped; next: opscope summary {}", exporters::shell_word(earlier->path)));
      return;
    }
    print_result((terminal ? "\x1b[H\x1b[J" : (shown > 0 ? "\n" : "")) + view_of(*job, *earlier, interval_ns));
    earlier = job;
  }
}

}  // namespace opscope::cli
