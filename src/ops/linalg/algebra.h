// Matrix algebra for decompositions. Each operation runs an op into a temporary, on stacks of matrices that
// all have one type.
#pragma once

#include "ops/gemm/geometry/product.h"
#include "ops/linalg/geometry/matrices.h"
#include "ops/steps.h"

namespace tops::ops {

enum class Triangle { Lower, Upper };

inline View columns_of(View x, int64_t first, int64_t count) {
  return x.slice(x.shape.rank() - 1, first, count);
}
inline View rows_of(View x, int64_t first, int64_t count) {
  return x.slice(x.shape.rank() - 2, first, count);
}
inline View as_row(View vectors) { return vectors.insert(vectors.shape.rank() - 1); }
inline View as_column(View vectors) { return vectors.insert(vectors.shape.rank()); }

class Algebra {
 public:
  // The type is the working float of a backward call, and is complex if an input or an output is.
  explicit Algebra(Call call);

  tops_dtype type() const { return type_; }

  // `x` itself if it has that type, else a copy.
  View read(Value x) const;
  // A real `to` takes the real part.
  void write(View x, View to) const;
  View empty(const Dims& shape) const { return View(*call_.temporary(type_, shape)); }

  // An elementwise op.
  View apply(const char* op, View x, View y) const;
  View plus(const View& x, const View& y) const { return apply("add", x, y); }
  View minus(const View& x, const View& y) const { return apply("subtract", x, y); }
  View times(View x, double factor) const;
  // x / y, but 0 where x is. So vectors that a loss does not use may be undetermined.
  View ratio(View x, View y) const;

  View conjugate(View x) const;
  View adjoint(const View& x) const { return transposed_matrices(conjugate(x)); }
  View product(View x, View y) const;
  // Writes x y, with no temporary if `to` has the type.
  void write_product(View x, View y, View to) const;

  View triangle(View x, Triangle kept, bool with_diagonal = true) const;
  // The Hermitian matrix that has the lower triangle of x.
  View hermitian(const View& x) const;
  // x - x^H
  View skew(const View& x) const { return minus(x, adjoint(x)); }

  // a^-1 b, for any a.
  View solve(View a, View b) const;
  // a^-1 b and b a^-1, for a triangular one.
  View solve_left(const View& a, Triangle part, const View& b, bool has_unit_diagonal = false) const;
  View solve_right(const View& b, const View& a, Triangle part) const;

 private:
  View substitute(View a, View b, Attrs attrs) const;

  Call call_;
  tops_dtype type_;
};

}  // namespace tops::ops
