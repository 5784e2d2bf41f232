#include "recording/write/channel.hpp"

#include <utility>

namespace opscope::recording {

Channel& Channel::instance() {
  static auto* const channel = new Channel;  // Never destroyed: tracers may write during exit.
  return *channel;
}

void Channel::put(RecordKind kind, std::string_view head, std::string_view tail) noexcept {
  const std::lock_guard lock(mutex_);
  if (!post_) return;
  put_losses();
  const bool stored = writer_.reserve(1 + words_for(head.size() + tail.size()), read_ticks(), {});
  if (stored) writer_.put_bytes(kind, head, tail);
  if (kind != RecordKind::kTrackSpan) return;
  if (!stored) writer_.count_dropped_span();
  writer_.count_span();
}

void Channel::count_lost_spans(uint64_t spans) noexcept {
  const std::lock_guard lock(mutex_);
  if (!post_) return;
  unwritten_losses_ += spans;
  put_losses();
}

void Channel::put_losses() noexcept {
  if (unwritten_losses_ > 0 && writer_.reserve(2, read_ticks(), {})) {
    writer_.put(RecordKind::kTracerLoss, 0, {std::exchange(unwritten_losses_, 0)});
  }
}

void Channel::post(std::string_view entry) noexcept try {
  const std::lock_guard lock(mutex_);
  if (post_) post_(entry);
} catch (const std::bad_alloc&) {  // The live file has it all the same.
}

size_t Channel::put_samples(RecordKind kind, Ticks ticks, std::string_view payload, bool starts_chunk) noexcept {
  constexpr size_t kOverheadWords = 3;  // A record's first word, and a time record before it.
  const std::lock_guard lock(mutex_);
  const size_t words = starts_chunk ? kChunkWords : 1 + words_for(payload.size());
  if (!post_ || !sample_writer_.reserve(words, ticks, {})) return 0;
  payload.empty() ? sample_writer_.put(kind) : sample_writer_.put_bytes(kind, payload);
  return (kChunkWords - std::min(kChunkWords, sample_writer_.used() + kOverheadWords)) * sizeof(Word);
}

uint64_t Channel::thread_activity() noexcept {
  const std::lock_guard lock(mutex_);
  return post_ ? pool_->activity() : 0;
}

void Channel::attach(Destination& destination, Post post) {
  const std::lock_guard lock(mutex_);
  writer_.switch_to(&destination);
  sample_writer_.switch_to(&destination);
  pool_ = &destination.pool;
  post_ = std::move(post);
}

void Channel::detach() noexcept {
  const std::lock_guard lock(mutex_);
  put_losses();
  for (; unwritten_losses_ > 0; --unwritten_losses_) writer_.count_dropped_span();
  writer_.switch_to(nullptr);
  sample_writer_.switch_to(nullptr);
  post_ = nullptr;
}

void Channel::forget_in_child() noexcept {
  writer_ = ChunkWriter(0);
  sample_writer_ = ChunkWriter(0, kSampleWriter);
  post_ = nullptr;
  unwritten_losses_ = 0;
}

}  // namespace opscope::recording
