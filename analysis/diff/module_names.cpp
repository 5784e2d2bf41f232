#include "analysis/diff/module_names.hpp"

#include <algorithm>
#include <array>

namespace opscope::analysis {
namespace {

// The attributes under which wrappers keep the module that they wrap.
constexpr std::array<std::string_view, 8> kWrappedAttributes{
    "base_model.model.",           "base_layer.",     "original_module.",
    "modules_to_save.default.",    "_orig_mod.",      "_fsdp_wrapped_module.",
    "_checkpoint_wrapped_module.", "_forward_module."};
// torch.profiler names a module by its class and a number.
constexpr std::array<std::string_view, 5> kWrapperClasses{"PeftModel", "LoraModel_", "DistributedDataParallel_",
                                                          "OptimizedModule_", "FullyShardedDataParallel_"};

}  // namespace

std::string unwrapped_path(std::string_view path, std::string_view type) {
  const std::string whole = std::string(path) + ".";
  std::string kept;
  for (std::string_view rest = whole; !rest.empty();) {
    const auto starts_rest = [&](std::string_view start) { return rest.starts_with(start); };
    if (const auto* attribute = std::ranges::find_if(kWrappedAttributes, starts_rest);
        attribute != kWrappedAttributes.end()) {
      rest.remove_prefix(attribute->size());
      continue;
    }
    const size_t size = rest.find('.') + 1;
    if (std::ranges::none_of(kWrapperClasses, starts_rest)) kept += rest.substr(0, size);
    rest.remove_prefix(size);
  }
  return kept.empty() ? std::string(type.empty() ? path : type) : kept.substr(0, kept.size() - 1);
}

}  // namespace opscope::analysis
