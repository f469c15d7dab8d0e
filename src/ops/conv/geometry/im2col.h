// A convolution's products by im2col: the image's windows are copied into the columns of a matrix, a piece at
// a time, and multiplied by matmul.
#pragma once

#include "ops/conv/geometry/convolution.h"

namespace tops {

// The result is cut into regions that have the same terms inside the image, and no padding is read.
void im2col_by_regions(Call call, const ConvProduct& product);

}  // namespace tops
