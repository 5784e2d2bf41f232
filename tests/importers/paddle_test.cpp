#include <protozero/pbf_writer.hpp>

#include "base/failure.hpp"
#include "tests/importers/imported.hpp"

namespace opscope::tests::paddle_reading {
namespace {

// Paddle itself wrote this file. The expected values are those of training.json, which it was made from.
TEST(PaddleReading, HostRuntimeDeviceMemoryAndSupplementNodesAreRead) {
  const Imported seen = Imported::of_file(Imported::data("paddle-device.pb"));
  EXPECT_EQ(seen.start_wall_ns, 1'700'000'000'001'000'000);
  EXPECT_EQ(seen["cudaLaunchKernel"].parent, "aten::mm");
  EXPECT_EQ(seen["cudaLaunchKernel"].arguments.at("cbid"), "211");
  EXPECT_EQ(seen["MmBackward0"].track.name, "pt_autograd_0");

  const ImportedSpan& kernel = seen["gemm"];
  EXPECT_EQ(std::tie(kernel.category, kernel.track.name, kernel.end_ns),
            std::tuple("kernel", "cuda:1 stream 7", 70'500));
  EXPECT_EQ(kernel.launched_by, "cudaLaunchKernel for 40500 ns");
  EXPECT_EQ(kernel.arguments.at("grid") + kernel.arguments.at("block"), "[8, 1, 1][64, 2, 1]");
  EXPECT_EQ(kernel.arguments.at("blocks per SM"), "0.5");
  EXPECT_EQ(seen["Memcpy HtoD (Pinned -> Device)"].category, "gpu_memcpy");
  EXPECT_EQ(seen["Memcpy HtoD (Pinned -> Device)"].arguments.at("source kind"), "Pinned");
  EXPECT_EQ(seen["Memset (Device)"].arguments.at("bytes"), "8");

  EXPECT_EQ(seen["aten::linear"].stack, "net.py:12 forward;");
  EXPECT_EQ(seen.moments.at(0), "96 bytes at 4096 on cuda:1 in aten::mm: 512 of 2048");
}

// Builds messages with the field numbers of nodetree.proto.
struct Message {
  std::string bytes;

  Message number(uint32_t field, uint64_t value) {
    protozero::pbf_writer(bytes).add_uint64(field, value);
    return *this;
  }
  Message text(uint32_t field, const std::string& value) {
    protozero::pbf_writer(bytes).add_string(field, value);
    return *this;
  }
  Message message(uint32_t field, const Message& inner) { return text(field, inner.bytes); }
};

Message dump_head() { return Message().text(1, "1.0.2").number(2, 4); }

Message host_node(const std::string& name, uint64_t type, uint64_t start_ns) {
  auto event = Message().text(1, name).number(2, type).number(3, start_ns).number(4, start_ns + 5);
  return Message().number(1, 1).number(2, 0).message(3, event.number(5, 1).number(6, 2));
}

TEST(PaddleReading, TheDumpsOwnFactsAndUnknownTypesAndFieldsAreAccepted) {
  auto tree = Message().number(1, 2).message(2, host_node("new", 99, 10).number(40, 1)).text(9, "later");
  auto device = Message().number(1, 3).text(2, "Some GPU").number(3, 1024).number(13, 80);
  auto info = Message().text(1, "System Cpu Utilization").text(2, "0.5");
  const Imported seen =
      Imported::of_bytes(dump_head().message(3, tree).message(4, info).message(5, device).number(6, 1).bytes);
  EXPECT_EQ(seen["new"].category, "type 99");
  EXPECT_TRUE(seen.file_info.complete);
  EXPECT_EQ(seen.file_info.metadata,
            (std::map<std::string, std::string>{
                {"dump version", "1.0.2"}, {"span index", "4"}, {"System Cpu Utilization", "0.5"}}));
  std::map<std::string, int64_t> numbers;
  for (const auto& [key, value] : seen.file_info.devices.at(3)) {
    if (const auto* number = std::get_if<int64_t>(&value); number != nullptr && *number != 0) numbers[key] = *number;
  }
  EXPECT_EQ(numbers, (std::map<std::string, int64_t>{{"id", 3}, {"totalGlobalMem", 1024}, {"numSms", 80}}));
}

TEST(PaddleReading, ASupplementGivesItsOperatorInputs) {
  const auto shape = [](uint64_t first, uint64_t second) { return Message().number(1, first).number(1, second); };
  auto shapes = Message().text(1, "X").text(1, "Y").message(2, Message().message(1, shape(2, 3)));
  shapes.message(2, Message().message(1, shape(4, 5)).message(1, Message().text(1, "\x06\x07")));
  auto dtypes =
      Message().text(1, "Y").text(1, "X").message(2, Message().text(1, "INT64")).message(2, Message().text(1, "FP16"));
  auto supplement = Message().text(2, "concat").message(5, shapes).message(6, dtypes).number(8, 9);
  auto node = host_node("op", 0, 10).message(6, Message().message(1, supplement));
  const Imported seen = Imported::of_bytes(dump_head().message(3, Message().message(2, node)).bytes);
  const auto& inputs = seen["op"].inputs;
  EXPECT_EQ(fmt::format("{} {}", inputs.at(0).dtype, inputs[0].sizes), "c10::Half [2, 3]");
  EXPECT_EQ(fmt::format("{} {}", inputs.at(1).tensors.at(1).dtype, inputs[1].tensors[1].sizes), "long int [6, 7]");
  EXPECT_EQ(seen["op"].arguments, (std::map<std::string, std::string>{
                                      {"Input names", R"(["X", "Y"])"}, {"op type", "concat"}, {"op id", "9"}}));
}

TEST(PaddleReading, ReservingMemoryIsNotCountedAsAnAllocation) {
  auto event = Message().number(1, 12).number(2, 2).number(4, 1).number(5, 2).number(6, 64).text(7, "Place(cpu)");
  auto node = host_node("op", 0, 10).message(5, Message().message(1, event.number(9, 640)));
  const Imported seen = Imported::of_bytes(dump_head().message(3, Message().message(2, node)).bytes);
  EXPECT_EQ(seen.moments, std::vector<std::string>{"reserved on Place(cpu) = 640bytes at 2"});
}

TEST(PaddleReading, ADumpCutAnywhereInATreeGivesEachWholeNode) {
  const Message first = Message().message(2, host_node("a", 0, 10));
  const std::string whole = dump_head().message(3, Message(first).message(2, host_node("b", 0, 20))).bytes;
  for (size_t size = dump_head().bytes.size() + 1; size < whole.size(); ++size) {
    const Imported seen = Imported::of_bytes(whole.substr(0, size));
    EXPECT_EQ(seen.spans.size(), size >= whole.size() - first.bytes.size() ? 1U : 0U) << size;
    EXPECT_FALSE(seen.file_info.complete) << size;
  }
}

TEST(PaddleReading, AMalformedNodeCostsOnlyItselfAndAHugeOneIsRefused) {
  const Imported seen =
      Imported::of_bytes(dump_head().message(3, Message().text(2, "\xff\xff").message(2, host_node("a", 0, 1))).bytes);
  EXPECT_EQ(std::pair(seen.spans.size(), seen.file_info.damaged_bytes), std::pair(size_t{1}, uint64_t{2}));
  EXPECT_THROW(Imported::of_bytes(dump_head().bytes + "\x1a\x7f\x12\xff\xff\xff\x7f"), Failure);
}

}  // namespace
}  // namespace opscope::tests::paddle_reading
