#include "trace/filters/retime.hpp"

namespace opscope::trace {

Window Stretch::undo(const Window& window) const {
  const Stretch back{from_ns, -drift / (1 + drift)};
  return {back(window.from_ns) - 2, window.to_ns > Window::kNoEnd / 2 ? Window::kNoEnd : back(window.to_ns) + 2};
}

void Retime::begin(const Track& track, const Name& name, int64_t begin_ns, const Details& details) {
  if (details.launch == nullptr) return next_.begin(track, name, stretch_(begin_ns), details);
  Launched& copy = launched_[track.index].emplace_back(Launched{details, moved(*details.launch)});
  copy.details.launch = &copy.launch;
  next_.begin(track, name, stretch_(begin_ns), copy.details);
}

void Retime::end(const Track& track, const Span& span) {
  auto* open = span.details.launch != nullptr ? &launched_[track.index] : nullptr;
  const bool is_copied = open != nullptr && !open->empty();
  if (is_copied) open->back().details.outputs = span.details.outputs;
  next_.end(track, {span.name, stretch_(span.begin_ns), stretch_(span.end_ns), span.cut,
                    is_copied ? open->back().details : span.details});
  if (is_copied) open->pop_back();
}

}  // namespace opscope::trace
