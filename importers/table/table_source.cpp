#include "importers/table/table_source.hpp"

#include <algorithm>
#include <mutex>

#include "base/failure.hpp"
#include "importers/table/python_calls.hpp"
#include "importers/table/replay.hpp"
#include "trace/inputs/file_names.hpp"

namespace opscope::importers {
namespace {

using TablePointer = std::shared_ptr<const EventTable>;

// Caches tables between reads: as many as fit in a budget, plus the latest one whatever its size.
class TableKeeper {
 public:
  static TableKeeper& instance() {
    static auto* const keeper = new TableKeeper;  // A source may outlive static objects.
    return *keeper;
  }

  TablePointer find(const void* owner) {
    const std::lock_guard lock(mutex_);
    const auto found = tables_.find(owner);
    return found != tables_.end() ? found->second : nullptr;
  }

  // Drops the table that is over the budget, so that two large tables are never in memory at once.
  void make_room() {
    const std::lock_guard lock(mutex_);
    tables_.erase(std::exchange(over_budget_, nullptr));
  }

  void keep(const void* owner, const TablePointer& table) {
    const std::lock_guard lock(mutex_);
    tables_[owner] = table;
    if (kept_bytes_ + table->size_bytes() <= kBudgetBytes) {
      kept_bytes_ += table->size_bytes();
    } else {
      tables_.erase(std::exchange(over_budget_, owner));
    }
  }

  void forget(const void* owner) {
    const std::lock_guard lock(mutex_);
    const auto node = tables_.extract(owner);
    if (over_budget_ == owner) {
      over_budget_ = nullptr;
    } else if (node) {
      kept_bytes_ -= node.mapped()->size_bytes();
    }
  }

 private:
  static constexpr size_t kBudgetBytes = 128 << 20;

  std::mutex mutex_;
  std::map<const void*, TablePointer> tables_;
  const void* over_budget_ = nullptr;
  size_t kept_bytes_ = 0;
};

class TableSource : public trace::Source {
 public:
  TableSource(std::string path, FillTable fill) : path_(std::move(path)), fill_(fill) {
    const TablePointer table = load({});
    const int64_t origin_ns = table->origin_ns.value_or(0);
    process_ = table->process;
    is_export_ = table->is_export;
    start_wall_ns_ = table->base_ns + origin_ns;
    duration_ns_ = table->file_info.duration_ns;
    step_range_ = table->file_info.steps;
    steps_ = table->steps;
    has_python_calls_ =
        std::ranges::any_of(table->rows, [](const Row& row) { return row.has(trace::Category::kPython); });
    for (StepMark& step : steps_) step.begin_ns -= origin_ns;
    TableKeeper::instance().keep(this, table);
  }
  TableSource(const TableSource&) = delete;
  TableSource& operator=(const TableSource&) = delete;
  ~TableSource() override { TableKeeper::instance().forget(this); }

  const std::string& path() const override { return path_; }
  trace::Process process() const override { return process_; }
  int64_t start_wall_ns() const override { return start_wall_ns_; }
  int64_t duration_ns() override { return duration_ns_; }
  bool is_snapshot() const override { return false; }
  bool is_export() const override { return is_export_; }
  bool has_timeline() const override { return true; }
  std::optional<trace::StepRange> steps() const override { return step_range_; }
  std::vector<StepMark> step_marks() override { return steps_; }

  // A file and its compressed copy beside it are one run.
  uint64_t run_id() const override {
    const std::string_view stem = trace::without_compression_ending(path_);
    return std::hash<std::string>{}(fmt::format("{} {} {}", stem, start_wall_ns_, duration_ns_));
  }

  trace::FileInfo read(trace::Sink& sink, int64_t offset_ns, const trace::Window& window,
                       const trace::Progress& progress) override {
    TablePointer table = TableKeeper::instance().find(this);
    if (table) return replay(*table, sink, offset_ns, window, progress);
    constexpr double kLoadingShare = 0.8;
    table = load([&](double done) {
      if (progress) progress(done * kLoadingShare);
    });
    if (table->base_ns + table->origin_ns.value_or(0) != start_wall_ns_) {
      throw Failure("{}: changed while it was being read; try again when it is complete", path_);
    }
    TableKeeper::instance().keep(this, table);
    return replay(*table, sink, offset_ns, window, [&](double done) {
      if (progress) progress(kLoadingShare + done * (1 - kLoadingShare));
    });
  }

  trace::Samples read_samples(const trace::Window& window) override {
    if (!has_python_calls_) return {};
    TablePointer table = TableKeeper::instance().find(this);
    if (!table) TableKeeper::instance().keep(this, table = load({}));
    return samples_of_python_calls(*table, window);
  }

 private:
  TablePointer load(const trace::Progress& progress) const try {
    TableKeeper::instance().make_room();
    Input input(path_, progress);
    auto table = std::make_shared<EventTable>();
    table->file_info.path = path_;
    table->file_info.size_bytes = input.size_bytes();
    fill_(input, *table);
    if (!input.damage().empty()) table->file_info.why_incomplete = input.damage() + "; copy the file again";
    table->file_info.complete = table->file_info.why_incomplete.empty();
    table->finish();
    return table;
  } catch (const std::length_error& error) {
    throw Failure("{}: has {}; the file is damaged, or must be split", path_, error.what());
  }

  std::string path_;
  FillTable fill_;
  trace::Process process_;
  bool is_export_ = false;
  bool has_python_calls_ = false;
  int64_t start_wall_ns_ = 0;
  int64_t duration_ns_ = 0;
  std::optional<trace::StepRange> step_range_;
  std::vector<StepMark> steps_;
};

}  // namespace

std::unique_ptr<trace::Source> open_table(const std::string& path, FillTable fill) {
  return std::make_unique<TableSource>(path, fill);
}

}  // namespace opscope::importers
