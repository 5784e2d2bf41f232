// LibTorch reports memory only to a profiler that is installed on the allocating thread, and only one profiler can be.
// So this tracer intercepts three functions instead (see ImportSlots): c10::alloc_cpu and c10::free_cpu, which the
// host's allocators use, and c10::reportMemoryUsageToProfiler, which every other allocator calls. No allocator or
// deleter is replaced, and each call is passed on to the original function.
#include "hooks/memory/memory.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>

#include "base/failure.hpp"
#include "hooks/limit_hits.hpp"
#include "hooks/loader/import_slots.hpp"
#include "hooks/memory/block_sizes.hpp"
#include "hooks/python/stacks.hpp"
#include "recording/format/value_records.hpp"
#include "recording/write/gate.hpp"

namespace opscope::hooks {
namespace memory {
namespace {

using recording::kHostDevice;

constexpr std::string_view kLibrary = "libc10";
constexpr const char* kAllocateSymbol = "_ZN3c109alloc_cpuEm";
constexpr const char* kFreeSymbol = "_ZN3c108free_cpuEPv";
constexpr const char* kReportSymbol = "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE";

using Allocate = void*(size_t bytes);
using Free = void(void* address);
// The last parameter is a c10::Device, which is passed in one register: a byte for its type, then a byte for its index.
using Report = void(void* address, int64_t bytes, size_t live_bytes, size_t reserved_bytes, uint64_t device);

// The original functions. Each is set long before a slot is redirected, and never changes, so relaxed order is enough.
std::atomic<Allocate*> real_allocate{nullptr};
std::atomic<Free*> real_free{nullptr};
std::atomic<Report*> real_report{nullptr};

// This lock is held for only a few dozen instructions, and costs one atomic exchange where a mutex costs two.
class SpinLock {
 public:
  void lock() noexcept {
    while (held_.exchange(true, std::memory_order_acquire)) wait();
  }
  void unlock() noexcept { held_.store(false, std::memory_order_release); }

 private:
  [[gnu::noinline]] void wait() const noexcept {
    constexpr int kSpins = 2000;  // After this many, the holder is probably descheduled, and may need this core.
    for (int spins = 0; held_.load(std::memory_order_relaxed); spins = std::min(spins + 1, kSpins)) {
      if (spins == kSpins) std::this_thread::sleep_for(std::chrono::microseconds(1));
    }
  }

  std::atomic<bool> held_{false};  // Its release store publishes what the holder changed.
};

// The host's blocks that were allocated while recording. They are tracked here because the host's allocators keep no
// total, and a free does not give the block's size.
struct HostBlocks {
  SpinLock mutex;
  BlockSizes sizes;
};

// Never freed, since a thread may be inside a redirected call at any time. The release store publishes it.
std::atomic<HostBlocks*> host_blocks{nullptr};
// Whether a free has gone unrecorded since the latest record. It publishes nothing, so relaxed order is enough.
std::atomic<bool> missed_frees{false};

struct Event {
  int64_t device;
  uintptr_t address;
  int64_t bytes;
  int64_t live_bytes;
  int64_t reserved_bytes;
  recording::Ticks ticks;
};

void write(const Event& event) noexcept {
  std::array<char, 7 * recording::kMaxNumberSize> bytes;
  char* end = bytes.data();
  for (const int64_t number :
       {event.device, static_cast<int64_t>(event.address), event.bytes, event.live_bytes, event.reserved_bytes}) {
    end = recording::put_number(end, number);
  }
  bool written = false;
  recording::gate::with_writer([&](recording::SpanWriter& writer, uint32_t /*epoch*/) {
    const bool follows_pause =
        missed_frees.load(std::memory_order_relaxed) && missed_frees.exchange(false, std::memory_order_relaxed);
    const recording::NameId stack = event.bytes >= recording::kMinBytesWithStack ? python::current_stack(0) : 0;
    if (follows_pause || stack != 0) end = recording::put_number(end, follows_pause ? recording::kFollowsPause : 0);
    if (stack != 0) end = recording::put_number(end, stack);
    writer.describe_bytes(recording::RecordKind::kAllocation, {bytes.data(), end}, event.ticks);
    written = true;
  });
  if (!written) missed_frees.store(true, std::memory_order_relaxed);
}

// Records an allocation on the host, or a free if `bytes` is 0. The time is read under the lock, so that the order of
// the threads' times matches the order of their totals.
[[gnu::noinline]] void note_on_host(void* block, int64_t bytes) noexcept {
  if (block == nullptr || (bytes > 0 && !recording::gate::is_open())) return;
  const auto address = reinterpret_cast<uintptr_t>(block);
  HostBlocks& blocks = *host_blocks.load(std::memory_order_acquire);
  // So that threads rarely take the lock while recording is disabled.
  if (bytes == 0 && !blocks.sizes.may_hold(address)) return;
  std::unique_lock lock(blocks.mutex);
  if (bytes > 0 && !blocks.sizes.add(address, bytes)) [[unlikely]] {
    lock.unlock();
    return count_hit(Limit::kAllocations);
  }
  if (bytes == 0) bytes = -blocks.sizes.remove(address);
  if (bytes == 0) return;
  const Event event{kHostDevice, address, bytes, blocks.sizes.total_bytes(), 0, recording::read_ticks()};
  lock.unlock();
  write(event);
}

// An exception from LibTorch can pass through these three replacements, so they hold nothing that needs cleaning up.
void* on_allocate(size_t bytes) {
  void* block = real_allocate.load(std::memory_order_relaxed)(bytes);
  if (bytes > 0) note_on_host(block, static_cast<int64_t>(bytes));
  return block;
}

void on_free(void* block) {
  note_on_host(block, 0);  // Before the real free, after which another thread could be given the address.
  real_free.load(std::memory_order_relaxed)(block);
}

// A caching allocator calls this under its device's lock. On the host, shared and mapped memory is reported this way.
void on_report(void* block, int64_t bytes, size_t live_bytes, size_t reserved_bytes, uint64_t device) {
  const auto type = static_cast<uint8_t>(device);
  if (bytes != 0 && type == 0) {
    note_on_host(block, std::max<int64_t>(bytes, 0));
  } else if (bytes != 0) {
    write({recording::device_number(type, static_cast<int8_t>(device >> 8)), reinterpret_cast<uintptr_t>(block), bytes,
           static_cast<int64_t>(live_bytes), static_cast<int64_t>(reserved_bytes), recording::read_ticks()});
  }
  real_report.load(std::memory_order_relaxed)(block, bytes, live_bytes, reserved_bytes, device);
}

// Adds the slots of `symbol`, which is then called through `replacement`. Returns false if there are none.
template <typename Function>
bool add_slots(ImportSlots& slots, int64_t tag, const char* symbol, std::atomic<Function*>& real,
               Function* replacement) {
  const auto callers = loaded_objects([&](const LoadedObject& object) {
    const auto is_c10 = [](std::string_view name) { return name.starts_with(kLibrary); };
    bool has_slot = false;
    if (std::ranges::any_of(object.names(tag), is_c10))
      object.for_each_slot({symbol}, [&](auto, auto) { has_slot = true; });
    return has_slot;
  });
  return 0 < slots.add(callers, {symbol}, [&](const char* found, void* function) -> void* {
    if (std::string_view(found) != symbol) return nullptr;
    real.store(reinterpret_cast<Function*>(function), std::memory_order_relaxed);
    return reinterpret_cast<void*>(replacement);
  });
}

struct Slots {
  ImportSlots all;
  bool sees_host;

  Slots()
      : sees_host(add_slots(all, DT_SONAME, kFreeSymbol, real_free, on_free) &&
                  add_slots(all, DT_SONAME, kAllocateSymbol, real_allocate, on_allocate)) {
    // libc10's own reports are left out, because they repeat what the two functions above have seen.
    add_slots(all, DT_NEEDED, kReportSymbol, real_report, on_report);
  }
};

// A forked child reuses its parent's slots. A new search would take the loader's locks, which another thread may have
// held at the fork.
const Slots& find_slots(bool forked) {
  static Slots* latest = nullptr;  // Tracers are made one at a time.
  if (latest == nullptr || !forked) delete std::exchange(latest, new Slots);
  return *latest;
}

class MemoryTracer final : public Tracer {
 public:
  explicit MemoryTracer(const Slots& slots) : slots_(slots) {
    if (host_blocks.load(std::memory_order_relaxed) == nullptr)
      host_blocks.store(new HostBlocks, std::memory_order_release);
    forget_blocks();
    missed_frees.store(false, std::memory_order_relaxed);
  }

  bool sees_host() const { return slots_.sees_host; }

  // The slots stay redirected while recording is disabled, so that the host's total accounts for the frees in that
  // time.
  void start() noexcept override {
    if (std::exchange(redirected_, true)) return;
    if (!slots_.all.redirect())
      warn(
          "memory: this system does not let opscope intercept LibTorch's allocators, so some allocations will be "
          "missing");
  }

  void finish(bool /*exiting*/) noexcept override {
    if (std::exchange(redirected_, false)) slots_.all.restore();
    forget_blocks();
  }

  void abandon_in_child() noexcept override {
    if (std::exchange(redirected_, false)) slots_.all.restore();
    new (host_blocks.load(std::memory_order_relaxed)) HostBlocks;  // The parent's may be locked and half updated.
  }

 private:
  static void forget_blocks() noexcept {
    HostBlocks& blocks = *host_blocks.load(std::memory_order_relaxed);
    const std::lock_guard lock(blocks.mutex);
    blocks.sizes.clear();
  }

  Slots slots_;
  bool redirected_ = false;
};

}  // namespace
}  // namespace memory

std::unique_ptr<Tracer> make_memory_tracer(const TracerSettings& settings, Metadata& metadata) {
  if (!settings.memory) return nullptr;
  auto tracer = std::make_unique<memory::MemoryTracer>(memory::find_slots(settings.forked));
  if (!tracer->sees_host()) {
    metadata["host_memory"] = "not recorded";
    if (!settings.forked) {
      warn(
          "memory: host allocations cannot be recorded, because this LibTorch is static or was linked with -Bsymbolic; "
          "use a shared build from pytorch.org");
    }
  }
  return tracer;
}

}  // namespace opscope::hooks
