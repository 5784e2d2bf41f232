#include "recording/stats/stats_aggregator.hpp"

#include <algorithm>
#include <utility>

#include "recording/write/name_table.hpp"

namespace opscope::recording {
namespace {

constexpr size_t kMaxHalves = 16384;
constexpr uint64_t kMaxWaitingWriters = 1 << 16;

void count(StatsRow& row, Ticks duration, bool outermost, bool cut) {
  StatsTotals& totals = row.totals;
  totals.min = totals.count == 0 ? duration : std::min(totals.min, duration);
  totals.max = std::max(totals.max, duration);
  ++totals.count;
  totals.cut += cut ? 1 : 0;
  totals.sum += duration;
  totals.total += outermost ? duration : 0;
  row.durations.add(duration);
}

}  // namespace

StatsAggregator::StatsAggregator(StatsTable table, std::function<bool(NameId)> is_scope)
    : table_(std::move(table)), is_scope_(std::move(is_scope)) {}

StatsRow* StatsAggregator::known_row(NameId name) const { return name < by_name_.size() ? by_name_[name] : nullptr; }

StatsRow& StatsAggregator::row_for(NameId name) {
  if (StatsRow* row = known_row(name)) return *row;
  const bool shares = !table_.rows.contains(name) && table_.rows.size() >= kMaxRows && is_scope_(name);
  StatsRow& row = table_.rows[shares ? kInlineName : name];
  row.totals.name = shares ? kInlineName : name;
  if (name <= kMaxNames) {
    by_name_.resize(std::max<size_t>(by_name_.size(), name + 1));
    by_name_[name] = &row;
  }
  return row;
}

bool StatsAggregator::has(const ChunkHeader& header) const {
  const auto next = table_.next_sequence.find(header.writer);
  return next != table_.next_sequence.end() ? header.sequence < next->second : header.writer <= table_.writers;
}

void StatsAggregator::note_sequence(const ChunkHeader& header) {
  // Writers with lower ids that have sent no chunk yet get an entry each. The limit applies to the total number of
  // entries, because in a damaged file every chunk may jump far ahead.
  if (header.writer > table_.writers &&
      header.writer - table_.writers + table_.next_sequence.size() > kMaxWaitingWriters) {
    table_.writers = header.writer - 1;
  }
  while (table_.writers < header.writer) table_.next_sequence[static_cast<uint32_t>(++table_.writers)] = 0;
  table_.next_sequence[header.writer] = header.sequence + 1;
  if ((header.flags & kFinal) != 0) table_.next_sequence.erase(header.writer);
}

void StatsAggregator::add(const Chunk& chunk) {
  const ChunkHeader& header = chunk.header;
  note_sequence(header);
  while (!stack_.empty()) take(stack_.size() - 1);
  for (const OpenSpan& span : restated_spans(chunk)) {
    if (stack_.size() < header.depth) push(span.name, span.key, span.begin);
  }
  stack_.resize(std::min(header.depth, kMaxDepth), Open{});
  now_ = header.first;
  RecordCursor cursor(chunk);
  for (Record record{}; apply_fast_path(cursor), cursor.next(record);) apply(record);
  advance(header.last);
  for (Open& open : stack_) {
    if (open.row != nullptr) open.row->totals.self += std::exchange(open.self, 0);
  }
}

void StatsAggregator::advance(Ticks now) {
  if (now <= now_) return;
  if (!stack_.empty()) stack_.back().self += now - now_;
  now_ = now;
}

// A faster apply() for the usual records, the begins and ends of dispatched operators. Stops at any other record.
[[gnu::flatten]] void StatsAggregator::apply_fast_path(RecordCursor& cursor) {
  if (cursor.ticks != now_ || cursor.at == cursor.end) return;
  const Word* at = cursor.at;
  Ticks now = now_;
  Ticks outside_spans = 0;
  Ticks* self = stack_.empty() ? &outside_spans : &stack_.back().self;
  Head end_of_child = make_head(RecordKind::kEnd, static_cast<uint32_t>(stack_.size()));
  constexpr Head kLevel = make_head({}, 1);
  for (const Word* const last = cursor.end - 1; at < last; ++at) {
    const Ticks delta = delta_of(*at);
    if (kind_of(*at) == RecordKind::kBegin) {
      StatsRow* row = known_row(argument_of(*at));
      if (row == nullptr) break;
      *self += delta;
      now += delta;
      if (head_of(at[1]) == end_of_child) {  // Most spans have no children, and can skip the stack.
        const Ticks duration = delta_of(*++at);
        now += duration;
        row->totals.self += duration;
        count(*row, duration, row->open == 0, false);
      } else {
        self = &stack_.emplace_back(Open{argument_of(*at), 0, now, row, 0}).self;
        ++row->open;
        end_of_child += kLevel;
      }
    } else if (head_of(*at) == end_of_child - kLevel && !stack_.empty() && stack_.back().row != nullptr) {
      const Open& span = stack_.back();
      now += delta;
      span.row->totals.self += span.self + delta;
      count(*span.row, now - std::min(now, span.begin), --span.row->open == 0, false);
      stack_.pop_back();
      self = stack_.empty() ? &outside_spans : &stack_.back().self;
      end_of_child -= kLevel;
    } else {
      break;
    }
  }
  cursor.at = at;
  cursor.ticks = now_ = now;
}

void StatsAggregator::apply(const Record& record) {
  advance(record.ticks);
  switch (record.kind) {
    case RecordKind::kBegin:
    case RecordKind::kBeginKeyed: {
      const Key key = record.kind == RecordKind::kBegin ? 0 : record.payload[0];
      push(record.argument, key, now_);
      break;
    }
    case RecordKind::kEnd:
      while (record.argument < stack_.size()) pop(record.argument + 1 < stack_.size());
      break;
    case RecordKind::kCut:
      cut_open(now_);
      break;
    case RecordKind::kDetach:
      if (record.argument < stack_.size()) {
        // As in a trace, all of a detached span's time is self time, and none of it is taken from the parent's.
        const Open span = take(record.argument);
        if (record.argument > 0) stack_[record.argument - 1].self += span.self;
        if (span.row != nullptr) {
          join({span.key, span.begin, 0, span.name, HalfSpan::kDetached});
        } else {
          ++table_.unpaired;
        }
      }
      break;
    case RecordKind::kEndDetached:
      join({record.payload[0], 0, now_, 0, HalfSpan::kDetached});
      break;
    default:
      break;
  }
}

void StatsAggregator::push(NameId name, Key key, Ticks begin) {
  StatsRow& row = row_for(name);
  stack_.push_back({name, key, begin, &row, 0});
  ++row.open;
}

StatsAggregator::Open StatsAggregator::take(size_t position) {
  const Open span = stack_[position];
  stack_.erase(stack_.begin() + static_cast<ptrdiff_t>(position));
  if (span.row != nullptr) --span.row->open;
  return span;
}

void StatsAggregator::pop(bool cut) {
  const Open span = take(stack_.size() - 1);
  if (span.row == nullptr) {
    ++table_.unpaired;
    return;
  }
  span.row->totals.self += span.self;
  const bool outermost = span.row->open == 0;
  if (cut && is_keyed(span.key)) {
    // The span may have ended on another thread, and that thread's chunk can arrive before or after this one.
    join({span.key, span.begin, now_, span.name, outermost ? HalfSpan::kCut : HalfSpan::kCutInsideItself});
  } else {
    count(*span.row, now_ - std::min(now_, span.begin), outermost, cut);
  }
}

void StatsAggregator::cut_open(Ticks now) {
  advance(now);
  while (!stack_.empty()) pop(true);
}

void StatsAggregator::join(HalfSpan half) {
  const auto [entry, is_new] = table_.halves.try_emplace(half.key, half);
  if (!is_new) {
    HalfSpan whole = half.begin != 0 ? half : entry->second;
    whole.end = half.begin != 0 ? entry->second.end : half.end;
    count_whole(whole, false);
    table_.halves.erase(entry);
  } else if (table_.halves.size() > kMaxHalves) {
    // Keys rise with time, so the first half is the oldest. Usually its span was cut, and no other half will come.
    const HalfSpan oldest = table_.halves.extract(table_.halves.begin()).mapped();
    if (oldest.begin != 0 && oldest.end != 0) {
      count_whole(oldest, true);
    } else if (oldest.begin != 0) {
      ++table_.unpaired;
    }
  }
}

void StatsAggregator::count_whole(const HalfSpan& span, bool cut) {
  StatsRow& row = row_for(span.name);
  const Ticks duration = span.end - std::min(span.end, span.begin);
  count(row, duration, span.state != HalfSpan::kCutInsideItself, cut);
  if (span.state == HalfSpan::kDetached) row.totals.self += duration;
}

void StatsAggregator::finish(Ticks now) {
  for (auto [key, half] : std::exchange(table_.halves, {})) {
    if (half.end == 0) half.end = now;
    if (half.begin != 0) count_whole(half, true);
  }
}

}  // namespace opscope::recording
