// A span stack that also works out which activity each open span stands for, and where in the program it lies.
//
// A span's activity depends on its name and on the spans around it. For example, a copy inside an operator is part of
// that operator's compute, but a sync inside it is a wait. Every collector builds on this classification.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "analysis/explain/activity_log.hpp"
#include "analysis/samples/sample_marker.hpp"
#include "trace/stack/span_stack.hpp"

namespace opscope::analysis {

// The most entries in a table that is keyed by name. It bounds the memory used for a job that keeps making up names.
inline constexpr size_t kMaxNames = 10'000;

// Numbers the places in the program that a finding can point to: scopes, and the calls that made a sync.
class Labels {
 public:
  // Returns 0, the empty label, for a new text once there are kMaxNames labels.
  uint16_t number_of(const std::string& text);
  const std::string& operator[](uint16_t number) const { return texts_[number]; }
  // How often number_of() found the table full.
  uint64_t left_out() const { return left_out_; }

 private:
  std::vector<std::string> texts_{""};
  std::unordered_map<std::string, uint16_t> numbers_;
  uint64_t left_out_ = 0;
};

// The results of the functions in analysis/activity.hpp for one name, computed once.
struct NameTraits {
  Activity activity;
  uint16_t label;  // Not 0 for a scope.
  bool is_step_span;
  bool is_copy_call;
  bool is_frame_compilation;
  std::optional<uint32_t> compilations_before;
  SpanRole role;
  bool checks_for_nan;
  bool is_launch_call;
  bool is_backward_node;
  bool is_fsdp_hook;
};

struct SpanState {
  TrackState state;
  const trace::Name* outermost_operator = nullptr;  // Among this span and the spans around it.
  uint64_t last_launch = 0;                         // The id of the span's latest launch, or 0.
};

// Returns the label for a sync: the operator that caused it, and its module and line if they are known.
std::string sync_label_text(const SpanState& span, const trace::Name& name, const trace::Details& details);

class ActivityStack {
 public:
  explicit ActivityStack(Labels& labels) : labels_(labels) {}

  // The result is valid until the next call.
  const NameTraits& traits_of(const trace::Name& name) {
    return name.index < traits_.size() && traits_[name.index] ? *traits_[name.index] : compute_traits(name);
  }

  // Opens a span and classifies it. Returns false for a span that says nothing about the use of time, such as a scope
  // on a stream. Such a span has its parent's state.
  bool begin(const trace::Track& track, const trace::Name& name, const NameTraits& traits,
             const trace::Details& details);

  trace::SpanStack<SpanState>& spans() { return spans_; }

 private:
  [[gnu::noinline]] const NameTraits& compute_traits(const trace::Name& name);

  Labels& labels_;
  trace::SpanStack<SpanState> spans_;
  std::vector<std::optional<NameTraits>> traits_;  // By the name's index.
  std::optional<NameTraits> unindexed_traits_;     // Of the last name that had no index.
};

}  // namespace opscope::analysis
