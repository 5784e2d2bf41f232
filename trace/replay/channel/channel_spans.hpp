// Turns the channel's span records into the model's spans: looks up their names, and decodes their arguments.
#pragma once

#include <map>
#include <memory>
#include <unordered_map>
#include <vector>

#include "trace/model/device_call.hpp"
#include "trace/replay/channel/channel_reader.hpp"

namespace opscope::trace {

std::vector<Argument> read_arguments(std::string_view bytes);

// A span between its begin and its end. `details` points to the other members, so the object must not move.
struct OpenChannelSpan {
  const Name* name;
  int64_t begin_ns;
  int64_t end_ns;
  int64_t recorded_end_ns;  // Its end before it was moved to follow its launch.
  Details details;
  Name own_name;
  Launch launch;
  std::vector<Argument> arguments;
};

class ChannelSpans {
 public:
  explicit ChannelSpans(Replay& replay) : replay_(replay) {}

  std::unique_ptr<OpenChannelSpan> open(const ChannelSpan& span, bool has_launch);
  void begin(const Track& track, const OpenChannelSpan& span);
  void end(const Track& track, const OpenChannelSpan& span);

  DeviceCall::Role role_of(const OpenChannelSpan& call);
  // Tells `call` of a sync record or copy that it launched.
  void add_to_call(const ChannelSpan& work, DeviceCall& call);

 private:
  const Name& name_of(const ChannelSpan& span);

  Replay& replay_;
  std::map<std::pair<recording::NameId, Category>, Name> names_;
  std::unordered_map<recording::NameId, std::vector<Argument>> common_arguments_;
  std::unordered_map<uint32_t, DeviceCall::Role> roles_;  // By Name::index.
};

}  // namespace opscope::trace
