// The Kineto hook, which reports whether torch.profiler is using CUPTI. CUPTI itself offers no way to ask.

#ifndef NDEBUG
#define NDEBUG
#endif

#if __has_include(<kineto/libkineto.h>) && __has_include(<fmt/format.h>)
#include <kineto/libkineto.h>
#define OPSCOPE_HAS_KINETO
#endif

#include "kineto_abi.hpp"

namespace opscope::hooks::kineto_part {
namespace {

KinetoState state([[maybe_unused]] void* api) noexcept {
#ifdef OPSCOPE_HAS_KINETO
  auto& kineto = *static_cast<libkineto::LibkinetoApi*>(api);
  if (kineto.isProfilerInitialized() && kineto.activityProfiler().isActive()) return KinetoState::kActive;
  if (kineto.isProfilerRegistered()) return KinetoState::kIdle;
#endif
  return KinetoState::kUnused;
}

constexpr KinetoPart kPart{state};

}  // namespace
}  // namespace opscope::hooks::kineto_part

const void* opscope_torch_kineto(uint32_t abi_version, const void* /*host*/) {
  return abi_version == opscope::hooks::kAbiVersion ? &opscope::hooks::kineto_part::kPart : nullptr;
}
