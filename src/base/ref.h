// Reference counting inside the object, so that a bare pointer can be a C handle.
#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

namespace tops {

class Counted {
 public:
  Counted() = default;
  Counted(const Counted&) = delete;
  Counted& operator=(const Counted&) = delete;

  void add_reference() const { references_.fetch_add(1, std::memory_order_relaxed); }
  // True if that was the last.
  bool drop_reference() const { return references_.fetch_sub(1, std::memory_order_acq_rel) == 1; }

 private:
  mutable std::atomic<int64_t> references_{1};
};

template <class T> class Ref {
 public:
  Ref() = default;
  // Takes over a reference, such as the one that a new object starts with.
  explicit Ref(T* object) : object_(object) {}
  static Ref share(T* object) {
    if (object != nullptr) object->add_reference();
    return Ref(object);
  }

  Ref(const Ref& other) : Ref(share(other.object_)) {}
  Ref(Ref&& other) noexcept : object_(other.release()) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() {
    if (object_ != nullptr && object_->drop_reference()) delete object_;
  }

  T* get() const { return object_; }
  T* operator->() const { return object_; }
  T& operator*() const { return *object_; }
  explicit operator bool() const { return object_ != nullptr; }
  T* release() { return std::exchange(object_, nullptr); }

 private:
  T* object_ = nullptr;
};

}  // namespace tops
