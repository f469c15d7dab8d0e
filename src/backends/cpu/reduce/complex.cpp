// sum, mean and prod of complex numbers that lie side by side. Along other axes the sums' decompositions do
// well, and complex_products.h has the products.
#include <cmath>
#include <limits>
#include <utility>

#include "backends/cpu/kernels.h"
#include "backends/cpu/parallel/tasks.h"
#include "backends/cpu/reduce/complex_products.h"
#include "backends/cpu/simd/complex_parts.h"
#include "base/checked.h"
#include "layout/axes.h"
#include "layout/loop_nest.h"
// These need the primitives.
// clang-format off
#include "formula/all.h"
#include "formula/complex.h"
// clang-format on

namespace tops::cpu {
namespace {

using formula::Pair;

enum class Fold { Sum, Mean, Product };

// A slice is cut into pieces of this many elements, whatever the number of threads.
constexpr int64_t kPiece = 1 << 14;
constexpr int64_t kMinLength = 16;

// Merges pairwise, down to leaves of a few vectors.
template <class T, bool Multiplies> struct Folder {
  using V = Vec<T>;
  static constexpr int kLanes = V::kLanes;
  static constexpr int kChains = 4;
  static constexpr int64_t kLeaf = int64_t{8} * kChains * kLanes;

  TOPS_INLINE static Pair<V> merge(Pair<V> a, Pair<V> b) {
    if constexpr (!Multiplies) return {a.x + b.x, a.y + b.y};
    // An underflow becomes a NaN, so that it shows in the result as an overflow does.
    const Pair<V> z = formula::complex_product(a, b);
    const auto has_underflowed = abs(z.x) + abs(z.y) < 4 * std::numeric_limits<T>::min();
    return {select(has_underflowed, V(std::numeric_limits<T>::quiet_NaN()), z.x), z.y};
  }

  // A sum need not take the parts apart until the end.
  TOPS_INLINE Pair<V> read(const T* from) const {
    if constexpr (Multiplies) return load_parts<kSegmentLanes<T>>(from);
    return {load(from) * factor, load(from + kLanes) * factor};
  }

  // Inlining the recursion would make the code several times as long.
  [[gnu::noinline]] Pair<V> fold(const T* from, int64_t count) const {
    if (count > kLeaf) {
      const int64_t half = ceil_div(count, 2 * kLeaf) * kLeaf;
      return merge(fold(from, half), fold(from + 2 * half, count - half));
    }
    std::array<Pair<V>, kChains> chains;
    chains.fill({V(Multiplies ? 1 : 0), V(0)});
    for (; count >= kChains * kLanes; count -= kChains * kLanes) {
#pragma GCC unroll 4
      for (Pair<V>& chain : chains) chain = merge(chain, read(std::exchange(from, from + 2 * kLanes)));
    }
    for (; count >= kLanes; count -= kLanes)
      chains[0] = merge(chains[0], read(std::exchange(from, from + 2 * kLanes)));
    if (count > 0) {
      std::array<T, size_t{2}* kLanes> padded = {};
      for (int i = 0; Multiplies && i < kLanes; ++i) padded[2 * i] = 1;
      std::copy_n(from, 2 * count, padded.begin());
      chains[1] = merge(chains[1], read(padded.data()));
    }
    return merge(merge(chains[0], chains[1]), merge(chains[2], chains[3]));
  }

  template <int Distance = kLanes / 2> static Pair<V> across(Pair<V> z) {
    z = merge(z, {shuffle<Butterfly<Distance>>(z.x, z.x), shuffle<Butterfly<Distance>>(z.y, z.y)});
    if constexpr (Distance > 1) return across<Distance / 2>(z);
    return z;
  }

  [[gnu::noinline]] void write(T* to, const T* from, int64_t count) const {
    Pair<V> z = fold(from, count);
    if constexpr (!Multiplies) z = {shuffle<Unzip<0>>(z.x, z.y), shuffle<Unzip<1>>(z.x, z.y)};
    z = across(z);
    to[0] = std::bit_cast<Native<T>>(z.x)[0];
    to[1] = std::bit_cast<Native<T>>(z.y)[0];
  }

  T factor = 1;
};

// A part whose sum has overflowed is summed again, at a scale at which it cannot.
template <class T> void finish_mean(T* sum, const T* from, int64_t length) {
  constexpr T kShrink = 0x1p-64;
  std::array<T, 2> shrunk = {};
  if (!std::isfinite(sum[0]) || !std::isfinite(sum[1]))
    Folder<T, false>{kShrink}.write(shrunk.data(), from, length);
  const auto count = static_cast<T>(length);
  for (const int part : {0, 1})
    sum[part] = std::isfinite(sum[part]) ? sum[part] / count : shrunk[part] / count / kShrink;
}

// `slices` steps through x and the output.
template <class T, Fold Kind> void fold_slices(Call call, const LoopNest& slices, int64_t length) {
  const Folder<T, Kind == Fold::Product> folder;
  const int64_t count = slices.count();
  const int64_t pieces = ceil_div(length, kPiece);
  T* parts = pieces > 1 ? call.scratch<T>(2 * count * pieces) : nullptr;
  const auto start = [&](const tops_operand* x, int64_t offset) {
    return reinterpret_cast<T*>(address_of(*x)) + 2 * offset;
  };
  const int64_t bytes = bytes_of(count * length, sizeof(T));
  if (pieces > 1) {
    parallel_ranges(call, count * pieces, bytes, [&](int64_t begin, int64_t end, int) {
      for (int64_t n = begin; n < end; ++n) {
        const int64_t first = n % pieces * kPiece;
        folder.write(parts + 2 * n, start(call.input(0), slices.offsets(n / pieces)[0] + first),
                     std::min(kPiece, length - first));
      }
    });
  }
  parallel_ranges(call, count, pieces > 1 ? 0 : bytes, [&](int64_t begin, int64_t end, int) {
    for (int64_t n = begin; n < end; ++n) {
      const LoopNest::Offsets at = slices.offsets(n);
      const T* from = start(call.input(0), at[0]);
      T* to = start(call.output(), at[1]);
      pieces > 1 ? folder.write(to, parts + 2 * n * pieces, pieces) : folder.write(to, from, length);
      if constexpr (Kind == Fold::Mean) finish_mean(to, from, length);
      if (Kind == Fold::Product && !(std::isfinite(to[0]) && std::isfinite(to[1])))
        multiply_in_range(to, from, length);
    }
  });
}

template <Fold Kind> const char* fold(Call call) {
  const tops_operand& x = *call.input(0);
  const tops_operand& out = *call.output();
  if (!is_complex(x.dtype) || x.dtype != out.dtype) return "this kernel is for one complex type";
  const AxisSet axes = reduced_axes(call);
  LoopNest slice(pick(shape_of(x), axes));
  slice.add_operand(pick(strides_of(x), axes));
  slice.sort_by(0);
  slice.merge();
  const bool has_batch = axes != all_axes(x.rank);
  if (slice.rank() != 1 || slice.stride(0, 0) != 1 || slice.count() < (has_batch ? kMinLength : 1))
    return Kind == Fold::Product ? complex_prod(call) : "it takes long contiguous slices";
  LoopNest slices(pick(shape_of(x), ~axes));
  slices.add_operand(pick(strides_of(x), ~axes));
  slices.add_operand(pick(unreduced_strides(strides_of(out), axes, x.rank), ~axes));
  slices.merge();
  (x.dtype == TOPS_COMPLEX64 ? fold_slices<float, Kind> : fold_slices<double, Kind>)(call, slices,
                                                                                     slice.count());
  return nullptr;
}

template <Fold Kind> constexpr tops_kernel fold_kernel(const char* op) {
  return taking_complex(
      kernel(op, or_declines<fold<Kind>>, Kind == Fold::Product ? or_declines<complex_prod> : nullptr));
}

}  // namespace

void add_complex_reduction(KernelList& kernels) {
  constexpr tops_call_fn kRunning = or_declines<complex_cumulative_prod>;
  if (is_enabled(TOPS_COMPLEX64) || is_enabled(TOPS_COMPLEX128))
    kernels.add(std::array{fold_kernel<Fold::Sum>("sum"), fold_kernel<Fold::Mean>("mean"),
                           fold_kernel<Fold::Product>("prod"),
                           taking_complex(kernel("cumulative_prod", kRunning, kRunning))});
}

}  // namespace tops::cpu
