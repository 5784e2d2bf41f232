#include "analysis/graph/places.hpp"

#include <array>

#include "base/file.hpp"
#include "base/text.hpp"
#include "trace/names/scope_names.hpp"

namespace opscope::analysis {
namespace {

constexpr int kRecentBits = 12;

uint16_t tags_of_span(const trace::Name& name) {
  const std::string_view text = name.text;
  const auto tag_if = [](bool holds, Place::Tag tag) { return holds ? tag : 0; };
  const bool is_call = is_device_call(name.category);
  // Older versions of torch.profiler file the spans around a DataLoader and an optimizer under operators.
  const bool is_operator = name.category == trace::Category::kOperator && !trace::names_data_loading(text) &&
                           !trace::names_optimizer_step(text);
  // They also have no span of the engine around autograd's nodes.
  const bool is_backward =
      trace::names_backward_node(text) ||
      (is_operator && (text.starts_with("torch::autograd::") || (mentions(text, "Backward") && !mentions(text, "::"))));
  return static_cast<uint16_t>(
      tag_if(is_operator, Place::kInOperator) | tag_if(trace::names_optimizer_step(text), Place::kInOptimizer) |
      tag_if(is_backward, Place::kInBackward) |
      tag_if(trace::names_data_loading(text) && mentions(text, "_MultiProcessing"), Place::kWaitsForWorkers) |
      tag_if(is_call || text.starts_with("aten::"), Place::kNative) | tag_if(is_call, Place::kDeviceCall) |
      tag_if(is_launch_call(name), Place::kLaunchCall));
}

}  // namespace

Places::Places() : recent_(1 << kRecentBits), places_(1) {
  texts_.intern("");
  keys_.intern("");
}

// A new place starts as a copy of its parent.
template <typename Fill>
PlaceId Places::find_or_add(PlaceId parent, TextId name, TextId module, uint32_t variant, Fill fill) {
  Recent& recent =
      recent_[(parent * 0x9e3779b1U + name * 0x85ebca6bU + (module + variant) * 0xc2b2ae35U) >> (32 - kRecentBits)];
  if (recent.id != 0 && recent.key[0] == parent && recent.key[1] == name && recent.key[2] == module &&
      recent.key[3] == variant)
    return recent.id;
  if (is_full()) return parent;
  recent.key = {parent, name, module, variant};
  const PlaceId id = recent.id = keys_.intern(bytes_of(recent.key));
  if (id < places_.size()) return id;
  Place place = places_[parent];
  place.parent = parent;
  place.name = name;
  if (module != 0) place.module = module;
  fill(place, id);
  places_.push_back(place);
  return id;
}

PlaceId Places::span(PlaceId parent, const trace::Name& name, TextId name_id, TextId module, uint32_t product) {
  return find_or_add(parent, name_id, module, product, [&](Place& place, PlaceId id) {
    const uint16_t own = tags_of_span(name);
    // Python's stack is the same for everything inside an ATen operator.
    if (!place.has(Place::kNative)) place.sampled = id;
    if ((own & Place::kInOperator) != 0 && !place.has_called_operator) {
      place.has_called_operator = is_called_operator(name);
      if (place.has_called_operator || place.called_operator == 0) place.called_operator = name_id;
    }
    place.tags = static_cast<uint16_t>((place.tags & Place::kInherited) | own);
    place.activity = nested_activity(place.activity, activity_of(name));
    if (product != 0) place.product = product;
  });
}

PlaceId Places::pause(PlaceId parent, TextId module, uint32_t kind) {
  return find_or_add(parent, 0, module, kind, [&](Place& place, PlaceId id) {
    if (place.has(Place::kDeviceCall)) {
      place.tags |= Place::kSlowCall;
    } else {
      place.sampled = id;
    }
  });
}

PlaceId Places::work(PlaceId launcher, TextId name, Activity activity, uint16_t tags) {
  return find_or_add(launcher, name, 0, ~uint32_t{tags}, [&](Place& place, PlaceId /*id*/) {
    place.tags = static_cast<uint16_t>((place.tags & Place::kInherited) | tags | Place::kWork);
    place.activity = activity;
  });
}

const SampledTimes* Places::samples_at(PlaceId place) const {
  const auto found = samples_.find(places_[place].sampled);
  return found != samples_.end() ? &found->second : nullptr;
}

}  // namespace opscope::analysis
