#include "trace/replay/thread_replay.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "trace/model/limit_hits.hpp"
#include "trace/replay/channel/channel_spans.hpp"
#include "trace/replay/details/collective_records.hpp"

namespace opscope::trace {
namespace {

using recording::OpenSpan;
using recording::RecordKind;

constexpr size_t kMaxShapesDepth = 256;  // Bounds memory: each open span keeps its decoded shapes.
constexpr uint64_t kUnknownOrdinal = std::numeric_limits<uint64_t>::max();

}  // namespace

ThreadReplay::ThreadReplay(Replay& replay, Sink& sink, const recording::ThreadChunks& thread)
    : replay_(replay), sink_(sink), track_{replay.tracks++, thread.tid, 0, thread.name}, now_ns_(replay.offset_ns) {
  sink_.track(track_);
}

// This is the inner loop of every read. The code for a plain span is inlined here, and the rarer paths are `noinline`.
[[gnu::flatten]] void ThreadReplay::add(const recording::Chunk& chunk, bool jump) {
  const recording::ChunkHeader& header = chunk.header;
  const bool skips = header.sequence != next_sequence_;
  if (skips || (header.flags & recording::kAfterGap) != 0) resume(chunk, jump && skips);
  next_sequence_ = header.sequence + 1;
  next_ordinal_ = header.spans_before;
  dropped_before_ = header.dropped_before;
  for_each_record(chunk, [this](const recording::Record& record) { apply(record); });
}

void ThreadReplay::reach(recording::Ticks ticks) {
  if (unsent_) send_begin();
  advance(ticks);
}

void ThreadReplay::apply(const recording::Record& record) {
  if (record.kind == RecordKind::kBegin) {
    reach(record.ticks);
    begin(record.argument, 0, record.ticks, next_ordinal_++);
  } else if (record.kind == RecordKind::kEnd) {
    reach(record.ticks);
    if (record.argument + 1 < stack_.size()) cut_to(record.argument + 1);
    if (record.argument < stack_.size()) pop(false);
  } else {
    apply_other(record);
  }
}

void ThreadReplay::apply_other(recording::Record record) {
  switch (record.kind) {
    case RecordKind::kStack:
    case RecordKind::kModule:
    case RecordKind::kBackward:
    case RecordKind::kInputs:
    case RecordKind::kKnownInputs:
    case RecordKind::kCollective:
    case RecordKind::kArguments:
    case RecordKind::kTaskScope:
      // After a gap, the span that this record describes may be missing.
      if (unsent_) describe(record);
      return;
    case RecordKind::kOpenSpans:
      return;
    default:
      break;
  }
  reach(record.ticks);
  switch (record.kind) {
    case RecordKind::kOutputs:
    case RecordKind::kKnownOutputs:
      if (!stack_.empty() && stack_.back().owns_context) describe(record);
      break;
    case RecordKind::kForward:
      if (!stack_.empty() && stack_.back().name != nullptr) {
        describe(record);
        send_flows(track_, stack_.back());
      }
      break;
    case RecordKind::kAllocation:
      read_allocation(record, track_, now_ns_, replay_.python, sink_);
      break;
    case RecordKind::kBeginKeyed:
      begin(record.argument, record.payload[0], record.ticks, next_ordinal_++);
      break;
    case RecordKind::kWorksFor:
      sink_.dependency(track_, {now_ns_, WorksFor{record.payload[0]}});
      break;
    case RecordKind::kCut:
      cut_to(0);
      break;
    case RecordKind::kDetach:
      if (record.argument < stack_.size() && stack_[record.argument].name == nullptr) {
        stack_.erase(stack_.begin() + record.argument);
      }
      break;
    case RecordKind::kNameText:
      if (const std::string_view bytes = record.bytes(); !bytes.empty()) {
        next_inline_name_ =
            std::make_unique<Name>(Name{category_of(static_cast<recording::Category>(bytes[0])),
                                        std::string(clip_text(bytes.substr(1), recording::kMaxNameSize))});
      }
      break;
    default:
      break;
  }
}

void ThreadReplay::describe(const recording::Record& record) {
  Open& open = stack_.back();
  if (!open.owns_context) {
    auto own = std::make_shared<SpanContext>();
    own->details = open.details();
    open.inherited = std::exchange(open.context, std::move(own));
    open.owns_context = true;
  }
  const bool is_known = record.kind == RecordKind::kKnownInputs || record.kind == RecordKind::kKnownOutputs;
  const bool are_inputs = record.kind == RecordKind::kKnownInputs || record.kind == RecordKind::kInputs;
  if (is_known || are_inputs || record.kind == RecordKind::kOutputs) {
    const std::string_view bytes = is_known ? replay_.names.detail(record.argument) : record.bytes();
    if (stack_.size() <= kMaxShapesDepth) {
      replay_.shapes.read(are_inputs, bytes, *open.context);
    } else {
      count_hits(replay_.file_info, limit::kShapeDepth, 1);
    }
  } else if (record.kind == RecordKind::kCollective) {
    read_collective(record, replay_.names, *open.context);
  } else if (record.kind == RecordKind::kArguments) {
    open.context->details.arguments = open.context->arguments = read_arguments(record.bytes());
  } else if (record.kind == RecordKind::kTaskScope) {
    open.context->details.task_key = unsent_key_;
    open.context->details.outer_task_key = record.payload[0];
  } else {
    replay_.python.read(record, *open.context);
  }
}

void ThreadReplay::resume(const recording::Chunk& chunk, bool jump) {
  if (unsent_) send_begin();
  const recording::ChunkHeader& header = chunk.header;
  const uint64_t missing = excess(header.spans_before, next_ordinal_);
  uint64_t dropped = std::min(missing, excess(header.dropped_before, dropped_before_));
  Missing& others = jump ? replay_.before_first_chunk : replay_.lost_with_chunks;
  replay_.dropped_by_thread.spans += dropped;
  others.spans += missing - dropped;

  // The spans that the chunk lists are still open. The others on our stack ended in the gap, and are cut at its start.
  const std::vector<OpenSpan> restated = restated_spans(chunk);
  std::vector<Open> resumed;
  size_t kept = 0;
  size_t next = 0;
  for (; next < restated.size() && restated[next].ordinal < next_ordinal_; ++next) {
    size_t at = kept;
    while (at < stack_.size() && stack_[at].name == nullptr && stack_[at].ordinal != restated[next].ordinal) ++at;
    if (at < stack_.size() && stack_[at].ordinal == restated[next].ordinal) {
      resumed.push_back(std::move(stack_[at]));
      kept = at + 1;
    } else {
      resumed.push_back({nullptr, 0, restated[next].ordinal, nullptr});
    }
  }
  cut_to(kept);
  stack_ = std::move(resumed);
  if (jump) {
    advance(header.first);
  } else {
    sink_.gap(track_, {now_ns_, std::max(now_ns_, to_ns(header.first))});
  }

  // Spans that began in the gap and are still open can be recovered. After a jump they are cut to start where the chunk
  // starts, because their earlier time would otherwise count as self time.
  next_inline_name_.reset();
  for (; next < restated.size(); ++next) {
    const OpenSpan& span = restated[next];
    advance(span.begin);
    begin(span.name, span.key, span.begin, span.ordinal);
    if (unsent_) send_begin();
    if (jump) stack_.back().true_begin_ns = std::min(now_ns_, to_ns(span.begin));
    if (dropped > 0 && !jump) {
      --dropped;
      ++replay_.dropped_by_thread.recovered;
    } else {
      ++others.recovered;
    }
  }
  while (stack_.size() < std::min(header.depth, recording::kMaxDepth)) {
    stack_.push_back({nullptr, 0, kUnknownOrdinal, nullptr});
  }
}

void ThreadReplay::begin(recording::NameId id, recording::Key key, recording::Ticks ticks, uint64_t ordinal) {
  if (stack_.size() >= recording::kMaxDepth) return;  // No writer goes deeper.
  Open& open = stack_.emplace_back();
  open.begin_ns = open.true_begin_ns = now_ns_;
  open.ordinal = ordinal;
  if (next_inline_name_) open.inline_name = std::move(next_inline_name_);
  open.name = id == recording::kInlineName && open.inline_name ? open.inline_name.get() : &replay_.names[id];
  if (&open != stack_.data() && (&open)[-1].context) open.context = (&open)[-1].context;
  unsent_ = true;
  unsent_key_ = key;
  unsent_ticks_ = ticks;
}

void ThreadReplay::send_begin() {
  const recording::Key key = unsent_key_;
  unsent_ = false;
  Open& open = stack_.back();
  if (open.owns_context) {
    const Details& own = open.context->details;
    Details& passed_on = open.context->for_children;
    std::tie(passed_on.module, passed_on.module_type, passed_on.backward, passed_on.stack) =
        std::tie(own.module, own.module_type, own.backward, own.stack);
  }
  if (const auto* detached = recording::is_keyed(key) ? replay_.detached.find(key) : nullptr) {
    put_on_lane(open, unsent_ticks_, detached->end);
    open.name = nullptr;
  } else {
    send_begin(track_, open);
  }
}

void ThreadReplay::send_begin(const Track& track, const Open& open) {
  sink_.begin(track, *open.name, now_ns_, open.details());
  if (open.owns_context) send_dependencies(track, open);
}

void ThreadReplay::send_dependencies(const Track& track, const Open& open) {
  if (const Collective* collective = open.details().collective)
    sink_.dependency(track, {now_ns_, CollectiveJoin{collective}});
  if (const uint64_t key = open.details().task_key; key != 0) sink_.dependency(track, {now_ns_, WorksFor{key}});
  send_flows(track, open);
}

void ThreadReplay::send_flows(const Track& track, const Open& open) {
  for (Flow& flow : open.context->flows) {
    flow.ns = open.begin_ns;
    sink_.flow(track, flow);
  }
  open.context->flows.clear();
}

void ThreadReplay::put_on_lane(const Open& open, recording::Ticks begin, recording::Ticks end_ticks) {
  const Name& name = *open.name;
  const bool starts_late = to_ns(begin) < now_ns_;
  const bool cut = end_ticks == 0;
  if (cut) {
    const auto& disables = replay_.contents.disables;
    const auto disable = std::lower_bound(disables.begin(), disables.end(), begin);
    end_ticks = disable != disables.end() ? *disable : replay_.end;
    if (disable == disables.end() && replay_.contents.has_last_records) {
      note_in_flight(name, to_ns(begin));
    }
  }
  const int64_t end_ns = std::max(now_ns_, to_ns(end_ticks));
  const uint32_t lane = lanes_.place(now_ns_, end_ns);
  if (lane == lane_tracks_.size()) {
    sink_.track(lane_tracks_.emplace_back(Track{replay_.tracks++, track_.tid, lane + 1, track_.name}));
  }
  send_begin(lane_tracks_[lane], open);
  end(lane_tracks_[lane], {name, now_ns_, end_ns, cut || starts_late, open.details()});
}

void ThreadReplay::pop(bool cut) {
  if (const Open& top = stack_.back(); top.name != nullptr)
    end(track_, {*top.name, top.begin_ns, now_ns_, cut || top.true_begin_ns < top.begin_ns, top.details()});
  stack_.pop_back();
}

void ThreadReplay::cut_to(size_t depth) {
  while (stack_.size() > depth) pop(true);
}

void ThreadReplay::end(const Track& track, const Span& span) {
  ++replay_.file_info.spans;
  replay_.file_info.cut += span.cut ? 1 : 0;
  sink_.end(track, span);
}

void ThreadReplay::note_in_flight(const Name& name, int64_t begin_ns) {
  replay_.add_in_flight(track_.tid, track_.name, name,
                        static_cast<uint64_t>(std::max<int64_t>(0, to_ns(replay_.end) - begin_ns)));
}

void ThreadReplay::finish(Tail tail) {
  if (unsent_) send_begin();
  if (tail == Tail::kWriting) {
    for (const Open& open : stack_) {
      if (open.name != nullptr) note_in_flight(*open.name, open.true_begin_ns);
    }
  }
  if (tail == Tail::kWriting || tail == Tail::kUnread) advance(replay_.end);
  cut_to(0);
  if (tail == Tail::kLost) sink_.gap(track_, {now_ns_, std::max(now_ns_, to_ns(replay_.end))});
}

}  // namespace opscope::trace
