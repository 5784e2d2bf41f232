// Collects the spans of one process in a window, for a timeline in the report. If there are too many, it keeps the
// longest.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "analysis/graph/path_log.hpp"
#include "trace/model/events.hpp"
#include "trace/stack/span_stack.hpp"

namespace opscope::analysis {

struct ExcerptSpan {
  uint32_t track;
  uint32_t depth;
  int64_t begin_ns;
  int64_t end_ns;
  std::string name;
  std::optional<trace::Category> category;  // Empty for a gap, in which records were lost.
  std::string description{};
  std::optional<trace::Launch> launch{};
};

struct TimelineExcerpt {
  std::string title;
  trace::Window window;
  std::vector<trace::Track> tracks{};  // By index.
  std::vector<ExcerptSpan> spans{};    // Longest first.
  uint64_t spans_left_out = 0;
  std::vector<PathRun> critical_path{};
};

// Returns a span's details as a text of bounded length.
using DescribeSpan = std::function<std::string(const trace::Track&, const trace::Span&)>;

class ExcerptBuilder : public trace::Consumer {
 public:
  ExcerptBuilder(std::string title, trace::Window window, size_t max_spans, DescribeSpan describe)
      : excerpt_{std::move(title), window}, max_spans_(max_spans), describe_(std::move(describe)) {}

  void track(const trace::Track& track) override;
  void begin(const trace::Track& track, const trace::Name& name, int64_t begin_ns,
             const trace::Details& details) override;
  void end(const trace::Track& track, const trace::Span& span) override;
  void gap(const trace::Track& track, const trace::Gap& gap) override;

  TimelineExcerpt take();

 private:
  // Returns whether to keep a span with these times. If the excerpt is full, it drops a shorter span to make room.
  bool make_room(int64_t begin_ns, int64_t end_ns);
  void keep(ExcerptSpan span);

  TimelineExcerpt excerpt_;  // Until take(), its spans are a heap with the shortest on top.
  size_t max_spans_;
  DescribeSpan describe_;
  trace::SpanStack<> stack_;
};

}  // namespace opscope::analysis
