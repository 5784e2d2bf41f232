#include "hooks/sampler/container.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "hooks/sampler/kernel_file.hpp"

namespace opscope::hooks::sampler {
namespace {

// Version 1 writes "no limit" as the largest number.
constexpr uint64_t kNoMemoryLimit = uint64_t{1} << 60;

// Returns zeros if the file is missing, or starts with "max" or -1.
std::array<uint64_t, 8> limit_in(const std::string& path) {
  const std::string_view text = KernelFile(path).read();
  return numbers_in(text.starts_with('m') || text.starts_with('-') ? "" : text);
}

void add_cpu_limit(const std::string& folder, uint64_t quota, uint64_t period, ContainerLimits& limits) {
  if (quota == 0 || period == 0) return;
  const double cores = static_cast<double>(quota) / static_cast<double>(period);
  if (limits.cores != 0 && limits.cores <= cores) return;
  limits.cores = cores;
  limits.cpu_folder = folder;
}

void add_memory_limit(const std::string& path, ContainerLimits& limits) {
  const uint64_t bytes = limit_in(path)[0];
  if (bytes != 0 && bytes < kNoMemoryLimit && (limits.memory_bytes == 0 || bytes < limits.memory_bytes)) {
    limits.memory_bytes = bytes;
  }
}

// A container often sees only its own group, at the mount's root, while the path is still the host's. Visiting every
// ancestor covers that too.
template <typename Visit>
void for_each_ancestor(const std::string& mount, std::string_view path, Visit visit) {
  for (; path.size() > 1 && path.starts_with('/'); path = path.substr(0, path.rfind('/'))) {
    visit(mount + std::string(path));
  }
  visit(mount);
}

}  // namespace

ContainerLimits find_limits(std::string_view groups, const std::string& root) {
  ContainerLimits limits;
  for (const std::string& line : split(groups, '\n')) {
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::vector<std::string> controllers = split(line.substr(first + 1, second - first - 1), ',');
    const std::string_view path = std::string_view(line).substr(second + 1);
    if (controllers.empty()) {
      for_each_ancestor(root, path, [&](const std::string& folder) {
        const auto quota = limit_in(folder + "/cpu.max");
        add_cpu_limit(folder, quota[0], quota[1], limits);
        add_memory_limit(folder + "/memory.max", limits);
      });
    }
    if (std::ranges::count(controllers, "cpu") > 0) {
      for_each_ancestor(root + "/cpu", path, [&](const std::string& folder) {
        if (const uint64_t quota = limit_in(folder + "/cpu.cfs_quota_us")[0]; quota != 0)
          add_cpu_limit(folder, quota, limit_in(folder + "/cpu.cfs_period_us")[0], limits);
      });
    }
    if (std::ranges::count(controllers, "memory") > 0) {
      for_each_ancestor(root + "/memory", path, [&](const std::string& folder) {
        add_memory_limit(folder + "/memory.limit_in_bytes", limits);
      });
    }
  }
  return limits;
}

Throttling parse_throttling(std::string_view text) {
  return {number_after(text, "nr_periods"), number_after(text, "nr_throttled")};
}

}  // namespace opscope::hooks::sampler
