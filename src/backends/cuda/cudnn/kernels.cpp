// The kernels that cuDNN serves.
#include "backends/cuda/vendor.h"

#ifdef TOPS_HAS_CUDNN
#include "backends/common/kernel.h"
#include "backends/cuda/cudnn/graph.h"

std::span<const tops_kernel> tops::cuda::cudnn_kernels() {
  static constexpr std::array kKernels = {
      kernel<cudnn_conv, cudnn_conv>("conv"),
      kernel<cudnn_conv_transpose, cudnn_conv_transpose>("conv_transpose"),
      kernel<cudnn_attention, cudnn_attention>("attention")};
  return kKernels;
}
#else
std::span<const tops_kernel> tops::cuda::cudnn_kernels() { return {}; }
#endif
