// Gives a channel's spans the names and details of the model. Use it from one thread.
#pragma once

#include <map>
#include <memory>
#include <unordered_map>
#include <vector>

#include "trace/replay/channel/channel_reader.hpp"

namespace opscope::trace {

std::vector<Argument> read_arguments(std::string_view bytes);

// A span between its begin and its end. `details` points into the rest, so the object never moves.
struct OpenChannelSpan {
  const Name* name;
  int64_t begin_ns;
  int64_t end_ns;
  int64_t recorded_end_ns;  // Before any shift.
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

 private:
  const Name& name_of(const ChannelSpan& span);

  Replay& replay_;
  std::map<std::pair<recording::NameId, Category>, Name> names_;
  std::unordered_map<recording::NameId, std::vector<Argument>> common_arguments_;
};

}  // namespace opscope::trace
