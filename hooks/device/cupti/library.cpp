#include "hooks/device/cupti/library.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "base/environment.hpp"
#include "base/failure.hpp"

namespace opscope::hooks::cupti {
namespace {

constexpr std::array kCudaMajors{13, 12};

struct SharedObject {
  void* handle;
  std::string name;

  template <typename Function>
  bool find(Function*& function, const char* symbol) const {
    function = reinterpret_cast<Function*>(dlsym(handle, symbol));
    return function != nullptr;
  }

  template <typename Function>
  void need(Function*& function, const char* symbol) const {
    if (!find(function, symbol))
      throw Failure("{} has no function {}; opscope needs the library from CUDA 12 or 13", name, symbol);
  }
};

void* open_object(const std::string& name, int flags = 0) { return dlopen(name.c_str(), RTLD_LAZY | flags); }

SharedObject open_named(const char* variable, const std::string& path) {
  void* handle = open_object(path);
  if (handle == nullptr) throw Failure("cannot load {}; correct or unset {}", dlerror(), variable);
  return {handle, path};
}

SharedObject open_driver() {
  if (const std::string named = environment_variable("OPSCOPE_CUDA_DRIVER"); !named.empty()) {
    return open_named("OPSCOPE_CUDA_DRIVER", named);
  }
  const std::array devices{"/dev/nvidiactl", "/dev/dxg", "/dev/nvgpu"};  // The last two are WSL's and Jetson's.
  const bool has_gpu = std::ranges::any_of(devices, [](const char* path) { return access(path, F_OK) == 0; });
  void* handle = has_gpu ? open_object("libcuda.so.1") : nullptr;
  if (handle == nullptr) throw Failure("there is no NVIDIA driver");
  return {handle, "libcuda.so.1"};
}

Driver load_driver() {
  const SharedObject object = open_driver();
  Driver driver;
  Status (*get_version)(int*) = nullptr;
  object.need(get_version, "cuDriverGetVersion");
  if (get_version(&driver.version) != 0) throw Failure("there is no NVIDIA driver: {} is only a stub", object.name);
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible != nullptr && (*visible == '\0' || *visible == '-'))
    throw Failure("CUDA_VISIBLE_DEVICES hides every GPU");
  object.need(driver.count_devices, "cuDeviceGetCount");
  object.need(driver.get_device, "cuDeviceGet");
  object.need(driver.get_name, "cuDeviceGetName");
  object.need(driver.get_memory, "cuDeviceTotalMem_v2");
  object.need(driver.get_attribute, "cuDeviceGetAttribute");
  object.need(driver.get_context_state, "cuDevicePrimaryCtxGetState");
  object.need(driver.retain_context, "cuDevicePrimaryCtxRetain");
  object.need(driver.release_context, "cuDevicePrimaryCtxRelease_v2");
  object.need(driver.set_context, "cuCtxSetCurrent");
  object.need(driver.synchronize, "cuCtxSynchronize");
  return driver;
}

// Prefers a CUPTI that the job has already loaded, because two copies would conflict over the driver. The next choice
// is one that matches the job's CUDA runtime.
SharedObject open_cupti(int driver_major) {
  if (const std::string named = environment_variable("OPSCOPE_CUPTI"); !named.empty()) {
    return open_named("OPSCOPE_CUPTI", named);
  }
  const auto soname = [](const char* library, int major) { return fmt::format("lib{}.so.{}", library, major); };
  std::vector<int> majors;
  for (const int major : kCudaMajors) {
    if (void* handle = open_object(soname("cupti", major), RTLD_NOLOAD)) return {handle, soname("cupti", major)};
    if (major > driver_major) continue;
    majors.insert(open_object(soname("cudart", major), RTLD_NOLOAD) != nullptr ? majors.begin() : majors.end(), major);
  }
  std::string toolkit = environment_variable("CUDA_HOME");
  if (toolkit.empty()) toolkit = "/usr/local/cuda";
  for (const int major : majors) {
    for (const std::string& folder : {std::string(), toolkit + "/lib64/", toolkit + "/extras/CUPTI/lib64/"}) {
      if (void* handle = open_object(folder + soname("cupti", major))) return {handle, soname("cupti", major)};
    }
  }
  throw Failure("found no libcupti.so.13 or .12 that works with this driver; set OPSCOPE_CUPTI to its path");
}

// CUPTI 13.2 overflows the stack in its first call if it cannot use the driver, so the driver's version is checked
// first.
void check_driver_suits(const std::string& name, int driver_version) {
  for (const int major : kCudaMajors) {
    if (name.ends_with(fmt::format(".so.{}", major)) && driver_version / 1000 < major) {
      throw Failure("{} needs a driver for CUDA {}, and this one is for {}.{}; upgrade the driver", name, major,
                    driver_version / 1000, driver_version % 1000 / 10);
    }
  }
}

void find_functions(const SharedObject& object, Library& library) {
  object.need(library.describe, "cuptiGetResultString");
  object.need(library.subscribe, "cuptiSubscribe");
  object.need(library.unsubscribe, "cuptiUnsubscribe");
  object.need(library.enable_callback, "cuptiEnableCallback");
  object.need(library.get_call_name, "cuptiGetCallbackName");
  object.need(library.get_thread_id_type, "cuptiGetThreadIdType");
  object.need(library.set_thread_id_type, "cuptiSetThreadIdType");
  object.need(library.get_time, "cuptiGetTimestamp");
  object.need(library.get_attribute, "cuptiActivityGetAttribute");
  object.need(library.set_attribute, "cuptiActivitySetAttribute");
  object.need(library.set_clock, "cuptiActivityRegisterTimestampCallback");
  object.need(library.set_buffer_callbacks, "cuptiActivityRegisterCallbacks");
  object.need(library.enable, "cuptiActivityEnable");
  object.need(library.disable, "cuptiActivityDisable");
  object.need(library.enable_queue_times, "cuptiActivityEnableLatencyTimestamps");
  object.need(library.flush, "cuptiActivityFlushAll");
  object.need(library.next_record, "cuptiActivityGetNextRecord");
  object.need(library.take_dropped, "cuptiActivityGetNumDroppedRecords");
  object.need(library.finalize, "cuptiFinalize");
  object.find(library.enable_with_past, "cuptiActivityEnableAndDump");
  object.find(library.enable_runtime_call, "cuptiActivityEnableRuntimeApi");
  object.find(library.enable_driver_call, "cuptiActivityEnableDriverApi");
  object.find(library.enable_unfinished_queries, "cuptiActivityEnableAllSyncRecords");
  object.find(library.enable_event_times, "cuptiActivityEnableCudaEventDeviceTimestamps");
}

}  // namespace

void Library::check(Status status) const {
  if (status == 0) return;
  const char* text = nullptr;
  const std::string error = describe(status, &text) == 0 && text != nullptr ? text : fmt::format("error {}", status);
  if (status == kHasAnotherClient) throw Failure("another CUPTI client, such as Nsight, is active ({})", error);
  if (error.ends_with("INSUFFICIENT_PRIVILEGES")) {
    throw Failure("this user has no permission to use CUPTI ({}); see NVIDIA's ERR_NVGPUCTRPERM", error);
  }
  throw Failure("{} cannot trace here ({})", path, error);
}

Library load_library() {
  Library library;
  library.driver = load_driver();
  const SharedObject object = open_cupti(library.driver.version / 1000);
  check_driver_suits(object.name, library.driver.version);

  Status (*get_version)(uint32_t*) = nullptr;
  object.need(get_version, "cuptiGetVersion");
  Dl_info found{};
  library.path = dladdr(reinterpret_cast<void*>(get_version), &found) != 0 ? found.dli_fname : object.name;
  get_version(&library.version);
  if ((library.version < 19 || library.version > 28) && library.version / 10000 != 13) {
    throw Failure("{} is version {} of CUPTI, but this opscope supports only 19 to 28 (CUDA 12) and 13xxxx",
                  library.path, library.version);
  }
  find_functions(object, library);
  return library;
}

}  // namespace opscope::hooks::cupti
