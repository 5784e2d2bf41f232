// Names each nn.Module by its path in named_modules(), such as "layers.0.attention".
//
// When an unknown module is first called, this finds the model that contains it, and names all of that model's modules.
// It holds only weak references, and forgets a module when the module is freed.
//
// Every call needs the GIL. No call runs Python code, so the GIL cannot be lost in the middle of one.
#pragma once

#include <array>
#include <memory>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "hooks/python/api.hpp"
#include "recording/format/layout.hpp"

namespace opscope::hooks::python {

// The module that a call is made from.
struct Caller {
  Object module;  // Null if only its name is known.
  recording::NameId name;
};

class ModulePaths {
 public:
  // Only one ModulePaths may exist at a time. `on_naming`, unless it is null, is called for each module that gets a
  // path.
  ModulePaths(Object module_class, void (*on_naming)(Object module));
  ModulePaths(const ModulePaths&) = delete;
  ModulePaths& operator=(const ModulePaths&) = delete;
  ~ModulePaths();

  // Returns the module and the name that the operators inside this call of `module` are charged to.
  Caller enter(Object module, const Caller& caller);

 private:
  // A module that has no parent, and all its descendants.
  struct Model {
    Object root;
    std::string label;                   // The name of the root itself.
    std::vector<std::string> top_names;  // The first components of its paths, which no other model may use.
    bool is_current = true;
  };

  struct Place {
    std::string prefix;  // The prefix of its children's paths.
    recording::NameId name = 0;
  };

  struct Entry {
    Object weak_reference = nullptr;
    std::shared_ptr<Model> model{};  // Null for a helper module, which counts as a part of its caller.
    std::vector<Place> places{};     // A shared module has several.
    std::string type{};
  };

  using Found = std::vector<std::pair<Object, std::string>>;

  bool is_module(Object object) const;
  template <typename Visit>
  void for_each_child(Object module, Visit visit) const;
  Object unwrapped(Object module) const;
  bool holds(Object owner, Object module) const;
  Object find_owner(Object module, const Caller& caller) const;

  Entry* find_named(Object module);
  Entry& renew_entry(Object module);
  void learn(Object module, const Caller& caller);
  void name_model(Object root);
  void collect(Object module, const std::string& prefix, std::vector<Object>& ancestors, Found& found);
  Caller& recent(Object module);
  void forget(Object weak_reference);
  void retire(Model& model);
  Place& place_nearest(Entry& entry, recording::NameId caller);
  static Object on_death(Object bound, Object arguments, Object keywords);

  Object module_class_;
  void (*on_naming_)(Object module);
  Object on_death_;
  // A cache for modules that have one path, so that most calls touch only one cache line.
  std::array<Caller, 1024> recent_{};
  std::unordered_map<Object, Entry> entries_;
  std::unordered_map<Object, Object> modules_by_reference_;
  std::set<std::string> top_names_in_use_;
  std::unordered_map<recording::NameId, std::string> prefixes_;
};

}  // namespace opscope::hooks::python
