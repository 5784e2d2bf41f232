// Runs one period of CUPTI tracing, from an enable to a disable. Any thread may call a Collector.
//
// A background thread makes every call to CUPTI and the driver, because any such call can hang if the GPU does. The
// job's threads wait for that thread only up to a time limit. The thread holds its own reference to the Collector.
#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>

#include "hooks/device/cupti/attachment.hpp"
#include "hooks/device/cupti/decoder.hpp"

namespace opscope::hooks::cupti {

enum class Ending {
  kNormal,     // Wait for the GPU, and turn CUPTI off.
  kExit,       // CUDA may be shutting down, so only collect the records.
  kDisplaced,  // Another profiler has taken CUPTI over.
};

class Collector {
 public:
  // Returns once CUPTI is tracing. Throws if CUPTI refuses, or if the previous Collector's thread still hangs.
  static std::shared_ptr<Collector> start(const Plan& plan);
  static bool is_any_running();

  explicit Collector(Plan plan) : plan_(std::move(plan)) {}

  // Writes the spans of the work that the GPU has finished.
  void flush();
  // Stops tracing, and returns the `ids_used` for the next Plan.
  uint64_t stop(Ending ending);

 private:
  void run() noexcept;
  Ending collect_until_stopped(Decoder& decoder);
  size_t collect(Decoder& decoder, std::optional<uint32_t> flush_flags);
  bool collect_lent(Decoder& decoder, std::chrono::milliseconds limit);
  void end_normally(Attachment& attachment, Decoder& decoder);
  bool is_abandoned();
  template <typename Change>
  void announce(Change change);

  const Plan plan_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool is_tracing_ = false;
  bool is_over_ = false;
  bool is_abandoned_ = false;  // The job gave up waiting, so the recording and CUPTI may have new owners.
  std::string failure_;
  std::optional<Ending> ending_;
  uint64_t ids_used_ = plan_.ids_used + UINT32_MAX;  // An upper bound, until the thread stores the real value.
  uint64_t flushes_asked_ = 0;
  uint64_t flushes_done_ = 0;
};

}  // namespace opscope::hooks::cupti
