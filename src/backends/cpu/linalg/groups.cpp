// Small real matrices, one in each lane. They are too small for vectors along a column, and a branch on each
// pivot would cost more than their arithmetic.
//
// An infinity or a NaN that is read always reaches a pivot, so looking at the pivots is enough.
#include "backends/cpu/linalg/lanes.h"

namespace tops::cpu::linalg {
namespace {

// One vector's lanes of a group.
template <class R> struct Elements {
  R* at(int64_t i, int64_t j) const { return data + (i * columns + j) * blas::kGroup<R>; }
  Vec<R> operator()(int64_t i, int64_t j) const { return load(at(i, j)); }

  // These two start at column `first`.
  void subtract_row(int64_t i, Vec<R> factor, int64_t k, int64_t first) const {
    const Vec<R> negated = -factor;
    for (int64_t j = first; j < columns; ++j) store(at(i, j), fma(negated, (*this)(k, j), (*this)(i, j)));
  }

  // One row is negated, which keeps the determinant.
  void exchange_rows(Mask<R> where, int64_t i, int64_t k, int64_t first) const {
    for (int64_t j = first; j < columns; ++j) {
      const Vec<R> upper = (*this)(k, j);
      const Vec<R> lower = (*this)(i, j);
      store(at(k, j), select(where, lower, upper));
      store(at(i, j), select(where, -upper, lower));
    }
  }

  R* data;
  int64_t columns;
};

template <class R> Mask<R> is_moderate(Vec<R> x) { return x >= R{0x1p-60} && x <= R{0x1p60}; }

template <class R> Mask<R> solve(Elements<R> a, Elements<R> b) {
  const int64_t order = a.columns;
  Mask<R> is_done = is_moderate<R>(1);
  for (int64_t k = 0; k < order; ++k) {
    for (int64_t i = k + 1; i < order; ++i) {
      const Mask<R> is_larger = abs(a(i, k)) > abs(a(k, k));
      a.exchange_rows(is_larger, i, k, k);
      b.exchange_rows(is_larger, i, k, 0);
    }
    const Vec<R> pivot = a(k, k);
    is_done = is_done && is_moderate(abs(pivot));
    for (int64_t i = k + 1; i < order; ++i) {
      const Vec<R> factor = a(i, k) / pivot;
      a.subtract_row(i, factor, k, k + 1);
      b.subtract_row(i, factor, k, 0);
    }
  }
  for (int64_t k = order - 1; k >= 0 && b.columns > 0; --k) {
    for (int64_t j = 0; j < b.columns; ++j) store(b.at(k, j), b(k, j) / a(k, k));
    for (int64_t i = 0; i < k; ++i) b.subtract_row(i, a(i, k), k, 0);
  }
  return is_done;
}

template <class R> Mask<R> cholesky(Elements<R> a) {
  Mask<R> is_done = is_moderate<R>(1);
  for (int64_t j = 0; j < a.columns; ++j) {
    const auto rest_of = [&](int64_t i) {
      Vec<R> rest = a(i, j);
      for (int64_t k = 0; k < j; ++k) rest = fma(-a(i, k), a(j, k), rest);
      return rest;
    };
    const Vec<R> square = rest_of(j);
    const Vec<R> root = sqrt(square);
    is_done = is_done && is_moderate(square);
    store(a.at(j, j), root);
    for (int64_t i = j + 1; i < a.columns; ++i) {
      store(a.at(i, j), rest_of(i) / root);
      store(a.at(j, i), Vec<R>(0));
    }
  }
  return is_done;
}

// Gathers the masks that run(first lane) gives.
template <class R, class Run> uint64_t for_each_vector_of(int64_t count, Run run) {
  uint64_t done = 0;
  for (int64_t lane = 0; lane < count; lane += Vec<R>::kLanes) done |= run(lane).bits() << lane;
  return done;
}

template <class R> void set_group_kernels(blas::Kernels<R>& kernels) {
  kernels.solve_group = [](R* a, R* b, int64_t order, int64_t columns, int64_t count) {
    return for_each_vector_of<R>(count, [=](int64_t lane) {
      return solve<R>({a + lane, order}, {b + lane, columns});
    });
  };
  kernels.cholesky_group = [](R* a, int64_t order, int64_t count) {
    return for_each_vector_of<R>(count, [=](int64_t lane) { return cholesky<R>({a + lane, order}); });
  };
}

}  // namespace

void add_group_kernels(blas::Tier& tier) {
  set_group_kernels(std::get<blas::Kernels<float>>(tier));
  set_group_kernels(std::get<blas::Kernels<double>>(tier));
}

}  // namespace tops::cpu::linalg
