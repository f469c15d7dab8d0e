// Convolution with so few outputs in a group that they would leave most of a vector's lanes empty: an image
// filter, a network's last layer, or many small groups. Here the lanes are neighbouring pixels instead.
#pragma once

#include "backends/cpu/conv/conv.h"

namespace tops::cpu::conv {

// It goes by the shapes alone, since the bits of a zero may differ from those of layer.h.
bool suits_planar(const ConvProduct& product, tops_dtype compute);

// As `convolve`.
bool convolve_planar(Call call, const ConvProduct& product, tops_dtype compute, const gemm::Stages& stages);

}  // namespace tops::cpu::conv
