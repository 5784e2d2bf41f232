#include "exporters/formats/span_table.hpp"

#include <map>
#include <unordered_map>

#include "analysis/summary/lane_times.hpp"
#include "exporters/formats/common/span_args.hpp"
#include "exporters/formats/common/step_marks.hpp"
#include "exporters/text/steps_text.hpp"
#include "exporters/text/text.hpp"
#include "trace/model/name_cache.hpp"
#include "trace/stack/launchers.hpp"
#include "trace/stack/span_stack.hpp"
#include "trace/steps/scope_calls.hpp"

namespace opscope::exporters {
namespace span_table {

// What is known of a span only at its end.
struct Ending {
  int64_t end_ns;
  uint64_t self_ns;
  uint64_t device_ns;
  uint64_t self_device_ns;
  bool cut;
  std::optional<int64_t> sequence_number;
  std::string output_shapes;
};

struct ProcessSteps {
  StepMarks marks;
  trace::Steps steps;
};

}  // namespace span_table

struct SpanTable::Foresight {
  std::map<uint64_t, span_table::Ending> late_endings;  // By row.
  std::map<uint64_t, uint64_t> lane_self_ns;            // By row, for the scopes that lie beside a thread.
  std::vector<span_table::ProcessSteps> processes;
};

namespace span_table {
namespace {

// clang-format off
enum Column : size_t {
  kName, kCategory, kProcess, kPid, kRank, kTrack, kTid, kLane, kDevice, kStream, kBegin, kEnd, kDuration, kSelf,
  kDeviceTime, kSelfDeviceTime, kCut, kDepth, kParent, kLauncher, kStep, kModule, kModuleType, kBackward, kShapes,
  kDtypes, kOutputShapes, kCallStack, kCollective, kSequenceNumber, kCorrelation, kId, kHost, kTime, kWallTime, kArgs,
  kStepArgs, kColumns
};
// clang-format on
static_assert(kColumns == kSpanColumns.size());

Ending ending_of(const trace::SpanStack<>::Entry& entry, const trace::Span& span) {
  Ending ending{
      span.end_ns, entry.self_ns, entry.device_ns, entry.self_device_ns, span.cut, span.details.sequence_number, {}};
  if (!span.details.outputs.empty()) append_sizes_json(ending.output_shapes, span.details.outputs);
  return ending;
}

bool is_in_last_batch(uint64_t row, uint64_t rows) {
  return row / SpanBatch::kMaxRows == (rows - 1) / SpanBatch::kMaxRows;
}

// A span's row is its id on the span stack, in both reads.
class FirstRead final : public trace::Consumer {
 public:
  explicit FirstRead(SpanTable::Foresight& foresight) : foresight_(foresight) {}

  void track(const trace::Track& track) override {
    stack_.add_track(track);
    lanes_.add_track(track);
  }
  void begin(const trace::Track& track, const trace::Name& /*name*/, int64_t /*begin_ns*/,
             const trace::Details& /*details*/) override {
    rows_ = stack_.begin(track).id + 1;
  }
  void end(const trace::Track& track, const trace::Span& span) override {
    const auto& entry = stack_.end(track, span);
    if (!is_in_last_batch(entry.id, rows_)) foresight_.late_endings.emplace(entry.id, ending_of(entry, span));
    if (lanes_.is_needed() && lanes_.add_span(track, span, entry.depth, entry.id))
      foresight_.lane_self_ns[entry.id] = 0;
  }
  void launch(const trace::Track& track, const trace::Launch& launch) override { stack_.launch(track, launch); }
  void step(uint64_t number, int64_t begin_ns) override { foresight_.processes.back().marks.add(number, begin_ns); }
  void finish_process() {
    lanes_.finish([this](uint32_t /*tid*/, const analysis::LaneTimes::Call& call, uint64_t ns) {
      foresight_.lane_self_ns[call.row] += ns;
    });
  }

 private:
  analysis::LaneTimes lanes_;
  SpanTable::Foresight& foresight_;
  trace::SpanStack<> stack_;
  uint64_t rows_ = 0;
};

class SecondRead final : public trace::Consumer {
 public:
  SecondRead(const SpanTable::Foresight& foresight, int64_t start_wall_ns,
             const std::function<void(std::unique_ptr<SpanBatch>)>& take)
      : foresight_(foresight), start_wall_ns_(start_wall_ns), take_(take) {}

  void process(const trace::Process& process) override {
    process_ = process;
    steps_ = &foresight_.processes.at(processes_++);
    launchers_.clear();
    stack_texts_.next_process();
    forget_codes();
  }

  void track(const trace::Track& track) override { stack_.add_track(track); }

  void begin(const trace::Track& track, const trace::Name& name, int64_t begin_ns,
             const trace::Details& details) override {
    if (batch_->rows == SpanBatch::kMaxRows) flush();
    const auto& entry = stack_.begin(track);
    rows_ = entry.id + 1;
    row_ = batch_->rows++;
    const auto [text, category] = names_.get(
        name, [&] { return std::pair(code_of(kName, name.text), code_of(kCategory, name.category_text())); });
    set(kName, text);
    set(kCategory, category);
    set(kId, entry.id);
    set(kDepth, entry.depth);
    if (entry.parent != trace::kNoSpan) set(kParent, entry.parent);
    set(kBegin, begin_ns);
    const auto wall_ns = static_cast<int64_t>(static_cast<uint64_t>(start_wall_ns_) + static_cast<uint64_t>(begin_ns));
    set(kWallTime, wall_ns);
    set(kTime, wall_ns / 1000);
    add_place(track);
    if (&details != &trace::kNoDetails) add_details(name, details);
    // Device work belongs to the step that launched it.
    const trace::Launch* launch = details.launch;
    add_step(launch != nullptr ? launch->tid : track.tid, launch != nullptr ? launch->ns : begin_ns);
  }

  void end(const trace::Track& track, const trace::Span& span) override {
    const auto& entry = stack_.end(track, span);
    if (is_in_last_batch(entry.id, rows_)) add_ending(entry.id, ending_of(entry, span));
  }

  void launch(const trace::Track& track, const trace::Launch& launch) override {
    if (const uint64_t row = stack_.launch(track, launch).id; row != trace::kNoSpan) launchers_.add(launch, row);
  }

  void flush() {
    if (batch_->rows == 0) return;
    const auto& late = foresight_.late_endings;
    for (auto one = late.lower_bound(rows_ - batch_->rows); one != late.end() && one->first < rows_; ++one)
      add_ending(one->first, one->second);
    const auto& beside = foresight_.lane_self_ns;
    for (auto one = beside.lower_bound(rows_ - batch_->rows); one != beside.end() && one->first < rows_; ++one)
      batch_->columns[kSelf].cells[one->first % SpanBatch::kMaxRows] = static_cast<int64_t>(one->second);
    for (SpanBatch::Column& column : batch_->columns) column.cells.resize(std::min(column.cells.size(), batch_->rows));
    take_(std::exchange(batch_, std::make_unique<SpanBatch>()));
    raw_texts_ = {};
    forget_codes();
  }

 private:
  // Two different invalid byte strings can be repaired to the same UTF-8 text, so texts are interned twice.
  struct RawTexts {
    Interner texts;
    std::vector<uint32_t> codes;
  };
  struct PlaceCodes {
    uint32_t track_index;
    uint32_t track;
    uint32_t process;
    uint32_t host;
  };

  void forget_codes() {
    names_.clear();
    stack_codes_.clear();
    place_.reset();
    step_codes_.clear();
  }

  template <typename Number>
  void set(Column column, Number value) {
    std::vector<int64_t>& cells = batch_->columns[column].cells;
    if (cells.empty()) [[unlikely]] {
      const ColumnKind kind = kSpanColumns[column].kind;
      const bool may_miss = kind == ColumnKind::kOptionalInteger || kind == ColumnKind::kText;
      cells.assign(SpanBatch::kMaxRows, may_miss ? SpanBatch::kMissing : 0);
    }
    cells[row_] = static_cast<int64_t>(value);
  }

  uint32_t code_of(Column column, std::string_view text) {
    RawTexts& raw = raw_texts_[column];
    const uint32_t id = raw.texts.intern(text);
    if (id == raw.codes.size()) raw.codes.push_back(batch_->columns[column].texts.intern(valid_utf8(text)));
    return raw.codes[id];
  }

  void set_text(Column column, std::string_view text) {
    if (!text.empty()) set(column, code_of(column, text));
  }

  void add_place(const trace::Track& track) {
    if (!place_ || place_->track_index != track.index) {
      place_ = {track.index, code_of(kTrack, track.name), code_of(kProcess, process_.name),
                process_.host.empty() ? 0 : code_of(kHost, process_.host)};
    }
    set(kProcess, place_->process);
    set(kTrack, place_->track);
    if (!process_.host.empty()) set(kHost, place_->host);
    set(kPid, process_.pid);
    if (const auto rank = process_.rank) set(kRank, *rank);
    if (track.kind == trace::Track::Kind::kThread) set(kTid, track.tid);
    if (track.kind == trace::Track::Kind::kStream) set(kDevice, track.device), set(kStream, track.stream);
    if (track.lane != 0) set(kLane, track.lane);
  }

  void add_details(const trace::Name& name, const trace::Details& details) {
    set_text(kModule, details.module);
    set_text(kModuleType, details.module_type);
    if (details.backward) set(kBackward, 1);
    for (const auto& [column, append] :
         {std::pair(kShapes, &append_sizes_json), std::pair(kDtypes, &append_types_json)}) {
      scratch_.clear();
      if (!details.inputs.empty()) append(scratch_, details.inputs);
      set_text(column, scratch_);
    }
    if (details.stack != nullptr) {
      const auto [entry, is_new] = stack_codes_.try_emplace(details.stack);
      if (is_new) entry->second = code_of(kCallStack, stack_texts_.of(*details.stack));
      set(kCallStack, entry->second);
    }
    if (details.collective != nullptr) set_text(kCollective, details.collective->name);
    if (details.correlation != 0) set(kCorrelation, details.correlation);
    if (const auto launcher = launchers_.find(details)) set(kLauncher, *launcher);
    if (name.category != trace::Category::kScope) return;
    trace::Step call;
    call.arguments = trace::users_arguments(details.arguments);
    if (call.arguments) set_text(kArgs, arguments_object(call).text());
  }

  // Marks also number the time that is in no whole step.
  void add_step(uint32_t tid, int64_t ns) {
    const trace::Steps& steps = steps_->steps;
    if (steps.basis <= trace::Steps::Basis::kMarks) {
      const auto& marks = steps_->marks.numbers();
      if (const auto after = marks.upper_bound(ns); after != marks.begin()) set(kStep, std::prev(after)->second);
      return;
    }
    const size_t index = steps.owner_of(tid, ns);
    if (index == trace::Steps::kNone) return;
    const trace::Step& step = steps.list[index];
    set(kStep, step.number);
    if (!step.arguments) return;
    const auto [entry, is_new] = step_codes_.try_emplace(index);
    if (is_new) entry->second = code_of(kStepArgs, arguments_object(step).text());
    set(kStepArgs, entry->second);
  }

  void add_ending(uint64_t row, const Ending& ending) {
    row_ = row % SpanBatch::kMaxRows;
    set(kEnd, ending.end_ns);
    set(kDuration, ending.end_ns - batch_->columns[kBegin].cells[row_]);
    set(kSelf, ending.self_ns);
    if (ending.device_ns != 0) set(kDeviceTime, ending.device_ns), set(kSelfDeviceTime, ending.self_device_ns);
    if (ending.cut) set(kCut, 1);
    if (ending.sequence_number) set(kSequenceNumber, *ending.sequence_number);
    set_text(kOutputShapes, ending.output_shapes);
  }

  const SpanTable::Foresight& foresight_;
  const int64_t start_wall_ns_;
  const std::function<void(std::unique_ptr<SpanBatch>)>& take_;
  size_t processes_ = 0;
  trace::Process process_;
  const ProcessSteps* steps_ = nullptr;
  trace::SpanStack<> stack_;
  trace::Launchers<uint64_t> launchers_;
  StackTexts stack_texts_;
  std::string scratch_;

  std::unique_ptr<SpanBatch> batch_ = std::make_unique<SpanBatch>();
  uint64_t rows_ = 0;
  size_t row_ = 0;  // The row of the batch that set() writes to.
  // The codes below are those of this batch.
  std::array<RawTexts, kColumns> raw_texts_;
  trace::NameCache<std::pair<uint32_t, uint32_t>> names_;
  std::unordered_map<const trace::Frame*, uint32_t> stack_codes_;
  std::unordered_map<size_t, uint32_t> step_codes_;
  std::optional<PlaceCodes> place_;
};

}  // namespace
}  // namespace span_table

SpanTable::SpanTable(trace::Trace& trace) : trace_(trace), foresight_(std::make_unique<Foresight>()) {
  trace.require_timeline();
  span_table::FirstRead first(*foresight_);
  for (size_t process = 0; process < trace.processes().size(); ++process) {
    span_table::ProcessSteps& found = foresight_->processes.emplace_back();
    file_infos_.push_back(trace.read_with_steps(process, first, {}, found.steps));
    first.finish_process();
    found.marks.complete(file_infos_.back(), 0);
  }
}

SpanTable::~SpanTable() = default;

void SpanTable::read(const std::function<void(std::unique_ptr<SpanBatch>)>& take) const {
  span_table::SecondRead second(*foresight_, trace_.start_wall_ns(), take);
  trace_.read(second);
  second.flush();
}

}  // namespace opscope::exporters
