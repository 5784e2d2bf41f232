// The events hook, which gives the core a backend's streams and events. It goes through LibTorch's device guard
// interface, so no vendor's library is linked.

// RecordFunction's members depend on NDEBUG, and every published LibTorch is built with it.
#ifndef NDEBUG
#define NDEBUG
#endif

#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <dlfcn.h>

#include <array>
#include <atomic>
#include <cctype>
#include <memory>
#include <string>

#include "events_abi.hpp"
#include "events_operators.hpp"

namespace opscope::hooks::events_part {
namespace {

using Guard = c10::impl::DeviceGuardImplInterface;

constexpr auto kWithTiming = static_cast<c10::EventFlag>(1);  // Its name differs between versions.
constexpr int kRelaxedCaptureMode = 2;
constexpr unsigned kNonBlockingStream = 1;

const Guard& guard_of(int8_t type) { return *c10::impl::getDeviceGuardImpl(static_cast<c10::DeviceType>(type)); }
c10::Device device_at(Place place) { return {static_cast<c10::DeviceType>(place.type), place.index}; }
c10::Stream stream_at(Place place, int64_t id) { return c10::Stream(c10::Stream::UNSAFE, device_at(place), id); }

// The functions that the guard interface lacks. They come from CUDA's runtime, or from a runtime that has the same
// functions under its own prefix, as HIP does.
struct Runtime {
  std::string name;
  void* (*native_stream)(const c10::Stream* self) = nullptr;  // As in c10::cuda::CUDAStream::stream().
  int (*is_capturing)(void* stream, int* status) = nullptr;
  int (*exchange_capture_mode)(int* mode) = nullptr;
  int (*create_stream)(void** stream, unsigned flags) = nullptr;
  int (*take_error)() = nullptr;

  bool is_whole() const {
    return native_stream && is_capturing && exchange_capture_mode && create_stream && take_error;
  }

  // Clears the runtime's error after a failure. Otherwise the job's next launch would raise it.
  bool succeeded(int error) const {
    if (error != 0) take_error();
    return error == 0;
  }

  void look_in(void* library, const std::string& prefix) {
    const auto find = [&](auto& function, const std::string& symbol) {
      if (!function) function = reinterpret_cast<std::decay_t<decltype(function)>>(dlsym(library, symbol.c_str()));
    };
    const auto mangled = [](const std::string& word) { return std::to_string(word.size()) + word; };
    std::string capitals = prefix;
    for (char& letter : capitals) letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
    find(native_stream, "_ZNK3c10" + mangled(prefix) + mangled(capitals + "Stream") + "6streamEv");
    find(is_capturing, prefix + "StreamIsCapturing");
    find(exchange_capture_mode, prefix + "ThreadExchangeStreamCaptureMode");
    find(create_stream, prefix + "StreamCreateWithFlags");
    find(take_error, prefix + "GetLastError");
  }
};

// A process can hold several copies of a runtime. The right one is a dependency of the library that defines the guard.
std::unique_ptr<Runtime> find_runtime(int8_t type) {
  auto runtime = std::make_unique<Runtime>();
  runtime->name = c10::DeviceTypeName(static_cast<c10::DeviceType>(type), true);
  Dl_info owner{};
  const auto& guard = guard_of(type);
  const bool has_owner = dladdr(&typeid(guard), &owner) != 0;
  void* library = has_owner ? dlopen(owner.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
  runtime->look_in(library != nullptr ? library : RTLD_DEFAULT, runtime->name);
  if (Backend{type} == Backend::kCuda) runtime->look_in(library != nullptr ? library : RTLD_DEFAULT, "hip");
  return runtime;
}

const Runtime& runtime_of(int8_t type) {
  // There is no lock, because a fork could leave it held. The release store publishes the Runtime.
  static std::array<std::atomic<const Runtime*>, c10::COMPILE_TIME_MAX_DEVICE_TYPES> runtimes{};
  std::atomic<const Runtime*>& slot = runtimes.at(static_cast<uint8_t>(type));
  const Runtime* known = slot.load(std::memory_order_acquire);
  if (known != nullptr) return *known;
  auto found = find_runtime(type);
  return slot.compare_exchange_strong(known, found.get(), std::memory_order_acq_rel) ? *found.release() : *known;
}

// Makes a device current for a scope. In torch 2.8, record() and similar calls end by restoring the previous device, in
// a way that creates a context on that device. So we switch devices ourselves, and switch back with
// uncheckedSetDevice(), which creates no context.
class OnDevice {
 public:
  explicit OnDevice(Place place)
      : guard_(guard_of(place.type)), wanted_(device_at(place)), before_(guard_.exchangeDevice(wanted_)) {}
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;
  ~OnDevice() {
    if (before_ != wanted_) guard_.uncheckedSetDevice(before_);
  }
  const Guard* operator->() const { return &guard_; }

 private:
  const Guard& guard_;
  c10::Device wanted_;
  c10::Device before_;
};

thread_local std::array<char, 200> latest_failure{};

EventOutcome fail(std::string_view why) noexcept {
  why = why.substr(0, why.find('\n'));
  latest_failure[why.copy(latest_failure.data(), latest_failure.size() - 1)] = '\0';
  return EventOutcome::kFailed;
}

template <typename Run>
EventOutcome attempt(Run run) noexcept try {
  return run();
} catch (const c10::Error& error) {
  return fail(error.what_without_backtrace());
} catch (const std::exception& error) {
  return fail(error.what());
} catch (...) {
  return fail("an unknown error");
}

template <typename AnyGuard>
auto ask_if_capturing(const AnyGuard& guard, const c10::Stream& stream, int /*preferred*/)
    -> decltype(guard.isStreamCapturing(stream)) {
  return guard.isStreamCapturing(stream);
}
[[maybe_unused]] bool ask_if_capturing(const Guard& /*older*/, const c10::Stream& /*stream*/, ...) { return false; }

// The device must be current.
bool is_being_captured(Place place, int64_t id) {
  const c10::Stream stream = stream_at(place, id);
  const Runtime& runtime = runtime_of(place.type);
  if (!runtime.is_whole()) {
    TORCH_CHECK(Backend{place.type} != Backend::kCuda,
                "cannot find this torch's CUDA runtime, so recording events could break a graph capture");
    return ask_if_capturing(guard_of(place.type), stream, 0);
  }
  // The legacy default stream returns an error while any stream that it synchronises with is being captured.
  int status = 0;
  return !runtime.succeeded(runtime.is_capturing(runtime.native_stream(&stream), &status)) || status != 0;
}

const char* type_name(int8_t type) noexcept try { return runtime_of(type).name.c_str(); } catch (...) {
  return "device";
}

int8_t current_index(int8_t type) noexcept try { return guard_of(type).getDevice().index(); } catch (...) {
  return -1;
}

EventOutcome current_stream(Place place, int64_t* stream) noexcept {
  return attempt([&] {
    *stream = guard_of(place.type).getStream(device_at(place)).id();
    return EventOutcome::kDone;
  });
}

EventOutcome record(Place place, int64_t stream, void** event) noexcept {
  return attempt([&] {
    const OnDevice guard(place);
    if (is_being_captured(place, stream)) return EventOutcome::kCapturing;
    guard->record(event, stream_at(place, stream), place.index, kWithTiming);
    return EventOutcome::kDone;
  });
}

void destroy(Place place, void* event) noexcept {
  attempt([&] {
    if (event != nullptr) OnDevice(place)->destroyEvent(event, place.index);
    return EventOutcome::kDone;
  });
}

// Puts the thread in relaxed capture mode. Otherwise its queries would invalidate a graph capture that any other thread
// makes in global mode.
EventOutcome adopt_thread(Place place, bool* relaxed) noexcept {
  return attempt([&] {
    guard_of(place.type).setDevice(device_at(place));
    const Runtime& runtime = runtime_of(place.type);
    int mode = kRelaxedCaptureMode;
    *relaxed = runtime.is_whole();
    if (*relaxed && !runtime.succeeded(runtime.exchange_capture_mode(&mode)))
      return fail("cannot switch to relaxed capture mode");
    return EventOutcome::kDone;
  });
}

// Creates a stream of our own if possible. LibTorch's streams come from a pool, so the job could get the same stream,
// and then keep it busy or capture it.
EventOutcome quiet_stream(Place place, int64_t* stream) noexcept {
  const auto take = [&](auto make) {
    return attempt([&] {
      *stream = make(guard_of(place.type));
      return EventOutcome::kDone;
    });
  };
  const auto of_our_own = [&](const Guard& guard) {
    const Runtime& runtime = runtime_of(place.type);
    if (!runtime.is_whole()) return guard.getNewStream(device_at(place)).id();
    void* native = nullptr;
    TORCH_CHECK(runtime.succeeded(runtime.create_stream(&native, kNonBlockingStream)), "cannot create a stream");
    const c10::Stream external = stream_at(place, reinterpret_cast<int64_t>(native));
    TORCH_CHECK(runtime.native_stream(&external) == native, "an external stream's id is not its address");
    return external.id();
  };
  if (take(of_our_own) == EventOutcome::kDone) return EventOutcome::kDone;
  return take([&](const Guard& guard) { return guard.getStream(device_at(place)).id(); });
}

bool is_capturing(Place place, int64_t stream) noexcept try { return is_being_captured(place, stream); } catch (...) {
  return false;
}

EventOutcome query(Place place, void* event) noexcept {
  return attempt([&] { return guard_of(place.type).queryEvent(event) ? EventOutcome::kDone : EventOutcome::kNotYet; });
}

EventOutcome elapsed(Place place, void* from, void* to, double* ms) noexcept {
  return attempt([&] {
    *ms = guard_of(place.type).elapsedTime(from, to, place.index);
    return EventOutcome::kDone;
  });
}

const char* failure() noexcept { return latest_failure.data(); }

constexpr EventBackend kBackend{classify, find_places, type_name,    current_index, current_stream,
                                record,   destroy,     adopt_thread, quiet_stream,  is_capturing,
                                query,    elapsed,     failure};

}  // namespace
}  // namespace opscope::hooks::events_part

const void* opscope_torch_events(uint32_t abi_version, const void* /*host*/) {
  return abi_version == opscope::hooks::kAbiVersion ? &opscope::hooks::events_part::kBackend : nullptr;
}
