// Instructions that multiply the narrow elements within 32-bit words and add up the products. They know
// nothing of how the elements were quantised. Ask features.h before running one that the tier does not
// promise.
//
// Most are in assembly, since an intrinsic could only be inlined into kernels that all carry its target
// attribute, which a template cannot have for some arguments alone. Kernels take these structs as template
// arguments, so that a test can put software models in their place.
#pragma once

#include "backends/cpu/simd/simd.h"

namespace tops::cpu::narrow {

// A register's worth of elements. It may be narrower than the tier's Vec.
template <int Bytes> struct Registers {
  static constexpr int kBytes = Bytes;
  using Words = Native<int32_t, Bytes / 4>;
  using Shorts = Native<int16_t, Bytes / 2>;
  using UnsignedShorts = Native<uint16_t, Bytes / 2>;
  using UnsignedWords = Native<uint32_t, Bytes / 4>;
  using Floats = Native<float, Bytes / 4>;
};

// The operand of LDTILECFG.
struct alignas(64) TileShapes {
  uint8_t palette = 1;
  std::array<uint8_t, 15> reserved = {};
  std::array<uint16_t, 16> row_bytes = {};
  std::array<uint8_t, 16> rows = {};
};

#ifdef TOPS_NEON

// GNU as takes these extensions only on Armv8.2, so a build for an earlier processor must name that too.
#if defined(__clang__) || defined(__ARM_FEATURE_DOTPROD)
#define TOPS_ARM_DOT_PRODUCTS ".arch_extension dotprod\n\t.arch_extension bf16\n\t"
#else
#define TOPS_ARM_DOT_PRODUCTS ".arch armv8.2-a+dotprod+bf16\n\t"
#endif

struct Neon : Registers<16> {
  static constexpr int kRegisters = 32;

  TOPS_INLINE static Floats fma(Floats sum, Floats a, Floats b) { return vfmaq_f32(sum, a, b); }

  // SDOT: four int8 in each word.
  TOPS_INLINE static Words add_byte_quads(Words sum, Words a, Words b) {
    asm(TOPS_ARM_DOT_PRODUCTS "sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(a), "w"(b));
    return sum;
  }

  // BFDOT: two bfloat16 in each word. It rounds to odd, and takes subnormals as zero.
  TOPS_INLINE static Floats add_bfloat_pairs(Floats sum, Words a, Words b) {
    asm(TOPS_ARM_DOT_PRODUCTS "bfdot %0.4s, %1.8h, %2.8h" : "+w"(sum) : "w"(a), "w"(b));
    return sum;
  }
};

#elif defined(TOPS_SSE2)

struct Sse2 : Registers<16> {
  static constexpr int kRegisters = 16;

  TOPS_INLINE static Floats fma(Floats sum, Floats a, Floats b) { return sum + a * b; }

  // PMADDWD and PADDD: two int16 in each word.
  TOPS_INLINE static Words add_short_pairs(Words sum, Words a, Words b) {
    asm("pmaddwd %2, %1\n\tpaddd %1, %0" : "+x"(sum), "+&x"(a) : "x"(b));
    return sum;
  }
};

#else

// A product and its sum are one statement, or GCC would do all of a tile's products before any of its sums,
// and run out of registers.
template <int Bytes> struct Avx : Registers<Bytes> {
  using Words = typename Registers<Bytes>::Words;
  using Shorts = typename Registers<Bytes>::Shorts;
  using Floats = typename Registers<Bytes>::Floats;
  static constexpr int kRegisters = Bytes == 64 ? 32 : 16;

  TOPS_INLINE static Floats fma(Floats sum, Floats a, Floats b) {
    asm("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
  }

  // VPMADDWD and VPADDD: two int16 in each word.
  TOPS_INLINE static Words add_short_pairs(Words sum, Words a, Words b) {
    Words products;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(sum), "=&v"(products) : "v"(a), "v"(b));
    return sum;
  }

  // VPMADDUBSW: two bytes in each int16. The two products' sum saturates.
  TOPS_INLINE static Shorts byte_pairs(Words signed_bytes, Words unsigned_bytes) {
    Shorts products;
    asm("vpmaddubsw %2, %1, %0" : "=v"(products) : "v"(unsigned_bytes), "v"(signed_bytes));
    return products;
  }

  // The same and VPADDW, which wraps.
  TOPS_INLINE static Shorts add_byte_pairs(Shorts sum, Words signed_bytes, Words unsigned_bytes) {
    Shorts products;
    asm("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0"
        : "+v"(sum), "=&v"(products)
        : "v"(unsigned_bytes), "v"(signed_bytes));
    return sum;
  }

  // VPDPBUSD: four bytes in each word. Its 256-bit form is AVX-VNNI's, which reaches only 16 registers.
  TOPS_INLINE static Words add_byte_quads(Words sum, Words unsigned_bytes, Words signed_bytes) {
    if constexpr (Bytes == 32) {
      asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(unsigned_bytes), "x"(signed_bytes));
    } else {
      asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(unsigned_bytes), "v"(signed_bytes));
    }
    return sum;
  }

  // VDPBF16PS: two bfloat16 in each word. It takes subnormals as zero.
  TOPS_INLINE static Floats add_bfloat_pairs(Floats sum, Words a, Words b) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
  }
};

// AMX's eight tile registers, by number. The compiler knows nothing of them, so every statement is volatile.
// One that touches memory says so: with its own intrinsic, GCC 12 drops the stores that fill a TileShapes.
struct Amx {
  TOPS_INLINE static void configure(const TileShapes& shapes) {
    asm volatile("ldtilecfg %0" : : "m"(shapes) : "memory");
  }
  TOPS_INLINE static void release() { asm volatile("tilerelease"); }

  template <int Tile> TOPS_INLINE static void zero() { asm volatile("tilezero %%tmm%c0" : : "i"(Tile)); }
  template <int Tile> TOPS_INLINE static void load(const std::byte* from, int64_t stride) {
    asm volatile("tileloadd (%1,%2,1), %%tmm%c0" : : "i"(Tile), "r"(from), "r"(stride) : "memory");
  }
  template <int Tile> TOPS_INLINE static void store(std::byte* to, int64_t stride) {
    asm volatile("tilestored %%tmm%c0, (%1,%2,1)" : : "i"(Tile), "r"(to), "r"(stride) : "memory");
  }

  // Sum += A B, where a row of B has one word of each column. TDPBSSD takes int8, and TDPBF16PS bfloat16.
  template <int Sum, int A, int B> TOPS_INLINE static void add_byte_products() {
    asm volatile("tdpbssd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sum), "i"(A), "i"(B));
  }
  template <int Sum, int A, int B> TOPS_INLINE static void add_bfloat_products() {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sum), "i"(A), "i"(B));
  }
};

#endif

}  // namespace tops::cpu::narrow
