// Turns one thread's span begins and ends into records that always pair up. gate.hpp explains how another thread may
// take a writer over.
//
// The writer keeps the thread's stack of open spans, and an end record names a position in that stack. Some spans do
// not end in stack order, because they belong to a generator or end on another thread. Such a span is detached from the
// stack, and the reader pairs its begin and end by its key.
#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "recording/format/layout.hpp"
#include "recording/write/chunk_writer.hpp"

namespace opscope::recording {

class SpanWriter {
 public:
  explicit constexpr SpanWriter(uint32_t tid) : out_(tid) {}

  // Begins a span that will end on this thread. `address` distinguishes it from the other open spans. Returns false if
  // the stack is full.
  bool begin(NameId name, const void* address) noexcept {
    const size_t used = out_.used();
    if (used < kChunkWords && try_begin<read_ticks>(used, make_head(RecordKind::kBegin, name), address)) [[likely]] {
      return true;
    }
    return begin_slowly(name, reinterpret_cast<Key>(address), {}, {});
  }
  void end(const void* address) noexcept { end(reinterpret_cast<Key>(address)); }

  // The fast paths of begin() and end(), which make no function calls. In any unusual case they do nothing and return
  // false. `used` is as for ChunkWriter::try_put().
  template <Ticks kNow()>
  bool try_begin(size_t used, Head begin, const void* address) noexcept {
    OpenSpan* const top = top_;
    if (top == stack_end_) [[unlikely]] {
      return false;
    }
    const Ticks now = kNow();
    if (!out_.try_put<true>(used, begin, now)) return false;
    *top = {reinterpret_cast<Key>(address), now, out_.count_span(), argument_of(begin), 0};
    top_ = top + 1;
    return true;
  }
  template <Ticks kNow()>
  bool try_end(size_t used, Key key) noexcept {
    const auto bytes = static_cast<size_t>(reinterpret_cast<char*>(top_) - reinterpret_cast<char*>(stack_.get()));
    if (bytes == 0 || top_[-1].key != key) [[unlikely]] {
      return false;
    }
    constexpr Head kLevel = make_head({}, 1);
    const Head end =
        static_cast<Head>(bytes) * (kLevel / Head{sizeof(OpenSpan)}) + make_head(RecordKind::kEnd, 0) - kLevel;
    if (!out_.try_put(used, end, kNow())) return false;
    --top_;
    return true;
  }

  // Begins a span that may end on any thread, in any order. Returns its key, or 0 if the stack is full.
  Key begin_keyed(Category category, std::string_view text, uint32_t task, uint32_t epoch) noexcept;

  // Does nothing if the span began before the latest disable, which has already cut it.
  void end_keyed(Key key, uint32_t epoch) noexcept;

  // Ends every open span, marked as cut.
  void cut(Ticks now) noexcept;

  // These append a record that is neither a begin nor an end. It gets the time of the previous record, or `now` if that
  // is given.
  void describe(RecordKind kind, uint32_t argument) noexcept {
    const size_t used = out_.used();
    if (used == kChunkWords || !out_.try_put(used, make_head(kind, argument), out_.last())) [[unlikely]] {
      describe(kind, argument, {});
    }
  }
  void describe(RecordKind kind, uint32_t argument, std::initializer_list<Word> payload, Ticks now = 0) noexcept;
  void describe_bytes(RecordKind kind, std::string_view bytes, Ticks now = 0) noexcept;

  // Whether a dispatched operator is open. With `keyed_too`, a keyed operator such as an autograd node also counts. The
  // innermost `skip` spans are ignored.
  bool is_in_operator(bool keyed_too, uint32_t skip = 0) const noexcept {
    return depth() > skip && (!is_keyed((top_ - skip - 1)->key) || finds_operator(keyed_too, skip));
  }
  bool is_open(const void* address) noexcept { return find(reinterpret_cast<Key>(address)) != nullptr; }
  // Prepares a span for its end, by detaching the spans inside it that are still open. Returns false if the span is not
  // open.
  bool make_innermost(const void* address) noexcept {
    return innermost() == reinterpret_cast<Key>(address) || find_and_detach_above(reinterpret_cast<Key>(address));
  }
  static bool is_of_epoch(Key key, uint32_t epoch) noexcept;

  // The key of the innermost open span, or 0.
  Key innermost() const { return depth() > 0 ? top_[-1].key : 0; }

  ChunkWriter& chunks() { return out_; }

 private:
  void end(Key key) noexcept {
    const size_t used = out_.used();
    if (used == kChunkWords || !try_end<read_ticks>(used, key)) [[unlikely]] {
      end_slowly(key, read_ticks());
    }
  }

  uint32_t depth() const { return static_cast<uint32_t>(top_ - stack_.get()); }
  bool reserve(size_t words, Ticks now) noexcept { return out_.reserve(words, now, {stack_.get(), top_}); }
  bool begin_slowly(NameId name, Key key, Category category, std::string_view text) noexcept;
  void end_slowly(Key key, Ticks now) noexcept;
  bool finds_operator(bool keyed_too, uint32_t skip) const noexcept;
  bool find_and_detach_above(Key key) noexcept;
  OpenSpan* find(Key key) noexcept;
  void detach_above(OpenSpan* span, Ticks now) noexcept;
  void detach(OpenSpan* span, Ticks now) noexcept;
  bool grow_stack() noexcept;
  Key next_key(Category category, uint32_t epoch) noexcept;

  // In this order, so that the hot path's members lie together.
  std::unique_ptr<OpenSpan[]> stack_;
  OpenSpan* top_ = nullptr;
  OpenSpan* stack_end_ = nullptr;
  ChunkWriter out_;
  uint64_t next_serial_ = 0;
};

}  // namespace opscope::recording
