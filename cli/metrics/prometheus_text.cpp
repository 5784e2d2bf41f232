#include "cli/metrics/prometheus_text.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <sstream>

#include "base/file.hpp"

namespace opscope::cli {
namespace prometheus {
namespace {

template <typename Number>
double seconds(Number ns) {
  return static_cast<double>(ns) / 1e9;
}

// The value must be printable, so it has no line end.
std::string label(std::string_view name, std::string_view value) {
  std::string text = fmt::format(",{}=\"", name);
  for (const char c : value) text.append(c == '"' || c == '\\' ? 1 : 0, '\\') += c;
  return text + '"';
}

// The format wants all samples of a metric together, whichever process they are of.
class Page {
 public:
  void set_process(std::string labels) { process_ = std::move(labels); }

  template <typename Number>
  void add(std::string_view name, std::string_view help, Number value, const std::string& labels = "") {
    family(name, name.ends_with("_total") ? "counter" : "gauge", help) += sample(name, labels, value);
  }

  void add_histogram(const std::string& name, std::string_view help, const DurationBuckets& buckets,
                     const std::string& labels = "") {
    std::string& text = family(name, "histogram", help);
    uint64_t count = 0;
    for (size_t at = 0; at < buckets.counts.size(); ++at) {
      const auto& bounds = DurationBuckets::kBoundsNs;
      const std::string bound = at < bounds.size() ? fmt::format("{}", seconds(bounds[at])) : "+Inf";
      text += sample(name + "_bucket", labels + label("le", bound), count += buckets.counts[at]);
    }
    text += sample(name + "_sum", labels, seconds(buckets.sum_ns)) + sample(name + "_count", labels, count);
  }

  std::string text() const {
    std::string all;
    for (const auto& [name, text] : families_) all += text;
    return all;
  }

 private:
  std::string& family(std::string_view name, std::string_view type, std::string_view help) {
    std::string& text = families_[std::string(name)];
    if (text.empty()) text = fmt::format("# HELP opscope_{0} {1}\n# TYPE opscope_{0} {2}\n", name, help, type);
    return text;
  }

  template <typename Number>
  std::string sample(std::string_view name, const std::string& labels, Number value) const {
    return fmt::format("opscope_{}{} {}\n", name, process_.empty() ? "" : "{" + process_ + labels + "}", value);
  }

  std::string process_;
  std::map<std::string, std::string> families_;
};

void add_status(Page& page, const JobStatus& job) {
  page.add("enabled", "1 while the process is recording.", job.state == "enabled" ? 1 : 0, label("mode", job.mode));
  page.add("step", "The number of the current step.", job.step);
  page.add_histogram("step_duration_seconds", "The times of marked steps, without step 0.", job.step_times);
  for (const auto& [name, times] : job.request_times)
    page.add_histogram("request_duration_seconds", "The times of requests.", times, label("scope", name));
  page.add("dropped_spans_total", "Spans that could not be recorded.", job.dropped);
  page.add("snapshots_total", "Snapshots that were written.", job.snapshots);
  page.add("recording_bytes", "The size of the recording.", job.size_bytes);
  std::istringstream pages(read_small_file(fmt::format("/proc/{}/statm", job.pid)));
  if (int64_t all = 0, resident = 0; pages >> all >> resident)
    page.add("resident_memory_bytes", "The memory of the process.", resident * getpagesize());
}

void add_totals(Page& page, const ProcessTotals& totals) {
  page.add("counted_since_seconds", "The Unix time from which the recording was added up.", totals.counted_since);
  page.add("unread_seconds_total", "Time that flight mode overwrote before it was added up.",
           seconds(totals.unread_ns));
  for (const auto& [name, row] : totals.operators.rows()) {
    page.add("operator_seconds_total", "Self time on the host, by operator.", row.seconds, label("operator", name));
    page.add("operator_calls_total", "Calls, by operator.", row.calls, label("operator", name));
  }
  for (const auto& [name, row] : totals.kernels.rows())
    page.add("kernel_seconds_total", "Time on the device, by kernel or copy.", row.seconds, label("kernel", name));
  for (const auto& [name, part] : analysis::kSplitParts)
    page.add("time_seconds_total", "The recorded time, split by use.", seconds(totals.split.*part),
             label("part", name));
  for (size_t cause = 0; cause < totals.stalls_ns.size() && totals.status.mode != "stats"; ++cause) {
    page.add("stall_seconds_total", "Idle time with a known cause.", seconds(totals.stalls_ns[cause]),
             label("cause", analysis::kWaitNames[cause]));
  }
  for (const auto& [device, bytes] : totals.memory) {
    page.add("allocated_memory_bytes", "Memory in tensors.", bytes.first, label("device", device));
    if (bytes.second > 0)
      page.add("reserved_memory_bytes", "Memory that the allocator holds.", bytes.second, label("device", device));
  }
}

}  // namespace
}  // namespace prometheus

std::string prometheus_text(const std::map<pid_t, ProcessTotals>& processes) {
  prometheus::Page page;
  size_t shown = 0;
  for (const auto& [pid, totals] : processes) {
    // Each epoch may bring new workers, and each would bring new series.
    if (totals.is_loader_worker()) continue;
    const auto rank = totals.process ? totals.process->rank : std::nullopt;
    page.set_process(fmt::format("pid=\"{}\"{}", pid, rank ? prometheus::label("rank", std::to_string(*rank)) : ""));
    prometheus::add_status(page, totals.status);
    if (totals.process) prometheus::add_totals(page, totals);
    ++shown;
  }
  page.set_process("");
  page.add("processes", "Processes of the job in which opscope is running.", shown);
  return page.text();
}

}  // namespace opscope::cli
