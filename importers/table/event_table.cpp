#include "importers/table/event_table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <span>
#include <stdexcept>
#include <unordered_set>

#include "importers/json/scanner.hpp"
#include "importers/table/plain_devices.hpp"
#include "trace/model/limit_hits.hpp"
#include "trace/names/foreign_names.hpp"

namespace opscope::importers {
namespace {

using trace::Category;

// What older versions of Kineto, its other back ends and Paddle call the categories.
constexpr std::array<std::pair<std::string_view, Category>, 20> kCategoryAliases{{
    {"Operator", Category::kOperator},
    {"operator", Category::kOperator},
    {"Kernel", Category::kKernel},
    {"Memcpy", Category::kCopy},
    {"memcpy", Category::kCopy},
    {"Memset", Category::kMemset},
    {"memset", Category::kMemset},
    {"Runtime", Category::kRuntimeCall},
    {"runtime", Category::kRuntimeCall},
    {"xpu_runtime", Category::kRuntimeCall},
    {"xpu_driver", Category::kDriverCall},
    {"mtia_runtime", Category::kRuntimeCall},
    {"privateuse1_runtime", Category::kRuntimeCall},
    {"privateuse1_driver", Category::kDriverCall},
    {"CudaRuntime", Category::kRuntimeCall},
    {"python", Category::kPython},
    {"PythonOp", Category::kPython},
    {"ProfileStep", Category::kScope},
    {"UserDefined", Category::kScope},
    {"PythonUserDefined", Category::kScope},
}};

Category category_named(std::string_view text) {
  const auto* const known = std::find(trace::kCategoryNames.begin(), trace::kCategoryNames.end(), text);
  if (known != trace::kCategoryNames.end()) return static_cast<Category>(known - trace::kCategoryNames.begin());
  for (const auto& [alias, category] : kCategoryAliases) {
    if (alias == text) return category;
  }
  return Category::kOther;
}

template <typename Items, typename Less>
void sort_if_needed(Items& items, Less less) {
  if (!std::is_sorted(items.begin(), items.end(), less)) std::sort(items.begin(), items.end(), less);
}

void find_time_range(EventTable& table) {
  std::optional<int64_t> first_ns = table.origin_ns;
  int64_t last_ns = first_ns.value_or(kEarliestNs);
  for (const Row& row : table.rows) {
    for (const Event& event : row.events) {
      first_ns = std::min(first_ns.value_or(kLatestNs), event.begin_ns);
      last_ns = std::max(last_ns, event.is_span() || event.kind == Event::Kind::kGap ? event.end_ns : event.begin_ns);
    }
    for (const EndEvent& end : row.ends) last_ns = std::max(last_ns, end.ns);
  }
  for (const StepMark& step : table.steps) {
    first_ns = std::min(first_ns.value_or(kLatestNs), step.begin_ns);
    last_ns = std::max(last_ns, step.begin_ns);
  }
  table.origin_ns = first_ns.value_or(0);
  table.last_ns = first_ns ? last_ns : 0;
  table.file_info.duration_ns = table.last_ns - first_ns.value_or(0);
}

// In a file that is not sorted by time, events with equal times are in no useful order, so an end is matched by its
// name. Its begin is one of the last few open spans, or comes later with this same time.
Event* begin_named_by(const EventTable& table, const EndEvent& end, const std::vector<Event*>& open,
                      std::span<Event> later) {
  constexpr size_t kMaxTied = 64;
  if (end.name == trace::Name::kNoIndex) return nullptr;
  const auto fits = [&](const Event& event) {
    return event.kind == Event::Kind::kBegin && table.names[event.name].text == table.names[end.name].text;
  };
  for (size_t back = 1; back <= std::min(open.size(), kMaxTied); ++back) {
    if (Event* event = open[open.size() - back]; fits(*event)) return event;
  }
  for (Event& event : later.first(std::min(later.size(), kMaxTied))) {
    if (event.begin_ns == end.ns && fits(event)) return &event;
  }
  return nullptr;
}

// An end without a name closes the latest begin that is open. Returns the number of ends that had no begin.
uint64_t pair_ends(EventTable& table, Row& row) {
  if (row.ends.empty()) return 0;
  const auto place = [](const Event& event) { return std::pair(event.begin_ns, event.order); };
  sort_if_needed(row.events, [&](const Event& a, const Event& b) { return place(a) < place(b); });
  sort_if_needed(row.ends,
                 [](const auto& a, const auto& b) { return std::tie(a.ns, a.order) < std::tie(b.ns, b.order); });
  uint64_t strays = 0;
  std::vector<Event*> open;
  Event* next = row.events.begin();
  for (const EndEvent& end : row.ends) {
    for (; next != row.events.end() && place(*next) < std::pair(end.ns, end.order); ++next) {
      if (next->kind == Event::Kind::kBegin) open.push_back(next);
    }
    Event* const named = begin_named_by(table, end, open, {next, row.events.end()});
    if (named == nullptr && open.empty()) {
      ++strays;
      continue;
    }
    Event& span = named != nullptr ? *named : *open.back();
    if (&span < next) open.erase(std::find(open.rbegin(), open.rend(), &span).base() - 1);
    span.kind = Event::Kind::kSpan;
    span.end_ns = end.ns;
    span.arguments = table.arguments.merge(span.arguments, end.arguments);
  }
  row.ends = {};
  return strays;
}

// Sorts parents before their children. A coarse clock can give both the same times. Then the operators' ids decide,
// whatever the order in the file. A step's span is always outermost.
void sort_events(const EventTable& table, Row& row) {
  const auto tie_break = [&](const Event& event) {
    const bool is_inner = trace::is_device_call(event.category) || trace::is_device_work(event.category);
    return std::tuple(!trace::names_step_span(table.names[event.name].text),
                      is_inner ? event.category : Category::kOperator,
                      table.arguments.integer(event.arguments, Key::kExternalId).value_or(0), event.order);
  };
  sort_if_needed(row.events, [&](const Event& a, const Event& b) {
    if (a.begin_ns != b.begin_ns) [[likely]] {
      return a.begin_ns < b.begin_ns;
    }
    if (!a.is_span() || !b.is_span()) return std::pair(!a.is_span(), a.order) < std::pair(!b.is_span(), b.order);
    return a.end_ns != b.end_ns ? a.end_ns > b.end_ns : tie_break(a) < tie_break(b);
  });
}

// A scope can begin inside one Python call and end inside another, and a device scope can overlap part of a kernel.
// Python calls and device scopes only describe the work, so they are the ones that move to an extra lane.
void set_aside_crossing_spans(Row& row) {
  const Category giving_way = row.is_stream() ? Category::kDeviceScope : Category::kPython;
  if (!row.has(giving_way)) return;
  std::vector<Event*> open;
  for (Event& event : row.events) {
    if (!event.is_span()) continue;
    while (!open.empty() && open.back()->end_ns < event.end_ns) {
      Event& crossed = *open.back();
      if (crossed.end_ns > event.begin_ns) {
        if (event.category == giving_way) break;
        crossed.aside = true;
      }
      open.pop_back();
    }
    if (event.category == giving_way) open.push_back(&event);
  }
}

// Returns how many there were.
uint64_t cut_open_spans(EventTable& table, Row& row) {
  constexpr size_t kMaxInFlight = 1000;
  uint64_t count = 0;
  for (Event& event : row.events) {
    if (event.kind != Event::Kind::kBegin) continue;
    event.kind = Event::Kind::kSpan;
    event.end_ns = table.last_ns;
    event.cut = true;
    ++count;
    if (table.file_info.in_flight.size() == kMaxInFlight) continue;
    table.file_info.in_flight.push_back({row.track.tid, row.track.name, table.names[event.name].text,
                                         static_cast<uint64_t>(event.end_ns - event.begin_ns)});
  }
  return count;
}

std::optional<int64_t> step_number(std::string_view name) {
  return trace::names_step_span(name) ? parse_integer(name.substr(name.find('#') + 1)) : std::nullopt;
}

void find_steps(EventTable& table) {
  std::vector<int64_t> numbers;
  for (const trace::Name& name : table.names) numbers.push_back(step_number(name.text).value_or(-1));
  for (const Row& row : table.rows) {
    if (row.is_stream()) continue;
    for (const Event& event : row.events) {
      if (!event.is_span() || numbers[event.name] < 0) continue;
      table.steps.push_back({static_cast<uint64_t>(numbers[event.name]), event.begin_ns});
    }
  }
  std::sort(table.steps.begin(), table.steps.end(), [](const StepMark& a, const StepMark& b) {
    return std::tie(a.begin_ns, a.number) < std::tie(b.begin_ns, b.number);
  });
  // Each process of a merged file marks the same steps.
  std::unordered_set<uint64_t> seen;
  std::erase_if(table.steps, [&](const StepMark& step) { return !seen.insert(step.number).second; });
  if (seen.empty()) return;
  const auto [first, last] = std::minmax_element(seen.begin(), seen.end());
  table.file_info.steps = {*first, *last};
}

}  // namespace

uint32_t EventTable::name(std::string_view category, std::string_view text) {
  const uint32_t id = name_ids_.intern(text, category_ids_.intern(category));
  if (id == names.size()) {
    const Category known = category_named(category);
    names.push_back({known, std::string(text), id, std::string(known == Category::kOther ? category : "")});
  }
  return id;
}

uint32_t EventTable::row(std::string_view pid, std::string_view tid) {
  const uint32_t id = row_ids_.intern(tid, pid_ids_.intern(pid));
  if (id == rows.size()) {
    rows.emplace_back().pid = pid;
    rows.back().tid = tid;
  }
  return id;
}

uint32_t EventTable::next_order() {
  if (++orders_ == 0) throw std::length_error("too many events");
  return orders_;
}

void EventTable::add(uint32_t row, Event event) {
  event.order = next_order();
  event.category = names[event.name].category;
  if (event.kind <= Event::Kind::kBegin) rows[row].categories |= 1U << static_cast<int>(event.category);
  rows[row].events.push_back(event);
}

void EventTable::add_export_fact(std::string_view key, std::string_view value) {
  is_export = true;
  if (const int64_t dropped = parse_whole_number(value).value_or(0); key == "dropped" && dropped > 0) {
    file_info.dropped.before_export = static_cast<uint64_t>(dropped);
  }
  if (const int64_t hits = parse_whole_number(value).value_or(0); key == "limit_hits" && hits > 0) {
    trace::count_hits(file_info, trace::limit::kBeforeExport, static_cast<uint64_t>(hits));
  }
  if (key == "complete" && value == "false") file_info.why_incomplete = "it was exported from an incomplete trace";
}

void EventTable::finish() {
  find_time_range(*this);
  find_plain_devices(*this);
  describe_tracks(*this);
  uint64_t strays = 0;
  uint64_t open = 0;
  for (Row& row : rows) {
    strays += pair_ends(*this, row);
    open += cut_open_spans(*this, row);
    sort_events(*this, row);
    set_aside_crossing_spans(row);
  }
  if (strays > 0)
    file_info.warnings.push_back(fmt::format("left out {} of its end events, which had no begin", strays));
  if (open > 0) file_info.warnings.push_back(fmt::format("{} of its spans never ended, and are cut at its end", open));
  find_steps(*this);
  link_launches(*this);
  find_collectives(*this);
}

size_t EventTable::size_bytes() const {
  size_t size = arguments.size_bytes() + 2 * name_ids_.size_bytes() + names.size() * sizeof(trace::Name) +
                launches.size() * (sizeof(trace::Launch) + 2 * sizeof(Link)) +
                syncs_and_copies.size() * 4 * sizeof(EventPlace) + collectives.size() * sizeof(trace::Collective);
  for (const Row& row : rows) size += sizeof row + row.events.size_bytes();
  return size;
}

}  // namespace opscope::importers
