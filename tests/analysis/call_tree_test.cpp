#include "analysis/call_tree.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <random>

#include "analysis/report/flame_graph.hpp"

namespace opscope::tests {
namespace {

using analysis::CallTree;
using LabelPath = std::vector<CallTree::Label>;

TEST(CallTree, AgreesWithATableOfWholeStacks) {
  std::mt19937_64 random(11);
  CallTree tree;
  std::map<LabelPath, uint64_t> self_ns{{{}, 0}};
  for (int sample = 0; sample < 500; ++sample) {
    LabelPath path;
    CallTree::NodeId node = CallTree::kRoot;
    for (uint64_t depth = 1 + random() % 5; depth > 0; --depth) {
      node = tree.child(node, path.emplace_back(static_cast<CallTree::Label>(random() % 3)));
      self_ns.try_emplace(path);
    }
    const uint64_t ns = random() % 1000;
    tree.add_self_time(node, {ns, 2 * ns});
    self_ns[path] += ns;
  }

  ASSERT_EQ(tree.size(), self_ns.size());
  const std::vector<CallTree::Times> totals = tree.total_times();
  for (CallTree::NodeId node = 0; node < tree.size(); ++node) {
    const LabelPath path = tree.path(CallTree::kRoot, node);
    uint64_t total_ns = 0;
    for (const auto& [other, ns] : self_ns) {
      if (other.size() >= path.size() && std::equal(path.begin(), path.end(), other.begin())) total_ns += ns;
    }
    EXPECT_EQ(tree[node].self.ns, self_ns.at(path));
    EXPECT_EQ(totals[node].ns, total_ns);
    EXPECT_EQ(totals[node].device_ns, 2 * total_ns);
  }
}

TEST(CallTree, GivesThePathBelowAnAncestor) {
  CallTree tree;
  const CallTree::NodeId ancestor = tree.child(CallTree::kRoot, 7);
  EXPECT_EQ(tree.path(ancestor, tree.child(tree.child(ancestor, 8), 9)), (LabelPath{8, 9}));
}

TEST(CallTree, StillFindsItsNodesWhenFullAndGivesTheParentForNewOnes) {
  CallTree tree(2);
  const CallTree::NodeId only = tree.child(CallTree::kRoot, 7);
  EXPECT_EQ(tree.child(CallTree::kRoot, 7), only);
  EXPECT_FALSE(tree.has_overflowed());
  EXPECT_EQ(tree.child(only, 8), only);
  EXPECT_TRUE(tree.has_overflowed());
  EXPECT_EQ(tree.size(), 2U);
}

TEST(FlameGraph, KeepsAllTimeWhenThereAreMoreNamesThanNodes) {
  const trace::Track track;
  analysis::FlameBuilder builder;
  builder.track(track);
  for (int64_t call = 0; call < 60'000; ++call) {
    const trace::Name name{trace::Category::kScope, std::to_string(call)};
    builder.begin(track, name, call * 10, trace::kNoDetails);
    builder.end(track, {name, call * 10, call * 10 + 3, false});
  }
  const analysis::FlameGraph graph = builder.take_by_call(100'000);
  EXPECT_TRUE(graph.is_pruned);
  ASSERT_EQ(graph.nodes.size(), 50'000U);
  EXPECT_EQ(graph.nodes.front().host_ns, 3U * 60'000);
  EXPECT_EQ(graph.nodes.back().name, "49998");
}

}  // namespace
}  // namespace opscope::tests
