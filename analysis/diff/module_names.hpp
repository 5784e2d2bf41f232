// Gives a module the same name in two runs, although one of them wraps the model, as PEFT does.
#pragma once

#include <string>
#include <string_view>

namespace opscope::analysis {

// Returns the path without the parts that wrappers add. A model that is left without a path is named by its class.
std::string unwrapped_path(std::string_view path, std::string_view type);

}  // namespace opscope::analysis
