// matmul: the dot products of a's rows with b's columns. The op's kernel is in narrow/matmul.cpp, which calls
// this.
#include "backends/cpu/gemm/matmul.h"

#include "backends/common/derived_form.h"
#include "backends/cpu/gemm/direct.h"
#include "backends/cpu/gemm/dot.h"
#include "backends/cpu/gemm/driver.h"
#include "backends/cpu/gemm/float_gemm.h"
#include "backends/cpu/gemm/gemv.h"
#include "backends/cpu/gemm/prepacked.h"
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
    copy.data = rows_form(call, copy);
    copy.byte_offset = 0;
    const Dims strides = row_major_strides(x.shape);
    copy.strides = strides.data();
    if (copy.data != nullptr) return View(copy);
  }
  need_elements(call, *x.operand());
  if (product.out.shape.back() < kColumnsWorthCopying || (!gathers && !converts)) return x;
  return View(row_major_as(call, *x.operand(), converts ? compute : x.operand()->dtype));
}

// With one y, the whole stack of x is one tall matrix.
View distinct_y(const RowProduct& product) {
  View y = product.broadcast(product.y);
  for (int axis = 0; product.shares_y() && axis < product.batch_rank(); ++axis) y.shape[axis] = 1;
  return y;
}

// One matmul's operands, as the driver takes them.
struct Operands {
  Operands(Call call, const RowProduct& product, tops_dtype compute, const Stages& stages)
      : y(distinct_y(product)),
        problem{rows_of(product.broadcast(readable_x(call, product, compute))), rows_of(y)},
        prepacked(takes_prepacked_y(problem, compute) ? PrepackedY::of(call, y) : std::nullopt),
        bias(product.bias ? std::optional(rows_of(*product.bias)) : std::nullopt),
        output{rows_of(product.out), product.shares_y() ? 1 : product.batches(), bias ? &*bias : nullptr,
               stages} {
    if (prepacked) {
      problem.prepacked_y = &*prepacked;
    } else {
      need_elements(call, *y.operand());
    }
  }

  bool has_few_rows() const { return problem.x.count() <= kFewRows * output.batches; }

  View y;
  Problem problem;
  std::optional<PrepackedY> prepacked;
  std::optional<Rows> bias;
  Output output;
};

// A run may find that y is a constant, so a plan needs the scratch for that too.
template <class T> BlockKernel<T>* make_kernel(const Operands& operands, Scratch& scratch) {
  const Problem& problem = operands.problem;
  if constexpr (std::is_floating_point_v<T>) {
    const bool takes_panels = takes_prepacked_y(problem, kNumberType<T>);
    if (!operands.has_few_rows() && takes_panels) return make_float_gemm<T>(problem, scratch);
    if (problem.prepacked_y != nullptr) return make_prepacked_gemv<T>(problem, scratch);
    if (scratch.is_preparing() && takes_panels) make_prepacked_gemv<T>(problem, scratch);
    if (const GemvMaker<T> make = operands.has_few_rows() ? find_gemv<T>(problem) : nullptr)
      return make(problem, scratch);
  }
  return make_dot_kernel<T>(problem, scratch);
}

template <class T> void multiply(Call call, std::span<const Operands* const> all) {
  std::array<Product, kMaxProducts> products;
  for (size_t n = 0; n < all.size(); ++n) products[n] = {&all[n]->problem, &all[n]->output};
  run<T>(call, std::span(products).first(all.size()),
         [&](size_t n, Scratch& scratch) { return make_kernel<T>(*all[n], scratch); });
}

// With one term there is no sum, and a GEMM would only cost time.
bool is_elementwise(Call command, const RowProduct& product) {
  const tops_dtype a = command.input(0)->dtype;
  const tops_dtype b = command.input(1)->dtype;
  return product.x.shape.back() == 1 && !product.bias && is_float(a) && is_float(b) &&
         promote(a, b) == command.output()->dtype;
}

// Runs the product without packing, if that is better, and returns whether it is done. A constant that can
// be packed always is, so a plan needs the scratch of both ways.
bool runs_directly(Call call, Call command, const RowProduct& product, tops_dtype compute, bool has_stages) {
  const tops_dtype a = command.input(0)->dtype;
  const tops_dtype b = command.input(1)->dtype;
  const bool must = !is_float(compute) && !has_wrapping_dot(a, b, compute);
  // Integers that give a float have exact sums of their own.
  const bool can = !has_stages && (!is_float(compute) || (is_float(a) && is_float(b)));
  if (!must && !(can && prefers_direct(product, compute))) return false;
  View y = distinct_y(product);
  const bool may_be_packed =
      is_float(compute) && takes_prepacked_y({rows_of(product.x), rows_of(y)}, compute);
  if (may_be_packed && !call.is_preparing() && PrepackedY::of(call, y)) return false;
  need_elements(call, *View(product.x).operand());
  need_elements(call, *y.operand());
  multiply_directly(call, product, compute);
  return !(may_be_packed && call.is_preparing());
}

}  // namespace

bool takes_stages(Call command) {
  const RowProduct product(command, kFewRows);
  // A tail costs too much to run for each of many small products.
  constexpr int64_t kMinElements = 1024;
  if (!product.shares_y() &&
      product.out.shape[product.batch_rank()] * product.out.shape.back() < kMinElements)
    return false;
  // The output's type may be a chain's, and so cannot tell whether a product of one term is elementwise.
  return command.input(1)->rank > 1 && !product.is_swapped && (product.x.shape.back() != 1 || product.bias);
}

void matmul(Call call, std::span<const Call> commands, const Stages& stages) {
  const tops_dtype result = commands[0].output()->dtype;
  const tops_dtype compute = is_float(result) ? working_float(commands[0]) : result;
  std::array<const Operands*, kMaxProducts> all = {};
  size_t count = 0;
  for (const Call command : commands) {
    if (element_count(shape_of(*command.output())) == 0) continue;
    RowProduct product(command, kFewRows);
    if (is_elementwise(command, product)) {
      call.run("multiply", {product.x.operand(), transposed_matrices(product.y).operand()},
               product.out.operand());
    } else if (!runs_directly(call, command, product, compute,
                              !stages.is_only_bias() || stages.bias.data != nullptr)) {
      all[count++] = Scratch(call).make<Operands>(call, product, compute, stages);
    }
  }
  if (count == 0) return;
  const auto run_all = compute == TOPS_FLOAT32   ? multiply<float>
                       : compute == TOPS_FLOAT64 ? multiply<double>
                                                 : multiply<int32_t>;
  run_all(call, std::span(all).first(count));
}

}  // namespace tops::cpu::gemm
