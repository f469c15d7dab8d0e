#include "ops/conv/geometry/convolution.h"

#include <numeric>

#include "base/checked.h"
#include "layout/broadcast.h"

namespace tops {

// Every term satisfies: pixel + before = position * stride + kernel element * dilation. The steps stay 0 if
// there is only one term, since a stride or dilation that is never applied may be large enough to overflow.
ConvProduct::Terms ConvProduct::terms(int axis, int64_t index) const {
  const int64_t stride = windows.stride[axis];
  const int64_t dilation = windows.dilation[axis];
  const int64_t before = windows.before[axis];
  const int64_t kernel = windows.kernel[axis];
  const int64_t positions = windows.positions[axis];
  if (result == kImage) {
    const int64_t common = std::gcd(stride, dilation);
    // The elements before this one belong to positions past the last.
    const int64_t lowest =
        ceil_div(std::max<int64_t>(index + before - (positions - 1) * stride, 0), dilation);
    for (int64_t kernel_element = lowest;
         kernel_element < kernel && kernel_element * dilation <= index + before; ++kernel_element) {
      const int64_t start = index + before - kernel_element * dilation;
      const int64_t position = start / stride;
      if (start % stride != 0) continue;
      const int64_t more =
          std::min((kernel - 1 - kernel_element) / (stride / common), position / (dilation / common));
      return {more + 1,
              {index, kernel_element, position},
              more > 0 ? Indices{0, stride / common, -dilation / common} : Indices{}};
    }
    return {};
  }
  const bool sums_kernel_elements = result == kFeatures;
  const int64_t start = index * (sums_kernel_elements ? stride : dilation) - before;
  const int64_t step = sums_kernel_elements ? dilation : stride;
  const auto count_before = [&](int64_t pixel) {
    return std::min(ceil_div(std::max<int64_t>(pixel - start, 0), step),
                    sums_kernel_elements ? kernel : positions);
  };
  const int64_t skipped = count_before(0);
  Terms found = {count_before(windows.image[axis]) - skipped, {0, index, index}, {}};
  found.first[sums_kernel_elements ? kWeight : kFeatures] = skipped;
  if (found.count > 0) found.first[kImage] = start + skipped * step;
  if (found.count > 1) found.step = {step, sums_kernel_elements ? 1 : 0, sums_kernel_elements ? 0 : 1};
  return found;
}

void write_bias_gradient(Call call) {
  if (call->pass == TOPS_FORWARD || call.input_grad(2) == nullptr) return;
  const Batched batched(call, call.output_grad());
  const tops_operand& g = *batched.get();
  sum_to(call, g, *along_channels(*call.input_grad(2), g.rank).operand());
}

bool run_as_conv(Call call, const ConvProduct& product) {
  const Windows& windows = product.windows;
  const auto [image, weight, features] = product.operands;
  if (product.result != ConvProduct::kImage || std::ranges::max(windows.stride) > 1) return false;
  const int64_t groups = call.attr("groups").integer;
  View flipped = View(*weight).split(0, groups).transpose(1, 2);
  Dims padding = Dims::filled(2 * windows.rank(), 0);
  for (int axis = 0; axis < windows.rank(); ++axis) {
    flipped.flip(axis + 3);
    padding[axis] = windows.span(axis) - 1 - windows.before[axis];
    padding[axis + windows.rank()] = windows.image[axis] + windows.before[axis] - windows.positions[axis];
  }
  const bool keeps_digits = promote(promote(features->dtype, weight->dtype), image->dtype) == image->dtype;
  if (std::ranges::min(padding) < 0 || !keeps_digits) return false;
  const tops_operand* kernels =
      call.temporary(image->dtype, prefixed(image->shape[1], weight->shape[0] / groups, windows.kernel));
  call.run("cast", {flipped.operand()}, View(*kernels).split(0, groups).operand());
  call.run("conv", {features, kernels, product.bias}, image,
           {list_attr("padding", padding), list_attr("dilation", windows.dilation), call.attr("groups")});
  return true;
}

}  // namespace tops
