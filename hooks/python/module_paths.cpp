#include "hooks/python/module_paths.hpp"

#include <algorithm>
#include <unordered_set>

#include "base/failure.hpp"
#include "base/word_cache.hpp"
#include "hooks/limit_hits.hpp"
#include "hooks/python/frames.hpp"
#include "hooks/tracks.hpp"
#include "recording/write/name_table.hpp"

namespace opscope::hooks::python {
namespace {

// Limits on the walk over a model. If modules share children, the number of paths can grow exponentially.
constexpr size_t kMaxPaths = 1 << 20;
constexpr size_t kMaxNesting = 256;

// The callback of a weak reference finds the ModulePaths here, because the callback may already be pending when that
// object is destroyed.
ModulePaths* live_paths = nullptr;

// Turns Python's garbage collector off for a scope. Any allocation may start a collection, which can run arbitrary
// code.
class NoCollection {
 public:
  NoCollection() = default;
  NoCollection(const NoCollection&) = delete;
  NoCollection& operator=(const NoCollection&) = delete;
  ~NoCollection() {
    if (was_enabled_) api().PyGC_Enable();
  }

 private:
  bool was_enabled_ = api().PyGC_Disable() != 0;
};

bool is_wrapping(Object parent, std::string_view child) {
  if (child == "_orig_mod" || child == "_fsdp_wrapped_module" || child == "_checkpoint_wrapped_module") return true;
  return child == "module" && std::string_view(class_name_of(parent)).ends_with("DataParallel");
}

bool has_named_parameter(Object code) {
  Object count = api().PyObject_GetAttrString(code, "co_argcount");
  const bool has = count != nullptr && api().PyLong_AsLong(count) > 0;
  api().Py_DecRef(count);
  api().PyErr_Clear();
  return has;
}

Object made_or_throw(Object made) {
  if (made != nullptr) return made;
  api().PyErr_Clear();
  throw Failure("Python is out of memory");
}

}  // namespace

ModulePaths::ModulePaths(Object module_class, void (*on_naming)(Object module))
    : module_class_(module_class), on_naming_(on_naming) {
  static constexpr Method kMethod{"forget_module", on_death};
  on_death_ = made_or_throw(api().PyCFunction_NewEx(&kMethod, nullptr, nullptr));
  api().Py_IncRef(module_class_);
  live_paths = this;
}

ModulePaths::~ModulePaths() {
  live_paths = nullptr;
  recording::NameTable::instance().forget_called_modules();
  for (const auto& [module, entry] : entries_) api().Py_DecRef(entry.weak_reference);
  api().Py_DecRef(on_death_);
  api().Py_DecRef(module_class_);
}

bool ModulePaths::is_module(Object object) const {
  return object != nullptr && api().PyType_IsSubtype(type_of(object), module_class_) != 0;
}

// Calls visit(name, child) for each child. A scripted module's children are skipped: they are in no dictionary, and
// Python does not call them.
template <typename Visit>
void ModulePaths::for_each_child(Object module, Visit visit) const {
  Object attributes = made_or_throw(api().PyObject_GenericGetDict(module, nullptr));
  api().Py_DecRef(attributes);  // The module holds it.
  Object children = api().PyDict_GetItemString(attributes, "_modules");
  Object key = nullptr;
  Object child = nullptr;
  for (ssize_t at = 0; children != nullptr && api().PyDict_Next(children, &at, &key, &child) != 0;) {
    const char* name = api().PyUnicode_AsUTF8AndSize(key, nullptr);
    if (name == nullptr) api().PyErr_Clear();
    if (is_module(child)) visit(name != nullptr ? name : "?", child);
  }
}

Object ModulePaths::unwrapped(Object module) const {
  Object wrapper = nullptr;
  for (size_t depth = 0; module != wrapper && depth < kMaxNesting; ++depth) {
    for_each_child(wrapper = module, [&](const char* name, Object child) {
      if (is_wrapping(wrapper, name)) module = child;
    });
  }
  return module;
}

bool ModulePaths::holds(Object owner, Object module) const {
  std::unordered_set<Object> seen{owner};
  for (std::vector<Object> left{owner}; !left.empty() && !seen.contains(module);) {
    Object next = left.back();
    left.pop_back();
    for_each_child(next, [&](const char* /*name*/, Object child) {
      if (seen.insert(child).second) left.push_back(child);
    });
  }
  return owner != module && seen.contains(module);
}

// Returns the outermost calling module that contains `module`, or null. If the caller is not a known module, this looks
// at `self` in each Python frame, because a model is often entered by a method other than __call__, such as generate()
// or training_step().
Object ModulePaths::find_owner(Object module, const Caller& caller) const {
  std::vector<Object> candidates;
  if (entries_.contains(caller.module)) {
    candidates.push_back(caller.module);
  } else {
    const FrameReader reader(*layout());
    for (uintptr_t frame = reader.innermost(); frame != 0; frame = reader.caller_of(frame)) {
      if (!reader.is_visible(frame) || !has_named_parameter(object_at(layout()->code_of(frame)))) continue;
      if (Object first = reader.first_argument_of(frame); is_module(first)) candidates.push_back(first);
    }
  }
  candidates.erase(std::unique(candidates.begin(), candidates.end()), candidates.end());
  const auto owner = std::find_if(candidates.rbegin(), candidates.rend(),
                                  [&](Object candidate) { return holds(unwrapped(candidate), module); });
  return owner != candidates.rend() ? unwrapped(*owner) : nullptr;
}

ModulePaths::Entry* ModulePaths::find_named(Object module) {
  const auto found = entries_.find(module);
  return found != entries_.end() && found->second.model && found->second.model->is_current ? &found->second : nullptr;
}

ModulePaths::Entry& ModulePaths::renew_entry(Object module) {
  if (const auto found = entries_.find(module); found != entries_.end()) {
    return found->second = {found->second.weak_reference};
  }
  Object reference = made_or_throw(api().PyWeakref_NewRef(module, on_death_));
  modules_by_reference_[reference] = module;
  return entries_[module] = {reference};
}

Object ModulePaths::on_death(Object /*bound*/, Object arguments, Object /*keywords*/) {
  Object reference = api().PyTuple_GetItem(arguments, 0);
  if (reference == nullptr) return nullptr;
  if (live_paths != nullptr) live_paths->forget(reference);
  return api().Py_BuildValue("");
}

Caller& ModulePaths::recent(Object module) { return recent_[mix_word(0, address_of(module)) % recent_.size()]; }

void ModulePaths::forget(Object weak_reference) {
  const auto dead = modules_by_reference_.extract(weak_reference);
  if (!dead) return;
  const Entry* entry = find_named(dead.mapped());
  if (entry != nullptr && entry->model->root == dead.mapped()) retire(*entry->model);
  recent(dead.mapped()) = {};
  entries_.erase(dead.mapped());
  api().Py_DecRef(weak_reference);
}

void ModulePaths::retire(Model& model) {
  model.is_current = false;
  recent_ = {};
  for (const std::string& first : model.top_names) top_names_in_use_.erase(first);
}

// Lists the paths of `module` and its descendants. A known model that turns out to be inside this one is merged into
// it. A module that belongs to another model keeps its name in that model.
void ModulePaths::collect(Object module, const std::string& prefix, std::vector<Object>& ancestors, Found& found) {
  if (found.size() >= kMaxPaths || ancestors.size() >= kMaxNesting) return count_hit(Limit::kModuleDepth);
  if (std::find(ancestors.begin(), ancestors.end(), module) != ancestors.end()) return;
  if (const Entry* entry = find_named(module)) {
    if (entry->model->root != module) return;
    retire(*entry->model);
  }
  found.emplace_back(module, prefix);
  ancestors.push_back(module);
  for_each_child(module, [&](const char* name, Object child) {
    collect(unwrapped(child), prefix + name + '.', ancestors, found);
  });
  ancestors.pop_back();
}

void ModulePaths::name_model(Object root) {
  Found found;
  std::vector<Object> ancestors;
  collect(root, "", ancestors, found);

  // Paths start with the root's label only if they could otherwise be confused with the paths of another live model.
  const auto model = std::make_shared<Model>(Model{root, class_name_of(root), {}});
  const auto is_in_use = [&](const std::string& first) { return top_names_in_use_.contains(first); };
  for_each_child(root, [&](const char* name, Object /*child*/) { model->top_names.emplace_back(name); });
  const bool clashes =
      is_in_use(model->label) || std::any_of(model->top_names.begin(), model->top_names.end(), is_in_use);
  for (int number = 2; is_in_use(model->label); ++number) {
    model->label = fmt::format("{}#{}", class_name_of(root), number);
  }
  if (clashes) model->top_names.clear();
  model->top_names.push_back(model->label);
  top_names_in_use_.insert(model->top_names.begin(), model->top_names.end());

  for (const auto& [module, prefix] : found) {
    Entry* entry = find_named(module);
    if (entry == nullptr) {
      entry = &renew_entry(module);
      entry->model = model;
      entry->type = class_name_of(module);
      if (on_naming_ != nullptr) on_naming_(module);
    }
    entry->places.push_back({clashes ? model->label + '.' + prefix : prefix});
  }
}

void ModulePaths::learn(Object module, const Caller& caller) {
  const NoCollection no_collection;
  Object inner = unwrapped(module);
  if (Object owner = find_named(inner) == nullptr ? find_owner(inner, caller) : nullptr) {
    const Entry* known = find_named(owner);
    name_model(known != nullptr ? known->model->root : owner);
  }
  if (find_named(inner) == nullptr) {
    // A helper is, for example, a loss module that forward() creates on the spot, or a slice of a Sequential.
    bool is_helper = caller.name != 0;
    for_each_child(inner, [&](const char* /*name*/, Object child) { is_helper &= find_named(child) != nullptr; });
    if (is_helper) {
      renew_entry(module);
      return;
    }
    name_model(inner);
  }
  if (const Entry* wrapped = find_named(inner); wrapped != nullptr && inner != module) {
    Entry& entry = renew_entry(module);
    std::tie(entry.model, entry.places, entry.type) = std::tie(wrapped->model, wrapped->places, wrapped->type);
  }
}

// Chooses among a shared module's paths: the one that has the most in common with the caller's path, and among those
// the shallowest.
ModulePaths::Place& ModulePaths::place_nearest(Entry& entry, recording::NameId caller) {
  if (entry.places.size() == 1) return entry.places.front();
  const std::string& from = prefixes_[caller];
  const auto distance = [&](const Place& place) {
    const auto parting = std::mismatch(from.begin(), from.end(), place.prefix.begin(), place.prefix.end());
    return std::pair(std::count(parting.first, from.end(), '.'), std::count(parting.second, place.prefix.end(), '.'));
  };
  return *std::min_element(entry.places.begin(), entry.places.end(),
                           [&](const Place& a, const Place& b) { return distance(a) < distance(b); });
}

Caller ModulePaths::enter(Object module, const Caller& caller) {
  if (recent(module).module == module) [[likely]] {
    return recent(module);
  }
  Entry* entry = find_named(module);
  if (entry == nullptr) [[unlikely]] {
    const auto known = entries_.find(module);
    const bool is_helper = known != entries_.end() && !known->second.model && caller.name != 0;
    if (!is_helper && is_module(module)) learn(module, caller);
    entry = find_named(module);
    if (entry == nullptr || entry->places.empty()) return caller;
  }
  Place& place = place_nearest(*entry, caller.name);
  if (place.name == 0) [[unlikely]] {
    const std::string& prefix = place.prefix;
    const std::string path = prefix.empty() ? entry->model->label : prefix.substr(0, prefix.size() - 1);
    const recording::NameId name = tracks::intern(entry->type + '\0' + path);
    if (name == 0 || !recording::NameTable::instance().note_called_module(name)) {
      count_hit(Limit::kModuleNames);
      return {module, 0};
    }
    place.name = name;
    prefixes_[name] = prefix;
  }
  if (entry->places.size() == 1) recent(module) = {module, place.name};
  return {module, place.name};
}

}  // namespace opscope::hooks::python
