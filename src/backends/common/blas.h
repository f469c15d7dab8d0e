// The private interface between a CPU tier and the linalg module. The module has LAPACK and is compiled once.
// Each tier gives it vector kernels, from which the module makes the BLAS that LAPACK calls.
#pragma once

#include <tuple>

#include "base/call.h"

namespace tops::blas {

// It has the layout of Fortran's, and none of the rescues of std::complex's product.
template <class R> struct Complex {
  friend Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
  friend Complex operator-(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
  friend Complex operator*(Complex a, Complex b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
  }
  friend Complex operator*(Complex a, R b) { return {a.re * b, a.im * b}; }
  friend Complex operator/(Complex a, R b) { return {a.re / b, a.im / b}; }
  friend bool operator==(Complex a, Complex b) = default;

  R re;
  R im;
};

template <class T> inline constexpr bool kIsComplex = !std::is_floating_point_v<T>;
template <class T> inline constexpr int64_t kParts = kIsComplex<T> ? 2 : 1;

template <class T> constexpr auto real(T x) {
  if constexpr (kIsComplex<T>) {
    return x.re;
  } else {
    return x;
  }
}
template <class T> using Real = decltype(real(T{}));

template <class T> constexpr Real<T> imag([[maybe_unused]] T x) {
  if constexpr (kIsComplex<T>) return x.im;
  return 0;
}
template <class T> constexpr T number(Real<T> re, [[maybe_unused]] Real<T> im = 0) {
  if constexpr (kIsComplex<T>) {
    return {re, im};
  } else {
    return re;
  }
}
template <class T> constexpr T conj(T x, bool is_wanted = true) {
  return is_wanted ? number<T>(real(x), -imag(x)) : x;
}
template <class T> Real<T>* parts_of(T* x) { return reinterpret_cast<Real<T>*>(x); }
template <class T> const Real<T>* parts_of(const T* x) { return reinterpret_cast<const Real<T>*>(x); }

// A view. Strides count elements.
template <class T> struct Matrix {
  T& operator()(int64_t i, int64_t j = 0) const { return data[i * row_stride + j * column_stride]; }
  T value(int64_t i, int64_t j = 0) const { return conj((*this)(i, j), is_conjugated); }

  Matrix block(int64_t i, int64_t j, int64_t height, int64_t width) const {
    return {
        data + i * row_stride + j * column_stride, height, width, row_stride, column_stride, is_conjugated};
  }
  Matrix row_range(int64_t first, int64_t count) const { return block(first, 0, count, columns); }
  Matrix column_range(int64_t first, int64_t count) const { return block(0, first, rows, count); }
  Matrix transposed() const { return {data, columns, rows, column_stride, row_stride, is_conjugated}; }
  Matrix adjoint() const {
    return {data, columns, rows, column_stride, row_stride, kIsComplex<T> && !is_conjugated};
  }

  T* data;
  int64_t rows;
  int64_t columns;
  int64_t row_stride;
  int64_t column_stride;
  bool is_conjugated = false;  // for `value`, and for the kernels that say so
};

// c += alpha a b. The factors may have any strides, and may be conjugated.
template <class T> struct Product {
  static constexpr int64_t kWhole = int64_t{1} << 60;

  Matrix<T> c;
  T alpha;
  Matrix<T> a;
  Matrix<T> b;
  bool overwrites = false;
  // Only elements whose column less their row is at most this are needed. Others may be written too.
  int64_t diagonal = kWhole;
};

// A product packs so many bytes of each of so many real columns of `a` at a time, and a strip of `b`.
inline constexpr int64_t kBlockBytes = 1024;
inline constexpr int64_t kSlab = 256;
inline constexpr int64_t kPackingBytes = (kBlockBytes + 64) * kSlab;

template <class T> inline constexpr int64_t kGroup = 64 / sizeof(T);

// They run on the calling thread. An element's bits do not depend on which others are computed with it.
// Unless a kernel says otherwise, a matrix's columns are contiguous, and so is a vector that has no step.
template <class T> struct Kernels {
  using R = Real<T>;

  // Of any strides.
  void (*copy)(const Matrix<T>& to, const Matrix<T>& from);
  // For a `c` with at most kBlockBytes in a column.
  void (*multiply)(const Product<T>& product, std::byte* packing);
  // y += alpha a x
  void (*add_columns)(T* y, T alpha, const Matrix<T>& a, const T* x, int64_t step);
  // y += alpha a^T x, where `a` may be conjugated.
  void (*add_dots)(T* y, int64_t step, T alpha, const Matrix<T>& a, const T* x);
  // y += alpha h x, where h is Hermitian, and is 0 but for `a`: its first columns, from the diagonal down.
  void (*add_hermitian)(T* y, T alpha, const Matrix<T>& a, const T* x);
  // a += alpha x y, where y is a row of any stride, and may be conjugated.
  void (*add_outer)(const Matrix<T>& a, T alpha, const T* x, const Matrix<T>& y);
  void (*scale)(T* x, int64_t count, T factor);
  void (*divide)(R* x, int64_t count, R divisor);
  // x, y = c x + s y, c y - s x
  void (*rotate)(R* x, R* y, int64_t count, R c, R s);
  // The largest magnitude of any part, or NaN.
  R (*largest)(const Matrix<T>& x);

  // These two are for real types. They work in place on `count` small row-major matrices, whose elements each
  // take kGroup<T> places, one for every matrix. The result has a bit for each matrix that is done: those
  // whose pivots are all far from 0 and from infinity.
  //
  // This leaves a^-1 b in b, and factors of the determinant on the diagonal of a.
  uint64_t (*solve_group)(T* a, T* b, int64_t order, int64_t columns, int64_t count);
  uint64_t (*cholesky_group)(T* a, int64_t order, int64_t count);
};

using Tier = std::tuple<Kernels<float>, Kernels<double>, Kernels<Complex<float>>, Kernels<Complex<double>>>;

// An op that lacks some outputs, such as svdvals, has the method of the whole.
enum class Method { Cholesky, Qr, Lu, Svd, Eigh, Eig, Solve, SolveTriangular, Inv, Slogdet };

using Factorise = tops_error* (*)(const tops_call* call, Method method, const Tier& tier);

}  // namespace tops::blas

// The module's one export.
extern "C" TOPS_API tops::blas::Factorise tops_linalg_open();
