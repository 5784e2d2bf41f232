#include "hooks/operators/direct/setup.hpp"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <utility>

#include "base/failure.hpp"
#include "hooks/loader/hook_cache.hpp"
#include "hooks/loader/hook_loader.hpp"
#include "hooks/operators/direct/common_operators.hpp"
#include "hooks/operators/direct/direct.hpp"
#include "hooks/operators/direct/wrapper.hpp"

#pragma weak opscope_torch_direct

namespace opscope::hooks::direct {
namespace {

constexpr std::string_view kLibrary = "libtorch_cpu.so";
constexpr std::string_view kOperatorPrefix = "_ZN2at4_ops";
constexpr const char* kStepCallbacksSymbol = "_ZN2at27getStepCallbacksUnlessEmptyENS_11RecordScopeE";

std::atomic<Setup*> process_setup{nullptr};  // Its release store publishes the Setup.

bool is_named(const LoadedObject& object, std::string_view start) {
  return std::ranges::any_of(object.names(DT_SONAME), [&](std::string_view name) { return name.starts_with(start); });
}

// Returns LibTorch's own libraries and the program, which are never unloaded, or else the other callers of LibTorch.
std::vector<LoadedObject> callers_of_libtorch(bool own) {
  return loaded_objects([&](const LoadedObject& object) {
    const auto is_libtorch = [](std::string_view name) { return name.starts_with(kLibrary); };
    return (is_named(object, kLibrary) || std::ranges::any_of(object.names(DT_NEEDED), is_libtorch)) &&
           own == (object.is_program() || is_named(object, "libtorch_"));
  });
}

// Returns the NAME of at::_ops::NAME::call, or nothing for any other symbol.
std::string_view name_of_call(const char* symbol) {
  if (!std::string_view(symbol).starts_with(kOperatorPrefix)) return {};
  char* name = nullptr;
  const size_t length = std::strtoul(symbol + kOperatorPrefix.size(), &name, 10);
  const std::string_view rest(name);
  return rest.size() > length && rest.substr(length).starts_with("4callE") ? rest.substr(0, length) : "";
}

const DirectPart& load_direct_part() {
  const bool has_linked_part = opscope_torch_direct != nullptr;
  if (load_hook().is_linked && !has_linked_part)
    throw Failure("the program was built with an older opscope; build it again");
  // Otherwise every process of a job would spend ten seconds on the same error.
  if (const auto log = has_linked_part ? std::nullopt : log_of_failed_build(*find_loaded_libtorch(), "direct"))
    throw Failure("the direct hook did not compile; see {}, and run `opscope doctor` to try again", log->string());
  return *static_cast<const DirectPart*>(load_part("direct", opscope_torch_direct, nullptr));
}

}  // namespace

void* Setup::wrapper_for(const char* symbol, void* function) {
  const std::string_view name = name_of_call(symbol);
  if (name.empty()) return nullptr;
  const auto [known, is_new] = wrappers_.try_emplace(function);
  if (!is_new) return known->second;
  const AddressRange code = libtorch_->code_of(symbol);
  // If another library defines the function too, the call is left to it.
  const DirectOperator* op =
      at_address<void>(code.begin) == function ? part_->describe(symbol, name.data(), name.size()) : nullptr;
  if (op == nullptr) return nullptr;
  known->second = wrap(function, code.size(), *op, is_common_operator(name));
  if (name == "as_strided") wrapped_as_strided_ = known->second;
  return known->second;
}

void Setup::prepare() {
  if (!kHasWrapper) throw Failure("the direct hook is only for x86-64 processors");
  const std::vector<LoadedObject> callers = callers_of_libtorch(true);
  const auto libtorch = std::ranges::find_if(callers, [](auto& object) { return is_named(object, kLibrary); });
  if (libtorch == callers.end()) throw Failure("LibTorch is linked statically, so it has no slots to redirect");
  libtorch_ = *libtorch;

  part_ = &load_direct_part();
  LibTorchFacts facts{nullptr, {}, part_, &load_hook().hook};
  const AddressRange variables = libtorch->variables();
  if (const char* problem = part_->prepare(at_address<void>(variables.begin), variables.size(), &facts.callbacks))
    throw Failure("the self-check failed: {}", problem);

  own_slots_.add(callers, {kOperatorPrefix, kStepCallbacksSymbol}, [&](const char* symbol, void* function) {
    if (std::strcmp(symbol, kStepCallbacksSymbol) != 0) return wrapper_for(symbol, function);
    facts.step_callbacks = reinterpret_cast<StepCallbacks*>(function);
    return reinterpret_cast<void*>(step_callbacks);
  });
  if (facts.step_callbacks == nullptr || wrapped_as_strided_ == nullptr)
    throw Failure("this LibTorch does not call its operators through slots, as when it is linked with -Bsymbolic");

  connect(facts);
  const bool redirected = own_slots_.redirect();
  const bool passed = redirected && passes_trial(wrapped_as_strided_);
  own_slots_.restore();
  if (!redirected) throw Failure("this system does not let opscope write to LibTorch's slots");
  if (!passed) throw Failure("the self-check failed: a trial call did not arrive as expected");
}

void Setup::find_extensions() {
  switch_slots(false);
  extensions_slots_ = ImportSlots(ImportSlots::Libraries::kFree);
  extensions_slots_.add(callers_of_libtorch(false), {kOperatorPrefix},
                        [&](const char* symbol, void* function) { return wrapper_for(symbol, function); });
}

void Setup::switch_slots(bool on) noexcept {
  if (std::exchange(is_on_, on) == on) return;
  for (ImportSlots* slots : {&own_slots_, &extensions_slots_}) {
    if (on) {
      slots->redirect();
    } else {
      slots->restore();
    }
  }
}

Setup& set_up() {
  if (Setup* existing = existing_setup()) return *existing;
  auto setup = std::make_unique<Setup>();
  try {
    setup->prepare();
  } catch (const Failure& refusal) {
    setup->refusal_ = refusal.what();
  }
  process_setup.store(setup.get(), std::memory_order_release);
  return *setup.release();
}

Setup* existing_setup() noexcept { return process_setup.load(std::memory_order_acquire); }

}  // namespace opscope::hooks::direct
