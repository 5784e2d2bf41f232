// Parses the command line, runs the subcommand, and chooses the exit status.
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <cstdio>

#include "cli/control/ctl_command.hpp"
#include "cli/control/top_command.hpp"
#include "cli/doctor_command.hpp"
#include "cli/installation.hpp"
#include "cli/metrics/metrics_command.hpp"
#include "cli/read_commands.hpp"
#include "cli/run/run_command.hpp"
#include "cli/view/view_command.hpp"
#include "exporters/export.hpp"
#include "exporters/text/text.hpp"
#include "plugin/options/options.hpp"
#include "plugin/options/selection.hpp"
#include "plugin/options/values.hpp"

namespace opscope::cli {
namespace {

constexpr int kFailed = 1;
constexpr int kBadUsage = 2;
constexpr int kSlower = 3;
constexpr int kUnsure = 4;

struct Arguments {
  Inputs inputs;
  std::string output;
  std::string format;
  analysis::SummaryQuery query;
  analysis::WhatIfQuery changes;
  std::optional<double> fail_above;
  bool fail_unsure = false;
  std::vector<std::string> before;
  std::vector<std::string> after;
  bool json = false;
  bool library = false;
  bool prefix = false;
  bool all = false;
  std::map<std::string, std::string> run_flags;
  std::vector<std::string> command;
  int pid = 0;
  std::string action;
  std::string interval = "1s";
  int count = 0;
  int port = 0;
  bool no_browser = false;
  std::string listen;
  int status = 0;
};

CLI::App* add_reader(CLI::App& app, Arguments& given, const std::string& name, const std::string& help) {
  CLI::App* command = app.add_subcommand(name, help);
  command->add_option("IN", given.inputs.paths, "Recordings or other profilers' traces, or folders of them")
      ->type_name("")
      ->required();
  return command;
}

CLI::Validator positive() { return CLI::Range(1, std::numeric_limits<int>::max()).description(""); }

void add_json(CLI::App& command, Arguments& given) { command.add_flag("--json", given.json, "Print JSON"); }

void add_part(CLI::App& command, Arguments& given) {
  const auto add = [&](const std::string& name, const char* value_name, const char* help) {
    const auto keep = [&given, name](const std::string& value) {
      plugin::set_part(given.inputs.part, name, value);
      given.inputs.part_settings.push_back(name + "=" + value);
    };
    command.add_option_function<std::string>("--" + name, keep, help)->type_name(value_name);
  };
  add("from", "T", "Read only from this time after the start, as in 1.5s. --from=-10s counts from the end");
  add("to", "T", "Read only up to this time");
  add("steps", "A-B", "Read only these steps, as in 10-12");
  add("unit", "SCOPE", "Take each call of this scope as a step, as in request");
}

void add_export(CLI::App& app, Arguments& given) {
  CLI::App* command = add_reader(app, given, "export", "Write a trace for a viewer, an HTML report or a table");
  command->add_option("-o,--output", given.output, "The file to write, gzipped if it ends in .gz; - for stdout")
      ->type_name("OUT")
      ->required();
  command
      ->add_option(
          "--format", given.format,
          fmt::format("One of {}. By default, OUT's extension chooses", fmt::join(exporters::format_names(), ", ")))
      ->type_name("F");
  add_part(*command, given);
  command->callback([&] { export_command(given.inputs, given.output, given.format); });
}

void add_by(CLI::App& command, Arguments& given) {
  command
      .add_option("--by", given.query.by,
                  fmt::format("Group the rows by one of {}", fmt::join(analysis::kGroupNames, ", ")))
      ->type_name("KEY");
}

void add_top_rows(CLI::App& command, Arguments& given) {
  command.add_option("--top", given.query.top, "Show only the first N rows")->type_name("N")->check(positive());
}

void add_summary(CLI::App& app, Arguments& given) {
  CLI::App* command = add_reader(app, given, "summary", "Show where the time went");
  add_by(*command, given);
  command
      ->add_option("--sort", given.query.sort,
                   fmt::format("Sort by one of {}", fmt::join(analysis::sort_columns(), ", ")))
      ->type_name("COLUMN");
  add_top_rows(*command, given);
  add_json(*command, given);
  add_part(*command, given);
  command->callback([&] { summary_command(given.inputs, given.query, given.json); });
}

void add_explain(CLI::App& app, Arguments& given) {
  CLI::App* command = add_reader(app, given, "explain", "Say what slows the job, and what to try");
  add_json(*command, given);
  add_part(*command, given);
  command->callback([&] { explain_command(given.inputs, given.json); });
}

void add_whatif(CLI::App& app, Arguments& given) {
  CLI::App* command = add_reader(app, given, "whatif", "Predict how long a step would take after a change");
  command
      ->add_option("--speed-up", given.changes.speed_ups,
                   "Make the operators, kernels, scopes, modules or functions that match faster, as in 'aten::*mm=2'")
      ->type_name("PATTERN=FACTOR")
      ->allow_extra_args(false);
  command
      ->add_option("--remove", given.changes.causes,
                   "Remove a cause of idle time or a kind of finding, as in data_loading")
      ->type_name("CAUSE")
      ->allow_extra_args(false);
  add_json(*command, given);
  add_part(*command, given);
  command->callback([&] { whatif_command(given.inputs, given.changes, given.json); });
}

int run_diff(Arguments& given) {
  std::vector<std::string>& paths = given.inputs.paths;
  const bool has_lists = !given.before.empty() || !given.after.empty();
  if (has_lists ? !paths.empty() || given.before.empty() || given.after.empty() : paths.size() != 2) {
    throw BadUsage(
        "give two runs, as in `opscope diff BEFORE AFTER`, or several a side, with both --before and --after");
  }
  for (const auto* side : {&given.before, &given.after}) paths.insert(paths.end(), side->begin(), side->end());
  const analysis::Verdict verdict =
      diff_command(given.inputs, has_lists ? given.before.size() : 1,
                   {analysis::group_named(given.query.by), given.query.top, given.fail_above}, given.json);
  if (verdict == analysis::Verdict::kSlower) return kSlower;
  if (verdict != analysis::Verdict::kUnsure || !given.fail_unsure) return 0;
  warn("the change cannot be told from noise");
  return kUnsure;
}

void add_diff(CLI::App& app, Arguments& given) {
  CLI::App* command = app.add_subcommand("diff", "Compare two runs, and separate real changes from noise");
  for (const char* name : {"BEFORE", "AFTER"}) {
    const auto keep = [&given](const std::string& path) { given.inputs.paths.push_back(path); };
    command
        ->add_option_function<std::string>(name, keep, "A recording or another profiler's trace, or a folder of them")
        ->type_name("");
  }
  command->add_option("--before", given.before, "Several runs in place of BEFORE. They show the noise between runs")
      ->type_name("IN");
  command->add_option("--after", given.after, "Several runs in place of AFTER")->type_name("IN");
  add_by(*command, given);
  const auto keep_limit = [&given](const std::string& value) { given.fail_above = plugin::parse_percentage(value); };
  command
      ->add_option_function<std::string>("--fail-above", keep_limit,
                                         "Exit with status 3 if AFTER is slower by more than this, as in 5%")
      ->type_name("SHARE");
  command->add_flag("--fail-unsure", given.fail_unsure,
                    "Exit with status 4 if a large change cannot be told from noise");
  add_top_rows(*command, given);
  add_json(*command, given);
  add_part(*command, given);
  command->callback([&] { given.status = run_diff(given); });
}

void add_info(CLI::App& app, Arguments& given) {
  CLI::App* command =
      add_reader(app, given, "info", "Show what a recording holds, what was lost, and how the run ended");
  add_json(*command, given);
  command->callback([&] { info_command(given.inputs, given.json); });
}

void add_run(CLI::App& app, Arguments& given) {
  CLI::App* command = app.add_subcommand("run", "Profile a command, with no change to its code");
  for (const plugin::Option& option : plugin::option_table()) {
    const std::string name(option.name);
    const std::string flag = (name == "output" ? "-o," : "") + option.flag();
    const std::string help(option.help);
    if (option.value_name.empty()) {
      command->add_flag_callback(
          flag, [&given, name] { given.run_flags[name] = "true"; }, help);
    } else {
      const auto keep = [&given, name](const std::string& value) { given.run_flags[name] = value; };
      command->add_option_function<std::string>(flag, keep, help)->type_name(std::string(option.value_name));
    }
  }
  command->footer("The command comes last: opscope run -o run.opscope -- python train.py");
  command->callback([&] {
    if (given.command.empty()) throw BadUsage("no command to run; try: opscope run -- python train.py");
    given.status = run_command(given.run_flags, given.command);
  });
}

void add_pid(CLI::App& command, Arguments& given) {
  command.add_option("PID", given.pid, "A profiled process, or one that started it, such as `opscope run`")
      ->type_name("")
      ->required()
      ->check(positive());
}

void add_ctl(CLI::App& app, Arguments& given) {
  CLI::App* command = app.add_subcommand("ctl", "Show, enable or disable a running job's profiler, or take a snapshot");
  add_pid(*command, given);
  command->add_option("ACTION", given.action)
      ->type_name("")
      ->required()
      ->check(CLI::IsMember({"status", "enable", "disable", "snapshot"}));
  command->add_option("PATH", given.output, "Where a snapshot goes. By default, beside the recording")->type_name("");
  add_json(*command, given);
  command->callback([&] { given.status = ctl_command(given.pid, given.action, given.output, given.json); });
}

void add_top(CLI::App& app, Arguments& given) {
  CLI::App* command = app.add_subcommand("top", "Watch where a running job's time goes");
  add_pid(*command, given);
  command->add_option("--interval", given.interval, "The time that each view covers. The default is 1s")
      ->type_name("T");
  command->add_option("--count", given.count, "Stop after N views. If stdout is not a terminal, the default is 1")
      ->type_name("N")
      ->check(positive());
  command->add_flag("--json", given.json, "Print each view as one line of JSON");
  command->callback([&] { top_command(given.pid, plugin::parse_wait_ns(given.interval), given.count, given.json); });
}

void add_view(CLI::App& app, Arguments& given) {
  CLI::App* command = add_reader(app, given, "view", "Browse a whole run of any size, in a web page");
  command->add_option("--port", given.port, "The port on 127.0.0.1. By default, any free one")
      ->type_name("N")
      ->check(CLI::Range(0, 65535).description(""));
  command->add_flag("--no-browser", given.no_browser, "Only print the page's address");
  add_part(*command, given);
  command->callback([&] { view_command(given.inputs, static_cast<uint16_t>(given.port), !given.no_browser); });
}

void add_metrics(CLI::App& app, Arguments& given) {
  CLI::App* command = app.add_subcommand("metrics", "Give a running job's figures to Prometheus");
  add_pid(*command, given);
  command
      ->add_option("--listen", given.listen,
                   "Serve them at this address until the job ends, and not just print them once")
      ->type_name("HOST:PORT");
  command->callback([&] { metrics_command(given.pid, given.listen); });
}

void add_doctor(CLI::App& app, Arguments& given) {
  CLI::App* command = app.add_subcommand("doctor", "Check the set-up, and build the operator hook");
  CLI::Option* library =
      command->add_flag("--library", given.library, "Only print the library's path, for LD_PRELOAD or dlopen");
  command->add_flag("--prefix", given.prefix, "Only print the folder for CMAKE_PREFIX_PATH")->excludes(library);
  command->add_flag("--all", given.all, "Also build the hooks that other options, devices and distributed jobs need")
      ->excludes(library);
  command->callback([&] {
    if (given.library || given.prefix) {
      print_result((given.library ? library_path() : install_prefix()).string() + "\n");
    } else {
      given.status = doctor_command(given.all);
    }
  });
}

// Removes the command to profile from `words`, and returns it. The command starts after "--", or at the first word that
// is neither a flag nor a flag's value. CLI11 must not see it, because it would split an argument like "[a,b]".
std::vector<std::string> split_off_command(const CLI::App& run, std::vector<std::string>& words) {
  auto word = words.begin() + 1;
  while (word != words.end() && *word != "--" && word->starts_with('-')) {
    const CLI::Option* option = run.get_option_no_throw(*word++);
    if (option != nullptr && option->get_expected_min() > 0 && word != words.end()) ++word;
  }
  std::vector<std::string> command(word != words.end() && *word == "--" ? word + 1 : word, words.end());
  words.erase(word, words.end());
  return command;
}

// Adds the valid names to CLI11's message.
std::string explain(const CLI::App& app, const CLI::ParseError& problem, const std::vector<std::string>& words) {
  std::vector<std::string> names;
  if (app.get_subcommands().empty()) {
    for (const CLI::App* command : app.get_subcommands({})) names.push_back(command->get_name());
    return fmt::format("{}; choose from {}, or see opscope --help",
                       words.empty() ? "no command" : fmt::format("unknown command '{}'", words[0]),
                       fmt::join(names, ", "));
  }
  const CLI::App* command = app.get_subcommands().front();
  for (const CLI::Option* option : command->get_options()) {
    if (option->nonpositional()) names.push_back(option->get_name());
  }
  return fmt::format("{}; opscope {} takes {}", problem.what(), command->get_name(), fmt::join(names, ", "));
}

int run_program(std::vector<std::string> words) {
  CLI::App app("An operator profiler for PyTorch and LibTorch that you can leave on.", "opscope");
  app.set_version_flag("--version", "opscope " OPSCOPE_VERSION);
  app.require_subcommand(1);
  Arguments given;
  for (const auto add : {add_run, add_summary, add_explain, add_whatif, add_diff, add_view, add_export, add_info,
                         add_ctl, add_top, add_metrics, add_doctor})
    add(app, given);
  if (!words.empty() && words[0] == "run") given.command = split_off_command(*app.get_subcommand("run"), words);
  try {
    app.parse(std::vector<std::string>(words.rbegin(), words.rend()));
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const CLI::ParseError& problem) {
    throw BadUsage("{}", explain(app, problem, words));
  }
  return given.status;
}

}  // namespace
}  // namespace opscope::cli

int main(int count, char** words) {
  try {
    return opscope::cli::run_program({words + 1, words + count});
  } catch (const std::exception& failure) {
    opscope::warn(opscope::exporters::printable(failure.what()));
    return dynamic_cast<const opscope::BadUsage*>(&failure) != nullptr ? opscope::cli::kBadUsage
                                                                       : opscope::cli::kFailed;
  }
}
