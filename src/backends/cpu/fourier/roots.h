// Tables of roots of unity. Each root is computed by itself in float64, from an angle that is reduced
// exactly.
#pragma once

#include "backends/cpu/parallel/range.h"
#include "backends/cpu/parallel/workers.h"
#include "backends/cpu/simd/elements.h"
#include "backends/cpu/simd/formulas.h"
#include "formula/fourier.h"
#include "ops/fourier/geometry/factors.h"

namespace tops::cpu {

using formula::Fourier;

// A complex number in each lane.
template <class T> using Point = formula::Pair<Vec<T>>;

// Roots are computed this many at a time.
inline constexpr int kRootBlock = 32;

// exp(-2 pi i k / order) for each k.
class RootMaker {
 public:
  explicit RootMaker(int64_t order) : order_(static_cast<double>(order)), unit_(quarter_turn_over(order)) {}

  template <class T> void make(T* real, T* imag, const double* k, int count) const;

 private:
  double order_;
  std::array<double, 2> unit_;
};

template <class T> struct Roots {
  Roots() = default;
  Roots(Scratch& scratch, int64_t count)
      : real(scratch.take<T>(2 * round_up(count, kRootBlock))), imag(real + round_up(count, kRootBlock)) {}

  // Entry i becomes exp(-2 pi i power(i) / order), for rising i. The range starts at a multiple of
  // kRootBlock, and is rounded up to whole vectors.
  template <class Power> void fill(Range range, int64_t order, Power power) const {
    const RootMaker maker(order);
    for (int64_t first = range.first; first < range.end(); first += kRootBlock) {
      const auto count = static_cast<int>(round_up(range.part(first, kRootBlock).count, Vec<T>::kLanes));
      std::array<double, kRootBlock> powers;
      for (int i = 0; i < count; ++i) powers[i] = static_cast<double>(power(first + i));
      maker.make(real + first, imag + first, powers.data(), count);
    }
  }

  // One entry in every lane, and neighbouring entries.
  Point<T> broadcast(int64_t i) const { return {real[i], imag[i]}; }
  Point<T> from(int64_t i) const { return {load(real + i), load(imag + i)}; }

  T* real = nullptr;
  T* imag = nullptr;
};

}  // namespace tops::cpu
