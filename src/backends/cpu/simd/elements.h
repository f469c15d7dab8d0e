// Elements in memory, and their loads and stores as vectors.
#pragma once

#include <array>
#include <cstring>

#include "backends/cpu/simd/bytes.h"
#include "backends/cpu/simd/formulas.h"
#include "base/dtype.h"

namespace tops::cpu {

using formula::BFloat16;
using formula::Boolean;
using formula::ExactNumber;
using formula::Float16;

// Calls visit(std::type_identity<T>) for each element type that this build has loops for, and for
// ExactNumber.
template <class Visit> constexpr void for_each_element(Visit visit) {
#define TOPS_VISIT(code, T) \
  if constexpr (is_compiled(code)) visit(std::type_identity<T>());
  TOPS_ELEMENT_TYPES(TOPS_VISIT)
#undef TOPS_VISIT
  visit(std::type_identity<ExactNumber>());
}

// Likewise, with the storage types too.
template <class Visit> constexpr void for_each_stored(Visit visit) {
  for_each_element(visit);
#define TOPS_VISIT(code, T) \
  if constexpr (is_compiled(code)) visit(std::type_identity<T>());
  TOPS_STORAGE_TYPES(TOPS_VISIT)
#undef TOPS_VISIT
}

template <class T> inline constexpr tops_dtype kDtypeOf = kExactType;
#define TOPS_DTYPE_OF(code, T) template <> inline constexpr tops_dtype kDtypeOf<T> = (code);
TOPS_ELEMENT_TYPES(TOPS_DTYPE_OF)
TOPS_STORAGE_TYPES(TOPS_DTYPE_OF)
#undef TOPS_DTYPE_OF

template <class T> constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

// The vector in which an element type computes.
template <class T> struct VectorFor { using Type = Vec<std::conditional_t<kIsHalf<T>, float, T>>; };
template <> struct VectorFor<ExactNumber> { using Type = formula::Exact<Vec<double>>; };
template <class T> using VectorOf = typename VectorFor<T>::Type;

template <class V> inline constexpr int kLanesOf = V::kLanes;
template <class V> inline constexpr int kLanesOf<formula::Exact<V>> = V::kLanes;

namespace detail {

template <class Raw> TOPS_INLINE Raw read(const void* from) {
  Raw raw;
  std::memcpy(&raw, from, sizeof(raw));
  return raw;
}
template <class Raw> TOPS_INLINE void write(void* to, Raw raw) { std::memcpy(to, &raw, sizeof(raw)); }

// Narrow integers, widened to 32 bits. GCC 12 makes poor code of the portable form.
template <class T> TOPS_INLINE Vec<int32_t> load_widened(const T* from) {
  using Batch = Vec<int32_t>::Batch;
#if defined(TOPS_AVX512)
  if constexpr (sizeof(T) == 2) return Batch(_mm512_cvtepu16_epi32(read<__m256i>(from)));
  if constexpr (std::is_signed_v<T>) return Batch(_mm512_cvtepi8_epi32(read<__m128i>(from)));
  return Batch(_mm512_cvtepu8_epi32(read<__m128i>(from)));
#elif defined(TOPS_AVX2)
  if constexpr (sizeof(T) == 2) return Batch(_mm256_cvtepu16_epi32(read<__m128i>(from)));
  if constexpr (std::is_signed_v<T>) return Batch(_mm256_cvtepi8_epi32(_mm_loadu_si64(from)));
  return Batch(_mm256_cvtepu8_epi32(_mm_loadu_si64(from)));
#elif defined(TOPS_SSE2)
  if constexpr (sizeof(T) == 2) return Batch(_mm_unpacklo_epi16(_mm_loadu_si64(from), _mm_setzero_si128()));
  const __m128i bytes = _mm_cvtsi32_si128(read<int32_t>(from));
  const __m128i words = _mm_unpacklo_epi8(bytes, bytes);
  const __m128i repeated = _mm_unpacklo_epi16(words, words);
  return Batch(std::is_signed_v<T> ? _mm_srai_epi32(repeated, 24) : _mm_srli_epi32(repeated, 24));
#else
  return Batch(__builtin_convertvector(read<Native<T, 4>>(from), int32x4_t));
#endif
}

// Every lane must fit 16 bits.
TOPS_INLINE void store_narrowed(void* to, Vec<uint32_t> x) {
#if defined(TOPS_AVX512)
  write(to, _mm512_cvtepi32_epi16(x.raw));
#elif defined(TOPS_AVX2)
  write(to, _mm_packus_epi32(_mm256_castsi256_si128(x.raw), _mm256_extracti128_si256(x.raw, 1)));
#elif defined(TOPS_SSE2)
  const __m128i extended = _mm_srai_epi32(_mm_slli_epi32(x.raw, 16), 16);
  _mm_storeu_si64(to, _mm_packs_epi32(extended, extended));
#else
  write(to, vmovn_u32(x.raw));
#endif
}

#ifdef TOPS_AVX2
TOPS_INLINE __m256i first_lanes(int64_t count) {
  return _mm256_cmpgt_epi32(_mm256_set1_epi32(static_cast<int>(count)),
                            _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}
#endif

template <class V, class T> inline constexpr bool kIsOwnVector = false;
template <class T> inline constexpr bool kIsOwnVector<Vec<T>, T> = true;

struct HighHalves {
  static constexpr int of(int i, int lanes) { return (2 * i + 1) % lanes; }
};

// Expands each bit of a byte to a byte of 0 or 1.
inline constexpr std::array<uint64_t, 256> kBitsToBytes = [] {
  std::array<uint64_t, 256> table{};
  for (uint64_t bits = 0; bits < table.size(); ++bits) {
    for (int i = 0; i < 8; ++i) table[bits] |= ((bits >> i) & 1) << (8 * i);
  }
  return table;
}();

}  // namespace detail

// One vector of type V. 8-bit integers can be read as floats; otherwise V is the element's own vector.
template <class V, class T> TOPS_INLINE V load_as(const T* from) {
  using namespace detail;
  if constexpr (std::is_same_v<T, ExactNumber>) {
    const auto low = read<Vec<double>>(from);
    const auto high = read<Vec<double>>(from + Vec<double>::kLanes / 2);
    return V(shuffle<Unzip<0>>(low, high), shuffle<Unzip<1>>(low, high));
  } else if constexpr (kIsHalf<T>) {
    if constexpr (std::is_same_v<T, Float16>) {
#if defined(TOPS_AVX512)
      return typename V::Batch(_mm512_cvtph_ps(read<__m256i>(from)));
#elif defined(TOPS_AVX2)
      return typename V::Batch(_mm256_cvtph_ps(read<__m128i>(from)));
#elif defined(TOPS_NEON)
      return typename V::Batch(vcvt_f32_f16(read<float16x4_t>(from)));
#endif
    }
    return T::decode(reinterpret<uint32_t>(load_widened(reinterpret_cast<const uint16_t*>(from))));
  } else if constexpr (std::is_same_v<V, Vec<float>> && sizeof(T) == 1) {
    return xsimd::to_float(load_widened(from).raw);
  } else {
    static_assert(std::is_same_v<V, Vec<T>>);
    return V::Batch::load_unaligned(from);
  }
}

template <class T> TOPS_INLINE VectorOf<T> load(const T* from) { return load_as<VectorOf<T>>(from); }

// The first `count` lanes, and zeros after them. Reads nothing past the elements.
template <class V, class T> TOPS_INLINE V load_first(const T* from, int64_t count) {
#if defined(TOPS_AVX512)
  if constexpr (detail::kIsOwnVector<V, T>)
    return std::bit_cast<V>(_mm512_maskz_loadu_epi8(_bzhi_u64(~0ULL, count * sizeof(T)), from));
#elif defined(TOPS_AVX2)
  if constexpr (detail::kIsOwnVector<V, T> && sizeof(T) >= 4) {
    return std::bit_cast<V>(
        _mm256_maskload_ps(reinterpret_cast<const float*>(from), detail::first_lanes(count * sizeof(T) / 4)));
  }
#else
  if constexpr (detail::kIsOwnVector<V, T> && sizeof(T) >= 4) {
    Native<T> lanes = {};
    for (int i = 0; i < V::kLanes; ++i) lanes[i] = i < count ? from[i] : T{0};
    return std::bit_cast<V>(lanes);
  }
#endif
  alignas(kCacheLine) std::array<T, std::max<size_t>(kLanesOf<V>, kCacheLine / sizeof(T))> padded;
  copy_padded(reinterpret_cast<std::byte*>(padded.data()), sizeof(padded),
              reinterpret_cast<const std::byte*>(from), count * sizeof(T));
  return load_as<V>(padded.data());
}

template <class T> TOPS_INLINE void store(T* to, VectorOf<T> x) {
  using namespace detail;
  if constexpr (std::is_same_v<T, ExactNumber>) {
    store(reinterpret_cast<double*>(to), shuffle<Zip<0>>(x.rounded, x.rest));
    store(reinterpret_cast<double*>(to + Vec<double>::kLanes / 2), shuffle<Zip<1>>(x.rounded, x.rest));
  } else if constexpr (kIsHalf<T>) {
    if constexpr (std::is_same_v<T, Float16>) {
#if defined(TOPS_AVX512)
      return write(to, _mm512_cvtps_ph(x.raw, _MM_FROUND_TO_NEAREST_INT));
#elif defined(TOPS_AVX2)
      return write(to, _mm256_cvtps_ph(x.raw, _MM_FROUND_TO_NEAREST_INT));
#elif defined(TOPS_NEON)
      return write(to, vcvt_f16_f32(x.raw));
#endif
    }
#ifdef TOPS_AVX512
    if constexpr (std::is_same_v<T, BFloat16>) {
      const auto halves = reinterpret<uint16_t>(T::encode_high(x));
      return write(to, _mm512_castsi512_si256(shuffle<HighHalves>(halves, halves).raw));
    }
#endif
    store_narrowed(to, T::encode(x));
  } else {
    x.raw.store_unaligned(to);
  }
}

template <class T> TOPS_INLINE void store_first(T* to, VectorOf<T> x, int64_t count) {
#if defined(TOPS_AVX512)
  if constexpr (std::is_arithmetic_v<T>)
    return _mm512_mask_storeu_epi8(to, _bzhi_u64(~0ULL, count * sizeof(T)), std::bit_cast<__m512i>(x));
#elif defined(TOPS_AVX2)
  if constexpr (std::is_arithmetic_v<T> && sizeof(T) >= 4) {
    return _mm256_maskstore_ps(reinterpret_cast<float*>(to), detail::first_lanes(count * sizeof(T) / 4),
                               std::bit_cast<__m256>(x));
  }
#else
  if constexpr (std::is_arithmetic_v<T> && sizeof(T) >= 4) {
    for (int i = 0; i < Vec<T>::kLanes; ++i) {
      if (i < count) to[i] = std::bit_cast<Native<T>>(x)[i];
    }
    return;
  }
#endif
  alignas(64) std::array<T, kLanesOf<VectorOf<T>>> lanes;
  store(lanes.data(), x);
  copy_bytes(reinterpret_cast<std::byte*>(to), reinterpret_cast<std::byte*>(lanes.data()), count * sizeof(T));
}

// A byte of 0 or 1 for each lane.
template <class T> TOPS_INLINE void store(Boolean* to, Mask<T> mask) {
  using namespace detail;
  if constexpr (sizeof(T) == 1) {
    store(reinterpret_cast<T*>(to), select(mask, Vec<T>(1), Vec<T>(0)));
  } else {
#ifdef TOPS_AVX512
    const __m256i bytes = _mm256_maskz_mov_epi8(mask.raw.data, _mm256_set1_epi8(1));
    if constexpr (sizeof(T) == 2) write(to, bytes);
    if constexpr (sizeof(T) == 4) write(to, _mm256_castsi256_si128(bytes));
    if constexpr (sizeof(T) == 8) _mm_storeu_si64(to, _mm256_castsi256_si128(bytes));
#else
    const uint64_t bits = mask.bits();
    for (int i = 0; i < Vec<T>::kLanes; i += 8) {
      std::memcpy(to + i, &kBitsToBytes[(bits >> i) & 0xff], std::min(Vec<T>::kLanes, 8));
    }
#endif
  }
}

}  // namespace tops::cpu
