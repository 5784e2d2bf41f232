#include "analysis/step_words.hpp"

#include <fmt/ranges.h>

#include <array>

#include "analysis/wording.hpp"
#include "trace/names/scope_names.hpp"

namespace opscope::analysis {
namespace {

struct ValueText {
  std::string operator()(const trace::JsonText& json) const { return json.text; }
  std::string operator()(const auto& value) const { return fmt::format("{}", value); }
};

}  // namespace

const char* StepKind::noun() const { return overlap || (are_calls && trace::names_request(name)) ? "request" : "step"; }

std::string_view StepKind::key() const {
  constexpr std::array<std::string_view, 6> kKeys{"nothing", "marks", "unit", "scope", "model", "operators"};
  return kKeys[static_cast<size_t>(basis)];
}

std::string StepKind::sentence() const {
  using Basis = trace::Steps::Basis;
  const std::string what = shortened(name);
  if (name == trace::kAnyRoute) return "Each request is one call of a scope that is named after an HTTP route.";
  switch (basis) {
    case Basis::kMarks:
      return "The steps were marked by the job or by its optimizer.";
    case Basis::kUnit:
      return fmt::format("Each {} is one call of the scope {}.", noun(), what);
    case Basis::kScope:
      return are_calls
                 ? fmt::format("Each {} is one call of the repeated scope {}.", noun(), what)
                 : fmt::format(
                       "No steps were marked, so each step lasts from one call of the repeated scope {} to the next.",
                       what);
    case Basis::kModel:
      return fmt::format(
          "No steps were marked, so each {} is one of the repeated calls of the model, which begin with {}.", noun(),
          what);
    case Basis::kOperators:
      return fmt::format(
          "No steps were marked, so each {} is one repeating run of operators, which begins with {}. If the model is "
          "only a stack of equal layers, that is one layer; to be sure, call opscope.step() or record with --modules.",
          noun(), what);
    default:
      return "No steps were marked, and nothing repeats. Call opscope.step() in the job, or pass --unit SCOPE.";
  }
}

std::string arguments_text(const trace::Step& step) {
  if (!step.arguments) return "";
  std::vector<std::string> parts;
  for (const trace::Argument& argument : *step.arguments) {
    parts.push_back(fmt::format("{}={}", argument.key, shortened(std::visit(ValueText(), argument.value), 60)));
  }
  return shortened(fmt::format("{}", fmt::join(parts, ", ")), 200);
}

std::string number_and_arguments(const trace::Step& step) {
  return step.arguments ? fmt::format("{} ({})", step.number, arguments_text(step)) : std::to_string(step.number);
}

std::string_view name_of(trace::Step::Role role) {
  constexpr std::array<std::string_view, 4> kNames{"steady", "start-up", "prefill", "partial"};
  return kNames[static_cast<size_t>(role)];
}

}  // namespace opscope::analysis
