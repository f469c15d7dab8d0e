#include "cli/check/references/axes.h"

#include <bit>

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
