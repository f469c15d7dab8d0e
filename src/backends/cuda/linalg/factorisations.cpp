// The factorisations and solvers. Each copies its matrices, calls the routines, and writes its outputs last.
#include "backends/common/kernel.h"
#include "backends/cuda/linalg/solver.h"
#include "ops/gemm/geometry/product.h"
#include "ops/linalg/geometry/matrices.h"

namespace tops::cuda {
namespace {

using enum gpu::KeptPart;
using enum gpu::DiagonalRule;

View transposed_if(bool transposes, const View& x) { return transposes ? transposed_matrices(x) : x; }
View output(Call call, int slot = 0) { return View(*call.output(slot)); }
// An output of vectors, as matrices of one column.
View column_output(Call call, int slot) { return output(call, slot).insert(call.output(slot)->rank); }

// Iterations and reflections square the elements, which must therefore be near 1.
constexpr int kDown = -1;
constexpr int kUp = 1;

gpu::FactorArgs arguments_of(const Stack& a, const Stack& pivots) {
  return {a.count, a.rows, a.columns, 0, is_complex(a.dtype) ? 2 : 1, dtype_size(pivots.dtype)};
}

// Factorises `a`, and returns the row of it that each row of L U is.
Stack lu_with_order(Call call, Solver& solver, const Factored& a) {
  const Stack pivots = solver.lu(a);
  const Stack order(call, TOPS_INT64, a.batch, a.rows, 1);
  launch_each(call, "TraceRow", TOPS_DTYPE_NONE, a.count * a.rows, arguments_of(a, pivots),
              {order.buffer(), a.buffer(), pivots.buffer()});
  return order;
}

// The transpose of a Hermitian matrix is its conjugate, whose L is the transpose of U.
void cholesky(Call call, Solver& solver) {
  const bool is_upper = call.flag("upper");
  const Move triangle = {.kept = kKeepsLower, .diagonal = kDiagonalReal};
  const Factored a(call, transposed_if(is_upper, View(*call.input(0))), triangle);
  solver.cholesky(a);
  a.store(transposed_if(is_upper, output(call)), a.view(), triangle);
}

void qr(Call call, Solver& solver) {
  const Factored a(call, View(*call.input(0)), {.scaling = kDown});
  a.store(output(call, 0), solver.qr(a, output(call, 0).shape.back()).view());
  a.store(output(call, 1), a.view(), {.kept = kKeepsUpper, .scaling = kUp});
}

void lu(Call call, Solver& solver) {
  const Factored a(call, View(*call.input(0)));
  const Stack order = lu_with_order(call, solver, a);
  a.store(transposed_matrices(output(call, 0)), a.view(),
          {.kept = kKeepsNothing, .diagonal = kDiagonalOnes, .order = &order, .heeds_infos = false});
  a.store(output(call, 1), a.view(), {.kept = kKeepsLower, .diagonal = kDiagonalOnes, .heeds_infos = false});
  a.store(output(call, 2), a.view(), {.kept = kKeepsUpper, .heeds_infos = false});
}

// cuSOLVER takes no wide matrix. If its transpose is u s vh, then it is vh^T s u^T.
void svd(Call call, Solver& solver) {
  const View x(*call.input(0));
  const bool is_wide = rows_of(x.shape) < x.shape.back();
  const Factored a(call, transposed_if(is_wide, x), {.scaling = kDown});
  if (call->output_count == 1)
    return a.store(column_output(call, 0), solver.svd(a, 0).values.view(), {.scaling = kUp});
  const View u = transposed_if(is_wide, output(call, is_wide ? 2 : 0));
  const Solver::Singular found = solver.svd(a, u.shape.back());
  a.store(u, found.u.view());
  a.store(column_output(call, 1), found.values.view(), {.scaling = kUp});
  a.store(transposed_if(is_wide, output(call, is_wide ? 0 : 2)),
          transposed_if(!found.is_v_adjoint, found.v.view()), {.conjugates = !found.is_v_adjoint});
}

// The lower triangle is the upper one of the conjugate matrix.
void eigh(Call call, Solver& solver) {
  const bool is_lower = !call.flag("upper");
  const Factored a(call, transposed_if(is_lower, View(*call.input(0))),
                   {.kept = kKeepsUpper, .diagonal = kDiagonalReal, .scaling = kDown});
  a.store(column_output(call, 0), solver.hermitian_eigen(a, call->output_count == 2).view(),
          {.scaling = kUp});
  if (call->output_count == 2) a.store(output(call, 1), a.view(), {.conjugates = is_lower});
}

void eig(Call call, Solver& solver) {
  const Factored a(call, View(*call.input(0)), {.scaling = kDown});
  const auto [values, vectors] = solver.eigen(a, call->output_count == 2);
  a.store(column_output(call, 0), values.view(), {.scaling = kUp});
  if (call->output_count == 2)
    a.store(output(call, 1), vectors.view(), {.eigenvalues = is_complex(a.dtype) ? nullptr : &values});
}

// x = a^-1 b, where b is what `how` makes of it.
void solve_general(Call call, Solver& solver, const View& b, Move how, const View& x) {
  const Factored a(call, View(*call.input(0)));
  const Stack order = lu_with_order(call, solver, a);
  const Stack sides(call, a.dtype, batch_of(x.shape), a.rows, x.shape.back());
  how.order = &order;
  a.load(sides.view(), b, how);
  solver.substitute(a, false, true, sides);
  solver.substitute(a, true, false, sides);
  a.store(x, sides.view());
}

void solve(Call call, Solver& solver) {
  const LinearSystem system(call);
  solve_general(call, solver, system.columns(*call.input(1)), {}, system.columns(*call.output()));
}

void inv(Call call, Solver& solver) {
  solve_general(call, solver, output(call), {.kept = kKeepsNothing, .diagonal = kDiagonalOnes}, output(call));
}

void solve_triangular(Call call, Solver& solver) {
  const LinearSystem system(call);
  const Factored a(call, system.coefficients(*call.input(0)),
                   {.kept = system.is_upper ? kKeepsUpper : kKeepsLower,
                    .diagonal = system.has_unit_diagonal ? kDiagonalOnes : kDiagonalNanIfZero});
  const View x = system.columns(*call.output());
  const Stack sides(call, a.dtype, batch_of(x.shape), a.rows, x.shape.back());
  a.load(sides.view(), system.columns(*call.input(1)), {});
  solver.substitute(a, system.is_upper, system.has_unit_diagonal, sides);
  a.store(x, sides.view());
}

void slogdet(Call call, Solver& solver) {
  const Factored a(call, View(*call.input(0)));
  const Stack pivots = solver.lu(a);
  const Stack both(call, a.dtype, a.batch, 1, 2);
  launch_each(call, "LogDeterminant", a.dtype, a.count, arguments_of(a, pivots),
              {both.buffer(), a.buffer(), pivots.buffer(), a.infos.buffer()});
  for (const int slot : {0, 1})
    a.store(column_output(call, slot).insert(a.batch.rank()), both.view().slice(a.batch.rank() + 1, slot, 1),
            {.heeds_infos = false});
}

template <void (*Run)(Call, Solver&)> const char* with_solver(Call call) {
  if (const char* reason = why_not_factorisable(call)) return reason;
  Solver solver(call);
  Run(call, solver);
  return nullptr;
}

template <void (*Run)(Call, Solver&)> constexpr tops_kernel solver_kernel(const char* op) {
  return taking_complex(kernel(op, or_declines<with_solver<Run>>, nullptr));
}

}  // namespace

std::span<const tops_kernel> cusolver_kernels() {
  static constexpr std::array kKernels = {solver_kernel<cholesky>("cholesky"),
                                          solver_kernel<qr>("qr"),
                                          solver_kernel<lu>("lu"),
                                          solver_kernel<svd>("svd"),
                                          solver_kernel<svd>("svdvals"),
                                          solver_kernel<eigh>("eigh"),
                                          solver_kernel<eigh>("eigvalsh"),
                                          solver_kernel<eig>("eig"),
                                          solver_kernel<eig>("eigvals"),
                                          solver_kernel<solve>("solve"),
                                          solver_kernel<solve_triangular>("solve_triangular"),
                                          solver_kernel<inv>("inv"),
                                          solver_kernel<slogdet>("slogdet")};
  return kKernels;
}

}  // namespace tops::cuda
