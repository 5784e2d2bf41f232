// Folds chunks into a StatsTable. The drain does it as the job runs, and a reader goes on from the stored table with
// the chunks that were left. Use it from one thread at a time.
//
// A chunk restates its open spans, and the time between two records is the innermost span's own. So each chunk can be
// folded without the one before it.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "recording/format/records.hpp"
#include "recording/stats/stats_table.hpp"

namespace opscope::recording {

class StatsAggregator {
 public:
  // Scopes past this many share the row of kInlineName, so that endless distinct names cost bounded memory.
  static constexpr size_t kMaxRows = 2048;

  StatsAggregator(StatsTable table, std::function<bool(NameId)> is_scope);

  // Whether the table holds this chunk already.
  bool has(const ChunkHeader& header) const;
  // Takes a thread's chunks in order.
  void add(const Chunk& chunk);

  struct Open {
    NameId name;
    Key key;
    Ticks begin;
    StatsRow* row;  // Null if the span was not restated.
    Ticks self;
  };
  // What was open at the end of the latest chunk.
  std::span<const Open> open() const { return stack_; }
  // Counts those as cut.
  void cut_open(Ticks now);
  // Counts the detached spans that have not ended, as cut.
  void finish(Ticks now);

  const StatsTable& table() const { return table_; }

 private:
  void note_sequence(const ChunkHeader& header);
  void apply_usual(RecordCursor& cursor);
  void apply(const Record& record);
  void advance(Ticks now);
  void push(NameId name, Key key, Ticks begin);
  Open take(size_t position);
  void pop(bool cut);
  void join(HalfSpan half);
  void count_whole(const HalfSpan& span, bool cut);
  StatsRow* known_row(NameId name) const;
  StatsRow& row_for(NameId name);

  StatsTable table_;
  std::function<bool(NameId)> is_scope_;
  std::vector<StatsRow*> by_name_;
  std::vector<Open> stack_;
  Ticks now_ = 0;
};

}  // namespace opscope::recording
