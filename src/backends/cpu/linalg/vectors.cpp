// The kernels of BLAS's levels 1 and 2. Those on a matrix take four columns at a time.
#include "backends/cpu/gemm/fold.h"
#include "backends/cpu/linalg/lanes.h"

namespace tops::cpu::linalg {
namespace {

// Combines lanes until the first `Kept` stand for all.
template <int Kept, class R, class Combine, int Distance = Vec<R>::kLanes / 2>
TOPS_INLINE Native<R> fold_lanes(Vec<R> x, Combine combine) {
  if constexpr (Distance < Kept) {
    return std::bit_cast<Native<R>>(x);
  } else {
    return fold_lanes<Kept, R, Combine, Distance / 2>(combine(x, shuffle<Butterfly<Distance>>(x, x)),
                                                      combine);
  }
}

template <class T> struct Dot {
  using V = Vec<Real<T>>;

  TOPS_INLINE void add(V a, V x) {
    straight = fma(a, x, straight);
    if constexpr (kIsComplex<T>) crossed = fma(a, swapped_parts(x), crossed);
  }

  TOPS_INLINE T total(bool conjugates) const {
    const auto s = fold_lanes<kParts<T>>(straight, std::plus());
    if constexpr (kIsComplex<T>) {
      const auto c = fold_lanes<2>(crossed, std::plus());
      return conjugates ? T{s[0] + s[1], c[0] - c[1]} : T{s[0] - s[1], c[0] + c[1]};
    } else {
      return s[0];
    }
  }

  V straight = 0;
  V crossed = 0;
};

// Calls visit<Count>(first) for groups of Count columns.
template <class Visit> TOPS_INLINE void for_each_group(int64_t columns, Visit visit) {
  int64_t first = 0;
  for (; first + 4 <= columns; first += 4) visit.template operator()<4>(first);
  for (; first < columns; ++first) visit.template operator()<1>(first);
}

template <class T> void add_columns(T* y, T alpha, const blas::Matrix<T>& given, const T* x, int64_t step) {
  using R = Real<T>;
  const blas::Matrix<T> a = given;
  const int64_t rest = a.rows * kParts<T> % Vec<R>::kLanes;
  const int64_t whole = a.rows * kParts<T> - rest;
  for_each_group(whole > 0 ? a.columns : 0, [&]<int Count>(int64_t first) {
    Factor<T> factors[Count];
    TOPS_UNROLL for (int j = 0; j < Count; ++j) factors[j] = Factor<T>(alpha * x[(first + j) * step]);
    for (int64_t at = 0; at < whole; at += Vec<R>::kLanes) {
      Vec<R> sum = load(parts_of(y) + at);
      TOPS_UNROLL for (int j = 0; j < Count; ++j) sum =
          factors[j].times_plus(load(parts_of(&a(0, first + j)) + at), sum);
      store(parts_of(y) + at, sum);
    }
  });
  if (rest == 0) return;
  // This stays in a register, since a load must wait long for a masked store.
  const Lanes<R, false> last = {whole, rest};
  Vec<R> sum = last.read(parts_of(y));
  for (int64_t j = 0; j < a.columns; ++j)
    sum = Factor<T>(alpha * x[j * step]).times_plus(last.read(parts_of(&a(0, j))), sum);
  last.write(parts_of(y), sum);
}

template <class T> void add_dots(T* y, int64_t step, T alpha, const blas::Matrix<T>& given, const T* x) {
  const blas::Matrix<T> a = given;
  for_each_group(a.columns, [&]<int Count>(int64_t first) {
    Dot<T> dots[Count];
    for_each_vector<Real<T>>(a.rows * kParts<T>, [&](auto lanes) {
      const auto factor = lanes.read(parts_of(x));
      TOPS_UNROLL for (int j = 0; j < Count; ++j) dots[j].add(lanes.read(parts_of(&a(0, first + j))), factor);
    });
    TOPS_UNROLL for (int j = 0; j < Count; ++j) y[(first + j) * step] =
        y[(first + j) * step] + alpha * dots[j].total(a.is_conjugated);
  });
}

// Each element is read once, for its own place and for its mirror image.
template <class T> void add_hermitian(T* y, T alpha, const blas::Matrix<T>& given, const T* x) {
  const blas::Matrix<T> a = given;
  for_each_group(a.columns, [&]<int Count>(int64_t first) {
    const int64_t below = first + Count;
    Factor<T> factors[Count];
    Dot<T> dots[Count];
    TOPS_UNROLL for (int j = 0; j < Count; ++j) factors[j] = Factor<T>(alpha * x[first + j]);
    for_each_vector<Real<T>>((a.rows - below) * kParts<T>, [&](auto lanes) {
      const auto factor = lanes.read(parts_of(x + below));
      auto sum = lanes.read(parts_of(y + below));
      TOPS_UNROLL for (int j = 0; j < Count; ++j) {
        const auto column = lanes.read(parts_of(&a(below, first + j)));
        sum = factors[j].times_plus(column, sum);
        dots[j].add(column, factor);
      }
      lanes.write(parts_of(y + below), sum);
    });
    TOPS_UNROLL for (int j = 0; j < Count; ++j) {
      const int64_t own = first + j;
      T sum = dots[j].total(true) + x[own] * blas::real(a(own, own));
      for (int64_t i = first; i < own; ++i) sum = sum + a(own, i) * x[i];
      for (int64_t i = own + 1; i < below; ++i) sum = sum + blas::conj(a(i, own)) * x[i];
      y[own] = y[own] + alpha * sum;
    }
  });
}

template <class T>
void add_outer(const blas::Matrix<T>& given, T alpha, const T* x, const blas::Matrix<T>& y) {
  const blas::Matrix<T> a = given;
  for_each_group(a.columns, [&]<int Count>(int64_t first) {
    Factor<T> factors[Count];
    TOPS_UNROLL for (int j = 0; j < Count; ++j) factors[j] = Factor<T>(alpha * y.value(0, first + j));
    for_each_vector<Real<T>>(a.rows * kParts<T>, [&](auto lanes) {
      const auto term = lanes.read(parts_of(x));
      Vec<Real<T>> sums[Count];
      TOPS_UNROLL for (int j = 0; j < Count; ++j) sums[j] =
          factors[j].times_plus(term, lanes.read(parts_of(&a(0, first + j))));
      TOPS_UNROLL for (int j = 0; j < Count; ++j) lanes.write(parts_of(&a(0, first + j)), sums[j]);
    });
  });
}

template <class T> void scale(T* x, int64_t count, T number) {
  const Factor<T> factor(number);
  for_each_vector<Real<T>>(count * kParts<T>, [&](auto lanes) {
    lanes.write(parts_of(x), factor.times(lanes.read(parts_of(x))));
  });
}

template <class R> void divide(R* x, int64_t count, R divisor) {
  for_each_vector<R>(count, [&](auto lanes) { lanes.write(x, lanes.read(x) / Vec<R>(divisor)); });
}

template <class R> void rotate(R* x, R* y, int64_t count, R c, R s) {
  for_each_vector<R>(count, [&](auto lanes) {
    const Vec<R> first = lanes.read(x);
    const Vec<R> second = lanes.read(y);
    lanes.write(x, fma(Vec<R>(c), first, second * s));
    lanes.write(y, fma(Vec<R>(c), second, first * -s));
  });
}

template <class T> Real<T> largest(const blas::Matrix<T>& x) {
  using V = Vec<Real<T>>;
  V most = 0;
  for (int64_t j = 0; j < x.columns; ++j) {
    for_each_vector<Real<T>>(x.rows * kParts<T>,
                             [&](auto lanes) { most = max_magnitude(most, lanes.read(parts_of(&x(0, j)))); });
  }
  return fold_lanes<1>(most, [](V a, V b) { return max_magnitude(a, b); })[0];
}

template <class T> void set_vector_kernels(blas::Kernels<T>& kernels) {
  kernels.add_columns = add_columns<T>;
  kernels.add_dots = add_dots<T>;
  kernels.add_hermitian = add_hermitian<T>;
  kernels.add_outer = add_outer<T>;
  kernels.scale = scale<T>;
  kernels.divide = divide<Real<T>>;
  kernels.rotate = rotate<Real<T>>;
  kernels.largest = largest<T>;
}

}  // namespace

void add_vector_kernels(blas::Tier& tier) {
  std::apply([](auto&... each) { (set_vector_kernels(each), ...); }, tier);
}

}  // namespace tops::cpu::linalg
