// The elements of CPU arrays, which Python code can change after an op on them has been recorded.
#pragma once

#include <string>

#include "tensor.h"

namespace tops::python {

// Whether it is on the CPU, and reading all of it takes about as long as calling an op.
bool is_small(const tops_tensor* x);

// Of a small tensor: a copy with the same strides.
TensorRef snapshot(const tops_tensor* x);
// For a tensor and a snapshot that have one layout.
bool has_same_bytes(const tops_tensor* x, const tops_tensor* earlier);

// A row-major copy, on any device. A graph's stream records it.
TensorRef copy_on(tops_stream* stream, const tops_tensor* x);

// Whether two dense tensors are the same elements in the same order.
bool is_same_view(const tops_tensor* a, const tops_tensor* b);

struct AddressRange {
  static AddressRange of(const tops_tensor* x);

  bool overlaps(const AddressRange& other) const { return begin < other.end && other.begin < end; }
  bool operator==(const AddressRange&) const = default;

  intptr_t begin;
  intptr_t end;
};

// Of the first element; on a device without addresses, the sum of its handle and its offset.
intptr_t address_of(const tops_tensor* x);
// Equal for two tensors of one layout, while both live, only if they are the same elements.
inline intptr_t identity_of(const tops_tensor* x) {
  return is_constant(x) ? reinterpret_cast<intptr_t>(x) : address_of(x);
}

// Tells whether the elements of a CPU tensor have changed.
class Fingerprint {
 public:
  // Of a tensor that is not small, a sample is a few thousand bytes that are spread evenly.
  enum class Coverage { All, Sample };

  Fingerprint(const tops_tensor* x, Coverage coverage);

  bool is_sample() const { return coverage_ == Coverage::Sample; }
  bool matches(const tops_tensor* x) const;
  void renew(const tops_tensor* x);

 private:
  uint64_t hash_of(const tops_tensor* x) const;

  Coverage coverage_;
  bool keeps_bytes_;  // which is faster than hashing them, where they are few and adjacent
  std::string bytes_;
  uint64_t hash_ = 0;
};

}  // namespace tops::python
