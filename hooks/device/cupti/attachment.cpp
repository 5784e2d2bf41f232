#include "hooks/device/cupti/attachment.hpp"

#include <utility>

#include "base/environment.hpp"
#include "base/failure.hpp"
#include "hooks/device/cupti/buffers.hpp"

namespace opscope::hooks::cupti {
namespace {

constexpr uint32_t kKernelThreadIds = 1;  // The default is the low half of pthread_self().
constexpr uint32_t kLeavingCall = 1;
// The limit on CUPTI's buffers on the GPU. Each takes 3.2 MB, and holds the times of 100,000 kernels until they are
// read. CUPTI's own limit is 250, and it has been seen to reach that in a long run of graphs.
constexpr size_t kMaxPoolBuffers = 20;

thread_local Attachment* being_finalized = nullptr;

}  // namespace

bool is_teardown_asked() { return environment_variable("TEARDOWN_CUPTI") == "1"; }

Attachment::Attachment(const Plan& plan) : library_(plan.library), calls_(plan.calls) {
  void* subscriber = nullptr;
  const Status status = library_.subscribe(&subscriber, on_driver_call, nullptr);
  if (status == Library::kHasAnotherClient && plan.beside_idle_profiler) {
    // Kineto finalises CUPTI during some later CUDA call of the job, and stays subscribed until then.
    if (is_teardown_asked())
      throw Failure("torch.profiler has not finalised CUPTI yet; unset TEARDOWN_CUPTI to use both profilers");
    return;
  }
  library_.check(status);
  subscriber_ = subscriber;
}

Attachment::~Attachment() {
  restore();
  if (subscriber_ != nullptr) library_.unsubscribe(subscriber_);
}

void Attachment::set_buffer_callbacks() const {
  library_.check(library_.set_buffer_callbacks(Buffers::request, Buffers::complete));
}

void Attachment::check_permission() const {
  set_buffer_callbacks();
  // Unlike kernels, memsets are traced without changing the job's code.
  library_.check(library_.enable(Kind::kMemset));
  library_.disable(Kind::kMemset);
  library_.flush(Library::kForcedFlush);
}

void Attachment::enable(bool queue_times) {
  uint32_t thread_id_type = 0;
  library_.check(library_.get_thread_id_type(&thread_id_type));
  library_.check(library_.set_thread_id_type(kKernelThreadIds));
  earlier_thread_id_type_ = thread_id_type;
  limit_pool();
  set_buffer_callbacks();
  has_queue_times_ = queue_times && library_.enable_queue_times(1) == 0;

  for (const Kind kind : {Kind::kKernel, Kind::kCopy, Kind::kMemset}) enable_kind(kind);
  enable_calls();
  // The remaining kinds are optional: the timeline is correct without them.
  for (const Kind kind : {Kind::kPeerCopy, Kind::kOverhead}) try_kind(kind);
  enable_waits();
}

void Attachment::limit_pool() {
  size_t limit = 0;
  size_t size = sizeof limit;
  if (library_.get_attribute(Library::kPoolLimit, &size, &limit) != 0 || limit <= kMaxPoolBuffers) return;
  if (set_pool_limit(kMaxPoolBuffers)) earlier_pool_limit_ = limit;
}

bool Attachment::set_pool_limit(size_t limit) const {
  size_t size = sizeof limit;
  return library_.set_attribute(Library::kPoolLimit, &size, &limit) == 0;
}

void Attachment::enable_kind(Kind kind) {
  library_.check(library_.enable(kind));
  kinds_.push_back(kind);
}

void Attachment::try_kind(Kind kind) {
  if (library_.enable(kind) == 0) kinds_.push_back(kind);
}

// Enables both kinds of call, and then disables each call that is not recorded. The order matters: the setting of a
// single call has no effect once its kind has been disabled, as Kineto does at each stop. Enabling a kind resets those
// settings, so the next client is not affected. If CUPTI refuses to disable a call, the only cost is extra records.
void Attachment::enable_calls() {
  for (const Kind kind : {Kind::kRuntimeCall, Kind::kDriverCall}) enable_kind(kind);
  for (const auto& [domain, id] : calls_.others) {
    const auto set = domain == Domain::kRuntime ? library_.enable_runtime_call : library_.enable_driver_call;
    if (set != nullptr) set(id, 0);
  }
}

void Attachment::enable_waits() {
  omits_queries_ = library_.enable_unfinished_queries != nullptr && library_.enable_unfinished_queries(0) == 0;
  try_kind(Kind::kSync);
  // Timing the job's events would add work to its streams, so it is turned off. That needs no restoring: off is CUPTI's
  // default, and Kineto sets what it needs.
  if (!library_.can_time_events() || (library_.enable_event_times != nullptr && library_.enable_event_times(0) == 0)) {
    try_kind(Kind::kEvent);
  }
  if (library_.enable_with_past != nullptr && library_.enable_with_past(Kind::kContext) == 0) {
    kinds_.push_back(Kind::kContext);
  }
}

void Attachment::disable() {
  for (const Kind kind : std::exchange(kinds_, {})) library_.disable(kind);
}

void Attachment::restore() {
  disable();
  if (std::exchange(has_queue_times_, false)) library_.enable_queue_times(0);
  if (std::exchange(omits_queries_, false)) library_.enable_unfinished_queries(1);
  if (const auto limit = std::exchange(earlier_pool_limit_, std::nullopt)) set_pool_limit(*limit);
  if (const auto type = std::exchange(earlier_thread_id_type_, std::nullopt)) library_.set_thread_id_type(*type);
}

void Attachment::skip_restore() {
  kinds_.clear();
  earlier_thread_id_type_.reset();
  earlier_pool_limit_.reset();
  omits_queries_ = has_queue_times_ = false;
}

bool Attachment::should_finalize() const {
  return subscriber_ != nullptr && library_.survives_finalize() && is_teardown_asked();
}

// NVIDIA advises finalising in the callback for the return of a driver call. We make such a call here, instead of
// waiting for the job to make one, so that finalising is over before another profiler can start.
void Attachment::finalize() {
  restore();
  for (const auto& [key, type] : calls_.recorded) {
    if (type.name == kOwnCall) library_.enable_callback(1, subscriber_, key.first, key.second);
  }
  being_finalized = this;
  int devices = 0;
  library_.driver.count_devices(&devices);
  // Before the job has initialised CUDA there is no callback, and nothing to disturb.
  if (being_finalized != nullptr) on_driver_call(nullptr, Domain::kDriver, 0, &kLeavingCall);
}

void Attachment::on_driver_call(void* /*user*/, Domain domain, uint32_t /*id*/, const void* call) {
  if (being_finalized == nullptr || domain != Domain::kDriver || read_record<uint32_t>(call) != kLeavingCall) return;
  Attachment& self = *std::exchange(being_finalized, nullptr);
  self.library_.unsubscribe(std::exchange(self.subscriber_, nullptr));
  self.library_.finalize();
}

}  // namespace opscope::hooks::cupti
