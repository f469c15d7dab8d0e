// matmul: the dot products of a's rows with b's columns, for a whole stack in one launch.
#include "backends/gpu/kernels.h"
#include "backends/gpu/pairs.h"
#include "layout/product.h"

namespace tops::gpu {
namespace {

View first_matrix(View stack) {
  while (stack.shape.rank() > 2) stack.erase(0);
  return stack;
}

void forward(Call call) {
  const RowProduct product(call, kFewRows);
  if (product.bias || !is_float(call.output()->dtype))
    fail(TOPS_ERROR_UNSUPPORTED, "it takes floats, and no bias");
  const std::array stacks = {product.spread(product.x), product.spread(product.y), product.out};
  LoopNest batches({product.out.shape.data(), product.batch_rank()});
  for (const View& stack : stacks) batches.add_operand({stack.strides.data(), product.batch_rank()});
  batches.merge();
  batches.pad_to(1);
  const PairProblem problem(first_matrix(stacks[kPairX]), first_matrix(stacks[kPairY]),
                            Metric::dot(working_float(call)), batches.count());
  write_stacked_pairs(call, problem, first_matrix(product.out), batches);
}

constexpr std::array kKernels = {gpu_kernel<forward>("matmul")};

}  // namespace

std::span<const tops_kernel> matmul_kernels() { return kKernels; }

}  // namespace tops::gpu
