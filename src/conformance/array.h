// Tensors as plain lists of values, with no strides and no device.
#pragma once

#include <string>
#include <vector>

#include "conformance/number.h"

namespace tops::conformance {

using Shape = std::vector<int64_t>;
using Indices = std::vector<int64_t>;
using Reals = std::vector<Real>;

constexpr uint64_t bit(size_t index) { return uint64_t{1} << index; }
constexpr bool has_bit(uint64_t mask, size_t index) { return (mask & bit(index)) != 0; }

// Elements are in row-major order. A default Array stands for an absent slot. A complex element has two
// entries in `bits` and in `values`: its real part, and then its imaginary one.
struct Array {
  tops_dtype dtype = TOPS_DTYPE_NONE;
  Shape shape{};
  std::vector<Bits> bits{};  // what the library is given
  Reals values{};            // what references read
  bool is_scalar = false;
  uint64_t repeated = 0;  // the axes along which it is broadcast, with a stride of 0
  Shape whole{};          // if it is a slice, the shape whose strides it keeps

  explicit operator bool() const { return dtype != TOPS_DTYPE_NONE; }
};

using Arrays = std::vector<Array>;

Array from_bits(tops_dtype dtype, const Shape& shape, std::vector<Bits> bits);
// Rounds each value to `dtype`.
Array from_values(tops_dtype dtype, const Shape& shape, const Reals& values);
// `dtype` is bool, int64, uint64 or float64.
Array scalar(tops_dtype dtype, Real value);
Array complex_scalar(Real real, Real imag);

// The elements at `indices`, as an array of `shape`.
Array take(const Array& array, const Shape& shape, const Indices& indices);
// `array` broadcast to `shape`, with every element stored.
Array tiled(const Array& array, const Shape& shape);
// `array` broadcast to `shape`, with strides of 0.
Array expanded(const Array& array, const Shape& shape);
Array slice(const Array& array, size_t axis, int64_t start, int64_t stop);

int64_t count(const Shape& shape);
Shape broadcast(const Shape& a, const Shape& b);
bool broadcasts_to(const Shape& from, const Shape& to);
Shape row_major(const Shape& shape);
// Each element's offset, in row-major order.
Indices offsets(const Shape& shape, const Shape& strides, int64_t origin = 0);
// For each element of `to`, the index of the element of `from` that is broadcast to it.
Indices broadcast_indices(const Shape& from, const Shape& to);
// The coordinates of a row-major index.
Shape unravel(const Shape& shape, int64_t index);

// One element, by its row-major index. It reads `bits`.
std::string element_text(const Array& array, int64_t index);
// "[2, 3]"
std::string to_text(const Shape& shape);
// "float32 [2, 3]", with the values too if they are few.
std::string to_text(const Array& array);

}  // namespace tops::conformance
