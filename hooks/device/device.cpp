#include "hooks/device/device.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/failure.hpp"
#include "hooks/device/cupti/tracer.hpp"
#include "hooks/device/events/tracer.hpp"
#include "hooks/loader/hook_loader.hpp"
#include "hooks/tracks.hpp"

namespace opscope::hooks {
namespace {

bool has_backend(Backend backend) { return load_hook().hook.has_backend(backend); }

// Looks for the drivers' files. Asking a backend for its devices would initialise it, and a child that is forked later
// could then not use it.
bool has_accelerator() {
  const auto exists = [](const char* path) { return access(path, F_OK) == 0; };
  return has_backend(Backend::kPrivateUse) || has_backend(Backend::kMtia) ||
         (has_backend(Backend::kCuda) &&
          std::ranges::any_of(std::array{"/dev/nvidiactl", "/dev/dxg", "/dev/kfd"}, exists)) ||
         (has_backend(Backend::kXpu) && std::ranges::any_of(std::array{"/dev/dri", "/dev/dxg"}, exists));
}

// A tracer that records nothing and costs operators nothing. At the end, it warns if the job registered a backend after
// the tracer was chosen.
class LateBackendCheck final : public Tracer {
 public:
  void finish(bool /*exiting*/) noexcept override try {
    if (!has_backend(Backend::kPrivateUse)) return;
    tracks::set_metadata("device_reason", "the job registered its backend after the start of the recording");
    warn(
        "the job registered its backend after the start of the recording, so no device time was recorded; set "
        "device=events");
  } catch (const std::exception&) {  // The recording still says that no device was traced.
  }
};

class DeviceChoice {
 public:
  DeviceChoice(const TracerSettings& settings, Metadata& metadata) : settings_(settings), metadata_(metadata) {}

  std::unique_ptr<Tracer> make() {
    const DeviceTracer asked = settings_.device;
    if (asked == DeviceTracer::kOff) return off("as asked");
    if (asked == DeviceTracer::kEvents) return events("as asked");
    if (asked == DeviceTracer::kAuto && settings_.forked)
      return off("this is a forked process; set device=events to trace its device");
    if (asked == DeviceTracer::kAuto && has_backend(Backend::kPrivateUse)) {
      return events_if_possible("the job's backend is not CUDA");
    }
    try {
      Metadata with_cupti = metadata_;
      auto tracer = make_cupti_tracer(settings_, with_cupti);
      metadata_ = std::move(with_cupti);
      note("cupti", asked == DeviceTracer::kCupti ? "as asked" : "CUPTI is available");
      return tracer;
    } catch (const Failure& refusal) {
      return instead_of_cupti(refusal.what());
    }
  }

 private:
  std::unique_ptr<Tracer> instead_of_cupti(const std::string& refusal) {
    const bool has_device = has_accelerator();
    std::unique_ptr<Tracer> tracer;
    if (has_device && !settings_.forked) {
      tracer = events_if_possible("no CUPTI: " + refusal);
    } else {
      off(fmt::format("{}no CUPTI: {}", has_device ? "" : "no accelerator was found, and ", refusal));
      if (!has_device) tracer = std::make_unique<LateBackendCheck>();
    }
    if (settings_.device == DeviceTracer::kCupti && !settings_.forked) {
      warn(fmt::format("cannot use device=cupti: {}; continuing with device={}", refusal, metadata_["device"]));
    }
    return tracer;
  }

  std::unique_ptr<Tracer> events_if_possible(const std::string& reason) try {
    return events(reason);
  } catch (const Failure& failure) {
    warn(fmt::format("continuing without device time: {}", failure.what()));
    return off(fmt::format("{}, and the events tracer cannot start: {}", reason, failure.what()));
  }

  std::unique_ptr<Tracer> events(const std::string& reason) {
    if (settings_.filter.level == Level::kScopes)
      return off("the events tracer times operators, and level=scopes records no operators");
    note("events", reason);
    return make_events_tracer(settings_, metadata_);
  }

  std::unique_ptr<Tracer> off(const std::string& reason) {
    note("off", reason);
    return nullptr;
  }

  void note(const char* tracer, const std::string& reason) {
    metadata_["device"] = tracer;
    metadata_["device_reason"] = reason;
  }

  const TracerSettings& settings_;
  Metadata& metadata_;
};

}  // namespace

std::unique_ptr<Tracer> make_device_tracer(const TracerSettings& settings, Metadata& metadata) {
  return DeviceChoice(settings, metadata).make();
}

}  // namespace opscope::hooks
