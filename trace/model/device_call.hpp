// Works out the dependency that a call of the device's runtime or driver creates. Recordings and Kineto files both use
// it.
//
// The call's name tells the kind of dependency. The sync record or copy that the call launched, if the trace has one,
// tells which stream or event is involved. So a source makes a DeviceCall when a call begins, adds what the call
// launched, and sends the result just before the call ends.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "trace/model/events.hpp"

namespace opscope::trace {

// The arguments of a sync record that name the event. Each is -1 if the profiler did not know it.
inline constexpr std::string_view kAwaitedStreamKey = "wait_on_stream";
inline constexpr std::string_view kAwaitedRecordKey = "wait_on_cuda_event_record_corr_id";

// A sync record or a copy, on a stream.
struct LaunchedWork {
  Category category;
  std::string_view name;
  StreamId place;
  int64_t awaited_stream = -1;
  int64_t awaited_record = -1;
};

class DeviceCall {
 public:
  enum class Role : uint8_t {
    kOther,
    kRecordsEvent,
    kMakesStreamWait,
    kPolls,  // Such as cudaEventQuery, which leaves a sync record but never waits.
    kSyncsDevice,
    kSyncsStream,
    kSyncsEvent,
    kCopiesAndWaits,
  };

  // This searches the name several times, so cache the result.
  static Role role_of(std::string_view call_name);
  // Whether work of this category needs to be passed to add().
  static bool needs(Category work) { return work == Category::kSync || work == Category::kCopy; }

  DeviceCall() = default;
  explicit DeviceCall(Role role) : role_(role) {}

  void add(const LaunchedWork& work);
  // Sends the call's dependency, if it has one.
  void send(Sink& sink, const Track& track, int64_t begin_ns, int64_t end_ns, uint64_t correlation) const;

 private:
  BlockingSync blocking_sync(BlockingSync::Target target) const;

  Role role_ = Role::kOther;
  std::optional<StreamId> place_;
  AwaitedEvent event_;
};

}  // namespace opscope::trace
