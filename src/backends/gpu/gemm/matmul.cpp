// matmul: the dot products of a's rows with b's columns, for a whole batch in one launch.
#include "backends/gpu/gemm/batched.h"
#include "backends/gpu/gemm/gemm.h"
#include "backends/gpu/kernels.h"

namespace tops::gpu {
namespace {

// Integers wrap, so any type that is as wide as the result gives its bits.
tops_dtype summing_type(Call call) {
  const tops_dtype result = call.output()->dtype;
  if (is_float(result)) return working_float(call);
  return dtype_size(result) == 8 ? TOPS_INT64 : TOPS_INT32;
}

void forward(Call call) {
  const RowProduct product(call, kFewRows);
  if (product.bias) fail(TOPS_ERROR_UNSUPPORTED, "it takes no bias");
  const BatchedMatrices matrices(product);
  const GemmProblem problem(matrices.x, matrices.y, Metric::dot(summing_type(call)),
                            matrices.batches.count());
  batched_gemm(call, problem, matrices.out, matrices.batches);
}

constexpr std::array kKernels = {gpu_kernel<forward>("matmul")};

}  // namespace

void add_matmul(KernelList& kernels) { kernels.add(kKernels); }

}  // namespace tops::gpu
