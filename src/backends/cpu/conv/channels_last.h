// Images as the micro-kernels read them, with the channels of a pixel next to one another.
#pragma once

#include "backends/cpu/gemm/rows.h"

namespace tops::cpu::conv {

// A row for each pixel of each sample, and a column for each channel.
inline gemm::Rows pixel_rows(const tops_operand& x) { return {x, AxisSet{1} << 1}; }

inline bool is_channels_last(const tops_operand& x, tops_dtype dtype) {
  return x.dtype == dtype && (x.strides[1] == 1 || x.shape[1] == 1);
}

// A temporary copy of x, with its pixels in row-major order. Each channel is there `repeats` times, and each
// pixel takes a multiple of `multiple` elements, of which the spare ones are uninitialised.
inline View channels_last_copy(Call call, const tops_operand& x, tops_dtype dtype, int64_t multiple = 1,
                               int64_t repeats = 1) {
  Dims shape = {x.shape[0]};
  for (int axis = 2; axis < x.rank; ++axis) shape.push_back(x.shape[axis]);
  shape.push_back(round_up(x.shape[1] * repeats, multiple));
  View copy(*call.temporary(dtype, shape));
  copy.shape.back() = x.shape[1] * repeats;
  for (int axis = x.rank - 1; axis > 1; --axis) copy.transpose(axis, axis - 1);
  if (repeats == 1) {
    call.run("cast", {&x}, copy.operand());
  } else {
    call.run("cast", {View(x).insert(2, repeats).operand()}, View(copy).split(1, x.shape[1]).operand());
  }
  return copy;
}

}  // namespace tops::cpu::conv
