#include "analysis/samples/sample_marker.hpp"

#include <algorithm>
#include <numeric>

#include "trace/names/scope_names.hpp"

namespace opscope::analysis {
namespace {

// A sample's time is off by some microseconds, so the last one of a long wait may seem to lie in the next operator.
int64_t seen_at_ns(const trace::Sample& sample) {
  return sample.count > 1 ? std::midpoint(sample.begin_ns, sample.end_ns) : sample.end_ns;
}

}  // namespace

SpanRole role_of(const trace::Name& name) {
  if (is_device_call(name.category)) return SpanRole::kOperator;
  const Activity activity = activity_of(name);
  if (activity == Activity::kCommunication || trace::names_compiled_model(name.text)) return SpanRole::kOperator;
  if (name.category != trace::Category::kOperator || activity == Activity::kNothing) return SpanRole::kOther;
  return name.text.starts_with("aten::") ? SpanRole::kOperator : SpanRole::kWrapper;
}

SampleMarker::SampleMarker(const trace::Samples& samples, std::vector<MarkedThread>& threads)
    : samples_(samples), threads_(threads) {
  for (const trace::SampledThread& thread : samples.threads) {
    thread_indices_[thread.tid] = threads_.size();
    threads_.push_back({std::vector<SampleMark>(thread.samples.size()), 0});
  }
}

void SampleMarker::add_track(const trace::Track& track) {
  if (track.index >= cursors_.size()) cursors_.resize(size_t{track.index} + 1);
  const auto thread = thread_indices_.find(track.tid);
  if (track.kind != trace::Track::Kind::kThread || track.lane != 0 || thread == thread_indices_.end()) return;
  cursors_[track.index].thread = thread->second;
  cursors_[track.index].next_ns = std::numeric_limits<int64_t>::min();
}

void SampleMarker::advance(Cursor& cursor, int64_t ns, Activity activity) {
  if (cursor.thread == kNoThread) return;
  const std::vector<trace::Sample>& samples = samples_.threads[cursor.thread].samples;
  const SpanRole inside =
      cursor.operators > 0 ? SpanRole::kOperator : (cursor.wrappers > 0 ? SpanRole::kWrapper : SpanRole::kOther);
  // A mark is left alone outside all spans, because an earlier thread with the same id may have set it.
  for (; cursor.next < samples.size() && seen_at_ns(samples[cursor.next]) <= ns; ++cursor.next) {
    if (inside != SpanRole::kOther || activity != Activity::kNothing) {
      threads_[cursor.thread].marks[cursor.next] = {activity, inside, false};
    }
  }
  cursor.next_ns = cursor.next < samples.size() ? seen_at_ns(samples[cursor.next]) : trace::Window::kNoEnd;
}

void SampleMarker::end_pause(Cursor& cursor, int64_t ns) {
  for (; cursor.first_in_pause < cursor.next; ++cursor.first_in_pause) {
    threads_[cursor.thread].marks[cursor.first_in_pause].is_in_short_pause = ns - cursor.changed_ns < kLongPauseNs;
  }
}

void SampleMarker::finish() {
  for (const Cursor& cursor : cursors_) {
    if (cursor.thread != kNoThread) threads_[cursor.thread].operators_ns += cursor.operators_ns;
  }
}

}  // namespace opscope::analysis
