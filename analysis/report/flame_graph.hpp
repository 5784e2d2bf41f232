// Builds the report's flame graphs for one process, in bounded memory: by call stack, by module and by Python function.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "analysis/call_tree.hpp"
#include "trace/model/events.hpp"
#include "trace/model/name_cache.hpp"
#include "trace/stack/launchers.hpp"
#include "trace/stack/span_stack.hpp"

namespace opscope::analysis {

struct FlameNode {
  uint32_t parent = 0;  // The index of an earlier node. Node 0 is the root.
  std::string name;
  std::optional<trace::Category> category{};  // Empty for a module.
  uint64_t count = 0;
  uint64_t host_ns = 0;    // Includes the node's children.
  uint64_t device_ns = 0;  // Device work launched by the node and its children.
};

struct FlameGraph {
  std::vector<FlameNode> nodes;
  bool is_pruned = false;  // Some nodes were left out. Their time shows as their parent's self time.
};

// A call tree of bounded size, with the name and category of each label.
struct LabelledTree {
  LabelledTree();

  CallTree::Label label_of(std::string_view name, std::optional<trace::Category> category);
  // Returns the `max_nodes` largest nodes.
  FlameGraph to_graph(size_t max_nodes) const;

  CallTree tree;

 private:
  std::vector<std::pair<std::string, std::optional<trace::Category>>> labels_;
  std::unordered_map<std::string, CallTree::Label> label_ids_;  // The key is a category's byte and a name.
  std::string key_;
};

// Returns the graph of Python's functions, which is empty if the samples have no stacks.
FlameGraph flame_of_samples(const trace::Samples& samples, size_t max_nodes);

class FlameBuilder : public trace::Consumer {
 public:
  void track(const trace::Track& track) override { stack_.add_track(track); }
  void begin(const trace::Track& track, const trace::Name& name, int64_t begin_ns,
             const trace::Details& details) override;
  void end(const trace::Track& track, const trace::Span& span) override;
  void launch(const trace::Track& track, const trace::Launch& launch) override;

  FlameGraph take_by_call(size_t max_nodes);
  // Returns an empty graph if the trace has no modules.
  FlameGraph take_by_module(size_t max_nodes) { return has_modules_ ? by_module_.to_graph(max_nodes) : FlameGraph{}; }

 private:
  // The nodes that a span's time is added to.
  struct Nodes {
    CallTree::NodeId call = CallTree::kRoot;
    CallTree::NodeId module = CallTree::kRoot;  // The module's outermost operator, or the root outside operators.
    std::string_view module_path{};
  };

  void add_device_work(const trace::Name& name, const trace::Details& details);
  CallTree::NodeId module_node(std::string_view path);

  trace::SpanStack<Nodes> stack_;
  trace::Launchers<std::pair<CallTree::NodeId, CallTree::NodeId>> launchers_;  // By call, and by module.
  LabelledTree by_call_;
  LabelledTree by_module_;
  trace::NameCache<CallTree::Label> call_labels_;
  trace::NameCache<CallTree::Label> operator_labels_;  // In by_module_.
  std::string last_module_path_;                       // Consecutive operators are often in the same module.
  std::optional<CallTree::NodeId> last_module_node_;
  bool has_modules_ = false;
  bool has_too_deep_calls_ = false;
  bool lacks_kernels_ = false;
};

}  // namespace opscope::analysis
