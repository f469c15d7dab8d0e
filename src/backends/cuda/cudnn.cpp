// conv and conv_transpose by cuDNN. Only its algorithms that sum directly and repeat their results are used:
// Winograd's and the FFT would lose digits, and spread a NaN to windows that do not hold it.
#include "backends/cuda/vendor.h"

#if __has_include(<cudnn.h>)
#include <cudnn.h>

#include <limits>
#include <vector>

#include "backends/common/kernel.h"
#include "backends/gpu/conv.h"
#include "layout/broadcast.h"

// clang-format off
#define TOPS_CUDNN_FUNCTIONS(F) \
  F(cudnnCreate) F(cudnnSetStream) F(cudnnGetErrorString) F(cudnnCreateTensorDescriptor) \
  F(cudnnSetTensorNdDescriptor) F(cudnnDestroyTensorDescriptor) F(cudnnCreateFilterDescriptor) \
  F(cudnnSetFilterNdDescriptor) F(cudnnDestroyFilterDescriptor) F(cudnnCreateConvolutionDescriptor) \
  F(cudnnSetConvolutionNdDescriptor) F(cudnnSetConvolutionGroupCount) F(cudnnSetConvolutionMathType) \
  F(cudnnDestroyConvolutionDescriptor) F(cudnnGetConvolutionForwardWorkspaceSize) F(cudnnConvolutionForward) \
  F(cudnnGetConvolutionBackwardDataWorkspaceSize) F(cudnnConvolutionBackwardData) \
  F(cudnnGetConvolutionBackwardFilterWorkspaceSize) F(cudnnConvolutionBackwardFilter)
// clang-format on

namespace tops::cuda {
namespace {

// libcudnn itself only forwards to this one, and aborts the process if it cannot find it.
struct Cudnn {
  void* library = open_optional("TENSOROPS_CUDNN", concat("libcudnn_cnn.so.", CUDNN_MAJOR));
  TOPS_CUDNN_FUNCTIONS(TOPS_FOUND_POINTER)
};

const Cudnn& dnn() { return opened<Cudnn>(); }

void require(cudnnStatus_t status) {
  if (status != CUDNN_STATUS_SUCCESS) decline("it answers ", dnn().cudnnGetErrorString(status));
}

cudnnDataType_t type_of(tops_dtype dtype) {
  switch (dtype) {
    case TOPS_FLOAT16:
      return CUDNN_DATA_HALF;
    case TOPS_BFLOAT16:
      return CUDNN_DATA_BFLOAT16;
    case TOPS_FLOAT32:
      return CUDNN_DATA_FLOAT;
    case TOPS_FLOAT64:
      return CUDNN_DATA_DOUBLE;
    default:
      decline("it takes no ", dtype_name(dtype));
  }
}

tops_dtype common_type(Call call) {
  const tops_dtype type = (call->pass == TOPS_FORWARD ? call.output() : call.output_grad())->dtype;
  for (const auto* slots : {call->inputs, call->input_grads}) {
    for (int slot = 0; slots != nullptr && slot < call->input_count; ++slot) {
      if (slots[slot] != nullptr && slots[slot]->dtype != type) decline("the types differ");
    }
  }
  return type;
}

// cuDNN wants two axes after the channels at least, so a list for one axis is filled up with `filler`.
std::vector<int> as_ints(const Dims& values, int least_count, int filler) {
  std::vector<int> ints;
  for (const int64_t value : values) {
    if (value > std::numeric_limits<int>::max()) decline("it takes no number above 2^31 - 1");
    ints.push_back(static_cast<int>(value));
  }
  ints.resize(std::max(values.rank(), least_count), filler);
  return ints;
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

// A conv takes an image to features. Each of the three can be found from the other two. Operands that are not
// packed as x is, or not aligned, pass through temporaries.
class Convolution {
 public:
  Convolution(Call call, const ConvProduct& product)
      : call_(call),
        type_(common_type(call)),
        channels_last_(call.input(0)->rank > 3 && !is_packed(*call.input(0), false) &&
                       is_packed(*call.input(0), true)),
        use_(queue_at(call->queue).device) {
    const auto [image, weight, features] = product.operands;
    for (const tops_operand* x : product.operands) {
      const int64_t count = element_count(shape_of(*x));
      if (count == 0 || count > std::numeric_limits<int>::max()) decline("an operand is empty or too large");
    }
    describe(image_, shape_of(*image));
    describe(features_, shape_of(*features));
    const std::vector<int> extents = as_ints(shape_of(*weight), 4, 1);
    require(dnn().cudnnCreateFilterDescriptor(&filter_.handle));
    require(dnn().cudnnSetFilterNdDescriptor(filter_.handle, type_of(type_),
                                             channels_last_ ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW,
                                             static_cast<int>(extents.size()), extents.data()));
    describe(product.windows);
  }

  void compute(const ConvProduct& product) {
    const auto image = part(image_, *product.operands[ConvProduct::kImage]);
    const auto weight = part(filter_, *product.operands[ConvProduct::kWeight]);
    const auto features = part(features_, *product.operands[ConvProduct::kFeatures]);
    if (product.result == ConvProduct::kFeatures) {
      apply(dnn().cudnnGetConvolutionForwardWorkspaceSize, dnn().cudnnConvolutionForward,
            CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, image, weight, features, product.bias);
    } else if (product.result == ConvProduct::kImage) {
      apply(dnn().cudnnGetConvolutionBackwardDataWorkspaceSize, dnn().cudnnConvolutionBackwardData,
            CUDNN_CONVOLUTION_BWD_DATA_ALGO_1, weight, features, image, product.bias);
    } else {
      apply(dnn().cudnnGetConvolutionBackwardFilterWorkspaceSize, dnn().cudnnConvolutionBackwardFilter,
            CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1, image, features, weight, nullptr);
    }
  }

 private:
  template <class Handle> using Described = Descriptor<Handle, cudnnStatus_t>;

  template <class Handle> struct Part {
    Handle descriptor;
    const tops_operand* operand;
  };
  template <class Handle>
  static Part<Handle> part(const Described<Handle>& described, const tops_operand& x) {
    return {described.handle, &x};
  }

  void describe(Described<cudnnTensorDescriptor_t>& tensor, const Dims& shape) const {
    const std::vector<int> extents = as_ints(shape, 4, 1);
    require(dnn().cudnnCreateTensorDescriptor(&tensor.handle));
    require(dnn().cudnnSetTensorNdDescriptor(tensor.handle, type_of(type_), static_cast<int>(extents.size()),
                                             extents.data(),
                                             as_ints(packed_strides(shape, channels_last_), 4, 1).data()));
  }

  void describe(const Windows& windows) {
    // cuDNN pads both ends alike, which is the same thing wherever it gives as many windows.
    for (int axis = 0; axis < windows.rank(); ++axis) {
      const int64_t spare = windows.image[axis] + windows.before[axis] - windows.reach(axis);
      if (spare < -windows.before[axis] || spare >= windows.stride[axis] - windows.before[axis])
        decline("it pads both ends alike");
    }
    const std::vector<int> padding = as_ints(windows.before, 2, 0);
    require(dnn().cudnnCreateConvolutionDescriptor(&conv_.handle));
    require(dnn().cudnnSetConvolutionNdDescriptor(
        conv_.handle, static_cast<int>(padding.size()), padding.data(), as_ints(windows.stride, 2, 1).data(),
        as_ints(windows.dilation, 2, 1).data(), CUDNN_CROSS_CORRELATION, type_of(compute_float(type_))));
    require(
        dnn().cudnnSetConvolutionGroupCount(conv_.handle, static_cast<int>(call_.attr("groups").integer)));
    // The default allows TF32.
    const cudnnMathType_t wide =
        type_ == TOPS_FLOAT32 && !call_.flag("allow_tf32") ? CUDNN_FMA_MATH : CUDNN_DEFAULT_MATH;
    require(dnn().cudnnSetConvolutionMathType(conv_.handle,
                                              dtype_size(type_) == 2 ? CUDNN_TENSOR_OP_MATH : wide));
  }

  // `x` if cuDNN can use it where it lies, else room for it.
  View place_for(const tops_operand& x) const {
    constexpr uintptr_t kAlignment = 16;
    if (is_packed(x, channels_last_) && reinterpret_cast<uintptr_t>(address_of(x)) % kAlignment == 0)
      return View(x);
    View room(*call_.temporary(type_, shape_of(x)));
    room.strides = packed_strides(room.shape, channels_last_);
    return room;
  }

  const void* read(const tops_operand& x) const {
    View place = place_for(x);
    if (place.operand()->data != x.data) call_.run("cast", {&x}, place.operand());
    return address_of(*place.operand());
  }

  // No result can be an input, so it is harmless to decline after one has been written.
  template <class Measure, class Run, class Algorithm, class A, class B, class Result>
  void apply(Measure measure, Run run, Algorithm algorithm, A a, B b, Result result,
             const tops_operand* bias) {
    auto* const handle = handle_for(call_, dnn().cudnnCreate);
    const std::lock_guard lock(handles_mutex());
    require(dnn().cudnnSetStream(handle, queue_at(call_->queue).stream));
    size_t bytes = 0;
    require(measure(handle, a.descriptor, b.descriptor, conv_.handle, result.descriptor, algorithm, &bytes));
    View to = place_for(*result.operand);
    if (bias != nullptr)
      call_.run("cast",
                {broadcast_view(*along_channels(*bias, to.shape.rank()).operand(), to.shape).operand()},
                to.operand());
    require(run(handle, factor(true, type_), a.descriptor, read(*a.operand), b.descriptor, read(*b.operand),
                conv_.handle, algorithm, workspace(call_, bytes), bytes, factor(bias != nullptr, type_),
                result.descriptor, address_of(*to.operand())));
    if (to.operand()->data != result.operand->data) call_.run("cast", {to.operand()}, result.operand);
  }

  // A handle serves one thread at a time.
  static std::mutex& handles_mutex() {
    static auto* const mutex = new std::mutex();
    return *mutex;
  }

  Call call_;
  tops_dtype type_;
  bool channels_last_;
  Device::Use use_;
  Described<cudnnTensorDescriptor_t> image_{dnn().cudnnDestroyTensorDescriptor};
  Described<cudnnTensorDescriptor_t> features_{dnn().cudnnDestroyTensorDescriptor};
  Described<cudnnFilterDescriptor_t> filter_{dnn().cudnnDestroyFilterDescriptor};
  Described<cudnnConvolutionDescriptor_t> conv_{dnn().cudnnDestroyConvolutionDescriptor};
};

// Whether a product pairs each element of an image with a weight, and with no zero in between.
bool is_dense(const ConvProduct& product) {
  const Windows& windows = product.windows;
  for (int axis = 0; axis < windows.rank(); ++axis) {
    // An image's edges are in fewer windows than its middle.
    const bool has_edges = product.result == ConvProduct::kImage && windows.kernel[axis] > 1;
    if (has_edges || windows.before[axis] > 0 || windows.reach(axis) != windows.image[axis] ||
        windows.stride[axis] > 1 || windows.dilation[axis] > 1)
      return false;
  }
  return true;
}

// cuDNN does not say whether it multiplies padding and holes as zeros, so its results are looked over.
template <bool Transposed> void run(Call call) {
  for_each_product(call, Transposed, [&](const ConvProduct& product) {
    Convolution(call, product).compute(product);
    if (!is_dense(product)) gpu::repair(call, product);
  });
  write_bias_gradient(call);
}

}  // namespace

std::span<const tops_kernel> cudnn_kernels() {
  static constexpr std::array kKernels = {kernel<run<false>, run<false>>("conv"),
                                          kernel<run<true>, run<true>>("conv_transpose")};
  return kKernels;
}

}  // namespace tops::cuda
#else
std::span<const tops_kernel> tops::cuda::cudnn_kernels() { return {}; }
#endif
