#include "layout/loop_nest.h"

#include <cstdlib>
#include <utility>

namespace tops {

int64_t LoopNest::count() const {
  int64_t count = 1;
  for (const int64_t extent : shape_) count *= extent;
  return count;
}

void LoopNest::move_axis(int from, int to) {
  const int step = from < to ? 1 : -1;
  for (int axis = from; axis != to; axis += step) {
    std::swap(shape_[axis], shape_[axis + step]);
    for (int i = 0; i < operand_count_; ++i) std::swap(strides_[i][axis], strides_[i][axis + step]);
  }
}

void LoopNest::sort_by(int operand) {
  const Dims& strides = strides_[operand];
  for (int axis = 1; axis < rank(); ++axis) {
    int position = axis;
    while (position > 0 && std::abs(strides[position - 1]) < std::abs(strides[axis])) --position;
    move_axis(axis, position);
  }
}

void LoopNest::merge() {
  const auto continues = [this](int outer, int inner) {
    for (int i = 0; i < operand_count_; ++i) {
      int64_t span = 0;
      if (__builtin_mul_overflow(strides_[i][inner], shape_[inner], &span)) return false;
      if (strides_[i][outer] != span) return false;
    }
    return true;
  };
  int kept = 0;
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape_[axis] == 1) continue;
    if (kept > 0 && continues(kept - 1, axis)) {
      shape_[kept - 1] *= shape_[axis];
    } else {
      shape_[kept++] = shape_[axis];
    }
    for (int i = 0; i < operand_count_; ++i) strides_[i][kept - 1] = strides_[i][axis];
  }
  drop_innermost(rank() - kept);
}

void LoopNest::pad_to(int rank) {
  while (shape_.rank() < rank) {
    shape_.push_back(1);
    for (int i = 0; i < operand_count_; ++i) strides_[i].push_back(0);
    move_axis(shape_.rank() - 1, 0);
  }
}

void LoopNest::drop_innermost(int count) {
  for (; count > 0; --count) {
    shape_.pop_back();
    for (int i = 0; i < operand_count_; ++i) strides_[i].pop_back();
  }
}

LoopNest::Offsets LoopNest::offsets(int64_t index) const {
  Offsets offsets{};
  for (int axis = rank() - 1; axis >= 0 && index != 0; --axis) {
    const bool is_last = axis == 0 || index < shape_[axis];
    const int64_t position = is_last ? index : index % shape_[axis];
    index = is_last ? 0 : index / shape_[axis];
    for (int i = 0; i < operand_count_; ++i) offsets[i] += position * strides_[i][axis];
  }
  return offsets;
}

}  // namespace tops
