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
// VPMADDUBSW, whose sums stay in int16 for as many quads as they fit. Not even two products of whole bytes
// do, so those go a nibble at a time.
struct BytePairs {
  static constexpr int shift(int /*bits*/) { return 0; }

  template <int Bits, int Quads, int Rows>
  static void add(Words (&sums)[Rows][kVectors], auto codes, auto x) {
    if constexpr (Bits == 8) {
      add_chains<Quads, Quads>(
          sums, [=](int v, int i) { return codes(v, i) & 0x0f0f0f0f; }, x, 1);
      add_chains<Quads, Quads>(
          sums, [=](int v, int i) { return codes(v, i) >> 4 & 0x0f0f0f0f; }, x, 16);
    } else {
      add_chains<Quads, std::min(Quads, 128 >> Bits)>(sums, codes, x, 1);
    }
  }

 private:
  template <int Quads, int Chain, int Rows>
  static void add_chains(Words (&sums)[Rows][kVectors], auto codes, auto x, int32_t weight) {
    TOPS_UNROLL for (int first = 0; first < Quads; first += Chain) {
      Shorts chains[Rows][kVectors];
      TOPS_UNROLL for (int i = first; i < first + Chain; ++i) {
        TOPS_UNROLL for (int v = 0; v < kVectors; ++v) {
          const Words quad = codes(v, i);
          TOPS_UNROLL for (int r = 0; r < Rows; ++r) {
            chains[r][v] = i == first ? Isa::byte_pairs(x(r, i), quad)
                                      : Isa::add_byte_pairs(chains[r][v], x(r, i), quad);
          }
        }
      }
      TOPS_UNROLL for (int r = 0; r < Rows; ++r) {
        TOPS_UNROLL for (int v = 0; v < kVectors; ++v) {
          sums[r][v] = Isa::add_short_pairs(sums[r][v], std::bit_cast<Words>(chains[r][v]),
                                            Words{} + weight * 0x10001);
        }
      }
    }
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
