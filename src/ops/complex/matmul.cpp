// A complex matmul is one real matmul with the same number of multiplications, so it runs on any backend's
// GEMM. A contiguous complex axis is a real one of twice the extent, so the larger factor is mostly read
// where it lies. The way depends on no extent, so an element of the result has the same bits in any batch.
#include "base/checked.h"
#include "ops/common.h"
#include "ops/complex/parts.h"
#include "ops/complex/products.h"
#include "ops/gemm/geometry/product.h"
#include "ops/steps.h"

namespace tops::ops {
namespace {

using enum ProductLayout::Slot;

const tops_operand* imaginary_unit() {
  static constexpr std::array kParts = {0.0, 1.0};
  static const tops_operand kUnit = {sizeof(tops_operand),
                                     TOPS_KIND_SCALAR,
                                     TOPS_COMPLEX128,
                                     0,
                                     &kScalarAxes,
                                     &kScalarAxes,
                                     const_cast<double*>(kParts.data()),
                                     0};
  return &kUnit;
}

class ComplexProduct {
 public:
  ComplexProduct(Call call, const ProductLayout& layout, const tops_operand& total)
      : call_(call),
        type_(total.dtype),
        a_(layout.a(*call.input(kA))),
        b_(layout.b(*call.input(kB))),
        out_(layout.result(total)),
        last_(out_.shape.rank() - 1),
        rows_(out_.shape[last_ - 1]) {}

  void run() {
    if (!is_complex(b_.operand()->dtype)) return by_real_b();
    if (call_.input(kB)->rank == 1 && is_complex(a_.operand()->dtype)) return by_vector();
    const bool has_columns = b_.strides[last_ - 1] == 1 && b_.strides[last_] != 1;
    has_columns&& is_complex(a_.operand()->dtype) ? by_columns() : by_rows();
  }

 private:
  // b's rows hold both parts, and meet the real part of a and then the imaginary one.
  void by_rows() {
    View b = interleaved(b_);
    if (!is_complex(a_.operand()->dtype) && out_.strides[last_] == 1)
      return multiply(a_, b, interleaved(out_));
    View halves = stacked(out_, type_);
    multiply(split_a(), b, interleaved(halves));
    join(halves);
  }

  void by_real_b() {
    View halves = stacked(out_, part_type(type_));
    multiply(split_a(), b_, halves);
    join(halves);
  }

  // Dot products of interleaved parts: with conj(a) for the real part, and i conj(a) for the imaginary one.
  void by_columns() {
    View a = stacked(a_, type_);
    call_.run("conj", {in_type(a_).operand()}, half(a, 0).operand());
    call_.run("multiply", {half(a, 0).operand(), imaginary_unit()}, half(a, 1).operand());
    View halves = stacked(out_, part_type(type_));
    multiply(interleaved(a), transposed_matrices(interleaved(transposed_matrices(b_))), halves);
    join(halves);
  }

  // The same with the factors' roles exchanged, where b is the smaller.
  void by_vector() {
    View row = transposed_matrices(b_);
    View b = stacked(row, type_);
    call_.run("conj", {in_type(row).operand()}, View(b).slice(last_ - 1, 0, 1).operand());
    call_.run("multiply", {View(b).slice(last_ - 1, 0, 1).operand(), imaginary_unit()},
              View(b).slice(last_ - 1, 1, 1).operand());
    multiply(interleaved(a_), transposed_matrices(interleaved(b)), interleaved(out_));
  }

  // Room for two matrices like x, one above the other.
  View stacked(const View& x, tops_dtype dtype) const {
    Dims shape = x.shape;
    shape[last_ - 1] = checked_mul(shape[last_ - 1], 2, "twice the number of rows");
    return View(*call_.temporary(dtype, shape));
  }

  View half(View x, int which) const { return x.slice(last_ - 1, which * rows_, rows_); }

  View in_type(View x) const {
    return x.operand()->dtype == type_ ? x : View(row_major_as(call_, *x.operand(), type_));
  }

  View split_a() {
    View a = stacked(a_, part_type(type_));
    for (const int which : {0, 1})
      call_.run("cast", {part_of(*a_.operand(), which).operand()}, half(a, which).operand());
    return a;
  }

  // The parts in turn along the last axis. It copies unless that axis is contiguous.
  View interleaved(View x) const {
    if (x.strides[last_] != 1 && x.shape[last_] > 1)
      x = View(row_major_as(call_, *x.operand(), x.operand()->dtype));
    x.part(0);
    x.shape[last_] *= 2;
    x.strides[last_] = 1;
    return x;
  }

  void multiply(View a, View b, View to) const {
    call_.run("matmul", {a.operand(), b.operand()}, to.operand(),
              {dtype_attr(part_type(type_)), call_.attr("allow_tf32")});
  }

  // The upper half, plus i times the lower one.
  void join(View halves) {
    View upper = half(halves, 0);
    View lower = half(halves, 1);
    View turned = is_complex(lower.operand()->dtype) ? lower : out_;
    call_.run("multiply", {lower.operand(), imaginary_unit()}, turned.operand());
    call_.run("add", {upper.operand(), turned.operand()}, out_.operand());
  }

  Call call_;
  tops_dtype type_;
  View a_;
  View b_;
  View out_;
  int last_;
  int64_t rows_;
};

}  // namespace

void complex_matmul(Call call) {
  const tops_operand& out = *call.output();
  const Value bias = call.input(kBias);
  const tops_dtype type = complex_type(working_float(call));
  const Value total = destination_of(call, out, type, shape_of(out), bias == nullptr);
  if (bias == nullptr) {
    ComplexProduct(call, ProductLayout(*call.input(kA), *call.input(kB)), *total).run();
  } else {
    call.run("matmul", {call.input(kA), call.input(kB)}, total, {dtype_attr(type), call.attr("allow_tf32")});
    call.run("add", {total, bias}, type == out.dtype ? &out : total);
  }
  if (type != out.dtype) call.run("cast", {total}, &out);
}

}  // namespace tops::ops
