// What a scope's name says about it. The triggers in the job and the readers must agree on this.
#pragma once

#include <algorithm>
#include <array>
#include <cctype>
#include <string_view>

namespace opscope::trace {

// The pattern under which the scopes of all HTTP routes count as one.
inline constexpr const char* kAnyRoute = "* /*";

// As in "POST /v1/chat".
inline bool names_route(std::string_view name) {
  constexpr std::array<std::string_view, 5> kMethods{"GET /", "POST /", "PUT /", "PATCH /", "DELETE /"};
  return std::ranges::any_of(kMethods, [&](std::string_view method) { return name.starts_with(method); });
}

// Whether a scope of this name is probably one request to a server.
inline bool names_request(std::string_view name) {
  const auto is_same_letter = [](char own, char lower) { return std::tolower(static_cast<uint8_t>(own)) == lower; };
  constexpr std::string_view kWord = "request";
  return std::search(name.begin(), name.end(), kWord.begin(), kWord.end(), is_same_letter) != name.end() ||
         names_route(name) || name == kAnyRoute;
}

// The name under which the calls of all scopes that pass names_engine_step() count as one.
inline constexpr const char* kEngineStep = "that the engine puts around each batch";

// vLLM and SGLang put a scope around each run of the model, and write the batch's sizes into its name.
constexpr bool names_engine_step(std::string_view name) {
  return (name.starts_with("execute_") && name.find("context_") != std::string_view::npos) || name.starts_with("step[");
}

// torch puts this scope around each run of a model that AOTInductor compiled, whose code calls hardly any operators.
constexpr bool names_compiled_model(std::string_view name) { return name.starts_with("AOTIModelContainerRunner::"); }
constexpr bool names_optimizer_step(std::string_view name) { return name.starts_with("Optimizer.step#"); }
constexpr bool names_backward_node(std::string_view name) { return name.starts_with("autograd::engine::"); }
constexpr bool names_data_loading(std::string_view name) { return name.starts_with("enumerate(DataLoader)#"); }
constexpr bool names_fsdp_hook(std::string_view name) {
  return name.starts_with("FSDP::") ||
         (name.starts_with("FullyShardedDataParallel.") && name != "FullyShardedDataParallel.forward");
}
constexpr bool names_compilation(std::string_view name) {
  return name.starts_with("torch.compile: ") || name.ends_with(" (dynamo_timed)");
}
// A span on the host that queues a collective, or that its backend runs it in.
inline bool names_host_collective(std::string_view name) {
  constexpr std::array<std::string_view, 9> kStarts{
      "c10d::", "_c10d_functional::", "gloo:", "nccl:", "mpi:", "ucc:", "xccl:", "symm_mem::", "rccl:"};
  return name == "record_param_comms" ||
         std::ranges::any_of(kStarts, [&](std::string_view start) { return name.starts_with(start); });
}

}  // namespace opscope::trace
