// The C functions for scopes, their arguments, and the tasks that they belong to.
#include "hooks/operators/scopes.hpp"

#include <span>

#include "hooks/tracks.hpp"
#include "plugin/c_api/boundary.hpp"

namespace opscope::plugin {
namespace {

hooks::tracks::Arguments encode(std::span<const opscope_scope_argument> given) noexcept {
  hooks::tracks::Arguments arguments;
  try {
    for (const opscope_scope_argument& argument : given) {
      const std::string_view key = argument.key != nullptr ? argument.key : "";
      if (argument.type == OPSCOPE_INTEGER) arguments.add(key, argument.integer);
      if (argument.type == OPSCOPE_REAL) arguments.add(key, argument.real);
      if (argument.type == OPSCOPE_BOOLEAN) arguments.add(key, argument.integer != 0);
      if (argument.type == OPSCOPE_TEXT && argument.text != nullptr) {
        arguments.add(key, std::string_view(argument.text, argument.text_size));
      }
    }
  } catch (const std::bad_alloc&) {
    hooks::count_hit(hooks::Limit::kLongText);
  }
  return arguments;
}

}  // namespace
}  // namespace opscope::plugin

uint64_t opscope_task_scope_begin_with(const char* name, size_t size, const opscope_scope_argument* arguments,
                                       size_t count, uint32_t task, const uint64_t* outer_key) {
  using opscope::recording::RecordKind;
  const bool has_arguments = arguments != nullptr && count > 0 && opscope::recording::gate::is_open();
  const auto encoded = opscope::plugin::encode({arguments, has_arguments ? count : 0});
  uint64_t key = 0;
  opscope::recording::gate::with_writer([&](opscope::recording::SpanWriter& writer, uint32_t epoch) {
    key = opscope::hooks::begin_keyed(writer, epoch, opscope::recording::Category::kScope,
                                      {name, name != nullptr ? size : 0}, task);
    if (key != 0 && has_arguments) writer.describe_bytes(RecordKind::kArguments, encoded.bytes());
    if (key != 0 && outer_key != nullptr) writer.describe(RecordKind::kTaskScope, 0, {*outer_key});
  });
  return key;
}

uint64_t opscope_scope_begin_with(const char* name, size_t size, const opscope_scope_argument* arguments,
                                  size_t count) {
  return opscope_task_scope_begin_with(name, size, arguments, count, 0, nullptr);
}

uint64_t opscope_task_scope_begin(const char* name, size_t size, uint32_t task) {
  return opscope::hooks::begin_keyed(opscope::recording::Category::kScope, {name, name != nullptr ? size : 0}, task);
}

uint64_t opscope_scope_begin(const char* name, size_t size) { return opscope_task_scope_begin(name, size, 0); }

void opscope_scope_end(uint64_t key) { opscope::hooks::end_keyed(key); }

void opscope_work_for(uint64_t key) {
  opscope::recording::gate::with_writer([&](opscope::recording::SpanWriter& writer, uint32_t /*epoch*/) {
    writer.describe(opscope::recording::RecordKind::kWorksFor, 0, {key}, opscope::recording::read_ticks());
  });
}
