// Arrays in memory at random strides, which may be zero, negative or overlapping.
#pragma once

#include <memory>

#include "client/handles.h"
#include "conformance/layout.h"
#include "conformance/samples.h"

namespace tops::conformance {

// One entry of a call. Copies share the memory, and a default one is a null entry.
class Placed {
 public:
  enum class Strides { Apart, MayOverlap };

  Placed() = default;
  // Each axis on which `shown` differs from the array's shape gets a stride of 0. Throws a client::Error if
  // the library will not make such a tensor.
  Placed(const Array& array, const Shape& shown, Strides strides, Random& random, bool read_only = false);
  static Placed shape_only(tops_dtype dtype, const Shape& shape);

  // An array of this form in the same memory: on the same elements or anywhere. Null if it does not fit.
  Placed shared_with(const Array& form, Random& random) const;

  const client::Tensor& tensor() const { return tensor_; }
  explicit operator bool() const { return static_cast<bool>(tensor_); }
  // Null unless it is dense.
  Bytes* memory() const { return memory_.get(); }

  // What its elements are now. Where they overlap, that is not what it was made from.
  Array read() const;
  // Copies its elements' bytes to the same places in `copy`, which is like its memory.
  void copy_elements_to(Bytes& copy) const;
  bool overlaps_itself() const;
  std::string text() const;

 private:
  void wrap(const Shape& shown, bool read_only);
  Indices byte_offsets() const;

  Array array_;
  Shape strides_;
  int64_t origin_ = 0;  // in elements
  std::shared_ptr<Bytes> memory_;
  client::Tensor tensor_;
};

using Entries = std::vector<Placed>;

}  // namespace tops::conformance
