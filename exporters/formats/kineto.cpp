#include "exporters/formats/kineto.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "analysis/samples/python_spans.hpp"
#include "base/text.hpp"
#include "exporters/formats/common/step_marks.hpp"
#include "exporters/formats/trace_events.hpp"
#include "trace/names/foreign_names.hpp"

namespace opscope::exporters {
namespace kineto {
namespace {

using trace::Category;
using trace::Track;

constexpr std::string_view kExternalId = "External id";
// Tools match a host span with its device work by correlation id, across the whole file. So each process's vendor ids
// are moved to a range of their own. Work without a vendor id gets an id from the upper half of the first range.
constexpr int kCorrelationBits = 41;
constexpr uint64_t kFirstOwnCorrelation = uint64_t{1} << (kCorrelationBits - 1);

// Returns the c10::DeviceType number and the index of a device such as "cuda:0". The index is -1 if there is none.
std::pair<int, int> type_and_index_of(std::string_view device) {
  const size_t colon = std::min(device.find(':'), device.size());
  // An unknown name maps to the last type, PrivateUse1, because a private backend can have any name.
  const auto* type = std::find(trace::kDeviceTypes.begin(), trace::kDeviceTypes.end() - 1, device.substr(0, colon));
  return {static_cast<int>(type - trace::kDeviceTypes.begin()),
          colon < device.size() ? parse_number<int>(device.substr(colon + 1)).value_or(-1) : -1};
}

class Writer : public TraceEventWriter {
 public:
  using TraceEventWriter::TraceEventWriter;

  // As in torch.profiler, a device appears as a process whose pid is its index, and a stream as a thread of that
  // process.
  void track(const Track& track) override {
    stacks_.resize(std::max<size_t>(stacks_.size(), track.index + 1));
    auto [tid, name] = labels().add(track);
    const bool is_stream = track.kind == Track::Kind::kStream;
    if (is_stream && track.lane == 0 && track.stream > 0 && track.stream < TrackLabels::kFirstSpare &&
        streams_.emplace(track.device, track.stream).second) {
      tid = static_cast<uint32_t>(track.stream);
    }
    place_track(track.index, is_stream ? pid_of_device(track.device) : pid(), tid, name);
  }

  void begin(const Track& track, const trace::Name& name, int64_t begin_ns, const trace::Details& details) override {
    std::vector<Open>& stack = stacks_[track.index];
    Open open{begin_ns, {}, name.category == Category::kDeviceOperator, {}};
    if (!stack.empty()) {
      open.ids.external = stack.back().ids.external;
      open.in_device_operator |= stack.back().in_device_operator;
    }
    if (details.correlation != 0) open.ids.correlation = details.correlation + (process_index_ << kCorrelationBits);
    if (details.launch != nullptr) {
      if (const auto launched = launches_.extract(details.launch->id)) open.ids = launched.mapped();
      arrows().work(track, *details.launch, begin_ns);
    }
    if (const auto* given = find_argument<int64_t>(details.arguments, kExternalId)) {
      open.ids.external = *given;
    } else if (name.category == Category::kOperator || name.category == Category::kScope) {
      open.ids.external = ++last_external_id_;
    }
    Steps& steps = steps_[process_index_];
    steps.first_span_ns = std::min(steps.first_span_ns, begin_ns);
    steps.have_spans = steps.have_spans || trace::names_step_span(name.text);
    stack.push_back(std::move(open));
  }

  void launch(const Track& track, const trace::Launch& launch) override {
    TraceEventWriter::launch(track, launch);
    if (stacks_[track.index].empty()) return;
    Ids& ids = stacks_[track.index].back().ids;
    if (ids.correlation == 0) ids.correlation = next_own_correlation_++;
    launches_[launch.id] = ids;
  }

  void end(const Track& track, const trace::Span& span) override {
    std::vector<Open>& stack = stacks_[track.index];
    note_end(span.end_ns);
    if (is_plain(track, span, stack)) [[likely]] {
      put_head("X", span.name.category_text(), span.name);
      put_times(track.index, span.begin_ns, span.end_ns);
      const fmt::format_int id(stack.back().ids.external);
      put(R"(,"args":{"External id":)");
      put({id.data(), id.size()});
      put("}}");
      return stack.pop_back();
    }
    Open open = std::move(stack.back());
    stack.pop_back();
    const Category category = category_for(span.name.category, !stack.empty() && stack.back().in_device_operator);
    const std::string_view text = category == span.name.category ? span.name.category_text() : name_of(category);
    add_args(track, span, category, open.ids);
    if (!stack.empty() && stack.back().begin_ns == span.begin_ns) {
      std::vector<Held>& held = stack.back().held;
      held.push_back({head_of("X", text, span.name.text), span.end_ns, args().take()});
      std::move(open.held.begin(), open.held.end(), std::back_inserter(held));
      return;
    }
    if (category == span.name.category) {
      put_head("X", text, span.name);
    } else {
      put(head_of("X", text, span.name.text));
    }
    put_times(track.index, span.begin_ns, span.end_ns);
    close_event();
    for (const Held& child : open.held) {
      put(child.head);
      put_times(track.index, span.begin_ns, child.end_ns);
      put(",\"args\":{" + child.args + "}}");
    }
  }

  void allocation(const Track& track, const trace::Allocation& allocation) override {
    const auto [type, index] = type_and_index_of(allocation.device);
    put(",\n"
        R"({"ph":"i","cat":"cpu_instant_event","name":"[memory]","s":"t",)");
    put_place(track.index, allocation.ns);
    args().add_integer("Total Reserved", allocation.reserved_bytes);
    args().add_integer("Total Allocated", allocation.live_bytes);
    args().add_integer("Bytes", allocation.bytes);
    args().add_integer("Addr", static_cast<int64_t>(allocation.address));
    args().add_integer("Device Id", index);
    args().add_integer("Device Type", type);
    close_event();
  }

  void step(uint64_t number, int64_t begin_ns) override { steps_[process_index_].marks.add(number, begin_ns); }

 private:
  struct Ids {
    int64_t external = 0;
    uint64_t correlation = 0;
  };

  // A finished span that is not written yet. When two spans have equal times, readers take the first in the file to be
  // the parent. So a span that begins at the same time as its parent is written after the parent.
  struct Held {
    std::string head;
    int64_t end_ns;
    std::string args;
  };

  struct Open {
    int64_t begin_ns;
    Ids ids;
    bool in_device_operator;  // The span is a device operator, or is nested in one.
    std::vector<Held> held;
  };

  struct Steps {
    StepMarks marks;
    int64_t first_span_ns = trace::Window::kNoEnd;
    bool have_spans = false;
  };

  // Whether the innermost span is an operator that has no argument but its id, and can be written at once. Most are.
  static bool is_plain(const Track& track, const trace::Span& span, const std::vector<Open>& stack) {
    const Open& open = stack.back();
    return span.name.category == Category::kOperator && !SpanArgs::has_any(track, span.details) && !span.cut &&
           open.ids.correlation == 0 && open.ids.external != 0 && open.held.empty() &&
           (stack.size() == 1 || stack[stack.size() - 2].begin_ns != span.begin_ns);
  }

  // Tools add up the time of all kernels, so only the outermost operator on a stream is exported as a kernel.
  static Category category_for(Category category, bool in_device_operator) {
    if (category == Category::kDeviceOperator) return in_device_operator ? Category::kDeviceScope : Category::kKernel;
    return category == Category::kGarbageCollection ? Category::kPython : category;
  }

  void add_args(const Track& track, const trace::Span& span, Category category, Ids ids) {
    if (ids.external != 0 && find_argument<int64_t>(span.details.arguments, kExternalId) == nullptr) {
      args().add_integer(kExternalId, ids.external);
    }
    if (category != span.name.category &&
        find_argument<std::string>(span.details.arguments, trace::kOwnCategoryKey) == nullptr) {
      args().add_text(trace::kOwnCategoryKey, span.name.category_text());
    }
    trace::Details details = span.details;
    details.correlation = ids.correlation;
    // Tools treat every span with a "stream" argument as a kernel, so a device scope must not have one.
    args().add_known_at_begin(track, details, category != Category::kDeviceScope);
    args().add_known_at_end(span);
  }

  void put_times(uint32_t track_index, int64_t begin_ns, int64_t end_ns) {
    put_place(track_index, begin_ns);
    put(",\"dur\":");
    put_time(end_ns - begin_ns);
  }

  uint32_t pid_of_device(uint32_t device) {
    const auto [entry, is_new] = device_pids_.try_emplace(device, device);
    if (!is_new) return entry->second;
    const auto& processes = whole().processes();
    if (processes.size() > 1 || device == pid() || device >= TrackLabels::kFirstSpare) {
      entry->second = labels().spare_id();
    }
    const std::string label = process_label(whole(), processes[process_index_]);
    put_metadata("process_name", entry->second, 0, JsonObject().add("name", label));
    put_metadata("process_labels", entry->second, 0, JsonObject().add("labels", fmt::format("GPU {}", device)));
    return entry->second;
  }

  // Writes a ProfilerStep#N span for each step, which is the only form of step that tools recognise. The spans get a
  // track of their own, so that they cannot partly overlap another span.
  void put_steps(uint32_t pid, const StepMarks& marks, int64_t end_ns) {
    place_track(0, pid, labels().spare_id(), "steps");
    const auto& steps = marks.numbers();
    for (auto step = steps.begin(); step != steps.end();) {
      const auto [begin_ns, number] = *step++;
      put(head_of("X", name_of(Category::kScope), fmt::format("{}{}", trace::kStepSpanPrefix, number)));
      put_times(0, begin_ns, step == steps.end() ? std::max(begin_ns, end_ns) : step->first);
      args().add_json(trace::kOwnStepKey, std::to_string(number));
      close_event();
    }
  }

  void put_last_events(size_t index, const trace::FileInfo& file_info, int64_t end_ns) override {
    Steps& steps = steps_[index];
    steps.marks.complete(file_info, steps.first_span_ns);
    if (!steps.have_spans && !steps.marks.numbers().empty())
      put_steps(whole().processes()[index].pid, steps.marks, end_ns);
  }

  void finish_process() override {
    TraceEventWriter::finish_process();
    ++process_index_;
    launches_.clear();
    device_pids_.clear();
    streams_.clear();
  }

  uint64_t process_index_ = 0;
  std::vector<Steps> steps_ = std::vector<Steps>(whole().processes().size());
  int64_t last_external_id_ = 0;
  uint64_t next_own_correlation_ = kFirstOwnCorrelation;

  std::vector<std::vector<Open>> stacks_;       // By track index.
  std::unordered_map<uint64_t, Ids> launches_;  // By launch id, until the launch's device work arrives.
  std::map<uint32_t, uint32_t> device_pids_;
  std::set<std::pair<uint32_t, int64_t>> streams_;
};

class ProfileWriter final : public Writer {
 public:
  ProfileWriter(trace::Trace& trace, OutputFile& out, const KinetoProfile& profile)
      : Writer(trace, out), profile_(profile) {}

 private:
  std::vector<trace::FileInfo> read(trace::Trace& trace, const trace::Progress& /*progress*/) override {
    trace::FileInfo file_info = profile_.read(*this);
    SampleEvents samples(*this);
    if (profile_.has_samples)
      analysis::send_python_spans(trace.read_samples(0, profile_.window), file_info.tracks, samples);
    return {std::move(file_info)};
  }

  // Tools take the extent of a profile from these four events, and expect them last.
  void put_last_events(size_t /*index*/, const trace::FileInfo& /*file_info*/, int64_t /*end_ns*/) override {
    const auto [from_ns, to_ns] = profile_.window;
    const auto put_event = [&](const std::string& head, int64_t ns, std::string_view rest) {
      put(",\n{" + head + ",\"ts\":");
      put_time(ns);
      put(rest);
    };
    put_event(R"x("ph":"X","cat":"Trace","name":"PyTorch Profiler (0)","pid":"Spans","tid":"PyTorch Profiler")x",
              from_ns, ",\"dur\":");
    put_time(to_ns - from_ns);
    put(R"(,"args":{"Op count":0}})");
    put_event(R"("ph":"M","name":"process_sort_index","pid":"Spans","tid":0)", from_ns,
              R"(,"args":{"sort_index":536870912}})");
    put_event(
        R"("ph":"i","s":"g","name":"Iteration Start: PyTorch Profiler","pid":"Traces","tid":"Trace PyTorch Profiler")",
        from_ns, "}");
    put_event(R"("ph":"i","s":"g","name":"Record Window End","pid":"","tid":"")", to_ns + 1, "}");
  }

  const KinetoProfile& profile_;
};

}  // namespace
}  // namespace kineto

void write_kineto_profile(trace::Trace& trace, OutputFile& out, const KinetoProfile& profile) {
  kineto::ProfileWriter(trace, out, profile).write("\"schemaVersion\":1," + profile.members, {});
}

std::vector<trace::FileInfo> write_kineto(trace::Trace& trace, OutputFile& out, const trace::Progress& progress) {
  const std::string head = "\"schemaVersion\":1," + distributed_info(trace.processes().front());
  return kineto::Writer(trace, out).write(head, progress);
}

}  // namespace opscope::exporters
