// Decides which operators do device work, and on which devices. Only events.cpp includes this. Any thread may call
// these.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/record_function.h>

#include <algorithm>
#include <string_view>

#include "events_abi.hpp"

namespace opscope::hooks::events_part {

inline bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

inline bool only_allocates(std::string_view name) {
  return is_among(name, {"aten::empty", "aten::empty_like", "aten::empty_permuted", "aten::empty_strided",
                         "aten::new_empty", "aten::new_empty_strided", "aten::resize_", "aten::resize_as_"});
}

// Views and queries that cannot be recognised from their schema or their tags.
inline bool only_reads_metadata(std::string_view name) {
  return is_among(name, {"aten::_unsafe_view", "aten::unsafe_split", "aten::unsafe_split_with_sizes",
                         "aten::record_stream", "aten::is_pinned", "aten::is_set_to", "aten::is_same_size",
                         "aten::is_coalesced", "aten::sparse_dim", "aten::dense_dim", "aten::_nnz",
                         "aten::_fused_sdp_choice", "aten::_has_same_storage_numel", "aten::_use_cudnn_ctc_loss"});
}

inline bool returns_view(const c10::FunctionSchema& schema) {
  const c10::AliasInfo* alias = schema.returns().empty() ? nullptr : schema.returns()[0].alias_info();
  return alias != nullptr && !alias->isWrite();
}

inline bool is_composite(const c10::OperatorHandle& op) {
  using Key = c10::DispatchKey;
  for (const Key key : {Key::CUDA, Key::XPU, Key::MTIA, Key::PrivateUse1, Key::AutogradPrivateUse1}) {
    if (op.hasKernelForDispatchKey(key)) return false;
  }
  return op.hasKernelForDispatchKey(Key::CompositeImplicitAutograd);
}

inline OperatorWork classify(const void* function) noexcept try {
  const auto name = static_cast<const at::RecordFunction*>(function)->operator_name();
  const auto op = name ? c10::Dispatcher::singleton().findSchema(*name) : std::nullopt;
  if (!op) return OperatorWork::kOwn;
  if (only_allocates(name->name)) return OperatorWork::kAllocation;
  if (only_reads_metadata(name->name) || op->hasTag(at::Tag::inplace_view)) return OperatorWork::kNone;
  if (is_composite(*op)) return OperatorWork::kComposite;
  return returns_view(op->schema()) ? OperatorWork::kNone : OperatorWork::kOwn;
} catch (...) {
  return OperatorWork::kOwn;
}

inline c10::ArrayRef<const c10::IValue> values_of(const void* function, bool outputs) {
  const auto& call = *static_cast<const at::RecordFunction*>(function);
  return outputs ? c10::ArrayRef<const c10::IValue>(call.outputs().data(), call.outputs().size()) : call.inputs();
}

class PlaceFinder {
 public:
  PlaceFinder(PlaceUse* found, size_t room) : found_(found), room_(room) {}
  size_t count() const { return count_; }

  void look_at(const c10::IValue& value) {
    if (value.isTensor()) {
      look_at(*value.unsafeToTensorImpl());
    } else if (value.isList()) {
      for (const c10::IValue& item : value.toListRef()) look_at(item);
    } else if (value.isDevice() && !c10::impl::tls_is_dispatch_key_included(c10::DispatchKey::Python)) {
      add(value.toDevice(), false);  // Under a Python mode, such as torch.compile's, the device may be fake.
    }
  }

 private:
  // Skips Python subclasses, which would run Python code to report their device. Their real tensors appear in the
  // operators that they call.
  void look_at(const c10::TensorImpl& tensor) {
    if (tensor.key_set().empty() || tensor.key_set().has(c10::DispatchKey::Python)) return;
    c10::StorageImpl* storage = tensor.unsafe_storage().unsafeGetStorageImpl();
    if (storage == nullptr) {
      add(tensor.device(), false);
    } else if (const c10::DataPtr& data = storage->_mutable_data_ptr_no_checks(); data.get() != nullptr) {
      add(data.device(), true);
    }
  }

  void add(c10::Device device, bool proven) {
    const c10::DeviceType type = device.type();
    if (type == c10::kCPU || type == c10::kMeta || type == c10::kLazy || type == c10::kXLA) return;
    const Place place{static_cast<int8_t>(type), device.index()};
    for (PlaceUse* use = found_; use != found_ + count_; ++use) {
      if (use->place.type != place.type || use->place.index != place.index) continue;
      use->proven |= proven;
      return;
    }
    if (count_ < room_) found_[count_++] = {place, proven};
  }

  PlaceUse* found_;
  size_t room_;
  size_t count_ = 0;
};

inline size_t find_places(const void* function, bool of_outputs, PlaceUse* found, size_t room) noexcept {
  PlaceFinder finder(found, room);
  try {
    for (const c10::IValue& value : values_of(function, of_outputs)) finder.look_at(value);
  } catch (...) {  // A tensor has no device. Keep the devices that were found before it.
  }
  return finder.count();
}

}  // namespace opscope::hooks::events_part
