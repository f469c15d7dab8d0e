// The CPU's vectors, and the lowest layer of its kernels. Vec<T> is one register of the tier's widest kind,
// and has the primitives that src/formula/README.md lists. xsimd does the work. This header is the one place
// that corrects xsimd where we need other results: NaN in min and max, the sign of a rounded zero, and its
// estimates on NEON.
//
//   simd.h           Vec, Mask, their primitives, and shuffles
//   formulas.h       simd.h followed by the shared formulas
//   elements.h       loads and stores of every element type
//   bytes.h          short copies, streaming stores and prefetching
//   loop.h           Loop: a function over contiguous elements, with its types erased
//   formula_loop.h   makes a Loop from a function on vectors
//   machine.h        runs several such functions with their values in registers
//   body.h           what a Loop and a fused kernel have in common
//   convert.h        conversions between element types
//   gather.h         copies between strided layouts, transposes included
//   transpose.h      the transposes of those
//   box_copy.h       the same for a stack of small matrices
//   tile_transfer.h  the same for a tile that is in the cache, stored either way round
//
// For example, y += 2 x, where `count` is a multiple of the vector's length:
//
//   for (int64_t i = 0; i < count; i += Vec<float>::kLanes)
//     store(y + i, fma(Vec<float>(2), load(x + i), load(y + i)));
#pragma once

#include <xsimd/xsimd.hpp>

#include <array>
#include <bit>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "base/scalar.h"
#include "formula/kinds.h"

#define TOPS_INLINE [[gnu::always_inline]] inline

namespace tops::cpu {

#if defined(__AVX512BW__)
#define TOPS_AVX512 1
using Arch = xsimd::avx512bw;
#elif defined(__AVX2__)
#define TOPS_AVX2 1
using Arch = xsimd::fma3<xsimd::avx2>;
#elif defined(__x86_64__)
#define TOPS_SSE2 1
using Arch = xsimd::sse2;
#elif defined(__aarch64__)
#define TOPS_NEON 1
using Arch = xsimd::neon64;
#else
#error "tensorops needs x86-64 or 64-bit Arm"
#endif

// The compiler's own vector, for shuffles of any width and for what xsimd does lane by lane.
template <class T, int Lanes> struct NativeOf { using Type [[gnu::vector_size(Lanes * sizeof(T))]] = T; };

template <class T> struct Mask {
  xsimd::batch_bool<T, Arch> raw;

  friend Mask operator&&(Mask a, Mask b) { return {a.raw & b.raw}; }
  friend Mask operator||(Mask a, Mask b) { return {a.raw | b.raw}; }
  friend Mask operator!(Mask a) { return {~a.raw}; }
  friend bool any(Mask a) { return xsimd::any(a.raw); }
  friend bool all(Mask a) { return xsimd::all(a.raw); }
  // Bit i is lane i.
  uint64_t bits() const { return raw.mask(); }
};

template <class T> struct Vec {
  using Lane = T;
  using Batch = xsimd::batch<T, Arch>;
  using Kind = std::conditional_t<std::is_integral_v<T>, formula::Integer, formula::Real>;
  static constexpr int kLanes = Batch::size;
  static constexpr int kBits = 8 * sizeof(T);

  Batch raw;

  Vec() = default;
  Vec(Batch batch) : raw(batch) {}  // NOLINT(google-explicit-constructor)
  template <class Number>
  requires std::is_arithmetic_v<Number> Vec(Number value)  // NOLINT(google-explicit-constructor)
      : raw(static_cast<T>(value)) {}

  static Vec smallest_normal() { return std::numeric_limits<T>::min(); }
  static Vec highest() {
    return std::is_integral_v<T> ? std::numeric_limits<T>::max() : std::numeric_limits<T>::infinity();
  }
  static Vec lowest() { return std::is_integral_v<T> ? Vec(std::numeric_limits<T>::min()) : -highest(); }
  static Vec epsilon() { return std::numeric_limits<T>::epsilon(); }

  friend Vec operator+(Vec a, Vec b) { return a.raw + b.raw; }
  friend Vec operator-(Vec a, Vec b) { return a.raw - b.raw; }
  // On NEON xsimd would multiply by an estimate of the reciprocal.
  friend Vec operator/(Vec a, Vec b) requires std::is_floating_point_v<T> {
    return Batch(a.raw.data / b.raw.data);
  }
  // Only floats have a vector division, and theirs truncates to the exact quotient of narrower integers.
  friend Vec operator/(Vec a, Vec b) requires std::is_integral_v<T> {
    using Divided = std::conditional_t<sizeof(T) == 8, T, std::conditional_t<sizeof(T) == 4, double, float>>;
    auto lanes = std::bit_cast<std::array<T, kLanes>>(a);
    const auto divisors = std::bit_cast<std::array<T, kLanes>>(b);
#pragma GCC unroll 1
    for (int i = 0; i < kLanes; ++i) lanes[i] = static_cast<T>(Divided(lanes[i]) / Divided(divisors[i]));
    return std::bit_cast<Vec>(lanes);
  }
  friend Vec operator-(Vec a) {
    // xsimd may subtract from zero, which cannot give a negative zero.
    if constexpr (std::is_floating_point_v<T>) return a.raw ^ Batch(T{-0.0});
    return Batch(T{0}) - a.raw;
  }
  friend Vec operator*(Vec a, Vec b) {
    if constexpr (std::is_integral_v<T>) {
      // Where there is no such instruction xsimd multiplies lane by lane; the compiler widens instead.
      using Wrapping = typename NativeOf<std::make_unsigned_t<T>, kLanes>::Type;
      return std::bit_cast<Vec>(std::bit_cast<Wrapping>(a) * std::bit_cast<Wrapping>(b));
    } else {
      return a.raw * b.raw;
    }
  }

  friend Vec operator&(Vec a, Vec b) { return a.raw & b.raw; }
  friend Vec operator|(Vec a, Vec b) { return a.raw | b.raw; }
  friend Vec operator^(Vec a, Vec b) { return a.raw ^ b.raw; }
  friend Vec operator<<(Vec a, int count) { return a.raw << count; }
  friend Vec operator>>(Vec a, int count) { return a.raw >> count; }
  friend Vec operator<<(Vec a, Vec counts) {
    using Wrapping = typename NativeOf<std::make_unsigned_t<T>, kLanes>::Type;
    return std::bit_cast<Vec>(std::bit_cast<Wrapping>(a) << std::bit_cast<Wrapping>(counts));
  }
  friend Vec operator>>(Vec a, Vec counts) {
    using Own = typename NativeOf<T, kLanes>::Type;
    return std::bit_cast<Vec>(std::bit_cast<Own>(a) >> std::bit_cast<Own>(counts));
  }

  friend Mask<T> operator==(Vec a, Vec b) { return {a.raw == b.raw}; }
  friend Mask<T> operator!=(Vec a, Vec b) { return {a.raw != b.raw}; }
  friend Mask<T> operator<(Vec a, Vec b) { return {a.raw < b.raw}; }
  friend Mask<T> operator<=(Vec a, Vec b) { return {a.raw <= b.raw}; }
  friend Mask<T> operator>(Vec a, Vec b) { return b < a; }
  friend Mask<T> operator>=(Vec a, Vec b) { return b <= a; }
};

template <class T> constexpr bool kIsReal = std::is_floating_point_v<T>;
template <class T> using BitsOf = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
template <class T> using FloatOf = std::conditional_t<sizeof(T) == 4, float, double>;

template <class To, class From> Vec<To> reinterpret(Vec<From> x) { return xsimd::bitwise_cast<To>(x.raw); }
template <class T> Vec<BitsOf<T>> as_bits(Vec<T> x) { return reinterpret<BitsOf<T>>(x); }
template <class T> Vec<FloatOf<T>> as_float(Vec<T> bits) { return reinterpret<FloatOf<T>>(bits); }

template <class T> Vec<T> select(Mask<T> mask, Vec<T> a, Vec<T> b) {
  return xsimd::select(mask.raw, a.raw, b.raw);
}

template <class T> Vec<T> abs(Vec<T> x) {
  if constexpr (std::is_unsigned_v<T>) {
    return x;
  } else if constexpr (kIsReal<T>) {
    return xsimd::abs(x.raw);
  } else {
    return select(x < 0, -x, x);
  }
}

template <class T> Vec<T> copysign(Vec<T> x, Vec<T> sign) { return xsimd::copysign(x.raw, sign.raw); }
template <class T> Vec<T> sqrt(Vec<T> x) { return xsimd::sqrt(x.raw); }
#ifdef TOPS_NEON
inline Vec<float> sqrt(Vec<float> x) {
  return Vec<float>::Batch(vsqrtq_f32(x.raw));
}  // xsimd's is an estimate
#endif
template <class T> Vec<T> fma(Vec<T> a, Vec<T> b, Vec<T> c) { return xsimd::fma(a.raw, b.raw, c.raw); }

// An fma whose result is exact when its terms cancel, even on SSE2, which has no such instruction.
template <class T> Vec<T> exact_fma(Vec<T> a, Vec<T> b, Vec<T> c) {
#ifdef TOPS_SSE2
  // Dekker's product: the halves of the factors multiply without rounding.
  const auto upper = [](Vec<T> x) {
    return as_float(as_bits(x) & (~BitsOf<T>{0} << (sizeof(T) == 4 ? 12 : 27)));
  };
  const Vec<T> product = a * b;
  const Vec<T> a_low = a - upper(a);
  const Vec<T> b_low = b - upper(b);
  return (product + c) +
         (((upper(a) * upper(b) - product) + upper(a) * b_low + a_low * upper(b)) + a_low * b_low);
#else
  return fma(a, b, c);
#endif
}

// Clamps. Each is one instruction on x86, whose min and max return a fixed operand if either is NaN.
template <class T> Vec<T> at_least(Vec<T> x, Vec<T> bound) {
#ifdef TOPS_NEON
  return select(x < bound, bound, x);
#else
  return xsimd::max(x.raw, bound.raw);
#endif
}

template <class T> Vec<T> at_most(Vec<T> x, Vec<T> bound) {
#ifdef TOPS_NEON
  return select(x > bound, bound, x);
#else
  return xsimd::min(x.raw, bound.raw);
#endif
}

template <class Function, class T>
[[gnu::noinline, gnu::cold]] Vec<T> each_lane(Function function, Vec<T> x) {
  auto lanes = std::bit_cast<std::array<T, Vec<T>::kLanes>>(x);
  for (T& lane : lanes) lane = function(lane);
  return std::bit_cast<Vec<T>>(lanes);
}

template <class T> Mask<T> isnan(Vec<T> x) { return x != x; }  // NOLINT(misc-redundant-expression)
template <class T> Mask<T> isinf(Vec<T> x) {
  if constexpr (kIsReal<T>) return abs(x) == std::numeric_limits<T>::infinity();
  return isnan(x);
}
template <class T> Mask<T> isfinite(Vec<T> x) {
  if constexpr (kIsReal<T>) return abs(x) <= std::numeric_limits<T>::max();
  return !isnan(x);
}

// On SSE2 and NEON xsimd rounds through an integer, which drops the sign of a zero.
template <class T, class Rounding> Vec<T> round_with(Vec<T> x, Rounding rounding) {
  if constexpr (!kIsReal<T>) {
    return x;
  } else if constexpr (sizeof(x) == 16) {
    return copysign(Vec<T>(rounding(x.raw)), x);
  } else {
    return rounding(x.raw);
  }
}
template <class T> Vec<T> floor(Vec<T> x) {
  return round_with(x, [](auto raw) { return xsimd::floor(raw); });
}
template <class T> Vec<T> ceil(Vec<T> x) {
  return round_with(x, [](auto raw) { return xsimd::ceil(raw); });
}
template <class T> Vec<T> trunc(Vec<T> x) {
  return round_with(x, [](auto raw) { return xsimd::trunc(raw); });
}
template <class T> Vec<T> rint(Vec<T> x) {
  return round_with(x, [](auto raw) { return xsimd::nearbyint(raw); });
}

template <class T> Vec<T> max_unordered(Vec<T> a, Vec<T> b) { return xsimd::max(a.raw, b.raw); }

// x86's min returns a fixed operand when the two are equal or unordered, so calling it in both orders yields
// both. ORing their bits then gives -0 for a pair of zeros, and a NaN if either is one.
template <class T> Vec<T> minimum(Vec<T> a, Vec<T> b) {
  if constexpr (kIsReal<T>) return xsimd::min(a.raw, b.raw) | xsimd::min(b.raw, a.raw);
  return xsimd::min(a.raw, b.raw);
}
template <class T> Vec<T> maximum(Vec<T> a, Vec<T> b) {
  if constexpr (kIsReal<T>) return -minimum(-a, -b);
  return xsimd::max(a.raw, b.raw);
}

// Without their signs, floats sort as their bits do, with NaN on top.
template <class T> Vec<T> max_magnitude(Vec<T> magnitude, Vec<T> x) {
  using Signed = std::make_signed_t<BitsOf<T>>;
  return reinterpret<T>(maximum(reinterpret<Signed>(magnitude), reinterpret<Signed>(abs(x))));
}

namespace detail {

template <class T> constexpr int kFractionBits = std::numeric_limits<T>::digits - 1;
template <class T> constexpr int kBias = std::numeric_limits<T>::max_exponent - 1;
// The float whose last place is 1: whole numbers added to it appear in its low bits.
template <class T> constexpr T kWhole = static_cast<T>(BitsOf<T>{1} << kFractionBits<T>);

template <class T> Vec<T> normalised(Vec<T> x) {
  return select(x < Vec<T>::smallest_normal(), x * kWhole<T>, x);
}

}  // namespace detail

template <class T> Vec<T> two_to(Vec<T> n) {
  using namespace detail;
  return as_float(as_bits(n + (kWhole<T> + kBias<T>)) << kFractionBits<T>);
}

template <class T> Vec<T> exponent(Vec<T> x) {
  using namespace detail;
  const Vec<T> whole = kWhole<T>;
  const Vec<T> biased = as_float((as_bits(normalised(x)) >> kFractionBits<T>) | as_bits(whole)) - whole;
  return biased -
         select(x < Vec<T>::smallest_normal(), Vec<T>(kBias<T> + kFractionBits<T>), Vec<T>(kBias<T>));
}

template <class T> Vec<T> mantissa(Vec<T> x) {
  constexpr BitsOf<T> kFraction = (BitsOf<T>{1} << detail::kFractionBits<T>)-1;
  return as_float((as_bits(detail::normalised(x)) & kFraction) | as_bits(Vec<T>(1)));
}

// x 2^n, as two multiplications, since 2^n itself may be out of range where the result is not.
template <class T> Vec<T> scale2(Vec<T> x, Vec<T> n) {
  using namespace detail;
  const auto both = as_bits(n + (kWhole<T> + 2 * kBias<T>));  // the sum of the steps' biased exponents
  const auto first = both >> 1;
  return x * as_float(first << kFractionBits<T>) * as_float((both - first) << kFractionBits<T>);
}

#ifdef TOPS_AVX512
inline Vec<float> exponent(Vec<float> x) { return Vec<float>::Batch(_mm512_getexp_ps(x.raw)); }
inline Vec<float> mantissa(Vec<float> x) {
  return Vec<float>::Batch(_mm512_getmant_ps(x.raw, _MM_MANT_NORM_1_2, _MM_MANT_SIGN_zero));
}
inline Vec<float> scale2(Vec<float> x, Vec<float> n) {
  return Vec<float>::Batch(_mm512_scalef_ps(x.raw, n.raw));
}
inline Vec<double> exponent(Vec<double> x) { return Vec<double>::Batch(_mm512_getexp_pd(x.raw)); }
inline Vec<double> mantissa(Vec<double> x) {
  return Vec<double>::Batch(_mm512_getmant_pd(x.raw, _MM_MANT_NORM_1_2, _MM_MANT_SIGN_zero));
}
inline Vec<double> scale2(Vec<double> x, Vec<double> n) {
  return Vec<double>::Batch(_mm512_scalef_pd(x.raw, n.raw));
}
#endif

inline Vec<uint64_t> popcount(Vec<uint64_t> x) {
  using Batch = Vec<uint64_t>::Batch;
  [[maybe_unused]] constexpr uint64_t kNibbles = 0x0f0f0f0f0f0f0f0fU;
#if defined(TOPS_NEON)
  return Batch(vpaddlq_u32(vpaddlq_u16(vpaddlq_u8(vcntq_u8(vreinterpretq_u8_u64(x.raw))))));
#elif defined(TOPS_SSE2)
  const Vec<uint64_t> pairs = x - ((x >> 1) & 0x5555555555555555U);
  const Vec<uint64_t> nibbles = (pairs & 0x3333333333333333U) + ((pairs >> 2) & 0x3333333333333333U);
  return Batch(_mm_sad_epu8(((nibbles + (nibbles >> 4)) & kNibbles).raw, Batch(0)));
#else
  // Each nibble looks up its count. The last step takes differences, so the high nibbles' counts are negated.
  const __m128i counts = _mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4);
  const __m128i above = _mm_add_epi8(_mm_set1_epi8(4), counts);
  const __m128i below = _mm_sub_epi8(_mm_set1_epi8(4), counts);
  const Batch low = (x & kNibbles).raw;
  const Batch high = ((x >> 4) & kNibbles).raw;
#ifdef TOPS_AVX512
  return Batch(_mm512_sad_epu8(_mm512_shuffle_epi8(_mm512_broadcast_i32x4(above), low),
                               _mm512_shuffle_epi8(_mm512_broadcast_i32x4(below), high)));
#else
  return Batch(_mm256_sad_epu8(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(above), low),
                               _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(below), high)));
#endif
#endif
}

// ---- Shuffles. Formulas never use them.

// 0, 1, 2, ...
template <class T> TOPS_INLINE Vec<T> lane_numbers() {
  std::array<T, Vec<T>::kLanes> numbers;
  for (int i = 0; i < Vec<T>::kLanes; ++i) numbers[i] = static_cast<T>(i);
  return std::bit_cast<Vec<T>>(numbers);
}

template <class T, int Lanes = Vec<T>::kLanes> using Native = typename NativeOf<T, Lanes>::Type;

// Lane i of the result is lane Index::of(i, lanes) of a and b laid end to end.
template <class Index, class N> TOPS_INLINE N shuffle(N a, N b) {
  constexpr int kLanes = sizeof(a) / sizeof(a[0]);
  return [&]<int... I>(std::integer_sequence<int, I...>) {
    return __builtin_shufflevector(a, b, Index::of(I, kLanes)...);
  }
  (std::make_integer_sequence<int, kLanes>());
}
template <class Index, class T> TOPS_INLINE Vec<T> shuffle(Vec<T> a, Vec<T> b) {
  return std::bit_cast<Vec<T>>(shuffle<Index>(std::bit_cast<Native<T>>(a), std::bit_cast<Native<T>>(b)));
}

// Alternate lanes of a and b, from their low (0) or high (1) halves.
template <int Half> struct Zip {
  static constexpr int of(int i, int lanes) { return Half * lanes / 2 + i / 2 + (i % 2) * lanes; }
};
// The even (0) or odd (1) lanes of a, then of b.
template <int Parity> struct Unzip {
  static constexpr int of(int i, int /*lanes*/) { return 2 * i + Parity; }
};
// Each lane of a swapped with the one that is `Distance` away.
template <int Distance> struct Butterfly {
  static constexpr int of(int i, int /*lanes*/) { return i ^ Distance; }
};

}  // namespace tops::cpu
