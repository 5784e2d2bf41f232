// opscope's subscription to CUPTI. CUPTI has one set of settings for the whole process, so an Attachment remembers the
// ones that it changes, and restores them for the next client.
#pragma once

#include <optional>
#include <vector>

#include "hooks/device/cupti/plan.hpp"

namespace opscope::hooks::cupti {

// Whether TEARDOWN_CUPTI is 1, which is also how Kineto is asked to finalise CUPTI.
bool is_teardown_asked();

class Attachment {
 public:
  // Subscribes to CUPTI, and throws if CUPTI refuses. There is one exception: torch.profiler can stay subscribed for
  // good once it has run, and tracing needs no subscription, so a refusal is ignored while torch.profiler is idle.
  explicit Attachment(const Plan& plan);
  Attachment(const Attachment&) = delete;
  Attachment& operator=(const Attachment&) = delete;
  // Restores the settings that other clients rely on.
  ~Attachment();

  // Throws if this process is not allowed to trace. Otherwise it leaves every kind of record disabled.
  void check_permission() const;
  // Starts tracing into Buffers. Throws on failure.
  void enable(bool queue_times);
  void disable();

  // True only if the user asked for it with TEARDOWN_CUPTI, because finalising has crashed jobs.
  bool should_finalize() const;
  // Detaches CUPTI from the driver. Until that is done, the job's CUDA calls stay slower. All records must have been
  // read first.
  void finalize();
  // Keeps the destructor from restoring the settings. Call it when they belong to another client, or CUDA is shutting
  // down.
  void skip_restore();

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
