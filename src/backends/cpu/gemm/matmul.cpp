// matmul: the dot products of a's rows with b's columns.
#include "backends/cpu/gemm/dot.h"
#include "backends/cpu/gemm/driver.h"
#include "backends/cpu/gemm/gemv.h"
#include "backends/cpu/kernels.h"
#include "ops/gemm/geometry/product.h"

namespace tops::cpu::gemm {
namespace {

Rows rows_of(View matrices) { return Rows::along_last_axis(*matrices.operand()); }

// The kernels read x again for each block of y. So an x that they would have to gather each time is copied
// first, and so are a few rows that they would have to convert.
View prepared_x(Call call, const RowProduct& product, tops_dtype compute) {
  constexpr int64_t kColumnsWorthCopying = 128;
  View x = product.x;
  const bool converts = x.shape[product.batch_rank()] <= kFewRows && is_float(compute);
  if (product.out.shape.back() < kColumnsWorthCopying || (x.strides.back() == 1 && !converts)) return x;
  return View(row_major_as(call, *x.operand(), converts ? compute : x.operand()->dtype));
}

template <class T> void multiply(Call call, const Problem& problem, const Output& output) {
  GemvMaker<T> gemv = nullptr;
  if constexpr (std::is_floating_point_v<T>) {
    if (problem.x.count() <= kFewRows * output.batches) gemv = find_gemv<T>(problem);
  }
  const auto make = [&](Scratch& scratch) -> BlockKernel<T>* {
    return gemv != nullptr ? gemv(problem, scratch) : make_dot_kernel<T>(problem, scratch);
  };
  run<T>(call, problem, make, output);
}

// With one term there is no sum, and a GEMM would only cost time.
bool is_elementwise(Call call, const RowProduct& product) {
  const tops_dtype a = call.input(0)->dtype;
  const tops_dtype b = call.input(1)->dtype;
  return product.x.shape.back() == 1 && !product.bias && is_float(a) && is_float(b) &&
         promote(a, b) == call.output()->dtype;
}

void forward(Call call) {
  RowProduct product(call, kFewRows);
  if (is_elementwise(call, product))
    return call.run("multiply", {product.x.operand(), transposed_matrices(product.y).operand()},
                    product.out.operand());
  const tops_dtype result = call.output()->dtype;
  const tops_dtype compute = is_float(result) ? working_float(call) : result;
  if (!is_float(result) && !has_wrapping_dot(call.input(0)->dtype, call.input(1)->dtype, result))
    fail(TOPS_ERROR_UNSUPPORTED, "its integers are those that int16 holds, with an int32 result");

  // With one y, the whole stack of x is one tall matrix.
  View y = product.broadcast(product.y);
  for (int axis = 0; product.shares_y() && axis < product.batch_rank(); ++axis) y.shape[axis] = 1;
  const Problem problem = {rows_of(product.broadcast(prepared_x(call, product, compute))), rows_of(y)};
  const std::optional<Rows> bias = product.bias ? std::optional(rows_of(*product.bias)) : std::nullopt;
  const Output output = {rows_of(product.out), product.shares_y() ? 1 : product.batches(),
                         bias ? &*bias : nullptr};
  if (compute == TOPS_FLOAT32) return multiply<float>(call, problem, output);
  if (compute == TOPS_FLOAT64) return multiply<double>(call, problem, output);
  multiply<int32_t>(call, problem, output);
}

}  // namespace
}  // namespace tops::cpu::gemm

namespace tops::cpu {

void add_matmul(KernelList& kernels) {
  static constexpr std::array kKernels = {kernel<gemm::forward>("matmul")};
  kernels.add(kKernels);
}

}  // namespace tops::cpu
