#include "plugin/options/options.hpp"

#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <vector>

#include "base/environment.hpp"
#include "base/failure.hpp"
#include "base/text.hpp"
#include "plugin/options/values.hpp"

namespace opscope::plugin {
namespace {

constexpr std::string_view kPrefix = "OPSCOPE_";
constexpr uint64_t kMinSize = 64'000;
// A smaller share would save no more time, and would miss more of each thread's first calls.
constexpr double kMinSample = 0.01;
constexpr uint32_t kMaxStackRate = 10'000;
constexpr uint64_t kMaxBufferSize = uint64_t{64} << 30;

// The OPSCOPE_* variables that are not options, and must not cause a warning.
constexpr std::array<std::string_view, 10> kOtherVariables{
    "OPSCOPE_CACHE",  "OPSCOPE_CLOCK",         "OPSCOPE_CUDA_DRIVER", "OPSCOPE_CUPTI", "OPSCOPE_LIVE_DIR",
    "OPSCOPE_PYTHON", "OPSCOPE_TORCH_INCLUDE", kRunListVariable,      kParentVariable, kRunGroupVariable};

void set_steps(Options& options, std::string_view value) {
  const size_t slash = value.find('/');
  if (value.find('/', slash + 1) != value.npos || (value.find('+') < slash && value.find('+') != value.npos))
    throw BadUsage("a period comes once, after all the ranges, and a start after the period, as in 4,10-12/100+500");
  StepWindow window;
  for (const std::string& range : parse_list(value.substr(0, slash))) window.ranges.push_back(parse_range(range));
  if (window.ranges.empty()) throw BadUsage("give steps or ranges of them, as in 4-6,9-11");
  std::ranges::sort(window.ranges);
  if (slash != std::string_view::npos) {
    const std::string_view repeat = value.substr(slash + 1);
    const size_t plus = repeat.find('+');
    window.period = parse_count(repeat.substr(0, plus));
    if (plus != std::string_view::npos) window.skipped = parse_count(repeat.substr(plus + 1));
    if (std::ranges::any_of(window.ranges, [&](const auto& range) { return range.second >= window.period; })) {
      throw BadUsage(
          "the step numbers must be less than the period after the slash, as in 10-12/100; to begin after 500 steps, "
          "write 10-12/100+500");
    }
  }
  options.steps = std::move(window);
}

SlowStep parse_slow_limit(std::string_view value) {
  const auto factor = parse_factor(value);
  try {
    return factor ? SlowStep{0, *factor} : SlowStep{parse_wait_ns(value), 0};
  } catch (const BadUsage& problem) {
    throw BadUsage("{}, or a multiple of the median such as 3x", problem.what());
  }
}

void set_slow_scope(Options& options, std::string_view value) {
  options.slow_scopes.clear();
  for (const std::string& entry : parse_list(value)) {
    const size_t colon = entry.rfind(':');
    if (colon == std::string::npos || colon == 0)
      throw BadUsage("give a scope and a limit, as in request:200ms or request:3x");
    options.slow_scopes.push_back(
        {entry.substr(0, colon), parse_slow_limit(std::string_view(entry).substr(colon + 1))});
  }
}

void set_sample(Options& options, std::string_view value) {
  try {
    options.tracers.sample = parse_percentage(value);
  } catch (const BadUsage&) {
    options.tracers.sample = 0;
  }
  if (options.tracers.sample < kMinSample || options.tracers.sample > 1)
    throw BadUsage("give a percentage from 1% to 100%, including the % sign");
}

void set_stack_rate(Options& options, std::string_view value) {
  const auto rate = parse_number<uint32_t>(value);
  if (!rate || *rate > kMaxStackRate) throw BadUsage("give a whole number from 0 to {}", kMaxStackRate);
  options.tracers.stack_rate = *rate;
}

void check_sample(const Options& options) {
  if (options.tracers.sample == 1) return;
  if (options.mode != recording::Mode::kStats) {
    throw BadUsage("`sample` would leave gaps in a timeline, so it needs stats mode; to record less, use `steps`");
  }
  if (options.tracers.filter.level != hooks::Level::kAll) {
    throw BadUsage("`sample` cannot tell which operators are outermost; leave out either `sample` or `level`");
  }
  if (options.hang_ns != 0) {
    throw BadUsage("`hang` would mistake the time between samples for a hang; leave out either `sample` or `hang`");
  }
}

template <bool hooks::TracerSettings::*kSwitch>
void set_switch(Options& options, std::string_view value) {
  options.tracers.*kSwitch = parse_switch(value);
}

constexpr std::array kOptions{
    Option{"output", "PATH", "The path of the recording, or a folder for it. May contain {pid}, {rank} and {host}",
           [](Options& options, std::string_view value) { options.output = value; }},
    Option{"mode", "MODE",
           "trace (default): record every span. flight: keep only the latest spans. stats: keep only totals",
           [](Options& options, std::string_view value) {
             options.mode = static_cast<recording::Mode>(parse_choice(value, {"trace", "flight", "stats"}));
           }},
    Option{
        "buffer", "SIZE", "The size of the buffer for records. The default is 32MiB, or less on a small disk",
        [](Options& options, std::string_view value) { options.buffer = parse_size(value, kMinSize, kMaxBufferSize); }},
    Option{"max_size", "SIZE",
           "The largest size of the recording. In trace mode the default is a tenth of the free disk space",
           [](Options& options, std::string_view value) { options.max_size = parse_size(value, kMinSize); }},
    Option{"min_free", "SIZE",
           "The free disk space to leave for the job. The default is 1GiB on a disk of 10GiB to 1TB",
           [](Options& options, std::string_view value) { options.min_free = parse_size(value, 0); }},
    Option{"level", "LEVEL",
           "scopes: record only scopes. top: also the outermost operators. all (default): every operator",
           [](Options& options, std::string_view value) {
             options.tracers.filter.level = static_cast<hooks::Level>(parse_choice(value, {"scopes", "top", "all"}));
           }},
    Option{"include", "PATTERNS", "Record only the names that match one of these patterns, as in aten::*mm,forward",
           [](Options& options, std::string_view value) { options.tracers.filter.include = parse_list(value); }},
    Option{"exclude", "PATTERNS", "Do not record the names that match one of these patterns",
           [](Options& options, std::string_view value) { options.tracers.filter.exclude = parse_list(value); }},
    Option{"sample", "PERCENT",
           "In stats mode, time only this share of operator calls, as in 1%, and estimate the totals", set_sample},
    Option{"hook", "HOOK",
           "How to see operators: direct, callback, or auto (default), which takes the faster direct hook where it can",
           [](Options& options, std::string_view value) {
             options.tracers.hook = static_cast<hooks::HookChoice>(parse_choice(value, {"auto", "direct", "callback"}));
           }},
    Option{"device", "TRACER",
           "How to time device work: cupti, events, off, or auto (default), which tries cupti and then events",
           [](Options& options, std::string_view value) {
             options.tracers.device =
                 static_cast<hooks::DeviceTracer>(parse_choice(value, {"auto", "cupti", "events", "off"}));
           }},
    Option{"device_nested", "", "With the events tracer, also time nested operators on the device",
           set_switch<&hooks::TracerSettings::device_nested>},
    Option{"device_queue_times", "", "With the cupti tracer, record when each kernel was queued and submitted",
           set_switch<&hooks::TracerSettings::device_queue_times>},
    Option{"shapes", "", "Record the sizes and types of inputs and outputs",
           set_switch<&hooks::TracerSettings::shapes>},
    Option{"stacks", "", "Record the Python stack of each outermost operator",
           set_switch<&hooks::TracerSettings::stacks>},
    Option{"modules", "", "Record the nn.Module of each operator", set_switch<&hooks::TracerSettings::modules>},
    Option{"memory", "", "Record allocations and frees", set_switch<&hooks::TracerSettings::memory>},
    Option{"system", "on|off", "Record CPU use, resident memory and garbage collection. The default is on",
           set_switch<&hooks::TracerSettings::system>},
    Option{"stack_rate", "N",
           "Samples a second of each thread's Python stack and state. The default is up to 100, and 0 turns them off",
           set_stack_rate},
    Option{"tracers", "PATHS", "The shared libraries of custom tracers, separated by commas",
           [](Options& options, std::string_view value) { options.tracers.libraries = parse_list(value); }},
    Option{"paused", "", "Start with the profiler disabled, so that it can be enabled later",
           [](Options& options, std::string_view value) { options.paused = parse_switch(value); }},
    Option{"steps", "LIST", "Record only these steps, as in 4-6,9-11. Write 10-12/100 to repeat that every 100 steps",
           set_steps},
    Option{"slow_step", "LIMIT",
           "Take a snapshot when a step takes longer than a time (500ms) or a multiple of the median step (3x)",
           [](Options& options, std::string_view value) { options.slow_step = parse_slow_limit(value); }},
    Option{"slow_scope", "NAME:LIMIT",
           "Take a snapshot when one call of a scope is slow, as in request:200ms or request:3x", set_slow_scope},
    Option{"hang", "TIME", "Take a snapshot when no operator has begun or ended for this long",
           [](Options& options, std::string_view value) { options.hang_ns = parse_wait_ns(value); }},
    Option{"max_snapshots", "N", "The largest number of automatic snapshots of each kind. The default is 10",
           [](Options& options, std::string_view value) { options.max_snapshots = parse_count(value); }},
    Option{"replace_torch_profiler", "", "Serve the job's own torch.profiler calls with opscope",
           [](Options& options, std::string_view value) { options.replace_torch_profiler = parse_switch(value); }},
};

template <typename Spell>
std::string list_options(Spell spell) {
  std::vector<std::string> names;
  names.reserve(kOptions.size());
  for (const Option& option : kOptions) names.emplace_back(spell(option));
  return fmt::format("{}", fmt::join(names, ", "));
}

void set(Options& options, const Option& option, std::string_view spelling, std::string_view value) {
  try {
    option.set(options, value);
    options.given[std::string(option.name)] = value;
  } catch (const BadUsage& problem) {
    throw BadUsage("{} cannot be '{}'; {}", spelling, value, problem.what());
  }
}

// Returns the default options, except for one that is read from its variable.
Options with_variable_of(std::string_view name) {
  Options options;
  const Option& option = *std::ranges::find(kOptions, name, &Option::name);
  if (const std::string value = environment_variable(option.variable().c_str()); !value.empty())
    set(options, option, option.variable(), value);
  return options;
}

}  // namespace

bool StepWindow::holds(uint64_t step) const {
  if (step < skipped) return false;
  const uint64_t place = period != 0 ? (step - skipped) % period : step - skipped;
  return std::ranges::any_of(ranges, [&](const auto& range) { return place >= range.first && place <= range.second; });
}

std::string Option::flag() const {
  std::string flag = "--" + std::string(name);
  std::replace(flag.begin(), flag.end(), '_', '-');
  return flag;
}

std::string Option::variable() const {
  std::string variable(kPrefix);
  for (const char c : name) variable += c == '_' ? c : static_cast<char>(c - 'a' + 'A');
  return variable;
}

std::span<const Option> option_table() { return kOptions; }

void set_option(Options& options, std::string_view name, std::string_view value) {
  for (const Option& option : kOptions) {
    if (option.name == name) return set(options, option, name, value);
  }
  throw BadUsage("unknown option '{}'; choose from {}", name, list_options([](const Option& o) { return o.name; }));
}

void check_options(const Options& options) {
  check_sample(options);
  const hooks::TracerSettings& tracers = options.tracers;
  const bool wants_device =
      tracers.device == hooks::DeviceTracer::kCupti || tracers.device == hooks::DeviceTracer::kEvents;
  for (const auto& [name, asked] : {std::pair{"shapes", tracers.shapes},
                                    {"stacks", tracers.stacks},
                                    {"modules", tracers.modules},
                                    {"memory", tracers.memory},
                                    {"stack_rate", tracers.stack_rate.value_or(0) != 0},
                                    {"device", wants_device},
                                    {"tracers", !tracers.libraries.empty()}}) {
    if (asked && options.mode == recording::Mode::kStats) {
      throw BadUsage("stats mode keeps only host time by name, so it does not support `{}`; use flight or trace mode",
                     name);
    }
  }
}

Options default_options() { return with_variable_of("hook"); }

bool environment_replaces_torch_profiler() { return with_variable_of("replace_torch_profiler").replace_torch_profiler; }

Options options_from_environment() {
  Options options;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::string_view name = text.substr(0, text.find('='));
    if (!name.starts_with(kPrefix) || text.size() <= name.size() + 1) continue;  // An empty variable counts as unset.
    const auto* option =
        std::find_if(kOptions.begin(), kOptions.end(), [&](const auto& o) { return o.variable() == name; });
    if (option != kOptions.end()) {
      set(options, *option, name, text.substr(name.size() + 1));
    } else if (std::find(kOtherVariables.begin(), kOtherVariables.end(), name) == kOtherVariables.end()) {
      warn(fmt::format("ignoring the unknown variable {}; the options are {}", name,
                       list_options([](const Option& o) { return o.variable(); })));
    }
  }
  return options;
}

}  // namespace opscope::plugin
