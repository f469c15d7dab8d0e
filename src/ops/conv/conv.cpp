// conv and conv_transpose, each the other's gradient.
#include "ops/common.h"
#include "ops/conv/geometry/im2col.h"
#include "ops/schema.h"
#include "ops/steps.h"

namespace tops::ops {
namespace {

enum ConvSlot { kX, kWeight, kBias };

template <bool Transposed> void infer(Call call) {
  const Batched batched(call, call.input(kX));
  const tops_operand& x = *batched.get();
  const Dims x_shape = shape_of(*call.input(kX));
  const tops_operand& weight = *call.input(kWeight);
  require_float(x, "x");
  require_float(weight, "weight");
  if (x.rank < 3 || x.rank > 5) {
    fail(TOPS_ERROR_SHAPE, "x has shape ", x_shape, " and weight has shape ", shape_of(weight),
         ", but each must end in 1 to 3 axes after the channels");
  }
  const int64_t groups = call.attr("groups").integer;
  if (groups < 1 || x.shape[1] % groups != 0) {
    fail(TOPS_ERROR_ARGUMENT, "groups is ", groups, ", but must be above 0 and divide the ", x.shape[1],
         " channels of x (shape ", x_shape, ")");
  }
  const int64_t given = Transposed ? x.shape[1] : x.shape[1] / groups;
  if (weight.rank != x.rank || weight.shape[Transposed ? 0 : 1] != given || weight.shape[0] % groups != 0) {
    fail(TOPS_ERROR_SHAPE, "weight has shape ", shape_of(weight), ", but for x of shape ", x_shape,
         " it must be ",
         Transposed ? concat("[", given, ", outputs / ", groups)
                    : concat("[a multiple of ", groups, ", ", given),
         ", kernel...], of rank ", x.rank);
  }
  const int64_t outputs = Transposed ? element_count({weight.shape[1], groups}) : weight.shape[0];
  if (const Value bias = call.input(kBias)) {
    require_float(*bias, "bias");
    if (shape_of(*bias) != Dims{outputs})
      fail(TOPS_ERROR_SHAPE, "bias has shape ", shape_of(*bias), ", but must be [", outputs,
           "]: one for each output channel");
  }
  const Windows windows = Windows::of_conv(call, Transposed);
  Dims shape = prefixed(x.shape[0], outputs, Transposed ? windows.image : windows.positions);
  if (x_shape.rank() < x.rank) shape.erase(0);
  call.set_output(0, promote(x.dtype, weight.dtype), shape);
}

template <bool Transposed> void decompose(Call call) {
  for_each_product(call, Transposed, [&](const ConvProduct& product) {
    if (!run_as_conv(call, product)) im2col_by_regions(call, product);
  });
  write_bias_gradient(call);
}

template <bool Transposed>
Op convolution(const char* name, const char* doc, const char* weight, const char* padding) {
  return {
      .name = name,
      .doc = doc,
      .inputs = {Slot("x",
                      "[batch, channels, ...], with 1 to 3 spatial axes, or the same without the batch axis. "
                      "Pass channels-last data as a permuted view.")
                     .gradient({.inputs = bit(kWeight), .input_shapes = bit(kX)}),
                 Slot("weight", weight).gradient({.inputs = bit(kX), .input_shapes = bit(kWeight)}),
                 Slot("bias", "[outputs].")
                     .optional()
                     .gradient({.input_shapes = bit(kX) | bit(kWeight) | bit(kBias)})},
      .outputs = {output(
          "[batch, outputs, ...], of the type of x * weight. It has a batch axis if x has one.")},
      .attrs =
          {open_attr(
               "stride", TOPS_ATTR_INTS,
               "The step from one window to the next: one entry, or one for each spatial axis. Omitted: 1."),
           open_attr("padding", TOPS_ATTR_INTS, padding),
           open_attr("dilation", TOPS_ATTR_INTS,
                     "The step between the elements of a window, given as stride is. Omitted: 1."),
           integer("groups", 1,
                   "The number of independent groups into which the input and output channels are split."),
           kAllowTf32},
      .bounds = {160, 160},
      .accuracy =
          concat(kAtTerms,
                 " Past 8,192 terms, or 64 windows that overlap in a strided result, the bound grows in "
                 "proportion; so does that of the weight's gradient past 131,072 windows. The bias's "
                 "gradient has the error of `sum` on top.",
                 kByVendor),
      .infer = entry<infer<Transposed>>,
      .forward = entry<decompose<Transposed>>,
      .backward = entry<decompose<Transposed>>,
      .layouts = kImageLayouts};
}

}  // namespace

void add_convolutions(Catalogue& catalogue) {
  Op plain = convolution<false>(
      "conv", "The dot product of a kernel with each window of x, as in PyTorch's conv1d to conv3d.",
      "[outputs, channels / groups, kernel...].",
      "The padding at both ends of each spatial axis, given as stride is; or an entry for the start of "
      "each axis and then one for each end. Padding adds nothing to a sum, even under an infinite or NaN "
      "weight. Omitted: 0.");
  plain.attrs.push_back(choice("auto_pad", "none same same_lower",
                               "Instead of padding: same pads each spatial axis so that the result's extent "
                               "is x's over the stride, rounded up. Where the two ends cannot be padded "
                               "equally, the end gets more, or the start with same_lower."));
  catalogue.add("network", std::move(plain));
  Op transposed =
      convolution<true>("conv_transpose",
                        "Transposed convolution: each element of x, times the kernel, is added to a window "
                        "of the result. This is the gradient of conv with respect to its x.",
                        "[channels, outputs / groups, kernel...].",
                        "How many elements are cut from the result's ends, given as for conv. Omitted: 0.");
  transposed.attrs.push_back(
      open_attr("output_padding", TOPS_ATTR_INTS,
                "How many elements are added at the end of each spatial axis of the result. Omitted: 0."));
  catalogue.add("network", std::move(transposed));
}

}  // namespace tops::ops
