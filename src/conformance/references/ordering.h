// What the references that order numbers share.
#pragma once

#include <algorithm>
#include <numeric>
#include <span>

#include "conformance/problem.h"

namespace tops::conformance {

// The order of `sort`, in which NaN is last.
inline bool sorts_before(Real a, Real b) { return a < b || (std::isnan(b) && !std::isnan(a)); }

// The indices that sort a line. Equal elements keep their order.
inline Indices stable_order(std::span<const Real> line) {
  Indices order(line.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](int64_t a, int64_t b) { return sorts_before(line[a], line[b]); });
  return order;
}

// The positions that sort each line along the last axis, in the line or, with `are_flat`, in the whole array.
inline Indices order_of_lines(const Array& x, bool are_flat) {
  Indices order;
  for (int64_t first = 0; first < std::ssize(x.values); first += x.shape.back()) {
    for (const int64_t i : stable_order(std::span(x.values).subspan(first, x.shape.back())))
      order.push_back(are_flat ? first + i : i);
  }
  return order;
}

inline Array sorted_lines(const Array& x) { return take(x, x.shape, order_of_lines(x, true)); }

// An operand's elements as they are compared with another's: beside a float tensor, a scalar is rounded.
inline Reals compared_values(const Array& x, const Array& other) {
  if (!x.is_scalar || other.is_scalar || !is_float(other.dtype)) return x.values;
  return {round_to(other.dtype, x.values[0])};
}

}  // namespace tops::conformance
