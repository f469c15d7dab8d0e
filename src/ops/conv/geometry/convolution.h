// This folder holds the shape arithmetic of convolution, pooling and upsample, which ops and backends share.
//
//   windows.h    the sliding windows of a convolution or a pooling
//   im2col.h     a convolution as copies of its windows and matmuls
//   upsample.h   where each result of upsample is sampled
//
// This file describes the three products of a convolution: forward, backward-data and backward-filter. A
// convolution takes an image to features. Each of image, weight and features (or its gradient) is a sum of
// products of the other two, so one description serves both passes of conv and of conv_transpose:
//
//   for_each_product(call, Transposed,
//                    [&](const ConvProduct& product) { Convolution(call, product, nullptr).run(); });
//   write_bias_gradient(call);
//
// Here Convolution is the GPU backend's class that computes one product.
#pragma once

#include "ops/conv/geometry/windows.h"

namespace tops {

struct ConvProduct {
  enum Role { kImage, kWeight, kFeatures, kRoles };
  using Indices = std::array<int64_t, kRoles>;

  // One result's terms along one axis, without those that fall in the padding. Term n is at
  // first + n * step in each operand.
  struct Terms {
    int64_t count;
    Indices first;
    Indices step;
  };
  Terms terms(int axis, int64_t index) const;

  const tops_operand& out() const { return *operands[result]; }

  Windows windows;
  std::array<const tops_operand*, kRoles> operands;
  Role result;
  const tops_operand* bias = nullptr;
  int64_t groups = 1;
};

// Calls visit(product) for each product that a pass of conv or of conv_transpose asks for.
template <class Visit> void for_each_product(Call call, bool transposed, Visit visit) {
  using enum ConvProduct::Role;
  const Windows windows = Windows::of_conv(call, transposed);
  const auto take = [&](const tops_operand* x, const tops_operand* weight, const tops_operand* y,
                        ConvProduct::Role result, const tops_operand* bias) {
    const ConvProduct product = {
        windows, {transposed ? y : x, weight, transposed ? x : y}, result, bias, call.attr("groups").integer};
    if (product.operands[result] != nullptr && element_count(shape_of(product.out())) > 0) visit(product);
  };
  if (call->pass == TOPS_FORWARD)
    return take(call.input(0), call.input(1), call.output(), transposed ? kImage : kFeatures, call.input(2));
  take(call.input_grad(0), call.input(1), call.output_grad(), transposed ? kFeatures : kImage, nullptr);
  take(call.input(0), call.input_grad(1), call.output_grad(), kWeight, nullptr);
}

// Does nothing unless the call asks for it.
void write_bias_gradient(Call call);

// With strides of 1, the backward-data product is a forward conv of the features with the flipped kernel.
// Runs that conv, or returns false if the product cannot be computed so.
bool run_as_conv(Call call, const ConvProduct& product);

}  // namespace tops
