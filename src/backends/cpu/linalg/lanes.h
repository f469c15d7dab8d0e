// This folder has the vector kernels that a tier gives to the linalg module. backends/common/blas.h describes
// them.
//
//   lanes.h               arithmetic on vectors of real numbers, or of interleaved complex ones
//   vectors.cpp           the kernels of BLAS's levels 1 and 2
//   products.cpp          the matrix product, and copies
//   groups.cpp            small matrices, one in each lane
//   factorisations.cpp    the ops' kernels, which load the module and call it
#pragma once

#include "backends/common/blas.h"
#include "backends/cpu/simd/elements.h"

namespace tops::cpu::linalg {

using blas::kIsComplex;
using blas::kParts;
using blas::parts_of;
using blas::Real;

// These fill in their kernels.
void add_vector_kernels(blas::Tier& tier);
void add_product_kernels(blas::Tier& tier);
void add_group_kernels(blas::Tier& tier);

template <class R> TOPS_INLINE Vec<R> swapped_parts(Vec<R> x) { return shuffle<Butterfly<1>>(x, x); }
template <class R> TOPS_INLINE Vec<R> complex_lanes(R re, R im) {
  return shuffle<Zip<0>>(Vec<R>(re), Vec<R>(im));
}

// A number that multiplies vectors.
template <class T> struct Factor {
  using V = Vec<Real<T>>;

  Factor() = default;
  TOPS_INLINE explicit Factor(T x)
      : re(blas::real(x)), im(V(blas::imag(x)) * complex_lanes<Real<T>>(-1, 1)) {}

  TOPS_INLINE V times(V x) const { return with_cross_terms(x, re * x); }
  TOPS_INLINE V times_plus(V x, V sum) const { return with_cross_terms(x, fma(re, x, sum)); }
  TOPS_INLINE V with_cross_terms(V x, V sum) const {
    return kIsComplex<T> ? fma(im, swapped_parts(x), sum) : sum;
  }

  V re;
  V im;
};

// Loads and stores of the vector at an offset: a whole one, or its first lanes.
template <class R, bool IsWhole> struct Lanes {
  TOPS_INLINE Vec<R> read(const R* from) const {
    return IsWhole ? load(from + offset) : load_first<Vec<R>>(from + offset, count);
  }
  TOPS_INLINE void write(R* to, Vec<R> x) const {
    IsWhole ? store(to + offset, x) : store_first(to + offset, x, count);
  }

  int64_t offset;
  int64_t count = Vec<R>::kLanes;
};

// Calls visit(lanes) for each vector of `count` reals.
template <class R, class Visit> TOPS_INLINE void for_each_vector(int64_t count, Visit visit) {
  int64_t at = 0;
  for (; at + Vec<R>::kLanes <= count; at += Vec<R>::kLanes) visit(Lanes<R, true>{at});
  if (at < count) visit(Lanes<R, false>{at, count - at});
}

}  // namespace tops::cpu::linalg
