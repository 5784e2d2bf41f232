// A vector of plain data that grows with realloc, which remaps the pages of a large block instead of copying them.
// Unlike std::vector, it therefore does not need memory for two copies while it grows.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <new>
#include <span>
#include <type_traits>
#include <utility>

namespace opscope {

template <typename T>
class FlatArray {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  FlatArray() = default;
  FlatArray(FlatArray&& other) noexcept { *this = std::move(other); }
  FlatArray& operator=(FlatArray&& other) noexcept {
    std::swap(items_, other.items_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
    return *this;
  }
  ~FlatArray() { std::free(items_); }

  size_t size() const { return size_; }
  size_t size_bytes() const { return size_ * sizeof(T); }
  bool empty() const { return size_ == 0; }
  T* begin() { return items_; }
  T* end() { return items_ + size_; }
  const T* begin() const { return items_; }
  const T* end() const { return items_ + size_; }
  T& operator[](size_t index) { return items_[index]; }
  const T& operator[](size_t index) const { return items_[index]; }

  void push_back(const T& item) { *extend(1) = item; }
  void append(std::span<const T> items) { std::copy(items.begin(), items.end(), extend(items.size())); }
  void truncate(size_t size) { size_ = size; }
  // Adds `count` uninitialised items, and returns a pointer to the first.
  T* extend(size_t count) {
    if (count > capacity_ - size_) grow(std::max(size_ + count, 2 * capacity_));
    return items_ + std::exchange(size_, size_ + count);
  }

 private:
  [[gnu::cold]] void grow(size_t capacity) {
    void* const moved = std::realloc(items_, capacity * sizeof(T));
    if (moved == nullptr) throw std::bad_alloc();
    items_ = static_cast<T*>(moved);
    capacity_ = capacity;
  }

  T* items_ = nullptr;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

}  // namespace opscope
