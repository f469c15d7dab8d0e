#include "conformance/references/axes.h"

#include <bit>
#include <utility>

namespace tops::conformance {

void Reduction::add_attrs(Attrs& attrs, bool keepdims) const {
  if (axes) attrs.push_back(list_attr("axes", *axes));
  if (keepdims) attrs.push_back(bool_attr("keepdims", true));
}

std::vector<Reduction> small_reductions() {
  return {{{}},
          {{0}},
          {{1}},
          {{67}},
          {{1031}},
          {{3, 0}, Shape{1}},
          {{3, 0}, Shape{0}},
          {{5, 7}, Shape{}},
          {{9, 35}},
          {{9, 35}, Shape{-1}},
          {{35, 19}, Shape{0}},
          {{67, 3}, Shape{1}},
          {{67, 3}, Shape{0}},
          {{3, 300}, Shape{1}},
          {{5, 7, 9}, Shape{1}},
          {{5, 7, 9}, Shape{2, 0}},
          {{2, 1, 2, 1, 1, 3, 1, 2, 1, 1, 2, 1, 2, 1, 1, 3}, Shape{0, 3, 5, 12}}};
}

std::vector<Reduction> big_reductions() {
  return {{{300007}},
          {{3, 70001}, Shape{1}},
          {{70001, 3}, Shape{0}},
          {{50021, 4}, Shape{1}},
          {{389, 521}, Shape{0}},
          {{37, 41, 131}, Shape{0, 2}}};
}

uint64_t axes_of(const Problem& problem, size_t rank, uint64_t if_omitted) {
  const Attr* list = problem.attr("axes");
  if (list == nullptr) return if_omitted;
  uint64_t axes = 0;
  for (const int64_t axis : list->list) axes |= bit(axis < 0 ? axis + rank : axis);
  return axes;
}

Shape reduced_shape(const Shape& shape, uint64_t axes, bool keepdims) {
  Shape result;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!has_bit(axes, axis) || keepdims) result.push_back(has_bit(axes, axis) ? 1 : shape[axis]);
  }
  return result;
}

std::vector<Batch> kept_batch(uint64_t inputs, size_t rank, uint64_t axes, bool keepdims) {
  const size_t kept = std::countr_one(axes);
  if (kept >= rank) return {};
  return {{inputs, kept, keepdims ? kept : 0}};
}

uint64_t reduced_axes(const Problem& problem) {
  const size_t rank = problem.inputs[0].shape.size();
  return problem.attr("axis") != nullptr ? bit(axis_of(problem)) : axes_of(problem, rank, bit(rank) - 1);
}

Problem reduction_of(Array x, const Reduction& reduction, Random& random) {
  Problem problem{.inputs = {std::move(x)}};
  const bool keepdims = random.below(2) == 0;
  reduction.add_attrs(problem.attrs, keepdims);
  problem.batches = kept_batch(1, reduction.shape.size(), reduced_axes(problem), keepdims);
  return problem;
}

size_t axis_of(const Problem& problem, int64_t if_omitted) {
  const int64_t rank = std::ssize(problem.inputs[0].shape);
  if (problem.attr("axis") == nullptr && if_omitted == kOnlyAxis && rank != 1)
    throw Refusal{"no axis is given"};
  const int64_t axis = problem.integer("axis", if_omitted == kOnlyAxis ? 0 : if_omitted);
  if (axis < -rank || axis >= rank) throw Refusal{"the axis is out of range"};
  return axis < 0 ? axis + rank : axis;
}

std::vector<Line> small_lines() {
  return {{{0}, 0},
          {{1}, 0},
          {{67}, -1},
          {{1031}, 0},
          {{3, 0}, 0},
          {{3, 0}, 1},
          {{9, 35}, 1},
          {{35, 19}, 0},
          {{67, 3}, -1},
          {{3, 300}, 1},
          {{5, 7, 9}, -2},
          {{4, 5}, 2},
          {{2, 1, 2, 1, 1, 3, 1, 2, 1, 1, 2, 1, 2, 1, 1, 3}, 5}};
}

std::vector<Line> big_lines() {
  return {{{150007}, 0}, {{3, 20011}, 1}, {{9001, 19}, 0}, {{19, 9001}, 1}, {{30011, 4}, 1}, {{131, 601}, 0}};
}

Problem line_problem(Array x, const Line& line) {
  Problem problem{.attrs = {int_attr("axis", line.axis)}, .inputs = {std::move(x)}};
  const size_t other = line.axis == 0 || line.axis == -std::ssize(line.shape) ? 1 : 0;
  if (line.shape.size() > 1) problem.batches = {{1, other, other}};
  return problem;
}

Slices::Slices(const Array& array, const Shape& shape, uint64_t axes)
    : number(count(reduced_shape(shape, axes, false))), width(count(reduced_shape(shape, ~axes, false))) {
  const Shape strides = row_major(shape);
  Shape moved_shape;
  Shape moved_strides;
  for (const bool inner : {false, true}) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (has_bit(axes, axis) != inner) continue;
      moved_shape.push_back(shape[axis]);
      moved_strides.push_back(strides[axis]);
    }
  }
  const Indices stored = broadcast_indices(array.shape, shape);
  indices = offsets(moved_shape, moved_strides);
  values.reserve(indices.size());
  for (int64_t& index : indices) {
    index = stored[index];
    values.push_back(array.values[index]);
  }
}

}  // namespace tops::conformance
