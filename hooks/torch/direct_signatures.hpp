// Works out where an operator's arguments and results are, from the mangled name of its at::_ops::NAME::call and from
// its schema.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/core/dispatch/ObservedOperators.h>
#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "direct_parameters.hpp"

namespace opscope::hooks::direct_part {

// What an operator returns. A mangled name does not say, so this follows from the schema, by the rules with which
// PyTorch generates the functions. Only the reading of shapes depends on it.
enum class Returns : uint8_t { kUnknown, kNothing, kTensor, kTensorReference, kTensorVector, kTensorTuple };

struct Parameter {
  const ParameterType* type;
  Location location;
};

struct Signature : DirectOperator {
  Returns returns;
  uint8_t result_count;
  std::vector<Parameter> parameters;
};

inline Returns returns_of(const c10::FunctionSchema& schema) {
  const std::vector<c10::Argument>& results = schema.returns();
  const auto is_tensor = [](const c10::Argument& result) { return result.type()->kind() == c10::TypeKind::TensorType; };
  const auto is_written = [](const c10::Argument& result) {
    return result.alias_info() != nullptr && result.alias_info()->isWrite();
  };
  if (results.empty()) return Returns::kNothing;
  if (!std::all_of(results.begin(), results.end(), is_tensor)) {
    return results.size() == 1 && *results[0].type() == *c10::ListType::ofTensors() ? Returns::kTensorVector
                                                                                    : Returns::kUnknown;
  }
  if (results.size() == 1) return is_written(results[0]) ? Returns::kTensorReference : Returns::kTensor;
  return std::none_of(results.begin(), results.end(), is_written) ? Returns::kTensorTuple : Returns::kUnknown;
}

// Sets each parameter's location, and returns the number of words on the stack. A function that returns a class takes
// the result's address as a hidden first parameter.
inline size_t locate(std::vector<Parameter>& parameters, bool returns_class) {
  uint16_t integer = returns_class ? kIntegerWords + 1 : kIntegerWords;
  uint16_t real = kRealWords;
  uint16_t stack = kStackWords;
  const auto take = [](uint16_t& next, uint16_t count) {
    const Location location{next, static_cast<uint16_t>(next + 1)};
    next = static_cast<uint16_t>(next + count);
    return location;
  };
  for (auto& [type, location] : parameters) {
    const Passing passing = type->passing;
    if (passing.is_always_on_stack() || integer + passing.integers > kIntegerWords + 6 ||
        real + passing.reals > kRealWords + 8) {
      location = take(stack, passing.words);
    } else if (passing.reals > 0) {
      location = {take(real, 1).first, take(integer, passing.integers).first};
    } else {
      location = take(integer, passing.integers);
    }
  }
  return stack - kStackWords;
}

// The types between the last parentheses of a function's demangled name. Returns nothing if it cannot be demangled.
inline std::optional<std::vector<std::string>> parameter_names(const char* mangled) {
  const std::unique_ptr<char, void (*)(void*)> plain(abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr), free);
  const std::string_view text = plain ? plain.get() : "";
  const size_t start = text.find('(');
  if (start == std::string_view::npos || text.back() != ')') return std::nullopt;
  std::vector<std::string> names;
  int depth = 0;
  for (size_t at = start + 1, first = at; at < text.size(); ++at) {
    depth += (text[at] == '<' ? 1 : 0) - (text[at] == '>' ? 1 : 0);
    if ((depth != 0 || text[at] != ',') && at + 1 < text.size()) continue;
    if (at > first) names.emplace_back(text.substr(first, at - first));
    first = at + 2;
  }
  return names;
}

class Signatures {
 public:
  Signatures() {
    for (const ParameterType& type : parameter_types()) {
      if (const auto names = parameter_names(type.function.name())) types_.emplace(names->at(0), &type);
    }
    constexpr std::string_view kNamespace = "aten::";
    for (const c10::OperatorName& name : c10::Dispatcher::singleton().getAllOpNames()) {
      if (name.name.compare(0, kNamespace.size(), kNamespace) != 0) continue;
      std::string generated = name.name.substr(kNamespace.size());
      if (!name.overload_name.empty()) generated += "_" + name.overload_name;
      operators_.emplace(std::move(generated), name);
    }
  }

  const Signature* describe(const char* symbol, const char* name, size_t length) {
    const std::string generated(name, length);
    if (operators_.count(generated) != 1) return nullptr;
    const c10::OperatorName& full_name = operators_.find(generated)->second;
    const auto op = c10::Dispatcher::singleton().findSchema(full_name);
    if (!op || !c10::ObservedOperators::isObserved(full_name)) return nullptr;

    const auto [known, is_new] = parameter_lists_.try_emplace(name + length);
    if (is_new) known->second = parameters_of(symbol);
    if (!known->second || known->second->size() != op->schema().arguments().size()) return nullptr;

    std::vector<Parameter> parameters = *known->second;
    const Returns returns = returns_of(op->schema());
    const bool returns_class = returns != Returns::kNothing && returns != Returns::kTensorReference;
    // The wrapper copies enough of the stack for either kind of result, so the call does not depend on `returns`.
    const size_t other_words = locate(parameters, !returns_class);
    const size_t stack_words = std::max(other_words, locate(parameters, returns_class));
    if (stack_words > kMaxStackWords) return nullptr;
    const bool has_reals =
        std::any_of(parameters.begin(), parameters.end(), [](auto& each) { return each.type->passing.reals > 0; });
    return &signatures_.emplace_back(Signature{{full_name.name.c_str(), static_cast<uint8_t>(stack_words), has_reals},
                                               returns,
                                               static_cast<uint8_t>(op->schema().returns().size()),
                                               std::move(parameters)});
  }

 private:
  static constexpr size_t kMaxStackWords = 128;

  std::optional<std::vector<Parameter>> parameters_of(const char* symbol) const {
    const auto names = parameter_names(symbol);
    if (!names) return std::nullopt;
    std::vector<Parameter> parameters;
    for (const std::string& name : *names) {
      const auto type = types_.find(name);
      if (type == types_.end()) return std::nullopt;
      parameters.push_back({type->second, {}});
    }
    return parameters;
  }

  std::unordered_map<std::string, const ParameterType*> types_;
  std::unordered_multimap<std::string, c10::OperatorName> operators_;  // By the NAME of their function.
  // Many operators have the same parameters, and demangling is slow. The key is the end of the symbol.
  std::unordered_map<std::string_view, std::optional<std::vector<Parameter>>> parameter_lists_;
  std::deque<Signature> signatures_;
};

}  // namespace opscope::hooks::direct_part
