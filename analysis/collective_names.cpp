#include "analysis/collective_names.hpp"

#include <algorithm>
#include <cctype>
#include <string>

#include "base/text.hpp"

namespace opscope::analysis {
namespace {

// Returns the name in lower case and without underscores, so that AllReduce, all_reduce and allreduce are one. The
// types of a kernel's parameters are left out.
std::string plain_spelling(std::string_view name) {
  constexpr std::string_view kAnonymous = "(anonymous namespace)";
  std::string plain;
  for (size_t at = 0; at < name.size(); ++at) {
    if (name.substr(at).starts_with(kAnonymous)) {
      at += kAnonymous.size() - 1;
    } else if (name[at] == '(' || name[at] == '<') {
      break;
    } else if (name[at] != '_') {
      plain += static_cast<char>(std::tolower(static_cast<uint8_t>(name[at])));
    }
  }
  return plain;
}

CollectiveKind kind_of_plain(std::string_view plain) {
  if (mentions_any(plain, {"allreduce", "crossdevicereduce", "quickreduce"})) return CollectiveKind::kAllReduce;
  if (mentions_any(plain, {"allgather", "reducescatter"})) return CollectiveKind::kSharding;
  if (mentions_any(plain, {"alltoall", "all2all", "deepep::"})) return CollectiveKind::kAllToAll;
  return mentions_any(plain, {"send", "recv"}) ? CollectiveKind::kPointToPoint : CollectiveKind::kOther;
}

}  // namespace

bool names_communication_kernel(std::string_view name) {
  const std::string plain = plain_spelling(name);
  // Inductor names a kernel after all operators near it, including a collective that it only prepares for. A matrix
  // product that is fused with a collective is compute that hides it. DeepEP's layout is worked out on one device.
  if (plain.starts_with("triton") || mentions_any(plain, {"gemm", "matmul", "getdispatchlayout"})) return false;
  const CollectiveKind kind = kind_of_plain(plain);
  return (kind != CollectiveKind::kOther && kind != CollectiveKind::kPointToPoint) || plain.starts_with("hccl") ||
         mentions_any(plain, {"nccl", "rccl", "msccl", "nvshmem", "rocshmem", "symmetricmemory::", "multimem"});
}

CollectiveKind collective_kind_of(std::string_view name) { return kind_of_plain(plain_spelling(name)); }

}  // namespace opscope::analysis
