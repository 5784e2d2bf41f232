// The switch between the job's threads and the recording.
//
// A tracer, on any thread, writes inside gate::with_writer(). That marks the thread busy and then checks that the
// gate is open, with plain stores and loads. close() shuts the gate, makes every core run a memory barrier, and waits
// until no thread is busy. From then on the closing thread may use every thread's writer. So the rare switch pays for
// the synchronisation, and an operator pays nothing.
//
// attach(), open(), close() and detach() may be called from any thread, one call at a time.
#pragma once

#include <atomic>
#include <string_view>

#include "recording/write/chunk_writer.hpp"
#include "recording/write/span_writer.hpp"

namespace opscope::recording::gate {

struct alignas(64) Thread {
  explicit constexpr Thread(uint32_t tid) : writer(tid) {}
  // Its release store of false publishes the writer's state to close().
  std::atomic<bool> busy{false};
  SpanWriter writer;
};

// Zero while closed, and different at each opening. Its release store publishes the writers' state to their threads.
inline std::atomic<uint32_t> epoch{0};
// kChunkWords while it is open and ticks come from the counter, else 0. It publishes the same. One comparison with it
// thus asks about the gate, the clock and the room in a chunk.
inline std::atomic<size_t> quick_words{0};
// Stands in for a thread that is not registered. It never has a chunk, which spares the hot path a test for null.
inline constinit Thread nobody(0);
inline constinit thread_local Thread* this_thread = &nobody;
inline bool is_registered() noexcept { return this_thread != &nobody; }
// Whether the caller, perhaps a signal handler, has interrupted its own thread in mid-record.
inline bool is_writing() noexcept { return is_registered() && this_thread->busy.load(std::memory_order_relaxed); }

// If set, a thread calls it before its first record. A forked child starts its recording this way, so that
// one that only runs another program leaves no file. It takes its own lock, so relaxed order is enough.
inline std::atomic<void (*)() noexcept> on_first_use{nullptr};

// Null if the gate is closed or memory is short.
Thread* register_this_thread() noexcept;

inline bool is_open() noexcept { return epoch.load(std::memory_order_relaxed) != 0; }

// Calls write(SpanWriter&, epoch) if the gate is open.
template <typename Write>
void with_writer(Write write) noexcept {
  Thread* thread = this_thread;
  if (thread == &nobody) [[unlikely]] {
    thread = register_this_thread();
    if (thread == nullptr) return;
  }
  thread->busy.store(true, std::memory_order_relaxed);
  std::atomic_signal_fence(std::memory_order_seq_cst);  // Orders the compiler. close() orders the processor.
  if (const uint32_t current = epoch.load(std::memory_order_acquire); current != 0) [[likely]] {
    write(thread->writer, current);
  }
  thread->busy.store(false, std::memory_order_release);
}

// The usual case of with_writer(), which calls nothing. Returns what write(SpanWriter&, used) does, or false if that
// cannot use read_counter() and ChunkWriter::try_put().
template <typename Write>
[[gnu::always_inline]] inline bool try_with_writer(Write write) noexcept {
  Thread* thread = this_thread;
  thread->busy.store(true, std::memory_order_relaxed);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  const size_t limit = quick_words.load(std::memory_order_acquire);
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
// Cuts the open spans, and returns the time at which it did.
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
