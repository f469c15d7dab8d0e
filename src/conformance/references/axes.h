// An array cut into the slices that lie along some of its axes.
#pragma once

#include <optional>
#include <span>

#include "conformance/problem.h"
#include "conformance/samples.h"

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

// Those of its first input that a problem's `axes` or `axis` names; by default, all.
uint64_t reduced_axes(const Problem& problem);

Problem reduction_of(Array x, const Reduction& reduction, Random& random);

// In place of a default axis: it must be given, unless there is only one.
inline constexpr int64_t kOnlyAxis = INT64_MIN;

// A problem's `axis` on its first input. Throws Refusal if that has no such axis.
size_t axis_of(const Problem& problem, int64_t if_omitted = kOnlyAxis);

// A shape, and an axis to work along, which may be out of range.
struct Line {
  Shape shape;
  int64_t axis;
};

std::vector<Line> small_lines();
std::vector<Line> big_lines();
Problem line_problem(Array x, const Line& line);

struct Slices {
  // Of `array` broadcast to `shape`.
  Slices(const Array& array, const Shape& shape, uint64_t axes);

  int64_t number;
  int64_t width;
  Indices indices;  // into the array, slice after slice
  Reals values;     // likewise

  std::span<const Real> operator[](int64_t n) const { return std::span(values).subspan(n * width, width); }
};

}  // namespace tops::conformance
