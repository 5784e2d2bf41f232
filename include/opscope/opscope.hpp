// opscope's C++ interface. Any thread may call any function, at any time.
//
// It is inline code that calls the C interface, so it works with any compiler and standard library, from C++17 on.
#pragma once

#include <opscope/opscope.h>

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace opscope {

// A bad option throws std::invalid_argument. Every other failure throws this.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// An empty string means the default. Write values as for `opscope run`, such as "64MB".
struct Options {
  std::string output{};
  std::string mode{};
  std::string buffer{};
  std::string max_size{};
  std::string device{};
  bool paused = false;
  std::string steps{};
  std::string slow_step{};
  std::string hang{};
  std::string max_snapshots{};
  std::string level{};
  std::string include{};
  std::string exclude{};
  bool device_nested = false;
  bool device_queue_times = false;
  bool shapes = false;
  bool stacks = false;
  bool modules = false;
  bool memory = false;
  bool system = true;
  std::string tracers{};
  std::string sample{};
  std::string min_free{};
  std::string stack_rate{};
  std::string slow_scope{};
  std::string hook{};
  bool replace_torch_profiler = false;  // It concerns the Python processes that this one starts.
};

struct Row {
  std::string name;
  std::string category;
  uint64_t count, cut, total_ns, self_ns, min_ns, max_ns, mean_ns, p50_ns, p99_ns, device_ns;
  uint64_t samples = 0;  // If the result's `sample` is not 0: the number of calls that were recorded.
};

struct Result {
  std::string text;      // What the command of the same name prints.
  std::string json;      // What that command prints with --json.
  std::string warnings;  // A line for each way in which the input is incomplete.
  uint64_t spans, threads, dropped;
  bool complete;
  std::vector<Row> rows;  // Only for a summary.
  // For a summary: the share of operator calls that were recorded, or 0 if the recording is not sampled. In a sampled
  // recording, an operator's count and total_ns are estimates, and every self_ns is 0 because it is unknown.
  double sample = 0;
};

// Selects a part of a trace. Write values as for `opscope export`. An empty string sets no bound.
struct Part {
  std::string from{};
  std::string to{};
  std::string steps{};
  std::string unit{};  // Take each call of this scope as a step.
};

struct SummaryOptions {
  std::string by = "op";
  std::string sort = "self";
  size_t top = 0;  // 0 keeps every row.
  Part part{};
};

namespace detail {

inline void check(opscope_status status) {
  if (status == OPSCOPE_BAD_USAGE) throw std::invalid_argument(opscope_last_error());
  if (status != OPSCOPE_OK) throw Error(opscope_last_error());
}

inline std::vector<const char*> c_list(const std::vector<std::string>& texts) {
  std::vector<const char*> list(texts.size() + 1);
  for (size_t index = 0; index < texts.size(); ++index) list[index] = texts[index].c_str();
  return list;
}

inline std::vector<std::string> settings_of(std::initializer_list<std::pair<const char*, std::string>> values) {
  std::vector<std::string> settings;
  for (const auto& value : values) {
    if (!value.second.empty()) settings.push_back(value.first + ("=" + value.second));
  }
  return settings;
}

inline std::vector<std::string> settings_of(const Part& part) {
  return settings_of({{"from", part.from}, {"to", part.to}, {"steps", part.steps}, {"unit", part.unit}});
}

template <typename Call>
Result result_of(Call call) {
  opscope_result* from = nullptr;
  check(call(&from));
  const std::unique_ptr<opscope_result, void (*)(opscope_result*)> owner(from, opscope_free);
  Result result{from->text,          from->json, from->warnings, from->spans, from->threads, from->dropped,
                from->complete != 0, {},         from->sample};
  for (size_t index = 0; index < from->row_count; ++index) {
    const opscope_row& row = *opscope_result_row(from, index);
    result.rows.push_back({std::string(row.name, row.name_size), row.category, row.count, row.cut, row.total_ns,
                           row.self_ns, row.min_ns, row.max_ns, row.mean_ns, row.p50_ns, row.p99_ns, row.device_ns,
                           row.samples});
  }
  return result;
}

}  // namespace detail

// Returns the path of the recording.
inline std::string start(const Options& options = {}) {
  const auto settings = detail::settings_of({{"mode", options.mode},
                                             {"buffer", options.buffer},
                                             {"max_size", options.max_size},
                                             {"min_free", options.min_free},
                                             {"device", options.device},
                                             {"paused", options.paused ? "true" : ""},
                                             {"steps", options.steps},
                                             {"slow_step", options.slow_step},
                                             {"hang", options.hang},
                                             {"max_snapshots", options.max_snapshots},
                                             {"level", options.level},
                                             {"include", options.include},
                                             {"exclude", options.exclude},
                                             {"device_nested", options.device_nested ? "true" : ""},
                                             {"device_queue_times", options.device_queue_times ? "true" : ""},
                                             {"shapes", options.shapes ? "true" : ""},
                                             {"stacks", options.stacks ? "true" : ""},
                                             {"modules", options.modules ? "true" : ""},
                                             {"memory", options.memory ? "true" : ""},
                                             {"system", options.system ? "" : "false"},
                                             {"tracers", options.tracers},
                                             {"sample", options.sample},
                                             {"stack_rate", options.stack_rate},
                                             {"slow_scope", options.slow_scope},
                                             {"hook", options.hook},
                                             {"replace_torch_profiler", options.replace_torch_profiler ? "true" : ""}});
  detail::check(opscope_start(options.output.c_str(), detail::c_list(settings).data()));
  return opscope_run_path();
}

// This is a template so that start({"run.opscope"}) is not ambiguous, and calls the overload above.
template <typename Path, typename = std::enable_if_t<std::is_convertible_v<const Path&, std::string>>>
std::string start(const Path& output) {
  return start(Options{output});
}

inline void enable() { detail::check(opscope_enable()); }
inline void disable() { detail::check(opscope_disable()); }
inline bool is_enabled() { return opscope_is_enabled() != 0; }

inline void step() { detail::check(opscope_step()); }

// Writes a snapshot of the run so far, and returns its path. By default it goes beside the running recording.
inline std::string snapshot(const std::string& path = {}) {
  const char* written = nullptr;
  detail::check(opscope_snapshot(path.c_str(), &written));
  return written;
}

// Finishes the recording and returns its path, or "" if no profiler was running.
inline std::string stop() {
  detail::check(opscope_stop());
  return opscope_run_path();
}

// Checks that this process could record, and describes its set-up.
inline std::string doctor() { return detail::result_of(opscope_doctor).text; }

// One or more files and folders, read as one timeline. Each call reads them again, in bounded memory.
class Trace {
 public:
  explicit Trace(std::vector<std::string> inputs) : inputs_(std::move(inputs)) {
    detail::check(opscope_check(detail::c_list(inputs_).data()));
  }

  Result info() const {
    return detail::result_of([&](auto result) { return opscope_info(detail::c_list(inputs_).data(), result); });
  }

  Result summary(const SummaryOptions& options = {}) const {
    return detail::result_of([&](auto result) {
      return opscope_summary(detail::c_list(inputs_).data(), detail::c_list(detail::settings_of(options.part)).data(),
                             options.by.c_str(), options.sort.c_str(), options.top, result);
    });
  }

  Result explain(const Part& part = {}) const {
    return detail::result_of([&](auto result) {
      return opscope_explain(detail::c_list(inputs_).data(), detail::c_list(detail::settings_of(part)).data(), result);
    });
  }

  // Predicts the step after a change. A speed-up is as in "aten::mm=2", and a cause as in "data_loading".
  Result whatif(const std::vector<std::string>& speed_ups, const std::vector<std::string>& causes = {},
                const Part& part = {}) const {
    return detail::result_of([&](auto result) {
      return opscope_whatif(detail::c_list(inputs_).data(), detail::c_list(detail::settings_of(part)).data(),
                            detail::c_list(speed_ups).data(), detail::c_list(causes).data(), result);
    });
  }

  // What changed from this run to `after`.
  Result diff(const Trace& after, const std::string& by = "op", const Part& part = {}) const {
    return detail::result_of([&](auto result) {
      return opscope_diff(detail::c_list(inputs_).data(), detail::c_list(after.inputs_).data(),
                          detail::c_list(detail::settings_of(part)).data(), by.c_str(), result);
    });
  }

  // If `format` is empty, the path's extension chooses the format.
  Result export_to(const std::string& path, const std::string& format = {}, const Part& part = {}) const {
    return detail::result_of([&](auto result) {
      return opscope_export(detail::c_list(inputs_).data(), detail::c_list(detail::settings_of(part)).data(),
                            path.c_str(), format.c_str(), result);
    });
  }

 private:
  std::vector<std::string> inputs_;
};

inline Trace load(const std::string& input) { return Trace({input}); }

// Compares several runs a side, which shows the noise between runs. Each path is one run.
inline Result diff(const std::vector<std::string>& before, const std::vector<std::string>& after,
                   const SummaryOptions& options = {}) {
  return detail::result_of([&](auto result) {
    return opscope_diff_runs(detail::c_list(before).data(), detail::c_list(after).data(),
                             detail::c_list(detail::settings_of(options.part)).data(), options.by.c_str(), options.top,
                             result);
  });
}

// Records from its construction until stop() or its destruction. It never stops a run that it did not start.
class Profile {
 public:
  explicit Profile(const Options& options = {}) : path_(start(options)), run_(opscope_run_index()) {}
  template <typename Path, typename = std::enable_if_t<std::is_convertible_v<const Path&, std::string>>>
  explicit Profile(const Path& output) : Profile(Options{output}) {}
  Profile(const Profile&) = delete;
  Profile& operator=(const Profile&) = delete;
  ~Profile() { opscope_stop_run(run_); }

  void stop() const { detail::check(opscope_stop_run(run_)); }
  const std::string& path() const { return path_; }
  Result summary(const SummaryOptions& options = {}) const { return load(path_).summary(options); }
  Result export_to(const std::string& path, const std::string& format = {}, const Part& part = {}) const {
    return load(path_).export_to(path, format, part);
  }

 private:
  std::string path_;
  uint64_t run_;
};

// A fact about one call of a scope, as in {"id", 41}. It refers to its key and its text, and does not copy them.
struct ScopeArgument : opscope_scope_argument {
  ScopeArgument(const char* name, std::string_view value) noexcept
      : opscope_scope_argument{name, OPSCOPE_TEXT, 0, 0, value.data() != nullptr ? value.data() : "", value.size()} {}
  template <typename Number, typename = std::enable_if_t<std::is_arithmetic_v<Number>>>
  ScopeArgument(const char* name, Number value) noexcept
      : opscope_scope_argument{name, OPSCOPE_REAL, 0, 0, nullptr, 0} {
    if constexpr (std::is_floating_point_v<Number>) {
      real = static_cast<double>(value);
    } else {
      type = std::is_same_v<Number, bool> ? OPSCOPE_BOOLEAN : OPSCOPE_INTEGER;
      integer = static_cast<int64_t>(value);
    }
  }
};

// A named span that lasts as long as the object. The name and the arguments are copied.
class Scope {
 public:
  explicit Scope(std::string_view name) noexcept : key_(opscope_scope_begin(name.data(), name.size())) {}
  Scope(std::string_view name, std::initializer_list<ScopeArgument> arguments) noexcept
      : key_(opscope_scope_begin_with(name.data(), name.size(), arguments.begin(), arguments.size())) {}
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope() { opscope_scope_end(key_); }

 private:
  uint64_t key_;
};

}  // namespace opscope

#define OPSCOPE_DETAIL_JOIN(a, b) a##b
#define OPSCOPE_DETAIL_NAME(number) OPSCOPE_DETAIL_JOIN(opscope_scope_, number)
// A named span that lasts to the end of the enclosing block, as in OPSCOPE_SCOPE("request", {{"id", 41}}).
#define OPSCOPE_SCOPE(...) const ::opscope::Scope OPSCOPE_DETAIL_NAME(__COUNTER__)(__VA_ARGS__)
