// What the viewer knows of its inputs. A thread of its own makes the index, then the report, then the critical path,
// and publishes each as it is ready. While a page is open, it starts again whenever the inputs have changed.
// Any thread may call it. The thread never ends, so the object must last as long as the process.
#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>
#include <string>

#include "analysis/graph/critical_path.hpp"
#include "analysis/view/timeline_index.hpp"
#include "cli/view/view_cache.hpp"

namespace opscope::cli {

class ViewedTrace {
 public:
  struct Known {
    std::shared_ptr<const analysis::TimelineIndex> index;
    std::shared_ptr<const std::string> report;
    std::shared_ptr<const analysis::PathRuns> path = std::make_shared<analysis::PathRuns>();
    // Each counts up when that part changes. A new critical path counts as a new index.
    uint64_t index_version = 0;
    uint64_t report_version = 0;
    bool is_growing = false;
    std::string work;  // What the thread is doing, or "".
    std::string error;
  };

  // Throws if the inputs cannot be opened.
  explicit ViewedTrace(Inputs inputs);

  void start();
  Known known() const;
  // The share of Known::work that is done. Asking also says that a page is open.
  double progress();
  std::string describe(const analysis::TimelineIndex& index, const analysis::PlacedBlock& span);
  const Inputs& inputs() const { return inputs_; }

 private:
  using Clock = std::chrono::steady_clock;

  [[noreturn]] void run();
  void refresh();
  trace::Trace& opened();
  void load_index(const ViewCache& cache);
  void load_report(const ViewCache& cache);
  void load_path(const ViewCache& cache);
  // Returns the bytes that the cache has, or else makes and keeps them.
  std::string kept_or_made(const ViewCache& cache, const std::string& kind, const std::function<std::string()>& make);
  trace::Progress begin_work(const std::string& work);
  void publish(const std::function<void(Known&)>& change);

  const Inputs inputs_;
  // Only the object's own thread uses these, after start().
  std::string fingerprint_;
  std::optional<trace::Trace> trace_;
  bool can_keep_ = true;
  Clock::time_point next_report_{};

  // Both are only shown or compared, so relaxed order is enough.
  std::atomic<double> progress_{0};
  std::atomic<bool> is_watched_{false};
  mutable std::mutex mutex_;
  Known known_;

  std::mutex describing_;
  std::optional<trace::Trace> described_;
  uint64_t described_version_ = 0;
};

}  // namespace opscope::cli
