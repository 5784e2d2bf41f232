#include "analysis/explain/collectors/tiny_operators.hpp"

#include <algorithm>
#include <map>

#include "analysis/wording.hpp"

namespace opscope::analysis {
namespace {

// A longer pause between two tiny operators is other work, and not the cost of calling them.
constexpr int64_t kMaxCallGapNs = 50'000;

Calls& calls_named(std::map<std::string, Calls>& table, const std::string& name) {
  return table[table.size() < kMaxNames || table.contains(name) ? name : std::string(kOtherNames)];
}

}  // namespace

void TinyOperatorCollector::track(const trace::Track& track) {
  run_end_ns_.resize(std::max<size_t>(run_end_ns_.size(), track.index + 1));
}

void TinyOperatorCollector::end(const SpanEnd& event) {
  const bool is_outermost = event.parent.state.activity == Activity::kNothing && event.ends_activity();
  if (!is_outermost || event.activity() == Activity::kCompilation) return;
  const trace::Span& span = event.span;
  if (span.name.category == trace::Category::kOperator && span.end_ns - span.begin_ns < kTinyOperatorNs &&
      event.activity() != Activity::kCommunication) {
    add(event);
  } else {
    run_end_ns_[event.track.index].reset();
  }
}

void TinyOperatorCollector::totals(const trace::Totals& totals, const NameTraits& /*traits*/, const Calls& calls) {
  if (totals.name.category != trace::Category::kOperator || totals.sum_ns >= totals.count * kTinyOperatorNs) return;
  stats_.calls_of(Activity::kTinyOperators).add(calls);
  row_of(totals.name).add(calls);
}

void TinyOperatorCollector::add(const SpanEnd& event) {
  const trace::Span& span = event.span;
  std::optional<int64_t>& run_end_ns = run_end_ns_[event.track.index];
  const bool continues_run = run_end_ns && span.begin_ns - *run_end_ns < kMaxCallGapNs;
  const int64_t from_ns = continues_run ? *run_end_ns : span.begin_ns;
  run_end_ns = span.end_ns;
  stats_.log.set(tiny_operator_track(event.track.index), from_ns, {Activity::kTinyOperators});
  stats_.log.set(tiny_operator_track(event.track.index), span.end_ns, {});

  const uint64_t duration_ns = event.duration_ns();
  stats_.calls_of(Activity::kTinyOperators).add(duration_ns);
  rows_.get(span.name, [&] { return &row_of(span.name); })->add(duration_ns);
  if (span.details.stack != last_stack_ || span.details.module != last_module_) change_site(span.details);
  if (last_site_ != nullptr) last_site_->add(duration_ns);
}

Calls& TinyOperatorCollector::row_of(const trace::Name& name) {
  return calls_named(stats_.tiny_by_name, shortened(name.text));
}

void TinyOperatorCollector::change_site(const trace::Details& details) {
  last_stack_ = details.stack;
  last_module_ = details.module;
  const std::string site = site_of(details);
  last_site_ = site.empty() ? nullptr : &calls_named(stats_.tiny_by_site, site);
}

}  // namespace opscope::analysis
