// A vector whose first few entries are in the object itself, since a small call cannot afford the heap.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

namespace tops::python {

template <class T, size_t kInline = 4> class SmallVector {
 public:
  size_t size() const { return size_; }
  T* data() { return size_ <= kInline ? inline_.data() : spilled_.data(); }
  const T* data() const { return size_ <= kInline ? inline_.data() : spilled_.data(); }
  T& operator[](size_t i) { return data()[i]; }
  const T& operator[](size_t i) const { return data()[i]; }
  const T* begin() const { return data(); }
  const T* end() const { return data() + size_; }

  // Adds value-initialised entries, until there are at least that many.
  void grow(size_t size) {
    if (size <= size_) return;
    if (size > kInline) spilled_.resize(size);
    if (size > kInline && size_ <= kInline) std::ranges::move(inline_, spilled_.begin());
    size_ = size;
  }
  void push_back(T value) {
    grow(size_ + 1);
    data()[size_ - 1] = std::move(value);
  }

 private:
  std::array<T, kInline> inline_ = {};
  std::vector<T> spilled_;
  size_t size_ = 0;
};

}  // namespace tops::python
