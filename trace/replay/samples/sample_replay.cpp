#include "trace/replay/samples/sample_replay.hpp"

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "recording/format/journal.hpp"
#include "recording/format/value_records.hpp"

namespace opscope::trace {
namespace sample_replay {
namespace {

using recording::ChunkPlace;
using recording::SampleChange;

constexpr size_t kMaxWholeChunks = 256;
constexpr size_t kChunksForLastSamples = 4;
constexpr uint64_t kMaxCount = uint64_t{1} << 31;

std::string_view metadata_of(const recording::Contents& contents, const std::string& key) {
  const auto found = contents.metadata.find(key);
  return found != contents.metadata.end() ? std::string_view(found->second) : std::string_view();
}

class Decoder {
 public:
  Decoder(recording::Reader& reader, Timebase& timebase, const Window& window)
      : builder(window), reader_(reader), timebase_(timebase), window_(window) {
    builder.samples.pid = reader.contents().header.pid;
    builder.samples.role = metadata_of(reader.contents(), "role");
  }

  void decode(std::span<const ChunkPlace> places) {
    stride_ = places.size() / kMaxWholeChunks + 1;
    for (const ChunkPlace& place : places) {
      const recording::Chunk* chunk = reader_.read_chunk(place);
      if (chunk == nullptr) continue;
      end_threads();
      if (place.sequence != next_sequence_ || (place.flags & recording::kAfterGap) != 0) lose_until(place.first);
      next_sequence_ = place.sequence + 1;
      frames_.assign(1, 0);
      for_each_record(*chunk, [this](const recording::Record& record) { read(record); });
    }
  }

  // Threads that stay blocked cause no records, so unless the sampler said that it stopped, they are still there.
  void finish(int64_t end_ns, bool is_last_chunk_read) {
    const auto rate = parse_number<uint32_t>(metadata_of(reader_.contents(), "stack_rate")).value_or(0);
    if (is_last_chunk_read && last_ns_ && end_ns > *last_ns_) {
      unsent_count_ += static_cast<uint64_t>(std::min(static_cast<double>(end_ns - *last_ns_) / 1e9 * rate, 1e9));
      send(end_ns);
    }
    end_threads();
  }

  SamplesBuilder builder;

 private:
  struct Thread {
    size_t index;
    ThreadState state = ThreadState::kUnknown;
    StackId stack = 0;
    int64_t core_wait_ns = 0;
    // A blocked thread's sample is added only when it changes. These say where that sample began.
    int64_t since_ns = 0;
    uint64_t since_count = 0;
    bool has_ended = false;
  };

  void lose_until(recording::Ticks ticks) {
    if (!last_ns_) return;
    const Window lost = window_.intersect({*last_ns_, timebase_.to_ns(ticks)});
    builder.samples.lost_ns += std::max<int64_t>(0, lost.to_ns - lost.from_ns);
    last_ns_.reset();
  }

  void add_sample(Thread& thread) {
    if (last_ns_ && !thread.has_ended) {
      const bool waits_for_gil = thread.state == ThreadState::kWaitingForGil;
      builder.add(thread.index, {thread.since_ns, *last_ns_, thread.core_wait_ns, thread.stack,
                                 static_cast<uint32_t>(std::min(count_ - thread.since_count, kMaxCount)),
                                 waits_for_gil ? gil_holder_ : 0, thread.state});
    }
    thread.core_wait_ns = 0;
    thread.since_ns = last_ns_.value_or(0);
    thread.since_count = count_;
  }

  void end_threads() {
    for (Thread& thread : threads_) add_sample(thread);
    threads_.clear();
    busy_.clear();
    gil_holder_ = 0;
  }

  void send(int64_t ns) {
    const bool starts = !last_ns_;
    if (starts) {
      for (Thread& thread : threads_) std::tie(thread.since_ns, thread.since_count) = std::pair(ns, count_);
      unsent_count_ = 0;
    }
    if (window_.holds(ns)) builder.samples.taken += unsent_count_;
    count_ += std::exchange(unsent_count_, 0);
    last_ns_ = std::max(ns, last_ns_.value_or(ns));
    for (const size_t number : busy_) add_sample(threads_[number]);
  }

  void read(const recording::Record& record) {
    if (record.kind == recording::RecordKind::kSamplesPaused) {
      for (Thread& thread : threads_) add_sample(thread);
      return last_ns_.reset();
    }
    if (record.kind != recording::RecordKind::kSamples) return;
    const int64_t ns = timebase_.to_ns(record.ticks);
    std::optional<uint64_t> count;
    recording::NumberReader in(record.bytes());
    while (in.left() > 0) read_change(in, record.bytes(), window_.holds(ns), count);
    unsent_count_ += count.value_or(1);
    if (count || !last_ns_ || ++records_ % stride_ == 0) send(ns);
  }

  void read_change(recording::NumberReader& in, std::string_view bytes, bool is_in_window,
                   std::optional<uint64_t>& count) {
    const auto next = [&] { return static_cast<uint64_t>(in.next()); };
    const uint64_t head = next();
    const uint64_t value = head >> recording::kSampleChangeBits;
    const auto kind = static_cast<SampleChange>(head % (1 << recording::kSampleChangeBits));
    Thread* thread = value - 1 < threads_.size() ? &threads_[value - 1] : nullptr;
    if (kind == SampleChange::kFrame && value < frames_.size()) {
      const uint32_t function = function_with(next());
      frames_.push_back(builder.frame(frames_[value], function, static_cast<uint32_t>(next())));
    } else if (kind == SampleChange::kThread && value - 1 <= threads_.size()) {
      const auto tid = static_cast<uint32_t>(next());
      const uint64_t size = next();
      const std::string_view rest = bytes.substr(bytes.size() - in.left());
      const size_t index = builder.thread(tid, rest.substr(0, size));
      if (thread == nullptr)
        threads_.push_back({.index = index, .since_ns = last_ns_.value_or(0), .since_count = count_});
      in = recording::NumberReader(rest.substr(std::min<uint64_t>(size, rest.size())));
    } else if (kind == SampleChange::kState && thread != nullptr) {
      const uint64_t state = next();
      const uint64_t frame = next();
      if (is_blocked(thread->state)) add_sample(*thread);
      thread->state = state < kThreadStates ? static_cast<ThreadState>(state) : ThreadState::kBlocked;
      thread->stack = frame < frames_.size() ? frames_[frame] : 0;
      is_blocked(thread->state) ? void(busy_.erase(value - 1)) : void(busy_.insert(value - 1));
    } else if (kind == SampleChange::kCoreWait && thread != nullptr) {
      thread->core_wait_ns += 1000 * static_cast<int64_t>(std::min(next(), kMaxCount));
    } else if (kind == SampleChange::kEnded && thread != nullptr) {
      add_sample(*thread);
      thread->has_ended = true;
      busy_.erase(value - 1);
    } else if (kind == SampleChange::kGilHolder) {
      gil_holder_ = thread != nullptr ? builder.samples.threads[thread->index].tid : 0;
    } else if (kind == SampleChange::kCount) {
      count = std::min(value, kMaxCount);
    } else if (kind == SampleChange::kTorn) {
      builder.samples.torn += is_in_window ? std::min(value, kMaxCount) : 0;
    } else {
      in.fail();
    }
  }

  std::string_view detail(uint64_t id) const {
    const auto found = reader_.contents().names.find(static_cast<recording::NameId>(id));
    return found != reader_.contents().names.end() ? std::string_view(found->second.text) : std::string_view();
  }

  uint32_t function_with(uint64_t number) {
    const auto [entry, is_new] = functions_.try_emplace(number);
    if (!is_new) return entry->second;
    std::string_view bytes = number != 0 ? detail(number + recording::kFunctionIdBase) : std::string_view();
    if (bytes.size() < sizeof(recording::FunctionEntry)) return entry->second = builder.function({"...", "", "", 0});
    const auto stored = recording::read_struct<recording::FunctionEntry>(bytes);
    bytes.remove_prefix(sizeof stored);
    const std::string_view class_name = bytes.substr(0, stored.class_size);
    return entry->second = builder.function({std::string(bytes.substr(class_name.size())), std::string(class_name),
                                             std::string(detail(stored.file)), stored.first_line});
  }

  recording::Reader& reader_;
  Timebase& timebase_;
  Window window_;
  size_t stride_ = 1;
  uint64_t records_ = 0;
  uint64_t next_sequence_ = 0;
  std::unordered_map<uint64_t, uint32_t> functions_;
  std::optional<int64_t> last_ns_;  // Of the last sample. Unset after a pause.
  uint64_t count_ = 0;
  uint64_t unsent_count_ = 0;

  // Of the current chunk.
  std::vector<StackId> frames_;
  std::vector<Thread> threads_;
  std::set<size_t> busy_;  // The threads that are not blocked.
  uint32_t gil_holder_ = 0;
};

// `text` has a line "file:line:function" for each frame, innermost first.
StackId parse_stack(SamplesBuilder& builder, std::string_view text) {
  StackId stack = 0;
  const std::vector<std::string> lines = split(text, '\n');
  for (auto line = lines.rbegin(); line != lines.rend(); ++line) {
    const size_t second = line->rfind(':');
    const size_t first = second == 0 || second == std::string::npos ? std::string::npos : line->rfind(':', second - 1);
    if (first == std::string::npos) continue;
    const auto number = parse_number<uint32_t>(line->substr(first + 1, second - first - 1));
    stack = builder.frame(stack, builder.function({line->substr(second + 1), "", line->substr(0, first), 0}),
                          number.value_or(0));
  }
  return stack;
}

Sample last_place_of(const std::vector<Sample>& samples) {
  Sample last = samples.back();
  for (auto earlier = samples.rbegin() + 1; earlier != samples.rend(); ++earlier) {
    if (earlier->stack != last.stack || earlier->end_ns != last.begin_ns) break;
    last.begin_ns = earlier->begin_ns;
  }
  if (last.core_wait_ns == samples.back().length_ns()) last.state = ThreadState::kWaitingForCore;
  return last;
}

}  // namespace
}  // namespace sample_replay

Samples replay_samples(recording::Reader& reader, Timebase& timebase, const Window& window, int64_t end_ns) {
  const std::vector<recording::ChunkPlace>& all = reader.contents().samples.chunks;
  const auto first_from = [&](int64_t ns) {
    return std::ranges::find_if(all, [&](const auto& place) { return timebase.to_ns(place.first) >= ns; });
  };
  // A sample stands for the time before it, so the chunks on both sides of the window reach into it.
  const auto first = first_from(window.from_ns) - (first_from(window.from_ns) != all.begin() ? 1 : 0);
  const auto after = std::max(first, first_from(window.to_ns) + (first_from(window.to_ns) != all.end() ? 1 : 0));
  sample_replay::Decoder decoder(reader, timebase, window);
  decoder.decode({first, after});
  decoder.finish(end_ns, after == all.end() && reader.contents().has_last_records);
  return std::move(decoder.builder.samples);
}

Samples replay_last_samples(recording::Reader& reader, Timebase& timebase, int64_t end_ns) {
  const recording::Contents& contents = reader.contents();
  const std::span<const recording::ChunkPlace> all = contents.samples.chunks;
  sample_replay::Decoder decoder(reader, timebase, {});
  decoder.decode(all.last(std::min(all.size(), sample_replay::kChunksForLastSamples)));
  decoder.finish(end_ns, contents.has_last_records);

  std::vector<SampledThread>& threads = decoder.builder.samples.threads;
  int64_t last_ns = 0;
  for (const SampledThread& thread : threads) {
    if (!thread.samples.empty()) last_ns = std::max(last_ns, thread.samples.back().end_ns);
  }
  for (SampledThread& thread : threads) {
    const bool is_alive = !thread.samples.empty() && thread.samples.back().end_ns == last_ns;
    thread.samples = is_alive ? std::vector{sample_replay::last_place_of(thread.samples)} : std::vector<Sample>{};
  }
  const std::string_view raised_at = sample_replay::metadata_of(contents, "exception_stack");
  if (const StackId stack = sample_replay::parse_stack(decoder.builder, raised_at); stack != 0) {
    const SampledThread* known = decoder.builder.samples.thread_with(contents.header.pid);
    const size_t main =
        decoder.builder.thread(contents.header.pid, known != nullptr ? std::string(known->name) : "MainThread");
    threads[main].samples = {Sample{.begin_ns = end_ns, .end_ns = end_ns, .stack = stack}};
  }
  std::erase_if(threads, [](const SampledThread& thread) { return thread.samples.empty(); });
  return std::move(decoder.builder.samples);
}

}  // namespace opscope::trace
