#include "recording/write/gate.hpp"

#include <linux/membarrier.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <memory>
#include <mutex>
#include <thread>
#include <unordered_set>

#include "base/failure.hpp"
#include "recording/write/channel.hpp"
#include "recording/write/name_table.hpp"
#include "recording/write/thread_names.hpp"

namespace opscope::recording::gate {
namespace {

using namespace std::chrono_literals;

void on_thread_exit(void* thread);

struct Registry {
  std::mutex mutex;  // A busy thread never takes it, so close() may wait for busy threads while holding it.
  // The destructor of a pthread key runs after those of thread_local objects, which may still run operators.
  pthread_key_t exit_key{};
  int key_error = pthread_key_create(&exit_key, on_thread_exit);
  std::unordered_set<Thread*> threads;
  Destination* destination = nullptr;
  uint32_t openings = 0;
};

Registry& registry() {
  static auto* const registry = new Registry;  // Never destroyed: threads may run operators during exit.
  return *registry;
}

Thread* register_locked(Registry& all) {
  auto thread = std::make_unique<Thread>(current_tid());
  thread->writer.chunks().switch_to(all.destination);
  all.threads.insert(thread.get());
  pthread_setspecific(all.exit_key, thread.get());
  return this_thread = thread.release();
}

void on_thread_exit(void* thread) {
  const std::unique_ptr<Thread> ending(static_cast<Thread*>(thread));
  this_thread = &unregistered_thread;
  const std::lock_guard lock(registry().mutex);
  ending->writer.cut(read_ticks());
  ending->writer.chunks().switch_to(nullptr);
  ThreadNames::instance().forget(ending->writer.chunks().tid());
  registry().threads.erase(ending.get());
}

bool membarrier(int command) { return syscall(SYS_membarrier, command, 0, 0) == 0; }

// After this, each thread is either visibly busy, or will see that the gate is closed.
void fence_every_core() {
  if (membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED) || membarrier(MEMBARRIER_CMD_GLOBAL)) return;
  std::this_thread::sleep_for(10ms);  // A sandbox refused the call. A store becomes visible within microseconds.
}

}  // namespace

Thread* register_this_thread() noexcept {
  if (const auto start = on_first_use.load(std::memory_order_relaxed)) start();
  if (!is_open()) return nullptr;
  try {
    const std::lock_guard lock(registry().mutex);
    return is_registered() ? this_thread : register_locked(registry());
  } catch (const std::exception&) {
    return nullptr;
  }
}

void attach(Destination& destination) {
  if (const int error = registry().key_error; error != 0) {
    throw Failure("cannot create the pthread key that detects thread exits: {}", describe_errno(error));
  }
  membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
  const std::lock_guard lock(registry().mutex);
  registry().destination = &destination;
  for (Thread* thread : registry().threads) thread->writer.chunks().switch_to(&destination);
}

void open() {
  const std::lock_guard lock(registry().mutex);
  if (++registry().openings == 0) ++registry().openings;
  epoch.store(registry().openings, std::memory_order_release);
  if (ticks_from_counter.load(std::memory_order_relaxed)) fast_path_limit.store(kChunkWords, std::memory_order_release);
}

Ticks close() {
  const std::lock_guard lock(registry().mutex);
  fast_path_limit.store(0, std::memory_order_seq_cst);
  epoch.store(0, std::memory_order_seq_cst);
  fence_every_core();
  for (const Thread* thread : registry().threads) {
    while (thread->busy.load(std::memory_order_acquire)) std::this_thread::sleep_for(20us);
  }
  const Ticks now = read_ticks();
  for (Thread* thread : registry().threads) thread->writer.cut(now);
  return now;
}

void detach() {
  const std::lock_guard lock(registry().mutex);
  registry().destination = nullptr;
  for (Thread* thread : registry().threads) thread->writer.chunks().switch_to(nullptr);
  ThreadNames::instance().forget_all();
}

void name_thread(uint32_t tid, std::string_view name) {
  const std::lock_guard lock(registry().mutex);
  if (registry().destination == nullptr) return;
  if (!is_registered() && tid == current_tid()) register_locked(registry());  // So that its exit frees the name.
  ThreadNames::instance().give(tid, name);
}

void before_fork() {
  registry().mutex.lock();
  Channel::instance().mutex_for_fork().lock();
  NameTable::instance().mutex_for_fork().lock();
  ThreadNames::instance().mutex_for_fork().lock();
}

void after_fork_in_parent() {
  ThreadNames::instance().mutex_for_fork().unlock();
  NameTable::instance().mutex_for_fork().unlock();
  Channel::instance().mutex_for_fork().unlock();
  registry().mutex.unlock();
}

void after_fork_in_child() {
  // The writers point into the parent's live file, and some may be in the middle of a record, so they are leaked.
  fast_path_limit.store(0, std::memory_order_relaxed);
  epoch.store(0, std::memory_order_relaxed);
  registry().destination = nullptr;
  registry().threads.clear();
  this_thread = &unregistered_thread;
  if (registry().key_error == 0) pthread_setspecific(registry().exit_key, nullptr);
  Channel::instance().forget_in_child();
  after_fork_in_parent();
  ThreadNames::instance().forget_all();
  NameTable::instance().mirror_to(nullptr);
}

}  // namespace opscope::recording::gate
