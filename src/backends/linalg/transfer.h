// Copies between the operands, which have any strides, and the column-major matrices that LAPACK works on.
#pragma once

#include "backends/linalg/vectors.h"

namespace tops::blas {

// Which elements are copied. Those above a lower triangle become 0.
enum class Part {
  All,
  Lower,
  UnitLower,  // with ones for its diagonal
  Hermitian   // the lower triangle, without the imaginary parts of its diagonal
};

// The stride of a matrix's columns. An odd number of cache lines puts them in different cache sets.
template <class T> int64_t padded(int64_t rows) {
  constexpr int64_t kLine = 64 / sizeof(T);
  return rows <= kLine ? rows : (ceil_div(rows, kLine) | (rows > 8 * kLine ? 1 : 0)) * kLine;
}

// Calls visit(element) in the order of memory.
template <class T, class Visit> void for_each_element(const Matrix<T>& given, Visit visit) {
  const Matrix<T> x =
      std::abs(given.row_stride) <= std::abs(given.column_stride) ? given : given.transposed();
  for (int64_t j = 0; j < x.columns; ++j) {
    for (int64_t i = 0; i < x.rows; ++i) visit(x(i, j));
  }
}

template <class T> void fill(const Matrix<T>& x, T value) {
  for_each_element(x, [value](T& element) { element = value; });
}

// It does not conjugate.
template <class T>
void transfer(Context& context, const Matrix<T>& to, const Matrix<T>& from, Part part = Part::All);

// The same for a column-major `to`. Returns the largest magnitude of any part of an element, or NaN.
template <class T>
Real<T> load(Context& context, const Matrix<T>& to, const Matrix<T>& from, Part part = Part::All);

}  // namespace tops::blas
