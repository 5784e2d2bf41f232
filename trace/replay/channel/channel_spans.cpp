#include "trace/replay/channel/channel_spans.hpp"

#include <fmt/ranges.h>

namespace opscope::trace {
namespace {

JsonText integers_of(std::string_view bytes) {
  std::vector<int64_t> numbers;
  for (; bytes.size() >= sizeof(int64_t); bytes.remove_prefix(sizeof(int64_t)))
    numbers.push_back(recording::read_struct<int64_t>(bytes));
  return {fmt::format("[{}]", fmt::join(numbers, ", "))};
}

}  // namespace

std::vector<Argument> read_arguments(std::string_view bytes) {
  using Type = recording::ArgumentHeader::Type;
  std::vector<Argument> arguments;
  recording::for_each_argument(bytes, [&](Type type, std::string_view key, std::string_view value) {
    const auto add = [&](auto typed) { arguments.push_back({std::string(key), std::move(typed)}); };
    if (type == Type::kInteger) add(recording::read_struct<int64_t>(value));
    if (type == Type::kReal) add(recording::read_struct<double>(value));
    if (type == Type::kTruth) add(recording::read_struct<int64_t>(value) != 0);
    if (type == Type::kText) add(std::string(value));
    if (type == Type::kIntegers) add(integers_of(value));
  });
  return arguments;
}

const Name& ChannelSpans::name_of(const ChannelSpan& span) {
  const auto [entry, is_new] = names_.try_emplace({span.record.name, span.category()});
  if (is_new) entry->second = {span.category(), replay_.names[span.record.name].text, replay_.names.take_index()};
  return entry->second;
}

std::unique_ptr<OpenChannelSpan> ChannelSpans::open(const ChannelSpan& span, bool has_launch) {
  auto open = std::make_unique<OpenChannelSpan>();
  const std::string_view tail = span.tail;
  const std::string_view own_name = tail.substr(0, span.record.name_size);
  if (span.record.name == recording::kInlineName) open->own_name = {span.category(), std::string(own_name)};
  open->name = span.record.name == recording::kInlineName ? &open->own_name : &name_of(span);
  open->begin_ns = span.begin_ns;
  open->end_ns = open->recorded_end_ns = span.end_ns;
  open->launch = span.launch();
  open->details.launch = has_launch ? &open->launch : nullptr;
  open->details.correlation = span.record.correlation;

  const auto [common, is_new] = common_arguments_.try_emplace(span.record.arguments);
  if (is_new) common->second = read_arguments(replay_.names.detail(span.record.arguments));
  open->arguments = read_arguments(tail.substr(own_name.size()));
  if (open->arguments.empty()) {
    open->details.arguments = common->second;
  } else {
    open->arguments.insert(open->arguments.begin(), common->second.begin(), common->second.end());
    open->details.arguments = open->arguments;
  }
  return open;
}

void ChannelSpans::begin(const Track& track, const OpenChannelSpan& span) {
  replay_.sink.begin(track, *span.name, span.begin_ns, span.details);
}

void ChannelSpans::end(const Track& track, const OpenChannelSpan& span) {
  ++replay_.file_info.spans;
  replay_.sink.end(track, {*span.name, span.begin_ns, span.end_ns, false, span.details});
}

DeviceCall::Role ChannelSpans::role_of(const OpenChannelSpan& call) {
  if (call.name->index == Name::kNoIndex) return DeviceCall::role_of(call.name->text);
  const auto [entry, is_new] = roles_.try_emplace(call.name->index);
  if (is_new) entry->second = DeviceCall::role_of(call.name->text);
  return entry->second;
}

void ChannelSpans::add_to_call(const ChannelSpan& work, DeviceCall& call) {
  const auto track = recording::read_struct<recording::TrackEntry>(replay_.names.detail(work.record.track));
  const std::string_view tail = work.tail;
  const std::string_view own_name = tail.substr(0, work.record.name_size);
  const bool is_inline = work.record.name == recording::kInlineName;
  LaunchedWork launched{
      work.category(), is_inline ? own_name : replay_.names[work.record.name].text, {track.device, track.stream}};
  recording::for_each_argument(tail.substr(own_name.size()),
                               [&](auto /*type*/, std::string_view key, std::string_view value) {
                                 if (key == kAwaitedStreamKey)
                                   launched.awaited_stream = recording::read_struct<int64_t>(value);
                                 if (key == kAwaitedRecordKey)
                                   launched.awaited_record = recording::read_struct<int64_t>(value);
                               });
  call.add(launched);
}

}  // namespace opscope::trace
