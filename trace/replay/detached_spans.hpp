// An index of a recording's detached spans and their end times. A span is detached when it leaves its thread's stack
// before it has ended, so it may not nest with the thread's other spans.
//
// The replay must know at a span's begin whether the span will nest, so this index is built before the main pass. Only
// chunks whose headers have the kHasDetached flag are decoded for it.
#pragma once

#include <optional>
#include <vector>

#include "recording/read/reader.hpp"

namespace opscope::trace {

class DetachedSpans {
 public:
  struct Entry {
    recording::Key key;
    recording::Ticks end;  // 0 if it never ended.
  };

  explicit DetachedSpans(recording::Reader& reader);

  // Returns null for a span that was never detached.
  [[gnu::noinline]] const Entry* find(recording::Key key) const;

 private:
  void compact();

  std::vector<Entry> entries_;
};

}  // namespace opscope::trace
