// Tensors of [batch, channels, ...], seen with three axes after the channels.
#pragma once

#include "backends/cpu/simd/gather.h"
#include "base/call.h"

namespace tops::cpu {

// Images of fewer axes have ones in front.
using Triple = std::array<int64_t, 3>;

inline Triple triple(const Dims& values, int64_t in_front) {
  Triple result = {in_front, in_front, in_front};
  std::copy_backward(values.begin(), values.end(), result.end());
  return result;
}

struct Images {
  explicit Images(const tops_operand& x)
      : corner{address_of(x), x.dtype, x.strides[1], 1},
        sample_stride(x.strides[0]),
        extents(triple({x.shape + 2, x.rank - 2}, 1)),
        strides(triple({x.strides + 2, x.rank - 2}, 0)) {}

  // A row for each channel from that one on, and a column for every `step`-th element from that position.
  Matrix at(int64_t sample, int64_t channel, const Triple& position, int64_t step) const {
    Matrix matrix = corner.at(channel, sample * sample_stride + position[0] * strides[0] +
                                           position[1] * strides[1] + position[2] * strides[2]);
    matrix.col_stride = step < extents[2] ? step * strides[2] : 0;
    return matrix;
  }

  Matrix corner;
  int64_t sample_stride;
  Triple extents;
  Triple strides;
};

}  // namespace tops::cpu
