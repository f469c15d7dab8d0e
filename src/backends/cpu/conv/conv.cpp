#include "backends/cpu/conv/conv.h"

#include "backends/common/derived_form.h"
#include "backends/cpu/conv/channels_last.h"
#include "backends/cpu/conv/filters.h"
#include "backends/cpu/conv/non_finite.h"
#include "backends/cpu/kernels.h"
#include "layout/broadcast.h"
#include "ops/conv/geometry/im2col.h"

namespace tops::cpu::conv {

using enum ConvProduct::Role;

void run_product(Call call, const ConvProduct& product, tops_dtype compute) {
  if (product.result == kWeight ? write_weight_gradient(call, product, compute)
                                : convolve(call, product, compute, {gemm::Stages::vector(product.bias)}))
    return;
  if (product.result != kWeight) need_elements(call, *product.operands[kWeight]);
  repair(call, product);
}

// A phase is the pixels whose coordinates have the same remainders over the strides. The direct kernel needs
// a few pixels of each in a box.
bool suits_col2im(const ConvProduct& product, tops_dtype compute) {
  if (product.result != kImage) return false;
  double phases = 1;
  for (const int64_t stride : product.windows.stride) phases *= static_cast<double>(stride);
  const FilterLayout layout(*product.operands[kWeight], product.groups, kImage, compute);
  if (layout.is_depthwise) return phases > 64;
  return phases > 16 || (phases > 1 && 2 * layout.outputs <= gemm::kVectorBytes / element_size(compute));
}

namespace {

void run_any(Call call, const ConvProduct& product) {
  const tops_dtype compute = working_float(call);
  if (!suits_col2im(product, compute)) return run_product(call, product, compute);
  need_elements(call, *product.operands[kWeight]);
  im2col_by_regions(call, product);
  check_and_repair(call, product);
}

template <bool Transposed> void forward(Call call) {
  for_each_product(call, Transposed, [&](const ConvProduct& product) { run_any(call, product); });
}

template <bool Transposed> void backward(Call call) {
  const tops_dtype compute = working_float(call);
  // The gradients of the weight and the bias read all of g channels-last, so one copy serves them all. The
  // order of the bias's sum follows the strides, which are then always the same.
  View g(*Batched(call, call.output_grad()).get());
  const gemm::Rows pixels = pixel_rows(*g.operand());
  const bool is_dense =
      pixels.is_plain(compute) && (pixels.row_stride() == pixels.width() || pixels.count() == 1);
  if (!is_dense && (call.input_grad(1) != nullptr || call.input_grad(2) != nullptr))
    g = channels_last_copy(call, *g.operand(), compute);
  for_each_product(call, Transposed, [&](ConvProduct product) {
    product.operands[Transposed ? kImage : kFeatures] = g.operand();
    run_any(call, product);
  });
  if (call.input_grad(2) == nullptr) return;
  g.shape = {pixels.count(), pixels.width()};
  g.strides = {pixels.width(), 1};
  sum_to(call, *g.operand(), *call.input_grad(2));
}

}  // namespace
}  // namespace tops::cpu::conv

namespace tops::cpu {

void add_conv(KernelList& kernels) {
  constexpr uint64_t kWeightSlot = 1 << 1;
  static constexpr std::array kKernels = {
      with_derived_inputs(kernel<conv::forward<false>, conv::backward<false>>("conv"), kWeightSlot),
      with_derived_inputs(kernel<conv::forward<true>, conv::backward<true>>("conv_transpose"), kWeightSlot)};
  kernels.add(kKernels);
}

}  // namespace tops::cpu
