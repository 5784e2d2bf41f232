// The files of hooks/torch/, carried inside the library so that a copy of it is all that a machine needs.
// Any thread may read them.
#pragma once

#include <span>
#include <string_view>

namespace opscope::hooks {

struct SourceFile {
  std::string_view name;
  std::string_view text;
};

std::span<const SourceFile> hook_sources();

}  // namespace opscope::hooks
