// Dense complex matrices in long double, and the textbook algorithms on them.
#pragma once

#include <complex>
#include <functional>

#include "conformance/array.h"

namespace tops::conformance::linalg {

using Number = std::complex<Real>;

struct Matrix {
  Matrix() = default;
  Matrix(int64_t height, int64_t width) : rows(height), columns(width), elements(height * width) {}

  Number& operator()(int64_t i, int64_t j = 0) { return elements[i * columns + j]; }
  const Number& operator()(int64_t i, int64_t j = 0) const { return elements[i * columns + j]; }
  int64_t least() const { return std::min(rows, columns); }

  int64_t rows = 0;
  int64_t columns = 0;
  std::vector<Number> elements;
};

using Matrices = std::vector<Matrix>;

Matrix tabulate(int64_t rows, int64_t columns, const std::function<Number(int64_t, int64_t)>& element);
Matrix identity(int64_t order);
// The square matrix with a column's elements on its diagonal.
Matrix diagonal(const Matrix& column);
Matrix transposed(const Matrix& x);
Matrix adjoint(const Matrix& x);
// The top left corner.
Matrix corner(const Matrix& x, int64_t rows, int64_t columns);
Matrix upper_triangle(const Matrix& x);
Matrix operator*(const Matrix& x, const Matrix& y);
Matrix operator-(Matrix x, const Matrix& y);

// Column i of x, conjugated, times column j of y.
Number column_dot(const Matrix& x, int64_t i, const Matrix& y, int64_t j);
void scale_column(Matrix& x, int64_t j, Number factor);

// The largest magnitude of an element. It is infinite if one is not finite.
Real largest(const Matrix& x);
// In the Frobenius norm. It is infinite for a singular matrix.
Real condition(const Matrix& square);

// Pivots on the largest |re| + |im|.
struct Elimination {
  explicit Elimination(Matrix x);

  // The inverse of the matrix, times b.
  Matrix solve(const Matrix& b) const;

  Matrix p, l, u;
  int sign = 1;     // the determinant of p
  Real margin = 1;  // the least share by which a pivot exceeded the other candidates
};

// With LAPACK's signs: a column is reflected away from its first element, unless it is already real and done.
struct Householder {
  explicit Householder(Matrix x);

  Matrix q, r;      // complete
  Real margin = 1;  // small if a column was near where its reflection changes sign
};

Matrix cholesky(const Matrix& x);

// x = q t q^H with t upper triangular, by the shifted QR iteration.
struct Schur {
  explicit Schur(Matrix x);

  Matrix q, t;
  bool has_converged = true;
};

// u, s and vh, complete, by one-sided Jacobi rotations.
Matrices singular_triplets(const Matrix& x);

}  // namespace tops::conformance::linalg
