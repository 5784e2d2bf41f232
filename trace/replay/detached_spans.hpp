// The spans of a recording that left their thread's stack, and when each ended. Use it from one thread.
//
// A B/E stream must know at a span's begin whether it will nest, so these are gathered before the main pass. Only
// chunks whose headers flag them are decoded.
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

  // Null for a span that stayed on its stack.
  [[gnu::noinline]] const Entry* find(recording::Key key) const;

 private:
  void compact();

  std::vector<Entry> entries_;
};

}  // namespace opscope::trace
