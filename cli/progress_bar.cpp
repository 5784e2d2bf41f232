#include "cli/progress_bar.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>

namespace opscope::cli {

ProgressBar::~ProgressBar() {
  if (drawn_size_ > 0) std::fprintf(stderr, "\r%*s\r", static_cast<int>(drawn_size_), "");
}

trace::Progress ProgressBar::callback() {
  if (isatty(STDERR_FILENO) == 0) return {};
  return [this](double done) { draw(done); };
}

void ProgressBar::draw(double done) {
  const auto now = std::chrono::steady_clock::now();
  if (now < next_draw_) return;
  next_draw_ = now + std::chrono::milliseconds(100);
  constexpr size_t kWidth = 30;
  const std::string filled(static_cast<size_t>(done * kWidth), '#');
  const std::string line = fmt::format("{} [{:<{}}] {:3.0f}%", label_, filled, kWidth, done * 100);
  drawn_size_ = line.size();
  std::fprintf(stderr, "\r%s", line.c_str());
}

}  // namespace opscope::cli
