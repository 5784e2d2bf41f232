#include "hooks/operators/operators.hpp"

#include <algorithm>
#include <array>
#include <list>
#include <span>

#include "hooks/operators/fast_path.hpp"
#include "hooks/operators/operator_names.hpp"
#include "hooks/operators/scopes.hpp"
#include "recording/write/gate.hpp"

namespace opscope::hooks {
namespace {

using recording::Category;
using recording::SpanWriter;

bool begin_operator(const void* schema, const void* call) noexcept {
  const operator_names::Slot* slot = operator_names::find(schema);
  if (slot == nullptr) return false;
  recording::gate::with_writer(
      [&](SpanWriter& writer, uint32_t /*epoch*/) { writer.begin(operator_names::name_in(*slot), call); });
  return true;
}

void end_operator(const void* call) noexcept {
  recording::gate::with_writer([&](SpanWriter& writer, uint32_t /*epoch*/) { writer.end(call); });
}

// The observers' functions for one kind of event, in calling order. A null ends the list.
using Listeners = std::array<decltype(Observer::begin), kMaxObservers + 1>;

struct ListenerTable {
  Listeners begin, hidden, end;  // For dispatched operators.
  Listeners keyed_begin, keyed_end;

  bool operator==(const ListenerTable&) const = default;
};

constexpr ListenerTable kNoListeners{};
std::atomic<const ListenerTable*> current_listeners{&kNoListeners};  // Its release store publishes the table.

const ListenerTable* listener_table() noexcept { return current_listeners.load(std::memory_order_acquire); }

void notify(const Listeners& listeners, const ObservedCall& observed) noexcept {
  for (const auto* listener = listeners.data(); *listener != nullptr; ++listener) (*listener)(observed);
}

bool begin_observed(const void* schema, const Call& call) noexcept {
  const operator_names::Slot* slot = operator_names::find(schema);
  if (slot != nullptr) [[likely]] {
    begin_dispatched(operator_names::name_in(*slot), call, nullptr);
  }
  return slot != nullptr;
}

void end_observed(const Call& call) noexcept { end_dispatched(call, nullptr); }

uint64_t begin_other(const Call& call) noexcept {
  const Listeners* listeners = &kNoListeners.keyed_begin;
  recording::Key key = 0;
  bool outermost = false;
  recording::gate::with_writer([&](SpanWriter& writer, uint32_t epoch) {
    key = begin_keyed(writer, epoch, call.is_scope ? Category::kScope : Category::kOperator, call.name(), 0);
    if (key == 0) return;
    listeners = &listener_table()->keyed_begin;
    outermost = !writer.is_in_operator(false);
  });
  notify(*listeners, {call, false, outermost});
  return key;
}

void end_other(const Call& call, uint64_t key) noexcept {
  if (key == 0) return;
  const Listeners* listeners = &kNoListeners.keyed_end;
  bool outermost = false;
  recording::gate::with_writer([&](SpanWriter& writer, uint32_t epoch) {
    if (!SpanWriter::is_of_epoch(key, epoch)) return;
    listeners = &listener_table()->keyed_end;
    outermost = !writer.is_in_operator(false);
  });
  notify(*listeners, {call, false, outermost});
  end_keyed(key);
}

void add_listener(Listeners& listeners, decltype(Observer::begin) listener) {
  *std::find(listeners.begin(), listeners.end(), nullptr) = listener;
}

}  // namespace

[[gnu::flatten]] void begin_dispatched(recording::NameId name, const Call& call, const WrappedCall* wrapped) noexcept {
  const Listeners* listeners = &kNoListeners.begin;
  bool outermost = false;
  recording::gate::with_writer([&](SpanWriter& writer, uint32_t /*epoch*/) {
    outermost = !writer.is_in_operator(false);
    if (has_filter() && !passes_filter(writer, Category::kOperator, name, call.name())) {
      listeners = &listener_table()->hidden;
    } else if (writer.begin(name, call.function)) {
      listeners = &listener_table()->begin;
    }
  });
  notify(*listeners, {call, true, outermost, wrapped});
}

[[gnu::flatten]] void end_dispatched(const Call& call, const WrappedCall* wrapped) noexcept {
  const Listeners* listeners = nullptr;
  bool outermost = false;
  recording::gate::with_writer([&](SpanWriter& writer, uint32_t /*epoch*/) {
    if (!writer.make_innermost(call.function)) return;
    if (listener_table()->end.front() == nullptr) return writer.end(call.function);
    outermost = !writer.is_in_operator(false, 1);
    listeners = &listener_table()->end;
  });
  if (listeners == nullptr) return;
  notify(*listeners, {call, true, outermost, wrapped});
  end_operator(call.function);
}

void set_observers(std::span<const Observer* const> observers) {
  observers = observers.first(std::min(observers.size(), kMaxObservers));
  ListenerTable wanted{};
  for (size_t index = 0; index < observers.size(); ++index) {
    const Observer& first = *observers[index];
    const Observer& last = *observers[observers.size() - 1 - index];
    add_listener(wanted.keyed_begin, first.begin);
    add_listener(wanted.keyed_end, last.end);
    if (first.sees_dispatched) add_listener(wanted.begin, first.begin), add_listener(wanted.hidden, first.hidden);
    if (last.sees_dispatched) add_listener(wanted.end, last.end);
  }
  // Listeners are called outside the gate, so a table is never freed. There is at most one for each combination of
  // options.
  static auto* const known = new std::list<ListenerTable>;
  const auto found = std::find(known->begin(), known->end(), wanted);
  current_listeners.store(found != known->end() ? &*found : &known->emplace_back(wanted), std::memory_order_release);
}

const Host& operator_host() {
  static constexpr Host kHost{begin_operator,         end_operator,   operator_names::learn,
                              operator_names::forget, make_fast_path, begin_observed,
                              end_observed,           begin_other,    end_other};
  return kHost;
}

}  // namespace opscope::hooks
