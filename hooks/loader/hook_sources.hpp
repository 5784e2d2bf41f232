// The text of the files in hooks/torch/. It is embedded in the library, so that a machine needs no other file of
// opscope's to build the hooks.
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
