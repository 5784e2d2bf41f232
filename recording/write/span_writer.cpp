#include "recording/write/span_writer.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <new>

#include "base/text.hpp"
#include "recording/write/name_table.hpp"

namespace opscope::recording {
namespace {

// From its top bits down, a key holds the epoch, a serial number, a bit that marks an operator, and a bit that is
// always set. Threads take serial numbers a block at a time.
constexpr int kEpochShift = 42;
constexpr Key kOperatorBit = 2;
constexpr uint64_t kSerialBlock = 256;
std::atomic<uint64_t> serials_taken{0};  // Only hands out distinct numbers, so relaxed order is enough.

constexpr Key epoch_bits(uint32_t epoch) { return Key{epoch} << kEpochShift; }

// The keys of spans that recently ended while they were not on the ending thread's stack. The thread that began such a
// span looks here, and drops it from its own stack. This is only a hint: it publishes nothing, and a lost entry wastes
// just one stack slot, so relaxed order is enough.
std::array<std::atomic<Key>, 4093> ended_elsewhere{};

std::atomic<Key>& hint_for(Key key) { return ended_elsewhere[key % ended_elsewhere.size()]; }

bool has_ended_elsewhere(const OpenSpan& span) {
  return is_keyed(span.key) && hint_for(span.key).load(std::memory_order_relaxed) == span.key;
}

}  // namespace

Key SpanWriter::next_key(Category category, uint32_t epoch) noexcept {
  if (next_serial_ % kSerialBlock == 0) next_serial_ = serials_taken.fetch_add(kSerialBlock, std::memory_order_relaxed);
  return epoch_bits(epoch) | ((next_serial_++ << 2) & (epoch_bits(1) - 1)) |
         (category == Category::kOperator ? kOperatorBit : 0) | 1;
}

Key SpanWriter::begin_keyed(Category category, std::string_view text, uint32_t task, uint32_t epoch) noexcept {
  text = clip_text(text, kMaxNameSize);
  const Name* name = NameTable::instance().intern(category, text);
  // Cooperative tasks take turns on a thread, so their spans can look nested, and one task's span would be taken for a
  // recursive call inside another's. So the spans of other tasks are detached.
  const auto is_foreign = [&](const OpenSpan& span) { return task != 0 && span.task != 0 && span.task != task; };
  while (depth() > 0 && (has_ended_elsewhere(top_[-1]) || is_foreign(top_[-1]))) detach(top_ - 1, read_ticks());
  const Key key = next_key(category, epoch);
  if (!begin_slowly(name != nullptr ? name->id : kInlineName, key, category, text)) return 0;
  top_[-1].task = task;
  return key;
}

bool SpanWriter::is_of_epoch(Key key, uint32_t epoch) noexcept { return (key ^ epoch_bits(epoch)) >> kEpochShift == 0; }

void SpanWriter::end_keyed(Key key, uint32_t epoch) noexcept {
  if (is_of_epoch(key, epoch)) end(key);
}

void SpanWriter::describe(RecordKind kind, uint32_t argument, std::initializer_list<Word> payload, Ticks now) noexcept {
  if (reserve(1 + payload.size(), now)) out_.put(kind, argument, payload);
}

[[gnu::flatten]] void SpanWriter::describe_bytes(RecordKind kind, std::string_view bytes, Ticks now) noexcept {
  if (bytes.size() <= kMaxRecordBytes && reserve(1 + words_for(bytes.size()), now)) out_.put_bytes(kind, bytes);
}

bool SpanWriter::finds_operator(bool keyed_too, uint32_t skip) const noexcept {
  for (const OpenSpan* span = top_ - skip; span != stack_.get();) {
    if (!is_keyed((--span)->key)) return true;
    if (keyed_too && (span->key & kOperatorBit) != 0 && !has_ended_elsewhere(*span)) return true;
  }
  return false;
}

bool SpanWriter::begin_slowly(NameId name, Key key, Category category, std::string_view text) noexcept {
  if (top_ == stack_end_ && !grow_stack()) {
    out_.count_too_deep_span();
    return false;
  }
  const size_t text_words = name == kInlineName ? 1 + words_for(1 + text.size()) : 0;
  if (reserve(text_words + 2, read_ticks())) {
    const auto category_byte = static_cast<uint8_t>(category);
    if (name == kInlineName) out_.put_bytes(RecordKind::kNameText, bytes_of(category_byte), text);
    if (is_keyed(key)) {
      out_.put(RecordKind::kBeginKeyed, name, {key});
    } else {
      out_.put(RecordKind::kBegin, name);
    }
  } else {
    out_.count_dropped_span();
  }
  *top_++ = {key, out_.last(), out_.count_span(), name, 0};
  return true;
}

bool SpanWriter::grow_stack() noexcept {
  // First drop the spans that other threads have ended. They pile up when they do not end newest first.
  for (uint32_t position = depth(); position-- > 0;) {
    if (has_ended_elsewhere(stack_[position])) detach(&stack_[position], read_ticks());
  }
  const size_t open = depth();
  const auto size = static_cast<size_t>(stack_end_ - stack_.get());
  if (open < size / 2 || size == kMaxDepth) return open < size;
  const size_t larger = std::clamp<size_t>(2 * size, 32, kMaxDepth);
  std::unique_ptr<OpenSpan[]> stack(new (std::nothrow) OpenSpan[larger]);
  if (!stack) return open < size;
  top_ = std::copy_n(stack_.get(), open, stack.get());
  stack_end_ = stack.get() + larger;
  stack_ = std::move(stack);
  return true;
}

OpenSpan* SpanWriter::find(Key key) noexcept {
  for (OpenSpan* span = top_; span != stack_.get();) {
    if ((--span)->key == key) return span;
    if (is_keyed(key) && is_keyed(span->key) && span->key < key) break;  // Keys rise towards the top.
  }
  return nullptr;
}

void SpanWriter::end_slowly(Key key, Ticks now) noexcept {
  OpenSpan* span = find(key);
  const auto keyed = [](const OpenSpan& above) { return is_keyed(above.key); };
  if (span != nullptr && (!is_keyed(key) || std::all_of(span + 1, top_, keyed))) {
    detach_above(span, now);
    if (reserve(1, now)) out_.put(RecordKind::kEnd, static_cast<uint32_t>(span - stack_.get()));
    top_ = span;
    return;
  }
  if (!is_keyed(key)) return;  // It began before the latest disable, which cut it.

  if (span != nullptr) {
    detach(span, now);
  } else {
    hint_for(key).store(key, std::memory_order_relaxed);
  }
  if (reserve(2, now)) {
    out_.set_flag(kHasDetached);
    out_.put(RecordKind::kEndDetached, 0, {key});
  }
}

// Detaches the keyed spans above `span`, which will outlive it. `span` keeps its position and its finished children.
void SpanWriter::detach_above(OpenSpan* span, Ticks now) noexcept {
  for (OpenSpan* above = top_ - 1; above != span; --above) {
    if (is_keyed(above->key)) detach(above, now);
  }
}

bool SpanWriter::find_and_detach_above(Key key) noexcept {
  OpenSpan* span = find(key);
  if (span != nullptr && span + 1 != top_) detach_above(span, read_ticks());
  return span != nullptr;
}

void SpanWriter::detach(OpenSpan* span, Ticks now) noexcept {
  if (reserve(2, now)) {
    out_.set_flag(kHasDetached);
    out_.put(RecordKind::kDetach, static_cast<uint32_t>(span - stack_.get()), {span->key});
  }
  top_ = std::copy(span + 1, top_, span);
}

void SpanWriter::cut(Ticks now) noexcept {
  if (depth() > 0 && reserve(1, now)) out_.put(RecordKind::kCut);
  top_ = stack_.get();
}

}  // namespace opscope::recording
