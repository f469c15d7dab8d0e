// Exact dot products of a group's codes with the codes of a strip's rows, by each kind of instruction.
//
// Each `add` adds to sums[row][vector]. codes(vector, i) is the group's
// quad i, whose bytes are below 2^Bits, and x(row, i) is a row's, in every lane.
#pragma once

#include "backends/cpu/gemm/fold.h"
#include "backends/cpu/narrow/instructions.h"
#include "backends/cpu/quantised/panels.h"

namespace tops::cpu::quantised {

using Registers = narrow::Registers<sizeof(Vec<float>)>;
using Words = Registers::Words;
using Shorts = Registers::Shorts;
using UnsignedShorts = Registers::UnsignedShorts;

#if defined(TOPS_NEON)
using Isa = narrow::Neon;
#elif defined(TOPS_SSE2)
using Isa = narrow::Sse2;
#else
using Isa = narrow::Avx<sizeof(Words)>;
#endif

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array would drop the vector attribute

#ifndef TOPS_SSE2
// VNNI and SDOT.
struct ByteQuads {
  // What `add` takes from each code. Arm multiplies only signed bytes.
#ifdef TOPS_NEON
  static constexpr int shift(int bits) { return bits == 8 ? 128 : 0; }
#else
  static constexpr int shift(int /*bits*/) { return 0; }
#endif

  template <int Bits, int Quads, int Rows>
  static void add(Words (&sums)[Rows][kVectors], auto codes, auto x) {
    TOPS_UNROLL for (int i = 0; i < Quads; ++i) {
      Words quads[kVectors];
      TOPS_UNROLL for (int v = 0; v < kVectors; ++v) {
        quads[v] = codes(v, i) ^ static_cast<int32_t>(0x01010101U * shift(Bits));
      }
      TOPS_UNROLL for (int r = 0; r < Rows; ++r) {
        const Words factor = x(r, i);
        TOPS_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] =
            Isa::add_byte_quads(sums[r][v], quads[v], factor);
      }
    }
  }
};
#endif

#if defined(TOPS_AVX2) || defined(TOPS_AVX512)
// VPMADDUBSW, whose sums stay in int16 for as many quads as they fit. Not even two products of unsigned bytes
// do. So 8-bit codes are taken as signed, and their signs move to the activations.
struct BytePairs {
  static constexpr int shift(int bits) { return bits == 8 ? 128 : 0; }

  template <int Bits, int Quads, int Rows>
  static void add(Words (&sums)[Rows][kVectors], auto codes, auto x) {
    constexpr int kChain = std::clamp(128 >> Bits, 1, Quads);
    TOPS_UNROLL for (int first = 0; first < Quads; first += kChain) {
      Shorts chains[Rows][kVectors];
      TOPS_UNROLL for (int i = first; i < first + kChain; ++i) {
        TOPS_UNROLL for (int v = 0; v < kVectors; ++v) {
          const Words quad = codes(v, i) ^ static_cast<int32_t>(0x01010101U * shift(Bits));
          const Words magnitudes = Bits == 8 ? with_signs(quad, quad) : quad;
          TOPS_UNROLL for (int r = 0; r < Rows; ++r) {
            const Words factor = Bits == 8 ? with_signs(x(r, i), quad) : x(r, i);
            Shorts& chain = chains[r][v];
            chain = i == first ? Isa::byte_pairs(factor, magnitudes)
                               : Isa::add_byte_pairs(chain, factor, magnitudes);
            if (i + 1 == first + kChain)
              sums[r][v] = Isa::add_short_pairs(sums[r][v], std::bit_cast<Words>(chain), Words{} + 0x10001);
          }
        }
      }
    }
  }

 private:
  // The bytes of x, negated where those of `signs` are negative. Where those are 0, x or 0.
  static Words with_signs(Words x, Words signs) {
#ifdef TOPS_AVX512
    const auto bytes = std::bit_cast<__m512i>(x);
    const __mmask64 negative = _mm512_movepi8_mask(std::bit_cast<__m512i>(signs));
    return std::bit_cast<Words>(_mm512_mask_sub_epi8(bytes, negative, _mm512_setzero_si512(), bytes));
#else
    return std::bit_cast<Words>(_mm256_sign_epi8(std::bit_cast<__m256i>(x), std::bit_cast<__m256i>(signs)));
#endif
  }
};
#else
// Even and odd bytes, each widened to int16.
struct WidenedBytes {
  static constexpr int shift(int /*bits*/) { return 0; }

  template <int Bits, int Quads, int Rows>
  static void add(Words (&sums)[Rows][kVectors], auto codes, auto x) {
    // Rolled, since these tiers are for processors on which size matters more.
#pragma GCC unroll 1
    for (int i = 0; i < Quads; ++i) {
      UnsignedShorts quads[kVectors];
      TOPS_UNROLL for (int v = 0; v < kVectors; ++v) quads[v] = std::bit_cast<UnsignedShorts>(codes(v, i));
      TOPS_UNROLL for (int r = 0; r < Rows; ++r) {
        const Shorts even = std::bit_cast<Shorts>(std::bit_cast<UnsignedShorts>(x(r, i)) << 8) >> 8;
        const Shorts odd = std::bit_cast<Shorts>(x(r, i)) >> 8;
        TOPS_UNROLL for (int v = 0; v < kVectors; ++v) {
          sums[r][v] = add_products(add_products(sums[r][v], quads[v] & 0xff, even), quads[v] >> 8, odd);
        }
      }
    }
  }

 private:
  static Words add_products(Words sum, UnsignedShorts codes, Shorts x) {
#ifdef TOPS_NEON
    return vpadalq_s16(sum, std::bit_cast<Shorts>(codes) * x);
#else
    return Isa::add_short_pairs(sum, std::bit_cast<Words>(codes), std::bit_cast<Words>(x));
#endif
  }
};
#endif

// NOLINTEND(modernize-avoid-c-arrays)

}  // namespace tops::cpu::quantised
