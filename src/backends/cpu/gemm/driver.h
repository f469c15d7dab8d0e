// This folder is a generalised GEMM, on which matmul, the distances, conv and attention stand.
//
// For every row i of x and row j of y it computes out[i][j] = epilogue(fold(x[i], y[j])). The fold is a
// reduction over the two rows. With multiply-add as the fold, out = x y^T; distance/ supplies folds for the
// metrics. docs/internals/gemm.md describes the design.
//
//   problem.h, rows.h    the operands, as matrices of any type and strides
//   fold.h               what a fold is, and the one order of summation
//   row_reader.h         rows converted and padded for the kernels
//   packing.h            a block of y, packed into panels
//   prepacked.h          all of a constant y, packed once
//   micro_kernel.h       one register tile
//   macro_kernel.h       the loops around the micro-kernel, for one block
//   unpacked_kernel.h    a few rows of x, or listed pairs, without packing
//   kernel.h             the virtual interface through which drivers see a kernel
//   fold_kernel.h        that interface, built from folds and an epilogue
//   dot.h, dot_folds.h   the dot product, for floats and integers
//   bfloat_kernel.h      the dot product of bfloat16 on AVX-512 BF16
//   dot_instructions.h   dot-product instructions that xsimd lacks
//   float_gemm.h         matmul's own macro-kernel for floats
//   register_tile.h      the tiles of that one, of conv and of attention
//   direct.h             small and narrow products, and wide integers, without packing
//   gemv.h               a few rows of x times a transposed or a prepacked y
//   driver.h, grid.h     blocks shared between threads
//   epilogue.h           a bias, a norm, a residual and a clamp, on the way to the output
//   matmul.h             the op
//   strided.h            a matrix of the type that a kernel computes in
//
// To write out = x y^T for operands of shapes [m, k], [n, k] and [m, n]:
//
//   const gemm::Problem problem = {Rows::along_last_axis(x), Rows::along_last_axis(y)};
//   const auto make = [&](Scratch& scratch) { return gemm::make_dot_kernel<float>(problem, scratch); };
//   gemm::run<float>(call, problem, make, {Rows::along_last_axis(out)});
#pragma once

#include "backends/cpu/gemm/epilogue.h"
#include "backends/cpu/gemm/kernel.h"
#include "base/function_ref.h"

namespace tops::cpu::gemm {

// Where the results go. For a batched GEMM, the rows of x and of y are each `batches` matrices of one size,
// one after another, and each matrix of x meets only its own of y.
struct Output {
  Rows out;  // a row for each of x, and a column for each in one matrix of y
  int64_t batches = 1;
  const Rows* bias = nullptr;  // of out's shape, and may be the same memory
  Stages stages = {};          // after the bias, for floats
};

struct Product {
  const Problem* problem;
  const Output* output;
};
inline constexpr int kMaxProducts = 4;

// Makes the kernel of product n.
template <class T> using KernelsFactory = FunctionRef<BlockKernel<T>*(size_t n, Scratch&)>;

// Makes kernels for each thread, and writes every block of each product in one parallel loop. T is the
// kernels' type of value: float, double or int32_t. It is converted to the output's type.
template <class T> void run(Call call, std::span<const Product> products, KernelsFactory<T> make);

template <class T> using KernelFactory = FunctionRef<BlockKernel<T>*(Scratch&)>;

template <class T> void run(Call call, const Problem& problem, KernelFactory<T> make, const Output& output) {
  run<T>(call, std::array{Product{&problem, &output}},
         [&](size_t /*n*/, Scratch& scratch) { return make(scratch); });
}

}  // namespace tops::cpu::gemm
