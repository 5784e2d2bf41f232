// A sink that writes down every event in words. It implements Sink itself, so it cannot miss a kind of event.
#pragma once

#include <fmt/format.h>

#include <map>
#include <ostream>
#include <string>
#include <vector>

#include "trace/model/events.hpp"

namespace opscope::tests {

struct LoggedEvent {
  std::string kind;
  std::string text;
  int64_t begin_ns = 0;
  int64_t end_ns = 0;  // The same, unless the event has a length.

  auto operator<=>(const LoggedEvent&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm.
};

inline std::ostream& operator<<(std::ostream& out, const LoggedEvent& event) {
  return out << fmt::format("{} {} [{}, {}]", event.kind, event.text, event.begin_ns, event.end_ns);
}

class EventLog final : public trace::Sink {
 public:
  void process(const trace::Process& process) override { add("process", process.name, 0); }
  void track(const trace::Track& track) override { add("track", track.name, 0); }
  void begin(const trace::Track& track, const trace::Name& name, int64_t ns,
             const trace::Details& /*details*/) override {
    open_[track.index].push_back(name.text);
    add("begin", name.text, ns);
  }
  void end(const trace::Track& track, const trace::Span& span) override {
    open_[track.index].pop_back();
    const uint64_t launch = span.details.launch != nullptr ? span.details.launch->id : 0;
    events.push_back({"span", fmt::format("{} from launch {}", span.name.text, launch), span.begin_ns, span.end_ns});
  }
  void launch(const trace::Track& track, const trace::Launch& launch) override {
    add("launch", fmt::format("{} in {}", launch.id, innermost(track)), launch.ns);
  }
  void dependency(const trace::Track& track, const trace::Dependency& dependency) override {
    const std::string what = std::visit([](const auto& one) { return describe(one); }, dependency.what);
    add("dependency", fmt::format("{}: {}", innermost(track), what), dependency.ns);
  }
  void flow(const trace::Track& /*track*/, const trace::Flow& flow) override { add("flow", flow.name, flow.ns); }
  void allocation(const trace::Track& /*track*/, const trace::Allocation& change) override {
    add("allocation", change.device, change.ns);
  }
  void instant(const trace::Track& /*track*/, const trace::Name& name, int64_t ns,
               const trace::Details& /*details*/) override {
    add("instant", name.text, ns);
  }
  void counter(const trace::CounterValue& value) override {
    add("counter", fmt::format("{} = {}", value.counter, value.value), value.ns);
  }
  void gap(const trace::Track& /*track*/, const trace::Gap& gap) override {
    events.push_back({"gap", "", gap.begin_ns, gap.end_ns});
  }
  void step(uint64_t number, int64_t ns) override { add("step", std::to_string(number), ns); }
  void totals(const trace::Totals& totals) override { add("totals", totals.name.text, 0); }

  std::vector<std::string> texts_of(std::string_view kind) const {
    std::vector<std::string> texts;
    for (const LoggedEvent& event : events) {
      if (event.kind == kind) texts.push_back(event.text);
    }
    return texts;
  }

  std::vector<LoggedEvent> events;

 private:
  template <typename Number>
  static std::string known(const std::optional<Number>& number) {
    return number ? std::to_string(*number) : "?";
  }
  static std::string describe(const trace::AwaitedEvent& event) {
    return fmt::format("event {} of stream {}", known(event.record), known(event.stream));
  }
  static std::string describe(const trace::EventRecord& record) { return fmt::format("records event {}", record.id); }
  static std::string describe(const trace::EventWait& wait) {
    const std::string waiter = wait.waiter ? fmt::format("{}:{}", wait.waiter->device, wait.waiter->stream) : "?";
    return fmt::format("stream {} waits for {}", waiter, describe(wait.event));
  }
  static std::string describe(const trace::BlockingSync& sync) {
    using Target = trace::BlockingSync::Target;
    if (sync.target == Target::kEvent) return "host waits for " + describe(sync.event);
    if (sync.target == Target::kDevice) return "host waits for device " + known(sync.device);
    return fmt::format("host waits for {} {}:{}", sync.target == Target::kCopy ? "a copy on stream" : "stream",
                       known(sync.device), known(sync.stream));
  }
  static std::string describe(const trace::WorksFor& turn) { return fmt::format("works for {}", turn.task_key); }
  static std::string describe(const trace::CollectiveJoin& join) { return "joins " + join.collective->name; }

  std::string innermost(const trace::Track& track) {
    return open_[track.index].empty() ? "" : open_[track.index].back();
  }
  void add(std::string kind, std::string_view text, int64_t ns) {
    events.push_back({std::move(kind), std::string(text), ns, ns});
  }

  std::map<uint32_t, std::vector<std::string>> open_;
};

}  // namespace opscope::tests
