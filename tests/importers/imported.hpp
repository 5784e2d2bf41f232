// Collects everything that reading a file sends to a sink, in a form that tests can search.
#pragma once

#include <fcntl.h>
#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include <filesystem>

#include "base/file.hpp"
#include "importers/open.hpp"
#include "tests/support/folder.hpp"
#include "tests/support/rules.hpp"

namespace opscope::tests {

struct ImportedSpan {
  std::string name;
  std::string category;
  std::string parent;
  trace::Track track;
  int64_t begin_ns = 0;
  int64_t end_ns = 0;
  bool cut = false;
  std::vector<trace::Value> inputs{};
  std::string module{};
  std::string module_type{};
  std::string stack{};  // Innermost first.
  bool backward = false;
  std::optional<int64_t> sequence_number{};
  uint64_t correlation = 0;
  std::optional<trace::Collective> collective{};
  std::string launched_by{};
  std::map<std::string, std::string> arguments{};
};

class Imported : public trace::Consumer {
 public:
  static std::string data(const std::string& name) {
    return std::filesystem::path(__FILE__).parent_path().parent_path() / "data" / "foreign" / name;
  }

  static Imported of_file(const std::string& path, const trace::Selection& selection = {}) {
    Imported seen;
    trace::Trace trace = importers::open_trace({path}, selection);
    check_rules(trace);
    seen.start_wall_ns = trace.start_wall_ns();
    seen.file_info = trace.read(seen).front();
    return seen;
  }

  static Imported of_bytes(std::string_view bytes) {
    const Folder folder;
    EXPECT_TRUE(File(folder / "trace", O_WRONLY | O_CREAT).write(bytes));
    return of_file(folder / "trace");
  }

  // Returns the first span with this name.
  const ImportedSpan& operator[](const std::string& name) const {
    const auto found = std::find_if(spans.begin(), spans.end(), [&](const auto& span) { return span.name == name; });
    if (found == spans.end()) throw std::out_of_range("no span " + name);
    return *found;
  }

  trace::Process the_process;
  trace::FileInfo file_info;
  int64_t start_wall_ns = 0;
  std::vector<ImportedSpan> spans;
  std::vector<std::string> moments;  // Flows, allocations, instants, samples and steps, in words.

 private:
  std::string innermost(const trace::Track& track) {
    return open_[track.index].empty() ? "" : spans[open_[track.index].back()].name;
  }

  static std::string text_of(const trace::Argument& argument) {
    return std::visit(
        []<typename Value>(const Value& value) {
          if constexpr (std::is_same_v<Value, trace::JsonText>) {
            return value.text;
          } else {
            return fmt::format("{}", value);
          }
        },
        argument.value);
  }

  void process(const trace::Process& process) override { the_process = process; }

  void begin(const trace::Track& track, const trace::Name& name, int64_t ns, const trace::Details& details) override {
    ImportedSpan span{name.text, std::string(name.category_text()), innermost(track), track, ns};
    span.inputs.assign(details.inputs.begin(), details.inputs.end());
    span.module = details.module;
    span.module_type = details.module_type;
    for (const trace::Frame* frame = details.stack; frame != nullptr; frame = frame->caller) {
      span.stack += fmt::format("{}:{} {};", frame->file, frame->line, frame->function);
    }
    span.backward = details.backward;
    span.sequence_number = details.sequence_number;
    span.correlation = details.correlation;
    if (details.collective != nullptr) span.collective = *details.collective;
    if (details.launch != nullptr) span.launched_by = launchers_[details.launch->id];
    for (const trace::Argument& argument : details.arguments) span.arguments[argument.key] = text_of(argument);
    open_[track.index].push_back(spans.size());
    spans.push_back(std::move(span));
  }

  void end(const trace::Track& track, const trace::Span& span) override {
    spans[open_[track.index].back()].end_ns = span.end_ns;
    spans[open_[track.index].back()].cut = span.cut;
    open_[track.index].pop_back();
  }

  void launch(const trace::Track& track, const trace::Launch& launch) override {
    launchers_[launch.id] = fmt::format("{} for {} ns", innermost(track), launch.device_ns);
  }

  void flow(const trace::Track& track, const trace::Flow& flow) override {
    moments.push_back(fmt::format("{} {} {} {}", flow.name, flow.id, flow.starts ? "from" : "to", innermost(track)));
  }

  void allocation(const trace::Track& track, const trace::Allocation& change) override {
    moments.push_back(fmt::format("{} bytes at {} on {} in {}: {} of {}", change.bytes, change.address, change.device,
                                  innermost(track), change.live_bytes, change.reserved_bytes));
  }

  void instant(const trace::Track& /*track*/, const trace::Name& name, int64_t ns,
               const trace::Details& /*details*/) override {
    moments.push_back(fmt::format("{} at {}", name.text, ns));
  }

  void counter(const trace::CounterValue& sample) override {
    moments.push_back(fmt::format("{} = {}{} at {}", sample.counter, sample.value, sample.unit, sample.ns));
  }

  void step(uint64_t number, int64_t ns) override { moments.push_back(fmt::format("step {} at {}", number, ns)); }

  std::map<uint32_t, std::vector<size_t>> open_;
  std::map<uint64_t, std::string> launchers_;
};

}  // namespace opscope::tests
