#include "hooks/operators/shapes.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <vector>

#include "base/word_cache.hpp"
#include "hooks/loader/hook_loader.hpp"
#include "hooks/operators/direct/setup.hpp"
#include "hooks/operators/direct/wrapper.hpp"
#include "hooks/torch/shapes_abi.hpp"
#include "recording/format/value_records.hpp"
#include "recording/write/gate.hpp"
#include "recording/write/name_table.hpp"

#pragma weak opscope_torch_shapes

namespace opscope::hooks {
namespace shapes {
namespace {

using recording::kMaxNumberSize;
using recording::NameTable;
using recording::put_number;
using recording::RecordKind;
using recording::ValueTag;
using Kind = ValueView::Kind;

// It points to constants, and is set before the gate opens, so relaxed order is enough.
std::atomic<const ShapesPart*> loaded_part{nullptr};

// The most bytes that any value takes, not counting a tensor's sizes and strides.
constexpr ptrdiff_t kSmallValue = 1 + 3 * kMaxNumberSize;

char* put_tag(char* out, ValueTag tag) { return put_number(out, static_cast<int64_t>(tag)); }

char* put_real(char* out, double real) {
  return put_number(out, static_cast<int64_t>(__builtin_bswap64(std::bit_cast<uint64_t>(real))));
}

char* put_dimensions(char* out, const int64_t* numbers, size_t rank) {
  for (size_t at = 0; at < rank; ++at)
    out = put_number(out, numbers != nullptr ? std::max<int64_t>(numbers[at], -1) : -1);
  return out;
}

ValueTag tag_with_strides(const ValueView& view) {
  if (view.strides == nullptr || view.sizes == nullptr) return ValueTag::kTensor;
  uint64_t stride = 1;
  for (size_t at = view.rank; at-- > 0; stride *= static_cast<uint64_t>(view.sizes[at])) {
    if (view.sizes[at] < 0 || static_cast<uint64_t>(view.strides[at]) != stride) return ValueTag::kStridedTensor;
  }
  return ValueTag::kContiguousTensor;
}

char* put_tensor(char* out, const ValueView& view, bool with_strides) {
  const ValueTag tag = with_strides ? tag_with_strides(view) : ValueTag::kTensor;
  out = put_tag(out, tag);
  out = put_number(out, view.dtype);
  out = put_number(out, recording::device_number(view.device_type, view.device_index));
  out = put_dimensions(put_number(out, static_cast<int64_t>(view.rank)), view.sizes, view.rank);
  return tag == ValueTag::kStridedTensor ? put_dimensions(out, view.strides, view.rank) : out;
}

char* put_scalar(char* out, const ValueView& view) {
  switch (view.kind) {
    case Kind::kInteger:
      return put_number(put_tag(out, ValueTag::kInteger), view.integer);
    case Kind::kUnsigned:
      return put_number(put_tag(out, ValueTag::kUnsigned), view.integer);
    case Kind::kReal:
      return put_real(put_tag(out, ValueTag::kReal), view.real);
    case Kind::kComplex:
      return put_real(put_real(put_tag(out, ValueTag::kComplex), view.real), view.imaginary);
    case Kind::kTruth:
      return put_tag(out, view.integer != 0 ? ValueTag::kTrue : ValueTag::kFalse);
    case Kind::kSymbolic:
      return put_tag(out, ValueTag::kSymbolic);
    default:
      return put_tag(out, ValueTag::kOther);
  }
}

using View = decltype(ShapesPart::view);

// Writes the values that fit before `limit`. It always leaves room for a kEnd that counts the values that did not fit.
template <bool kInList>
char* put_values(char* out, const char* limit, View view_at, BoxedValues values, bool with_strides) {
  size_t index = 0;
  for (ValueView view; index < values.count && limit - out >= 3 * kSmallValue; ++index) {
    view_at(values.first, index, view);
    if (view.kind == Kind::kTensor) {
      if (2 * kMaxNumberSize * view.rank + 2 * kSmallValue > static_cast<size_t>(limit - out)) break;
      out = put_tensor(out, view, with_strides);
    } else if (!kInList && (view.kind == Kind::kTensorList || view.kind == Kind::kScalarList)) {
      out = put_tag(out, view.kind == Kind::kTensorList ? ValueTag::kTensorList : ValueTag::kScalarList);
      // A list may use half of the room. The other half is kept for the values after it.
      out = put_values<true>(out, out + (limit - out) / 2, view_at, view.items, with_strides);
    } else {
      out = put_scalar(out, view);
    }
  }
  if (!kInList && index == values.count) return out;
  return put_number(put_tag(out, ValueTag::kEnd), static_cast<int64_t>(values.count - index));
}

// The values of a wrapped call, which are not boxed, in the form that put_values() takes.
class WrappedValues {
 public:
  WrappedValues(const WrappedCall& call, bool are_inputs) {
    const DirectPart& part = direct::existing_setup()->part();
    if (are_inputs) {
      part.view_inputs(call.op->facts(), call.arguments(), {receive, this});
    } else {
      part.view_outputs(call.op->facts(), call.returned, {receive, this});
    }
  }

  BoxedValues values() const { return {values_.data(), values_.size()}; }
  static void view_at(const void* first, size_t index, ValueView& view) noexcept {
    view = static_cast<const ValueView*>(first)[index];
  }

 private:
  static void receive(void* context, const ValueView& view) {
    auto& values = static_cast<WrappedValues*>(context)->values_;
    auto& lists = static_cast<WrappedValues*>(context)->lists_;
    const auto is_list = [](Kind kind) { return kind == Kind::kTensorList || kind == Kind::kScalarList; };
    if (!values.empty() && is_list(values.back().kind) && lists.back().size() < values.back().items.count) {
      lists.back().push_back(view);
      values.back().items.first = lists.back().data();
      return;
    }
    values.push_back(view);
    if (is_list(view.kind)) lists.emplace_back();
  }

  std::vector<ValueView> values_;
  std::vector<std::vector<ValueView>> lists_;
};

// Returns the end of what it wrote to `buffer`.
char* put_call(std::span<char> buffer, const ObservedCall& observed, bool are_inputs, BoxedValues boxed) {
  const char* limit = buffer.data() + buffer.size();
  if (observed.wrapped == nullptr)
    return put_values<false>(buffer.data(), limit, loaded_part.load(std::memory_order_relaxed)->view, boxed,
                             are_inputs);
  const WrappedValues wrapped(*observed.wrapped, are_inputs);
  return put_values<false>(buffer.data(), limit, WrappedValues::view_at, wrapped.values(), are_inputs);
}

// A model repeats a few shapes many times, so a list of values is stored once as a detail, and records then give only
// its id. A list that is longer than this, or that finds no room, is stored in full each time.
constexpr size_t kMaxSharedBytes = 256;
// Caches from the hash of a list to a recording's number and the detail's id in that recording. Most of a look-up's
// time is spent on finding the memory page, so the latest entries are also kept in a small table of four pages.
constinit WordCache<1 << 9> latest_shapes;
constinit WordCache<1 << 14> known_shapes;

// A disable may have cut the span since it began.
bool is_open(const recording::SpanWriter& writer, const ObservedCall& observed) {
  return !observed.dispatched || writer.innermost() == reinterpret_cast<recording::Key>(observed.call.function);
}

// Writes a record that refers to a cached detail. Returns false if there is no entry, or it is from another recording.
bool describe_known(recording::SpanWriter& writer, bool are_inputs, std::optional<uint64_t> entry) {
  if (!entry || *entry >> 32 != NameTable::recording_number()) return false;
  writer.describe(are_inputs ? RecordKind::kKnownInputs : RecordKind::kKnownOutputs, static_cast<uint32_t>(*entry));
  return true;
}

[[gnu::noinline]] void describe_slowly(recording::SpanWriter& writer, const ObservedCall& observed, bool are_inputs,
                                       const HashedValues& hashed) try {
  std::optional<uint64_t> entry = known_shapes.find(hashed.hash, hashed.hash);
  if (!describe_known(writer, are_inputs, entry)) {
    std::array<char, recording::kMaxRecordBytes> buffer;
    const std::string_view bytes(buffer.data(), put_call(buffer, observed, are_inputs, hashed.values));
    const recording::NameId id = bytes.size() <= kMaxSharedBytes
                                     ? NameTable::instance().add_recording_detail(recording::DetailRoom::kShapes, bytes)
                                     : 0;
    if (id == 0) return writer.describe_bytes(are_inputs ? RecordKind::kInputs : RecordKind::kOutputs, bytes);
    entry = uint64_t{NameTable::recording_number()} << 32 | id;
    known_shapes.put(hashed.hash, hashed.hash, *entry);
    describe_known(writer, are_inputs, entry);
  }
  latest_shapes.put(hashed.hash, hashed.hash, *entry);
} catch (const std::bad_alloc&) {  // The call's shapes stay unknown.
}

void describe(const ObservedCall& observed, bool are_inputs, const HashedValues& hashed) {
  recording::gate::with_writer([&](recording::SpanWriter& writer, uint32_t /*epoch*/) {
    if (is_open(writer, observed) &&
        !describe_known(writer, are_inputs, latest_shapes.find(hashed.hash, hashed.hash))) {
      describe_slowly(writer, observed, are_inputs, hashed);
    }
  });
}

// A reader accepts outputs only for a span that has an inputs record, so an operator gets one even if it has no inputs.
[[gnu::flatten]] void on_begin(const ObservedCall& observed) noexcept {
  if (const WrappedCall* call = observed.wrapped) {
    // The hash is missing only if the call began under the previous recording's options.
    if (call->inputs_hash != 0) describe(observed, true, {{}, call->inputs_hash});
    return;
  }
  const HashedValues inputs = loaded_part.load(std::memory_order_relaxed)->inputs(observed.call.function);
  if (observed.dispatched || inputs.values.count > 0) describe(observed, true, inputs);
}

[[gnu::flatten]] void on_end(const ObservedCall& observed) noexcept {
  if (!observed.dispatched) return;
  if (const WrappedCall* call = observed.wrapped) {
    if (call->inputs_hash == 0 || call->returned == nullptr) return;
    const uint64_t hash = direct::existing_setup()->part().hash_outputs(call->op->facts(), call->returned);
    if (hash != 0) describe(observed, false, {{}, hash});
    return;
  }
  const HashedValues outputs = loaded_part.load(std::memory_order_relaxed)->outputs(observed.call.function);
  if (outputs.values.count > 0) describe(observed, false, outputs);
}

constexpr Observer kObserver{.begin = on_begin, .end = on_end, .needs_inputs = true, .needs_outputs = true};

struct ShapesTracer final : Tracer {
  const Observer* observer() const override { return &kObserver; }
};

}  // namespace
}  // namespace shapes

std::unique_ptr<Tracer> make_shapes_tracer(const TracerSettings& settings, Metadata& /*metadata*/) {
  if (!settings.shapes) return nullptr;
  if (shapes::loaded_part.load(std::memory_order_relaxed) == nullptr) {
    shapes::loaded_part.store(static_cast<const ShapesPart*>(load_part("shapes", opscope_torch_shapes, nullptr)),
                              std::memory_order_relaxed);
  }
  return std::make_unique<shapes::ShapesTracer>();
}

}  // namespace opscope::hooks
