// matmul: the dot products of a's rows with b's columns.
#include "backends/common/derived_form.h"
#include "backends/cpu/gemm/dot.h"
#include "backends/cpu/gemm/driver.h"
#include "backends/cpu/gemm/gemv.h"
#include "backends/cpu/gemm/prepacked.h"
#include "backends/cpu/kernels.h"
#include "ops/gemm/geometry/product.h"

namespace tops::cpu::gemm {
namespace {

Rows rows_of(View matrices) { return Rows::along_last_axis(*matrices.operand()); }

// The kernels read x again for each block of y. So an x that they would have to gather each time is copied
// first, once for all calls if it is a constant. So are a few rows that they would have to convert.
View readable_x(Call call, const RowProduct& product, tops_dtype compute) {
  constexpr int64_t kColumnsWorthCopying = 128;
  View x = product.x;
  const bool converts = x.shape[product.batch_rank()] <= kFewRows && is_float(compute);
  const bool gathers = x.strides.back() != 1;
  if (gathers && !converts) {
    tops_operand copy = *x.operand();
    copy.data = rows_form(call, copy, AxisSet{1} << (copy.rank - 1), x.shape.back());
    copy.byte_offset = 0;
    const Dims strides = row_major_strides(x.shape);
    copy.strides = strides.data();
    if (copy.data != nullptr) return View(copy);
  }
  need_elements(call, *x.operand());
  if (product.out.shape.back() < kColumnsWorthCopying || (!gathers && !converts)) return x;
  return View(row_major_as(call, *x.operand(), converts ? compute : x.operand()->dtype));
}

template <class T> void multiply(Call call, const Problem& problem, const Output& output) {
  GemvMaker<T> make = nullptr;
  if constexpr (std::is_floating_point_v<T>) {
    if (problem.x.count() <= kFewRows * output.batches) {
      make = problem.prepacked_y != nullptr ? make_prepacked_gemv<T> : find_gemv<T>(problem);
      // A run may find that y is a constant, so a plan needs the scratch for that too.
      if (call.is_preparing() && takes_prepacked_y(problem, kNumberType<T>)) {
        run<T>(
            call, problem, [&](Scratch& scratch) { return make_prepacked_gemv<T>(problem, scratch); },
            output);
      }
    }
  }
  const auto make_kernel = [&](Scratch& scratch) -> BlockKernel<T>* {
    return make != nullptr ? make(problem, scratch) : make_dot_kernel<T>(problem, scratch);
  };
  run<T>(call, problem, make_kernel, output);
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
  Problem problem = {rows_of(product.broadcast(readable_x(call, product, compute))), rows_of(y)};
  const std::optional<PrepackedY> prepacked =
      takes_prepacked_y(problem, compute) ? PrepackedY::of(call, y) : std::nullopt;
  if (prepacked) {
    problem.prepacked_y = &*prepacked;
  } else {
    need_elements(call, *y.operand());
  }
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
  constexpr uint64_t kFactors = 1 << ProductLayout::kA | 1 << ProductLayout::kB;
  static constexpr std::array kKernels = {with_derived_inputs(kernel<gemm::forward>("matmul"), kFactors)};
  kernels.add(kKernels);
}

}  // namespace tops::cpu
