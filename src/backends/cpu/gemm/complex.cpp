// Complex matmul with a short inner dimension, or by a vector. There the decomposition would spend more time
// on splitting a and joining the result than in the real GEMM.
#include <functional>

#include "backends/cpu/kernels.h"
#include "backends/cpu/parallel/tasks.h"
#include "backends/cpu/simd/gather.h"
#include "backends/cpu/simd/lanes.h"
#include "backends/cpu/simd/loop.h"
#include "base/checked.h"
#include "layout/broadcast.h"
#include "layout/loop_nest.h"
#include "ops/gemm/geometry/product.h"

namespace tops::cpu {
namespace {

// The terms of a block are added in sequence, and then the blocks, which the op's error bound allows for so
// many.
constexpr int64_t kBlockTerms = 64;
constexpr int64_t kMaxInner = 4 * kBlockTerms;
// The rows of a that pass one panel of b. They stay in the second-level cache for the next panel.
constexpr int64_t kBand = 240;
constexpr int kVectors = 2;
#if defined(TOPS_AVX512) || defined(TOPS_NEON)
constexpr int kRows = 6;
constexpr int kPanelsOfOneRow = 4;
#else
constexpr int kRows = 2;
constexpr int kPanelsOfOneRow = 2;
#endif

// Strides count parts.
template <class T> struct ComplexMatrix {
  explicit ComplexMatrix(View& x)
      : data(reinterpret_cast<T*>(address_of(*x.operand()))),
        row_stride(2 * x.strides[x.shape.rank() - 2]),
        col_stride(2 * x.strides.back()) {}
  ComplexMatrix(T* first, int64_t down, int64_t across) : data(first), row_stride(down), col_stride(across) {}

  ComplexMatrix at(int64_t row, int64_t col, int64_t offset = 0) const {
    ComplexMatrix moved = *this;
    moved.data += row * row_stride + col * col_stride + 2 * offset;
    return moved;
  }

  T* data;
  int64_t row_stride;
  int64_t col_stride;
};

// A tile of the result, over one block of terms. A contiguous row of b is multiplied by a real part of a for
// one sum, and by an imaginary part for another. The result's rows are contiguous too.
template <class T, int Rows, int Vectors>
[[gnu::noinline]] void multiply_tile(ComplexMatrix<T> a, ComplexMatrix<T> b, ComplexMatrix<T> out,
                                     int64_t terms, bool adds) {
  using V = Vec<T>;
  // By the part of a, the row and the vector.
  std::array<V, size_t{2} * Rows * Vectors> sums;
#pragma GCC unroll 24
  for (V& sum : sums) sum = 0;
  for (int64_t k = 0; k < terms; ++k) {
    std::array<V, Vectors> row;
#pragma GCC unroll 8
    for (int v = 0; v < Vectors; ++v) row[v] = load(b.at(k, 0).data + v * V::kLanes);
#pragma GCC unroll 24
    for (int n = 0; n < 2 * Rows * Vectors; ++n)
      sums[n] = fma(V(a.at(n / Vectors % Rows, k).data[n / (Rows * Vectors)]), row[n % Vectors], sums[n]);
  }
  const V signs = shuffle<Zip<0>>(V(-1), V(1));
#pragma GCC unroll 12
  for (int n = 0; n < Rows * Vectors; ++n) {
    const V by_imaginary = sums[Rows * Vectors + n];
    const V sum = fma(shuffle<Butterfly<1>>(by_imaginary, by_imaginary), signs, sums[n]);
    T* to = out.at(n / Vectors, 0).data + n % Vectors * V::kLanes;
    store(to, adds ? load(to) + sum : sum);
  }
}

// Some columns of b, padded with zeros.
template <class T> class Panel {
 public:
  using V = Vec<T>;
  static constexpr int kParts = kVectors * V::kLanes;
  static constexpr int64_t kColumns = kParts / 2;

  Panel(ComplexMatrix<T> b, int64_t inner, int64_t cols) : inner_(inner), cols_(cols) {
    const bool is_whole = cols == kColumns && b.col_stride == 2;
    for (int64_t k = 0; k < inner && (is_whole || cols < kColumns); ++k) {
      for (int v = 0; v < kVectors; ++v)
        store(&parts_[k * kParts + v * V::kLanes], is_whole ? load(b.at(k, 0).data + v * V::kLanes) : V(0));
    }
    if (!is_whole) move({parts_.data(), kParts, 2}, b, inner);
  }

  void multiply(ComplexMatrix<T> a, ComplexMatrix<T> out, int64_t rows) {
    int64_t row = 0;
    for (; row + kRows <= rows; row += kRows) multiply<kRows>(a.at(row, 0), out.at(row, 0));
    for (; row + 2 <= rows; row += 2) multiply<2>(a.at(row, 0), out.at(row, 0));
    if (row < rows) multiply<1>(a.at(row, 0), out.at(row, 0));
  }

  // One row would not repay a copy of b, so it reads several panels where they lie.
  static void multiply_row(ComplexMatrix<T> a, ComplexMatrix<T> b, ComplexMatrix<T> out, int64_t inner) {
    multiply_blocks<1, kPanelsOfOneRow * kVectors>(a, b, out, inner);
  }

 private:
  template <int Rows, int Vectors>
  static void multiply_blocks(ComplexMatrix<T> a, ComplexMatrix<T> b, ComplexMatrix<T> out, int64_t inner) {
    for (int64_t k = 0; k < inner; k += kBlockTerms)
      multiply_tile<T, Rows, Vectors>(a.at(0, k), b.at(k, 0), out, std::min(kBlockTerms, inner - k), k > 0);
  }

  template <int Rows> void multiply(ComplexMatrix<T> a, ComplexMatrix<T> out) {
    const bool is_direct = cols_ == kColumns && out.col_stride == 2;
    std::array<T, size_t{Rows} * kParts> edge;
    const ComplexMatrix<T> to = is_direct ? out : ComplexMatrix<T>{edge.data(), kParts, 2};
    multiply_blocks<Rows, kVectors>(a, {parts_.data(), kParts, 2}, to, inner_);
    if (!is_direct) move(out, to, Rows);
  }

  [[gnu::noinline]] void move(ComplexMatrix<T> to, ComplexMatrix<T> from, int64_t rows) const {
    const auto addresses = reinterpret_cast<uintptr_t>(to.data) | reinterpret_cast<uintptr_t>(from.data);
    if (sizeof(T) == 4 && rows > kRows && addresses % sizeof(uint64_t) == 0) {
      const auto words = [](ComplexMatrix<T> x) {
        return Matrix{reinterpret_cast<std::byte*>(x.data), TOPS_UINT64, x.row_stride / 2, x.col_stride / 2};
      };
      return transfer(words(to), words(from), rows, cols_);
    }
    for (int64_t col = 0; col < cols_; ++col) {
#pragma GCC unroll 4
      for (int64_t row = 0; row < rows; ++row)
        std::memcpy(to.at(row, col).data, from.at(row, col).data, 2 * sizeof(T));
    }
  }

  alignas(kCacheLine) std::array<T, kMaxInner * kParts> parts_;
  int64_t inner_;
  int64_t cols_;
};

// The dot products of contiguous rows with a contiguous vector. Each lane adds blocks of terms, and then
// those.
template <class T> struct Dots {
  using V = Vec<T>;
  static constexpr int64_t kBlockParts = int64_t{32} * V::kLanes;
  static constexpr int64_t kLongest = 32 * kBlockParts / 2;

  template <int Rows>
  static void multiply(ComplexMatrix<T> a, const T* b, ComplexMatrix<T> out, int64_t inner) {
    // The products of like parts, and of unlike ones.
    std::array<V, size_t{2} * Rows> totals;
    totals.fill(0);
    for (int64_t first = 0; first < 2 * inner; first += kBlockParts) {
      std::array<V, size_t{2} * Rows> sums;
      sums.fill(0);
      const auto add = [&](auto read) {
        const V factor = read(b);
        const V swapped = shuffle<Butterfly<1>>(factor, factor);
#pragma GCC unroll 4
        for (int row = 0; row < Rows; ++row) {
          const V terms = read(a.at(row, 0).data);
          sums[row] = fma(terms, factor, sums[row]);
          sums[Rows + row] = fma(terms, swapped, sums[Rows + row]);
        }
      };
      const int64_t end = std::min(first + kBlockParts, 2 * inner);
      int64_t at = first;
      for (; at + V::kLanes <= end; at += V::kLanes) add([at](const T* from) { return load(from + at); });
      if (at < end) add([at, end](const T* from) { return load_first<V>(from + at, end - at); });
#pragma GCC unroll 8
      for (int n = 0; n < 2 * Rows; ++n) totals[n] = totals[n] + sums[n];
    }
    const auto total = [](V x) { return std::bit_cast<Native<T>>(across_lanes(x, std::plus<>()))[0]; };
    for (int row = 0; row < Rows; ++row) {
      out.at(row, 0).data[0] = total(totals[row] * shuffle<Zip<0>>(V(1), V(-1)));
      out.at(row, 0).data[1] = total(totals[Rows + row]);
    }
  }

  static void multiply(ComplexMatrix<T> a, const T* b, ComplexMatrix<T> out, int64_t rows, int64_t inner) {
    int64_t row = 0;
    for (; row + 4 <= rows; row += 4) multiply<4>(a.at(row, 0), b, out.at(row, 0), inner);
    for (; row < rows; ++row) multiply<1>(a.at(row, 0), b, out.at(row, 0), inner);
  }
};

template <class T> const char* multiply(Call call) {
  using enum ProductLayout::Slot;
  const tops_operand& left = *call.input(kA);
  const tops_operand& right = *call.input(kB);
  const int64_t inner = left.shape[left.rank - 1];
  // A vector would fill few lanes of a panel. No slice of a wider matrix has these strides, so no column of a
  // result depends on how many others there are.
  const int last = right.rank - 1;
  const bool is_vector =
      right.strides[last] == 1 && (last == 0 || (right.shape[last] == 1 && right.strides[last - 1] == 1));
  const bool by_dots =
      is_vector && left.strides[left.rank - 1] == 1 && inner > kBlockTerms / 8 && inner <= Dots<T>::kLongest;
  if (inner == 0 || (inner > kMaxInner && !by_dots)) return "it takes a short inner dimension, or a vector";
  const ProductLayout layout(left, right);
  std::array views = {layout.a(left), layout.b(right), layout.result(*call.output())};
  const Dims& shape = views[2].shape;
  const int batch_rank = shape.rank() - 2;
  LoopNest batches(Dims(shape.data(), batch_rank));
  for (View& view : views)
    batches.add_operand(Dims(broadcast_strides(*view.operand(), shape.rank()).data(), batch_rank));
  const ComplexMatrix<T> a(views[0]);
  const ComplexMatrix<T> b(views[1]);
  const ComplexMatrix<T> out(views[2]);
  const int64_t rows = shape[batch_rank];
  const int64_t cols = shape.back();
  const int64_t bands = ceil_div(rows, kBand);
  const int64_t panels = ceil_div(cols, Panel<T>::kColumns);
  const int64_t work =
      bytes_of(element_count(shape), static_cast<int64_t>(sizeof(T)) * (2 + (by_dots ? inner : inner / 4)));
  parallel_ranges(call, batches.count() * bands * panels, work, [&](int64_t begin, int64_t end, int) {
    for (int64_t task = begin; task < end; ++task) {
      const LoopNest::Offsets at = batches.offsets(task / panels / bands);
      const int64_t row = task / panels % bands * kBand;
      if (by_dots) {
        Dots<T>::multiply(a.at(row, 0, at[0]), b.at(0, 0, at[1]).data, out.at(row, 0, at[2]),
                          std::min(kBand, rows - row), inner);
        continue;
      }
      const int64_t col = task % panels * Panel<T>::kColumns;
      if (rows == 1 && b.col_stride == 2 && out.col_stride == 2 && task + kPanelsOfOneRow <= end &&
          col + kPanelsOfOneRow * Panel<T>::kColumns <= cols) {
        Panel<T>::multiply_row(a.at(0, 0, at[0]), b.at(0, col, at[1]), out.at(0, col, at[2]), inner);
        task += kPanelsOfOneRow - 1;
        continue;
      }
      Panel<T> panel(b.at(0, col, at[1]), inner, std::min(Panel<T>::kColumns, cols - col));
      panel.multiply(a.at(row, 0, at[0]), out.at(row, col, at[2]), std::min(kBand, rows - row));
    }
  });
  return nullptr;
}

const char* matmul(Call call) {
  using enum ProductLayout::Slot;
  const tops_dtype type = call.output()->dtype;
  if (!is_complex(type) || call.input(kA)->dtype != type || call.input(kB)->dtype != type ||
      call.input(kBias) != nullptr)
    return "this kernel is for one complex type, with no bias";
  return type == TOPS_COMPLEX64 ? multiply<float>(call) : multiply<double>(call);
}

}  // namespace

void add_complex_matmul(KernelList& kernels) {
  if (is_enabled(TOPS_COMPLEX64) || is_enabled(TOPS_COMPLEX128))
    kernels.add(std::array{taking_complex(kernel("matmul", or_declines<matmul>, nullptr))});
}

}  // namespace tops::cpu
