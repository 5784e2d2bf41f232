// One process's time as two trees, by module and by call, in bounded memory. Use it from one thread at a time.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "trace/model/events.hpp"

namespace opscope::analysis {

struct FlameNode {
  uint32_t parent = 0;  // Comes earlier in the list. Node 0 is the root.
  std::string name;
  std::optional<trace::Category> category{};  // Nothing for a module.
  uint64_t count = 0;
  uint64_t host_ns = 0;    // With that of its children.
  uint64_t device_ns = 0;  // Of the work that it and they launched.
};

struct FlameGraph {
  std::vector<FlameNode> nodes;
  bool is_pruned = false;  // What is missing counts as its parent's own time.
};

class FlameTree {
 public:
  // The parent itself, if the tree is full.
  uint32_t child(uint32_t parent, std::string_view name, std::optional<trace::Category> category);
  // Its times are its own until take().
  FlameNode& operator[](uint32_t node) { return graph_.nodes[node]; }
  void note_pruned() { graph_.is_pruned = true; }
  FlameGraph take(size_t max_nodes);

 private:
  FlameGraph graph_{{FlameNode{0, "all"}}};
  std::unordered_map<std::string, uint32_t> children_;  // By parent, category and name.
  std::string key_;
};

class FlameBuilder : public trace::Consumer {
 public:
  void track(const trace::Track& track) override;
  void begin(const trace::Track& track, const trace::Name& name, int64_t begin_ns,
             const trace::Details& details) override;
  void end(const trace::Track& track, const trace::Span& span) override;
  void launch(const trace::Track& track, const trace::Launch& launch) override;

  FlameGraph take_by_call(size_t max_nodes) { return by_call_.take(max_nodes); }
  // Empty if the trace has no modules.
  FlameGraph take_by_module(size_t max_nodes) { return has_modules_ ? by_module_.take(max_nodes) : FlameGraph{}; }

 private:
  struct Open {
    uint32_t call = 0;
    uint32_t module = 0;  // The node of the module's outermost operator, or 0 outside operators.
    std::string_view module_path{};
    uint64_t children_ns = 0;
  };

  uint32_t module_node(std::string_view path);

  FlameTree by_call_;
  FlameTree by_module_;
  bool has_modules_ = false;
  std::vector<std::vector<Open>> stacks_;
};

}  // namespace opscope::analysis
