#include "backends/gpu/sort.h"

#include <vector>

#include "backends/common/general_calls.h"
#include "backends/gpu/kernels.h"
#include "backends/gpu/matrix.h"
#include "base/checked.h"

namespace tops::gpu {

View sorted_entries(Call call, const MapFunction& key, OperandList inputs, int axis, int64_t k,
                    bool descending) {
  View lines = permuted(*inputs[0], AxisSet{1} << axis);
  const int64_t count = element_count(lines.shape);
  const tops_operand* keys = call.temporary(TOPS_UINT64, lines.shape);
  std::vector<const tops_operand*> operands(inputs.begin(), inputs.end());
  operands[0] = lines.operand();
  map(call, key, std::array{keys}, operands);

  const int64_t length = lines.shape.back();
  SortArgs args = {count / length, length, kFirstRun, 0, 0, k, descending ? ~uint64_t{0} : 0};
  const tops_operand* sorted = call.temporary(TOPS_INT64, {count, 2});
  launch(call, "SortRuns", {ceil_div(count, kBlockThreads)}, args, {buffer_of(*keys), buffer_of(*sorted)});
  const tops_operand* spare = length > kFirstRun ? call.temporary(TOPS_INT64, {count, 2}) : nullptr;
  for (; args.span < length; args.span *= 2, std::swap(sorted, spare)) {
    args.runs = ceil_div(length, args.span);
    args.kept = std::min(k, args.span);
    launch(call, "MergeRuns", {ceil_div(args.lines * args.runs * args.kept, kBlockThreads)}, args,
           {buffer_of(*sorted), buffer_of(*spare)});
  }

  View entries(*sorted);
  entries.shape = shape_of(*inputs[0]);
  const Dims strides = row_major_strides(lines.shape);
  entries.strides = Dims(strides.data(), strides.rank() - 1);
  entries.strides.insert(axis, 1);
  return entries;
}

namespace {

void rank_lines(Call call, const tops_operand& indices) {
  const int axis = axis_of(call);
  const int64_t k = indices.shape[axis];
  View places =
      sorted_entries(call, {"x[0]", kKeyType}, std::array{call.input(0)}, axis, k, sorts_descending(call));
  for (int n = 0; n < indices.rank; ++n) places.strides[n] *= 2;
  places.advance(1);
  copy(call, indices, *places.slice(axis, 0, k).operand());
}

void argsort(Call call) { rank_lines(call, *call.output()); }

void topk(Call call) {
  rank_lines(call, *call.output(1));
  take_top_values(call);
}

constexpr std::array kKernels = {gpu_kernel<argsort>("argsort"), gpu_kernel<topk>("topk")};

}  // namespace

std::span<const tops_kernel> sort_kernels() { return kKernels; }

}  // namespace tops::gpu
