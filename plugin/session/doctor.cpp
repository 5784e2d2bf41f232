#include "plugin/session/doctor.hpp"

#include "exporters/text/table.hpp"
#include "hooks/loader/hook_cache.hpp"
#include "hooks/loader/hook_loader.hpp"
#include "hooks/loader/libtorch.hpp"
#include "recording/format/clock.hpp"

namespace opscope::plugin {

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
  table.add_row({"clock", recording::choose_clock()});
  return table.text();
}

}  // namespace opscope::plugin
