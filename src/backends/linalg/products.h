// BLAS's level 3, and block reflectors. A matrix that is written has contiguous rows or columns.
#pragma once

#include "backends/cpu/parallel/range.h"
#include "backends/linalg/vectors.h"

namespace tops::blas {

template <class T> void multiply(Context& context, Product<T> product);

template <class T> struct Triangle {
  Triangle transposed() const { return {matrix.transposed(), !is_upper, has_unit_diagonal}; }
  Triangle block(int64_t first, int64_t order) const {
    return {matrix.block(first, first, order, order), is_upper, has_unit_diagonal};
  }

  Matrix<T> matrix;
  bool is_upper;
  bool has_unit_diagonal;
};

enum class Operation { Multiply, Solve };

// The most columns that `apply` takes.
inline constexpr int64_t kMaxPanel = 128;

// Cuts columns into panels, each of which costs `terms` for a column. It follows from the sizes alone.
cpu::Split panels_of(int64_t columns, double terms, int64_t widest = kMaxPanel);

// Replaces b by t b, or by t^-1 b.
template <class T>
void apply(Context& context, Operation operation, const Triangle<T>& t, const Matrix<T>& b);

// c -= v t v^H c, for a v that is unit lower triangular. The context's workspace must hold a copy of v and of
// t.
template <class T>
void reflect(Context& context, const Matrix<T>& c, const Matrix<T>& v, const Triangle<T>& t);

}  // namespace tops::blas
