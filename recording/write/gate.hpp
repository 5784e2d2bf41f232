// The gate turns recording on and off for all the job's threads, without a lock on the hot path.
//
// A tracer, on any thread, writes inside gate::with_writer(). That function marks the thread busy and then checks that
// the gate is open, using only plain stores and loads. close() shuts the gate, makes every core run a memory barrier,
// and waits until no thread is busy. From then on, the thread that closed the gate may use every thread's writer. So
// the rare enable or disable pays for the synchronisation, and an operator pays nothing.
//
// Any thread may call attach(), open(), close() and detach(), but the calls must not overlap.
#pragma once

#include <atomic>
#include <string_view>

#include "recording/write/chunk_writer.hpp"
#include "recording/write/span_writer.hpp"

namespace opscope::recording::gate {

struct alignas(64) Thread {
  explicit constexpr Thread(uint32_t tid) : writer(tid) {}
  // True while the thread is using its writer. The release store of false publishes the writer's state to close().
  std::atomic<bool> busy{false};
  SpanWriter writer;
};

// 0 while the gate is closed, and a new number each time that it opens. The release store publishes the writers' state
// to their threads.
inline std::atomic<uint32_t> epoch{0};
// kChunkWords while the gate is open and ticks come from the processor's counter, and otherwise 0. With one comparison
// against it, the fast path checks the gate, the clock and the room in the chunk. Its release store publishes the same
// state as that of `epoch`.
inline std::atomic<size_t> fast_path_limit{0};
// The placeholder for every thread that is not registered. It never has a chunk, so the fast path rejects it without a
// test for null.
inline constinit Thread unregistered_thread(0);
inline constinit thread_local Thread* this_thread = &unregistered_thread;
inline bool is_registered() noexcept { return this_thread != &unregistered_thread; }
// Whether this thread is in the middle of writing a record, as it can be when the caller is a signal handler.
inline bool is_writing() noexcept { return is_registered() && this_thread->busy.load(std::memory_order_relaxed); }

// If set, a thread calls this function before its first record. A forked child starts its recording this way, so a
// child that only executes another program leaves no file. The function takes its own lock, so relaxed order is enough.
inline std::atomic<void (*)() noexcept> on_first_use{nullptr};

// Gives the calling thread a writer. Returns null if the gate is closed or memory is short.
Thread* register_this_thread() noexcept;

inline bool is_open() noexcept { return epoch.load(std::memory_order_relaxed) != 0; }

// Calls write(SpanWriter&, epoch) if the gate is open.
template <typename Write>
void with_writer(Write write) noexcept {
  Thread* thread = this_thread;
  if (thread == &unregistered_thread) [[unlikely]] {
    thread = register_this_thread();
    if (thread == nullptr) return;
  }
  thread->busy.store(true, std::memory_order_relaxed);
  std::atomic_signal_fence(std::memory_order_seq_cst);  // A compiler barrier. close() supplies the processor's barrier.
  if (const uint32_t current = epoch.load(std::memory_order_acquire); current != 0) [[likely]] {
    write(thread->writer, current);
  }
  thread->busy.store(false, std::memory_order_release);
}

// The fast path of with_writer(), which makes no function calls. If the thread may use read_counter() and
// ChunkWriter::try_put(), returns the result of write(SpanWriter&, used). Otherwise returns false.
template <typename Write>
[[gnu::always_inline]] inline bool try_with_writer(Write write) noexcept {
  Thread* thread = this_thread;
  thread->busy.store(true, std::memory_order_relaxed);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  const size_t limit = fast_path_limit.load(std::memory_order_acquire);
  const size_t used = thread->writer.chunks().used();
  if (used < limit && write(thread->writer, used)) [[likely]] {
    thread->busy.store(false, std::memory_order_release);
    return true;
  }
  thread->busy.store(false, std::memory_order_release);
  return false;
}

// Points every thread, present and future, at a recording. The gate stays closed.
void attach(Destination& destination);
void open();
// Closes the gate, cuts every thread's open spans, and returns the time of the cut.
Ticks close();
// Seals every thread's chunk. The gate must be closed.
void detach();

// Names a thread until it ends or the recording does.
void name_thread(uint32_t tid, std::string_view name);

// For pthread_atfork. The child starts closed and detached.
void before_fork();
void after_fork_in_parent();
void after_fork_in_child();

}  // namespace opscope::recording::gate
