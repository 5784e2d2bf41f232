#include "importers/chrome/events.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "trace/model/limit_hits.hpp"
#include "trace/names/foreign_names.hpp"

namespace opscope::importers {
namespace {

Token* part_named(ChromeEvent& event, std::string_view key) {
  if (same_text(key, "ph")) return &event.phase;
  if (same_text(key, "ts")) return &event.ts;
  if (same_text(key, "pid")) return &event.pid;
  if (same_text(key, "tid")) return &event.tid;
  if (same_text(key, "cat")) return &event.category;
  if (same_text(key, "dur")) return &event.dur;
  if (same_text(key, "name")) return &event.name;
  if (same_text(key, "id") || same_text(key, "id2")) return &event.id;
  if (same_text(key, "bp")) return &event.binding;
  return nullptr;
}

// Returns a numeric id as it is, whether or not it was quoted. Any other id is hashed.
int64_t flow_id(const Token& id) {
  // A quoted id is not parsed as a float, because a string such as "1e5" is more likely hexadecimal.
  if (const auto number = id.is_string() ? parse_integer(id.text) : parse_whole_number(id.text)) return *number;
  return static_cast<int64_t>(std::hash<std::string_view>{}(id.text) >> 11);  // 53 bits, which a double holds exactly.
}

bool is_float(const Token& id) { return !id.is_string() && !parse_integer(id.text); }

// Returns the id as text, so that 7 and 7.0 give the same result.
std::string id_text(const Token& id) {
  std::string scratch;
  const auto number = is_float(id) ? parse_whole_number(id.text) : std::nullopt;
  return number ? std::to_string(*number) : std::string(id.plain(scratch));
}

bool is_launch_arrow(const ChromeEvent& event) {
  const std::string_view category = event.category.text;
  return same_text(category, "ac2g") || category == "async_cpu_to_gpu" || category == "async_gpu" ||
         event.name.text == "launch";
}

// Paddle repeats a span's times in its arguments, and appends its duration to its name, as in "relu[12.500 us]".
bool is_from_paddle(const ChromeEvent& event) {
  return event.name.text.ends_with("s]") && event.argument("start_time") != nullptr &&
         event.argument("end_time") != nullptr;
}

}  // namespace

// Inlining everything and working on a copy of the scanner lets the compiler keep the position in a register.
[[gnu::flatten]] bool ChromeEvent::scan(JsonScanner& original) {
  JsonScanner scanner = original;
  phase = category = name = pid = tid = ts = dur = id = binding = {};
  arguments.clear();
  const bool is_whole = scanner.object([&](const Token& key) {
    Token* const part = part_named(*this, key.text);
    Token ignored;
    if (part != nullptr || !same_text(key.text, "args") || scanner.peek() != '{') {
      return scanner.value(part != nullptr ? *part : ignored);
    }
    return scanner.object(
        [&](const Token& inner) { return scanner.value(arguments.emplace_back(inner, ignored).second); });
  });
  original = scanner;
  return is_whole;
}

const Token* ChromeEvent::argument(std::string_view key) const {
  for (const auto& [its_key, value] : arguments) {
    if (same_text(its_key.text, key)) return &value;
  }
  return nullptr;
}

uint32_t ChromeEvents::row_of(const ChromeEvent& event) {
  const std::string_view pid = event.pid.plain(scratch_);
  const std::string_view tid = event.tid.plain(other_scratch_);
  if (!last_row_ || !same_text(table_.rows[*last_row_].tid, tid) || !same_text(table_.rows[*last_row_].pid, pid)) {
    last_row_ = is_float(event.pid) || is_float(event.tid) ? table_.row(id_text(event.pid), id_text(event.tid))
                                                           : table_.row(pid, tid);
  }
  return *last_row_;
}

uint32_t ChromeEvents::name_of(const ChromeEvent& event) {
  std::string_view name = event.name.plain(scratch_);
  if (is_from_paddle(event)) name = name.substr(0, name.rfind('['));
  const Token* own = event.argument(trace::kOwnCategoryKey);
  return table_.name((own != nullptr ? *own : event.category).plain(other_scratch_), name);
}

uint32_t ChromeEvents::end_name_of(const ChromeEvent& event) {
  return event.name.text.empty() ? trace::Name::kNoIndex : name_of(event);
}

Arguments ChromeEvents::arguments_of(const ChromeEvent& event) {
  const bool from_paddle = is_from_paddle(event);
  for (const auto& [key, value] : event.arguments) {
    if (same_text(key.text, trace::kOwnCategoryKey) ||
        (from_paddle && (key.text == "start_time" || key.text == "end_time")))
      continue;
    Field field{table_.arguments.key(key.plain(scratch_)),
                value.is_string() ? Field::Kind::kString : Field::Kind::kJson, 0, value.plain(other_scratch_)};
    const bool is_word = value.kind == Token::Kind::kWord;
    const bool may_be_number = is_word || field.key <= Key::kStream || event.phase.text[0] == 'C';
    // The keys up to kStream hold ids, so 4.0 means 4. Under any other key, 4.0 may be a measurement and stays a float.
    const auto parse = field.key <= Key::kStream ? parse_whole_number : parse_integer;
    if (const auto integer = may_be_number ? parse(value.text) : std::nullopt) {
      field = {field.key, Field::Kind::kInteger, *integer};
    } else if (const auto real = may_be_number ? parse_real(value.text) : std::nullopt; real && std::isfinite(*real)) {
      field = {field.key, Field::Kind::kReal, std::bit_cast<int64_t>(*real)};
    }
    if (value.text.size() > kMaxValueListBytes && field.key >= Key::kInputDims && field.key <= Key::kOutputTypes) {
      trace::count_hits(table_.file_info, trace::limit::kShapeValues, 1);
    }
    table_.arguments.add(field);
  }
  return table_.arguments.finish();
}

void ChromeEvents::add(const ChromeEvent& event) {
  if (event.phase.text.size() != 1) {
    // Some writers end the list with an empty object to avoid a trailing comma. That does not count as an unknown
    // event.
    if (event.name.kind != Token::Kind::kMissing || event.ts.kind != Token::Kind::kMissing) ++unknown_;
    return;
  }
  has_any_ = true;
  const char phase = event.phase.text.front();
  if (phase == 'M') return add_metadata(event);
  // The spans that opscope's exports draw from samples are estimates, and would be counted as if they had been
  // measured.
  if (same_text(event.category.text, trace::kSampleCategory)) return;
  const std::optional<int64_t> ns = parse_microseconds(event.ts.text);
  if (!ns) {
    ++(phase == 'X' || phase == 'B' ? table_.file_info.dropped.damaged : unknown_);
  } else if (phase == 'X') {
    add_complete(event, *ns);
  } else if (phase == 'B') {
    table_.add(row_of(event), {*ns, *ns, name_of(event), arguments_of(event), 0, Event::Kind::kBegin});
  } else if (phase == 'E') {
    table_.rows[row_of(event)].ends.push_back({*ns, arguments_of(event), table_.next_order(), end_name_of(event)});
  } else if (phase == 's' || phase == 't' || phase == 'f') {
    add_flow(event, *ns, phase);
  } else if (phase == 'i' || phase == 'I' || phase == 'n' || phase == 'R') {
    add_instant(event, *ns);
  } else if (phase == 'C') {
    add_counter(event, *ns);
  } else if (phase == 'b' || phase == 'S' || phase == 'e' || phase == 'F') {
    add_async(event, *ns, phase == 'b' || phase == 'S');
  } else {
    ++unknown_;
  }
}

void ChromeEvents::add_metadata(const ChromeEvent& event) {
  const Token* value = event.argument("name");
  if (value == nullptr) return;
  const std::string name(value->plain(scratch_));
  if (event.name.text == "thread_name") table_.rows[row_of(event)].name = name;
  if (event.name.text == "process_name") table_.process_names[id_text(event.pid)] = name;
}

void ChromeEvents::add_complete(const ChromeEvent& event, int64_t ns) {
  // Skip the span that Kineto puts around the whole profile: it is not work of the job.
  if (event.category.text == "Trace" && (event.pid.text == "Spans" || event.pid.text == "Traces")) return;
  if (add_step(event.argument(trace::kOwnStepKey), ns)) return;
  const int64_t duration_ns = parse_microseconds(event.dur.text).value_or(-1);
  Event span{ns, ns, name_of(event), arguments_of(event)};
  span.cut = duration_ns < 0 || duration_ns > kLatestNs - ns;
  if (!span.cut) span.end_ns += duration_ns;
  table_.add(row_of(event), span);
}

void ChromeEvents::add_instant(const ChromeEvent& event, int64_t ns) {
  const std::string_view name = event.name.text;
  if (name == "Record Window End" || (name.starts_with("Iteration Start: ") && event.pid.text == "Traces")) return;
  Event instant{ns, ns, name_of(event), arguments_of(event), 0, Event::Kind::kInstant};
  const bool is_paddle_tensor = event.category.text == "Allocate" || event.category.text == "Free";
  if (name == "[memory]" && (is_paddle_tensor || event.argument("Bytes") != nullptr)) {
    instant.kind = Event::Kind::kAllocation;
  } else if (name == trace::kLossName && event.category.text == trace::kLossCategory) {
    const auto duration_ns = table_.arguments.integer(instant.arguments, "duration_ns");
    if (!duration_ns) return;  // This marker holds the total loss, which the export's last key repeats.
    instant.kind = Event::Kind::kGap;
    instant.end_ns += std::clamp<int64_t>(*duration_ns, 0, kLatestNs - ns);
  }
  table_.add(row_of(event), instant);
}

bool ChromeEvents::add_step(const Token* number, int64_t ns) {
  const int64_t step = number != nullptr ? parse_whole_number(number->text).value_or(-1) : -1;
  if (step >= 0) table_.steps.push_back({static_cast<uint64_t>(step), ns});
  return step >= 0;
}

void ChromeEvents::add_counter(const ChromeEvent& event, int64_t ns) {
  // opscope's Chrome exports mark steps with a counter named "step".
  if (event.name.text == "step" && add_step(event.argument("number"), ns)) return;
  std::string name(event.name.plain(scratch_));
  if (!event.id.text.empty()) name += fmt::format(" [{}]", event.id.plain(scratch_));
  table_.add(row_of(event), {ns, ns, table_.name("", name), arguments_of(event), 0, Event::Kind::kCounter});
}

void ChromeEvents::add_flow(const ChromeEvent& event, int64_t ns, char phase) {
  const uint32_t row = row_of(event);
  const int64_t id = flow_id(event.id);
  if (is_launch_arrow(event)) {
    return (phase == 's' ? table_.rows[row].launch_starts : table_.rows[row].launch_ends).push_back({ns, id});
  }
  const bool is_backward = event.category.text == "forward_backward" || event.category.text == "fwdbwd";
  Event flow{ns, id, is_backward ? table_.name("", "fwdbwd") : name_of(event)};
  if (phase != 's') {
    flow.kind = phase == 't' || event.binding.text == "e" ? Event::Kind::kFlowEnd : Event::Kind::kFlowEndAtNextSpan;
    table_.add(row, flow);
  }
  if (phase != 'f') {
    flow.kind = Event::Kind::kFlowStart;
    table_.add(row, flow);
  }
}

void ChromeEvents::add_async(const ChromeEvent& event, int64_t ns, bool begins) {
  const uint32_t row = table_.row(id_text(event.pid), "async spans");
  table_.rows[row].is_thread = false;
  const uint32_t key = async_keys_.intern(fmt::format("{} {}", event.category.text, id_text(event.id)), row);
  const Event::Kind kind = begins ? Event::Kind::kBegin : Event::Kind::kInstant;
  async_marks_.push_back({key, row, {ns, ns, name_of(event), arguments_of(event), table_.next_order(), kind}});
}

void ChromeEvents::pair_async_marks() {
  std::sort(async_marks_.begin(), async_marks_.end(), [](const AsyncMark& a, const AsyncMark& b) {
    return std::tie(a.key, a.event.begin_ns, a.event.order) < std::tie(b.key, b.event.begin_ns, b.event.order);
  });
  std::vector<AsyncMark*> open;
  for (AsyncMark& mark : async_marks_) {
    if (mark.event.kind == Event::Kind::kBegin) {
      open.push_back(&mark);
    } else if (open.empty() || open.back()->key != mark.key) {
      ++unknown_;
    } else {
      Event& span = open.back()->event;
      open.pop_back();
      span.kind = Event::Kind::kSpan;
      span.end_ns = mark.event.begin_ns;
      span.arguments = table_.arguments.merge(span.arguments, mark.event.arguments);
    }
  }
  for (const AsyncMark& mark : async_marks_) {
    if (mark.event.kind != Event::Kind::kInstant) table_.add(mark.row, mark.event);
  }
}

void ChromeEvents::finish() {
  pair_async_marks();
  if (unknown_ > 0) {
    table_.file_info.warnings.push_back(
        fmt::format("left out {} of the file's events, which have no timestamp, no matching begin event, or a type "
                    "that opscope does not read",
                    unknown_));
  }
}

}  // namespace opscope::importers
