#include "backends/cpu/quantised/activations.h"

#include <functional>

#include "backends/cpu/simd/lanes.h"

namespace tops::cpu::quantised {
namespace {

using V = Vec<float>;
using Codes = Vec<int32_t>;
using Half = Native<int8_t, kRunElements / 2>;

constexpr int kHalfVectors = kRunElements / 2 / V::kLanes;

TOPS_INLINE Half narrowed(const Codes* codes) {
#if defined(TOPS_AVX512)
  return std::bit_cast<Half>(_mm512_cvtepi32_epi8(codes[0].raw));
#elif defined(TOPS_NEON)
  const auto shorts = [=](int n) {
    return vcombine_s16(vmovn_s32(codes[n].raw), vmovn_s32(codes[n + 1].raw));
  };
  return std::bit_cast<Half>(vcombine_s8(vmovn_s16(shorts(0)), vmovn_s16(shorts(2))));
#else
  const auto shorts = [=](int n) {
#ifdef TOPS_AVX2
    return _mm_packs_epi32(_mm256_castsi256_si128(codes[n].raw), _mm256_extracti128_si256(codes[n].raw, 1));
#else
    return _mm_packs_epi32(codes[2 * n].raw, codes[2 * n + 1].raw);
#endif
  };
  return std::bit_cast<Half>(_mm_packs_epi16(shorts(0), shorts(1)));
#endif
}

struct EvensThenOdds {
  static constexpr int of(int i, int /*lanes*/) { return i / 8 * 8 + i % 4 * 2 + i % 8 / 4; }
};

// The sum of some signed bytes.
TOPS_INLINE int32_t sum_of(Half bytes) {
#ifdef TOPS_NEON
  return vaddlvq_s8(std::bit_cast<int8x16_t>(bytes));
#else
  const __m128i sums = _mm_sad_epu8(std::bit_cast<__m128i>(bytes) ^ _mm_set1_epi8(-128), _mm_setzero_si128());
  return _mm_cvtsi128_si32(_mm_add_epi32(sums, _mm_unpackhi_epi64(sums, sums))) - 128 * int{sizeof(Half)};
#endif
}

TOPS_INLINE void round_run(Run& to, const float* from, bool paired) {
  V largest = abs(load(from));
#pragma GCC unroll 8
  for (int i = V::kLanes; i < kRunElements; i += V::kLanes) largest = max_magnitude(largest, load(from + i));
  largest = as_float(across_lanes(as_bits(largest), [](auto a, auto b) { return maximum(a, b); }));
  // A subnormal step is rounded up, so that no code passes 127.
  V step = largest * (1.0F / 127);
  step = select(step < V::smallest_normal(), select(largest == 0, V(1), as_float(as_bits(step) + 1)), step);
  to.step = (step + (largest - largest)).raw.first();  // NOLINT(misc-redundant-expression)
#pragma GCC unroll 2
  for (int half = 0; half < 2; ++half) {
    std::array<Codes, kHalfVectors> codes;
#pragma GCC unroll 4
    for (int n = 0; n < kHalfVectors; ++n)
      codes[n] = xsimd::nearbyint_as_int((load(from + (half * kHalfVectors + n) * V::kLanes) / step).raw);
    const Half bytes = narrowed(codes.data());
    detail::write(&to.codes[half * sizeof(Half)], paired ? shuffle<EvensThenOdds>(bytes, bytes) : bytes);
    to.less_half_sums[half] = -sum_of(bytes);
  }
  to.less_sum = to.less_half_sums[0] + to.less_half_sums[1];
}

}  // namespace

[[gnu::flatten]] void round_runs(Run* to, int64_t stride, const float* from, int64_t count, bool paired) {
  for (int64_t n = 0; n < count; ++n) round_run(to[n * stride], from + n * kRunElements, paired);
}

}  // namespace tops::cpu::quantised
