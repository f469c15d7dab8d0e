// Work across a vector's lanes: merging them, giving each lane a row of a matrix, and unpacking their parts.
#pragma once

#include "backends/cpu/simd/elements.h"

namespace tops::cpu {

// The lanes merged pairwise, in every lane.
template <class T, class Merge, int Distance = Vec<T>::kLanes / 2>
TOPS_INLINE Vec<T> across_lanes(Vec<T> x, Merge merge) {
  x = merge(x, shuffle<Butterfly<Distance>>(x, x));
  if constexpr (Distance > 1) return across_lanes<T, Merge, Distance / 2>(x, merge);
  return x;
}

// Zip, within each run of `Group` lanes.
template <int Half, int Group> struct ZipInGroups {
  static constexpr int of(int i, int lanes) {
    return i / Group * Group + Half * Group / 2 + i % Group / 2 + i % 2 * lanes;
  }
};

// Shuffles are cheapest within each 16 bytes of a vector, called a segment.
template <class T> inline constexpr int kSegmentLanes = 16 / sizeof(T);

// A segment from row(first), then one from row(first + kSegmentLanes), and so on.
template <class T, int Lanes, class Row> TOPS_INLINE Native<T, Lanes> load_segments(Row row, int first) {
  if constexpr (Lanes == kSegmentLanes<T>) {
    Native<T, Lanes> segment;
    std::memcpy(&segment, row(first), sizeof(segment));
    return segment;
  } else {
#ifdef TOPS_AVX512
    // A broadcast under a mask takes no shuffle unit.
    const auto part = [&](int n) {
      return std::bit_cast<__m128i>(load_segments<T, Lanes / 4>(row, first + n * Lanes / 4));
    };
    __m512i all = _mm512_broadcast_i32x4(part(0));
    all = _mm512_mask_broadcast_i32x4(all, 0x00f0, part(1));
    all = _mm512_mask_broadcast_i32x4(all, 0x0f00, part(2));
    return std::bit_cast<Native<T, Lanes>>(_mm512_mask_broadcast_i32x4(all, 0xf000, part(3)));
#else
    const auto low = load_segments<T, Lanes / 2>(row, first);
    const auto high = load_segments<T, Lanes / 2>(row, first + Lanes / 2);
    return [&]<int... I>(std::integer_sequence<int, I...>) {
      return __builtin_shufflevector(low, high, I...);
    }
    (std::make_integer_sequence<int, Lanes>());
#endif
  }
}

// The first few columns of a matrix that has a row for each lane. row(i) is the address of row i.
template <class T, class Row> TOPS_INLINE std::array<Vec<T>, kSegmentLanes<T>> load_columns(Row row) {
  using V = Vec<T>;
  constexpr int kSide = kSegmentLanes<T>;
  std::array<V, kSide> lines;
#pragma GCC unroll 8
  for (int i = 0; i < kSide; ++i) lines[i] = std::bit_cast<V>(load_segments<T, V::kLanes>(row, i));
#pragma GCC unroll 4
  for (int round = 1; round < kSide; round *= 2) {
    const std::array<V, kSide> before = lines;
#pragma GCC unroll 4
    for (int i = 0; i < kSide / 2; ++i) {
      lines[2 * i] = shuffle<ZipInGroups<0, kSide>>(before[i], before[i + kSide / 2]);
      lines[2 * i + 1] = shuffle<ZipInGroups<1, kSide>>(before[i], before[i + kSide / 2]);
    }
  }
  return lines;
}

// The float16 in the low half of each lane.
TOPS_INLINE Vec<float> low_float16(Vec<uint32_t> x) {
#ifdef TOPS_AVX512
  return Vec<float>::Batch(_mm512_cvtph_ps(_mm512_cvtepi32_epi16(x.raw)));
#else
  std::array<Float16, Vec<float>::kLanes> halves;
  detail::store_narrowed(halves.data(), x & 0xffff);
  return load(halves.data());
#endif
}

// For each byte of `indices`, which is below 16, that byte of a table, counted from the lowest of `low`.
TOPS_INLINE Vec<uint32_t> look_up_bytes(uint64_t low, uint64_t high, Vec<uint32_t> indices) {
  using Batch = Vec<uint32_t>::Batch;
  const Native<uint64_t, 2> table = {low, high};
#if defined(TOPS_AVX512)
  return Batch(_mm512_shuffle_epi8(_mm512_broadcast_i32x4(std::bit_cast<__m128i>(table)), indices.raw));
#elif defined(TOPS_AVX2)
  return Batch(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(std::bit_cast<__m128i>(table)), indices.raw));
#elif defined(TOPS_NEON)
  return std::bit_cast<Batch>(
      vqtbl1q_u8(std::bit_cast<uint8x16_t>(table), std::bit_cast<uint8x16_t>(indices)));
#else
  auto bytes = std::bit_cast<std::array<uint8_t, 16>>(indices);
  for (uint8_t& byte : bytes) byte = std::bit_cast<std::array<uint8_t, 16>>(table)[byte];
  return std::bit_cast<Batch>(bytes);
#endif
}

}  // namespace tops::cpu
