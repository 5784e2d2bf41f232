#include "analysis/user_line.hpp"

#include <string_view>
#include <utility>

#include "base/text.hpp"

namespace opscope::analysis {
namespace {

// Inductor's cache may be anywhere. Its files are named as in "ab/cab...xyz.py", by a hash of 52 characters.
bool is_in_inductor_cache(std::string_view file) {
  constexpr size_t kTailSize = 4 + 52 + 3;
  if (file.size() < kTailSize || !file.ends_with(".py")) return false;
  const std::string_view tail = file.substr(file.size() - kTailSize);
  return tail[0] == '/' && tail.substr(3, 2) == "/c" && tail.substr(1, 2) == tail.substr(5, 2);
}

// Whether the frame only starts a program: a package's console script, or the command with which multiprocessing spawns
// a worker.
bool only_launches(const trace::Frame& frame, const trace::Frame& callee) {
  if (frame.file == "<string>") return callee.function == "spawn_main";
  const size_t bin = frame.file.rfind("/bin/");
  return bin != std::string::npos && callee.file.starts_with(frame.file.substr(0, bin) + "/lib") &&
         owner_of(callee.file) == CodeOwner::kPackage;
}

}  // namespace

CodeOwner owner_of(std::string_view file) {
  // torch.profiler stores paths without the part before the package, as in "torch/nn/functional.py".
  if (file.starts_with("torch/") || mentions(file, "-packages/torch/") || mentions(file, "/torchinductor_") ||
      is_in_inductor_cache(file) || file.starts_with("<eval_with_key>")) {
    return CodeOwner::kTorch;
  }
  if (file.empty() || mentions(file, "-packages/opscope/") || file.starts_with("<frozen ") ||
      file.starts_with("<built-in")) {
    return CodeOwner::kPlatform;
  }
  if (mentions(file, "/site-packages/") || mentions(file, "/dist-packages/")) return CodeOwner::kPackage;
  return mentions(file, "/lib/python3") || mentions(file, "/lib64/python3") ? CodeOwner::kPlatform : CodeOwner::kUser;
}

const trace::Frame& user_line(const trace::Frame& innermost) {
  const trace::Frame* in_package = nullptr;
  const trace::Frame* callee = nullptr;
  for (const trace::Frame* frame = &innermost; frame != nullptr; callee = std::exchange(frame, frame->caller)) {
    const CodeOwner owner = owner_of(frame->file);
    if (owner == CodeOwner::kUser && (callee == nullptr || !only_launches(*frame, *callee))) return *frame;
    if (owner == CodeOwner::kPackage && in_package == nullptr) in_package = frame;
  }
  return in_package != nullptr ? *in_package : innermost;
}

}  // namespace opscope::analysis
