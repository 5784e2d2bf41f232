#include "hooks/operators/hook_choice.hpp"

#include "base/failure.hpp"
#include "base/text.hpp"
#include "hooks/loader/hook_loader.hpp"
#include "hooks/operators/direct/direct.hpp"
#include "hooks/operators/direct/setup.hpp"

namespace opscope::hooks {
namespace {

// Returns why the direct hook cannot be used, or nothing if it can.
std::string refusal_of_direct(const TracerSettings& settings, const char* obstacle) {
  if (obstacle != nullptr) return obstacle;
  if (settings.sample < 1) return "with `sample`, LibTorch chooses the calls for the callback";
  // The set-up takes the loader's locks, which another thread may have held at the fork.
  if (settings.forked && direct::existing_setup() == nullptr) return "the parent of this forked process did not use it";
  return direct::set_up().refusal();
}

}  // namespace

void choose_hook(const TracerSettings& settings, const char* obstacle, OperatorHook& hook, Metadata& metadata) {
  const std::string refusal =
      settings.hook == HookChoice::kCallback ? "as asked" : refusal_of_direct(settings, obstacle);
  const bool is_asked = settings.hook == HookChoice::kDirect;
  // A fallback that the user can mend is worth a warning, even if nobody asked for the direct hook.
  if (!refusal.empty() && (is_asked || mentions(refusal, "compile")) && !settings.forked)
    warn(fmt::format("cannot use hook=direct: {}; continuing with hook=callback", refusal));
  hook.wraps = refusal.empty() && !hook.callback.scopes_only;  // With level=scopes, neither hook sees operators.
  if (hook.wraps && !settings.forked) direct::existing_setup()->find_extensions();
  metadata["hook"] = refusal.empty() ? "direct" : "callback";
  metadata["hook_reason"] = !refusal.empty() ? refusal : (is_asked ? "as asked" : "it passed its self-check");
  if (refusal.empty() && !hook.wraps) metadata["hook_reason"] = "with level=scopes, neither hook records operators";
}

bool set_hook(const OperatorHook& hook) noexcept {
  const bool is_set = load_hook().hook.set_callback(hook.callback);
  const bool wraps = is_set && hook.wraps;
  if (wraps) direct::configure(hook.callback, hook.needs_sequence_numbers);
  if (direct::Setup* setup = direct::existing_setup()) setup->switch_slots(wraps);
  return is_set;
}

}  // namespace opscope::hooks
