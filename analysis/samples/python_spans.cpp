#include "analysis/samples/python_spans.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <deque>

#include "analysis/samples/blame.hpp"
#include "analysis/samples/function_table.hpp"
#include "analysis/wording.hpp"

namespace opscope::analysis {
namespace {

bool is_worth_drawing(const trace::Samples& samples, const trace::SampledThread& thread) {
  return std::ranges::any_of(thread.samples, [&](const trace::Sample& sample) {
    return sample.stack != 0 && (thread.tid == samples.pid || !is_blocked(sample.state));
  });
}

class PythonSpanSender {
 public:
  PythonSpanSender(const trace::Samples& samples, trace::Sink& sink)
      : samples_(samples), sink_(sink), names_(samples.functions.size() + trace::kThreadStates) {}

  void send(const trace::SampledThread& thread, uint32_t index) {
    track_ = {.index = index,
              .name = fmt::format("Python samples (estimated): {} {}", thread.name, thread.tid),
              .kind = trace::Track::Kind::kOther};
    sink_.track(track_);
    int64_t last_ns = 0;
    for (const trace::Sample& sample : thread.samples) {
      if (sample.begin_ns != last_ns) end_spans(0, last_ns);
      const std::vector<size_t> path = path_of(sample);
      size_t same = 0;
      while (same < std::min(path.size(), open_.size()) && open_[same].first == path[same]) ++same;
      end_spans(same, sample.begin_ns);
      for (; same < path.size(); ++same) {
        open_.emplace_back(path[same], sample.begin_ns);
        sink_.begin(track_, name_at(path[same]), sample.begin_ns, trace::kNoDetails);
      }
      last_ns = sample.end_ns;
    }
    end_spans(0, last_ns);
  }

 private:
  // Returns indices into names_: the functions from the outermost inwards, and then the state if the thread waited.
  std::vector<size_t> path_of(const trace::Sample& sample) const {
    std::vector<size_t> path;
    const auto state =
        2 * sample.core_wait_ns > sample.length_ns() ? trace::ThreadState::kWaitingForCore : sample.state;
    if (state > trace::ThreadState::kRunning && sample.stack != 0) {
      path.push_back(samples_.functions.size() + static_cast<size_t>(state));
    }
    for (StackId frame = sample.stack; frame != 0; frame = samples_.frames[frame].caller) {
      path.push_back(samples_.frames[frame].function);
    }
    std::ranges::reverse(path);
    return path;
  }

  const trace::Name& name_at(size_t index) {
    trace::Name& name = names_[index];
    if (!name.text.empty()) return name;
    const size_t functions = samples_.functions.size();
    name.category = trace::Category::kOther;
    name.other_category = trace::kSampleCategory;
    name.text = index < functions
                    ? describe(definition_of(samples_.functions[index]))
                    : fmt::format("[{}]", trace::describe(static_cast<trace::ThreadState>(index - functions)));
    return name;
  }

  void end_spans(size_t kept, int64_t ns) {
    for (; open_.size() > kept; open_.pop_back()) {
      sink_.end(track_, {names_[open_.back().first], open_.back().second, ns, false});
    }
  }

  const trace::Samples& samples_;
  trace::Sink& sink_;
  std::vector<trace::Name> names_;
  trace::Track track_;
  std::vector<std::pair<size_t, int64_t>> open_;  // Each span's name and begin.
};

}  // namespace

void send_python_spans(const trace::Samples& samples, uint32_t first_track, trace::Sink& sink) {
  if (!samples.are_estimates) return;
  PythonSpanSender sender(samples, sink);
  for (const trace::SampledThread& thread : samples.threads) {
    if (is_worth_drawing(samples, thread)) sender.send(thread, first_track++);
  }
}

std::vector<trace::FileInfo> read_with_python_spans(trace::Trace& trace, trace::Sink& sink, trace::Sink& samples_sink,
                                                    const trace::Progress& progress) {
  const size_t processes = trace.processes().size();
  std::vector<trace::FileInfo> file_infos;
  for (size_t process = 0; process < processes; ++process) {
    trace::FileInfo& file_info =
        file_infos.emplace_back(trace.read_one(process, sink, trace::part_of(progress, process, processes)));
    if (!trace.has_sampler(process)) continue;
    const trace::Samples samples = trace.read_samples(process);
    send_python_spans(samples, file_info.tracks, samples_sink);
    warn_of_missing_samples(samples, file_info);
  }
  return file_infos;
}

std::vector<uint64_t> busy_times_by_stack(const trace::Samples& samples) {
  const Blamer blamer(samples);
  std::vector<uint64_t> times_ns(samples.frames.size());
  for (const trace::SampledThread& thread : samples.threads) {
    if (!is_worth_drawing(samples, thread)) continue;
    for (const trace::Sample& sample : thread.samples) {
      if (!blamer.is_idle(sample)) times_ns[sample.stack] += static_cast<uint64_t>(sample.length_ns());
    }
  }
  return times_ns;
}

}  // namespace opscope::analysis
