// The C functions that only opscope's own Python package calls, with the GIL held. They are not a public interface.
#include "hooks/device/cupti/tracer.hpp"
#include "hooks/python/frames.hpp"
#include "hooks/python/greenlets.hpp"
#include "hooks/python/modules.hpp"
#include "hooks/python/spans.hpp"
#include "hooks/python/stacks.hpp"
#include "hooks/sampler/interpreter.hpp"
#include "hooks/tracks.hpp"
#include "plugin/c_api/boundary.hpp"
#include "plugin/session/profiler.hpp"
#include "plugin/session/workers.hpp"

namespace python = opscope::hooks::python;

#pragma GCC visibility push(default)
extern "C" {

// The next five functions may take a lock, so they are the only ones that are called without the GIL.
int opscope_lend_cupti(int lent) { return opscope::hooks::lend_cupti(lent != 0) ? 1 : 0; }

void opscope_enter_worker(const char* role, int starts_at_once) {
  opscope::plugin::guarded([&] { opscope::plugin::enter_worker(role, starts_at_once != 0); });
}

// The result is valid until this thread's next call.
const char* opscope_python_running_path() {
  static thread_local std::string path;
  opscope::plugin::guarded([] { path = opscope::plugin::running_path(); });
  return path.c_str();
}

opscope_status opscope_python_check_options(const char* const* options) {
  return opscope::plugin::guarded([&] { opscope::plugin::check_options(opscope::plugin::options_of(options)); });
}

// Whether the run has this option on.
int opscope_python_records(const char* option) {
  bool records = false;
  opscope::plugin::guarded([&] {
    const auto options = opscope::plugin::running_options();
    if (!options || options->mode == opscope::recording::Mode::kStats) return;
    const auto& tracers = options->tracers;
    records = std::map<std::string_view, bool>{{"stacks", tracers.stacks},
                                               {"modules", tracers.modules},
                                               {"memory", tracers.memory},
                                               {"system", tracers.system},
                                               {"privately", opscope::plugin::is_private()},
                                               {"stack_rate", tracers.stack_rate != 0U}}[option];
  });
  return records ? 1 : 0;
}

int opscope_python_has_api() { return python::find_api() != nullptr ? 1 : 0; }

opscope_status opscope_python_adopt_layout(int minor_version, const char* expected, size_t size) {
  return opscope::plugin::guarded([&] { python::adopt_layout(minor_version, {expected, size}); });
}

void opscope_python_note_refusal(const char* reason) {
  opscope::plugin::guarded([&] {
    opscope::warn(reason);
    opscope::hooks::tracks::set_metadata("python_context", reason);
  });
}

opscope_status opscope_python_adopt_interpreter(uint64_t switch_interval_us) {
  return opscope::plugin::guarded([&] { opscope::hooks::sampler::adopt_interpreter(switch_interval_us); });
}

void opscope_python_set_metadata(const char* key, const char* value) {
  opscope::plugin::guarded([&] { opscope::hooks::tracks::set_metadata(key, value); });
}

void opscope_python_warn(const char* message) { opscope::warn(message); }

opscope_status opscope_python_watch_stacks(python::Object backward_code) {
  return opscope::plugin::guarded([&] { python::watch_stacks(backward_code); });
}

opscope_status opscope_python_watch_modules(python::Object module_class, python::Object call) {
  return opscope::plugin::guarded([&] { python::watch_modules(module_class, call); });
}

void opscope_python_unwatch_modules() { python::unwatch_modules(); }

// Call this only after opscope_python_adopt_layout() has succeeded.
void opscope_python_follow_greenlets() { python::greenlets_in_use.store(true, std::memory_order_release); }

void opscope_python_hold_stack() { python::hold_stack(); }

void opscope_python_release_stack() { python::release_stack(); }

python::Object opscope_python_keep_in_module(python::Object function) {
  return python::keep_in_current_module(function);
}

python::Object opscope_python_collection_callback() { return python::make_collection_callback(); }

python::Object opscope_python_operator(python::Object name, python::Object function) {
  return python::make_operator(name, function);
}

}  // extern "C"
#pragma GCC visibility pop
