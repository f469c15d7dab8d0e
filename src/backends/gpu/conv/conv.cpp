// Plans conv and conv_transpose. A conv maps an image to features. Computing the features, the image's
// gradient or the weight's gradient is each one implicit GEMM, and all three use the same kernel.
#include "backends/gpu/conv/conv.h"

#include <numeric>

#include "backends/gpu/kernels.h"
#include "backends/gpu/network.h"
#include "base/checked.h"
#include "layout/broadcast.h"

namespace tops::gpu {
namespace {

// Whether the results are to be computed, or are there and may need repair.
enum class Job { kCompute, kRepair };

// Both sum in the same order. The first is for depthwise convolutions and their like.
constexpr ProductShape kFewRows = {2, 32, 2, 1};
constexpr ProductShape kManyRows = {16, 16, 4, 4};

// One axis of an IndexMap.
struct IndexAxis {
  int64_t extent = 1;
  int64_t move = 0;
  int64_t other = 0;
};

// A product as ConvArgs has it, with the image's axes in their own order.
struct Product {
  View x;
  View image;
  View out;
  const tops_operand* bias = nullptr;
  // Of x and of out, from one row to the next and from one group to the next.
  std::array<int64_t, 2> row_steps = {};
  std::array<int64_t, 2> group_steps = {};
  int64_t rows = 0;
  // The outermost axes are the image's samples and its channels, one for the columns and one for the terms.
  bool sums_samples = false;
  int64_t outer_out = 0;
  int64_t outer_x = 0;
  std::array<IndexAxis, kImageAxes> columns = {};
  std::array<IndexAxis, kImageAxes> terms = {};
  std::array<int64_t, kImageAxes> corner = {};
};

class Convolution {
 public:
  Convolution(Call call, const ConvProduct& product, const NonFiniteFlags* non_finite)
      : call_(call),
        product_(product),
        non_finite_(non_finite),
        job_(non_finite != nullptr ? Job::kRepair : Job::kCompute),
        windows_(product.windows),
        weight_(*product.operands[ConvProduct::kWeight]),
        type_(widest_float(call)),
        groups_(narrowed(call.attr("groups").integer, "groups")),
        filters_(weight_.shape[0] / groups_),
        channels_(weight_.shape[1]) {
    for (int axis = 0; axis < rank(); ++axis) {
      narrowed(windows_.padded()[axis], "elements along a padded axis");
      // A step that is never taken may be of any size.
      if (windows_.kernel[axis] == 1) windows_.dilation[axis] = 1;
      if (windows_.positions[axis] == 1) windows_.stride[axis] = 1;
    }
  }

  void run() const {
    const auto [image, weight, features] = product_.operands;
    if (product_.result == ConvProduct::kImage) return to_image(*features, *weight, *image);
    if (product_.result == ConvProduct::kWeight) return to_weight(*image, *features);
    to_features(*image, *weight, *features);
  }

 private:
  void to_features(const tops_operand& image, const tops_operand& weight,
                   const tops_operand& features) const {
    Product p = {View(weight), View(image), View(features), product_.bias};
    p.rows = filters_;
    p.row_steps = {weight.strides[0], features.strides[1]};
    p.group_steps = {filters_ * weight.strides[0], filters_ * features.strides[1]};
    p.outer_out = features.strides[0];
    p.outer_x = weight.strides[1];
    for (int axis = 0; axis < rank(); ++axis) {
      p.columns[axis] = positions(axis, features);
      p.terms[axis] = kernel_elements(axis, weight);
      p.corner[axis] = -windows_.before[axis];
    }
    queue(job_, p, args_of(p), 1);
  }

  // Pixels that lie a stride apart meet the same kernel elements, so each such phase is a conv with strides
  // of 1, and no term is spent on the gaps between windows.
  void to_image(const tops_operand& features, const tops_operand& weight, const tops_operand& image) const {
    constexpr int64_t kMaxPhases = 64;
    Dims phases;
    for (int axis = 0; axis < rank(); ++axis)
      phases.push_back(std::min(windows_.stride[axis], windows_.image[axis]));
    if (element_count(phases) > kMaxPhases)
      fail(TOPS_ERROR_UNSUPPORTED, "it takes strides whose product is at most ", kMaxPhases);
    for (int64_t phase = 0; phase < element_count(phases); ++phase) {
      Product p = {View(weight), View(features), View(image), product_.bias};
      p.rows = channels_;
      p.row_steps = {weight.strides[1], image.strides[1]};
      p.group_steps = {filters_ * weight.strides[0], channels_ * image.strides[1]};
      p.outer_out = image.strides[0];
      p.outer_x = weight.strides[0];
      int64_t rest = phase;
      for (int axis = 0; axis < rank(); rest /= phases[axis++]) set_phase(p, axis, rest % phases[axis]);
      queue(job_, p, args_of(p), 1);
    }
  }

  // The terms are cut into parts, since they are many and the results few.
  void to_weight(const tops_operand& image, const tops_operand& features) const {
    const int64_t terms = image.shape[0] * element_count(windows_.positions);
    const int64_t parts = job_ == Job::kCompute ? weight_parts(terms, element_count(shape_of(weight_))) : 1;
    if (parts > 1) {
      View sums(*call_.temporary(type_, View(weight_).insert(0, parts).shape));
      Product p = weight_product(image, features, View(sums).erase(0));
      ConvArgs args = args_of(p);
      args.part_terms = static_cast<int32_t>(ceil_div(terms, parts));
      args.part_step = sums.strides[0];
      queue(Job::kCompute, p, args, parts);
      sum_to(call_, *sums.operand(), weight_);
    }
    Product whole = weight_product(image, features, View(weight_));
    queue(parts > 1 ? Job::kRepair : job_, whole, args_of(whole), 1);
  }

  Product weight_product(const tops_operand& image, const tops_operand& features, View first) const {
    Product p = {View(features), View(image), first};
    p.rows = filters_;
    p.row_steps = {features.strides[1], first.strides[0]};
    p.group_steps = {filters_ * features.strides[1], filters_ * first.strides[0]};
    p.sums_samples = true;
    p.outer_out = first.strides[1];
    p.outer_x = features.strides[0];
    for (int axis = 0; axis < rank(); ++axis) {
      p.columns[axis] = kernel_elements(axis, *first.operand());
      p.terms[axis] = positions(axis, features);
      p.corner[axis] = -windows_.before[axis];
    }
    return p;
  }

  int rank() const { return windows_.rank(); }

  IndexAxis positions(int axis, const tops_operand& features) const {
    return {windows_.positions[axis], windows_.stride[axis], features.strides[axis + 2]};
  }
  IndexAxis kernel_elements(int axis, const tops_operand& weight) const {
    return {windows_.kernel[axis], windows_.dilation[axis], weight.strides[axis + 2]};
  }

  void set_phase(Product& p, int axis, int64_t first_pixel) const {
    const int64_t stride = windows_.stride[axis];
    const int64_t dilation = windows_.dilation[axis];
    const int64_t period = stride / std::gcd(stride, dilation);
    const auto distance = [&](int64_t kernel_element) {
      return first_pixel + windows_.before[axis] - kernel_element * dilation;
    };
    const int64_t kernel = windows_.kernel[axis];
    int64_t kernel_element = 0;
    while (kernel_element < kernel && distance(kernel_element) % stride != 0) ++kernel_element;
    p.columns[axis] = {ceil_div(windows_.image[axis] - first_pixel, stride), 1,
                       stride * p.out.strides[axis + 2]};
    p.out.advance(first_pixel * p.out.strides[axis + 2]);
    p.terms[axis] = {ceil_div(kernel - kernel_element, period), -period * dilation / stride,
                     period * p.x.strides[axis + 2]};
    if (kernel_element == kernel) return;
    p.x.advance(kernel_element * p.x.strides[axis + 2]);
    p.corner[axis] = distance(kernel_element) / stride;
  }

  // Short parts round less and fill a card, but each has a copy of the weight.
  int64_t weight_parts(int64_t terms, int64_t size) const {
    constexpr int64_t kMinTerms = 256;
    constexpr int64_t kMaxTerms = int64_t{kChunk} * kChunk;
    constexpr int64_t kAlwaysAllowed = 32;
    const ProductShape shape = shape_for(filters_);
    const int64_t blocks =
        groups_ * ceil_div(filters_, shape.height()) * ceil_div(size / groups_ / filters_, shape.width());
    const int64_t wanted =
        std::max(ceil_div(terms, kMaxTerms), std::min(kEnoughBlocks / blocks, terms / kMinTerms));
    return std::clamp<int64_t>(wanted, 1, std::max(kScratchBytes / dtype_size(type_) / size, kAlwaysAllowed));
  }

  static ProductShape shape_for(int64_t rows) { return rows <= 4 * kFewRows.height() ? kFewRows : kManyRows; }

  IndexMap index_map_of(const View& image, const std::array<IndexAxis, kImageAxes>& index_axes,
                        int outer_axis, int64_t outer_other) const {
    IndexMap index_map = {};
    Dims extents = {image.shape[outer_axis] / (outer_axis == 1 ? groups_ : 1)};
    for (int n = 0; n < kImageAxes; ++n) {
      const int axis = rank() - 1 - n;
      const IndexAxis index_axis = axis >= 0 ? index_axes[axis] : IndexAxis{};
      extents.push_back(index_axis.extent);
      index_map.axes[n] = axis_of(index_axis.extent);
      index_map.moves[n] = static_cast<int32_t>(index_axis.move);
      index_map.image[n] = axis >= 0 ? index_axis.move * image.strides[axis + 2] : 0;
      index_map.other[n] = index_axis.other;
    }
    index_map.image[kImageAxes] = image.strides[outer_axis];
    index_map.other[kImageAxes] = outer_other;
    index_map.count = narrowed(element_count(extents), "windows, and terms in one");
    return index_map;
  }

  ConvArgs args_of(const Product& p) const {
    ConvArgs args = {};
    args.columns = index_map_of(p.image, p.columns, p.sums_samples ? 1 : 0, p.outer_out);
    args.terms = index_map_of(p.image, p.terms, p.sums_samples ? 0 : 1, p.outer_x);
    for (int n = 0; n < kImageAxes; ++n) {
      const int axis = rank() - 1 - n;
      args.extents[n] = axis >= 0 ? static_cast<int32_t>(p.image.shape[axis + 2]) : 1;
      if (axis < 0) continue;
      args.corner[n] = static_cast<int32_t>(p.corner[axis]);
      args.origin += p.corner[axis] * p.image.strides[axis + 2];
    }
    args.rows = narrowed(p.rows, "channels");
    args.groups = static_cast<int32_t>(groups_);
    args.part_terms = args.terms.count;
    args.row_steps[ConvArgs::kX] = p.row_steps[0];
    args.row_steps[ConvArgs::kOut] = p.row_steps[1];
    args.group_steps[ConvArgs::kX] = p.group_steps[0];
    args.group_steps[ConvArgs::kOut] = p.group_steps[1];
    args.group_steps[ConvArgs::kImage] = p.image.shape[1] / groups_ * p.image.strides[1];
    if (p.bias == nullptr) return args;
    args.has_bias = 1;
    args.row_steps[ConvArgs::kBias] = p.bias->strides[0];
    args.group_steps[ConvArgs::kBias] = p.rows * p.bias->strides[0];
    return args;
  }

  void queue(Job job, Product& p, ConvArgs args, int64_t parts) const {
    const std::array operands = {p.x.operand(), p.image.operand(), p.out.operand(), p.bias};
    BufferList buffers;
    for (int n = 0; n < ConvArgs::kOperands && operands[n] != nullptr; ++n) {
      args.formats[n] = format_of(*operands[n]);
      buffers[n] = buffer_of(*operands[n]);
    }
    if (job == Job::kRepair) {
      const int64_t results = element_count({groups_, p.rows, args.columns.count});
      return launch_if(non_finite_, call_, instance("RepairConv", type_name(type_)),
                       {ceil_div(results, int64_t{kBlockThreads})}, args, buffers);
    }
    const ProductShape shape = shape_for(p.rows);
    const int64_t blocks =
        element_count({ceil_div(p.rows, shape.height()), ceil_div(int64_t{args.columns.count}, shape.width()),
                       groups_, parts});
    launch(call_,
           instance("ImplicitGemmConv", type_name(type_), shape.name(), p.sums_samples ? "true" : "false"),
           {blocks, shape.threads()}, args, buffers);
  }

  Call call_;
  const ConvProduct& product_;
  const NonFiniteFlags* non_finite_;  // in a vendor's results
  Job job_;
  Windows windows_;
  const tops_operand& weight_;
  tops_dtype type_;
  int64_t groups_;
  int64_t filters_;   // the features' channels in a group
  int64_t channels_;  // the image's
};

template <bool Transposed> void run(Call call) {
  for_each_product(call, Transposed,
                   [&](const ConvProduct& product) { Convolution(call, product, nullptr).run(); });
  write_bias_gradient(call);
}

constexpr std::array kKernels = {gpu_kernel<run<false>, run<false>>("conv"),
                                 gpu_kernel<run<true>, run<true>>("conv_transpose")};

}  // namespace

void repair(Call call, const ConvProduct& product, const NonFiniteFlags& non_finite) {
  Convolution(call, product, &non_finite).run();
}

void add_conv(KernelList& kernels) { kernels.add(kKernels); }

}  // namespace tops::gpu
