#include "hooks/sampler/interpreter.hpp"

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <cerrno>

#include "base/failure.hpp"
#include "hooks/python/code_lifetimes.hpp"
#include "hooks/sampler/memory_snapshot.hpp"
#include "recording/write/thread_names.hpp"

namespace opscope::hooks::sampler {
namespace {

constexpr uintptr_t kStateInterpreter = 16;
constexpr size_t kSearchedInInterpreter = 64 << 10;
constexpr size_t kSearchedInThread = 2048;

// Its release store publishes the object, which never changes or goes away.
std::atomic<const Interpreter*> adopted_interpreter{nullptr};

// Returns the first offset from `start` at which matches(address) holds.
template <typename Value, typename Matches>
uintptr_t search_memory(MemorySnapshot& memory, uintptr_t start, size_t size, const char* what, Matches matches) {
  memory.take({});
  for (uintptr_t offset = 0; offset < size && !memory.failed(); offset += sizeof(Value)) {
    if (matches(start + offset)) return offset;
  }
  throw Failure("opscope cannot find {} in this interpreter", what);
}

template <typename Value>
uintptr_t search_value(MemorySnapshot& memory, uintptr_t start, size_t size, const char* what, Value value) {
  return search_memory<Value>(memory, start, size, what, [&](uintptr_t at) { return memory.read<Value>(at) == value; });
}

// If the address lies in a library's static data, keeps that library loaded for good and returns true.
bool pin_static(uintptr_t address) {
  Dl_info library{};
  if (dladdr(python::object_at(address), &library) == 0) return false;
  dlopen(library.dli_fname,
         RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);  // This fails for the program, which stays anyway.
  return true;
}

}  // namespace

void adopt_interpreter(uint64_t switch_interval_us) {
  const uint32_t tid = recording::current_tid();
  if (uint32_t copy = 0; !copy_own_memory(tid, python::address_of(&tid), &copy, sizeof copy)) {
    throw Failure("this system does not let a process read its own memory with process_vm_readv ({})",
                  describe_errno(errno));
  }
  if (interpreter() != nullptr) return;
  const python::Layout& layout = *python::layout();
  const uintptr_t thread = python::address_of(python::api().PyGILState_GetThisThreadState());
  const auto state = python::field_at<uintptr_t>(thread + kStateInterpreter);
  const uintptr_t self = pthread_self();
  MemorySnapshot memory;

  // Before 3.12, all interpreters share the runtime's GIL.
  const uintptr_t owner = layout.minor_version < 12 ? python::address_of(dlsym(RTLD_DEFAULT, "_PyRuntime")) : state;
  const auto is_gil = [&](uintptr_t at) {
    return memory.read<uint64_t>(at + offsetof(Gil, interval_us)) - switch_interval_us + 1 <= 2 &&
           memory.read<uintptr_t>(at + offsetof(Gil, last_holder)) == thread &&
           memory.read<int32_t>(at + offsetof(Gil, locked)) == 1;
  };
  const uintptr_t gil = owner + search_memory<uintptr_t>(memory, owner, kSearchedInInterpreter, "the GIL", is_gil);

  // A thread may add its state to the list without the GIL, so the head is asked for at each comparison.
  const auto head_of = reinterpret_cast<uintptr_t (*)(uintptr_t)>(dlsym(RTLD_DEFAULT, "PyInterpreterState_ThreadHead"));
  const auto is_head = [&](uintptr_t at) {
    const bool is_in_gil = at - gil < Gil::kWholeSize;
    uintptr_t value = 0;
    return head_of != nullptr && !is_in_gil && memory.read<uintptr_t>(at) != 0 &&
           copy_own_memory(tid, at, &value, sizeof value) && value == head_of(state);
  };
  const uintptr_t head =
      state + search_memory<uintptr_t>(memory, state, kSearchedInInterpreter, "the list of threads", is_head);
  const Interpreter found{layout,
                          python::address_of(python::api().PyCode_Type),
                          gil,
                          head,
                          search_value(memory, thread, kSearchedInThread, "a thread's handle", self),
                          search_value(memory, self, kSearchedInThread, "a thread's id", tid),
                          pin_static(gil),
                          pin_static(head)};
  python::watch_code_lifetimes();
  adopted_interpreter.store(new Interpreter(found), std::memory_order_release);
}

const Interpreter* interpreter() noexcept { return adopted_interpreter.load(std::memory_order_acquire); }

}  // namespace opscope::hooks::sampler
