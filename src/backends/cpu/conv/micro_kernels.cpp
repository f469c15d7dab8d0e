#include "backends/cpu/conv/micro_kernels.h"

namespace tops::cpu::conv {
namespace {

// The epilogue in registers is too much code for a type that networks do not run in.
template <class T> constexpr bool kFinishesInRegisters = std::is_same_v<T, float>;

// So many tiles of one height, each through so many panels of one width.
struct Tiles {
  int64_t first_row;
  int64_t count;
  int64_t first_column;
  int64_t panels;
  bool finishes;
};

#ifdef TOPS_AVX512
TOPS_INLINE Vec<float> take_lanes(Vec<float> x, Vec<int32_t> lanes) {
  return Vec<float>::Batch(_mm512_maskz_permutexvar_ps(0xffff, lanes.raw, x.raw));
}
#elif defined(TOPS_AVX2)
// No group crosses the middle of the vector.
TOPS_INLINE Vec<float> take_lanes(Vec<float> x, Vec<int32_t> lanes) {
  return Vec<float>::Batch(_mm256_permutevar_ps(x.raw, lanes.raw));
}
#endif

template <Kind kKind, class T, int Rows, int Vectors> struct MicroKernel {
  using V = Vec<T>;
  using Sums = gemm::RegisterTile<T, Rows, Vectors>;
  static constexpr int64_t kWidth = int64_t{Vectors} * V::kLanes;

  // Neighbouring outputs have to stay in one call: stores commit in order, so the arguments of a call would
  // wait behind the output's cache misses.
  [[gnu::flatten]] static void run(Pass<T>& pass, const Tiles& tiles) {
    V total = 0;
    for (int64_t row = tiles.first_row, end = row + tiles.count * Rows; row < end; row += Rows) {
      const T* x[Rows];
      TOPS_UNROLL for (int r = 0; r < Rows; ++r) x[r] = pass.x + pass.offsets[row + r];
      for (int64_t n = 0; n < tiles.panels; ++n) {
        const int64_t column = tiles.first_column + n * kPanelColumns<T>;
        const int64_t panel = column / kPanelColumns<T> * pass.panel_size;
        Sums sums;
        if constexpr (kKind == Kind::Depthwise) {
          add_depthwise(sums, pass, x, pass.filters + panel, column);
        } else if constexpr (kKind == Kind::Slim) {
          add_slim(sums, pass, x, pass.filters + panel, column);
        } else {
          prefetch_input(pass, x, column / kPanelColumns<T>);
          add_dense(sums, pass, x, pass.filters + panel,
                    {pass.next_filters.address + panel * sizeof(T), pass.next_filters.step});
        }
        T* held = pass.sums.row(row) + column;
        if (pass.accumulates) sums.accumulate(held, pass.sums.row_stride);
        if (kFinishesInRegisters<T> && tiles.finishes) {
          total = total +
                  pass.epilogue->finish(sums, pass.numbers + row, pass.first_column + column, pass.target);
        } else {
          sums.store_to(held, pass.sums.row_stride);
        }
      }
      if (tiles.first_column == 0) pass.next_filters.address += pass.share;
    }
    if (kFinishesInRegisters<T> && tiles.finishes) pass.is_exact &= pass.epilogue->is_exact(total);
  }

  TOPS_INLINE static void prefetch_input(const Pass<T>& pass, const T* const* x, int64_t panel) {
    TOPS_ROLLED for (int64_t line = panel * pass.next_lines; line < (panel + 1) * pass.next_lines; ++line) {
      TOPS_UNROLL for (int r = 0; r < Rows; ++r) prefetch(x[r], 1, pass.next_input + line * kCacheLine);
    }
  }

  TOPS_INLINE static void add_dense(Sums& sums, const Pass<T>& pass, const T* const* x, const T* panel,
                                    gemm::Prefetch ahead) {
    for (const Segment& segment : pass.segments) {
      const T* weights = panel + segment.term * kWidth;
      int64_t at = segment.offset;
      const auto add = [&](int64_t n) {
        sums.add(weights + n * kWidth, [&](int r, int /*v*/) { return V(x[r][at + n]); });
      };
      TOPS_ROLLED for (const int64_t end = at + segment.count - 1; at < end; at += 2, weights += 2 * kWidth) {
        ahead.next();
        add(0);
        add(1);
      }
      if (segment.count % 2 != 0) add(0);
    }
  }

  TOPS_INLINE static void add_depthwise(Sums& sums, const Pass<T>& pass, const T* const* x, const T* panel,
                                        int64_t column) {
    TOPS_UNROLL for (int r = 0; r < Rows; ++r) prefetch(x[r] + column, kWidth * sizeof(T), pass.next_input);
    for (const Segment& tap : pass.segments) {
      const int64_t at = tap.offset + column;
      sums.add(panel + tap.term * kWidth, [&](int r, int v) { return load(x[r] + at + v * V::kLanes); });
    }
  }

  // A chain may start or end within a tap.
  TOPS_INLINE static void add_slim(Sums& sums, const Pass<T>& pass, const T* const* x, const T* panel,
                                   int64_t column) {
    using Lanes = Vec<int32_t>;
    const int64_t mask = pass.group_size - 1;
    for (const Segment& tap : pass.segments) {
      const int64_t at = tap.offset - (tap.term & mask) + column;
      Lanes lanes = (lane_numbers<int32_t>() & Lanes(~mask)) + Lanes(tap.term & mask);
      const T* weights = panel + tap.term * kWidth;
      TOPS_ROLLED for (const T* end = weights + tap.count * kWidth; weights != end; weights += kWidth) {
        sums.add(weights, [&](int r, int v) { return take_lanes(load(x[r] + at + v * V::kLanes), lanes); });
        lanes = lanes + 1;
      }
    }
  }
};

template <class T, int Rows, int Vectors> using Dense = MicroKernel<Kind::Dense, T, Rows, Vectors>;
template <class T, int Rows, int Vectors> using Depthwise = MicroKernel<Kind::Depthwise, T, Rows, Vectors>;
template <class T, int Rows, int Vectors>
using Slim =
    MicroKernel<kHasSlimGroups && std::is_same_v<T, float> ? Kind::Slim : Kind::Depthwise, T, Rows, Vectors>;

}  // namespace

template <class T> void run_pass(Pass<T>& pass, Range rows, int64_t columns) {
  static constexpr std::array kKernels = {gemm::tile_kernels<Dense, T>(), gemm::tile_kernels<Depthwise, T>(),
                                          gemm::tile_kernels<Slim, T>()};
  const auto& kernels = kKernels[static_cast<size_t>(pass.kind)];
  const gemm::Heights heights(rows.count);
  const auto run = [&](int64_t first, int64_t panels, int64_t width) {
    const bool finishes = pass.epilogue != nullptr && kFinishesInRegisters<T> &&
                          width % Vec<T>::kLanes == 0 && pass.epilogue->has_simple_bounds();
    if (heights.higher > 0)
      kernels.of(heights.low + 1, width)(pass, {rows.first, heights.higher, first, panels, finishes});
    kernels.of(heights.low, width)(pass, {rows.first + heights.higher * (heights.low + 1),
                                          heights.count - heights.higher, first, panels, finishes});
    if (pass.epilogue == nullptr || finishes) return;
    pass.is_exact &= pass.epilogue->apply({pass.numbers + rows.first, static_cast<size_t>(rows.count)},
                                          {pass.first_column + first, panels * width},
                                          pass.sums.at(rows.first, first), pass.target);
  };
  const int64_t rest = columns % kPanelColumns<T>;
  if (columns > rest) run(0, columns / kPanelColumns<T>, kPanelColumns<T>);
  if (rest > 0) run(columns - rest, 1, rest);
}

template void run_pass(Pass<float>&, Range, int64_t);
template void run_pass(Pass<double>&, Range, int64_t);

}  // namespace tops::cpu::conv
