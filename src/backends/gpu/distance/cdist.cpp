// cdist: the matrix of distances between every row of x and every row of y.
#include "backends/gpu/distance/gradient.h"
#include "backends/gpu/kernels.h"

namespace tops::gpu {
namespace {

AxisSet slice_axes(Call call, const tops_operand& x) {
  const tops_attr* axes = call.find_attr("axes");
  return axes != nullptr ? resolve_axes(axes, shape_of(x)) : last_axis(x);
}

GemmProblem problem_of(Call call) {
  const auto rows = [&](int slot) {
    return as_matrix(call, *call.input(slot), slice_axes(call, *call.input(slot)));
  };
  return {call, rows(0), rows(1)};
}

void forward(Call call) {
  GemmProblem problem = problem_of(call);
  View out(*call.output());
  // Every metric is symmetric, to the bit, and the tiles for a few rows expect them in x.
  if (out.shape[1] <= kFewRows && out.shape[0] > out.shape[1]) {
    problem = problem.swapped();
    out = transposed(out);
  }
  GemmArgs args = {};
  args.out = matrix_format(out);
  BufferList buffers;
  buffers[kPairOut] = buffer_of(out);

  pairwise_gemm(call, problem, instance("MatrixEpilogue", problem.specialised ? matrix_port(out) : kAnyPort),
                args, buffers);
}

void backward(Call call) {
  const GemmProblem problem = problem_of(call);
  if (write_zero_gradients(call, problem.metric)) return;
  const View weights(*call.output_grad());
  for (int slot = 0; slot < 2; ++slot) {
    const tops_operand* gradient = call.input_grad(slot);
    if (gradient == nullptr) continue;
    MatrixOutput out(call, *gradient, slice_axes(call, *gradient));
    write_matrix_gradient(call, slot == 0 ? problem : problem.swapped(),
                          slot == 0 ? weights : transposed(weights), out.view);
    out.finish();
  }
}

constexpr std::array kKernels = {gpu_kernel<forward, backward>("cdist")};

}  // namespace

void add_cdist(KernelList& kernels) { kernels.add(kKernels); }

}  // namespace tops::gpu
