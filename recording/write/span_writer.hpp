// Turns one thread's begins and ends into records that always pair. It has one user at a time: see gate.hpp.
//
// It keeps the thread's stack of open spans. A span that does not end in stack order, because it belongs to a
// generator or ends on another thread, is detached from the stack and paired by its key.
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

  // For a span that ends on this thread. `address` tells it from the other open spans. False if the stack is full.
  bool begin(NameId name, const void* address) noexcept {
    const size_t used = out_.used();
    if (used < kChunkWords && try_begin<read_ticks>(used, make_head(RecordKind::kBegin, name), address)) [[likely]] {
      return true;
    }
    return begin_slowly(name, reinterpret_cast<Key>(address), {}, {});
  }
  void end(const void* address) noexcept { end(reinterpret_cast<Key>(address)); }

  // The usual case of those two, which calls nothing. For any other they return false, having done nothing.
  // `used` is as for ChunkWriter::try_put().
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

  // For a span that may end anywhere. Returns its key, or 0 if the stack is full.
  Key begin_keyed(Category category, std::string_view text, uint32_t task, uint32_t epoch) noexcept;

  // Does nothing if the span began before the latest switch: it was cut then.
  void end_keyed(Key key, uint32_t epoch) noexcept;

  // Ends every open span, marked as cut.
  void cut(Ticks now) noexcept;

  // These append a record that is no begin or end, at the time of the record before, or with `now`, at that time.
  void describe(RecordKind kind, uint32_t argument) noexcept {
    const size_t used = out_.used();
    if (used == kChunkWords || !out_.try_put(used, make_head(kind, argument), out_.last())) [[unlikely]] {
      describe(kind, argument, {});
    }
  }
  void describe(RecordKind kind, uint32_t argument, std::initializer_list<Word> payload) noexcept;
  void describe_bytes(RecordKind kind, std::string_view bytes, Ticks now = 0) noexcept;

  // Whether a dispatched operator is open, or with `keyed_too`, any operator. It passes over `skip` spans.
  bool is_in_operator(bool keyed_too, uint32_t skip = 0) const noexcept {
    return depth() > skip && (!is_keyed((top_ - skip - 1)->key) || finds_operator(keyed_too, skip));
  }
  bool is_open(const void* address) noexcept { return find(reinterpret_cast<Key>(address)) != nullptr; }
  // For a span that is about to end: detaches those inside it that outlive it. False if it is not open.
  bool make_innermost(const void* address) noexcept {
    return innermost() == reinterpret_cast<Key>(address) || uncover(reinterpret_cast<Key>(address));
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
  bool uncover(Key key) noexcept;
  OpenSpan* find(Key key) noexcept;
  void clear_above(OpenSpan* span, Ticks now) noexcept;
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
