// matmul: its inference, a fallback for backends with no GEMM kernel, and its gradients as more matmuls.
#include <utility>

#include "layout/broadcast.h"
#include "layout/loop_nest.h"
#include "ops/common.h"
#include "ops/complex/parts.h"
#include "ops/gemm/geometry/product.h"
#include "ops/geometry/pieces.h"
#include "ops/scalars.h"
#include "ops/schema.h"
#include "ops/steps.h"

namespace tops::ops {
namespace {

using enum ProductLayout::Slot;
constexpr std::array kNames = {"a", "b", "bias"};

tops_dtype natural_type(const tops_operand& a, const tops_operand& b) {
  const tops_dtype type = promote(a.dtype, b.dtype);
  if (type == TOPS_DTYPE_NONE) {
    fail(TOPS_ERROR_TYPE, "a is ", dtype_name(a.dtype), " and b is ", dtype_name(b.dtype),
         ", which no integer type holds: give a dtype");
  }
  return is_integer(type) && dtype_size(type) < 4 ? TOPS_INT32 : type;
}

void infer(Call call) {
  const tops_operand& a = *call.input(kA);
  const tops_operand& b = *call.input(kB);
  const ProductLayout layout(a, b);
  const tops_dtype type =
      call.find_attr("dtype") != nullptr ? dtype_attr_or(call, a.dtype) : natural_type(a, b);
  if (type == TOPS_BOOL) fail(TOPS_ERROR_TYPE, "the result cannot be bool");
  for (const int slot : {kA, kB, kBias}) {
    const tops_operand* x = call.input(slot);
    if (x != nullptr) require_both_parts(*x, kNames[slot], type);
    if (x != nullptr && (x->dtype == TOPS_BOOL || (is_float(x->dtype) && !is_inexact(type)))) {
      fail(TOPS_ERROR_TYPE, kNames[slot], " is ", dtype_name(x->dtype), ", which cannot give a result of ",
           dtype_name(type));
    }
  }
  if (const tops_operand* bias = call.input(kBias)) {
    require_broadcast(*bias, "bias", layout.result_shape(), "the product");
    if (is_scalar(*bias)) type_scalar(call, kBias, "bias", scalar_type_in_arithmetic(type));
  }
  call.set_output(0, type, layout.result_shape());
}

// The fallback: the products are stored, as many at a time as fit in a few megabytes, and then summed.
void multiply_and_add(Call call, Value total) {
  constexpr int64_t kMaxTerms = 1 << 22;
  const ProductLayout layout(*call.input(kA), *call.input(kB));
  const auto typed = [&](int slot) {
    const tops_operand& x = *call.input(slot);
    return x.dtype == total->dtype ? &x : &row_major_as(call, x, total->dtype);
  };
  View out = layout.result(*total);
  const int inner = out.shape.rank() - 1;
  const View a = layout.a(*typed(kA)).insert(inner + 1);
  const View b = layout.b(*typed(kB)).insert(inner - 1);
  out.insert(inner);

  Dims shape = out.shape;
  const int64_t width = a.shape[inner];
  const int64_t step = std::max<int64_t>(kMaxTerms / std::max<int64_t>(element_count(shape), 1), 1);
  const Value part = call.temporary(total->dtype, shape);
  shape[inner] = std::min(step, width);
  View terms(*call.temporary(total->dtype, shape));
  fill(call, *total, 0);
  for (int64_t first = 0; first < width; first = next_piece(call, first, step, width)) {
    const int64_t count = terms.shape[inner] = std::min(step, width - first);
    call.run("multiply",
             {View(a).slice(inner, first, count).operand(), View(b).slice(inner, first, count).operand()},
             terms.operand());
    sum_to(call, *terms.operand(), *part);
    call.run("add", {out.operand(), part}, out.operand());
  }
}

void forward(Call call) {
  const tops_operand& out = *call.output();
  const Value bias = call.input(kBias);
  const tops_dtype type = is_float(out.dtype) ? working_float(call) : out.dtype;
  const Value total = call.temporary(type, shape_of(out));
  if (bias == nullptr) {
    multiply_and_add(call, total);
  } else {
    call.run("matmul", {call.input(kA), call.input(kB)}, total, {dtype_attr(type), call.attr("allow_tf32")});
    const Value added = bias->dtype == type ? bias : &row_major_as(call, *bias, type);
    if (type == out.dtype) return call.run("add", {total, added}, &out);
    call.run("add", {total, added}, total);
  }
  call.run("cast", {total}, &out);
}

// Merges the batch axes in `summed` into the rows of each matrix. It copies if no single stride covers them.
View merge_batch_into_rows(Call call, View x, AxisSet summed) {
  const int rows = x.shape.rank() - 2;
  const AxisSet merged = summed | AxisSet{1} << rows;
  LoopNest nest(pick(x.shape, merged));
  nest.add_operand(pick(x.strides, merged));
  nest.merge();
  nest.pad_to(1);
  int64_t stride = nest.stride(0, 0);
  if (nest.rank() > 1) {
    View copy(*call.temporary(x.operand()->dtype, x.shape));
    stride = x.shape.back();
    int64_t step = stride;
    for (const AxisSet axes : {merged, all_axes(rows) & ~summed}) {
      for (int axis = rows; axis >= 0; --axis) {
        if (contains(axes, axis)) copy.strides[axis] = std::exchange(step, step * x.shape[axis]);
      }
    }
    call.run("cast", {x.operand()}, copy.operand());
    x = copy;
  }
  for (const int64_t axis : list_of(summed)) x.shape[static_cast<int>(axis)] = 1;
  x.shape[rows] = nest.count();
  x.strides[rows] = stride;
  return x;
}

// to = left^T right, summed over the batch axes along which `to` is broadcast.
void write_gradient(Call call, View left, View right, View to) {
  if (!is_complex(to.operand()->dtype) &&
      is_complex(promote(left.operand()->dtype, right.operand()->dtype))) {
    const Value both_parts = call.temporary(complex_type(working_float(call)), to.shape);
    write_gradient(call, left, right, View(*both_parts));
    return sum_to(call, *both_parts, *to.operand());
  }
  AxisSet summed = 0;
  for (int axis = 0; axis < to.shape.rank() - 2; ++axis) {
    if (to.shape[axis] == 1) summed |= AxisSet{1} << axis;
  }
  call.run("matmul",
           {transposed_matrices(merge_batch_into_rows(call, left, summed)).operand(),
            merge_batch_into_rows(call, right, summed).operand()},
           to.operand(), {dtype_attr(to.operand()->dtype), call.attr("allow_tf32")});
}

// x itself unless it is complex.
const tops_operand& conjugated(Call call, const tops_operand& x) {
  return is_complex(x.dtype) ? *Steps(call).apply(x.dtype, "conj", {&x}) : x;
}

void backward(Call call) {
  const tops_operand& grad = *call.output_grad();
  const ProductLayout layout(*call.input(kA), *call.input(kB));
  const View g = layout.result(grad);
  if (const Value to = call.input_grad(kA)) {
    write_gradient(call, transposed_matrices(g),
                   transposed_matrices(layout.b(conjugated(call, *call.input(kB)))), layout.a(*to));
  }
  if (const Value to = call.input_grad(kB))
    write_gradient(call, layout.a(conjugated(call, *call.input(kA))), g, layout.b(*to));
  if (const Value to = call.input_grad(kBias)) sum_to(call, grad, *to);
}

}  // namespace

void add_matmul(Catalogue& catalogue) {
  catalogue.add(
      "network",
      {.name = "matmul",
       .doc =
           "The matrix product of a and b, plus bias, over the last two axes. The other axes broadcast, and "
           "a vector counts as a row of a or a column of b, as in NumPy. Floats of any types are converted "
           "as they are read, and summed in float32 unless one is float64. Integers are exact, and wrap.",
       .inputs = {Slot("a", "[..., rows, inner].").gradient({.inputs = bit(kB), .input_shapes = bit(kA)}),
                  Slot("b",
                       "[..., inner, columns]. Give a layer's [columns, inner] weights as a transposed view.")
                      .gradient({.inputs = bit(kA), .input_shapes = bit(kB)}),
                  Slot("bias", "It broadcasts to the result's shape.")
                      .optional()
                      .gradient({.input_shapes = bit(kA) | bit(kB) | bit(kBias)})},
       .outputs = {output().in_place(bit(kBias))},
       .attrs = {open_attr("dtype", TOPS_ATTR_DTYPE,
                           "The result's type. Omitted: that of a * b, or int32 for narrower integers."),
                 kAllowTf32},
       .bounds = {80, 80},
       .accuracy = concat(kAtTerms, " The bias's gradient has the error of `sum` on top.", kByVendor),
       .infer = entry<infer>,
       .forward = entry<forward>,
       .backward = entry<backward>});
}

}  // namespace tops::ops
