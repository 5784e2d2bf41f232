#include "exporters/text/last_stacks.hpp"

#include <fmt/format.h>

#include "analysis/samples/last_places.hpp"
#include "exporters/text/text.hpp"

namespace opscope::exporters {
namespace {

constexpr size_t kMaxFramesShown = 40;

std::vector<analysis::LastPlace> places_in(const trace::FileInfo& file_info) {
  if (!file_info.last_samples) return {};
  return analysis::last_places_of(*file_info.last_samples, file_info.pid);
}

bool is_exception(const trace::Sample& sample) { return sample.length_ns() == 0; }

std::string stay_text(const trace::Sample& sample) {
  return is_exception(sample) ? "raised the exception"
                              : "there for " + format_duration(static_cast<uint64_t>(sample.length_ns()));
}

}  // namespace

std::string last_stacks_text(const trace::FileInfo& file_info) {
  std::string out;
  for (const analysis::LastPlace& place : places_in(file_info)) {
    const trace::Samples& samples = *file_info.last_samples;
    const std::string_view state = trace::describe(place.sample.state);
    out += fmt::format("  {} {}{}{}\n", printable(place.title()), state, state.empty() ? "" : ", ",
                       stay_text(place.sample));
    size_t depth = 0;
    for (trace::StackId frame = place.sample.stack; frame != 0; frame = samples.frames[frame].caller) {
      const trace::Function& function = samples.function_of(frame);
      if (++depth > kMaxFramesShown) continue;
      out += printable(fmt::format("    {} ({}:{})", function.full_name(), function.file, samples.frames[frame].line)) +
             "\n";
    }
    if (depth > kMaxFramesShown)
      out += fmt::format("    and {}: see --json\n", count_of(depth - kMaxFramesShown, "outer frame"));
  }
  return out.empty() ? out : "Last sampled stacks (innermost frame first):\n" + out;
}

std::string last_places_text(const std::vector<trace::FileInfo>& file_infos, size_t max_lines) {
  std::string out;
  size_t lines = 0;
  for (const trace::FileInfo& file_info : file_infos) {
    for (const analysis::LastPlace& place : places_in(file_info)) {
      if (place.text().empty() || (place.is_idle && file_info.metadata.contains("role")) || ++lines > max_lines)
        continue;
      const auto role = file_info.metadata.find("role");
      out += printable(fmt::format("  {}{}: {}; {}", place.title(),
                                   role != file_info.metadata.end() ? " of " + role->second : "", place.text(),
                                   stay_text(place.sample))) +
             "\n";
    }
  }
  if (lines > max_lines) out += fmt::format("  and {} more: see opscope info\n", lines - max_lines);
  return out.empty() ? out : "Where each thread was last seen:\n" + out;
}

std::vector<JsonObject> last_stacks_json(const std::vector<trace::FileInfo>& file_infos) {
  std::vector<JsonObject> threads;
  for (const trace::FileInfo& file_info : file_infos) {
    if (!file_info.last_samples) continue;
    const trace::Samples& samples = *file_info.last_samples;
    for (const trace::SampledThread& thread : samples.threads) {
      const trace::Sample& sample = thread.samples.back();
      std::vector<JsonObject> frames;
      for (trace::StackId frame = sample.stack; frame != 0; frame = samples.frames[frame].caller) {
        const trace::Function& function = samples.function_of(frame);
        frames.push_back(JsonObject()
                             .add("function", function.name)
                             .add("file", function.file)
                             .add("line", samples.frames[frame].line));
      }
      threads.push_back(JsonObject()
                            .add("pid", file_info.pid)
                            .add("thread", thread.tid)
                            .add("thread_name", thread.name)
                            .add("state", trace::name_of(sample.state))
                            .add("unchanged_ns", sample.length_ns())
                            .add("frames", frames));
    }
  }
  return threads;
}

}  // namespace opscope::exporters
