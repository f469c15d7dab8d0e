// conv and conv_transpose, each the other's gradient. Both are products of matrices with an image's windows,
// which are written out a piece at a time.
#include "layout/broadcast.h"
#include "layout/product.h"
#include "layout/windows.h"
#include "ops/common.h"
#include "ops/schema.h"
#include "ops/steps.h"

namespace tops::ops {
namespace {

enum ConvSlot { kX, kWeight, kBias };

Dims prefixed(int64_t first, int64_t second, Dims rest) {
  rest.insert(0, second);
  rest.insert(0, first);
  return rest;
}

template <bool Transposed> void infer(Call call) {
  const tops_operand& x = *call.input(kX);
  const tops_operand& weight = *call.input(kWeight);
  require_float(x, "x");
  require_float(weight, "weight");
  require_image(x);
  const int64_t groups = call.attr("groups").integer;
  if (groups < 1 || x.shape[1] % groups != 0) {
    fail(TOPS_ERROR_ARGUMENT, "groups is ", groups, ", but must be above 0 and divide the ", x.shape[1],
         " channels of x (shape ", shape_of(x), ")");
  }
  const int64_t given = Transposed ? x.shape[1] : x.shape[1] / groups;
  if (weight.rank != x.rank || weight.shape[Transposed ? 0 : 1] != given || weight.shape[0] % groups != 0) {
    fail(TOPS_ERROR_SHAPE, "weight has shape ", shape_of(weight), ", but for x of shape ", shape_of(x),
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
  call.set_output(0, promote(x.dtype, weight.dtype),
                  prefixed(x.shape[0], outputs, Transposed ? windows.image : windows.places));
}

// A conv takes an image to features. Here their channels come before the batch, so that the windows of
// several samples are the columns of one matrix for each group.
class Convolution {
 public:
  Convolution(Call call, const Windows& windows)
      : call_(call),
        windows_(windows),
        type_(working_float(call)),
        groups_(call.attr("groups").integer),
        batch_(call.input(kX)->shape[0]),
        weight_shape_(shape_of(*call.input(kWeight))),
        terms_(element_count({weight_shape_.data() + 1, weight_shape_.rank() - 1})),
        row_(element_count(windows.places) / windows.places[0]) {
    // A piece is some whole samples, or else some rows of one. On the CPU it stays in the cache.
    const int64_t most = call->queue == nullptr ? 1 << 20 : 1 << 25;
    const int64_t rows = most / std::max<int64_t>(element_count({groups_, terms_, row_}), 1);
    rows_ = std::clamp<int64_t>(rows, 1, windows.places[0]);
    samples_ = std::clamp<int64_t>(rows / windows.places[0], 1, std::max<int64_t>(batch_, 1));
    padded_ = call.temporary(type_, prefixed(groups_ * weight_shape_[1], samples_, windows.padded()));
    columns_ = call.temporary(type_, {groups_, terms_, samples_, rows_, row_});
    features_ = call.temporary(type_, {weight_shape_[0], samples_, rows_, row_});
  }

  void to_features(const tops_operand& image, const tops_operand& features, Value bias) {
    View weights = weight_matrices();
    std::optional<View> biases;
    if (bias != nullptr) biases = View(*bias).split(0, groups_).insert(2);
    for_each_unfolded(image, [&] {
      call_.run("matmul", {weights.operand(), columns().operand(), biases ? biases->operand() : nullptr},
                feature_matrices().operand(), {dtype_attr(type_)});
      copy(laid_in(features_, piece_of(features)), piece_of(features));
    });
  }

  void to_weight(const tops_operand& image, const tops_operand& features, const tops_operand& weight) {
    const Value sums = call_.temporary(type_, {groups_, weight_shape_[0] / groups_, terms_});
    fill(call_, *sums, 0);
    for_each_unfolded(image, [&] {
      copy(piece_of(features), laid_in(features_, piece_of(features)));
      call_.run("matmul", {feature_matrices().operand(), transposed_matrices(columns()).operand(), sums},
                sums);
    });
    copy(laid_in(sums, View(weight)), View(weight));
  }

  void to_image(const tops_operand& features, const tops_operand& image, Value bias) {
    View weights = transposed_matrices(weight_matrices());
    weights = View(row_major_as(call_, *weights.operand(), type_));
    for (sample_ = 0; sample_ < batch_; sample_ += samples_) {
      bias != nullptr ? fill_channels(*bias) : fill(call_, *padded_, 0);
      for (first_row_ = 0; first_row_ < windows_.places[0]; first_row_ += rows_) {
        copy(piece_of(features), laid_in(features_, piece_of(features)));
        call_.run("matmul", {weights.operand(), feature_matrices().operand()}, columns().operand());
        add_taps(laid_in(columns_, piece_windows()), piece_windows(), windows_.rank());
      }
      copy(windows_.image_in(padded()), samples_of(image));
    }
  }

 private:
  int64_t sample_count() const { return std::min(samples_, batch_ - sample_); }
  int64_t row_count() const { return std::min(rows_, windows_.places[0] - first_row_); }
  int64_t place_count() const { return sample_count() * row_count() * row_; }

  View samples_of(const tops_operand& x) const {
    return View(x).transpose(0, 1).slice(1, sample_, sample_count());
  }
  View piece_of(const tops_operand& features) const {
    return samples_of(features).slice(2, first_row_, row_count());
  }
  View padded() const { return View(*padded_).slice(1, 0, sample_count()); }
  View piece_windows() const {
    return windows_.unfolded(padded()).slice(windows_.rank() + 2, first_row_, row_count());
  }

  // The start of a temporary, as a row-major tensor.
  static View laid_in(Value room, const Dims& shape) {
    View view(*room);
    view.shape = shape;
    view.strides = row_major_strides(shape);
    return view;
  }
  static View laid_in(Value room, const View& like) { return laid_in(room, like.shape); }

  View columns() const { return laid_in(columns_, {groups_, terms_, place_count()}); }
  View feature_matrices() const {
    return laid_in(features_, {groups_, weight_shape_[0] / groups_, place_count()});
  }
  View weight_matrices() const {
    return laid_in(&row_major_as(call_, *call_.input(kWeight), type_),
                   {groups_, weight_shape_[0] / groups_, terms_});
  }

  void copy(View from, View to) const { call_.run("cast", {from.operand()}, to.operand()); }

  void fill_channels(const tops_operand& values) const {
    View spread(values);
    while (spread.shape.rank() < padded_->rank) spread.insert(1);
    copy(broadcast_view(*spread.operand(), shape_of(*padded_)), View(*padded_));
  }

  // Calls visit() with each piece's windows in `columns`.
  template <class Visit> void for_each_unfolded(const tops_operand& image, Visit visit) {
    fill(call_, *padded_, 0);
    for (sample_ = 0; sample_ < batch_; sample_ += samples_) {
      copy(samples_of(image), windows_.image_in(padded()));
      for (first_row_ = 0; first_row_ < windows_.places[0]; first_row_ += rows_) {
        copy(piece_windows(), laid_in(columns_, piece_windows()));
        visit();
      }
    }
  }

  // Along an axis where windows overlap, each place in the kernel is added on its own.
  void add_taps(View from, View to, int axes) const {
    if (axes == 0) return call_.run("add", {to.operand(), from.operand()}, to.operand());
    const int axis = axes - 1;
    if ((windows_.kernel[axis] - 1) * windows_.dilation[axis] < windows_.stride[axis])
      return add_taps(from, to, axis);
    for (int64_t tap = 0; tap < windows_.kernel[axis]; ++tap)
      add_taps(View(from).slice(axis + 1, tap, 1), View(to).slice(axis + 1, tap, 1), axis);
  }

  Call call_;
  Windows windows_;
  tops_dtype type_;
  int64_t groups_;
  int64_t batch_;
  Dims weight_shape_;
  int64_t terms_;  // in one feature
  int64_t row_;    // places for each along the first axis
  int64_t rows_;
  int64_t samples_;
  Value padded_;
  Value columns_;
  Value features_;
  int64_t sample_ = 0;
  int64_t first_row_ = 0;
};

// With strides of 1 the transpose is itself a conv, by the kernel turned round, and no windows overlap in its
// result.
void to_image(Call call, const Windows& windows, const tops_operand& features, const tops_operand& image,
              Value bias) {
  const tops_operand& weight = *call.input(kWeight);
  const int64_t groups = call.attr("groups").integer;
  View turned = View(weight).split(0, groups).transpose(1, 2);
  Dims padding = Dims::filled(2 * windows.rank(), 0);
  for (int axis = 0; axis < windows.rank(); ++axis) {
    turned.flip(axis + 3);
    padding[axis] = windows.span(axis) - 1 - windows.before[axis];
    padding[axis + windows.rank()] = windows.image[axis] + windows.before[axis] - windows.places[axis];
  }
  const bool keeps_digits = promote(promote(features.dtype, weight.dtype), image.dtype) == image.dtype;
  if (std::ranges::max(windows.stride) > 1 || std::ranges::min(padding) < 0 ||
      element_count(windows.image) == 0 || !keeps_digits)
    return Convolution(call, windows).to_image(features, image, bias);
  const Value kernels =
      call.temporary(image.dtype, prefixed(image.shape[1], weight.shape[0] / groups, windows.kernel));
  call.run("cast", {turned.operand()}, View(*kernels).split(0, groups).operand());
  call.run("conv", {&features, kernels, bias}, &image,
           {list_attr("padding", padding), list_attr("dilation", windows.dilation), call.attr("groups")});
}

template <bool Transposed> void forward(Call call) {
  const Windows windows = Windows::of_conv(call, Transposed);
  if (Transposed) return to_image(call, windows, *call.input(kX), *call.output(), call.input(kBias));
  Convolution(call, windows).to_features(*call.input(kX), *call.output(), call.input(kBias));
}

template <bool Transposed> void backward(Call call) {
  const tops_operand& x = *call.input(kX);
  const tops_operand& g = *call.output_grad();
  const Windows windows = Windows::of_conv(call, Transposed);
  if (const Value to = call.input_grad(kX))
    Transposed ? Convolution(call, windows).to_features(g, *to, nullptr)
               : to_image(call, windows, g, *to, nullptr);
  if (const Value to = call.input_grad(kWeight))
    Convolution(call, windows).to_weight(Transposed ? g : x, Transposed ? x : g, *to);
  if (const Value to = call.input_grad(kBias)) sum_to(call, g, *along_channels(*to, g.rank).operand());
}

template <bool Transposed>
Op convolution(const char* name, const char* doc, const char* weight, const char* padding) {
  return {
      .name = name,
      .doc = doc,
      .inputs = {Slot("x", "[batch, channels, ...], with 1 to 3 more axes. Channels-last is a permuted view.")
                     .gradient({.inputs = bit(kWeight), .input_shapes = bit(kX)}),
                 Slot("weight", weight).gradient({.inputs = bit(kX), .input_shapes = bit(kWeight)}),
                 Slot("bias", "[outputs].")
                     .optional()
                     .gradient({.input_shapes = bit(kX) | bit(kWeight) | bit(kBias)})},
      .outputs = {output("[batch, outputs, ...], of the type of x * weight.")},
      .attrs = {open_attr("stride", TOPS_ATTR_INTS,
                          "From one window to the next: one entry, or one for each axis. Omitted: 1."),
                open_attr("padding", TOPS_ATTR_INTS, padding),
                open_attr("dilation", TOPS_ATTR_INTS,
                          "From one element of a window to the next, likewise. Omitted: 1."),
                integer("groups", 1, "Into how many independent parts the channels and the outputs are cut."),
                kAllowTf32},
      .bounds = {160, 160},
      .accuracy = std::string(kAtTerms) +
                  " Past 8,192 terms, or 64 windows that overlap in a strided result, it grows in "
                  "proportion; so does the weight's gradient past 131,072 windows. The bias's "
                  "gradient has the error of `sum` on top." +
                  kByVendor,
      .infer = entry<infer<Transposed>>,
      .forward = entry<forward<Transposed>>,
      .backward = entry<backward<Transposed>>};
}

}  // namespace

void add_convolutions(Catalogue& catalogue) {
  catalogue.add(
      "network",
      convolution<false>(
          "conv", "The dot product of a kernel with each window of x, as in PyTorch's conv1d to conv3d.",
          "[outputs, channels / groups, kernel...].",
          "Zeros at both ends, likewise; or an entry for the start of each axis and then one for each end. "
          "Omitted: 0."));
  Op transposed = convolution<true>(
      "conv_transpose",
      "Adds a kernel, times each element of x, to a window of the result: conv's gradient by its x.",
      "[channels, outputs / groups, kernel...].",
      "What is cut from the result's ends, given as for conv. Omitted: 0.");
  transposed.attrs.push_back(
      open_attr("output_padding", TOPS_ATTR_INTS, "What is added at the end of each axis. Omitted: 0."));
  catalogue.add("network", std::move(transposed));
}

}  // namespace tops::ops
