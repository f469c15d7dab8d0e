// An array cut into the slices that lie along some of its axes.
#pragma once

#include <optional>

#include "cli/check/problem.h"

namespace tops::conformance {

// A shape to reduce, and the attribute that says along which axes.
struct Reduction {
  Shape shape;
  std::optional<Shape> axes{};

  // Adds `axes`, if it is given, and `keepdims`, if it is set.
  void add_attrs(Attrs& attrs, bool keepdims) const;
};

// Shapes and axes for every way that a reduction can walk memory.
std::vector<Reduction> small_reductions();
// Enough for several threads, and for sums that go wrong unless they are blocked.
std::vector<Reduction> big_reductions();

// The axes that a problem's `axes` names on an operand of this rank, as a mask.
uint64_t axes_of(const Problem& problem, size_t rank, uint64_t if_omitted);
Shape reduced_shape(const Shape& shape, uint64_t axes, bool keepdims);

// The batch of a reduction of `inputs` over `axes`: the first axis that is kept, if there is one.
std::vector<Batch> kept_batch(uint64_t inputs, size_t rank, uint64_t axes, bool keepdims);

struct Slices {
  // Of `array` broadcast to `shape`.
  Slices(const Array& array, const Shape& shape, uint64_t axes);

  int64_t number;
  int64_t width;
  Indices indices;  // into the array, slice after slice
  Reals values;     // likewise
};

}  // namespace tops::conformance
