#include "plugin/profiler.hpp"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <memory>
#include <mutex>

#include "hooks/hook_loader.hpp"
#include "hooks/libtorch.hpp"
#include "plugin/output_path.hpp"
#include "recording/failure.hpp"
#include "recording/gate.hpp"
#include "recording/recorder.hpp"

namespace opscope::plugin {
namespace {

namespace gate = recording::gate;

struct Profiler {
  std::mutex mutex;
  std::unique_ptr<recording::Recorder> recorder;
  const hooks::TorchHook* hook = nullptr;
  uint64_t starts = 0;
};

Profiler& profiler();

// Set while this thread holds the profiler's lock.
thread_local bool is_switching = false;

class Lock {
 public:
  Lock() : lock_(profiler().mutex) { is_switching = true; }
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;
  ~Lock() { is_switching = false; }

 private:
  std::lock_guard<std::mutex> lock_;
};

void stop_at_exit() {
  // A signal handler that calls exit() may have interrupted opscope itself. The side file then tells the story.
  if (is_switching || (gate::this_thread != nullptr && gate::this_thread->busy.load(std::memory_order_relaxed))) return;
  const Lock lock;
  // The callback stays. Removing it would make daemon threads read a list that LibTorch is about to destroy.
  profiler().recorder.reset();
}

void before_fork() {
  profiler().mutex.lock();
  gate::before_fork();
}

void after_fork_in_parent() {
  gate::after_fork_in_parent();
  profiler().mutex.unlock();
}

void after_fork_in_child() {
  gate::after_fork_in_child();
  if (recording::Recorder* parents = profiler().recorder.release()) parents->close_in_child();
  profiler().mutex.unlock();
}

Profiler& profiler() {
  static auto* const profiler = [] {
    auto* made = new Profiler;  // Never destroyed: other threads may call in during exit.
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
    std::atexit(stop_at_exit);
    return made;
  }();
  return *profiler;
}

void enable_locked(Profiler& live) {
  if (!live.hook->set_enabled(true)) {
    throw Failure("LibTorch would not take the operator callback; free some memory and try again");
  }
  live.recorder->enable();
}

}  // namespace

Run start(const Options& options) {
  const hooks::TorchHook& hook = hooks::load_hook().hook;  // May compile, so it is done outside the lock.
  const Lock lock;
  Profiler& live = profiler();
  if (live.recorder) {
    throw Failure("a profiler is already running in this process, recording to {}; stop it first",
                  live.recorder->path());
  }
  const recording::RecorderSettings settings{.buffer_size = std::max(options.buffer, recording::kMinBufferSize),
                                             .max_size = options.max_size,
                                             .metadata = {{"host", host_name()},
                                                          {"opscope", OPSCOPE_VERSION},
                                                          {"program", program_invocation_short_name},
                                                          {"torch", hook.torch_version}}};
  auto [file, path] = claim_output(options.output);
  try {
    live.hook = &hook;
    live.recorder = std::make_unique<recording::Recorder>(std::move(file), path, settings);
    if (!options.paused) enable_locked(live);
  } catch (...) {
    live.recorder.reset();
    unlink(path.c_str());
    throw;
  }
  return {++live.starts, path};
}

void enable() {
  const Lock lock;
  if (!profiler().recorder) throw Failure("no profiler is running, so there is none to enable; start one first");
  enable_locked(profiler());
}

void disable() {
  const Lock lock;
  if (!profiler().recorder) return;
  // The gate closes first, so that the recording never claims a time in which operators went unseen.
  profiler().recorder->disable();
  profiler().hook->set_enabled(false);
}

bool is_running() {
  const Lock lock;
  return profiler().recorder != nullptr;
}

Run stop(uint64_t index) {
  const Lock lock;
  Profiler& live = profiler();
  if (!live.recorder || (index != 0 && index != live.starts)) return {};
  Run run{live.starts, live.recorder->path()};
  live.recorder.reset();
  live.hook->set_enabled(false);
  return run;
}

void start_from_environment() noexcept {
  static std::atomic<bool> tried{false};  // Only picks one caller, so relaxed order is enough.
  const char* output = std::getenv("OPSCOPE_OUTPUT");
  if (output == nullptr || *output == '\0') return;
  try {
    if (hooks::find_loaded_libtorch() && !tried.exchange(true, std::memory_order_relaxed)) {
      start(options_from_environment());
    }
  } catch (const std::exception& failure) {
    warn(std::string("not profiling: ") + failure.what());
  }
}

}  // namespace opscope::plugin
