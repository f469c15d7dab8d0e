// A convolution's products by im2col: the image's windows are copied into the columns of a matrix, a piece at
// a time, and multiplied by matmul.
#pragma once

#include "ops/conv/geometry/convolution.h"

namespace tops {

// The padding is stored as zeros, so a result is NaN if its terms would pair an infinity or a NaN with
// it.
void im2col_with_zeros(Call call, const ConvProduct& product);

// The result is cut into regions that have the same terms inside the image, and no padding is read.
void im2col_by_regions(Call call, const ConvProduct& product);

}  // namespace tops
