#include "ops/linalg/algebra.h"

#include "layout/broadcast.h"
#include "ops/common.h"

namespace tops::ops {
namespace {

// Of x y, and of the solution of x z = y.
Dims product_shape(const View& x, const View& y) {
  Dims shape = batch_of(x.shape);
  broadcast_with(shape, batch_of(y.shape));
  shape.push_back(rows_of(x.shape));
  shape.push_back(y.shape.back());
  return shape;
}

}  // namespace

Algebra::Algebra(Call call) : call_(call), type_(working_float(call)) {
  const auto has_complex = [](const Value* slots, int count) {
    return std::any_of(slots, slots + count, [](Value x) { return x != nullptr && is_complex(x->dtype); });
  };
  if (has_complex(call->inputs, call->input_count) || has_complex(call->outputs, call->output_count))
    type_ = complex_type(type_);
}

View Algebra::read(Value x) const { return View(x->dtype == type_ ? *x : row_major_as(call_, *x, type_)); }

void Algebra::write(View x, View to) const {
  if (is_complex(type_) && !is_complex(to.operand()->dtype)) x.part(0);
  sum_to(call_, *x.operand(), *to.operand());
}

View Algebra::apply(const char* op, View x, View y) const {
  return View(*Steps(call_).apply(type_, op, {x.operand(), y.operand()}));
}

View Algebra::times(View x, double factor) const {
  const tops_operand scalar = scalar_operand(factor);
  return View(*Steps(call_).apply(type_, "multiply", {x.operand(), &scalar}));
}

View Algebra::ratio(View x, View y) const {
  const Steps steps(call_);
  const Value is_zero = steps.apply(TOPS_BOOL, "equal", {x.operand(), zero()});
  return apply("divide", x, View(*steps.apply(type_, "where", {is_zero, one(), y.operand()})));
}

View Algebra::conjugate(View x) const {
  return is_complex(type_) ? View(*Steps(call_).apply(type_, "conj", {x.operand()})) : x;
}

View Algebra::product(View x, View y) const {
  View out = empty(product_shape(x, y));
  call_.run("matmul", {x.operand(), y.operand()}, out.operand());
  return out;
}

void Algebra::write_product(View x, View y, View to) const {
  if (to.operand()->dtype != type_ || to.shape != product_shape(x, y)) return write(product(x, y), to);
  call_.run("matmul", {x.operand(), y.operand()}, to.operand());
}

View Algebra::triangle(View x, Triangle kept, bool with_diagonal) const {
  const bool is_upper = kept == Triangle::Upper;
  const int64_t diagonal = with_diagonal ? 0 : is_upper ? 1 : -1;
  return View(*Steps(call_).apply(type_, is_upper ? "triu" : "tril", {x.operand()},
                                  {integer_attr("k", TOPS_ATTR_INT, diagonal)}));
}

View Algebra::hermitian(const View& x) const {
  const View whole = plus(triangle(x, Triangle::Lower), adjoint(triangle(x, Triangle::Lower, false)));
  if (is_complex(type_)) fill(call_, *diagonal_of(whole).part(1).operand(), 0);
  return whole;
}

View Algebra::solve(View a, View b) const {
  View out = empty(product_shape(a, b));
  call_.run("solve", {a.operand(), b.operand()}, out.operand());
  return out;
}

View Algebra::substitute(View a, View b, Attrs attrs) const {
  View out = empty(product_shape(a, b));
  call_.run("solve_triangular", {a.operand(), b.operand()}, out.operand(), attrs);
  return out;
}

View Algebra::solve_left(const View& a, Triangle part, const View& b, bool has_unit_diagonal) const {
  return substitute(
      a, b, {flag_attr("upper", part == Triangle::Upper), flag_attr("unitriangular", has_unit_diagonal)});
}

View Algebra::solve_right(const View& b, const View& a, Triangle part) const {
  return transposed_matrices(substitute(transposed_matrices(a), transposed_matrices(b),
                                        {flag_attr("upper", part == Triangle::Lower)}));
}

}  // namespace tops::ops
