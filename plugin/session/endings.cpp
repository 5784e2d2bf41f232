#include "plugin/session/endings.hpp"

#include <cxxabi.h>
#include <dlfcn.h>
#include <fmt/format.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <exception>
#include <memory>
#include <typeinfo>

#include "base/process.hpp"
#include "base/scratch.hpp"
#include "base/text.hpp"
#include "hooks/tracks.hpp"
#include "recording/live/recover.hpp"

namespace opscope::plugin {
namespace {

constexpr size_t kMaxExceptionSize = 1000;

// This library links its own C++ runtime, so it finds the functions of the job's runtime with dlsym. The function
// pointers are set before the terminate handler is installed.
struct JobsRuntime {
  struct ExceptionPointer {  // Has the layout of std::exception_ptr, but never releases the exception.
    void* object;
    ~ExceptionPointer() {}  // NOLINT(modernize-use-equals-default): it must be returned as a class is.
  };
  const std::type_info* (*current_type)();
  ExceptionPointer (*current_exception)();
  std::atomic<std::terminate_handler> next_handler;
} jobs_runtime;

std::string describe_current_exception(const std::type_info& type) {
  const std::unique_ptr<char, void (*)(void*)> name(abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr), free);
  std::string text = name ? name.get() : type.name();
  void* object = jobs_runtime.current_exception().object;
  if (typeid(std::exception).__do_catch(&type, &object, 1))
    text += fmt::format(": {}", static_cast<const std::exception*>(object)->what());
  return text;
}

[[noreturn]] void on_terminate() {
  try {
    if (const std::type_info* type = jobs_runtime.current_type()) describe_exception(describe_current_exception(*type));
  } catch (const std::bad_alloc&) {  // The recording then names only the signal.
  }
  if (const auto next = jobs_runtime.next_handler.load()) next();
  std::abort();
}

template <typename Function>
bool find_function(void* library, const char* name, Function& function) {
  return (function = reinterpret_cast<Function>(dlsym(library, name))) != nullptr;
}

}  // namespace

void describe_exception(std::string_view text) {
  hooks::tracks::set_metadata("exception", clip_text(text, kMaxExceptionSize));
}

void watch_uncaught_exceptions() noexcept {
  static std::atomic<bool> tried{false};  // Only picks one caller, so relaxed order is enough.
  if (tried.exchange(true, std::memory_order_relaxed)) return;
  void* library = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_NOLOAD);
  std::terminate_handler (*set_terminate)(std::terminate_handler) = nullptr;
  if (library != nullptr && find_function(library, "__cxa_current_exception_type", jobs_runtime.current_type) &&
      find_function(library, "_ZSt17current_exceptionv", jobs_runtime.current_exception) &&
      find_function(library, "_ZSt13set_terminatePFvvE", set_terminate)) {
    jobs_runtime.next_handler.store(set_terminate(on_terminate));
  }
}

bool is_fatal_now(int signal) noexcept {
  for (const int harmless : {SIGCHLD, SIGCONT, SIGURG, SIGWINCH, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU}) {
    if (signal == harmless) return false;
  }
  struct sigaction action {};
  sigset_t blocked;
  // The first process of a container ignores every signal for which it has no handler.
  return getpid() != 1 && sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_DFL &&
         pthread_sigmask(SIG_BLOCK, nullptr, &blocked) == 0 && sigismember(&blocked, signal) == 0;
}

void finish_recordings_of(pid_t child, int wait_status, const std::string& folder) {
  const std::string number = std::to_string(child);
  for (const std::filesystem::path& path : paths_in(folder)) {
    // Check the file's age too, because an earlier job may have had a process with the same pid.
    if (mentions(path.filename().string(), number) && is_newer_than_this_process(path))
      recording::record_ending(path, child, recording::ending_of(wait_status));
  }
}

}  // namespace opscope::plugin
