// One stretch of tracing, from an enable to a disable. Any thread may call it.
//
// A thread of its own makes every call to CUPTI and the driver, since any of them can hang with the GPU. The job's
// threads wait for it within limits, and it keeps the Collector alive.
#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>

#include "hooks/device/cupti/attachment.hpp"
#include "hooks/device/cupti/decoder.hpp"

namespace opscope::hooks::cupti {

enum class Ending {
  kWhole,      // Waits for the GPU, and switches CUPTI off.
  kExit,       // CUDA may be shutting down, so it only collects.
  kDisplaced,  // Another profiler is using CUPTI by now.
};

class Collector {
 public:
  // Returns once CUPTI is tracing. Throws if it will not, or if the Collector before this one still hangs.
  static std::shared_ptr<Collector> start(const Plan& plan);
  static bool is_any_running();

  explicit Collector(Plan plan) : plan_(std::move(plan)) {}

  // Writes what the GPU has finished.
  void flush();
  // Returns the next plan's `ids_used`.
  uint64_t stop(Ending ending);

 private:
  void run() noexcept;
  Ending collect_until_stopped(Decoder& decoder);
  size_t collect(Decoder& decoder, std::optional<uint32_t> flush_flags);
  bool collect_lent(Decoder& decoder, std::chrono::milliseconds limit);
  void end_whole(Attachment& attachment, Decoder& decoder);
  bool is_forsaken();
  template <typename Change>
  void announce(Change change);

  const Plan plan_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool is_tracing_ = false;
  bool is_over_ = false;
  bool is_forsaken_ = false;  // Nobody waits any more, so the recording and CUPTI may be someone else's.
  std::string failure_;
  std::optional<Ending> ending_;
  uint64_t ids_used_ = plan_.ids_used + UINT32_MAX;  // Until its thread knows better.
  uint64_t flushes_asked_ = 0;
  uint64_t flushes_done_ = 0;
};

}  // namespace opscope::hooks::cupti
