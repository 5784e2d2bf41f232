// A sink that ends the process if a stream breaks one of the model's rules.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <map>
#include <set>

#include "trace/trace.hpp"

namespace opscope::tests {

inline void require(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "broken rule: %s\n", rule);
  std::abort();
}

class Rules : public trace::Consumer {
 public:
  void process(const trace::Process& /*process*/) override {
    finish();
    tracks_.clear();
    launches_.clear();
  }

  void track(const trace::Track& track) override {
    require(tracks_.try_emplace(track.index).second, "a track is announced once");
  }

  void begin(const trace::Track& track, const trace::Name& name, int64_t begin_ns,
             const trace::Details& /*details*/) override {
    advance(track, begin_ns).open.push_back({&name, begin_ns});
  }

  void end(const trace::Track& track, const trace::Span& span) override {
    auto& open = advance(track, span.end_ns).open;
    require(!open.empty(), "an end has a begin");
    require(open.back().name == &span.name && open.back().begin_ns == span.begin_ns, "an end matches its begin");
    require(span.end_ns >= span.begin_ns, "a span ends no earlier than it begins");
    open.pop_back();
    ++spans_;
  }

  void launch(const trace::Track& track, const trace::Launch& launch) override {
    require(!state_of(track).open.empty(), "a launch happens in a span");
    require(launch.id != 0 && launches_.insert(launch.id).second, "a launch has an id of its own");
  }

  void dependency(const trace::Track& track, const trace::Dependency& dependency) override {
    const auto& open = state_of(track).open;
    if (std::holds_alternative<trace::WorksFor>(dependency.what)) return;
    require(!open.empty() && open.back().begin_ns <= dependency.ns, "a dependency happens in a span");
  }

  void flow(const trace::Track& track, const trace::Flow& /*flow*/) override {
    require(!state_of(track).open.empty(), "a flow happens in a span");
  }

  void gap(const trace::Track& track, const trace::Gap& gap) override {
    require(gap.begin_ns >= state_of(track).now_ns, "a gap begins no earlier than the event before it");
    require(gap.end_ns >= gap.begin_ns, "a gap ends no earlier than it begins");
  }

  void step(uint64_t /*number*/, int64_t begin_ns) override { require(begin_ns >= 0, "a step lies in the trace"); }

  void totals(const trace::Totals& totals) override {
    require(totals.count > 0 && totals.cut <= totals.count, "totals count their cut spans too");
    require(totals.min_ns <= totals.max_ns, "the shortest span is no longer than the longest");
    require(totals.self_ns <= totals.total_ns, "self time is part of total time");
    spans_ += totals.count;
  }

  // Returns the number of spans so far.
  uint64_t finish() const {
    for (const auto& [index, state] : tracks_) require(state.open.empty(), "every begin gets its end");
    return spans_;
  }

 private:
  struct Open {
    const trace::Name* name;
    int64_t begin_ns;
  };

  struct State {
    std::vector<Open> open;
    int64_t now_ns = 0;
  };

  State& state_of(const trace::Track& track) {
    const auto found = tracks_.find(track.index);
    require(found != tracks_.end(), "a track is announced before its first use");
    return found->second;
  }

  State& advance(const trace::Track& track, int64_t ns) {
    State& state = state_of(track);
    require(ns >= state.now_ns, "time never runs back on a track");
    state.now_ns = ns;
    return state;
  }

  std::map<uint32_t, State> tracks_;
  std::set<uint64_t> launches_;
  uint64_t spans_ = 0;
};

inline std::vector<trace::FileInfo> check_rules(trace::Trace& trace) {
  Rules rules;
  auto file_infos = trace.read(rules, [](double done) { require(done >= 0 && done <= 1, "progress is a share"); });
  uint64_t spans = 0;
  for (const trace::FileInfo& file_info : file_infos) spans += file_info.spans;
  require(rules.finish() == spans, "the file infos count the spans that were sent");
  return file_infos;
}

}  // namespace opscope::tests
