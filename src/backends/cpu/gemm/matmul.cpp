// matmul: the dot products of a's rows with b's columns.
#include "backends/cpu/distance/distance.h"
#include "backends/cpu/distance/integer_kernels.h"
#include "backends/cpu/gemm/driver.h"
#include "backends/cpu/gemm/gemv.h"
#include "ops/gemm/geometry/product.h"

namespace tops::cpu::pairs {
namespace {

Rows rows_of(View matrices) { return Rows::along_last_axis(*matrices.operand()); }

// The engine reads x anew for each block of y. So one that it would have to gather each time is copied first,
// and so are a few rows that it would have to convert.
View prepared_x(Call call, const RowProduct& product, tops_dtype compute) {
  constexpr int64_t kColumnsWorthCopying = 128;
  View x = product.x;
  const bool converts = x.shape[product.batch_rank()] <= kFewRows && is_float(compute);
  if (product.out.shape.back() < kColumnsWorthCopying || (x.strides.back() == 1 && !converts)) return x;
  return View(row_major_as(call, *x.operand(), converts ? compute : x.operand()->dtype));
}

template <class T> void write_floats(Call call, const Problem& problem, const Target& target) {
  const bool has_few_rows = problem.x.count() <= kFewRows * target.batches;
  const BlockScorerMaker<T> turned = has_few_rows ? turned_scorer<T>(problem) : nullptr;
  write_all_pairs<T>(call, problem, turned ? turned : make_scorer<T>, target);
}

// With one term there is no sum, and tiles would only cost time.
bool is_elementwise(Call call, const RowProduct& product) {
  const tops_dtype a = call.input(0)->dtype;
  const tops_dtype b = call.input(1)->dtype;
  return product.x.shape.back() == 1 && !product.bias && is_float(a) && is_float(b) &&
         promote(a, b) == call.output()->dtype;
}

}  // namespace

void matmul_forward(Call call) {
  RowProduct product(call, kFewRows);
  if (is_elementwise(call, product))
    return call.run("multiply", {product.x.operand(), transposed_matrices(product.y).operand()},
                    product.out.operand());
  const tops_dtype result = call.output()->dtype;
  const tops_dtype compute = is_float(result) ? working_float(call) : result;
  if (!is_float(result) && !has_whole_products(call.input(0)->dtype, call.input(1)->dtype, result))
    fail(TOPS_ERROR_UNSUPPORTED, "its integers are those that int16 holds, with an int32 result");

  // With one y, the whole stack of x is one tall matrix.
  View y = product.broadcast(product.y);
  for (int axis = 0; product.shares_y() && axis < product.batch_rank(); ++axis) y.shape[axis] = 1;
  const Problem problem =
      Problem::of_dot(rows_of(product.broadcast(prepared_x(call, product, compute))), rows_of(y), compute);
  const std::optional<Rows> bias = product.bias ? std::optional(rows_of(*product.bias)) : std::nullopt;
  const Target target = {rows_of(product.out), product.shares_y() ? 1 : product.batches(),
                         bias ? &*bias : nullptr};
  if (compute == TOPS_FLOAT32) return write_floats<float>(call, problem, target);
  if (compute == TOPS_FLOAT64) return write_floats<double>(call, problem, target);
  write_all_pairs<int32_t>(call, problem, whole_product_scorer, target);
}

}  // namespace tops::cpu::pairs
