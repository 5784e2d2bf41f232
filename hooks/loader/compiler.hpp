// Runs the user's C++ compiler from inside the job. Any thread may call it.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace opscope::hooks {

// Runs $CXX, or else the first of c++, g++ and clang++ that exists, and waits for it. Its output goes to `log`. Returns
// the compiler's name, or nothing if there is no compiler. The caller must judge success by the output file, because a
// job that reaps its own children can take the exit status before we do.
std::optional<std::string> run_compiler(const std::vector<std::string>& arguments, const std::filesystem::path& log);

}  // namespace opscope::hooks
