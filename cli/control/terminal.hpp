// The terminal of `opscope top`: its size, and its keys.
#pragma once

#include <chrono>
#include <cstddef>

namespace opscope::cli {

// Both are 0 if stdout is not a terminal.
struct TerminalSize {
  size_t columns = 0;
  size_t lines = 0;
};

TerminalSize terminal_size();

// While it exists, keys arrive at once and are not echoed. A signal that ends the process restores the terminal too.
class Keyboard {
 public:
  // Does nothing unless it `is_wanted`, and stdin is a terminal that this process may read.
  explicit Keyboard(bool is_wanted);
  Keyboard(const Keyboard&) = delete;
  Keyboard& operator=(const Keyboard&) = delete;
  ~Keyboard();

  // Waits that long, unless the user presses q.
  bool quits_within(std::chrono::nanoseconds time) const;

 private:
  bool is_taken_ = false;
};

}  // namespace opscope::cli
