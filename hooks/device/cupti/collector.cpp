#include "hooks/device/cupti/collector.hpp"

#include <atomic>
#include <utility>

#include "base/background_thread.hpp"
#include "base/failure.hpp"

namespace opscope::hooks::cupti {
namespace {

using std::chrono::milliseconds;
using std::chrono::steady_clock;

constexpr milliseconds kReadPeriod{50};
constexpr milliseconds kFlushPeriod{250};
constexpr milliseconds kStartLimit{20'000};  // At its start, CUPTI prepares all the code that the job has loaded.
constexpr milliseconds kFlushLimit{2'000};
constexpr milliseconds kWorkLimit{5'000};
constexpr milliseconds kWorkLimitAtExit{1'000};
constexpr milliseconds kStopLimit{10'000};

// Its release store publishes everything that one collector did to the next collector.
std::atomic<bool> has_collector{false};

void warn_of_queue_times() {
  static bool has_warned = false;  // There is one collector at a time.
  if (std::exchange(has_warned, true)) return;
  warn(
      "device_queue_times: some kernels have no queue times; start recording before the job initialises CUDA, and do "
      "not pause");
}

}  // namespace

bool Collector::is_any_running() { return has_collector.load(std::memory_order_acquire); }

std::shared_ptr<Collector> Collector::start(const Plan& plan) {
  auto self = std::make_shared<Collector>(plan);
  if (has_collector.exchange(true, std::memory_order_acquire))
    throw Failure("an earlier CUPTI call has not returned, so the GPU may be hung");
  try {
    start_background_thread("opscope-cupti", [self] { self->run(); }).detach();
  } catch (...) {
    has_collector.store(false, std::memory_order_release);
    throw;
  }
  std::unique_lock lock(self->mutex_);
  self->changed_.wait_for(lock, kStartLimit, [&] { return self->is_tracing_ || self->is_over_; });
  if (self->is_tracing_) return self;
  self->is_abandoned_ = true;
  self->ending_ = Ending::kNormal;
  throw Failure("{}", self->is_over_ ? self->failure_ : "CUPTI took too long to start");
}

void Collector::flush() {
  std::unique_lock lock(mutex_);
  const uint64_t mine = ++flushes_asked_;
  changed_.notify_all();
  changed_.wait_for(lock, kFlushLimit, [&] { return flushes_done_ >= mine || is_over_; });
}

uint64_t Collector::stop(Ending ending) {
  std::unique_lock lock(mutex_);
  ending_ = ending;
  changed_.notify_all();
  is_abandoned_ = !changed_.wait_for(lock, kStopLimit, [&] { return is_over_; });
  const std::string failure = is_abandoned_ ? "the GPU or CUPTI did not answer in time" : failure_;
  const uint64_t ids_used = ids_used_;
  lock.unlock();
  if (!failure.empty()) plan_.warnings->add_gap(failure);
  return ids_used;
}

template <typename Change>
void Collector::announce(Change change) {
  const std::lock_guard lock(mutex_);
  change();
  changed_.notify_all();
}

bool Collector::is_abandoned() {
  const std::lock_guard lock(mutex_);
  return is_abandoned_;
}

void Collector::run() noexcept {
  try {
    Attachment attachment(plan_);
    Decoder decoder(plan_, find_clock_source(plan_.library));
    Buffers::instance().open(plan_.library);
    attachment.enable(plan_.queue_times);
    announce([&] { is_tracing_ = true; });

    const Ending ending = collect_until_stopped(decoder);
    if (ending == Ending::kNormal) {
      end_normally(attachment, decoder);
    } else {
      attachment.skip_restore();
      if (ending == Ending::kExit && Buffers::instance().lent() > 0) {
        collect_lent(decoder, kWorkLimitAtExit);
        collect(decoder, Library::kForcedFlush);
      }
      decoder.read(Buffers::instance().take_returned(), true);
    }
    announce([&] { ids_used_ = decoder.ids_used(); });
    if (plan_.queue_times && decoder.lacks_queue_times()) warn_of_queue_times();
    // Before the job initialises CUDA, CUPTI cannot tell whether it will be able to trace the GPU.
    if (ending != Ending::kDisplaced && decoder.lacks_all_work()) {
      throw Failure(
          "CUPTI reported launches but none of their work on the GPU; unless they were captured into a graph, try "
          "device=events");
    }
  } catch (const std::exception& failure) {
    announce([&] { failure_ = failure.what(); });
  }
  Buffers::instance().close();
  has_collector.store(false, std::memory_order_release);
  announce([&] { is_over_ = true; });
}

Ending Collector::collect_until_stopped(Decoder& decoder) {
  Buffers& buffers = Buffers::instance();
  auto next_flush = steady_clock::now() + kFlushPeriod;
  size_t period_bytes = 0;
  for (;;) {
    // CUPTI is not called until the job uses CUDA, so that a fork before then cannot find CUPTI's locks held.
    const auto is_in_use = [&] { return buffers.lent() > 0; };
    const milliseconds period = is_in_use() ? kReadPeriod : kFlushPeriod;
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, period, [&] { return ending_ || flushes_asked_ > flushes_done_; });
    if (ending_) return *ending_;
    const uint64_t asked = flushes_asked_;
    const bool is_due = steady_clock::now() >= next_flush;
    const bool flushes = is_due || asked > flushes_done_;
    lock.unlock();

    period_bytes += collect(decoder, flushes && is_in_use() ? std::optional(0U) : std::nullopt);
    if (is_due) {
      buffers.set_size(std::exchange(period_bytes, 0));
      next_flush = steady_clock::now() + kFlushPeriod;
    }
    announce([&] { flushes_done_ = asked; });
  }
}

// Decodes the buffers that CUPTI has returned, after a flush if `flush_flags` is set. Returns the bytes read. A forced
// flush must be the last one, because it gives up on unfinished work.
size_t Collector::collect(Decoder& decoder, std::optional<uint32_t> flush_flags) {
  size_t dropped = 0;
  if (flush_flags) {
    plan_.library.flush(*flush_flags);
    plan_.library.take_dropped(nullptr, 0, &dropped);
  }
  const std::vector<Buffer> buffers = Buffers::instance().take_returned();
  if (is_abandoned()) return 0;
  if (dropped > 0) tracks::count_lost(dropped);
  decoder.read(buffers, flush_flags == Library::kForcedFlush);
  size_t bytes = 0;
  for (const Buffer& buffer : buffers) bytes += buffer.used;
  return bytes;
}

// Collects until CUPTI has returned every buffer lent so far. Returns false if the limit passes first. CUPTI keeps a
// buffer until all the work in it is done, so this waits for the GPU. Unlike a synchronisation, it has a time limit and
// cannot break a graph capture.
bool Collector::collect_lent(Decoder& decoder, milliseconds limit) {
  const auto deadline = steady_clock::now() + limit;
  const uint64_t lent = Buffers::instance().lent();
  for (;; std::this_thread::sleep_for(milliseconds(2))) {
    plan_.library.flush(0);
    const bool are_back = Buffers::instance().are_back(lent);
    collect(decoder, std::nullopt);
    if (are_back || steady_clock::now() >= deadline) return are_back;
  }
}

void Collector::end_normally(Attachment& attachment, Decoder& decoder) {
  const Driver& driver = plan_.library.driver;
  if (Buffers::instance().lent() > 0) collect(decoder, 0);  // Makes room for the record of the next call.
  int devices = 0;
  // This call's record shows that CUPTI still reports to us.
  const bool uses_cuda = driver.count_devices(&devices) == 0;
  const bool is_idle = collect_lent(decoder, kWorkLimit);
  attachment.disable();
  collect(decoder, 0);
  // A synchronisation would break a capture that we have not noticed, so it is done for only two reasons: the nodes of
  // a graph may get their records late, and CUPTI must be idle to be finalised.
  const bool may_disturb = is_idle && !decoder.may_be_capturing() && !is_abandoned();
  const bool finalizes = may_disturb && attachment.should_finalize();
  if (may_disturb && (decoder.has_seen_graph_launch() || (finalizes && decoder.has_seen_work()))) {
    synchronize_devices(driver);
  } else if (is_idle) {
    collect_lent(decoder, kWorkLimit / 2);  // For the work that other threads launched meanwhile.
  }
  if (is_abandoned()) return attachment.skip_restore();
  collect(decoder, Library::kForcedFlush);
  if (uses_cuda && is_idle && !decoder.has_seen_own_call()) {
    throw Failure(
        "another profiler took CUPTI over, or CUPTI stopped reporting; if no other profiler ran, try device=events");
  }
  if (finalizes) attachment.finalize();
}

}  // namespace opscope::hooks::cupti
