#include "analysis/summary/grouping.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "analysis/activity.hpp"
#include "analysis/summary/flops.hpp"
#include "analysis/user_line.hpp"
#include "base/failure.hpp"
#include "trace/names/scope_names.hpp"

namespace opscope::analysis {
namespace {

std::string shape_text(const trace::Value& value) {
  using Kind = trace::Value::Kind;
  if (value.kind == Kind::kTensor) return fmt::format("[{}] {}", fmt::join(value.sizes, ","), value.dtype);
  if (value.kind != Kind::kTensorList) return {};
  std::vector<std::string> tensors;
  tensors.reserve(value.tensors.size());
  for (const trace::Value& tensor : value.tensors) tensors.push_back(shape_text(tensor));
  return fmt::format("({})", fmt::join(tensors, ", "));
}

// Scalars are left out: a learning rate or an index would give every call a row of its own.
std::string name_with_shapes(std::string name, std::span<const trace::Value> inputs) {
  const char* before = " ";
  for (const trace::Value& input : inputs) {
    if (const std::string text = shape_text(input); !text.empty())
      name.append(std::exchange(before, ", ")).append(text);
  }
  return name;
}

[[gnu::noinline]] void add_work(const trace::Span& span, Cost& cost) {
  const Work work = work_of(span.name.text, span.details).value_or(Work{});
  cost.flops = work.flops;
  cost.bytes_moved = work.bytes;
}

}  // namespace

GroupBy group_named(std::string_view name) {
  const auto* const found = std::find(kGroupNames.begin(), kGroupNames.end(), name);
  if (found == kGroupNames.end())
    throw BadUsage("cannot group by '{}'; choose from {}", name, fmt::join(kGroupNames, ", "));
  return static_cast<GroupBy>(found - kGroupNames.begin());
}

Cost& Cost::operator+=(const Cost& other) {
  device_ns += other.device_ns;
  flops += other.flops;
  bytes_moved += other.bytes_moved;
  allocated_bytes += other.allocated_bytes;
  freed_bytes += other.freed_bytes;
  return *this;
}

void Grouping::process(const trace::Process& /*process*/) {
  end_process();
  by_name_.clear();
  by_stack_.clear();
}

void Grouping::end_process() {
  lanes_.finish([this](uint32_t tid, const LaneTimes::Call& call, uint64_t ns) { charge_later(tid, call, ns); });
}

void Grouping::track(const trace::Track& track) {
  stack_.add_track(track);
  if (by_ == GroupBy::kOperator) lanes_.add_track(track);
}

size_t Grouping::row_for(RowKey key, std::string_view note) {
  const auto [entry, is_new] = by_key_.try_emplace(std::move(key), rows_.size());
  if (is_new) rows_.push_back({&entry->first, std::string(note)});
  return entry->second;
}

size_t Grouping::row_named(const trace::Name& name) {
  return by_name_.get(name, [&] { return row_for({name.text, std::string(name.category_text())}); });
}

size_t Grouping::row_of_site(const trace::Details& details) {
  if (by_ == GroupBy::kModule) {
    return details.module.empty() ? kNoRow : row_for({std::string(details.module), "module"}, details.module_type);
  }
  if (details.stack == nullptr) return kNoRow;
  const auto [entry, is_new] = by_stack_.try_emplace(details.stack);
  if (is_new) {
    const trace::Frame& frame = user_line(*details.stack);
    entry->second = row_for({fmt::format("{}:{}", frame.file, frame.line), "line"}, frame.function);
  }
  return entry->second;
}

size_t Grouping::choose_row(const trace::Track& track, const trace::Name& name, const trace::Details& details,
                            size_t parent_row) {
  if (by_ == GroupBy::kKernel) {
    if (!is_device_work(name.category)) return kNoRow;
    saw_context_ = true;
    return row_named(name);
  }
  // Device work has no row here: its time is charged to the span that launched it.
  if (track.kind == trace::Track::Kind::kStream && name.category != trace::Category::kOther) return kNoRow;
  return by_ == GroupBy::kOperator ? row_named(name) : row_by_context(name, details, parent_row);
}

// This work runs inside whichever module needs it first, or outside all of them, but it is no layer's own.
size_t Grouping::own_row_of(const trace::Name& name) {
  const std::string_view text = name.text;
  const char* label = nullptr;
  if (trace::names_compilation(text) || is_frame_compilation(name)) label = "(compilation)";
  if (trace::names_optimizer_step(text) || text.starts_with("Optimizer.zero_grad#")) label = "(optimizer)";
  if (trace::names_fsdp_hook(text)) label = "(FSDP)";
  if (trace::names_data_loading(text)) label = "(data loading)";
  if (label == nullptr) return kNoRow;
  const size_t row = row_for({label, "module"});
  rows_[row].is_own = true;
  return row;
}

size_t Grouping::row_by_context(const trace::Name& name, const trace::Details& details, size_t parent_row) {
  if (by_ == GroupBy::kModule) {
    if (const size_t own = by_name_.get(name, [&] { return own_row_of(name); }); own != kNoRow) {
      return parent_row != kNoRow && key_of(parent_row).name == "(compilation)" ? parent_row : own;
    }
    // An optimizer's step may run a closure, whose modules keep their own time.
    if (parent_row != kNoRow && rows_[parent_row].is_own &&
        (key_of(parent_row).name != "(optimizer)" || (details.module.empty() && !details.backward))) {
      return parent_row;
    }
  }
  if (name.category != trace::Category::kOperator) return by_ == GroupBy::kShape ? kNoRow : parent_row;
  if (by_ == GroupBy::kShape) {
    saw_context_ |= !details.inputs.empty();
    return row_for({name_with_shapes(name.text, details.inputs), std::string(name.category_text())}, name.text);
  }
  const size_t row = row_of_site(details);
  saw_context_ |= row != kNoRow;
  if (row != kNoRow || parent_row != kNoRow) return row != kNoRow ? row : parent_row;
  return by_ == GroupBy::kModule ? row_for({"(no module)", "module"}) : row_for({"(no Python stack)", "line"});
}

[[gnu::flatten]] void Grouping::begin(const trace::Track& track, const trace::Name& name, int64_t /*begin_ns*/,
                                      const trace::Details& details) {
  const SpanData& parent = stack_.top(track).data;
  const size_t row = choose_row(track, name, details, parent.row);
  bool outermost = false;
  if (row != kNoRow) {
    std::vector<uint32_t>& open_on = rows_[row].open_on;
    outermost = open_on.empty() || std::find(open_on.begin(), open_on.end(), track.index) == open_on.end();
    if (outermost) open_on.push_back(track.index);
  }
  const bool is_operator = name.category == trace::Category::kOperator;
  stack_.begin(track, {row, outermost, details.backward || (!is_operator && parent.backward),
                       parent.in_operator || (is_operator && row != kNoRow)});
}

void Grouping::launch(const trace::Track& track, const trace::Launch& launch) { stack_.launch(track, launch); }

void Grouping::allocation(const trace::Track& track, const trace::Allocation& allocation) {
  saw_allocations_ = true;
  Cost& cost = stack_.top(track).data.self_cost;
  const auto bytes = static_cast<uint64_t>(allocation.bytes);
  if (allocation.bytes > 0) cost.allocated_bytes += bytes;
  if (allocation.bytes < 0) cost.freed_bytes -= bytes;
}

[[gnu::flatten]] void Grouping::end(const trace::Track& track, const trace::Span& span) {
  auto& entry = stack_.end(track, span);
  SpanData& data = entry.data;
  data.self_cost.device_ns += entry.self_device_ns;
  if (is_device_work(span.name.category)) {
    saw_device_work_ = true;
    data.self_cost.device_ns = entry.self_ns;
  } else if (!span.details.inputs.empty() && data.children_cost.flops == 0) {
    // Only the innermost operator with FLOPs counts. Under autocast, for example, one mm lies inside another.
    add_work(span, data.self_cost);
  }

  Cost total_cost = data.children_cost;
  total_cost += data.self_cost;
  if (entry.depth > 0) {
    SpanData& parent = stack_.top(track).data;
    // Work launched by a runtime call, such as cudaLaunchKernel, counts as the self cost of the operator around it.
    const bool belongs_to_parent = is_device_call(span.name.category);
    if (belongs_to_parent) parent.self_cost += std::exchange(data.self_cost, {});
    parent.children_cost += belongs_to_parent ? data.children_cost : total_cost;
  }
  if (data.row == kNoRow) return;
  if (lanes_.is_needed()) [[unlikely]] {
    if (lanes_.add_span(track, span, entry.depth, data.row)) entry.self_ns = 0;
  }
  if (data.outermost) {
    std::vector<uint32_t>& open_on = rows_[data.row].open_on;
    if (open_on.back() != track.index) *std::find(open_on.begin(), open_on.end(), track.index) = open_on.back();
    open_on.pop_back();
  }
  if (span.details.collective != nullptr && by_ == GroupBy::kOperator && is_own_collective_span(span))
    entry.self_ns = 0;
  charge({data.row, track, span, entry.self_ns, data.outermost, data.backward, stack_.top(track).data.in_operator,
          entry.depth, data.self_cost, total_cost});
}

void Grouping::warn_if_nothing_to_group_by(trace::FileInfo& file_info) const {
  if (saw_context_ || by_ == GroupBy::kOperator) return;
  const char* option = by_ == GroupBy::kShape ? "shapes" : (by_ == GroupBy::kModule ? "modules" : "stacks");
  file_info.warnings.push_back(
      by_ == GroupBy::kKernel ? "there is no device work to group by; `opscope info` says which device tracer ran"
                              : fmt::format("there are no {0} to group by; record with --{0}, or {0}=True", option));
}

}  // namespace opscope::analysis
