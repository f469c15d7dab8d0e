// The folds of the dot product, for floats and for narrow integers. Some metrics are built on them too.
#pragma once

#include <limits>

#include "backends/cpu/gemm/dot_instructions.h"
#include "backends/cpu/gemm/micro_kernel.h"
#include "backends/cpu/gemm/problem.h"
#include "backends/cpu/gemm/unpacked_kernel.h"

namespace tops::cpu::gemm {

template <class T> struct DotFold : AddingFold<T, 1> {
  using State = typename AddingFold<T, 1>::State;
  static constexpr bool kReadsHalves = std::is_same_v<T, float>;

  TOPS_INLINE State step(State s, Vec<T> x, Vec<T> y) const { return {fma(x, y, s[0])}; }
};

#ifdef TOPS_AVX512
struct BfloatDotFold : AddingFold<float, 1> {
  TOPS_INLINE State step(State s, V x, V y) const { return {add_bfloat_products(s[0], x, y)}; }
};
#endif

// ---- Integers, of which a word holds two or four.

// Whether x and y are of one 8-bit type, int32 holds their dot products, and those are faster than float32's.
inline bool has_byte_dot(const Problem& problem) {
  constexpr int64_t kMaxWidth = std::numeric_limits<int32_t>::max() / (255 * 255);
  const tops_dtype dtype = problem.x.dtype();
  return kHasFastProducts && is_compiled(TOPS_INT16) && (dtype == TOPS_INT8 || dtype == TOPS_UINT8) &&
         problem.y.dtype() == dtype && problem.width() <= kMaxWidth;
}

using Int = Vec<int32_t>;

// A Product is an instruction. Its `add` may also add a bias that depends on x alone, and which is therefore
// what it adds for a y of zeros.
struct ShortProduct {
  TOPS_INLINE static Int add(Int sum, Int x, Int y) { return add_short_products(sum, x, y); }
  TOPS_INLINE static Int bias(Int /*x*/) { return 0; }
};

#ifdef TOPS_AVX512
// The instruction wants one operand of each signedness, so y is moved by 128 to the other.
template <bool Signed> struct ByteProduct {
  TOPS_INLINE static Int add(Int sum, Int x, Int y) {
    const Int moved = y ^ 0x80808080U;
    return Signed ? add_byte_products(sum, moved, x) : add_byte_products(sum, x, moved);
  }
  TOPS_INLINE static Int bias(Int x) { return add(0, x, 0); }
};
#endif

template <class Product> TOPS_INLINE Int add_unbiased(Int sum, Int x, Int y) {
  return Product::add(sum - Product::bias(x), x, y);
}

template <class Product> struct BiasedDot : AddingFold<int32_t, 1> {
  TOPS_INLINE State step(State s, V x, V y) const { return {Product::add(s[0], x, y)}; }
};

// x.x, and the bias in each BiasedDot with x.
template <class Product> struct NormAndBias : AddingFold<int32_t, 2> {
  TOPS_INLINE State step(State s, V x, V /*y*/) const {
    return {add_unbiased<Product>(s[0], x, x), s[1] + Product::bias(x)};
  }
};

// x.y if Count is 1. If it is 3, also x.x and y.y.
template <class Product, int Count> struct Products : AddingFold<int32_t, Count> {
  TOPS_INLINE std::array<Int, Count> step(std::array<Int, Count> s, Int x, Int y) const {
    s[0] = add_unbiased<Product>(s[0], x, y);
    if constexpr (Count > 1) {
      s[1] = add_unbiased<Product>(s[1], x, x);
      s[2] = add_unbiased<Product>(s[2], y, y);
    }
    return s;
  }
};

// The folds of a Method (fold_kernel.h) whose sums are those of Products.
template <class Product, int Count> struct IntegerFolds {
  using PairFold = Products<Product, Count>;
  using TileFold = BiasedDot<Product>;
  using RowFold = NormAndBias<Product>;

  TOPS_INLINE static std::array<Int, Count> assemble(std::array<Int, 1> both, std::array<Int, 2> x,
                                                     std::array<Int, 2> y) {
    if constexpr (Count == 1) {
      return {both[0] - x[1]};
    } else {
      return {both[0] - x[1], x[0], y[0]};
    }
  }
};

// Returns make(Product{}, dtype) for the best instruction, which reads the rows as `dtype`.
template <class Make> auto with_integer_product([[maybe_unused]] const Problem& problem, Make make) {
#ifdef TOPS_AVX512
  if (cpu_features().avx512_vnni && problem.x.dtype() == problem.y.dtype()) {
    if (problem.x.dtype() == TOPS_INT8) return make(ByteProduct<true>{}, TOPS_INT8);
    if (problem.x.dtype() == TOPS_UINT8) return make(ByteProduct<false>{}, TOPS_UINT8);
  }
#endif
  return make(ShortProduct{}, TOPS_INT16);
}

// ---- The inner kernels that metrics share with the dot product. Only dot.cpp compiles them.

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a keyword and types
// clang-format off
#define TOPS_MICRO_KERNELS(EXTERN, Fold) \
  EXTERN template void micro_kernel<1>(Fold, const std::byte* const*, int64_t, Panel, Fold::State*); \
  EXTERN template void micro_kernel<kPanelVectors>(Fold, const std::byte* const*, int64_t, Panel, \
                                                   Fold::State*);
#define TOPS_SHARED_KERNELS(EXTERN, TileFold, RowFold) \
  TOPS_MICRO_KERNELS(EXTERN, TileFold) \
  EXTERN template RowFold::State UnpackedKernel::fold(const RowFold&, const Pairs&);

#ifdef TOPS_AVX512
#define TOPS_AVX512_DOT_KERNELS(EXTERN) \
  TOPS_MICRO_KERNELS(EXTERN, BfloatDotFold) \
  TOPS_SHARED_KERNELS(EXTERN, BiasedDot<ByteProduct<true>>, NormAndBias<ByteProduct<true>>) \
  TOPS_SHARED_KERNELS(EXTERN, BiasedDot<ByteProduct<false>>, NormAndBias<ByteProduct<false>>)
#else
#define TOPS_AVX512_DOT_KERNELS(EXTERN)
#endif

#define TOPS_DOT_KERNELS(EXTERN) \
  TOPS_SHARED_KERNELS(EXTERN, DotFold<float>, DotFold<float>) \
  TOPS_SHARED_KERNELS(EXTERN, DotFold<double>, DotFold<double>) \
  TOPS_SHARED_KERNELS(EXTERN, BiasedDot<ShortProduct>, NormAndBias<ShortProduct>) \
  TOPS_AVX512_DOT_KERNELS(EXTERN)
// clang-format on
// NOLINTEND(bugprone-macro-parentheses)

TOPS_DOT_KERNELS(extern)

}  // namespace tops::cpu::gemm
