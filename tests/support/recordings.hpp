// Writes recordings through the tracers' own entry points, and reads them back while checking the model's rules.
#pragma once

#include <fcntl.h>
#include <gtest/gtest.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "hooks/operators/operators.hpp"
#include "hooks/operators/scopes.hpp"
#include "recording/store/recorder.hpp"
#include "tests/support/folder.hpp"
#include "trace/trace.hpp"

namespace opscope::tests {

// What the LibTorch hook does for one dispatched call. `name` must be a literal.
class Operator {
 public:
  explicit Operator(const char* name) {
    const hooks::Host& host = hooks::operator_host();
    if (host.begin_operator(name, this)) return;
    EXPECT_TRUE(host.learn_operator(name, name) && host.begin_operator(name, this)) << name;
  }
  Operator(const Operator&) = delete;
  Operator& operator=(const Operator&) = delete;
  ~Operator() { hooks::operator_host().end_operator(this); }

 private:
  [[maybe_unused]] uint64_t aligns_the_address_ = 0;
};

inline void run_operators(const char* name, int count) {
  for (int call = 0; call < count; ++call) const Operator op(name);
}

inline recording::Key begin_scope(std::string_view name) {
  return hooks::begin_keyed(recording::Category::kScope, name);
}

struct SeenSpan {
  std::string name;
  std::string parent;
  trace::Track track;
  int64_t begin_ns;
  int64_t end_ns;
  bool cut;
};

struct Seen : trace::Consumer {
  void track(const trace::Track& track) override { EXPECT_TRUE(tracks.try_emplace(track.index).second); }

  void begin(const trace::Track& track, const trace::Name& name, int64_t begin_ns,
             const trace::Details& /*details*/) override {
    advance(track, begin_ns).open.push_back(name.text);
  }

  void end(const trace::Track& track, const trace::Span& span) override {
    auto& open = advance(track, span.end_ns).open;
    ASSERT_FALSE(open.empty());
    ASSERT_EQ(open.back(), span.name.text);
    open.pop_back();
    spans.push_back({span.name.text, open.empty() ? "" : open.back(), track, span.begin_ns, span.end_ns, span.cut});
  }

  void gap(const trace::Track& /*track*/, const trace::Gap& /*gap*/) override { ++gaps; }

  size_t count(const std::string& name) const {
    return static_cast<size_t>(
        std::count_if(spans.begin(), spans.end(), [&](const auto& s) { return s.name == name; }));
  }

  const SeenSpan& only(const std::string& name) const {
    if (count(name) != 1) throw std::runtime_error(std::to_string(count(name)) + " spans are named " + name);
    return *std::find_if(spans.begin(), spans.end(), [&](const auto& span) { return span.name == name; });
  }

  struct TrackState {
    std::vector<std::string> open;
    int64_t now_ns = 0;
  };

  TrackState& advance(const trace::Track& track, int64_t ns) {
    TrackState& state = tracks.at(track.index);
    EXPECT_GE(ns, state.now_ns);
    state.now_ns = ns;
    return state;
  }

  std::map<uint32_t, TrackState> tracks;
  std::vector<SeenSpan> spans;
  size_t gaps = 0;
  trace::FileInfo file_info;
};

inline Seen read_back(const std::string& path) {
  Seen seen;
  seen.file_info = trace::Trace({path}).read(seen).at(0);
  for (const auto& [index, state] : seen.tracks) EXPECT_TRUE(state.open.empty());
  EXPECT_EQ(seen.file_info.spans, seen.spans.size());
  return seen;
}

class RecordingTest : public testing::Test {
 protected:
  void start(const recording::RecorderSettings& settings = {}) {
    recorder_ = std::make_unique<recording::Recorder>(File(path_, O_RDWR | O_CREAT | O_TRUNC), path_, settings);
    recorder_->enable();
  }

  Seen stop() {
    recorder_.reset();
    return read_back(path_);
  }

  Folder folder_;
  std::string path_ = folder_ / "run.opscope";
  std::unique_ptr<recording::Recorder> recorder_;
};

inline recording::RecorderSettings with_buffer(uint64_t size) {
  recording::RecorderSettings settings;
  settings.buffer_size = size;
  return settings;
}

}  // namespace opscope::tests
