#include "importers/table/argument_store.hpp"

#include <cmath>
#include <limits>
#include <stdexcept>
#include <unordered_set>

#include "importers/json/scanner.hpp"

namespace opscope::importers {
namespace {

void append_varint(FlatArray<char>& out, uint64_t number) {
  char* const start = out.extend(protozero::max_varint_length);
  out.truncate(static_cast<size_t>(start + protozero::add_varint_to_buffer(start, number) - out.begin()));
}

}  // namespace

std::optional<int64_t> Field::whole_number() const {
  if (kind != Kind::kReal) return kind == Kind::kInteger ? integer : parse_whole_number(text);
  return std::abs(real()) < 0x1p63 && real() == std::trunc(real()) ? std::optional(static_cast<int64_t>(real()))
                                                                   : std::nullopt;
}

ArgumentStore::ArgumentStore() {
  for (const std::string_view text : kKeyTexts) keys_.intern(text);
  append_varint(numbers_, patterns_.intern(""));  // Arguments::kNone.
}

void ArgumentStore::add(const Field& field) {
  append_varint(new_pattern_, static_cast<uint64_t>(field.key) << 2 | static_cast<uint64_t>(field.kind));
  if (field.is_number()) {
    append_varint(new_numbers_, protozero::encode_zigzag64(field.integer));
  } else {
    append_varint(new_pattern_, field.text.size());
    new_pattern_.append(field.text);
  }
}

Arguments ArgumentStore::finish() {
  if (new_pattern_.empty()) return Arguments::kNone;
  if (numbers_.size() > std::numeric_limits<uint32_t>::max()) throw std::length_error("too many arguments");
  const auto arguments = static_cast<Arguments>(numbers_.size());
  append_varint(numbers_, patterns_.intern({new_pattern_.begin(), new_pattern_.size()}));
  numbers_.append({new_numbers_.begin(), new_numbers_.size()});
  new_pattern_.truncate(0);
  new_numbers_.truncate(0);
  return arguments;
}

Arguments ArgumentStore::merge(Arguments first, Arguments second) {
  if (first == Arguments::kNone || second == Arguments::kNone) return std::max(first, second);
  std::unordered_set<Key> replaced;
  for_each(second, [&](const Field& field) { replaced.insert(field.key); });
  for_each(first, [&](const Field& field) {
    if (!replaced.contains(field.key)) add(field);
  });
  for_each(second, [&](const Field& field) { add(field); });
  return finish();
}

std::optional<int64_t> ArgumentStore::integer(Arguments arguments, Key key) const {
  std::optional<int64_t> found;
  for_each(arguments, [&](const Field& field) {
    if (field.key == key && field.kind == Field::Kind::kInteger) found = field.integer;
  });
  return found;
}

std::optional<int64_t> ArgumentStore::integer(Arguments arguments, std::string_view name) const {
  return parse_whole_number(text(arguments, name));
}

std::string ArgumentStore::text(Arguments arguments, std::string_view name) const {
  std::string found;
  for_each(arguments, [&](const Field& field) {
    if (text_of(field.key) != name) return;
    const auto number = field.is_number() ? field.whole_number() : std::nullopt;
    found = number ? std::to_string(*number) : std::string(field.text);
  });
  return found;
}

}  // namespace opscope::importers
