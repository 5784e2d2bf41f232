#include "trace/model/samples.hpp"

#include <algorithm>
#include <array>

namespace opscope::trace {
namespace {

// Bounds the work for each stack of a damaged file, or of an imported one with deep recursion.
constexpr uint16_t kMaxSampledDepth = 512;

constexpr std::array<std::pair<std::string_view, std::string_view>, kThreadStates> kStateWords{{
    {"unknown", ""},
    {"running", "running"},
    {"waiting_for_gil", "waiting for the GIL"},
    {"waiting_for_core", "waiting for a core"},
    {"blocked", "blocked"},
    {"sleeping", "sleeping"},
    {"waiting_for_lock", "waiting for a lock or another thread"},
    {"waiting_for_io", "waiting for a socket, pipe or file"},
    {"waiting_for_child", "waiting for a child process"},
    {"waiting_for_disk", "waiting for the disk"},
}};

bool is_comprehension(std::string_view name) {
  return name == "<genexpr>" || name == "<listcomp>" || name == "<dictcomp>" || name == "<setcomp>";
}

}  // namespace

std::string_view name_of(ThreadState state) { return kStateWords[static_cast<size_t>(state)].first; }
std::string_view describe(ThreadState state) { return kStateWords[static_cast<size_t>(state)].second; }

const Sample* SampledThread::at(int64_t ns) const {
  const auto found = std::ranges::lower_bound(samples, ns, {}, &Sample::end_ns);
  return found != samples.end() && found->begin_ns < ns ? &*found : nullptr;
}

const SampledThread* Samples::thread_with(uint32_t tid) const {
  const auto found = std::ranges::find(threads, tid, &SampledThread::tid);
  return found != threads.end() ? &*found : nullptr;
}

uint32_t SamplesBuilder::function(Function function) {
  const auto [entry, is_new] = function_ids_.try_emplace(function, static_cast<uint32_t>(samples.functions.size()));
  if (is_new) samples.functions.push_back(std::move(function));
  return entry->second;
}

StackId SamplesBuilder::frame(StackId caller, uint32_t function, uint32_t line) {
  const Function& callee = samples.functions[function];
  if (depths_[caller] == kMaxSampledDepth ||
      (caller != 0 && is_comprehension(callee.name) && callee.file == samples.function_of(caller).file)) {
    return caller;
  }
  const auto [entry, is_new] =
      frame_ids_.try_emplace({caller, function, line}, static_cast<StackId>(samples.frames.size()));
  if (is_new) {
    samples.frames.push_back({caller, function, line});
    depths_.push_back(static_cast<uint16_t>(depths_[caller] + 1));
  }
  return entry->second;
}

size_t SamplesBuilder::thread(uint32_t tid, std::string_view name) {
  const auto [entry, is_new] = thread_indices_.try_emplace(tid, samples.threads.size());
  if (is_new) samples.threads.push_back({tid, "", {}});
  samples.threads[entry->second].name = name;
  return entry->second;
}

void SamplesBuilder::add(size_t thread, Sample sample) {
  std::vector<Sample>& list = samples.threads[thread].samples;
  const int64_t whole_ns = sample.length_ns();
  sample.begin_ns = std::max({sample.begin_ns, window_.from_ns, list.empty() ? 0 : list.back().end_ns});
  sample.end_ns = std::min(sample.end_ns, window_.to_ns);
  if (sample.end_ns <= sample.begin_ns) return;
  if (sample.length_ns() < whole_ns && sample.count > 1) {
    const double share = static_cast<double>(sample.length_ns()) / static_cast<double>(whole_ns);
    sample.count = static_cast<uint32_t>(sample.count * share) + 1;
  }
  sample.core_wait_ns = std::min(sample.core_wait_ns, sample.length_ns());
  Sample* last = list.empty() ? nullptr : &list.back();
  if (last == nullptr || !is_blocked(sample.state) || last->state != sample.state || last->stack != sample.stack ||
      last->end_ns != sample.begin_ns) {
    return list.push_back(sample);
  }
  last->end_ns = sample.end_ns;
  last->count += sample.count;
}

}  // namespace opscope::trace
