// Adds the spans in chunks to a StatsTable. The drain does this while the job runs. A reader starts from the stored
// table and adds the chunks that the drain had not reached.
//
// Each chunk starts by restating the spans that are open, and the time between two records is the innermost span's self
// time. So a chunk can be added without the chunk before it. This is also why the aggregator has a stack of its own
// and does not use trace::SpanStack: it works on raw records, and may see only a part of a span.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "recording/format/records.hpp"
#include "recording/stats/stats_table.hpp"

namespace opscope::recording {

class StatsAggregator {
 public:
  // Once the table has this many rows, new scope names share the row of kInlineName. This bounds the memory of a job
  // that keeps making up names.
  static constexpr size_t kMaxRows = 2048;

  StatsAggregator(StatsTable table, std::function<bool(NameId)> is_scope);

  // Whether the table holds this chunk already.
  bool has(const ChunkHeader& header) const;
  // Each thread's chunks must be added in order.
  void add(const Chunk& chunk);

  struct Open {
    NameId name;
    Key key;
    Ticks begin;
    StatsRow* row;  // Null if the span was not restated.
    Ticks self;
  };
  // The spans that were open at the end of the latest chunk.
  std::span<const Open> open() const { return stack_; }
  // Ends the open spans at `now`, and counts them as cut.
  void cut_open(Ticks now);
  // Ends the detached spans that have not ended, and counts them as cut.
  void finish(Ticks now);

  const StatsTable& table() const { return table_; }

 private:
  void note_sequence(const ChunkHeader& header);
  void apply_fast_path(RecordCursor& cursor);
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
