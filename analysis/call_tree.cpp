#include "analysis/call_tree.hpp"

#include <algorithm>

namespace opscope::analysis {

CallTree::NodeId CallTree::add_child(NodeId parent, Label label) {
  if (is_full()) {
    has_overflowed_ = true;
    return parent;
  }
  nodes_.push_back({parent, label});
  return children_[key_of(parent, label)] = static_cast<NodeId>(nodes_.size() - 1);
}

std::vector<CallTree::Label> CallTree::path(NodeId ancestor, NodeId node) const {
  std::vector<Label> labels;
  for (; node != ancestor && node != kRoot; node = nodes_[node].parent) labels.push_back(nodes_[node].label);
  std::reverse(labels.begin(), labels.end());
  return labels;
}

std::vector<CallTree::Times> CallTree::total_times() const {
  std::vector<Times> totals;
  totals.reserve(nodes_.size());
  for (const Node& node : nodes_) totals.push_back(node.self);
  for (size_t node = nodes_.size() - 1; node > kRoot; --node) {
    totals[nodes_[node].parent].ns += totals[node].ns;
    totals[nodes_[node].parent].device_ns += totals[node].device_ns;
  }
  return totals;
}

}  // namespace opscope::analysis
