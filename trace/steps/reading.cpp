#include "trace/steps/reading.hpp"

#include <algorithm>

#include "trace/steps/step_finder.hpp"

namespace opscope::trace {
namespace {

constexpr int64_t kMinMarginNs = 50'000'000;

// Counts the launches in a window whose work has not been seen whole.
class PendingWork final : public Consumer {
 public:
  explicit PendingWork(const Window& window) : window_(window) {}

  void launch(const Track& /*track*/, const Launch& launch) override { count += window_.holds(launch.ns) ? 1 : 0; }
  void end(const Track& /*track*/, const Span& span) override {
    count -= span.details.launch != nullptr && !span.cut && window_.holds(span.details.launch->ns) ? 1 : 0;
  }

  int64_t count = 0;

 private:
  Window window_;
};

}  // namespace

Steps read_steps(const StepQuery& query, int64_t end_ns, const ReadWindow& read) {
  const auto [from_ns, to_ns] = query.window;
  for (int64_t margin_ns = kMinMarginNs;; margin_ns = std::min(margin_ns, Window::kNoEnd / 16) * 16) {
    const bool is_rest = to_ns >= end_ns || end_ns - to_ns <= margin_ns;
    PendingWork pending(query.window);
    StepFinder finder(pending, query);
    read(finder, {from_ns, is_rest ? Window::kNoEnd : to_ns + margin_ns});
    if (is_rest || pending.count <= 0) return finder.finish();
  }
}

}  // namespace opscope::trace
