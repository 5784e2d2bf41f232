// The C interface for recording, and the library's constructor, which starts the profiler under LD_PRELOAD.
#include <pthread.h>

#include "hooks/loader/hook_loader.hpp"
#include "hooks/operators/scopes.hpp"
#include "plugin/c_api/boundary.hpp"
#include "plugin/session/endings.hpp"
#include "plugin/session/life_cycle.hpp"
#include "plugin/session/process_exit.hpp"
#include "plugin/session/profiler.hpp"
#include "plugin/session/run_facts.hpp"
#include "recording/write/gate.hpp"

namespace opscope::plugin {
namespace {

// The results of this thread's latest calls. They are stored under a pthread key, whose value is freed only when the
// thread ends. A thread_local would be destroyed before the program's static objects, whose destructors may still stop
// a profile.
struct Latest {
  std::string error;
  Run run;
  std::string snapshot;
  std::string child_variable;
};

Latest& latest() {
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    pthread_key_create(&made, [](void* value) { delete static_cast<Latest*>(value); });
    return made;
  }();
  auto* value = static_cast<Latest*>(pthread_getspecific(key));
  if (value == nullptr) pthread_setspecific(key, value = new Latest);
  return *value;
}

[[gnu::constructor]] void on_load() { start_from_environment(); }

}  // namespace

opscope_status remember_failure(opscope_status status, const char* message) noexcept {
  try {
    latest().error = message;
  } catch (const std::bad_alloc&) {
    warn(message);
  }
  return status;
}

}  // namespace opscope::plugin

namespace plugin = opscope::plugin;
namespace gate = opscope::recording::gate;
using plugin::guarded;

const char* opscope_last_error() {
  const char* message = "out of memory";
  guarded([&] { message = plugin::latest().error.c_str(); });
  return message;
}

const char* opscope_version() { return OPSCOPE_VERSION; }

opscope_status opscope_start(const char* output, const char* const* options) {
  return guarded([&] {
    plugin::Options parsed = plugin::options_of(options);
    if (!parsed.given.contains("output")) parsed.output = plugin::text_or(output, "");
    plugin::latest().run = plugin::start(parsed);
  });
}

opscope_status opscope_enable() { return guarded(plugin::enable); }

opscope_status opscope_disable() { return guarded(plugin::disable); }

opscope_status opscope_stop() {
  return guarded([] { plugin::latest().run = plugin::stop(); });
}

opscope_status opscope_stop_run(uint64_t index) {
  return guarded([&] { plugin::latest().run = index != 0 ? plugin::stop(index) : plugin::Run{}; });
}

int opscope_is_enabled() {
  bool enabled = false;
  guarded([&] { enabled = plugin::is_enabled(); });
  return enabled ? 1 : 0;
}

opscope_status opscope_step() {
  return guarded([] { plugin::step(plugin::StepSource::kUser); });
}

opscope_status opscope_snapshot(const char* path, const char** written) {
  return guarded([&] {
    plugin::latest().snapshot = plugin::snapshot(plugin::text_or(path, ""));
    if (written != nullptr) *written = plugin::latest().snapshot.c_str();
  });
}

int opscope_is_running() {
  bool running = false;
  guarded([&] { running = plugin::is_running(); });
  return running ? 1 : 0;
}

const char* opscope_run_path() {
  const char* path = "";
  guarded([&] { path = plugin::latest().run.path.c_str(); });
  return path;
}

uint64_t opscope_run_index() {
  uint64_t index = 0;
  guarded([&] { index = plugin::latest().run.index; });
  return index;
}

opscope_status opscope_name_thread(uint32_t tid, const char* name) {
  return guarded([&] { gate::name_thread(tid, plugin::text_or(name, "")); });
}

void opscope_start_from_environment() { plugin::start_from_environment(); }

const char* opscope_child_variable() {
  const char* value = "";
  guarded([&] { value = (plugin::latest().child_variable = plugin::child_variable()).c_str(); });
  return value;
}

void opscope_after_fork() { guarded(plugin::start_if_paused_child); }

void opscope_optimizer_step() {
  opscope::hooks::after_innermost_scope(
      []() noexcept { guarded([] { plugin::step(plugin::StepSource::kOptimizer); }); });
}

void opscope_note_exception(const char* name, int fatal) {
  guarded([&] { plugin::note_exception(plugin::text_or(name, "exception"), fatal != 0); });
}

void opscope_describe_exception(const char* text) {
  guarded([&] { plugin::describe_exception(plugin::text_or(text, "exception")); });
}

void opscope_note_own_signal(int signal) { plugin::note_own_signal(signal); }

void opscope_note_exit(int status) { plugin::note_exit(status); }

void opscope_note_child_ending(int pid, int wait_status) {
  guarded([&] { plugin::note_child_ending(pid, wait_status); });
}

opscope_status opscope_set_rank(uint32_t rank, uint32_t world_size) {
  return guarded([&] { plugin::set_rank({rank, world_size}); });
}

void opscope_stop_at_exit() {
  // A language binding calls this before LibTorch's static objects are destroyed. An exit handler may run after that.
  guarded([] {
    if (plugin::is_running()) plugin::record_thread_counts(opscope::hooks::load_hook().hook);
  });
  plugin::stop_at_exit();
}
