// The C functions behind opscope.torch_profiler. They are private to the Python package.
#include <fmt/format.h>

#include <memory>

#include "analysis/torch_profile/events.hpp"
#include "base/text.hpp"
#include "exporters/formats/kineto.hpp"
#include "exporters/text/profile_json.hpp"
#include "hooks/tracers.hpp"
#include "importers/open.hpp"
#include "plugin/c_api/boundary.hpp"
#include "plugin/c_api/reading.hpp"
#include "plugin/options/values.hpp"
#include "plugin/session/profile_window.hpp"
#include "plugin/session/profiler.hpp"
#include "recording/format/clock.hpp"
#include "recording/read/reader.hpp"
#include "trace/clocks/timebase.hpp"

namespace opscope::plugin {
namespace {

// The recording of one window. Its settings are the switches of ProfileQuery, `tid`, `recording` and `dropped` as in
// ProfileWindow, and ranges of clock ticks: the `window`, and any number of `host_pause` and `device_pause`.
class RecordedProfile {
 public:
  RecordedProfile(const char* path, const char* const* settings) : trace_(importers::open_trace({path}, {})) {
    const recording::Reader reader(path);
    trace::Timebase timebase(reader.contents().clock);
    const auto window_of = [&](const std::string& ticks) {
      const auto [from, to] = parse_range(ticks);
      return trace::Window{timebase.to_ns(from), timebase.to_ns(to)};
    };
    const std::map<std::string, bool*> switches{
        {"host", &query.host},   {"device", &query.device}, {"shapes", &query.shapes}, {"values", &query.values},
        {"flops", &query.flops}, {"memory", &query.memory}, {"stacks", &query.stacks}, {"modules", &query.modules}};
    for_each_setting(settings, [&](const std::string& name, const std::string& value) {
      if (name == "window") query.window = window_of(value);
      if (name == "host_pause") query.host_pauses.push_back(window_of(value));
      if (name == "device_pause") query.device_pauses.push_back(window_of(value));
      if (name == "recording" && value != std::to_string(reader.contents().header.id))
        throw Failure(
            "the recording that held this profile was replaced while the profile ran; stop the profile first");
      if (name == "tid") query.tid = static_cast<uint32_t>(parse_count(value));
      if (name == "dropped") dropped_before_ = parse_count(value);
      if (const auto found = switches.find(name); found != switches.end()) *found->second = parse_switch(value);
    });
    is_overwritten_ = timebase.to_ns(reader.contents().losses.overwritten_until) > query.window.from_ns;
    has_ended_early_ = trace_.end_of(0).value_or(0) < query.window.to_ns;
  }

  // The result describes the window, and not the recording around it.
  trace::FileInfo read(trace::Sink& sink) {
    analysis::ProfileView view(sink, query);
    trace::FileInfo file_info = trace_.read_one(0, view, {}, query.window);
    file_info.path = "this profile";
    file_info.spans = view.spans();
    file_info.steps.reset();
    if (file_info.dropped.total() <= dropped_before_) file_info.dropped = {};
    std::erase(file_info.warnings, file_info.metadata[hooks::kAddedTracersKey]);
    if (has_ended_early_) file_info.warnings.emplace_back("it lacks its end, because opscope was stopped before it");
    if (is_overwritten_) {
      file_info.warnings.emplace_back("it lacks its start, which flight mode has overwritten; raise `buffer`");
    } else {
      file_info.overwritten = 0;
    }
    warnings_ = warning_lines(trace_, {file_info});
    return file_info;
  }

  trace::Trace& trace() { return trace_; }
  const std::string& warnings() const { return warnings_; }

  analysis::ProfileQuery query;

 private:
  trace::Trace trace_;
  uint64_t dropped_before_ = 0;
  bool is_overwritten_ = false;
  bool has_ended_early_ = false;
  std::string warnings_;
};

}  // namespace
}  // namespace opscope::plugin

namespace plugin = opscope::plugin;

#pragma GCC visibility push(default)
extern "C" {

uint64_t opscope_profile_ticks() { return opscope::recording::read_ticks(); }

// Writes the window to `numbers`: ProfileWindow's four numbers, in their order. The result's text is its path.
opscope_status opscope_profile_open(const char* const* options, uint64_t* numbers, opscope_result** result) {
  return plugin::produce_texts(result, [&] {
    const plugin::ProfileWindow window = plugin::open_window(plugin::options_of(options));
    std::ranges::copy(std::array{window.recording, window.stored_size, window.dropped, window.own_run}, numbers);
    return plugin::ResultTexts{window.path, "", ""};
  });
}

opscope_status opscope_profile_close(const uint64_t* numbers, const char* path, int* is_written) {
  return plugin::guarded([&] {
    *is_written = plugin::close_window({numbers[0], numbers[1], numbers[2], numbers[3], ""}, path) ? 1 : 0;
  });
}

opscope_status opscope_profile_read(const char* path, const char* const* settings, int each_event,
                                    opscope_result** result) {
  return plugin::produce_texts(result, [&] {
    plugin::RecordedProfile profile(path, settings);
    opscope::analysis::ProfileEvents events(profile.query);
    profile.read(events);
    events.finish();
    return plugin::ResultTexts{"",
                               each_event != 0
                                   ? opscope::exporters::profile_events_json(events, profile.query.window.from_ns)
                                   : opscope::exporters::profile_totals_json(events),
                               profile.warnings()};
  });
}

// `members` are top-level members of the JSON, each followed by a comma.
opscope_status opscope_profile_export(const char* path, const char* const* settings, const char* members,
                                      int with_samples, const char* output, opscope_result** result) {
  return plugin::produce_texts(result, [&] {
    plugin::RecordedProfile profile(path, settings);
    opscope::exporters::OutputFile out(output, std::string_view(output).ends_with(".gz"));
    opscope::exporters::write_kineto_profile(profile.trace(), out,
                                             {profile.query.window, members, with_samples != 0,
                                              [&](opscope::trace::Sink& sink) { return profile.read(sink); }});
    out.commit();
    return plugin::ResultTexts{"", "", profile.warnings()};
  });
}

// Whether the running profiler's options or the environment ask for `replace_torch_profiler`.
opscope_status opscope_profile_is_replaced(int* is_replaced) {
  return plugin::guarded([&] {
    const auto running = plugin::running_options();
    *is_replaced =
        (running && running->replace_torch_profiler) || plugin::environment_replaces_torch_profiler() ? 1 : 0;
  });
}
}
#pragma GCC visibility pop
