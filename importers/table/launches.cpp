// Finds the span on a thread that launched each piece of device work: the call with its correlation id, else the span
// that an arrow leads from, else the operator with its external id.
#include <algorithm>

#include "importers/table/event_table.hpp"
#include "trace/model/device_call.hpp"

namespace opscope::importers {
namespace {

using trace::Category;

struct Launcher {
  int64_t id;
  int64_t begin_ns;
  uint32_t row;
  uint32_t event;
};

// Spans by id. Ids can repeat, in a long run or a merged file.
class Launchers {
 public:
  // `collect(row, add)` calls add(id, span) for each span of the row that has an id.
  template <typename Collect>
  Launchers(const EventTable& table, Collect collect) {
    for (uint32_t index = 0; index < table.rows.size(); ++index) {
      const Row& row = table.rows[index];
      if (row.is_stream()) continue;
      collect(row, [&](int64_t id, const Event& span) {
        launchers_.push_back({id, span.begin_ns, index, static_cast<uint32_t>(&span - row.events.begin())});
      });
    }
    if (!std::is_sorted(launchers_.begin(), launchers_.end(), earlier)) {
      std::sort(launchers_.begin(), launchers_.end(), earlier);
    }
  }

  // Returns the last span with this id that began by `ns`. If there is none, returns the first with this id, because a
  // device's clock may be a little behind.
  const Launcher* find(int64_t id, int64_t ns) const {
    const Launcher* after = std::upper_bound(launchers_.begin(), launchers_.end(), Launcher{id, ns, 0, 0}, earlier);
    if (after != launchers_.begin() && after[-1].id == id) return after - 1;
    return after != launchers_.end() && after->id == id ? after : nullptr;
  }

 private:
  static constexpr auto earlier = [](const Launcher& a, const Launcher& b) {
    return std::tie(a.id, a.begin_ns) < std::tie(b.id, b.begin_ns);
  };

  FlatArray<Launcher> launchers_;
};

// Calls add(id, span) with the innermost span around each start of an arrow.
template <typename Add>
void add_arrow_starts(const Row& row, Add add) {
  std::vector<LaunchMark> starts(row.launch_starts.begin(), row.launch_starts.end());
  std::ranges::stable_sort(starts, {}, &LaunchMark::ns);
  std::vector<const Event*> begun;
  const Event* next = row.events.begin();
  for (const LaunchMark& start : starts) {
    for (; next != row.events.end() && next->begin_ns <= start.ns; ++next) {
      if (next->is_span()) begun.push_back(next);
    }
    while (!begun.empty() && begun.back()->end_ns < start.ns) begun.pop_back();
    if (!begun.empty()) add(start.id, *begun.back());
  }
}

class LaunchLinker {
 public:
  explicit LaunchLinker(EventTable& table) : table_(table) {}

  void link(Row& stream) {
    marks_sorted_ = false;
    for (uint32_t index = 0; index < stream.events.size(); ++index) {
      const Event& work = stream.events[index];
      if (!work.is_span() || !(trace::is_device_work(work.category) || work.category == Category::kSync)) continue;
      const Launcher* launcher = by_correlation(work);
      if (launcher == nullptr) launcher = by_arrow(stream, work);
      if (launcher == nullptr) launcher = by_external_id(work);
      if (launcher == nullptr) continue;
      Row& thread = table_.rows[launcher->row];
      const auto item = static_cast<uint32_t>(table_.launches.size());
      const int64_t device_ns = work.category == Category::kSync ? 0 : work.end_ns - work.begin_ns;
      table_.launches.push_back({uint64_t{item} + 1, thread.track.tid, launcher->begin_ns, device_ns});
      if (trace::DeviceCall::needs(work.category)) {
        table_.syncs_and_copies[item] = {static_cast<uint32_t>(&stream - table_.rows.data()), index};
      }
      stream.launches.push_back({index, item});
      thread.launches.push_back({launcher->event, item});
    }
  }

 private:
  int64_t id_of(const Event& event, Key key) const {
    return table_.arguments.integer(event.arguments, key).value_or(0);
  }

  Launchers spans_by(Key key, std::initializer_list<Category> categories) const {
    return {
        table_, [&](const Row& row, auto add) {
          for (const Event& event : row.events) {
            if (!event.is_span() || std::find(categories.begin(), categories.end(), event.category) == categories.end())
              continue;
            if (const int64_t id = id_of(event, key); id != 0) add(id, event);
          }
        }};
  }

  const Launcher* by_correlation(const Event& work) {
    // In opscope's own exports, an operator that launched work directly has a correlation id too.
    const Category direct = table_.is_export ? Category::kOperator : Category::kRuntimeCall;
    if (!calls_) calls_ = spans_by(Key::kCorrelation, {Category::kRuntimeCall, Category::kDriverCall, direct});
    return calls_->find(id_of(work, Key::kCorrelation), work.begin_ns);
  }

  const Launcher* by_arrow(Row& stream, const Event& work) {
    auto& marks = stream.launch_ends;
    const auto earlier = [](const LaunchMark& a, const LaunchMark& b) { return a.ns < b.ns; };
    if (!std::exchange(marks_sorted_, true)) std::sort(marks.begin(), marks.end(), earlier);
    const LaunchMark* mark = std::lower_bound(marks.begin(), marks.end(), LaunchMark{work.begin_ns, 0}, earlier);
    if (mark == marks.end() || mark->ns != work.begin_ns) return nullptr;
    if (!arrows_) arrows_.emplace(table_, [](const Row& row, auto add) { add_arrow_starts(row, add); });
    return arrows_->find(mark->id, work.begin_ns);
  }

  const Launcher* by_external_id(const Event& work) {
    const int64_t id = std::max(id_of(work, Key::kExternalId), id_of(work, Key::kOldExternalId));
    // Some versions of Kineto repeat the correlation id there, which would match an operator only by chance.
    if (id == 0 || id == id_of(work, Key::kCorrelation)) return nullptr;
    if (!operators_) operators_ = spans_by(Key::kExternalId, {Category::kOperator, Category::kScope});
    return operators_->find(id, work.begin_ns);
  }

  EventTable& table_;
  // Each is made when it is first needed.
  std::optional<Launchers> calls_;
  std::optional<Launchers> arrows_;
  std::optional<Launchers> operators_;
  bool marks_sorted_ = false;
};

}  // namespace

void link_launches(EventTable& table) {
  LaunchLinker linker(table);
  for (Row& row : table.rows) {
    if (row.is_stream()) linker.link(row);
  }
  for (Row& row : table.rows) {
    if (!std::is_sorted(row.launches.begin(), row.launches.end())) std::sort(row.launches.begin(), row.launches.end());
    row.launch_starts = {};
    row.launch_ends = {};
  }
}

}  // namespace opscope::importers
