#include <gtest/gtest.h>

#include <map>
#include <random>

#include "analysis/memory/peaks.hpp"
#include "analysis/summary/flops.hpp"
#include "trace/replay/details/shape_records.hpp"

namespace opscope::tests::memory {
namespace {

struct Event {
  uint32_t track;
  trace::Name name;
  trace::Allocation allocation;
};

// Sends one track after another, as a recording does.
struct EventSource final : trace::Source {
  explicit EventSource(std::vector<Event> all) : events(std::move(all)) {}
  const std::string& path() const override { return name; }
  trace::Process process() const override { return {1, name}; }
  int64_t start_wall_ns() const override { return 0; }
  int64_t duration_ns() override { return events.back().allocation.ns + 1; }
  uint64_t run_id() const override { return 1; }
  bool is_snapshot() const override { return false; }
  bool has_timeline() const override { return true; }
  std::optional<trace::StepRange> steps() const override { return {}; }

  trace::FileInfo read(trace::Sink& sink, int64_t /*offset_ns*/, const trace::Window& /*window*/,
                       const trace::Progress& /*progress*/) override {
    for (uint32_t index = 0; index < 3; ++index) {
      const trace::Track track{index, index + 1, 0, "thread"};
      sink.track(track);
      for (const Event& event : events) {
        if (event.track != index) continue;
        sink.begin(track, event.name, event.allocation.ns, trace::kNoDetails);
        sink.allocation(track, event.allocation);
        sink.end(track, {event.name, event.allocation.ns, event.allocation.ns, false});
      }
    }
    return {};
  }

  std::string name = "generated";
  std::vector<Event> events;
};

analysis::MemoryPeak peak_of(std::vector<Event> events) {
  std::vector<std::unique_ptr<trace::Source>> sources;
  sources.push_back(std::make_unique<EventSource>(std::move(events)));
  trace::Trace trace(std::move(sources), {});
  return analysis::find_memory_peaks(trace).at(0);
}

using BytesByName = std::map<std::string, int64_t>;

BytesByName holders_of(const analysis::MemoryPeak& peak) {
  BytesByName holders;
  for (const auto& holder : peak.alive) holders[holder.name] = holder.bytes;
  if (peak.earlier_bytes != 0) holders["earlier"] = peak.earlier_bytes;
  return holders;
}

TEST(MemoryPeak, EqualsAReplayInTimeOrderWhenThreadsShareAddresses) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    std::map<uint64_t, std::pair<std::string, int64_t>> live{{1, {"earlier", 300}}, {2, {"earlier", 200}}};
    int64_t live_bytes = 500;
    int64_t peak_bytes = live_bytes;
    auto at_peak = live;
    std::vector<Event> events;
    for (int64_t ns = 0; ns < 120; ++ns) {
      const uint64_t address = 1 + random() % 8;
      const std::string name = "aten::op" + std::to_string(random() % 5);
      const auto [block, is_new] = live.try_emplace(address, name, 1 + random() % 400);
      const int64_t bytes = is_new ? block->second.second : -block->second.second;
      if (!is_new) live.erase(block);
      live_bytes += bytes;
      if (live_bytes > peak_bytes) peak_bytes = live_bytes, at_peak = live;
      events.push_back({static_cast<uint32_t>(random() % (1 + seed % 3)),
                        {trace::Category::kOperator, name},
                        {"cuda:0", ns, address, bytes, live_bytes, 0}});
    }
    BytesByName expected;
    for (const auto& [address, block] : at_peak) expected[block.first] += block.second;
    const analysis::MemoryPeak peak = peak_of(events);
    ASSERT_EQ(peak.peak_bytes, peak_bytes) << seed;
    ASSERT_EQ(peak.net_bytes, live_bytes - 500) << seed;
    ASSERT_EQ(holders_of(peak), expected) << seed;
  }
}

TEST(MemoryPeak, BlamesNoBlockThatAPauseMayHaveFreed) {
  const auto peak = peak_of({{0, {trace::Category::kOperator, "aten::before"}, {"cuda:0", 1, 1, 10, 10, 0}},
                             {1, {trace::Category::kOperator, "aten::after"}, {"cuda:0", 9, 2, 5, 105, 0, true}}});
  EXPECT_EQ(holders_of(peak), (BytesByName{{"aten::after", 5}, {"earlier", 100}}));
}

std::vector<trace::Value> inputs_in(std::string_view bytes) {
  const std::vector<char> exact(bytes.begin(), bytes.end());  // So that the sanitizer sees a read past the end.
  trace::SpanContext context;
  trace::ShapeRecords().read(true, {exact.data(), exact.size()}, context);
  return {context.details.inputs.begin(), context.details.inputs.end()};
}

TEST(ShapeRecords, ReadAsTheManualLaysThemOutAndNotAtAllIfCutShort) {
  // A strided float tensor on cuda:0, of sizes [3, 100] and strides [100, 1].
  const std::string_view bytes = "\x04\x0c\x42\x04\x06\xc8\x01\xc8\x01\x02";
  const trace::Value tensor = inputs_in(bytes).at(0);
  EXPECT_EQ(tensor.dtype + " " + tensor.device, "float cuda:0");
  EXPECT_EQ(tensor.sizes, (std::vector<int64_t>{3, 100}));
  EXPECT_EQ(tensor.strides, (std::vector<int64_t>{100, 1}));
  for (size_t size = 0; size < bytes.size(); ++size) EXPECT_TRUE(inputs_in(bytes.substr(0, size)).empty());
}

TEST(Flops, AreUnknownForMissingScalarsAndForSizesThatNoMachineHolds) {
  std::vector<trace::Value> inputs(9);
  inputs[0] = inputs[1] = {trace::Value::Kind::kTensor, "float", "", {4, 4, 4}, {}, "", {}};
  trace::Details details;
  details.inputs = inputs;
  EXPECT_EQ(analysis::work_of("aten::bmm", details).value_or(analysis::Work{}).flops, 2U * 4 * 4 * 4 * 4);
  EXPECT_FALSE(analysis::work_of("aten::convolution", details));
  inputs[0].sizes = inputs[1].sizes = {1 << 30, 1 << 30, 1 << 30};
  EXPECT_FALSE(analysis::work_of("aten::bmm", details));
}

}  // namespace
}  // namespace opscope::tests::memory
