#include "trace/steps/scope_calls.hpp"

#include <algorithm>
#include <array>

#include "trace/names/scope_names.hpp"

namespace opscope::trace {
namespace {

constexpr size_t kMaxScopeNames = 10'000;

// torch.profiler gives every span these, and they say nothing about the call.
constexpr std::array<std::string_view, 9> kProfilersKeys{"External id",   "Record function id",   "Ev Idx",
                                                         "Trace name",    "Trace iteration",      "Device",
                                                         "Fwd thread id", "Profiler Event Index", "external id"};

void add_name(Repeat& call, const std::string& name) {
  std::vector<Argument> all{{"scope", name}};
  if (call.arguments) all.insert(all.end(), call.arguments->begin(), call.arguments->end());
  call.arguments = std::make_shared<const std::vector<Argument>>(std::move(all));
}

}  // namespace

SharedArguments users_arguments(std::span<const Argument> all) {
  std::vector<Argument> own;
  std::ranges::copy_if(all, std::back_inserter(own), [](const Argument& argument) {
    return std::ranges::find(kProfilersKeys, argument.key) == kProfilersKeys.end();
  });
  return own.empty() ? nullptr : std::make_shared<const std::vector<Argument>>(std::move(own));
}

void ScopeCalls::add(const std::string& name, const Track& track, const Span& span, uint64_t operators_before) {
  if (scopes_.size() == kMaxScopeNames && !scopes_.contains(name)) return;
  Scope& scope = scopes_[name];
  if (scope.is_dropped) return;
  if (scope.calls.empty()) scope.first_name = span.name.text;
  if (!scope.has_several_names && name != kEngineStep && span.name.text != scope.first_name) {
    scope.has_several_names = true;
    for (Repeat& call : scope.calls) add_name(call, scope.first_name);
  }
  scope.calls.push_back({span.begin_ns, span.end_ns, operators_before, track.tid, Step::Role::kSteady,
                         span.details.task_key, users_arguments(span.details.arguments)});
  if (scope.has_several_names) add_name(scope.calls.back(), span.name.text);
  // The scope with the most calls is the least likely to be the outermost. The last one left is kept in any case.
  if (++kept_ < kMaxRepeats || kept_ == scope.calls.size()) return;
  Scope& largest = std::ranges::max_element(scopes_, {}, [](auto& entry) { return entry.second.calls.size(); })->second;
  kept_ -= largest.calls.size();
  largest = {{}, true};
}

std::vector<Repeats> ScopeCalls::finish() {
  std::vector<std::pair<int64_t, Repeats>> timed;
  for (auto& [name, scope] : scopes_) {
    if (scope.calls.empty()) continue;
    std::ranges::stable_sort(scope.calls, {}, &Repeat::begin_ns);
    int64_t total_ns = 0;
    for (const Repeat& call : scope.calls) total_ns += std::min(call.end_ns - call.begin_ns, Window::kNoEnd - total_ns);
    timed.emplace_back(total_ns, Repeats{name == kAnyRoute && !scope.has_several_names ? scope.first_name : name,
                                         std::move(scope.calls), scope.has_several_names});
  }
  std::ranges::stable_sort(timed, std::greater(), [](const auto& entry) { return entry.first; });
  std::vector<Repeats> scopes;
  scopes.reserve(timed.size());
  for (auto& [total_ns, repeats] : timed) scopes.push_back(std::move(repeats));
  return scopes;
}

}  // namespace opscope::trace
