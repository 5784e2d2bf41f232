// The pretend hardware and its driver: two devices whose streams run on threads of their own, with clocks that are far
// from the host's and drift by 200 ppm. It keeps the ground truth, and notes each misuse that would harm a CUDA job.
// Any thread may call it.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <string>
#include <thread>

namespace toy {

inline constexpr int kDevices = 2;
inline constexpr std::array<double, kDevices> kClockRate{1 + 200e-6, 1 - 200e-6};
inline constexpr std::array<double, kDevices> kClockOffsetNs{7e14, -3e13};

inline int64_t host_ns() { return std::chrono::steady_clock::now().time_since_epoch() / std::chrono::nanoseconds(1); }

struct Event {
  int device = 0;
  std::optional<double> device_ns;
};

struct Task {
  std::string kernel;
  int64_t duration_us = 0;
  std::shared_ptr<Event> event;
};

struct Stream {
  int device;
  int64_t id;
  std::deque<Task> tasks{};  // The first is running.
  bool is_held = false;
  bool is_capturing = false;
};

// Each recording makes a new Event, since an earlier one may still be queued.
using EventHandle = std::shared_ptr<Event>;

inline thread_local int current_device = 0;
inline thread_local bool is_thread_relaxed = false;

class Hardware {
 public:
  // Like CUDA's runtime, it starts at its first use, is torn down by an exit handler, and does not survive a fork.
  static Hardware& get() {
    static auto* const hardware = [] {
      is_initialised = true;
      std::atexit([] {
        is_torn_down = true;
        std::this_thread::sleep_for(std::chrono::milliseconds(30));  // Lets a thread that still polls be caught.
      });
      return new Hardware;
    }();
    if (is_torn_down || hardware->pid_ != getpid()) {
      std::fputs("toy: the driver was called after its teardown, or in a forked child\n", stderr);
      _exit(70);
    }
    return *hardware;
  }

  // Both only ever become true, and publish nothing.
  static inline std::atomic<bool> is_initialised{false};
  static inline std::atomic<bool> is_torn_down{false};

  void create_context(int device) {
    if (device < 0 || device >= kDevices) throw std::runtime_error("invalid device ordinal");
    const std::lock_guard lock(mutex_);
    contexts_ |= 1 << device;
  }

  void launch(int device, int64_t id, const std::string& kernel, int64_t duration_us) {
    const std::lock_guard lock(mutex_);
    Stream& stream = stream_at(device, id);
    if (!stream.is_capturing) stream.tasks.push_back({kernel, duration_us, nullptr});
    changed_.notify_all();
  }

  void record(EventHandle*& handle, int device, int64_t id) {
    const std::lock_guard lock(mutex_);
    if (!has_events_) throw std::runtime_error("toy has no events");
    if (handle == nullptr) {
      handle = new EventHandle;
      max_events_ = std::max(max_events_, ++events_);
    }
    *handle = std::make_shared<Event>();
    Stream& stream = stream_at(device, id);
    (*handle)->device = device;
    if (stream.is_capturing) {
      fault("an event was recorded into a capture");
    } else if (stream.tasks.empty() && !stream.is_held) {
      stamp(stream, **handle);
    } else {
      stream.tasks.push_back({"", 0, *handle});
    }
  }

  void destroy(EventHandle* handle) {
    const std::lock_guard lock(mutex_);
    delete handle;
    --events_;
  }

  bool query(const EventHandle& event) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return !is_frozen_; });
    check_unsafe_call();
    return event->device_ns.has_value();
  }

  float elapsed_ms(const EventHandle& from, const EventHandle& to) {
    const std::lock_guard lock(mutex_);
    check_unsafe_call();
    if (!from->device_ns || !to->device_ns || from->device != to->device) {
      fault("events were compared that had not finished, or lay on two devices");
      throw std::runtime_error("not ready");
    }
    return static_cast<float>((*to->device_ns - *from->device_ns) / 1e6);
  }

  void synchronize(int device) {
    std::unique_lock lock(mutex_);
    if (captures_ > 0) fault("a device was synchronised during a capture");
    for (size_t index = 0; index < streams_.size(); ++index) {
      changed_.wait(lock, [&] { return streams_[index].device != device || streams_[index].tasks.empty(); });
    }
  }

  bool is_capturing(int device, int64_t id) {
    const std::lock_guard lock(mutex_);
    return stream_at(device, id).is_capturing;
  }

  // Starts or ends a graph capture in global mode.
  void set_capturing(int device, int64_t id, bool on) {
    change([&] {
      stream_at(device, id).is_capturing = on;
      captures_ += on ? 1 : -1;
    });
  }
  void hold(int device, int64_t id, bool on) {
    change([&] { stream_at(device, id).is_held = on; });
  }
  void freeze_driver(bool on) {
    change([&] { is_frozen_ = on; });
  }
  void remove_events() {
    change([&] { has_events_ = false; });
  }

  // As JSON. An entry of the log is a device, a stream, a kernel's name or "" for an event, and two host times.
  std::string truth() {
    const std::lock_guard lock(mutex_);
    return "{\"contexts\":" + std::to_string(contexts_) + ",\"events\":" + std::to_string(events_) +
           ",\"most_events\":" + std::to_string(max_events_) + ",\"fault\":\"" + fault_ + "\",\"log\":[" + log_ + "]}";
  }

 private:
  template <typename Change>
  void change(Change apply) {
    const std::lock_guard lock(mutex_);
    apply();
    changed_.notify_all();
  }

  void fault(const char* what) { fault_ = what; }

  void check_unsafe_call() {
    if (captures_ > 0 && !is_thread_relaxed) fault("a query invalidated a capture");
  }

  Stream& stream_at(int device, int64_t id) {
    if ((contexts_ & (1 << device)) == 0) fault("a device without a context was touched");
    for (Stream& stream : streams_) {
      if (stream.device == device && stream.id == id) return stream;
    }
    Stream& stream = streams_.emplace_back(Stream{device, id});
    std::thread([this, &stream] { work(stream); }).detach();
    return stream;
  }

  void note(const Stream& stream, const std::string& kernel, int64_t begin_ns, int64_t end_ns) {
    log_ += (log_.empty() ? "[" : ",[") + std::to_string(stream.device) + "," + std::to_string(stream.id) + ",\"" +
            kernel + "\"," + std::to_string(begin_ns) + "," + std::to_string(end_ns) + "]";
  }

  void stamp(const Stream& stream, Event& event) {
    const int64_t now_ns = host_ns();
    const auto device = static_cast<size_t>(stream.device);
    event.device_ns = kClockOffsetNs[device] + static_cast<double>(now_ns) * kClockRate[device];
    note(stream, "", now_ns, now_ns);
  }

  [[noreturn]] void work(Stream& stream) {
    for (std::unique_lock lock(mutex_);; stream.tasks.pop_front()) {
      if (stream.tasks.empty()) changed_.notify_all();
      changed_.wait(lock, [&] { return !stream.tasks.empty() && !stream.is_held; });
      const Task& task = stream.tasks.front();
      if (task.event) {
        stamp(stream, *task.event);
        continue;
      }
      const int64_t begin_ns = host_ns();
      lock.unlock();
      std::this_thread::sleep_for(std::chrono::microseconds(task.duration_us));
      lock.lock();
      note(stream, task.kernel, begin_ns, host_ns());
    }
  }

  const pid_t pid_ = getpid();
  std::mutex mutex_;  // Guards the members below, and all streams and events.
  std::condition_variable changed_;
  std::deque<Stream> streams_;
  int contexts_ = 0;  // A bit for each device.
  int captures_ = 0;
  int events_ = 0;
  int max_events_ = 0;
  bool is_frozen_ = false;
  bool has_events_ = true;
  std::string fault_;
  std::string log_;
};

}  // namespace toy
