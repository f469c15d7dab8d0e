// In the formulas, g(y) is the gradient of y and ^H is the conjugate transpose.
#include "ops/linalg/gradients.h"

#include <utility>

#include "ops/common.h"
#include "ops/linalg/algebra.h"

namespace tops::ops {
namespace {

using enum Triangle;

// An output and its gradient.
struct Factor {
  Factor(const Algebra& m, Call call, int slot)
      : value(m.read(call.output(slot))), grad(m.read(call.output_grad(slot))) {}

  void transpose() {
    value = transposed_matrices(value);
    grad = transposed_matrices(grad);
  }

  View value;
  View grad;
};

// Cuts a square unitary factor down to its first columns. The others span the complement of those, so their
// gradient passes to those. How they turn among themselves is arbitrary, and is left out.
void keep_columns(const Algebra& m, Factor& q, int64_t count) {
  const int64_t extra = q.value.shape.back() - count;
  if (extra == 0) return;
  const View first = columns_of(q.value, 0, count);
  const View turn = m.product(m.adjoint(columns_of(q.grad, count, extra)), first);
  q.grad = m.minus(columns_of(q.grad, 0, count), m.product(columns_of(q.value, count, extra), turn));
  q.value = first;
}

// values[j] - values[i], at row i and column j.
View gaps(const Algebra& m, const View& values) { return m.minus(as_row(values), as_column(values)); }

// For a square or tall x: (g(q) + q hermitian(r g(r)^H - g(q)^H q)) r^-H
View tall_qr_gradient(const Algebra& m, const Factor& q, const View& r, const View& r_grad) {
  const View inner = m.minus(m.product(r, m.adjoint(r_grad)), m.product(m.adjoint(q.grad), q.value));
  return m.solve_right(m.plus(q.grad, m.product(q.value, m.hermitian(inner))), m.adjoint(r), Lower);
}

// Runs a factorisation of the call's input again, for its vectors.
template <size_t N>
void refactorise(Call call, View x, const char* op, std::array<View, N>& into, Attrs attrs) {
  std::array<Value, N> outputs = {};
  for (size_t i = 0; i < N; ++i) outputs.at(i) = into.at(i).operand();
  call.run(op, std::array{x.operand()}, outputs, attrs);
}

// The eigenvalues' gradient in the order of `found`, which are the same eigenvalues computed again. With
// vectors, LAPACK's iteration takes other steps and may find them in another order.
View matched(Call call, const Algebra& m, const Factor& given, const View& found) {
  View gap = m.minus(as_row(given.value), as_column(found));
  const Value distances = Steps(call).apply(part_type(m.type()), "abs", {gap.operand()});
  // Equal eigenvalues keep their places, where each would otherwise take the gradient of the first.
  View own = diagonal_of(View(*distances));
  const Value is_same = Steps(call).apply(TOPS_BOOL, "equal", {own.operand(), zero()});
  call.run("subtract", {own.operand(), is_same}, own.operand());
  const Value nearest = call.temporary(TOPS_INT64, found.shape);
  call.run("argmin", {distances}, nearest, {axis_attr(-1)});
  // The parts are taken as reals.
  View grad = m.empty(found.shape);
  for (const int part : {0, 1}) {
    call.run("take_along_axis", {View(given.grad).part(part).operand(), nearest},
             View(grad).part(part).operand(), {axis_attr(-1)});
  }
  return grad;
}

// Makes the batch axes along which `like` is broadcast part of each matrix's columns, so that one product
// sums over them.
View merge_into_columns(const Algebra& m, const View& x, const Dims& like) {
  const int rank = x.shape.rank();
  const int missing = rank - like.rank();
  const auto is_summed = [&](int axis) { return axis < missing || like[axis - missing] == 1; };
  Dims shape = like;
  shape.back() = x.shape.back();
  for (int axis = 0; axis < rank - 2; ++axis) shape.back() *= is_summed(axis) ? x.shape[axis] : 1;
  if (shape == x.shape) return x;

  const View merged = m.empty(shape);
  View spread = merged;
  for (int axis = 0; axis < missing; ++axis) spread.insert(0);
  spread.shape = x.shape;
  int64_t step = x.shape.back();
  for (int axis = rank - 3; axis >= 0; --axis) {
    if (is_summed(axis)) spread.strides[axis] = std::exchange(step, step * x.shape[axis]);
  }
  if (element_count(shape) != 0) m.write(x, spread);
  return merged;
}

}  // namespace

// l^-H hermitian(l^H g(l)) l^-1 / 2
void cholesky_backward(Call call) {
  const Algebra m(call);
  Factor l(m, call, 0);
  View to(*call.input_grad(0));
  if (call.flag("upper")) {
    l.transpose();
    to = transposed_matrices(to);
  }
  const View adjoint = m.adjoint(l.value);
  const View inner = m.times(m.hermitian(m.product(adjoint, m.triangle(l.grad, Lower))), 0.5);
  m.write(m.solve_right(m.solve_left(adjoint, Upper, inner), l.value, Lower), to);
}

// The columns of a wide x past the first k are q times those of r.
void qr_backward(Call call) {
  const Algebra m(call);
  const View to(*call.input_grad(0));
  const int64_t k = std::min(rows_of(to.shape), to.shape.back());
  const int64_t extra = to.shape.back() - k;
  Factor q(m, call, 0);
  keep_columns(m, q, k);
  const View r = rows_of(m.read(call.output(1)), 0, k);
  const View r_grad = m.triangle(rows_of(m.read(call.output_grad(1)), 0, k), Upper);
  if (extra > 0) {
    const View turn = m.product(columns_of(r, k, extra), m.adjoint(columns_of(r_grad, k, extra)));
    q.grad = m.plus(q.grad, m.product(q.value, turn));
  }
  m.write(tall_qr_gradient(m, q, columns_of(r, 0, k), columns_of(r_grad, 0, k)), columns_of(to, 0, k));
  if (extra > 0) m.write_product(q.value, columns_of(r_grad, k, extra), columns_of(to, k, extra));
}

// For a square x: p l^-H (strictly lower(l^H g(l)) + upper(g(u) u^H)) u^-H. The further rows of a tall x are
// those of l times u, and the further columns of a wide one are l times those of u.
void lu_backward(Call call) {
  const Algebra m(call);
  const View to(*call.input_grad(0));
  const Factor l(m, call, 1);
  const Factor u(m, call, 2);
  const int64_t k = l.value.shape.back();
  const View l_adjoint = m.adjoint(rows_of(l.value, 0, k));
  const View u_adjoint = m.adjoint(columns_of(u.value, 0, k));
  View l_grad = m.triangle(rows_of(l.grad, 0, k), Lower, false);
  View u_grad = m.triangle(columns_of(u.grad, 0, k), Upper);
  const View permuted = m.empty(to.shape);
  if (const int64_t extra = rows_of(to.shape) - k; extra > 0) {
    const View rest = m.solve_right(rows_of(l.grad, k, extra), u_adjoint, Lower);
    u_grad = m.minus(u_grad, m.product(m.adjoint(rows_of(l.value, k, extra)), rest));
    m.write(rest, rows_of(permuted, k, extra));
  }
  if (const int64_t extra = to.shape.back() - k; extra > 0) {
    const View rest = m.solve_left(l_adjoint, Upper, columns_of(u.grad, k, extra), true);
    l_grad = m.minus(l_grad, m.product(rest, m.adjoint(columns_of(u.value, k, extra))));
    m.write(rest, columns_of(permuted, k, extra));
  }
  const View inner = m.plus(m.triangle(m.product(l_adjoint, l_grad), Lower, false),
                            m.triangle(m.product(u_grad, u_adjoint), Upper));
  m.write(m.solve_right(m.solve_left(l_adjoint, Upper, inner, true), u_adjoint, Lower),
          rows_of(columns_of(permuted, 0, k), 0, k));
  m.write_product(m.read(call.output(0)), permuted, to);
}

// With j = skew(u^H g(u)) and k = skew(v^H g(v)), the gradient in the basis of the vectors is
// diag(g(s)) + ((j + k) / (s' - s) + (j - k) / (s' + s)) / 2. That form squares nothing, so it cannot
// overflow.
void svd_backward(Call call) {
  const Algebra m(call);
  View to(*call.input_grad(0));
  Factor u(m, call, 0);
  const Factor s(m, call, 1);
  Factor vh(m, call, 2);
  if (rows_of(to.shape) < to.shape.back()) {
    std::swap(u, vh);
    u.transpose();
    vh.transpose();
    to = transposed_matrices(to);
  }
  keep_columns(m, u, to.shape.back());
  const View turn = m.product(m.adjoint(u.value), u.grad);
  const View j = m.skew(turn);
  const View k = m.skew(m.product(vh.value, m.adjoint(vh.grad)));
  const View together = m.plus(j, k);
  fill(call, *diagonal_of(together).operand(), 0);  // a phase that the two share is arbitrary
  const View sums = m.plus(as_row(s.value), as_column(s.value));
  const View inner = m.times(m.plus(m.ratio(together, gaps(m, s.value)), m.ratio(m.minus(j, k), sums)), 0.5);
  m.write(m.plus(diagonal_of(inner), s.grad), diagonal_of(inner));
  View left = m.product(u.value, inner);
  if (rows_of(to.shape) > to.shape.back())
    left = m.plus(left, m.ratio(m.minus(u.grad, m.product(u.value, turn)), as_row(s.value)));
  m.write_product(left, vh.value, to);
}

// u diag(g(s)) vh
void svdvals_backward(Call call) {
  const Algebra m(call);
  const View x = m.read(call.input(0));
  const View grad = m.read(call.output_grad());
  const int64_t k = grad.shape.back();
  std::array factors = {m.empty(columns_of(x, 0, k).shape),
                        View(*call.temporary(part_type(m.type()), grad.shape)),
                        m.empty(rows_of(x, 0, k).shape)};
  refactorise(call, x, "svd", factors, {flag_attr("full_matrices", false)});
  m.write_product(m.apply("multiply", factors[0], as_row(grad)), factors[2], View(*call.input_grad(0)));
}

// v (diag(g(w)) + skew(v^H g(v)) / (w' - w) / 2) v^H
void eigh_backward(Call call) {
  const Algebra m(call);
  const Factor w(m, call, 0);
  const Factor v(m, call, 1);
  const View adjoint = m.adjoint(v.value);
  const View inner = m.ratio(m.times(m.skew(m.product(adjoint, v.grad)), 0.5), gaps(m, w.value));
  m.write(w.grad, diagonal_of(inner));
  m.write_product(m.product(v.value, inner), adjoint, View(*call.input_grad(0)));
}

// v diag(g(w)) v^H
void eigvalsh_backward(Call call) {
  const Algebra m(call);
  const View x = m.read(call.input(0));
  const View grad = m.read(call.output_grad());
  std::array factors = {View(*call.temporary(part_type(m.type()), grad.shape)), m.empty(x.shape)};
  refactorise(call, x, "eigh", factors, {call.attr("upper")});
  m.write_product(m.apply("multiply", factors[1], as_row(grad)), m.adjoint(factors[1]),
                  View(*call.input_grad(0)));
}

// v^-H (diag(g(w)) + v^H h / conj(w' - w)) v^H, where h is g(v) without each column's part along itself.
void eig_backward(Call call) {
  const Algebra m(call);
  const Factor w(m, call, 0);
  const Factor v(m, call, 1);
  const View adjoint = m.adjoint(v.value);
  const View turn = m.product(adjoint, v.grad);
  const View along = m.apply("multiply", m.product(adjoint, v.value), as_row(diagonal_of(turn)));
  const View inner = m.ratio(m.minus(turn, along), m.conjugate(gaps(m, w.value)));
  m.write(w.grad, diagonal_of(inner));
  m.write(m.solve(adjoint, m.product(inner, adjoint)), View(*call.input_grad(0)));
}

// v^-H diag(g(w)) v^H
void eigvals_backward(Call call) {
  const Algebra m(call);
  const Factor w(m, call, 0);
  const tops_operand& x = *call.input(0);
  const tops_dtype type = is_complex(x.dtype) ? m.type() : part_type(m.type());
  std::array factors = {m.empty(w.value.shape), m.empty(shape_of(x))};
  refactorise(call, View(x.dtype == type ? x : row_major_as(call, x, type)), "eig", factors, {});
  const View adjoint = m.adjoint(factors[1]);
  const View grad = matched(call, m, w, factors[0]);
  m.write(m.solve(adjoint, m.apply("multiply", as_column(grad), adjoint)), View(*call.input_grad(0)));
}

// g(b) = a^-H g(x), and g(a) = -g(b) x^H
void solve_backward(Call call) {
  const Algebra m(call);
  const LinearSystem system(call);
  const View adjoint = m.adjoint(system.coefficients(*m.read(call.input(0)).operand()));
  const View grad = system.columns(*m.read(call.output_grad()).operand());
  const View b_grad = system.is_triangular ? m.solve_left(adjoint, system.is_upper ? Lower : Upper, grad,
                                                          system.has_unit_diagonal)
                                           : m.solve(adjoint, grad);
  if (const Value to = call.input_grad(1)) m.write(b_grad, system.columns(*to));
  if (call.input_grad(0) == nullptr) return;

  const View to = system.coefficients(*call.input_grad(0));
  const View left = merge_into_columns(m, m.times(b_grad, -1), to.shape);
  const View right =
      m.adjoint(merge_into_columns(m, system.columns(*m.read(call.output()).operand()), to.shape));
  if (!system.is_triangular) return m.write_product(left, right, to);
  m.write(m.triangle(m.product(left, right), system.is_upper ? Upper : Lower, !system.has_unit_diagonal), to);
}

// -y^H g(y) y^H
void inv_backward(Call call) {
  const Algebra m(call);
  const Factor y(m, call, 0);
  const View adjoint = m.adjoint(y.value);
  m.write_product(adjoint, m.product(m.times(y.grad, -1), adjoint), View(*call.input_grad(0)));
}

// (g(logabsdet) + i imag(g(sign) conj(sign))) x^-H
void slogdet_backward(Call call) {
  const Algebra m(call);
  View weight = m.read(call.output_grad(1));
  if (is_complex(m.type())) {
    const Factor sign(m, call, 0);
    const View both = m.apply("multiply", sign.grad, m.conjugate(sign.value));
    m.write(weight, View(both).part(0));
    weight = both;
  }
  View adjoint = m.adjoint(m.read(call.input(0)));
  View inverse = m.empty(adjoint.shape);
  call.run("inv", {adjoint.operand()}, inverse.operand());
  m.write(m.apply("multiply", inverse, as_column(as_column(weight))), View(*call.input_grad(0)));
}

}  // namespace tops::ops
