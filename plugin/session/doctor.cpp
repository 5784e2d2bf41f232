#include "plugin/session/doctor.hpp"

#include "exporters/text/table.hpp"
#include "hooks/loader/hook_cache.hpp"
#include "hooks/loader/hook_loader.hpp"
#include "hooks/loader/libtorch.hpp"
#include "hooks/operators/direct/setup.hpp"
#include "hooks/operators/direct/wrapper.hpp"
#include "plugin/session/profiler_state.hpp"
#include "recording/format/clock.hpp"

namespace opscope::plugin {

namespace {

// Builds the direct hook, even if an earlier build failed, and says whether `hook=auto` can use it.
std::string describe_direct_hook(const std::optional<hooks::LibTorch>& torch, bool is_linked) try {
  if (hooks::kHasWrapper && torch && !is_linked) hooks::cached_hook(*torch, "direct", false);
  const Lock life_cycle(&Profiler::life_cycle_mutex);
  // The self-check must not run while operators are being recorded.
  const hooks::direct::Setup* setup = profiler().session ? hooks::direct::existing_setup() : &hooks::direct::set_up();
  if (setup == nullptr) return "not checked while a profiler is running";
  return setup->refusal().empty() ? "passed its self-check" : "not available: " + setup->refusal();
} catch (const Failure& failure) {
  return std::string("not available: ") + failure.what();
}

}  // namespace

std::string diagnose(bool all_hooks) {
  const hooks::LoadedHook& loaded = hooks::load_hook();
  const auto torch = hooks::find_loaded_libtorch();
  exporters::Table table({exporters::Align::kLeft, exporters::Align::kLeft});
  table.add_row({"torch", loaded.hook.torch_version});
  table.add_row({"libtorch", torch ? torch->library.string() : "linked into the program"});
  table.add_row({"hook", loaded.origin});
  if (all_hooks && torch) {
    for (const auto& path : hooks::cache_other_parts(*torch)) table.add_row({"", path.string()});
  }
  table.add_row({"direct", describe_direct_hook(torch, loaded.is_linked)});
  table.add_row({"clock", recording::choose_clock()});
  return table.text();
}

}  // namespace opscope::plugin
