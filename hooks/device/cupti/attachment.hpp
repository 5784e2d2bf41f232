// opscope's hold on CUPTI, which has one set of switches for the whole process. Use it from one thread.
#pragma once

#include <optional>
#include <vector>

#include "hooks/device/cupti/plan.hpp"

namespace opscope::hooks::cupti {

// Whether TEARDOWN_CUPTI is 1, which is also how Kineto is asked to finalise CUPTI.
bool is_teardown_asked();

class Attachment {
 public:
  // Throws if CUPTI will not serve. torch.profiler can stay subscribed for good once it has run, and tracing needs no
  // subscription, so beside an idle one a refused subscription is no obstacle.
  explicit Attachment(const Plan& plan);
  Attachment(const Attachment&) = delete;
  Attachment& operator=(const Attachment&) = delete;
  // Puts back the switches that other clients rely on.
  ~Attachment();

  // Throws if tracing is not allowed, and otherwise leaves every kind of record off.
  void check_permission() const;
  // Records go to Buffers from here on. Throws if they cannot.
  void enable(bool queue_times);
  void disable();

  // Only on request, since finalising has crashed jobs.
  bool should_finalize() const;
  // Takes CUPTI out of the driver, without which the job's calls stay slower. All records must have been read.
  void finalize();
  // For when the switches are no longer ours to touch.
  void forget_switches();

 private:
  void set_buffer_callbacks() const;
  void limit_pool();
  bool set_pool_limit(size_t limit) const;
  void enable_kind(Kind kind);
  void try_kind(Kind kind);
  void enable_calls();
  void enable_waits();
  void restore();
  static Library::Callback on_driver_call;

  const Library& library_;
  const Calls& calls_;
  void* subscriber_ = nullptr;
  std::vector<Kind> kinds_;
  std::optional<uint32_t> earlier_thread_id_type_;
  std::optional<size_t> earlier_pool_limit_;
  bool omits_queries_ = false;
  bool has_queue_times_ = false;
};

}  // namespace opscope::hooks::cupti
