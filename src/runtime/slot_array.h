// An array with an entry for each slot of a call.
#pragma once

#include <cstddef>
#include <memory>
#include <new>

namespace tops {

// Its size is fixed, and only long variadic calls put it on the heap. Class entries are default-constructed,
// not zeroed: several arrays are made on every call.
template <class T, int kInline = 6> class SlotArray {
 public:
  explicit SlotArray(int size)
      : size_(size),
        data_(size <= kInline ? reinterpret_cast<T*>(inline_) : std::allocator<T>().allocate(size)) {
    std::uninitialized_default_construct_n(data_, size);
  }
  SlotArray(const SlotArray&) = delete;
  SlotArray& operator=(const SlotArray&) = delete;
  ~SlotArray() {
    std::destroy_n(data_, size_);
    if (size_ > kInline) std::allocator<T>().deallocate(data_, size_);
  }

  int size() const { return size_; }
  T& operator[](int i) { return data_[i]; }
  const T& operator[](int i) const { return data_[i]; }
  T* begin() { return data_; }
  T* end() { return data_ + size_; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }

 private:
  int size_;
  T* data_;
  alignas(T) std::byte inline_[sizeof(T[kInline])];
};

}  // namespace tops
