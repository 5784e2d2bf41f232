// `opscope diff`: says whether a step got slower by the clock, and which rows made the change.
//
// run_times.hpp measures each run, side.hpp puts several runs together, and noise.hpp tells changes from noise.
// docs/diff.md describes the method.
#pragma once

#include <cmath>
#include <span>
#include <string>
#include <vector>

#include "analysis/step_words.hpp"
#include "analysis/summary/grouping.hpp"
#include "trace/trace.hpp"

namespace opscope::analysis {

// Only the row for time that several threads spent at once is negative.
struct TimeChange {
  int64_t before_ns = 0;
  int64_t after_ns = 0;
  bool significant = false;

  int64_t size_ns() const { return std::abs(after_ns - before_ns); }
  double share() const {
    return static_cast<double>(after_ns - before_ns) / static_cast<double>(std::max<int64_t>(std::abs(before_ns), 1));
  }
};

inline int64_t whole_ns(double ns) { return static_cast<int64_t>(std::clamp(std::round(ns), -0x1p61, 0x1p61)); }

struct DiffRow {
  RowKey key;
  TimeChange self;
};

enum class Verdict : uint8_t { kSame, kSlower, kFaster, kUnsure };

struct DiffQuery {
  GroupBy by = GroupBy::kOperator;
  size_t top = 0;                      // 0 keeps every row.
  std::optional<double> fail_above{};  // A change above this share is never "the same".
};

struct Diff {
  GroupBy by = GroupBy::kOperator;
  std::vector<DiffRow> rows;  // Largest change first.
  TimeChange left_out;        // The sum of the rows after `top`.
  size_t rows_left_out = 0;
  bool shows_all_rows = false;
  TimeChange total;      // The sum of the rows, which the verdict is about.
  TimeChange step_time;  // By the clock. It is the total, except by kernel and in stats mode.
  Verdict verdict = Verdict::kSame;
  double noise = 0;       // The largest change of the total, as a share, that may be noise.
  std::string to_settle;  // With kUnsure, what to do.
  // Python's functions, from samples. Their time includes that of the rows. By function, these are the rows instead.
  std::vector<DiffRow> functions;
  // The numbers of steps compared. The times are per step, or, if both numbers are 0, for the whole runs.
  size_t steps_before = 0;
  size_t steps_after = 0;
  bool leaves_out_start_up = false;  // Although whole runs were compared.
  StepKind steps;
  bool has_timeline = true;
  std::optional<size_t> empty_run;                  // A run that recorded no time, counting the runs before first.
  std::vector<std::vector<trace::FileInfo>> files;  // By run, in the same order.
  size_t runs_before = 0;

  size_t runs_after() const { return files.size() - runs_before; }
  // Whether the total grew significantly, and by more than `share` (0.05 for 5%).
  bool is_slower_by(double share) const { return verdict == Verdict::kSlower && total.share() > share; }
};

Diff diff(std::span<trace::Trace> before, std::span<trace::Trace> after, const DiffQuery& query,
          const trace::Progress& progress = {});

}  // namespace opscope::analysis
