#include "backends/cpu/fourier/tile.h"

namespace tops::cpu {
namespace {

using formula::Points;

// The radix's own roots are every `step`-th of the table.
template <class T, int Radix>
TOPS_INLINE Points<Vec<T>, Radix> even_butterfly(const Point<T>* x, int64_t stride, Roots<T> roots,
                                                 int64_t step) {
  Points<Vec<T>, Radix> y;
  if constexpr (Radix <= 8) {
#pragma GCC unroll 8
    for (int j = 0; j < Radix; ++j) y.at[j] = x[j * stride];
    return Fourier::butterfly(y, Vec<T>(roots.real[step]));
  } else {
    const auto even = even_butterfly<T, 8>(x, 2 * stride, roots, 2 * step);
    const auto odd = even_butterfly<T, 8>(x + stride, 2 * stride, roots, 2 * step);
#pragma GCC unroll 4
    for (int k = 0; k < 4; ++k) {
      const Point<T> low = k == 0 ? odd.at[0] : Fourier::times(odd.at[k], roots.broadcast(k * step));
      const Point<T> high = k == 0 ? odd.at[4] : Fourier::times(odd.at[k + 4], roots.broadcast(k * step));
      y.at[k] = Fourier::plus(even.at[k], low);
      y.at[k + 4] = Fourier::minus_i(even.at[k + 4], high);
      y.at[k + 8] = Fourier::minus(even.at[k], low);
      y.at[k + 12] = Fourier::plus_i(even.at[k + 4], high);
    }
    return y;
  }
}

// The points j and radix - j have conjugate factors, so their sum and difference serve the bins k and
// radix - k at once. A Radix of 0 stands for any.
template <class T, int Radix, class Put>
TOPS_INLINE void odd_butterfly(const Point<T>* x, int64_t stride, int any_radix, Roots<T> roots, int64_t step,
                               Put put) {
  const int radix = Radix != 0 ? Radix : any_radix;
  std::array<Point<T>, (Radix != 0 ? Radix : kMaxRadix) / 2> sums;
  std::array<Point<T>, (Radix != 0 ? Radix : kMaxRadix) / 2> differences;
  const Point<T> first = x[0];
  Point<T> total = first;
  for (int j = 1; j <= radix / 2; ++j) {
    sums[j - 1] = Fourier::plus(x[j * stride], x[(radix - j) * stride]);
    differences[j - 1] = Fourier::minus(x[j * stride], x[(radix - j) * stride]);
    total = Fourier::plus(total, sums[j - 1]);
  }
  put(0, total);
  // Long sums wait for their own last step, so two are made at a time.
  constexpr int kTogether = Radix != 0 ? 1 : 2;
  for (int low = 1; low <= radix / 2; low += kTogether) {
    std::array<Point<T>, kTogether> even;
    std::array<Point<T>, kTogether> odd;
    std::array<int, kTogether> powers{};
    even.fill(first);
    odd.fill({0, 0});
    for (int j = 0; j < radix / 2; ++j) {
#pragma GCC unroll 2
      for (int i = 0; i < kTogether; ++i) {
        powers[i] += low + i;
        if (powers[i] >= radix) powers[i] -= radix;
        const Point<T> root = roots.broadcast(powers[i] * step);
        even[i] = {fma(sums[j].x, root.x, even[i].x), fma(sums[j].y, root.x, even[i].y)};
        odd[i] = {fma(differences[j].x, root.y, odd[i].x), fma(differences[j].y, root.y, odd[i].y)};
      }
    }
#pragma GCC unroll 2
    for (int i = 0; i < kTogether; ++i) {
      if (low + i > radix / 2) break;
      put(low + i, Fourier::plus_i(even[i], odd[i]));
      put(radix - low - i, Fourier::minus_i(even[i], odd[i]));
    }
  }
}

// One pass over a tile: `blocks` transforms of radix * span points each become `radix` of `span` points.
template <class T, int Radix>
[[gnu::flatten, gnu::noinline]] void run_stage(Point<T>* tile, int radix, int64_t span, int64_t blocks,
                                               int64_t columns, const Roots<T>& table) {
  const Roots<T> roots = table;
  const int64_t stride = span * columns;
  const int64_t step = span * blocks;
  const auto butterfly = [&](Point<T>* x, auto twiddled) {
    const auto put = [&](int k, Point<T> bin) { x[k * stride] = twiddled(k, bin); };
    if constexpr (Radix == 0 || Radix % 2 == 1) {
      odd_butterfly<T, Radix>(x, stride, radix, roots, step, put);
    } else {
      const auto bins = even_butterfly<T, Radix>(x, stride, roots, step);
#pragma GCC unroll 16
      for (int k = 0; k < Radix; ++k) put(k, bins.at[k]);
    }
  };
  for (int64_t block = 0; block < blocks; ++block) {
    Point<T>* x = tile + block * radix * stride;
    for (int64_t column = 0; column < columns; ++column)
      butterfly(x++, [](int, Point<T> bin) { return bin; });
    for (int64_t power = blocks; power < step; power += blocks) {
      for (int64_t column = 0; column < columns; ++column) {
        butterfly(x++, [&](int k, Point<T> bin) {
          return k == 0 ? bin : Fourier::times(bin, roots.broadcast(k * power));
        });
      }
    }
  }
}

template <class T> auto stage_for(int radix) {
  switch (radix) {
    case 2:
      return run_stage<T, 2>;
    case 3:
      return run_stage<T, 3>;
    case 4:
      return run_stage<T, 4>;
    case 5:
      return run_stage<T, 5>;
    case 7:
      return run_stage<T, 7>;
    case 8:
      return run_stage<T, 8>;
    case 16:
      return run_stage<T, 16>;
    default:
      return run_stage<T, 0>;
  }
}

template <class T, int Radix> void hadamard_stage(Vec<T>* tile, int64_t length, int64_t span) {
  for (int64_t block = 0; block < length; block += Radix * span) {
    for (Vec<T>* x = tile + block; x < tile + block + span; ++x) {
      std::array<Vec<T>, Radix> y;
#pragma GCC unroll 8
      for (int j = 0; j < Radix; ++j) y[j] = x[j * span];
#pragma GCC unroll 3
      for (int bit = 1; bit < Radix; bit *= 2) {
        const std::array<Vec<T>, Radix> before = y;
#pragma GCC unroll 8
        for (int j = 0; j < Radix; ++j)
          y[j] = (j & bit) == 0 ? before[j] + before[j ^ bit] : before[j ^ bit] - before[j];
      }
#pragma GCC unroll 8
      for (int j = 0; j < Radix; ++j) x[j * span] = y[j];
    }
  }
}

}  // namespace

template <class T>
TileFft<T>::TileFft(Scratch& scratch, int64_t points)
    : length(points),
      slots(scratch.take<int32_t>(2 * points)),
      radices_(radices_of(points, 4)),
      roots_(scratch, points) {
  if (scratch.is_preparing()) return;
  roots_.fill({0, length}, length, [](int64_t k) { return k; });
  // The position of a bin has the digits of its number in reverse.
  slots[0] = 0;
  slots[1] = 1;
  int64_t known = 2;
  int64_t span = length;
  for (const int radix : radices_) {
    span /= radix;
    for (int digit = 1; digit < radix; ++digit) {
      const auto shift = static_cast<int32_t>(2 * digit * span);
      std::transform(slots, slots + known, slots + digit * known,
                     [shift](int32_t slot) { return slot + shift; });
    }
    known *= radix;
  }
}

template <class T> void TileFft<T>::run(Point<T>* tile, int64_t columns) const {
  auto span = static_cast<uint32_t>(length);
  int64_t blocks = 1;
  for (const int radix : radices_) {
    span /= radix;
    stage_for<T>(radix)(tile, radix, span, blocks, columns, roots_);
    blocks *= radix;
  }
}

template <class T> void hadamard_of_tile(Vec<T>* tile, int64_t length) {
  int64_t span = 1;
  for (; span * 8 <= length; span *= 8) hadamard_stage<T, 8>(tile, length, span);
  if (span * 4 == length) hadamard_stage<T, 4>(tile, length, span);
  if (span * 2 == length) hadamard_stage<T, 2>(tile, length, span);
}

template class TileFft<float>;
template class TileFft<double>;
template void hadamard_of_tile(Vec<float>*, int64_t);
template void hadamard_of_tile(Vec<double>*, int64_t);

}  // namespace tops::cpu
