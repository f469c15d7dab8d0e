#include "backends/cpu/gemm/panel_product.h"

namespace tops::cpu::gemm {
namespace {

// What the tiles of one chain have in common.
struct Chain {
  int64_t terms;
  int64_t a_row_stride;
  int64_t a_column_stride;
  int64_t b_stride;
  int64_t to_stride;
  bool accumulates;
};

// `b` has 16-bit floats only where it is a cache that is read in place, and so comes from memory.
template <class Stored, int Rows, int Vectors> struct MicroKernel {
  using T = typename VectorOf<Stored>::Lane;

  static void run(const Chain& chain, T* to, const T* a, const Stored* b) {
    constexpr int64_t kSize = sizeof(Stored);
    RegisterTile<T, Rows, Vectors> tile;
    for (int64_t k = chain.terms; k > 0; --k, a += chain.a_column_stride, b += chain.b_stride) {
      if constexpr (kIsHalf<Stored>)
        prefetch<3>(b, Vectors * Vec<T>::kLanes * kSize, kRowsAhead * chain.b_stride * kSize);
      tile.add(b, [&](int row, int /*vector*/) { return Vec<T>(a[row * chain.a_row_stride]); });
    }
    // Adding zero clears the sign of a sum that underflowed, as one more term of zero would.
    TOPS_UNROLL for (auto& row : tile.sums) { TOPS_UNROLL for (Vec<T>& sum : row) sum = sum + 0; }
    tile.write(to, chain.to_stride, chain.accumulates);
  }
};

}  // namespace

template <class T, class Stored>
void multiply(const Strided<T>& to, const Strided<T>& a, const Panels<Stored>& b, const Extents& extents,
              bool accumulate) {
  static constexpr auto kKernels = tile_kernels<MicroKernel, T, Stored>();
  if (extents.rows == 0) return;
  Chain chain = {0, a.row_stride, a.column_stride, b.row_stride, to.row_stride, accumulate};
  for (int64_t first = 0; first == 0 || first < extents.terms; first += kChain, chain.accumulates = true) {
    chain.terms = std::min(kChain, extents.terms - first);
    for (int64_t column = 0; column < extents.columns; column += kPanelColumns<T>) {
      const int64_t columns = std::min(kPanelColumns<T>, extents.columns - column);
      const Stored* panel = b.at(first, column);
      for_each_tile({0, extents.rows}, [&](Range rows) {
        kKernels.of(rows.count, columns)(chain, to.row(rows.first) + column, a.at(rows.first, first).data,
                                         panel);
      });
    }
  }
}

template void multiply(const Strided<float>&, const Strided<float>&, const Panels<float>&, const Extents&,
                       bool);
template void multiply(const Strided<float>&, const Strided<float>&, const Panels<Float16>&, const Extents&,
                       bool);
template void multiply(const Strided<float>&, const Strided<float>&, const Panels<BFloat16>&, const Extents&,
                       bool);
template void multiply(const Strided<double>&, const Strided<double>&, const Panels<double>&, const Extents&,
                       bool);

}  // namespace tops::cpu::gemm
