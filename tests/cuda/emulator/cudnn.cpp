// The stand-in for cuDNN.
#if __has_include(<cudnn.h>)
#include <cudnn.h>

#include <numeric>

#include "cuda/emulator/vendor.h"

namespace {

using namespace emulator;
using Ints = std::vector<int>;

cudaDataType type_of(cudnnDataType_t type) {
  const std::map<cudnnDataType_t, cudaDataType> types = {{CUDNN_DATA_HALF, CUDA_R_16F},
                                                         {CUDNN_DATA_BFLOAT16, CUDA_R_16BF},
                                                         {CUDNN_DATA_FLOAT, CUDA_R_32F},
                                                         {CUDNN_DATA_DOUBLE, CUDA_R_64F}};
  return types.at(type);
}

int count_of(const Ints& extents, size_t first_axis) {
  return std::accumulate(extents.begin() + static_cast<int>(first_axis), extents.end(), 1, std::multiplies());
}

struct Tensor {
  cudaDataType type;
  Ints extents;
  Ints strides;
};

}  // namespace

// cudnn.h declares these names.
struct cudnnContext {
  CUcontext context;
  CUstream stream = nullptr;
};
struct cudnnTensorStruct : Tensor {};
struct cudnnFilterStruct : Tensor {};
struct cudnnConvolutionStruct {
  Ints padding;
  Ints stride;
  Ints dilation;
  cudaDataType compute;
  int groups = 1;
  cudnnMathType_t math = CUDNN_DEFAULT_MATH;
};

namespace {

enum Role { kImage, kFilter, kFeatures };
using Offsets = std::array<int, 3>;

struct Convolution {
  void check() const {
    const auto& [image, filter, features] = tensors;
    const size_t rank = conv.stride.size() + 2;
    for (const Tensor& each : tensors)
      insist(rank >= 4 && each.extents.size() == rank && each.type == image.type, "ranks and types agree");
    insist(conv.compute == (image.type == CUDA_R_64F ? CUDA_R_64F : CUDA_R_32F), "sums keep their digits");
    insist(image.extents[0] == features.extents[0] && image.extents[1] == filter.extents[1] * conv.groups &&
               features.extents[1] == filter.extents[0],
           "the channels fit");
    for (size_t axis = 2; axis < rank; ++axis) {
      const int spare = image.extents[axis] + 2 * conv.padding[axis - 2] -
                        (filter.extents[axis] - 1) * conv.dilation[axis - 2] - 1;
      insist(spare >= 0 && features.extents[axis] == 1 + spare / conv.stride[axis - 2], "the windows fit");
    }
  }

  // Adds the offsets of one place of the kernel in one window. False if that lies in the padding.
  bool step_to(int place, int tap, Offsets& at) const {
    const auto& [image, filter, features] = tensors;
    bool is_inside = true;
    for (size_t axis = image.extents.size() - 1; axis >= 2; --axis) {
      const int p = place % features.extents[axis];
      const int t = tap % filter.extents[axis];
      const int pixel = p * conv.stride[axis - 2] + t * conv.dilation[axis - 2] - conv.padding[axis - 2];
      is_inside = is_inside && pixel >= 0 && pixel < image.extents[axis];
      at = {is_inside ? at[kImage] + pixel * image.strides[axis] : 0, at[kFilter] + t * filter.strides[axis],
            at[kFeatures] + p * features.strides[axis]};
      place /= features.extents[axis];
      tap /= filter.extents[axis];
    }
    return is_inside;
  }

  template <class Visit> void for_each_term(Visit visit) const {
    const Tensor& image = tensors[kImage];
    const Tensor& filter = tensors[kFilter];
    const Tensor& features = tensors[kFeatures];
    const int outputs = filter.extents[0];
    const int channels = filter.extents[1];
    const int taps = count_of(filter.extents, 2);
    for (int n = 0; n < count_of(features.extents, 2) * taps; ++n) {
      Offsets at = {};
      const bool is_inside = step_to(n / taps, n % taps, at);
      for (int m = 0; m < image.extents[0] * outputs * channels; ++m) {
        const int sample = m / channels / outputs;
        const int output = m / channels % outputs;
        const int channel = output / (outputs / conv.groups) * channels + m % channels;
        visit(Offsets{at[kImage] + sample * image.strides[0] + channel * image.strides[1],
                      at[kFilter] + output * filter.strides[0] + m % channels * filter.strides[1],
                      at[kFeatures] + sample * features.strides[0] + output * features.strides[1]},
              is_inside);
      }
    }
  }

  // The result must be packed.
  cudnnStatus_t queue(cudnnHandle_t handle, Role result, std::array<const void*, 3> data, const Blend& blend,
                      void* workspace, size_t bytes) const {
    check();
    for (const void* each : data) insist(is_aligned(each, 16), "the tensors are aligned");
    queue_vendor_work(handle->context, handle->stream, workspace, bytes, [=, *this] {
      const cudaDataType type = tensors[result].type;
      const auto read = [&](int role, const Offsets& at) {
        return Elements{data[role % 3], type, conv.math != CUDNN_FMA_MATH}.get(at[role % 3]);
      };
      std::vector<long double> sums(count_of(tensors[result].extents, 0));
      // Padding is multiplied as zeros, as a tiled product would.
      for_each_term([&](const Offsets& at, bool is_inside) {
        if (is_inside) {
          sums.at(at[result]) += read(result + 1, at) * read(result + 2, at);
        } else if (result != kImage) {
          sums.at(at[result]) += 0 * read(result == kFilter ? kFeatures : kFilter, at);
        }
      });
      for (int64_t at = 0; at < std::ssize(sums); ++at) blend({data[result], type}, at, sums[at]);
    });
    return CUDNN_STATUS_SUCCESS;
  }

  std::array<Tensor, 3> tensors;
  cudnnConvolutionStruct conv;
};

template <class T> cudnnStatus_t create(T** handle) {
  *handle = new T();
  return CUDNN_STATUS_SUCCESS;
}

template <class T> cudnnStatus_t destroy(T* handle) {
  delete handle;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t measure(bool repeats_and_sums_directly, size_t* bytes) {
  insist(repeats_and_sums_directly, "the algorithm repeats its results, and sums directly");
  *bytes = kWorkspaceBytes;
  return vendor_is("refuse") ? CUDNN_STATUS_NOT_SUPPORTED : CUDNN_STATUS_SUCCESS;
}

}  // namespace

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  if (vendor_is("fail")) return CUDNN_STATUS_NOT_INITIALIZED;
  *handle = new cudnnContext{current_context()};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t streamId) {
  handle->stream = streamId;
  return CUDNN_STATUS_SUCCESS;
}

const char* cudnnGetErrorString(cudnnStatus_t /*status*/) { return "an error"; }

cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t* tensorDesc) { return create(tensorDesc); }
cudnnStatus_t cudnnDestroyTensorDescriptor(cudnnTensorDescriptor_t tensorDesc) { return destroy(tensorDesc); }
cudnnStatus_t cudnnCreateFilterDescriptor(cudnnFilterDescriptor_t* filterDesc) { return create(filterDesc); }
cudnnStatus_t cudnnDestroyFilterDescriptor(cudnnFilterDescriptor_t filterDesc) { return destroy(filterDesc); }
cudnnStatus_t cudnnCreateConvolutionDescriptor(cudnnConvolutionDescriptor_t* convDesc) {
  return create(convDesc);
}
cudnnStatus_t cudnnDestroyConvolutionDescriptor(cudnnConvolutionDescriptor_t convDesc) {
  return destroy(convDesc);
}

cudnnStatus_t cudnnSetTensorNdDescriptor(cudnnTensorDescriptor_t tensorDesc, cudnnDataType_t dataType,
                                         int nbDims, const int* dimA, const int* strideA) {
  *tensorDesc = {{type_of(dataType), Ints(dimA, dimA + nbDims), Ints(strideA, strideA + nbDims)}};
  for (int axis = 0; axis < nbDims; ++axis)
    insist(dimA[axis] > 0 && strideA[axis] > 0, "extents and strides are positive");
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetFilterNdDescriptor(cudnnFilterDescriptor_t filterDesc, cudnnDataType_t dataType,
                                         cudnnTensorFormat_t format, int nbDims, const int* filterDimA) {
  const Ints extents(filterDimA, filterDimA + nbDims);
  const bool channels_last = format == CUDNN_TENSOR_NHWC;
  Ints strides = {count_of(extents, 1), channels_last ? 1 : count_of(extents, 2)};
  for (int axis = 2; axis < nbDims; ++axis)
    strides.push_back(count_of(extents, axis + 1) * (channels_last ? extents[1] : 1));
  *filterDesc = {{type_of(dataType), extents, strides}};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionNdDescriptor(cudnnConvolutionDescriptor_t convDesc, int arrayLength,
                                              const int* padA, const int* filterStrideA, const int* dilationA,
                                              cudnnConvolutionMode_t mode, cudnnDataType_t computeType) {
  insist(mode == CUDNN_CROSS_CORRELATION, "the kernel is not turned round");
  *convDesc = {Ints(padA, padA + arrayLength), Ints(filterStrideA, filterStrideA + arrayLength),
               Ints(dilationA, dilationA + arrayLength), type_of(computeType)};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t convDesc, int groupCount) {
  convDesc->groups = groupCount;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t convDesc, cudnnMathType_t mathType) {
  convDesc->math = mathType;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t /*handle*/,
                                                      cudnnTensorDescriptor_t /*xDesc*/,
                                                      cudnnFilterDescriptor_t /*wDesc*/,
                                                      cudnnConvolutionDescriptor_t /*convDesc*/,
                                                      cudnnTensorDescriptor_t /*yDesc*/,
                                                      cudnnConvolutionFwdAlgo_t algo, size_t* sizeInBytes) {
  return measure(algo == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, sizeInBytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(
    cudnnHandle_t /*handle*/, cudnnFilterDescriptor_t /*wDesc*/, cudnnTensorDescriptor_t /*dyDesc*/,
    cudnnConvolutionDescriptor_t /*convDesc*/, cudnnTensorDescriptor_t /*dxDesc*/,
    cudnnConvolutionBwdDataAlgo_t algo, size_t* sizeInBytes) {
  return measure(algo == CUDNN_CONVOLUTION_BWD_DATA_ALGO_1, sizeInBytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(
    cudnnHandle_t /*handle*/, cudnnTensorDescriptor_t /*xDesc*/, cudnnTensorDescriptor_t /*dyDesc*/,
    cudnnConvolutionDescriptor_t /*convDesc*/, cudnnFilterDescriptor_t /*gradDesc*/,
    cudnnConvolutionBwdFilterAlgo_t algo, size_t* sizeInBytes) {
  return measure(algo == CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1, sizeInBytes);
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha, cudnnTensorDescriptor_t xDesc,
                                      const void* x, cudnnFilterDescriptor_t wDesc, const void* w,
                                      cudnnConvolutionDescriptor_t convDesc,
                                      cudnnConvolutionFwdAlgo_t /*algo*/, void* workSpace,
                                      size_t workSpaceSizeInBytes, const void* beta,
                                      cudnnTensorDescriptor_t yDesc, void* y) {
  return Convolution{{*xDesc, *wDesc, *yDesc}, *convDesc}.queue(
      handle, kFeatures, {x, w, y}, Blend(alpha, beta, convDesc->compute), workSpace, workSpaceSizeInBytes);
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void* alpha,
                                           cudnnFilterDescriptor_t wDesc, const void* w,
                                           cudnnTensorDescriptor_t dyDesc, const void* dy,
                                           cudnnConvolutionDescriptor_t convDesc,
                                           cudnnConvolutionBwdDataAlgo_t /*algo*/, void* workSpace,
                                           size_t workSpaceSizeInBytes, const void* beta,
                                           cudnnTensorDescriptor_t dxDesc, void* dx) {
  return Convolution{{*dxDesc, *wDesc, *dyDesc}, *convDesc}.queue(
      handle, kImage, {dx, w, dy}, Blend(alpha, beta, convDesc->compute), workSpace, workSpaceSizeInBytes);
}

cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void* alpha,
                                             cudnnTensorDescriptor_t xDesc, const void* x,
                                             cudnnTensorDescriptor_t dyDesc, const void* dy,
                                             cudnnConvolutionDescriptor_t convDesc,
                                             cudnnConvolutionBwdFilterAlgo_t /*algo*/, void* workSpace,
                                             size_t workSpaceSizeInBytes, const void* beta,
                                             cudnnFilterDescriptor_t dwDesc, void* dw) {
  return Convolution{{*xDesc, *dwDesc, *dyDesc}, *convDesc}.queue(
      handle, kFilter, {x, dw, dy}, Blend(alpha, beta, convDesc->compute), workSpace, workSpaceSizeInBytes);
}
#endif
