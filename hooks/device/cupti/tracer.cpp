#include "hooks/device/cupti/tracer.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <functional>
#include <utility>

#include "base/failure.hpp"
#include "hooks/device/cupti/collector.hpp"
#include "hooks/loader/hook_loader.hpp"
#include "hooks/loader/libtorch.hpp"
#include "hooks/torch/kineto_abi.hpp"

#pragma weak opscope_torch_kineto

namespace opscope::hooks {
namespace cupti {
namespace {

using AskKineto = std::function<KinetoState()>;

AskKineto find_kineto() {
  const auto torch = find_loaded_libtorch();
  void* library = torch ? dlopen(torch->library.c_str(), RTLD_LAZY | RTLD_NOLOAD) : nullptr;
  auto* api = reinterpret_cast<void* (*)()>(library != nullptr ? dlsym(library, "_ZN9libkineto3apiEv") : nullptr);
  if (api == nullptr) return [] { return KinetoState::kUnused; };
  const auto* part = static_cast<const KinetoPart*>(load_part("kineto", opscope_torch_kineto, nullptr));
  return [=] { return part->state(api()); };
}

class CuptiTracer;

struct Live {
  std::mutex mutex;  // Held while the tracer starts or stops.
  CuptiTracer* tracer = nullptr;
  pid_t user = 0;  // The process that first used CUPTI.
  bool has_traced = false;
};

Live*& live() {
  static auto* state = new Live;
  return state;
}

class CuptiTracer final : public Tracer {
 public:
  CuptiTracer(Plan plan, AskKineto kineto) : plan_(std::move(plan)), kineto_(std::move(kineto)) {
    const std::lock_guard lock(live()->mutex);
    live()->tracer = this;
  }

  ~CuptiTracer() override {
    finish(false);
    const std::lock_guard lock(live()->mutex);
    live()->tracer = nullptr;
  }

  void start() noexcept override { want(true); }
  void stop() noexcept override { want(false); }

  void flush() noexcept override {
    // If the lock is held, a stop may be flushing already.
    const std::unique_lock lock(live()->mutex, std::try_to_lock);
    if (lock && collector_) collector_->flush();
  }

  // A collector is still running here only if the process is exiting.
  void finish(bool /*exiting*/) noexcept override try {
    const std::lock_guard lock(live()->mutex);
    is_wanted_ = false;
    if (const auto collector = std::exchange(collector_, nullptr)) collector->stop(Ending::kExit);
  } catch (const std::exception& failure) {
    plan_.warnings->add_gap(failure.what());
  }

  void abandon_in_child() noexcept override try {
    auto* fresh = new Live;
    fresh->user = live()->user;
    live() = fresh;
    Buffers::replace_in_child();
  } catch (const std::bad_alloc&) {  // Keep the old objects, which work unless their locks are held.
  }

  // The caller holds the lock.
  void lend(bool lent) noexcept {
    is_lent_ = lent;
    if (lent == (collector_ != nullptr)) update();
  }

 private:
  void want(bool wanted) noexcept {
    const std::lock_guard lock(live()->mutex);
    is_wanted_ = wanted;
    update();
  }

  void update() noexcept try {
    const KinetoState kineto = kineto_();
    if (const auto collector = std::exchange(collector_, nullptr)) {
      plan_.ids_used = collector->stop(kineto == KinetoState::kActive ? Ending::kDisplaced : Ending::kNormal);
      if (kineto == KinetoState::kActive) return plan_.warnings->add_gap("torch.profiler took CUPTI over");
    }
    if (!is_wanted_) return;
    if (is_lent_ || kineto == KinetoState::kActive)
      return plan_.warnings->add_gap("torch.profiler was using CUPTI for part of the run");
    plan_.beside_idle_profiler = kineto == KinetoState::kIdle;
    plan_.is_first_profile = !std::exchange(live()->has_traced, true) && kineto == KinetoState::kUnused;
    collector_ = Collector::start(plan_);
  } catch (const std::exception& failure) {
    plan_.warnings->add_gap(failure.what());
  }

  Plan plan_;
  const AskKineto kineto_;
  std::shared_ptr<Collector> collector_;
  bool is_wanted_ = false;
  bool is_lent_ = false;
};

std::unique_ptr<Tracer> make_tracer(const TracerSettings& settings, Metadata& metadata) {
  constexpr std::string_view kForked =
      "CUPTI does not work in a forked process; start the process with the spawn method";
  if (settings.forked) throw Failure("{}", kForked);
  Plan plan{load_library(), {}, settings.device_queue_times};
  if (live()->user != 0 && live()->user != getpid()) throw Failure("{}", kForked);
  AskKineto kineto = find_kineto();
  if (kineto() == KinetoState::kActive) throw Failure("another CUPTI client, torch.profiler, is active");
  if (Collector::is_any_running()) throw Failure("an earlier CUPTI call has not returned, so the GPU may be hung");
  if (!plan.library.survives_flushes()) {
    constexpr std::string_view kFault = "the CUPTI of CUDA 13.0 can crash or hang a job; 13.0 Update 1 fixes that";
    if (settings.device != DeviceTracer::kCupti)
      throw Failure("{}. Set device=cupti to use this version anyway", kFault);
    warn(kFault);
  }

  live()->user = getpid();
  plan.beside_idle_profiler = kineto() == KinetoState::kIdle;
  Attachment(plan).check_permission();
  plan.calls = list_calls(plan.library);
  metadata["cupti_library"] = plan.library.path;
  metadata["cupti_version"] = std::to_string(plan.library.version);
  metadata["cuda_driver_version"] = std::to_string(plan.library.driver.version);
  return std::make_unique<CuptiTracer>(std::move(plan), std::move(kineto));
}

}  // namespace
}  // namespace cupti

std::unique_ptr<Tracer> make_cupti_tracer(const TracerSettings& settings, Metadata& metadata) {
  return cupti::make_tracer(settings, metadata);
}

bool lend_cupti(bool lent) noexcept {
  const std::lock_guard lock(cupti::live()->mutex);
  cupti::CuptiTracer* tracer = cupti::live()->tracer;
  if (tracer != nullptr) tracer->lend(lent);
  return tracer != nullptr;
}

}  // namespace opscope::hooks
