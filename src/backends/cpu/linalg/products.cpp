// The matrix product that LAPACK works with. Unlike matmul's, it adds to a block of a matrix in place, takes
// its memory from the caller, and can run inside a task. Vectors run down the columns of c.
//
// A complex product runs on the real micro-kernel, by Van Zee's "1m" method: each column of a is packed
// twice, the second time multiplied by i, and the parts of an element of b are two terms.
#include "backends/cpu/gemm/register_tile.h"
#include "backends/cpu/linalg/lanes.h"

namespace tops::cpu::linalg {
namespace {

using gemm::kPanelColumns;
using gemm::kTileRows;

// c += alpha a b, for one register tile. `a` has whole vectors.
template <class R> struct Tile {
  R* c;
  int64_t c_stride;
  const R* a;
  int64_t a_stride;
  const R* b;
  int64_t b_step;    // between terms
  int64_t b_stride;  // between columns
  int64_t terms;
  int64_t height;
  R alpha;
  bool overwrites;
};

// These may be partial, which takes too much code for every micro-kernel to have.
template <class R>
[[gnu::noinline]] void add_last_vectors(const Tile<R>& given, int64_t first, const Vec<R>* sums,
                                        int columns) {
  const Tile<R> tile = given;
  for_each_vector<R>(tile.height - first, [&](auto lanes) {
    for (int j = 0; j < columns; ++j) {
      R* to = tile.c + j * tile.c_stride + first;
      lanes.write(to, fma(Vec<R>(tile.alpha), sums[j], tile.overwrites ? 0 : lanes.read(to)));
    }
  });
}

template <class R, int Columns, int Vectors> struct MicroKernel {
  [[gnu::flatten]] static void run(const Tile<R>& tile) {
    constexpr int64_t kLanes = Vec<R>::kLanes;
    gemm::RegisterTile<R, Columns, Vectors> sums;
    R* const c = tile.c;
    const int64_t c_stride = tile.c_stride;
    TOPS_UNROLL for (int j = 0; j < Columns; ++j)
        prefetch<3>(c + j * c_stride, Vectors * gemm::kVectorBytes, 0);
    const R* a = tile.a;
    int64_t at = 0;
    for (int64_t left = tile.terms; left > 0; --left, a += tile.a_stride, at += tile.b_step)
      sums.add(a, [&](int j, int /*vector*/) { return Vec<R>((tile.b + j * tile.b_stride)[at]); });

    const Vec<R> alpha = tile.alpha;
    const bool overwrites = tile.overwrites;
    Vec<R> lasts[Columns];
    sums.for_each([&](Vec<R> sum, int j, int v) {
      R* to = c + j * c_stride + v * kLanes;
      if (v + 1 < Vectors) return store(to, fma(alpha, sum, overwrites ? 0 : load(to)));
      lasts[j] = sum;
    });
    add_last_vectors(tile, (Vectors - 1) * kLanes, lasts, Columns);
  }
};

template <class T> void copy(const blas::Matrix<T>& to, const blas::Matrix<T>& from) {
  const auto is_aligned = [](const T* x) { return reinterpret_cast<uintptr_t>(x) % sizeof(T) == 0; };
  if (sizeof(T) <= 8 && is_aligned(to.data) && is_aligned(from.data)) {
    const auto as_bits = [](const blas::Matrix<T>& x) {
      return Matrix{reinterpret_cast<std::byte*>(x.data), sizeof(T) == 4 ? TOPS_UINT32 : TOPS_UINT64,
                    x.row_stride, x.column_stride};
    };
    return transfer(as_bits(to), as_bits(from), to.rows, to.columns);
  }
  // A cache line of each column at a time serves either layout.
  for (int64_t first = 0; first < to.rows; first += 4) {
    for (int64_t j = 0; j < to.columns; ++j) {
      for (int64_t i = first; i < std::min(first + 4, to.rows); ++i) to(i, j) = from(i, j);
    }
  }
}

// Packs a panel of a, with zeros up to a whole vector. Returns the stride of its terms, in reals.
template <class T> int64_t pack_panel(Real<T>* to, const blas::Matrix<T>& a, T alpha) {
  using R = Real<T>;
  const int64_t height = a.rows * kParts<T>;
  const int64_t stride = round_up(height, Vec<R>::kLanes);
  const R* from = parts_of(a.data);
  int64_t from_stride = a.column_stride * kParts<T>;
  if (a.row_stride != 1) {
    copy<T>({reinterpret_cast<T*>(to), a.rows, a.columns, 1, stride}, a);
    if (!kIsComplex<T> && stride == height) return stride;
    from = to;
    from_stride = stride * kParts<T>;
  }
  const Vec<R> signs = complex_lanes<R>(1, a.is_conjugated ? -1 : 1);
  const Factor<T> factor(alpha);
  for (int64_t j = 0; j < a.columns; ++j) {
    R* column = to + j * kParts<T> * stride;
    for_each_vector<R>(height, [&](auto lanes) {
      Vec<R> x = lanes.read(from + j * from_stride);
      if constexpr (kIsComplex<T>) {
        x = factor.times(x * signs);
        store(column + stride + lanes.offset, swapped_parts(x) * complex_lanes<R>(-1, 1));
      }
      store(column + lanes.offset, x);
    });
  }
  return stride;
}

// Points a tile at a strip of b, which is packed if it must be or if that pays.
template <class T>
void read_strip(Tile<Real<T>>& tile, const blas::Matrix<T>& b, Real<T>* packed, bool is_reused) {
  const bool is_plain = b.row_stride == 1 && !b.is_conjugated;
  if (is_plain || (!kIsComplex<T> && !is_reused)) {
    tile.b = parts_of(b.data);
    tile.b_step = b.row_stride;
    tile.b_stride = b.column_stride * kParts<T>;
    return;
  }
  for (int64_t k = 0; k < b.rows; ++k) {
    Real<T>* to = packed + k * kParts<T> * kTileRows;
    prefetch(&b(k, 0), 1, 2 * kCacheLine);  // a later strip, which the hardware cannot foresee
    if (!kIsComplex<T> && b.column_stride == 1 && b.columns == kTileRows) {
      std::memcpy(to, &b(k, 0), kTileRows * sizeof(Real<T>));
      continue;
    }
    for (int64_t j = 0; j < b.columns; ++j) {
      to[j] = blas::real(b(k, j));
      if constexpr (kIsComplex<T>) to[kTileRows + j] = b.value(k, j).im;
    }
  }
  tile.b = packed;
  tile.b_step = kTileRows;
  tile.b_stride = 1;
}

template <class T> void multiply(const blas::Product<T>& product, std::byte* packing) {
  using R = Real<T>;
  static constexpr auto kKernels = gemm::tile_kernels<MicroKernel, R>();
  constexpr int64_t kHeight = kPanelColumns<R> / kParts<T>;
  constexpr int64_t kDepth = blas::kSlab / kParts<T>;
  constexpr int64_t kCachedBytes = 16 << 10;
  struct Panel {
    const R* data;
    int64_t stride;
  };
  const blas::Matrix<T>& c = product.c;
  const int64_t columns = std::min(c.columns, c.rows + product.diagonal);
  R* const strip = reinterpret_cast<R*>(packing + blas::kBlockBytes * blas::kSlab);
  std::array<Panel, blas::kBlockBytes / gemm::kPanelRowBytes> panels;
  Tile<R> tile;
  tile.c_stride = c.column_stride * kParts<T>;
  tile.alpha = kIsComplex<T> ? 1 : blas::real(product.alpha);
  for (int64_t k = 0; k < product.a.columns; k += kDepth) {
    const int64_t depth = std::min(kDepth, product.a.columns - k);
    tile.terms = depth * kParts<T>;
    tile.overwrites = product.overwrites && k == 0;
    const auto is_near = [&](int64_t stride) {
      return std::abs(stride) * depth * int64_t{sizeof(T)} <= kCachedBytes;
    };
    const bool in_place = !kIsComplex<T> && product.a.row_stride == 1 &&
                          (columns <= 2 * kTileRows || depth <= 8 || is_near(product.a.column_stride));
    for (int64_t i = 0; i < c.rows; i += kHeight) {
      const blas::Matrix<T> a = product.a.block(i, k, std::min(kHeight, c.rows - i), depth);
      R* const packed = reinterpret_cast<R*>(packing) + i * kParts<T> * tile.terms;
      panels[i / kHeight] = in_place && a.rows % Vec<R>::kLanes == 0
                                ? Panel{parts_of(a.data), a.column_stride}
                                : Panel{packed, pack_panel(packed, a, product.alpha)};
    }
    gemm::for_each_tile({0, columns}, [&](Range range) {
      const bool is_reused = c.rows > kHeight && !is_near(product.b.row_stride);
      read_strip(tile, product.b.block(k, range.first, depth, range.count), strip, is_reused);
      for (int64_t i = 0; i < c.rows; i += kHeight) {
        if (range.first - (i + kHeight - 1) > product.diagonal) continue;
        tile.c = parts_of(&c(i, range.first));
        tile.a = panels[i / kHeight].data;
        tile.a_stride = panels[i / kHeight].stride;
        tile.height = std::min(kHeight, c.rows - i) * kParts<T>;
        kKernels.of(range.count, tile.height)(tile);
      }
    });
  }
}

template <class T> void set_product_kernels(blas::Kernels<T>& kernels) {
  kernels.copy = copy<T>;
  kernels.multiply = multiply<T>;
}

}  // namespace

void add_product_kernels(blas::Tier& tier) {
  std::apply([](auto&... each) { (set_product_kernels(each), ...); }, tier);
}

}  // namespace tops::cpu::linalg
