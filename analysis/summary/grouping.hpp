// Assigns each span to a row of a table (by operator, shape, module, line or kernel) and works out its cost.
//
// `summary` and `diff` both derive from Grouping. They differ only in what charge() keeps for a row.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "analysis/summary/lane_times.hpp"
#include "trace/model/events.hpp"
#include "trace/model/name_cache.hpp"
#include "trace/stack/span_stack.hpp"

namespace opscope::analysis {

// Grouping does not serve kFunction and kStep, whose rows are not made of spans. For kClass it makes a row for each
// module, with its class as the note.
enum class GroupBy { kOperator, kShape, kModule, kLine, kKernel, kFunction, kStep, kClass };

inline constexpr std::array<std::string_view, 8> kGroupNames{"op",     "shape",    "module", "line",
                                                             "kernel", "function", "step",   "class"};

// Throws BadUsage, listing the valid choices, if the name is not in kGroupNames.
GroupBy group_named(std::string_view name);

struct RowKey {
  std::string name;
  std::string category;

  bool operator<(const RowKey& other) const { return std::tie(name, category) < std::tie(other.name, other.category); }
};

// What a span cost, other than host time.
struct Cost {
  uint64_t device_ns = 0;
  uint64_t flops = 0;
  uint64_t bytes_moved = 0;
  uint64_t allocated_bytes = 0;
  uint64_t freed_bytes = 0;

  Cost& operator+=(const Cost& other);
};

class Grouping : public trace::Consumer {
 public:
  explicit Grouping(GroupBy by) : by_(by == GroupBy::kClass ? GroupBy::kModule : by) {}

  void process(const trace::Process& process) override;
  void track(const trace::Track& track) override;
  void begin(const trace::Track& track, const trace::Name& name, int64_t begin_ns,
             const trace::Details& details) override;
  void end(const trace::Track& track, const trace::Span& span) override;
  void launch(const trace::Track& track, const trace::Launch& launch) override;
  void allocation(const trace::Track& track, const trace::Allocation& allocation) override;

  // Call it after the last event. The start of the next process calls it too.
  virtual void end_process();

  // Adds a warning if the trace lacks what this grouping needs, such as shapes or modules.
  void warn_if_nothing_to_group_by(trace::FileInfo& file_info) const;
  bool saw_allocations() const { return saw_allocations_; }
  bool saw_device_work() const { return saw_device_work_; }

 protected:
  // A span that has ended, and what it adds to its row.
  struct Charge {
    size_t row;  // Rows count from 0, in the order in which they are first seen.
    const trace::Track& track;
    const trace::Span& span;
    uint64_t self_ns;
    bool outermost;  // No other span of the same row is open around this one.
    bool backward;
    bool is_inner;  // It lies in an operator that has a row.
    uint32_t depth;
    const Cost& self_cost;
    const Cost& total_cost;  // Includes the spans inside this one.
  };
  virtual void charge(const Charge& charge) = 0;
  // A scope on an extra lane is charged with no self time at first. It gets that here, at the end of its process.
  virtual void charge_later(uint32_t tid, const LaneTimes::Call& call, uint64_t self_ns) = 0;
  // Whether the row is for work that belongs to no module or line, such as the optimizer's.
  bool is_own_row(size_t row) const { return rows_[row].is_own; }

  GroupBy by() const { return by_; }
  size_t row_count() const { return rows_.size(); }
  const RowKey& key_of(size_t row) const { return *rows_[row].key; }
  // The operator of a shape, the class of a module, or the function of a line.
  const std::string& note_of(size_t row) const { return rows_[row].note; }
  size_t row_named(const trace::Name& name);
  [[gnu::noinline]] size_t row_for(RowKey key, std::string_view note = {});

 private:
  static constexpr size_t kNoRow = ~size_t{0};

  struct Row {
    const RowKey* key;
    std::string note;
    // The tracks on which a span of this row is open. Searching this short list is quicker than searching a deep stack.
    std::vector<uint32_t> open_on{};
    bool is_own = false;
  };
  struct SpanData {
    size_t row = kNoRow;
    bool outermost = false;
    bool backward = false;
    bool in_operator = false;
    Cost self_cost{};
    Cost children_cost{};
  };

  size_t choose_row(const trace::Track& track, const trace::Name& name, const trace::Details& details,
                    size_t parent_row);
  [[gnu::noinline]] size_t row_by_context(const trace::Name& name, const trace::Details& details, size_t parent_row);
  size_t row_of_site(const trace::Details& details);
  size_t own_row_of(const trace::Name& name);

  const GroupBy by_;
  std::map<RowKey, size_t> by_key_;
  std::vector<Row> rows_;
  trace::NameCache<size_t> by_name_;
  std::unordered_map<const trace::Frame*, size_t> by_stack_;
  trace::SpanStack<SpanData> stack_;
  LaneTimes lanes_;
  bool saw_context_ = false;
  bool saw_allocations_ = false;
  bool saw_device_work_ = false;
};

}  // namespace opscope::analysis
