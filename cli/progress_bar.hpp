// A progress bar on stderr. It is shown only on a terminal, and erased when the object is destroyed.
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

  // Returns an empty function if stderr is not a terminal.
  trace::Progress callback();

 private:
  void draw(double done);

  std::string label_;
  size_t drawn_size_ = 0;
  std::chrono::steady_clock::time_point next_draw_{};
};

}  // namespace opscope::cli
