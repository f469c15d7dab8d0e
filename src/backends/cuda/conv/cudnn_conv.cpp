// conv and conv_transpose by cuDNN.
#include <limits>

#include "backends/cuda/cudnn/graph.h"
#include "backends/gpu/conv/conv.h"
#include "layout/broadcast.h"

namespace tops::cuda {
namespace {

// cuDNN wants two axes after the channels at least, so a list for one axis is padded.
Dims padded_to(Dims values, int min_count, int64_t filler) {
  while (values.rank() < min_count) values.push_back(filler);
  return values;
}

Dims packed_strides(const Dims& shape, bool channels_last) {
  if (!channels_last) return row_major_strides(shape);
  Dims moved = shape;
  moved.erase(1);
  moved.push_back(shape[1]);
  Dims strides = row_major_strides(moved);
  strides.erase(shape.rank() - 1);
  strides.insert(1, 1);
  return strides;
}

bool is_packed(const tops_operand& x, bool channels_last) {
  const Dims strides = packed_strides(shape_of(x), channels_last);
  for (int axis = 0; axis < x.rank; ++axis) {
    if (x.shape[axis] != 1 && x.strides[axis] != strides[axis]) return false;
  }
  return true;
}

// Any padding will do that gives as many windows, and most engines want both ends alike.
Dims end_padding(const Windows& windows) {
  Dims after;
  for (int axis = 0; axis < windows.rank(); ++axis) {
    const int64_t least = windows.reach(axis) - windows.before[axis] - windows.image[axis];
    const int64_t most = least + windows.stride[axis] - 1;
    if (most < 0) decline("it would find more windows");
    after.push_back(std::clamp(windows.before[axis], least, most));
  }
  return after;
}

// Some of its engines count in 32 bits.
void require_narrow(const ConvProduct& product) {
  constexpr int64_t kMaxInt32 = std::numeric_limits<int32_t>::max();
  for (const tops_operand* x : product.operands) {
    const int64_t count = element_count(shape_of(*x));
    if (count == 0 || count > kMaxInt32) decline("an operand is empty or too large");
  }
  const Windows& windows = product.windows;
  for (const Dims& list : {windows.stride, windows.dilation, windows.padded()}) {
    if (std::ranges::max(list) > kMaxInt32) decline("it takes no number above 2^31 - 1");
  }
}

// Operands that are not packed as the call's x is, or not aligned, pass through temporaries.
class Convolution {
 public:
  Convolution(Call call, const ConvProduct& product)
      : call_(call),
        product_(product),
        type_(common_type(call, call->input_count)),
        computed_in_(compute_float(type_) == TOPS_FLOAT64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT),
        channels_last_(prefers_channels_last(product)) {
    cudnn_float(type_);
    require_narrow(product);
    after_ = end_padding(product.windows);
  }

  // No result can be an input, so it is harmless to decline after one has been written.
  void compute() const {
    std::array views = {packed_view(0), packed_view(1), packed_view(2)};
    View& out = views[product_.result];
    for (int role = 0; role < ConvProduct::kRoles; ++role) {
      const tops_operand* x = product_.operands[role];
      if (role != product_.result && address_of(*views[role].operand()) != address_of(*x))
        call_.run("cast", {x}, views[role].operand());
    }
    if (product_.bias == nullptr) {
      run(views, nullptr, false);
    } else if (!runs_with_bias(views)) {
      View bias = along_channels(*product_.bias, out.shape.rank());
      call_.run("cast", {broadcast_view(*bias.operand(), out.shape).operand()}, out.operand());
      run(views, nullptr, true);
    }
    // cuDNN may multiply padding, holes and other groups' channels as zeros.
    const gpu::NonFiniteFlags non_finite = gpu::find_non_finite(call_, {out.operand()});
    if (address_of(*out.operand()) != address_of(product_.out()))
      call_.run("cast", {out.operand()}, &product_.out());
    gpu::repair(call_, product_, non_finite);
  }

 private:
  // A gradient's x is only a shape, so the choice goes by the tensors that are read and written.
  static bool prefers_channels_last(const ConvProduct& product) {
    int votes = 0;
    for (const int role : {ConvProduct::kImage, ConvProduct::kFeatures})
      votes += int{is_packed(*product.operands[role], true)} - int{is_packed(*product.operands[role], false)};
    const tops_operand& read =
        *product
             .operands[product.result == ConvProduct::kImage ? ConvProduct::kFeatures : ConvProduct::kImage];
    return votes != 0 ? votes > 0 : is_packed(read, true) && !is_packed(read, false);
  }

  // The operand if cuDNN can use it where it lies, else a temporary of its shape.
  View packed_view(int role) const {
    const tops_operand& x = *product_.operands[role];
    View view(is_packed(x, channels_last_) && is_aligned(x) ? x : *call_.temporary(type_, shape_of(x)));
    view.strides = packed_strides(view.shape, channels_last_);
    return view;
  }

  Graph::Tensor describe(Graph& graph, View x) const {
    x.shape = padded_to(x.shape, 4, 1);
    x.strides = packed_strides(x.shape, channels_last_);
    return graph.tensor(*x.operand());
  }

  // Fewer engines can add a bias than can add their result to what is there, and hardly any to an image.
  bool runs_with_bias(const std::array<View, ConvProduct::kRoles>& views) const {
    if (product_.result == ConvProduct::kImage) return false;
    try {
      run(views, product_.bias, false);
      return true;
    } catch (const Error& error) {
      if (error.code() != TOPS_ERROR_UNSUPPORTED) throw;
      return false;
    }
  }

  void run(const std::array<View, ConvProduct::kRoles>& views, const tops_operand* bias,
           bool accumulates) const {
    Graph graph(call_);
    const Windows& windows = product_.windows;
    Graph::Convolution conv = {
        {describe(graph, views[0]), describe(graph, views[1]), describe(graph, views[2])},
        product_.result,
        padded_to(windows.before, 2, 0),
        padded_to(after_, 2, 0),
        padded_to(windows.stride, 2, 1),
        padded_to(windows.dilation, 2, 1),
        computed_in_,
        accumulates};
    const Graph::Tensor out = conv.tensors[product_.result];
    Graph::Tensor& sums = conv.tensors[product_.result];
    if (bias != nullptr)
      sums = graph.virtual_tensor(computed_in_, out.shape, packed_strides(out.shape, channels_last_));
    graph.convolve(conv);
    if (bias != nullptr) {
      View added(is_aligned(*bias) && contiguous_count(*bias) >= 0
                     ? *bias
                     : *call_.temporary(type_, shape_of(*bias)));
      if (address_of(*added.operand()) != address_of(*bias)) call_.run("cast", {bias}, added.operand());
      added.shape = padded_to({1, out.shape[1]}, out.shape.rank(), 1);
      graph.pointwise(CUDNN_POINTWISE_ADD, {sums, describe(graph, added)}, out, computed_in_);
    }
    Workspace workspace(call_);
    graph.run(workspace, {.avoids_tensor_cores = type_ == TOPS_FLOAT32 && !call_.flag("allow_tf32")});
  }

  Call call_;
  const ConvProduct& product_;
  tops_dtype type_;
  cudnnDataType_t computed_in_;
  bool channels_last_;
  Dims after_;
};

void run(Call call, bool transposed) {
  require_cudnn();
  for_each_product(call, transposed,
                   [&](const ConvProduct& product) { Convolution(call, product).compute(); });
  write_bias_gradient(call);
}

}  // namespace

void cudnn_conv(Call call) { run(call, false); }
void cudnn_conv_transpose(Call call) { run(call, true); }

}  // namespace tops::cuda
