#include "analysis/graph/edges.hpp"

#include <algorithm>
#include <set>

namespace opscope::analysis {
namespace {

using EdgesByThread = std::map<uint32_t, std::vector<Edge>>;

void add_edges(std::vector<Edge>& edges, const trace::Window& window, Edge::Kind kind, size_t index) {
  if (window.from_ns > window.to_ns) return;
  edges.push_back({window.from_ns, kind, true, index});
  edges.push_back({window.to_ns, kind, false, index});
}

// Returns the union of the windows.
std::vector<trace::Window> united(std::vector<trace::Window> windows) {
  std::ranges::sort(windows, {}, &trace::Window::from_ns);
  std::vector<trace::Window> joined;
  for (const trace::Window& window : windows) {
    if (joined.empty() || window.from_ns > joined.back().to_ns) joined.push_back(window);
    joined.back().to_ns = std::max(joined.back().to_ns, window.to_ns);
  }
  return joined;
}

// Within a scope, the turns of its own step get faster, and so does the time in which that step awaits something.
void plan_scopes(Stage& stage, size_t change, const std::vector<std::vector<trace::Turn>>& turns,
                 EdgesByThread& edges) {
  const Timeline& timeline = stage.timeline;
  std::map<std::pair<uint32_t, size_t>, std::vector<trace::Window>> by_owner;
  for (const LooseScope& scope : stage.effects.reach(change).loose_scopes()) {
    const size_t step = timeline.steps_take_turns ? timeline.steps.owner_of(scope.tid, scope.window.from_ns) : 0;
    if (step != trace::Steps::kNone) by_owner[{scope.tid, step}].push_back(scope.window);
  }
  for (auto& [owner, windows] : by_owner) {
    for (const trace::Window& window : united(std::move(windows))) {
      if (!timeline.steps_take_turns) {
        add_edges(edges[owner.first], window, Edge::Kind::kScope, change);
        continue;
      }
      const trace::Window in_step = window.intersect(timeline.steps.list[owner.second].host);
      int64_t awaited_ns = in_step.to_ns - in_step.from_ns;
      for (const trace::Turn& turn : turns[owner.second]) {
        const trace::Window both = in_step.intersect({turn.begin_ns, turn.end_ns});
        add_edges(edges[turn.tid], both, Edge::Kind::kScope, change);
        awaited_ns -= std::max<int64_t>(both.to_ns - both.from_ns, 0);
      }
      stage.steps.shorten_awaits(owner.second, static_cast<double>(std::max<int64_t>(awaited_ns, 0)) *
                                                   (1 - stage.effects.changes()[change].kept));
    }
  }
}

}  // namespace

EdgesByThread plan_edges(Stage& stage, uint32_t main_tid) {
  const trace::Steps& steps = stage.timeline.steps;
  EdgesByThread edges;
  std::vector<std::vector<trace::Turn>> turns(stage.timeline.steps_take_turns ? steps.list.size() : 0);
  for (const trace::Turn& turn : steps.turns) {
    const size_t step = steps.index_of(turn.number);
    if (step >= turns.size() || turn.tid == trace::Turn::kAnyThread) continue;
    turns[step].push_back(turn);
    add_edges(edges[turn.tid], steps.list[step].host.intersect({turn.begin_ns, turn.end_ns}), Edge::Kind::kTurn, step);
  }
  for (size_t change = 0; change < stage.effects.changes().size(); ++change) plan_scopes(stage, change, turns, edges);
  std::set<uint32_t> known;
  for (const ThreadTape& tape : stage.timeline.threads) known.insert(tape.tid);
  for (size_t index = 0; index < steps.list.size(); ++index) {
    const trace::Step& step = steps.list[index];
    add_edges(edges[known.contains(step.tid) ? step.tid : main_tid], step.host, Edge::Kind::kStep, index);
  }
  for (auto& [tid, own] : edges) {
    std::ranges::stable_sort(own, {}, &Edge::ns);
    std::reverse(own.begin(), own.end());
  }
  return edges;
}

}  // namespace opscope::analysis
