// A progress bar on stderr, shown only on a terminal, and erased when it is destroyed. Use it from one thread.
#pragma once

#include <chrono>
#include <string>

#include "trace/model/events.hpp"

namespace opscope::cli {

class ProgressBar {
 public:
  explicit ProgressBar(std::string label) : label_(std::move(label)) {}
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  // Empty when stderr is no terminal.
  trace::Progress callback();

 private:
  void draw(double done);

  std::string label_;
  size_t drawn_size_ = 0;
  std::chrono::steady_clock::time_point next_draw_{};
};

}  // namespace opscope::cli
