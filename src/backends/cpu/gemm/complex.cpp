// Complex matmul with a short inner dimension, or by a vector. There the decomposition would spend more time
// on splitting a and joining the result than in the real GEMM.
#include <functional>

#include "backends/cpu/kernels.h"
#include "backends/cpu/parallel/tasks.h"
#include "backends/cpu/simd/lanes.h"
#include "backends/cpu/simd/loop.h"
#include "base/checked.h"
#include "layout/broadcast.h"
#include "layout/loop_nest.h"
#include "ops/gemm/geometry/product.h"

namespace tops::cpu {
namespace {

// The terms are added in sequence, which the op's error bound allows for so many.
constexpr int64_t kMaxInner = 64;
// The rows of a that pass one panel of b. They stay in the second-level cache for the next panel.
constexpr int64_t kBand = 240;
constexpr int kVectors = 2;
#if defined(TOPS_AVX512) || defined(TOPS_NEON)
constexpr int kRows = 6;
#else
constexpr int kRows = 2;
#endif

// Strides count parts.
template <class T> struct ComplexMatrix {
  explicit ComplexMatrix(View& x)
      : data(reinterpret_cast<T*>(address_of(*x.operand()))),
        row_stride(2 * x.strides[x.shape.rank() - 2]),
        col_stride(2 * x.strides.back()) {}

  ComplexMatrix at(int64_t row, int64_t col, int64_t offset = 0) const {
    ComplexMatrix moved = *this;
    moved.data += row * row_stride + col * col_stride + 2 * offset;
    return moved;
  }

  T* data;
  int64_t row_stride;
  int64_t col_stride;
};

// Some columns of b, padded with zeros. A row of them is multiplied by a real part of a for one sum, and by
// an imaginary part for another.
template <class T> class Panel {
 public:
  using V = Vec<T>;
  static constexpr int kParts = kVectors * V::kLanes;
  static constexpr int64_t kColumns = kParts / 2;

  Panel(ComplexMatrix<T> b, int64_t inner, int64_t cols) : inner_(inner), cols_(cols) {
    for (int64_t k = 0; k < inner; ++k) {
      if (cols == kColumns && b.col_stride == 2) {
        for (int v = 0; v < kVectors; ++v)
          store(&parts_[k][v * V::kLanes], load(b.at(k, 0).data + v * V::kLanes));
        continue;
      }
      for (int v = 0; v < kVectors; ++v) store(&parts_[k][v * V::kLanes], V(0));
      for (int64_t col = 0; col < cols; ++col)
        std::memcpy(&parts_[k][2 * col], b.at(k, col).data, 2 * sizeof(T));
    }
  }

  void multiply(ComplexMatrix<T> a, ComplexMatrix<T> out, int64_t rows) const {
    int64_t row = 0;
    for (; row + kRows <= rows; row += kRows) multiply<kRows>(a.at(row, 0), out.at(row, 0));
    for (; row + 2 <= rows; row += 2) multiply<2>(a.at(row, 0), out.at(row, 0));
    if (row < rows) multiply<1>(a.at(row, 0), out.at(row, 0));
  }

 private:
  template <int Rows> [[gnu::noinline]] void multiply(ComplexMatrix<T> a, ComplexMatrix<T> out) const {
    // By the part of a, the row and the vector.
    std::array<V, size_t{2} * Rows * kVectors> sums;
#pragma GCC unroll 24
    for (V& sum : sums) sum = 0;
    for (int64_t k = 0; k < inner_; ++k) {
      const std::array<V, kVectors> b = {load(parts_[k].data()), load(&parts_[k][V::kLanes])};
#pragma GCC unroll 24
      for (int n = 0; n < 2 * Rows * kVectors; ++n)
        sums[n] = fma(V(a.at(n / kVectors % Rows, k).data[n / (Rows * kVectors)]), b[n % kVectors], sums[n]);
    }
    const V signs = shuffle<Zip<0>>(V(-1), V(1));
    const bool is_direct = cols_ == kColumns && out.col_stride == 2;
    std::array<std::array<T, kParts>, Rows> edge;
#pragma GCC unroll 12
    for (int n = 0; n < Rows * kVectors; ++n) {
      const V by_imaginary = sums[Rows * kVectors + n];
      T* to = is_direct ? out.at(n / kVectors, 0).data : edge[n / kVectors].data();
      store(to + n % kVectors * V::kLanes,
            fma(shuffle<Butterfly<1>>(by_imaginary, by_imaginary), signs, sums[n]));
    }
    for (int row = 0; row < Rows && !is_direct; ++row) {
      for (int64_t col = 0; col < cols_; ++col)
        std::memcpy(out.at(row, col).data, &edge[row][2 * col], 2 * sizeof(T));
    }
  }

  alignas(kCacheLine) std::array<std::array<T, kParts>, kMaxInner> parts_;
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
      is_vector && left.strides[left.rank - 1] == 1 && inner > kMaxInner / 8 && inner <= Dots<T>::kLongest;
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
      const Panel<T> panel(b.at(0, col, at[1]), inner, std::min(Panel<T>::kColumns, cols - col));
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
