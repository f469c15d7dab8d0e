#include "conformance/array.h"

#include <algorithm>
#include <utility>

namespace tops::conformance {

Array from_bits(tops_dtype dtype, const Shape& shape, std::vector<Bits> bits) {
  Reals values(bits.size());
  for (size_t i = 0; i < bits.size(); ++i) values[i] = decode(dtype, bits[i]);
  return {dtype, shape, std::move(bits), std::move(values)};
}

Array from_values(tops_dtype dtype, const Shape& shape, const Reals& values) {
  std::vector<Bits> bits(values.size());
  for (size_t i = 0; i < bits.size(); ++i) bits[i] = encode(dtype, values[i]);
  return from_bits(dtype, shape, std::move(bits));
}

Array scalar(tops_dtype dtype, Real value) {
  Array array = from_values(dtype, {}, {value});
  array.is_scalar = true;
  return array;
}

Array complex_scalar(Real real, Real imag) {
  Array array = from_values(TOPS_COMPLEX128, {}, {real, imag});
  array.is_scalar = true;
  return array;
}

Array take(const Array& array, const Shape& shape, const Indices& indices) {
  const int parts = part_count(array.dtype);
  std::vector<Bits> bits;
  bits.reserve(indices.size() * parts);
  for (const int64_t index : indices) {
    for (int part = 0; part < parts; ++part) bits.push_back(array.bits[index * parts + part]);
  }
  return from_bits(array.dtype, shape, std::move(bits));
}

Array tiled(const Array& array, const Shape& shape) {
  return take(array, shape, broadcast_indices(array.shape, shape));
}

Array expanded(const Array& array, const Shape& shape) {
  Array result = tiled(array, shape);
  const size_t added = shape.size() - array.shape.size();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (axis < added || array.shape[axis - added] != shape[axis]) result.repeated |= bit(axis);
  }
  return result;
}

Array slice(const Array& array, size_t axis, int64_t start, int64_t stop) {
  const Shape strides = row_major(array.shape);
  Shape shape = array.shape;
  shape[axis] = stop - start;
  Array result = take(array, shape, offsets(shape, strides, start * strides[axis]));
  result.repeated = array.repeated;
  result.whole = array.shape;
  return result;
}

int64_t count(const Shape& shape) {
  int64_t product = 1;
  for (const int64_t extent : shape) product *= extent;
  return product;
}

Shape broadcast(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& other = a.size() >= b.size() ? b : a;
  for (size_t i = 1; i <= other.size(); ++i) {
    if (result[result.size() - i] == 1) result[result.size() - i] = other[other.size() - i];
  }
  return result;
}

bool broadcasts_to(const Shape& from, const Shape& to) {
  return from.size() <= to.size() && std::equal(from.rbegin(), from.rend(), to.rbegin(),
                                                [](int64_t a, int64_t b) { return a == 1 || a == b; });
}

Shape row_major(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis > 1; --axis) strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  return strides;
}

Indices offsets(const Shape& shape, const Shape& strides, int64_t origin) {
  Indices result(count(shape), origin);
  if (result.empty()) return result;
  // Each axis, from the last, repeats the block that the axes after it have made.
  int64_t block = 1;
  for (size_t axis = shape.size(); axis-- > 0; block *= shape[axis]) {
    for (int64_t step = 1; step < shape[axis]; ++step) {
      for (int64_t i = 0; i < block; ++i) result[step * block + i] = result[i] + step * strides[axis];
    }
  }
  return result;
}

Indices broadcast_indices(const Shape& from, const Shape& to) {
  Shape strides = row_major(from);
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), to.size() - from.size(), 0);
  return offsets(to, strides);
}

Shape unravel(const Shape& shape, int64_t index) {
  Shape coordinates(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) coordinates[axis] = index % shape[axis];
  return coordinates;
}

std::string element_text(const Array& array, int64_t index) {
  const auto text = [&](int64_t at) { return to_text(decode(array.dtype, array.bits[at]), array.dtype); };
  return is_complex(array.dtype) ? "(" + text(2 * index) + ", " + text(2 * index + 1) + ")" : text(index);
}

std::string to_text(const Shape& shape) {
  std::string text = "[";
  for (size_t i = 0; i < shape.size(); ++i) text.append(i == 0 ? "" : ", ").append(std::to_string(shape[i]));
  return text + "]";
}

std::string to_text(const Array& array) {
  constexpr int64_t kFew = 12;
  std::string text = tops_dtype_name(array.dtype);
  if (array.is_scalar) return text + " scalar " + element_text(array, 0);
  text.append(" ").append(to_text(array.shape));
  if (array.repeated != 0) text += " with strides of 0";
  if (array.values.empty() || count(array.shape) > kFew) return text;
  for (int64_t i = 0; i < count(array.shape); ++i)
    text.append(i == 0 ? " {" : ", ").append(element_text(array, i));
  return text + "}";
}

}  // namespace tops::conformance
