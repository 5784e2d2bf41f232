#include "exporters/formats/span_table.hpp"

#include <unordered_map>

#include "base/interner.hpp"
#include "exporters/formats/common/span_args.hpp"
#include "exporters/formats/common/step_marks.hpp"
#include "exporters/text/text.hpp"
#include "trace/model/name_cache.hpp"
#include "trace/stack/launchers.hpp"
#include "trace/stack/span_stack.hpp"

namespace opscope::exporters {
namespace span_table {
namespace {

using Kind = SpanColumn::Kind;

// A column whose rows can be set in any order. A row that is never set holds kBlank.
template <typename Cell, Cell kBlank>
class Cells {
 public:
  Cell& operator[](size_t row) {
    if (row == cells_.size()) return cells_.emplace_back(kBlank);
    if (row > cells_.size()) cells_.resize(row + 1, kBlank);
    return cells_[row];
  }

  std::vector<Cell> take(size_t rows) {
    cells_.resize(rows, kBlank);
    return std::move(cells_);
  }

 private:
  std::vector<Cell> cells_;
};

using Integers = Cells<int64_t, 0>;
using OptionalIntegers = Cells<int64_t, SpanColumn::kMissing>;
using Flags = Cells<int32_t, 0>;

class Texts {
 public:
  int32_t code_of(std::string_view text) {
    const uint32_t id = raw_.intern(text);
    // Two different invalid byte strings can be repaired to the same UTF-8 text, so texts are interned twice.
    if (id == valid_ids_.size()) valid_ids_.push_back(static_cast<int32_t>(valid_.intern(valid_utf8(text))));
    return valid_ids_[id];
  }

  int32_t& operator[](size_t row) { return codes_[row]; }
  void set(size_t row, std::string_view text) {
    if (!text.empty()) codes_[row] = code_of(text);
  }

  SpanColumn take(std::string_view name, size_t rows) {
    SpanColumn column{name, Kind::kText, {}, codes_.take(rows)};
    for (uint32_t id = 0; id < valid_.size(); ++id) column.texts.emplace_back(valid_[id]);
    return column;
  }

 private:
  Cells<int32_t, -1> codes_;
  Interner raw_;
  Interner valid_;
  std::vector<int32_t> valid_ids_;
};

// A span's row is its id on the span stack.
class Tabulator final : public trace::Consumer {
 public:
  void process(const trace::Process& process) override {
    processes_.push_back({rows_});
    names_.clear();
    launchers_.clear();
    stack_codes_.clear();
    stack_texts_.next_process();
    this_process_ = process;
    process_code_ = process_.code_of(process.name);
  }

  void track(const trace::Track& track) override {
    stack_.add_track(track);
    track_codes_.resize(std::max<size_t>(track_codes_.size(), track.index + 1));
    track_codes_[track.index] = track_.code_of(track.name);
  }

  void begin(const trace::Track& track, const trace::Name& name, int64_t begin_ns,
             const trace::Details& details) override {
    const auto& entry = stack_.begin(track);
    const size_t row = entry.id;
    rows_ = row + 1;
    std::tie(name_[row], category_[row]) =
        names_.get(name, [&] { return std::pair(name_.code_of(name.text), category_.code_of(name.category_text())); });
    begin_ns_[row] = begin_ns;
    depth_[row] = entry.depth;
    if (entry.parent != trace::kNoSpan) parent_[row] = static_cast<int64_t>(entry.parent);
    add_place(row, track);
    if (&details != &trace::kNoDetails) add_details(row, details);
  }

  void end(const trace::Track& track, const trace::Span& span) override {
    const auto& entry = stack_.end(track, span);
    const size_t row = entry.id;
    end_ns_[row] = span.end_ns;
    duration_ns_[row] = span.end_ns - span.begin_ns;
    self_ns_[row] = static_cast<int64_t>(entry.self_ns);
    if (entry.device_ns != 0) device_ns_[row] = static_cast<int64_t>(entry.device_ns);
    if (entry.self_device_ns != 0) self_device_ns_[row] = static_cast<int64_t>(entry.self_device_ns);
    if (span.cut) cut_[row] = 1;
    if (const auto number = span.details.sequence_number) sequence_number_[row] = *number;
    set_json(output_shapes_, row, span.details.outputs, append_sizes_json);
  }

  void launch(const trace::Track& track, const trace::Launch& launch) override {
    if (const uint64_t row = stack_.launch(track, launch).id; row != trace::kNoSpan) launchers_.add(launch, row);
  }

  void step(uint64_t number, int64_t begin_ns) override { processes_.back().marks.add(number, begin_ns); }

  void set_steps(trace::Steps steps) { processes_.back().steps = std::move(steps); }
  void finish(SpanTable& table);

 private:
  struct ProcessRows {
    size_t first_row;
    StepMarks marks{};
    trace::Steps steps{};
  };

  void add_place(size_t row, const trace::Track& track) {
    process_[row] = process_code_;
    pid_[row] = this_process_.pid;
    if (const auto rank = this_process_.rank) rank_[row] = *rank;
    track_[row] = track_codes_[track.index];
    if (track.kind == trace::Track::Kind::kThread) tid_[row] = track.tid;
    if (track.kind == trace::Track::Kind::kStream)
      std::tie(device_[row], stream_[row]) = std::pair(track.device, track.stream);
    lane_[row] = track.lane;
  }

  void add_details(size_t row, const trace::Details& details) {
    module_.set(row, details.module);
    module_type_.set(row, details.module_type);
    if (details.backward) backward_[row] = 1;
    set_json(shapes_, row, details.inputs, append_sizes_json);
    set_json(dtypes_, row, details.inputs, append_types_json);
    if (details.stack != nullptr) {
      const auto [entry, is_new] = stack_codes_.try_emplace(details.stack);
      if (is_new) entry->second = call_stack_.code_of(stack_texts_.of(*details.stack));
      call_stack_[row] = entry->second;
    }
    if (details.collective != nullptr) collective_.set(row, details.collective->name);
    if (details.correlation != 0) correlation_[row] = static_cast<int64_t>(details.correlation);
    if (const auto launcher = launchers_.take(details)) launcher_[row] = static_cast<int64_t>(*launcher);
  }

  void set_json(Texts& column, size_t row, std::span<const trace::Value> values,
                void (*append)(std::string&, std::span<const trace::Value>)) {
    if (values.empty()) return;
    scratch_.clear();
    append(scratch_, values);
    column.set(row, scratch_);
  }

  // Device work belongs to the step that launched it. Marks also number the time that is in no whole step.
  void add_steps(const ProcessRows& process, size_t end_row) {
    const auto& marks = process.marks.numbers();
    const trace::Steps& steps = process.steps;
    for (size_t row = process.first_row; row < end_row && !(marks.empty() && steps.list.empty()); ++row) {
      const size_t source = launcher_[row] == SpanColumn::kMissing ? row : static_cast<size_t>(launcher_[row]);
      if (steps.basis > trace::Steps::Basis::kMarks) {
        const auto tid = static_cast<uint32_t>(tid_[source] != SpanColumn::kMissing ? tid_[source] : 0);
        const size_t index = steps.owner_of(tid, begin_ns_[source]);
        if (index != trace::Steps::kNone) step_[row] = static_cast<int64_t>(steps.list[index].number);
      } else if (const auto after = marks.upper_bound(begin_ns_[source]); after != marks.begin()) {
        step_[row] = static_cast<int64_t>(std::prev(after)->second);
      }
    }
  }

  size_t rows_ = 0;
  Texts name_, category_, process_, track_, module_, module_type_, shapes_, dtypes_, output_shapes_, call_stack_,
      collective_;
  Integers pid_, lane_, begin_ns_, end_ns_, duration_ns_, self_ns_, device_ns_, self_device_ns_, depth_;
  OptionalIntegers rank_, tid_, device_, stream_, parent_, launcher_, step_, sequence_number_, correlation_;
  Flags cut_, backward_;

  trace::Process this_process_;
  int32_t process_code_ = 0;
  std::vector<ProcessRows> processes_;
  trace::SpanStack<> stack_;
  std::vector<int32_t> track_codes_;  // By track index.
  trace::NameCache<std::pair<int32_t, int32_t>> names_;
  trace::Launchers<size_t> launchers_;
  std::unordered_map<const trace::Frame*, int32_t> stack_codes_;
  StackTexts stack_texts_;
  std::string scratch_;
};

SpanColumn column_of(std::string_view name, Texts& cells, size_t rows) { return cells.take(name, rows); }
SpanColumn column_of(std::string_view name, Flags& cells, size_t rows) {
  return {name, Kind::kFlag, {}, cells.take(rows)};
}
SpanColumn column_of(std::string_view name, Integers& cells, size_t rows) {
  return {name, Kind::kInteger, cells.take(rows)};
}
SpanColumn column_of(std::string_view name, OptionalIntegers& cells, size_t rows) {
  return {name, Kind::kOptionalInteger, cells.take(rows)};
}

void Tabulator::finish(SpanTable& table) {
  for (size_t index = 0; index < processes_.size(); ++index) {
    processes_[index].marks.complete(table.file_infos[index], 0);
    add_steps(processes_[index], index + 1 < processes_.size() ? processes_[index + 1].first_row : rows_);
  }
  table.rows = rows_;
  const auto add = [&](std::string_view name, auto& cells) { table.columns.push_back(column_of(name, cells, rows_)); };
  add("name", name_);
  add("category", category_);
  add("process", process_);
  add("pid", pid_);
  add("rank", rank_);
  add("track", track_);
  add("tid", tid_);
  add("lane", lane_);
  add("device", device_);
  add("stream", stream_);
  add("begin_ns", begin_ns_);
  add("end_ns", end_ns_);
  add("duration_ns", duration_ns_);
  add("self_ns", self_ns_);
  add("device_ns", device_ns_);
  add("self_device_ns", self_device_ns_);
  add("cut", cut_);
  add("depth", depth_);
  add("parent", parent_);
  add("launcher", launcher_);
  add("step", step_);
  add("module", module_);
  add("module_type", module_type_);
  add("backward", backward_);
  add("shapes", shapes_);
  add("dtypes", dtypes_);
  add("output_shapes", output_shapes_);
  add("call_stack", call_stack_);
  add("collective", collective_);
  add("sequence_number", sequence_number_);
  add("correlation", correlation_);
}

}  // namespace
}  // namespace span_table

SpanTable tabulate_spans(trace::Trace& trace) {
  trace.require_timeline();
  span_table::Tabulator tabulator;
  SpanTable table;
  for (size_t process = 0; process < trace.processes().size(); ++process) {
    trace::Steps steps;
    table.file_infos.push_back(trace.read_with_steps(process, tabulator, {}, steps));
    tabulator.set_steps(std::move(steps));
  }
  tabulator.finish(table);
  return table;
}

}  // namespace opscope::exporters
