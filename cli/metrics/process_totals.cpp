#include "cli/metrics/process_totals.hpp"

#include <algorithm>
#include <chrono>

#include "base/excess.hpp"
#include "base/text.hpp"
#include "exporters/text/text.hpp"
#include "trace/model/name_cache.hpp"
#include "trace/replay/recording_source.hpp"
#include "trace/stack/span_stack.hpp"

namespace opscope::cli {
namespace process_totals {
namespace {

constexpr size_t kFreeRows = 50;
constexpr size_t kMaxRows = 100;
constexpr double kShareForARow = 0.01;  // Once the free rows are taken.
constexpr uint64_t kFirstReadBytes = 2 << 20;
constexpr int64_t kDeviceDelayNs = 3'000'000'000;

// Adds up the self time and the calls of each name. A call counts in the stretch in which it ends.
class Tally final : public trace::Consumer {
 public:
  Tally(ProcessTotals& totals, int64_t to_ns) : totals_(totals), to_ns_(to_ns) {}

  void track(const trace::Track& track) override { stack_.add_track(track); }
  void begin(const trace::Track& track, const trace::Name& /*name*/, int64_t /*begin_ns*/,
             const trace::Details& /*details*/) override {
    stack_.begin(track);
  }
  void end(const trace::Track& track, const trace::Span& span) override {
    const uint64_t self_ns = stack_.end(track, span).self_ns;
    add(span.name, static_cast<double>(self_ns), span.cut && span.end_ns >= to_ns_ ? 0 : 1);
  }
  void totals(const trace::Totals& row) override {
    // A sample has no self time. Its total stands in for it.
    add(row.name, static_cast<double>(row.share < 1 ? row.total_ns : row.self_ns) / row.share,
        static_cast<double>(row.count - row.cut) / row.share);
  }
  void allocation(const trace::Track& /*track*/, const trace::Allocation& allocation) override {
    int64_t& latest_ns = allocated_ns_[std::string(allocation.device)];
    if (allocation.ns < latest_ns) return;
    latest_ns = allocation.ns;
    totals_.memory[std::string(allocation.device)] = {allocation.live_bytes, allocation.reserved_bytes};
  }

  BoundedTotals::Rows operators;
  BoundedTotals::Rows kernels;

 private:
  void add(const trace::Name& name, double ns, double calls) {
    NamedTotals* row = rows_.get(name, [&]() -> NamedTotals* {
      const bool is_work = trace::is_device_work(name.category);
      if (!is_work && name.category != trace::Category::kOperator) return nullptr;
      return &(is_work ? kernels : operators)[exporters::printable(clip_text(name.text, 200))];
    });
    if (row == nullptr) return;
    row->seconds += ns / 1e9;
    row->calls += calls;
  }

  ProcessTotals& totals_;
  const int64_t to_ns_;
  trace::SpanStack<> stack_;
  trace::NameCache<NamedTotals*> rows_;
  std::map<std::string, int64_t> allocated_ns_;
};

bool has_device(trace::Source& source) {
  if (!source.may_have_streams()) return false;
  trace::Consumer nothing;
  auto metadata = source.read(nothing, 0, {0, 0}, {}).metadata;
  return metadata["device"] == "cupti" || metadata["device"] == "events" || mentions(metadata["options"], "tracers=");
}

}  // namespace
}  // namespace process_totals

void BoundedTotals::add(const Rows& more) {
  using namespace process_totals;
  std::vector<const Rows::value_type*> largest_first;
  double all_seconds = 0;
  for (const auto& row : more) {
    largest_first.push_back(&row);
    all_seconds += row.second.seconds;
  }
  std::ranges::stable_sort(largest_first, std::greater(), [](const auto* row) { return row->second.seconds; });
  for (const auto* row : largest_first) {
    const size_t room = row->second.seconds >= kShareForARow * all_seconds ? kMaxRows : kFreeRows;
    NamedTotals& totals = rows_[rows_.contains(row->first) || rows_.size() < room ? row->first : "(other)"];
    totals.seconds += row->second.seconds;
    totals.calls += row->second.calls;
  }
}

void ProcessTotals::add_table(trace::Trace& trace) {
  process_totals::Tally tally(*this, 0);
  trace.read(tally);
  for (auto& [name, row] : tally.operators) {
    NamedTotals& known = table_[name];
    row = {std::max(row.seconds - known.seconds, 0.0), std::max(row.calls - known.calls, 0.0)};
    known = {known.seconds + row.seconds, known.calls + row.calls};
  }
  operators.add(tally.operators);
  const analysis::BusyTime busy = analysis::split_time(trace, 0);
  for (const auto part : analysis::BusyTime::kParts) split.*part = std::max(split.*part, busy.split.*part);
  const uint64_t busy_ns = split.total_ns() - split.idle_ns;
  split.idle_ns = std::max(split.idle_ns, excess(static_cast<uint64_t>(status.enabled_ns), busy_ns));
}

void ProcessTotals::add_stretch(trace::Trace& trace, int64_t covered_ns) {
  process_totals::Tally tally(*this, visits_.front().ns);
  trace.read(tally);
  operators.add(tally.operators);
  kernels.add(tally.kernels);
  const analysis::BusyTime busy = analysis::split_time(trace, 0);
  for (const auto part : analysis::BusyTime::kParts) split.*part += busy.split.*part;
  split.idle_ns += excess(static_cast<uint64_t>(covered_ns), busy.split.total_ns());
  for (size_t cause = 0; cause < stalls_ns.size(); ++cause) stalls_ns[cause] += busy.stalls_ns[cause];
}

void ProcessTotals::update(const JobStatus& now, bool waits_for_device) {
  if (now.path != status.path || now.enabled_ns < status.enabled_ns) *this = {};
  status = now;
  const int64_t wall_ns = std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
  const uint64_t skipped =
      visits_.empty() ? excess(now.size_bytes, process_totals::kFirstReadBytes) : visits_.front().size_bytes;
  std::vector<std::unique_ptr<trace::Source>> sources;
  trace::Source& source = *sources.emplace_back(trace::open_recording(now.path, now.mode == "trace" ? skipped : 0));
  process = source.process();
  if (!source.has_timeline()) {
    counted_since = static_cast<double>(source.start_wall_ns()) / 1e9;
    trace::Trace trace(std::move(sources), {});
    return add_table(trace);
  }
  if (visits_.empty()) {
    visits_.push_back({source.whole_from_ns(), skipped, 0});
    counted_since = static_cast<double>(source.start_wall_ns() + visits_.front().ns) / 1e9;
  }
  // What the threads recorded while the file was being opened may be missing, so the stretch ends before that.
  const int64_t end_ns = std::min(source.duration_ns(), wall_ns - source.start_wall_ns());
  visits_.push_back({std::max(end_ns, visits_.back().ns), now.size_bytes, now.enabled_ns});
  const int64_t delay_ns = waits_for_device && process_totals::has_device(source) ? process_totals::kDeviceDelayNs : 0;
  const Visit from = visits_.front();
  while (visits_.size() > 1 && visits_[1].ns + delay_ns <= std::max(end_ns, wall_ns - source.start_wall_ns()))
    visits_.pop_front();
  const Visit& to = visits_.front();
  const int64_t from_ns = std::max(from.ns, now.mode == "flight" ? source.whole_from_ns() : 0);
  const int64_t missed_ns = std::clamp(std::min(from_ns, to.ns) - from.ns, int64_t{0}, to.enabled_ns - from.enabled_ns);
  unread_ns += missed_ns;
  const int64_t enabled_ns = to.enabled_ns - from.enabled_ns - missed_ns;
  if (to.ns <= from_ns || from_ns > source.duration_ns()) {
    split.idle_ns += static_cast<uint64_t>(enabled_ns);
    return;
  }
  trace::Trace trace(std::move(sources), {from_ns, to.ns, std::nullopt});
  add_stretch(trace, from.enabled_ns == 0 ? std::min(enabled_ns, to.ns - from_ns) : enabled_ns);
}

}  // namespace opscope::cli
