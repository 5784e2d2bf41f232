// Recognizes the kernels that move data between devices, and tells what kind of collective a name stands for.
#pragma once

#include <cstdint>
#include <string_view>

namespace opscope::analysis {

enum class CollectiveKind : uint8_t { kOther, kAllReduce, kSharding, kAllToAll, kPointToPoint };
inline constexpr size_t kCollectiveKinds = 5;

bool names_communication_kernel(std::string_view name);
CollectiveKind collective_kind_of(std::string_view name);

}  // namespace opscope::analysis
