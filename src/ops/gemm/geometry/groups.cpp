#include "ops/gemm/geometry/groups.h"

namespace tops::grouped {

void backward(Call call, void (*write)(Call, GroupSums)) {
  const tops_operand& grad = *call.output_grad();
  const auto wanted = [&](Slot slot) {
    const tops_operand* to = call.input_grad(slot);
    return to != nullptr && element_count(shape_of(*to)) != 0 ? to : nullptr;
  };
  if (const tops_operand* to = wanted(kA)) {
    call.run("grouped_matmul", {&grad, View(*call.input(kB)).transpose(1, 2).operand(), call.input(kOffsets)},
             to, {dtype_attr(to->dtype)});
  }
  if (const tops_operand* to = wanted(kB)) {
    const View a(*call.input(kA));
    // Kernels write rows, so the gradient of a transposed weight is seen transposed.
    const bool is_transposed = to->strides[1] == 1 && to->strides[2] > 1;
    write(call, is_transposed ? GroupSums{View(grad), a, View(*to).transpose(1, 2)}
                              : GroupSums{a, View(grad), View(*to)});
  }
  if (const tops_operand* to = wanted(kBias)) {
    // A bias is the weight of a column of ones.
    const tops_operand* ones = call.temporary(working_float(call), {grad.shape[0], 1});
    call.run("cast", {constant<1>()}, ones);
    write(call, {View(*ones), View(grad), View(*to).insert(1)});
  }
}

}  // namespace tops::grouped
