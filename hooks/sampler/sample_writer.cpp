#include "hooks/sampler/sample_writer.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "base/word_cache.hpp"
#include "hooks/limit_hits.hpp"
#include "recording/format/value_records.hpp"
#include "recording/write/channel.hpp"

namespace opscope::hooks::sampler {
namespace {

using recording::Channel;
using recording::RecordKind;
using recording::SampleChange;

// Kept free in each chunk, for the record of unwritten samples and for a pause.
constexpr size_t kReservedBytes = 128;
// No more threads are added to a record of this size. That leaves room for the deepest stack, and for later samples.
constexpr size_t kMaxRoundBytes = 20 << 10;
constexpr int64_t kMinCoreWaitNs = 1000;

}  // namespace

size_t SampleWriter::HashFrameKey::operator()(const FrameKey& key) const {
  return mix_word(mix_word(0, key.caller), uint64_t{key.frame.function} << 32 | key.frame.line);
}

void SampleWriter::put(SampleChange kind, uint64_t value, std::initializer_list<uint64_t> more) {
  std::array<char, 4 * recording::kMaxNumberSize> bytes;
  const uint64_t head = value << recording::kSampleChangeBits | static_cast<uint64_t>(kind);
  char* end = recording::put_number(bytes.data(), static_cast<int64_t>(head));
  for (const uint64_t number : more) end = recording::put_number(end, static_cast<int64_t>(number));
  payload_.append(bytes.data(), end);
}

uint32_t SampleWriter::put_frame(uint32_t caller, SampledFrame frame) {
  const auto [entry, is_new] = frames_.try_emplace({caller, frame}, static_cast<uint32_t>(frames_.size() + 1));
  if (is_new) {
    put(SampleChange::kFrame, caller,
        {frame.function == 0 ? 0 : frame.function - recording::kFunctionIdBase, frame.line});
  }
  return entry->second;
}

// A stack that is too deep loses its middle, since the outer frames say which part of the job it is in.
uint32_t SampleWriter::put_stack(ThreadSample& thread) {
  constexpr size_t kOuterFrames = recording::kMaxSampledFrames / 2;
  const std::vector<SampledFrame>& frames = thread.stack.frames;
  std::vector<uint32_t>& numbers = thread.written.frames;
  const size_t left_out = frames.size() - std::min(frames.size(), recording::kMaxSampledFrames);
  size_t same = std::min(numbers.size(), std::exchange(thread.unchanged_frames, frames.size()));
  if (left_out + std::exchange(thread.written.first_frame, left_out) > 0) same = std::min(same, kOuterFrames);
  numbers.resize(same);
  while (numbers.size() + left_out < frames.size()) {
    const size_t at = numbers.size();
    const bool is_cut = left_out > 0 && at == kOuterFrames;
    const SampledFrame frame = is_cut ? SampledFrame{0, 0} : frames[at < kOuterFrames ? at : at + left_out];
    numbers.push_back(put_frame(at > 0 ? numbers.back() : 0, frame));
  }
  return numbers.empty() ? 0 : numbers.back();
}

void SampleWriter::put_thread(ThreadSample& thread) {
  auto& written = thread.written;
  const bool is_new = std::exchange(written.chunk, chunk_) != chunk_;
  if (is_new) {
    written.number = ++threads_;
    written.frames.clear();
  }
  if (std::exchange(thread.is_renamed, false) || is_new) {
    put(SampleChange::kThread, written.number, {thread.tid, thread.name.size()});
    payload_ += thread.name;
  }
  const uint32_t innermost = put_stack(thread);
  if (is_new || innermost != written.innermost || thread.state != written.state) {
    put(SampleChange::kState, written.number, {static_cast<uint64_t>(thread.state), innermost});
    written.innermost = innermost;
    written.state = thread.state;
  }
  if (thread.core_wait_ns >= kMinCoreWaitNs) {
    put(SampleChange::kCoreWait, written.number, {static_cast<uint64_t>(thread.core_wait_ns / 1000)});
  }
}

void SampleWriter::put_round(const Round& round, std::span<ThreadSample* const> threads) {
  for (ThreadSample* thread : threads) {
    if (payload_.size() < kMaxRoundBytes) {
      put_thread(*thread);
    } else {
      count_hit(Limit::kSampledThreads);
    }
  }
  const ThreadSample* holder = round.gil_holder;
  const uint32_t number = holder != nullptr && holder->written.chunk == chunk_ ? holder->written.number : 0;
  if (std::exchange(gil_holder_, number) != number) put(SampleChange::kGilHolder, number);
  if (round.torn > 0) put(SampleChange::kTorn, round.torn);
}

void SampleWriter::write_unwritten() {
  const recording::Ticks ticks = std::exchange(unwritten_until_, 0);
  const uint64_t count = std::exchange(unwritten_count_, 0);
  if (ticks == 0 || room_ == 0) return;
  std::string waiting = std::exchange(payload_, {});
  put(SampleChange::kCount, count);
  room_ = Channel::instance().put_samples(RecordKind::kSamples, ticks, payload_, false);
  payload_ = std::move(waiting);
}

void SampleWriter::write(const Round& round) {
  put_round(round, round.examined);
  const auto stays_blocked = [](const ThreadSample* thread) { return recording::is_blocked(thread->state); };
  if (payload_.empty() && room_ > 0 && std::ranges::all_of(round.examined, stays_blocked)) {
    unwritten_until_ = round.ticks;
    ++unwritten_count_;
    return;
  }
  write_unwritten();
  const bool needs_chunk = payload_.size() + kReservedBytes > room_;
  if (needs_chunk) {
    ++chunk_;
    threads_ = gil_holder_ = 0;
    frames_.clear();
    payload_.clear();
    // The threads that are doing something go first, in case there is no room for all.
    std::vector<ThreadSample*> threads(round.all.begin(), round.all.end());
    std::stable_partition(threads.begin(), threads.end(), std::not_fn(stays_blocked));
    put_round(round, threads);
  }
  room_ = Channel::instance().put_samples(RecordKind::kSamples, round.ticks, payload_, needs_chunk);
  payload_.clear();
}

void SampleWriter::end_thread(const ThreadSample& thread) {
  if (thread.written.chunk == chunk_) put(SampleChange::kEnded, thread.written.number);
}

void SampleWriter::pause() {
  write_unwritten();
  if (room_ > 0)
    room_ = Channel::instance().put_samples(RecordKind::kSamplesPaused, recording::read_ticks(), {}, false);
}

}  // namespace opscope::hooks::sampler
