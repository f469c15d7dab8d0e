// BLAS's levels 1 and 2. A vector is a Matrix of one column. Short ones stay out of the tier's kernels, where
// the call and the masks would cost more than the arithmetic.
#pragma once

#include <cmath>
#include <limits>

#include "backends/linalg/context.h"

namespace tops::blas {

inline constexpr int64_t kShort = 8;

template <class T> Matrix<T> vector_at(T* data, int64_t count, int64_t step = 1) {
  return {data, count, 1, step, 1};
}
template <class T> bool is_long_run(const Matrix<T>& x) { return x.row_stride == 1 && x.rows >= kShort; }
template <class T> bool is_tiny(const Matrix<T>& a) { return a.rows * a.columns <= 24; }

template <class T> Real<T> taxicab(T x) {
  return kIsComplex<T> ? std::abs(real(x)) + std::abs(imag(x)) : std::abs(real(x));
}

// Division by one number, as (x turn) / size, in which nothing overflows needlessly.
template <class T> struct Divisor {
  explicit Divisor(T x) : size(real(x)) {
    if constexpr (kIsComplex<T>) {
      size = std::max(std::abs(x.re), std::abs(x.im));
      const T unit = x / size;
      turn = conj(unit) / real(unit * conj(unit));
    }
  }
  T operator()(T x) const { return (kIsComplex<T> ? x * turn : x) / size; }

  Real<T> size;
  T turn = number<T>(1);
};

template <class T> void scale(const Context& context, const Matrix<T>& x, T factor) {
  if (is_long_run(x)) return context.kernels<T>().scale(x.data, x.rows, factor);
  for (int64_t i = 0; i < x.rows; ++i) x(i) = x(i) * factor;
}

template <class T> void divide(const Context& context, const Matrix<T>& x, T by) {
  const Divisor<T> divisor(by);
  if (!is_long_run(x)) {
    for (int64_t i = 0; i < x.rows; ++i) x(i) = divisor(x(i));
    return;
  }
  if (divisor.turn != number<T>(1)) scale(context, x, divisor.turn);
  context.kernels<T>().divide(parts_of(x.data), x.rows * kParts<T>, divisor.size);
}

template <class T> void exchange(const Matrix<T>& x, const Matrix<T>& y) {
  for (int64_t i = 0; i < x.rows; ++i) std::swap(x(i), y(i));
}

// The first index of the largest |re| + |im|.
template <class T> int64_t pivot_of(const Context& context, const Matrix<T>& x) {
  int64_t best = 0;
  if (!kIsComplex<T> && x.row_stride == 1 && x.rows >= 4 * kShort) {
    const Real<T> most = context.kernels<T>().largest(x);
    while (best + 1 < x.rows && taxicab(x.data[best]) != most) ++best;
    return best;
  }
  Real<T> most = -1;
  for (int64_t i = 0; i < x.rows; ++i) {
    const Real<T> size = taxicab(x(i));
    best = size > most ? i : best;
    most = std::max(most, size);
  }
  return best;
}

// What the next two do for all but tiny matrices.
template <class T>
void add_long_product(Context& context, const Matrix<T>& y, T alpha, const Matrix<T>& a, const Matrix<T>& x);
template <class T>
void add_long_outer(Context& context, const Matrix<T>& a, T alpha, const Matrix<T>& x, const Matrix<T>& y);

// y += alpha a x
template <class T>
void add_product(Context& context, const Matrix<T>& y, T alpha, const Matrix<T>& a, const Matrix<T>& x) {
  if (!is_tiny(a)) return add_long_product(context, y, alpha, a, x);
  for (int64_t i = 0; i < a.rows; ++i) {
    T sum = {};
    for (int64_t j = 0; j < a.columns; ++j) sum = sum + a.value(i, j) * x.value(j);
    y(i) = y(i) + alpha * sum;
  }
}

// a += alpha x y, for a column-major a and a row y.
template <class T>
void add_outer(Context& context, const Matrix<T>& a, T alpha, const Matrix<T>& x, const Matrix<T>& y) {
  if (!is_tiny(a)) return add_long_outer(context, a, alpha, x, y);
  for (int64_t j = 0; j < a.columns; ++j) {
    const T factor = alpha * y.value(0, j);
    for (int64_t i = 0; i < a.rows; ++i) a(i, j) = a(i, j) + x(i) * factor;
  }
}

// y += alpha h x, for contiguous vectors and the Hermitian h whose lower triangle is a's.
template <class T>
void add_hermitian_product(Context& context, T* y, T alpha, const Matrix<T>& a, const T* x);

// x^H y
template <class T> T dot(Context& context, const Matrix<T>& x, const Matrix<T>& y) {
  T sum = {};
  add_product(context, vector_at(&sum, 1), number<T>(1), x.adjoint(), y);
  return sum;
}

template <class T> Real<T> length_of(Context& context, const Matrix<T>& x);

// Calls X(T) for each type.
#define TOPS_LINALG_TYPES(X) X(float) X(double) X(Complex<float>) X(Complex<double>)

}  // namespace tops::blas
