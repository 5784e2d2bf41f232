// Helpers for the C entry points. guarded() turns an exception into a status, and saves its message for
// opscope_last_error() on the calling thread.
#pragma once

#include <opscope/opscope.h>

#include <exception>
#include <string>
#include <vector>

#include "base/failure.hpp"
#include "plugin/options/options.hpp"

namespace opscope::plugin {

opscope_status remember_failure(opscope_status status, const char* message) noexcept;

template <typename Call>
opscope_status guarded(Call call) noexcept {
  try {
    call();
    return OPSCOPE_OK;
  } catch (const BadUsage& problem) {
    return remember_failure(OPSCOPE_BAD_USAGE, problem.what());
  } catch (const std::exception& failure) {
    return remember_failure(OPSCOPE_FAILED, failure.what());
  }
}

inline std::string text_or(const char* text, const std::string& otherwise) {
  return text != nullptr ? text : otherwise;
}

inline std::vector<std::string> list_of(const char* const* texts) {
  std::vector<std::string> list;
  for (; texts != nullptr && *texts != nullptr; ++texts) list.emplace_back(*texts);
  return list;
}

// Calls set(name, value) for each "name=value".
template <typename Set>
void for_each_setting(const char* const* settings, Set set) {
  for (const std::string& setting : list_of(settings)) {
    const size_t equals = setting.find('=');
    if (equals == std::string::npos) throw BadUsage("'{0}' has no value; write {0}=VALUE", setting);
    set(setting.substr(0, equals), setting.substr(equals + 1));
  }
}

// Returns the options of a start in code.
inline Options options_of(const char* const* settings) {
  Options options = default_options();
  for_each_setting(settings, [&](const auto& name, const auto& value) { set_option(options, name, value); });
  return options;
}

}  // namespace opscope::plugin
