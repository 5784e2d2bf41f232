// The finding `memory_growth`: the job's memory rises from step to step.
//
// Memory goes up and down within a step, and caches fill early in a run. So the run is divided into equal parts, and
// the lowest value of each part must be above that of the part before, right up to the end.
#include <fmt/format.h>

#include "analysis/explain/findings/findings.hpp"
#include "analysis/memory/kept_blocks.hpp"
#include "analysis/wording.hpp"
#include "base/text.hpp"

namespace opscope::analysis {
namespace {

constexpr size_t kMemoryParts = 6;
// opscope's own buffer and the allocator's slack are part of the resident memory, but not of the tensors'.
constexpr double kMinResidentGrowth = 48 << 20;
constexpr double kMinTensorGrowth = 8 << 20;
constexpr int64_t kMinRunNsWithoutSteps = 2'000'000'000;

struct MemoryRise {
  double bytes_per_ns;
  double bytes;          // From the first part to the last.
  trace::Window window;  // Of that rise.
  int64_t end_ns;        // Of the last part.
};

std::optional<MemoryRise> rise_of(const FloorSeries& series, const trace::Window& window, double min_bytes) {
  const int64_t part_ns = (window.to_ns - window.from_ns) / static_cast<int64_t>(kMemoryParts);
  std::vector<FloorSeries::Point> floors;
  for (int64_t part = 0; part < static_cast<int64_t>(kMemoryParts); ++part) {
    const auto floor = series.lowest(window.from_ns + part * part_ns, window.from_ns + (part + 1) * part_ns);
    if (floor) floors.push_back(*floor);
  }
  if (floors.size() < kMemoryParts - 1) return std::nullopt;
  // The first part is left out, because the first steps allocate the optimizer's state.
  floors.erase(floors.begin());
  const double bytes = floors.back().value - floors.front().value;
  if (bytes < min_bytes * 2 / 3) return std::nullopt;
  const double rate = bytes / static_cast<double>(floors.back().ns - floors.front().ns);
  for (size_t at = 1; at < floors.size(); ++at) {
    if (floors[at].value - floors[at - 1].value < bytes / static_cast<double>(floors.size() - 1) / 4)
      return std::nullopt;
  }
  return MemoryRise{rate, bytes, {floors.front().ns, floors.back().ns}, window.to_ns};
}

std::string size_text(double bytes) { return format_size(static_cast<uint64_t>(std::max(bytes, 0.0))); }

// Returns the limit, and its name.
std::pair<double, std::string> limit_of(const trace::FileInfo& file_info, std::string_view device) {
  if (device == "cpu") {
    const double limit = metadata_number(file_info, "memory_limit_bytes");
    if (limit > 0) return {limit, "the container's limit"};
    return {metadata_number(file_info, "machine_memory_bytes"), "the machine's memory"};
  }
  const auto number = parse_number<uint32_t>(device.substr(device.find(':') + 1));
  if (const auto found = number ? file_info.devices.find(*number) : file_info.devices.end();
      found != file_info.devices.end()) {
    for (const trace::Argument& property : found->second) {
      const auto* bytes = property.key == "totalGlobalMem" ? std::get_if<int64_t>(&property.value) : nullptr;
      if (bytes != nullptr) return {static_cast<double>(*bytes), "the device's memory"};
    }
  }
  return {};
}

class GrowthDescriber {
 public:
  GrowthDescriber(trace::Trace& trace, size_t process, const Job& job) : trace_(trace), process_(process), job_(job) {}

  Finding describe(const MemoryRise& rise, const std::string& device, bool of_tensors, double last_bytes) const {
    const std::string what = of_tensors ? fmt::format("The tensors on {}", shortened(device)) : "Resident memory";
    Finding finding{
        "memory_growth", 0, fmt::format("{} grow{} by {}", what, of_tensors ? "" : "s", rate_text(rise)),
        fmt::format("The lowest use rose by {} in {}, and never fell back. At the end, the {} {}.",
                    size_text(rise.bytes),
                    format_duration(static_cast<uint64_t>(rise.window.to_ns - rise.window.from_ns)),
                    device == "cpu" && has_resident() ? "process had" : "tensors took", size_text(last_bytes)),
        "Look for a list, a cache or a running total that keeps tensors. Store loss.item() or x.detach() in "
        "place of a tensor that has a graph."};
    finding.comes_first = true;
    if (const auto [limit, name] = limit_of(job_.stats.file_info, device); limit > 0) {
      const double left_ns = std::clamp((limit - last_bytes) / rise.bytes_per_ns, 0.0, 1e18);
      finding.message += last_bytes >= 0.9 * limit ? fmt::format(", and reached {} of {}", name, size_text(limit))
                                                   : fmt::format(", which leaves at most {} until it reaches {} of {}",
                                                                 format_long_duration(static_cast<uint64_t>(left_ns)),
                                                                 name, size_text(limit));
    }
    if (of_tensors) {
      name_keeper(rise, device, finding);
    } else {
      finding.advice +=
          job_.stats.tensor_bytes.empty()
              ? " To see the line that allocates them, record with --memory, or memory=True."
              : " The tensors' memory does not grow, so look at Python objects and NumPy arrays first, for "
                "example with tracemalloc.";
    }
    return finding;
  }

 private:
  bool has_resident() const { return job_.stats.resident_bytes.latest_before(trace::Window::kNoEnd) > 0; }

  std::string rate_text(const MemoryRise& rise) const {
    double steps = 0;
    for (const TimedStep& step : job_.use.steps) {
      const trace::Window shared = rise.window.intersect({step.begin_ns, step.end_ns});
      steps += static_cast<double>(std::max<int64_t>(shared.to_ns - shared.from_ns, 0)) /
               static_cast<double>(step.duration_ns());
    }
    return steps >= 1 ? size_text(rise.bytes / steps) + " a step" : size_text(rise.bytes_per_ns * 1e9) + " a second";
  }

  void name_keeper(const MemoryRise& rise, const std::string& device, Finding& finding) const {
    const std::vector<KeptBlocks> keepers = find_kept_blocks(trace_, process_, device, rise.window, rise.end_ns);
    if (keepers.empty()) return;
    uint64_t all_bytes = 0;
    for (const KeptBlocks& keeper : keepers) all_bytes += keeper.bytes;
    const KeptBlocks& top = keepers.front();
    finding.message +=
        fmt::format("; {} of what is kept is allocated by {}", format_share(top.bytes, all_bytes), top.text());
    finding.evidence += fmt::format(" Of the blocks that it allocated in that time, {} were still alive at the end.",
                                    format_count(top.blocks));
    if (top.where) {
      finding.code = top.where;
    } else {
      finding.advice += " To see the lines that allocate small tensors, record with --stacks too.";
    }
  }

  trace::Trace& trace_;
  size_t process_;
  const Job& job_;
};

}  // namespace

void find_memory_growth(trace::Trace& trace, size_t process, const Job& job, std::vector<Finding>& findings) {
  const ProcessStats& stats = job.stats;
  const std::span<const TimedStep> steps = steady_steps(job.use.steps);
  const bool has_steps = steps.size() >= 2 * kMemoryParts;
  if (stats.host.empty()) return;
  trace::Window window = has_steps ? trace::Window{steps.front().begin_ns, steps.back().end_ns}
                                   : trace::Window{stats.host.begin_ns, stats.host.end_ns};
  // Imports take memory too.
  for (const auto* moments : {&job.outside_steps, &job.left_open}) {
    for (const JobMoment& moment : has_steps ? std::span<const JobMoment>() : std::span(*moments)) {
      if (moment.begin_ns < window.to_ns && job.blamer.is_inside(moment.stack(), Blamer::kImport)) {
        window.from_ns = std::max(window.from_ns, moment.end_ns);
      }
    }
  }
  if (!has_steps && window.to_ns - window.from_ns < kMinRunNsWithoutSteps) return;
  const GrowthDescriber describer(trace, process, job);
  const double resident_bytes = stats.resident_bytes.latest_before(window.to_ns);
  const std::optional<MemoryRise> resident = rise_of(stats.resident_bytes, window, kMinResidentGrowth);
  bool is_resident_explained = false;
  for (const auto& [device, series] : stats.tensor_bytes) {
    const std::optional<MemoryRise> rise = rise_of(series, window, kMinTensorGrowth);
    const bool is_host = device == "cpu";
    if (!rise || (is_host && resident && rise->bytes_per_ns < resident->bytes_per_ns / 3)) continue;
    is_resident_explained = is_resident_explained || is_host;
    findings.push_back(describer.describe(*rise, device, true,
                                          std::max(series.latest_before(window.to_ns), is_host ? resident_bytes : 0)));
  }
  if (resident && !is_resident_explained)
    findings.push_back(describer.describe(*resident, "cpu", false, resident_bytes));
}

}  // namespace opscope::analysis
