#include "analysis/explain/step_contrast.hpp"

#include <algorithm>

#include "analysis/wording.hpp"

namespace opscope::analysis {
namespace {

class StepContraster : public trace::Consumer {
 public:
  StepContraster(const TimedStep& slow, const TimedStep& typical) : steps_{&slow, &typical} {}

  void track(const trace::Track& track) override {
    children_ns_.resize(std::max<size_t>(children_ns_.size(), track.index + 1));
  }

  void begin(const trace::Track& track, const trace::Name& /*name*/, int64_t /*begin_ns*/,
             const trace::Details& /*details*/) override {
    children_ns_[track.index].emplace_back();
  }

  void end(const trace::Track& track, const trace::Span& span) override {
    auto& stack = children_ns_[track.index];
    const auto children_ns = stack.back();
    stack.pop_back();
    for (size_t side = 0; side < steps_.size(); ++side) {
      const TimedStep& step = *steps_[side];
      const int64_t inside_ns = std::min(span.end_ns, step.end_ns) - std::max(span.begin_ns, step.begin_ns);
      if (inside_ns <= 0) continue;
      const bool counts = tells_of_work(span.name);
      if (!stack.empty()) stack.back()[side] += counts ? inside_ns : children_ns[side];
      if (!counts) continue;
      NameContrast& row = row_of(span.name);
      add(side == 0 ? row.slow : row.typical, span, inside_ns, children_ns[side]);
    }
  }

  std::vector<NameContrast> take_rows() {
    std::vector<NameContrast> rows;
    rows.reserve(rows_.size());
    for (auto& [key, row] : rows_) rows.push_back(std::move(row));
    std::stable_sort(rows.begin(), rows.end(), [](const NameContrast& a, const NameContrast& b) {
      return a.extra_self_ns() > b.extra_self_ns();
    });
    return rows;
  }

 private:
  // The others repeat what a host span says, or have a new name in each step.
  static bool tells_of_work(const trace::Name& name) {
    return !is_step_span(name) && name.category != trace::Category::kDeviceScope &&
           name.category != trace::Category::kSync;
  }

  static void add(NameInStep& tally, const trace::Span& span, int64_t inside_ns, int64_t children_ns) {
    ++tally.count;
    tally.total_ns += inside_ns;
    tally.self_ns += inside_ns - children_ns;
    if (inside_ns <= tally.longest_ns) return;
    tally.longest_ns = inside_ns;
    tally.site = site_of(span.details);
    tally.input_sizes = tensor_sizes(span.details.inputs);
  }

  NameContrast& row_of(const trace::Name& name) {
    std::pair key(shortened(name.text), name.category);
    if (rows_.size() >= kMaxNames && !rows_.contains(key)) key.first = kOtherNames;
    const auto [entry, is_new] = rows_.try_emplace(key);
    if (is_new) std::tie(entry->second.name, entry->second.category) = key;
    return entry->second;
  }

  std::array<const TimedStep*, 2> steps_;
  std::vector<std::vector<std::array<int64_t, 2>>> children_ns_;  // Of each track's open spans, in each step.
  std::map<std::pair<std::string, trace::Category>, NameContrast> rows_;
};

}  // namespace

std::vector<NameContrast> contrast_steps(trace::Trace& trace, size_t process, const TimedStep& slow,
                                         const TimedStep& typical) {
  StepContraster contraster(slow, typical);
  trace.read_one(process, contraster);
  return contraster.take_rows();
}

}  // namespace opscope::analysis
