// A tree with one node for each distinct call stack, and the time spent at each. Both flame graphs are built from it:
// the one in the HTML report and the folded export.
//
// A node is identified by its parent and its label. A label is a number that the caller assigns to a frame's text.
// Nodes are numbered in the order of creation, so a parent always has a lower number than its children.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <unordered_map>
#include <vector>

namespace opscope::analysis {

class CallTree {
 public:
  using NodeId = uint32_t;
  using Label = uint32_t;
  static constexpr NodeId kRoot = 0;

  struct Times {
    uint64_t ns = 0;
    uint64_t device_ns = 0;  // Of launched device work.
  };

  struct Node {
    NodeId parent = kRoot;
    Label label = 0;  // Has no meaning for the root.
    uint64_t calls = 0;
    Times self{};  // Without the node's children.
  };

  // `max_nodes` includes the root.
  explicit CallTree(size_t max_nodes = std::numeric_limits<NodeId>::max()) : max_nodes_(max_nodes) {}

  // Finds or adds the child with this label. If the child is new and the tree is full, returns the parent, whose self
  // time then includes the child's.
  NodeId child(NodeId parent, Label label) {
    const auto found = children_.find(key_of(parent, label));
    return found != children_.end() ? found->second : add_child(parent, label);
  }

  void add_call(NodeId node) { ++nodes_[node].calls; }
  void add_self_time(NodeId node, Times times) {
    nodes_[node].self.ns += times.ns;
    nodes_[node].self.device_ns += times.device_ns;
  }

  const Node& operator[](NodeId node) const { return nodes_[node]; }
  size_t size() const { return nodes_.size(); }
  bool is_full() const { return nodes_.size() >= max_nodes_; }
  // Whether child() has ever had to return the parent.
  bool has_overflowed() const { return has_overflowed_; }

  // Returns the labels on the way from `ancestor` down to `node`, without the ancestor's own.
  std::vector<Label> path(NodeId ancestor, NodeId node) const;
  // Returns each node's times including all of its descendants, indexed by node.
  std::vector<Times> total_times() const;

 private:
  static uint64_t key_of(NodeId parent, Label label) { return uint64_t{parent} << 32 | label; }
  NodeId add_child(NodeId parent, Label label);

  size_t max_nodes_;
  bool has_overflowed_ = false;
  std::vector<Node> nodes_{Node{}};
  std::unordered_map<uint64_t, NodeId> children_;
};

}  // namespace opscope::analysis
