#include "hooks/device/cupti/warnings.hpp"

#include "base/failure.hpp"
#include "hooks/tracks.hpp"

namespace opscope::hooks::cupti {

void Warnings::add(std::string_view message) noexcept try {
  const std::lock_guard lock(mutex_);
  if (all_.find(message) != std::string::npos) return;
  all_.append(all_.empty() ? "" : ". Also, ").append(message);
  warn(message);
  tracks::set_metadata("device_warning", all_);
} catch (const std::exception&) {
  tracks::count_lost(1);
}

void Warnings::add_gap(std::string_view why) noexcept try {
  add(fmt::format("device work is missing from the recording: {}", why));
} catch (const std::exception&) {
  tracks::count_lost(1);
}

}  // namespace opscope::hooks::cupti
