#include "analysis/activity.hpp"

#include <algorithm>
#include <charconv>
#include <initializer_list>

#include "analysis/collective_names.hpp"
#include "base/text.hpp"
#include "trace/names/foreign_names.hpp"
#include "trace/names/scope_names.hpp"

namespace opscope::analysis {
namespace {

using trace::Category;
using NameParts = std::initializer_list<std::string_view>;

bool name_is(std::string_view text, NameParts names) {
  return std::find(names.begin(), names.end(), text) != names.end();
}

bool name_starts(std::string_view text, NameParts starts) {
  return std::any_of(starts.begin(), starts.end(), [&](std::string_view start) { return text.starts_with(start); });
}

bool names_copy(std::string_view text) {
  return name_is(text,
                 {"aten::to", "aten::_to_copy", "aten::copy_", "aten::clone", "aten::contiguous", "aten::pin_memory"});
}

Activity device_activity_of(const trace::Name& name) {
  const std::string_view text = name.text;
  if (name.category == Category::kCopy || name.category == Category::kMemset || names_copy(text) ||
      name_starts(text, {"Memcpy", "Memset"})) {
    return Activity::kDeviceCopy;
  }
  // The events tracer times operators, and a collective is then known by its operator's name.
  const bool communicates = trace::names_host_collective(text) || names_communication_kernel(text);
  return communicates ? Activity::kDeviceCommunication : Activity::kDeviceCompute;
}

Activity call_activity_of(std::string_view text) {
  if (mentions(text, "Synchronize")) return Activity::kSync;
  const bool allocates = name_starts(text, {"cudaMalloc", "cudaFree", "cudaHostAlloc", "cuMemAlloc", "cuMemFree",
                                            "hipMalloc", "hipFree", "hipHostMalloc"});
  return allocates && !mentions(text, "Async") ? Activity::kAllocation : Activity::kCompute;
}

}  // namespace

Activity activity_of(const trace::Name& name) {
  const std::string_view text = name.text;
  if (trace::is_device_work(name.category)) return device_activity_of(name);
  switch (name.category) {
    case Category::kGarbageCollection:
      return Activity::kGarbageCollection;
    case Category::kPython:  // torch.profiler records garbage collections only on request.
      return text == "Python GC" ? Activity::kGarbageCollection : Activity::kNothing;
    case Category::kRuntimeCall:
    case Category::kDriverCall:
      return call_activity_of(text);
    case Category::kOperator:
    case Category::kScope:
    case Category::kOther:
      break;
    default:
      return Activity::kNothing;
  }
  if (trace::names_data_loading(text) || name.other_category == "Dataloader") return Activity::kDataLoading;
  if (trace::names_compilation(text) || is_frame_compilation(name)) {
    return Activity::kCompilation;
  }
  if (trace::names_host_collective(text)) return Activity::kCommunication;
  if (trace::names_compiled_model(text)) return Activity::kCompute;
  if (name.category == Category::kScope || is_step_span(name)) return Activity::kNothing;
  if (name_is(text, {"aten::item", "aten::_local_scalar_dense", "aten::is_nonzero"})) return Activity::kSync;
  return names_copy(text) ? Activity::kCopy : Activity::kCompute;
}

bool is_called_operator(const trace::Name& name) {
  return name.category == Category::kOperator && mentions(name.text, "::") &&
         !name_starts(name.text, {"autograd::", "torch::"});
}

bool is_step_span(const trace::Name& name) { return trace::names_step_span(name.text); }

bool is_copy_call(const trace::Name& name) { return is_device_call(name.category) && mentions(name.text, "Memcpy"); }

bool is_launch_call(const trace::Name& name) { return is_device_call(name.category) && mentions(name.text, "Launch"); }

bool is_own_compile_span(const trace::Name& name) { return name.text.starts_with("torch.compile: "); }

bool is_frame_compilation(const trace::Name& name) {
  return name_starts(name.text, {"torch.compile: compile ", "torch.compile: recompile ", "_compile.compile_inner",
                                 "_compile.<locals>.compile_inner", "entire_frame_compile"}) &&
         !mentions(name.text, "compile backward (");
}

// The name ends in the frame's number and the compilation's, as in "0/2".
std::optional<uint32_t> compilations_before(const trace::Name& name) {
  const std::string_view text = name.text;
  const bool is_numbered =
      text.starts_with("Torch-Compiled Region: ") || (is_own_compile_span(name) && is_frame_compilation(name));
  const size_t slash = is_numbered ? text.rfind('/') : std::string_view::npos;
  uint32_t count = 0;
  if (slash == std::string_view::npos ||
      std::from_chars(text.data() + slash + 1, text.data() + text.size(), count).ec != std::errc{}) {
    return std::nullopt;
  }
  return count;
}

}  // namespace opscope::analysis
