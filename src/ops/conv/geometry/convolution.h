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

#include <optional>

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
  // Unless the result is the weight.
  const tops_operand& input() const { return *operands[result == kImage ? kFeatures : kImage]; }

  Windows windows;
  std::array<const tops_operand*, kRoles> operands;
  Role result;
  const tops_operand* bias = nullptr;
  int64_t groups = 1;
};

// A convolution's x or result, or the gradient of one, with a batch axis even if the call has none.
class Batched {
 public:
  // `x` may be null.
  Batched(Call call, const tops_operand* x) : operand_(x) {
    if (x != nullptr && x->rank < call.input(1)->rank) operand_ = view_.emplace(*x).insert(0).operand();
  }
  Batched(const Batched&) = delete;
  Batched& operator=(const Batched&) = delete;

  const tops_operand* get() const { return operand_; }

 private:
  std::optional<View> view_;
  const tops_operand* operand_;
};

// The product of a forward call of conv or of conv_transpose. Its operands are the call's own.
inline ConvProduct forward_product(Call call, bool transposed) {
  const tops_operand* x = call.input(0);
  return {Windows::of_conv(call, transposed),
          {transposed ? call.output() : x, call.input(1), transposed ? x : call.output()},
          transposed ? ConvProduct::kImage : ConvProduct::kFeatures,
          call.input(2),
          call.attr("groups").integer};
}

// Calls visit(product) for each product that a pass of either asks for.
template <class Visit> void for_each_product(Call call, bool transposed, Visit visit) {
  using enum ConvProduct::Role;
  const auto take = [&](ConvProduct product) {
    const Batched image(call, product.operands[kImage]);
    const Batched features(call, product.operands[kFeatures]);
    product.operands = {image.get(), product.operands[kWeight], features.get()};
    if (product.operands[product.result] != nullptr && element_count(shape_of(product.out())) > 0)
      visit(product);
  };
  if (call->pass == TOPS_FORWARD) return take(forward_product(call, transposed));
  const Windows windows = Windows::of_conv(call, transposed);
  const auto gradient = [&](const tops_operand* x, const tops_operand* weight, ConvProduct::Role result) {
    const tops_operand* y = call.output_grad();
    take({windows,
          {transposed ? y : x, weight, transposed ? x : y},
          result,
          nullptr,
          call.attr("groups").integer});
  };
  gradient(call.input_grad(0), call.input(1), transposed ? kFeatures : kImage);
  gradient(call.input(0), call.input_grad(1), kWeight);
}

// Does nothing unless the call asks for it.
void write_bias_gradient(Call call);

// With strides of 1, the backward-data product is a forward conv of the features with the flipped kernel.
// Runs that conv, or returns false if the product cannot be computed so.
bool run_as_conv(Call call, const ConvProduct& product);

}  // namespace tops
