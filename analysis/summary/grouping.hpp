// Sorts spans into the rows of a table, and works out what each cost. Use it from one thread.
//
// A summary and a diff differ only in what they then keep of a row.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "trace/model/events.hpp"
#include "trace/model/name_cache.hpp"

namespace opscope::analysis {

enum class GroupBy { kOperator, kShape, kModule, kLine, kKernel };

inline constexpr std::array<std::string_view, 5> kGroupNames{"op", "shape", "module", "line", "kernel"};

// Throws BadUsage, with the valid choices.
GroupBy group_named(std::string_view name);

struct RowKey {
  std::string name;
  std::string category;

  bool operator<(const RowKey& other) const { return std::tie(name, category) < std::tie(other.name, other.category); }
};

// What a span caused, beside host time.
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
  explicit Grouping(GroupBy by) : by_(by) {}

  void process(const trace::Process& process) override;
  void track(const trace::Track& track) override;
  void begin(const trace::Track& track, const trace::Name& name, int64_t begin_ns,
             const trace::Details& details) override;
  void end(const trace::Track& track, const trace::Span& span) override;
  void launch(const trace::Track& track, const trace::Launch& launch) override;
  void allocation(const trace::Track& track, const trace::Allocation& allocation) override;

  // Adds a warning if the trace had nothing for this grouping.
  void warn_of_lack(trace::FileInfo& file_info) const;
  bool saw_allocations() const { return saw_allocations_; }
  bool saw_device_work() const { return saw_device_work_; }

 protected:
  struct Charge {
    size_t row;  // Rows count from 0, in the order in which they are first seen.
    const trace::Span& span;
    uint64_t self_ns;
    bool outermost;  // Of its row, on its track.
    bool backward;
    const Cost& own;
    const Cost& whole;  // With the spans inside it.
  };
  virtual void charge(const Charge& charge) = 0;

  GroupBy by() const { return by_; }
  size_t row_count() const { return rows_.size(); }
  const RowKey& key_of(size_t row) const { return *rows_[row].key; }
  // A module's class, or a line's function.
  const std::string& note_of(size_t row) const { return rows_[row].note; }
  size_t row_named(const trace::Name& name);
  [[gnu::noinline]] size_t row_for(RowKey key, std::string_view note = {});

 private:
  static constexpr size_t kNoRow = ~size_t{0};

  struct Row {
    const RowKey* key;
    std::string note;
    std::vector<uint32_t> open_on{};  // The tracks that are inside one of its spans. They are few; a stack may be deep.
  };
  struct Open {
    size_t row;
    bool outermost;
    bool backward;
    uint64_t children_ns = 0;
    Cost own{};
    Cost inside{};
  };

  size_t choose_row(const trace::Track& track, const trace::Name& name, const trace::Details& details, size_t around);
  [[gnu::noinline]] size_t row_by_context(const trace::Name& name, const trace::Details& details, size_t around);
  size_t row_of_site(const trace::Details& details);

  const GroupBy by_;
  std::map<RowKey, size_t> by_key_;
  std::vector<Row> rows_;
  trace::NameCache<size_t> by_name_;
  std::unordered_map<const trace::Frame*, size_t> by_stack_;
  std::vector<std::vector<Open>> stacks_;
  bool saw_context_ = false;
  bool saw_allocations_ = false;
  bool saw_device_work_ = false;
};

}  // namespace opscope::analysis
