#include "analysis/explain/step_contrast.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/wording.hpp"
#include "trace/model/name_cache.hpp"
#include "trace/stack/span_stack.hpp"

namespace opscope::analysis {
namespace {

// Each of the two steps has a span stack, which sees the spans clipped to that step. So self times cover only the step.
class StepContraster : public trace::Consumer {
 public:
  StepContraster(const TimedStep& slow, const TimedStep& typical)
      : sides_{{{slow, &NameContrast::slow}, {typical, &NameContrast::typical}}},
        last_end_ns_(std::max(slow.end_ns, typical.end_ns)) {}

  void track(const trace::Track& track) override {
    for (Side& side : sides_) side.stack.add_track(track);
  }

  [[gnu::flatten]] void begin(const trace::Track& track, const trace::Name& name, int64_t begin_ns,
                              const trace::Details& /*details*/) override {
    if (!is_followed(name, begin_ns)) return;
    for (Side& side : sides_) {
      if (begin_ns < side.step.end_ns) side.stack.begin(track);
    }
  }

  [[gnu::flatten]] void end(const trace::Track& track, const trace::Span& span) override {
    if (!is_followed(span.name, span.begin_ns)) return;
    for (Side& side : sides_) {
      if (span.begin_ns >= side.step.end_ns) continue;
      const int64_t begin_ns = std::max(span.begin_ns, side.step.begin_ns);
      const int64_t end_ns = std::max(begin_ns, std::min(span.end_ns, side.step.end_ns));
      const trace::Span clipped{span.name, begin_ns, end_ns, span.cut, span.details};
      const uint64_t self_ns = side.stack.end(track, clipped).self_ns;
      if (end_ns > begin_ns) add(row_of(span.name).*side.tally, clipped, self_ns);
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
  struct Side {
    const TimedStep& step;
    NameInStep NameContrast::*tally;
    trace::SpanStack<> stack{};
  };

  // Step spans have a different name in each step. Device scopes and syncs only repeat a span on the host.
  [[gnu::noinline]] static bool is_comparable(const trace::Name& name) {
    return !is_step_span(name) && name.category != trace::Category::kDeviceScope &&
           name.category != trace::Category::kSync;
  }

  bool is_followed(const trace::Name& name, int64_t begin_ns) {
    return begin_ns < last_end_ns_ && comparable_.get(name, [&] { return is_comparable(name); });
  }

  [[gnu::noinline]] static void add(NameInStep& tally, const trace::Span& span, uint64_t self_ns) {
    const int64_t duration_ns = span.end_ns - span.begin_ns;
    ++tally.count;
    tally.total_ns += duration_ns;
    tally.self_ns += static_cast<int64_t>(self_ns);
    if (duration_ns <= tally.longest_ns) return;
    tally.longest_ns = duration_ns;
    tally.site = site_of(span.details);
    tally.input_sizes = tensor_sizes(span.details.inputs);
  }

  [[gnu::noinline]] NameContrast& row_of(const trace::Name& name) {
    std::pair key(shortened(name.text), name.category);
    if (rows_.size() >= kMaxNames && !rows_.contains(key)) key.first = kOtherNames;
    const auto [entry, is_new] = rows_.try_emplace(key);
    if (is_new) std::tie(entry->second.name, entry->second.category) = key;
    return entry->second;
  }

  std::array<Side, 2> sides_;
  int64_t last_end_ns_;
  trace::NameCache<bool> comparable_;
  std::map<std::pair<std::string, trace::Category>, NameContrast> rows_;
};

std::string describe_contrast(const NameContrast& row) {
  const std::string site = row.slow.site.empty() ? "" : fmt::format(" ({})", row.slow.site);
  if (row.typical.count == 0) {
    return fmt::format("{}{} took {}, and does not run in a typical step", row.name, site,
                       format_duration(static_cast<uint64_t>(row.slow.total_ns)));
  }
  std::string text =
      fmt::format("{}{} took {} longer", row.name, site, format_duration(static_cast<uint64_t>(row.extra_self_ns())));
  if (row.category == trace::Category::kScope) text += " outside its operators";
  if (row.slow.count != row.typical.count) {
    text += fmt::format(", in {} instead of {}", count_of(row.slow.count, "call"), format_count(row.typical.count));
  }
  if (row.slow.input_sizes != row.typical.input_sizes) {
    text += fmt::format(", on inputs {} instead of {}", row.slow.input_sizes, row.typical.input_sizes);
  }
  return text;
}

}  // namespace

std::vector<std::string> describe_differences(const std::vector<NameContrast>& rows, uint64_t excess_ns) {
  const auto matters = [&](int64_t ns, unsigned percent) {
    return ns > 0 && static_cast<double>(ns) * 100 >= static_cast<double>(excess_ns) * percent;
  };
  const NameContrast* newcomer = nullptr;
  int64_t in_spans_ns = 0;
  for (const NameContrast& row : rows) {
    in_spans_ns += row.extra_self_ns();
    if (row.typical.count > 0 || !matters(row.slow.total_ns, 30)) continue;
    if (newcomer == nullptr || row.slow.total_ns > newcomer->slow.total_ns) newcomer = &row;
  }
  std::vector<std::string> differences;
  const int64_t outside_ns = static_cast<int64_t>(excess_ns) - in_spans_ns;
  if (matters(outside_ns, 50)) {
    differences.push_back(
        fmt::format("an extra {} was spent outside any operator, for example in Python code, I/O or a sleep",
                    format_duration(static_cast<uint64_t>(outside_ns))));
  }
  if (newcomer != nullptr) differences.push_back(describe_contrast(*newcomer));
  for (const NameContrast& row : rows) {
    if (differences.size() == 4 || !matters(row.extra_self_ns(), 10)) break;
    if (&row != newcomer) differences.push_back(describe_contrast(row));
  }
  if (differences.empty()) differences.emplace_back("the extra time is spread over many operators");
  return differences;
}

std::vector<NameContrast> contrast_steps(trace::Trace& trace, size_t process, const TimedStep& slow,
                                         const TimedStep& typical) {
  StepContraster contraster(slow, typical);
  trace.read_one(process, contraster);
  return contraster.take_rows();
}

}  // namespace opscope::analysis
