// grouped_matmul. The host never learns the groups' sizes, so it launches blocks for any routing.
#include "backends/gpu/gemm/gemm.h"
#include "backends/gpu/kernels.h"
#include "backends/gpu/kernels/gemm/grouped_arguments.h"
#include "base/checked.h"
#include "ops/gemm/geometry/groups.h"

namespace tops::gpu {
namespace {

using grouped::kOffsets;

// Queues the check of the offsets. The second launch adds to the arguments and the buffers that this sets.
struct Routing {
  Routing(Call call, int64_t rows) : groups(call.input(kOffsets)->shape[0]) {
    args.offsets = matrix_format(View(*call.input(kOffsets)).insert(1));
    args.rows = rows;
    buffers[GroupArgs::kOffsets] = buffer_of(*call.input(kOffsets));
    buffers[GroupArgs::kFault] = fault_flag(call);
    buffers[kStarts] = scratch(call, checked_add(groups, 2, "the number of groups"), sizeof(int64_t));
    launch(call, "ReadGroups", {1}, args, buffers);
  }

  void multiply(Call call, const GemmProblem& problem, const GemmTiles& tiles, int64_t bands,
                const View& out) {
    args.pairs = problem.args();
    args.out = matrix_format(out);
    buffers[kPairOut] = buffer_of(out);
    launch(call, instance("GroupedGemm", tiles.arguments),
           {checked_mul(bands, ceil_div(problem.y.shape[0], tiles.columns), "the number of tiles"),
            tiles.threads},
           args, problem.buffers(buffers));
  }

  int64_t groups;
  GroupArgs args = {};
  BufferList buffers;
};

void forward(Call call) {
  const View a(*call.input(grouped::kA));
  const tops_operand& b = *call.input(grouped::kB);
  Routing routing(call, a.shape[0]);
  routing.args.group_stride = b.strides[0];
  if (const tops_operand* bias = call.input(grouped::kBias)) {
    routing.args.has_bias = 1;
    routing.args.bias = matrix_format(View(*bias));
    routing.buffers[GroupArgs::kBias] = buffer_of(*bias);
  }
  const GemmProblem problem(a, transposed(View(b).erase(0)), Metric::dot(working_float(call)), 1);
  // The tiles are those for groups of equal size.
  const int64_t used = std::clamp<int64_t>(routing.groups, 1, a.shape[0]);
  const GemmTiles tiles = tiles_for(call, problem.with_x(rows_of(a, 0, ceil_div(a.shape[0], used))), used,
                                    b.strides[0] % kMatrixPack == 0);
  routing.multiply(call, problem, tiles, a.shape[0] / tiles.rows + routing.groups + 1, View(*call.output()));
}

void sum_groups(Call call, grouped::GroupSums sums) {
  Routing routing(call, sums.x.shape[0]);
  routing.args.sums_rows = 1;
  routing.args.group_stride = sums.to.strides[0];
  const GemmProblem problem(transposed(sums.x), transposed(sums.y), Metric::dot(working_float(call)), 1);
  // A group's terms may start anywhere, and so are never packs.
  const GemmTiles tiles = tiles_for(call, problem, routing.groups, false);
  routing.multiply(call, problem, tiles, routing.groups * ceil_div(problem.x.shape[0], tiles.rows),
                   sums.to.erase(0));
}

void backward(Call call) { grouped::backward(call, sum_groups); }

constexpr std::array kKernels = {gpu_kernel<forward, backward>("grouped_matmul")};

}  // namespace

void add_grouped_matmul(KernelList& kernels) { kernels.add(kKernels); }

}  // namespace tops::gpu
