#include "importers/table/python_context.hpp"

#include "importers/json/scanner.hpp"

namespace opscope::importers {
namespace {

constexpr std::string_view kModulePrefix = "nn.Module: ";
// Every module stores its whole path. Once a path is this long, modules nested in it are merged into their parent.
constexpr size_t kMaxModulePathBytes = 4096;

std::optional<uint32_t> line_number(std::string_view text) {
  const auto line = parse_integer(text);
  return line && *line >= 0 ? std::optional(static_cast<uint32_t>(*line)) : std::nullopt;
}

}  // namespace

const trace::Frame* PythonContext::frame(const trace::Frame* caller, std::string_view file, uint32_t line,
                                         std::string_view function) {
  trace::Frame made{std::string(file), line, std::string(function), caller};
  return &frames_.try_emplace({caller, made.file, line, made.function}, made).first->second;
}

// Returns the frame for a text such as "model.py(12): forward". For any other text, returns `caller`.
const trace::Frame* PythonContext::frame_named(const trace::Frame* caller, std::string_view text) {
  const size_t close = text.rfind("): ");
  const size_t open = text.rfind('(', close);
  if (close == std::string_view::npos || open == std::string_view::npos) return caller;
  const auto line = line_number(text.substr(open + 1, close - open - 1));
  return line ? frame(caller, text.substr(0, open), *line, text.substr(close + 3)) : caller;
}

PythonContext::Place PythonContext::given_by(const ParsedDetails& span) {
  Place place{modules_.emplace_back(span.module), modules_.emplace_back(span.module_type)};
  for (std::string_view rest = span.call_stack; !rest.empty();) {
    const size_t start = rest.rfind(';') + 1;
    place.stack = frame_named(place.stack, rest.substr(start));
    rest = rest.substr(0, std::max<size_t>(start, 1) - 1);
  }
  return place;
}

PythonContext::Place PythonContext::inside_call(const trace::Name& name, const ParsedDetails& call, Place place) {
  // A call's name holds the first line of its function. Newer traces also give the line that made the call, which
  // replaces the line in the caller's frame.
  const std::string_view from = call.call_from;
  if (const trace::Frame* caller = place.stack; caller != nullptr && from.starts_with(caller->file + ":")) {
    if (const auto line = line_number(from.substr(caller->file.size() + 1))) {
      place.stack = frame(caller->caller, caller->file, *line, caller->function);
    }
  }
  const std::string_view text = name.text;
  if (text.starts_with(kModulePrefix) && place.module.size() < kMaxModulePathBytes) {
    // The name is the class and the number of the instance, as in "Linear_3".
    const std::string_view instance = text.substr(kModulePrefix.size());
    place.module = modules_.emplace_back(place.module).append(place.module.empty() ? "" : ".").append(instance);
    place.module_type = instance.substr(0, instance.rfind('_'));
  } else if (text.starts_with(kModulePrefix)) {
    ++too_deep_modules_;
  } else {
    place.stack = frame_named(place.stack, text);
  }
  return place;
}

void PythonContext::enter(const trace::Name& name, ParsedDetails& span, const trace::Details& around) {
  trace::Details& details = span.details;
  Place place{around.module, around.module_type, around.stack};
  if (!span.module.empty() || !span.module_type.empty() || !span.call_stack.empty()) {
    const auto [given, is_new] = given_.try_emplace(span.pattern);
    if (is_new) given->second = given_by(span);
    place = given->second;
  } else if (name.category == trace::Category::kPython && !around.backward) {
    const auto [call, is_new] = calls_.try_emplace({place.stack, place.module.data(), name.index, span.pattern});
    if (is_new) call->second = inside_call(name, span, place);
    place = call->second;
  } else if (details.sequence_number && details.backward) {
    const auto forward = forward_.find(*details.sequence_number);
    place = forward != forward_.end() ? forward->second : Place{};
  } else if (details.sequence_number && !around.backward && (place.stack != nullptr || !place.module.empty())) {
    // Operators share a sequence number until one of them creates an autograd node, so the last one owns the node.
    forward_[*details.sequence_number] = place;
  }
  details.backward |= around.backward;
  details.module = place.module;
  details.module_type = place.module_type;
  details.stack = place.stack;
}

}  // namespace opscope::importers
