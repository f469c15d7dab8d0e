// An array with an entry for each slot of a call.
#pragma once

#include <cstddef>
#include <memory>
#include <new>
#include <vector>

namespace tops {

// Memory for arrays that are destroyed in the reverse order of their creation. The blocks are kept, so
// repeating the same calls allocates nothing.
class SlotStack {
 public:
  void* push(size_t bytes) {
    if (depth_ == blocks_.size()) blocks_.emplace_back();
    if (blocks_[depth_].size() < bytes) blocks_[depth_].resize(bytes);
    return blocks_[depth_++].data();
  }
  void pop() { --depth_; }

 private:
  std::vector<std::vector<std::byte>> blocks_;
  size_t depth_ = 0;
};

// An array whose size is fixed when it is made. Up to kInline entries are stored inline; more go on `stack`
// or, without one, on the heap. Entries are default-constructed, not zeroed, since every call makes several
// arrays.
template <class T, int kInline = 6> class SlotArray {
 public:
  explicit SlotArray(int size, SlotStack* stack = nullptr)
      : size_(size), stack_(stack), data_(size <= kInline ? reinterpret_cast<T*>(inline_) : spill()) {
    std::uninitialized_default_construct_n(data_, size);
  }
  SlotArray(const SlotArray&) = delete;
  SlotArray& operator=(const SlotArray&) = delete;
  ~SlotArray() {
    std::destroy_n(data_, size_);
    if (size_ > kInline) stack_ != nullptr ? stack_->pop() : std::allocator<T>().deallocate(data_, size_);
  }

  int size() const { return size_; }
  T& operator[](int i) { return data_[i]; }
  const T& operator[](int i) const { return data_[i]; }
  T* begin() { return data_; }
  T* end() { return data_ + size_; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }

 private:
  T* spill() const {
    return stack_ != nullptr ? static_cast<T*>(stack_->push(sizeof(T[1]) * size_))
                             : std::allocator<T>().allocate(size_);
  }

  int size_;
  SlotStack* stack_;
  T* data_;
  alignas(T) std::byte inline_[sizeof(T[kInline])];
};

}  // namespace tops
