// What is known of a span beyond its name and times. Every part is optional.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace opscope::trace {

// An operator's argument or result.
struct Value {
  enum class Kind : uint8_t { kOther, kTensor, kTensorList, kScalar, kScalarList };
  static constexpr int64_t kUnknownSize = -1;  // Symbolic or ragged.

  Kind kind = Kind::kOther;  // kOther includes None and undefined tensors.
  std::string dtype;         // As torch.profiler spells it: "float", "long int", "c10::Half".
  std::string device;        // As in "cuda:0". Empty if unknown.
  std::vector<int64_t> sizes;
  std::vector<int64_t> strides;  // Empty if unknown.
  std::string text;              // Of a scalar or a list of them, as Python prints it: "1", "True", "[2, 2]".
  std::vector<Value> tensors;    // Of a tensor list.
};

// A Python frame. It stays valid until all of its process's events are sent, so a sink can cache by its address.
struct Frame {
  std::string file;
  uint32_t line = 0;
  std::string function;
  const Frame* caller = nullptr;
};

struct Collective {
  std::string name;  // As in "allreduce".
  std::string group;
  std::optional<uint64_t> sequence;  // Numbers the group's collectives, the same way on all of its ranks.
  uint64_t bytes = 0;
  uint32_t group_size = 0;      // 0 if unknown.
  std::vector<uint32_t> ranks;  // Empty if unknown.
};

// The thread and moment at which the host queued a piece of device work.
struct Launch {
  uint64_t id;  // Not 0, and unique within the process.
  uint32_t tid;
  int64_t ns;
  int64_t device_ns;  // How long the work took. 0 for a wait, because the device does no work in it.
};

// A valid JSON array or object.
struct JsonText {
  std::string text;
};

// Any other fact, under the key that torch.profiler has for it, if it has one.
struct Argument {
  std::string key;
  std::variant<int64_t, double, bool, std::string, JsonText> value;
};

struct Details {
  std::span<const Value> inputs{};
  std::span<const Value> outputs{};  // Known only at the span's end.

  // A nested operator inherits these four from the operator around it.
  std::string_view module{};       // As in "transformer.h.3.attn". Empty outside modules.
  std::string_view module_type{};  // The module's class.
  bool backward = false;           // If set, the module and the stack are the forward operator's.
  const Frame* stack = nullptr;    // The innermost frame.

  std::optional<int64_t> sequence_number{};  // Autograd's.
  const Collective* collective = nullptr;
  // Set on device work. Sink::launch() has already received this launch, unless it lies outside the window.
  const Launch* launch = nullptr;
  uint64_t correlation = 0;  // The vendor's id, which a runtime call shares with its device work.
  std::span<const Argument> arguments{};
  // Set for a scope that a task opened: the key that WorksFor refers to, and that of the task's scope around it, or 0.
  uint64_t task_key = 0;
  uint64_t outer_task_key = 0;
};

inline constexpr Details kNoDetails{};

}  // namespace opscope::trace
