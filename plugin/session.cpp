#include "plugin/session.hpp"

#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "plugin/output_path.hpp"
#include "recording/absorb.hpp"
#include "recording/failure.hpp"

namespace opscope::plugin {
namespace {

std::string folder_of(const std::string& path) { return std::filesystem::path(path).parent_path(); }

}  // namespace

Session::Session(Plan plan, const hooks::TorchHook& hook, ControlServer::Handler control,
                 std::function<void()> on_parent_stop)
    : plan_(std::move(plan)), hook_(hook) {
  set_option(plan_.options, "output", absolute_output(plan_.options.output));  // Children may work in other folders.
  const Options& options = plan_.options;
  const recording::RecorderSettings settings{.mode = options.mode,
                                             .buffer_size = options.buffer,
                                             .max_size = options.max_size,
                                             .family = plan_.parent ? plan_.parent->family : 0,
                                             .metadata = {{"host", host_name()},
                                                          {"opscope", OPSCOPE_VERSION},
                                                          {"program", program_invocation_short_name},
                                                          {"torch", hook.torch_version}}};
  auto [file, path] = claim_output(options.output, !plan_.parent);
  try {
    if (plan_.parent) recording::absorb_family(folder_of(path), plan_.parent->family);
    recorder_ = std::make_unique<recording::Recorder>(std::move(file), path, settings);
    snapshots_ = std::make_shared<Snapshots>(*recorder_, options.max_snapshots);
    if (options.hang_ns != 0 || options.slow_step.is_set() || plan_.follows_parent) {
      const auto parent = plan_.follows_parent ? plan_.parent : std::nullopt;
      watchdog_.emplace(*recorder_, *snapshots_, options.hang_ns, [parent, stop = std::move(on_parent_stop)] {
        if (parent && parent->has_parent_stopped()) stop();
      });
    }
    control_.emplace(std::move(control));
  } catch (...) {
    watchdog_.reset();
    recorder_.reset();
    unlink(path.c_str());
    throw;
  }
}

Session::~Session() {
  control_.reset();
  watchdog_.reset();
  snapshots_->close();
  const std::string folder = folder_of(path());
  const uint64_t family = recorder_->family();
  recorder_.reset();
  if (may_have_children_) recording::absorb_family(folder, family);
}

void Session::set_wanted(bool wanted) {
  plan_.wanted = wanted;
  // The gate is the inner switch, so that the recording never claims a time in which operators went unseen.
  if (!should_record()) recorder_->disable();
  if (!hook_.set_enabled(should_record())) {
    throw Failure("LibTorch would not take the operator callback; free some memory and try again");
  }
  if (should_record()) recorder_->enable();
}

void Session::step(StepSource source) {
  if (!plan_.steps.counts(source)) return;
  const bool was_recording = should_record();
  const bool slow = plan_.steps.advance(source, recording::monotonic_ns());
  if (was_recording || should_record()) recorder_->mark_step(plan_.steps.number());
  if (was_recording != should_record()) set_wanted(plan_.wanted);
  if (slow && was_recording && watchdog_) watchdog_->report_slow_step(plan_.steps.number() - 1);
}

void Session::halt(bool exiting) {
  recorder_->disable();
  // At exit the callback stays. Removing it would make daemon threads read a list that LibTorch is about to destroy.
  if (exiting) {
    recorder_->set_exiting();
  } else {
    hook_.set_enabled(false);
  }
}

std::string Session::status() const {
  const char* state = should_record() ? "enabled" : (plan_.wanted ? "waiting for its steps" : "disabled");
  return fmt::format("state\t{}\nmode\t{}\nstep\t{}\ndropped\t{}\nsnapshots\t{}\nsize_bytes\t{}\npath\t{}", state,
                     name_of(plan_.options.mode), plan_.steps.number(), recorder_->losses().total(),
                     snapshots_->count(), recorder_->stored_size(), path());
}

Heritage Session::heritage() {
  may_have_children_ = true;
  return {recorder_->family(), recorder_->id(), path(), plan_.options};
}

void Session::close_in_child() noexcept {
  recorder_->close_in_child();
  if (control_) control_->close_in_child();
}

}  // namespace opscope::plugin
