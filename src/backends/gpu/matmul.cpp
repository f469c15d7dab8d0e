// matmul: the dot products of a's rows with b's columns, for a whole stack in one launch.
#include "backends/gpu/kernels.h"
#include "backends/gpu/pairs.h"
#include "backends/gpu/stacks.h"

namespace tops::gpu {
namespace {

void forward(Call call) {
  const RowProduct product(call, kFewRows);
  if (product.bias || !is_float(call.output()->dtype))
    fail(TOPS_ERROR_UNSUPPORTED, "it takes floats, and no bias");
  const Stacks stacks(product);
  const PairProblem problem(stacks.x, stacks.y, Metric::dot(working_float(call)), stacks.batches.count());
  write_stacked_pairs(call, problem, stacks.out, stacks.batches);
}

constexpr std::array kKernels = {gpu_kernel<forward>("matmul")};

}  // namespace

std::span<const tops_kernel> matmul_kernels() { return kKernels; }

}  // namespace tops::gpu
