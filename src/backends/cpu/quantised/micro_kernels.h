// The loops that multiply a strip by a chunk of a panel.
//
// Each group's codes are multiplied and summed exactly. That sum is scaled, and added to a float32 total, one
// group after another. No other row and no other column has a part in it, so every kernel here gives the same
// bits.
#pragma once

#include "backends/cpu/quantised/config.h"
#include "backends/cpu/quantised/dots.h"
#include "backends/cpu/simd/lanes.h"
// This must follow the vector primitives.
#include "formula/blocks.h"

namespace tops::cpu::quantised {

using Floats = Vec<float>;

// One vector of a panel's block, as a reader for formula/blocks.h.
template <class Format> struct PanelBlock {
  using U = Vec<uint32_t>;
  using F = Floats;
  using HeadType = std::conditional_t<Format::kHeadBytes == 2, uint16_t, uint8_t>;

  // A float16 converts faster from memory than from a word.
  struct Head {
    operator U() const { return reinterpret<uint32_t>(detail::load_widened(at)); }  // NOLINT(*-explicit-*)
    const HeadType* at;
  };

  Head head() const {
    return {reinterpret_cast<const HeadType*>(block + Format::kBytes / 4 * kWordStride) + vector * kLanes};
  }
  U word(int n) const {
    return load(reinterpret_cast<const uint32_t*>(block + n * kWordStride) + vector * kLanes);
  }
  U nibble(int n, int i) const { return (word(n) >> (4 * i)) & 15U; }
  static F float16(Head head) { return load(reinterpret_cast<const Float16*>(head.at)); }
  static F float16(U bits) { return low_float16(bits); }
  static F number(U x) { return xsimd::to_float(reinterpret<int32_t>(x).raw); }
  static F from_bits(U bits) { return as_float(bits); }
  static U look_up(formula::Palette palette, U indices) {
    return look_up_bytes(palette.low, palette.high, indices);
  }

  // The plain formats' operands, for this block's group.
  F given_scale() const { return load(scales + vector * kLanes); }
  F given_zero() const { return load(zero_points + vector * kLanes); }

  const std::byte* block;
  int64_t vector;
  const float* scales;
  const float* zero_points;
};

#if defined(TOPS_AVX512) || defined(TOPS_AVX2)
// GCC would turn the formula's product into six shifts and additions. AVX-512 looks the nibble up instead.
template <class Format> TOPS_INLINE Vec<uint32_t> fifth_bits(PanelBlock<Format> block, int n, int i) {
  using U = Vec<uint32_t>;
  U factor = 0x02040810U;
#ifdef TOPS_AVX512
  return U::Batch(_mm512_permutexvar_epi32((block.word(n) >> (4 * i)).raw,
                                           ((lane_numbers<uint32_t>() * factor) & 0x10101010U).raw));
#else
  asm("" : "+x"(factor.raw.data));
  return (block.nibble(n, i) * factor) & 0x10101010U;
#endif
}
#endif

// What else a group has besides its scale.
enum class Offset { None, Minimum, ZeroPoint };

// A format of formula/blocks.h.
template <class Format> struct Gguf : Format {
  static constexpr Offset kOffset = Format::kHasMinimum != 0 ? Offset::Minimum : Offset::None;
  static Floats offset(auto block, int group) { return Format::minimum(block, group); }
};

// Flipping a signed code's top bit makes it unsigned, and greater by kZero.
template <int Bits, bool IsSigned> struct Plain {
  enum {
    kElements = kRunElements,
    kBytes = 4 * Bits,
    kHeadBytes = 0,
    kHeadAt = 0,
    kGroup = kElements,
    kCodeBits = Bits,
    kZero = IsSigned ? 1 << (Bits - 1) : 0
  };
  static constexpr Offset kOffset = Offset::ZeroPoint;

  static Floats scale(auto block, int /*group*/) { return block.given_scale(); }
  static Floats offset(auto block, int /*group*/) { return block.given_zero(); }
  static Vec<uint32_t> quad(auto block, int /*part*/, int i) {
    if constexpr (Bits == 8) return block.word(i) ^ (kZero * 0x01010101U);
    return formula::byte_fields(block.word(i / 2) ^ (kZero * 0x11111111U), 4 * (i % 2), 4);
  }
};

// What `expand` makes of a format: a run's quads, and then each group's scale and offset.
template <int Group, int CodeBits, int Zero, Offset Kind> struct Expanded {
  static constexpr int kQuads = kRunElements / 4;
  static constexpr int kFactors = Kind == Offset::None ? 1 : 2;
  enum {
    kElements = kRunElements,
    kBytes = 4 * (kQuads + kFactors * kRunElements / Group),
    kHeadBytes = 0,
    kGroup = Group,
    kCodeBits = CodeBits,
    kZero = Zero
  };
  static constexpr Offset kOffset = Kind;
  static_assert(kBytes * kPanelColumns <= kExpandedRunBytes);

  static Floats scale(auto block, int group) { return as_float(block.word(kQuads + kFactors * group)); }
  static Floats offset(auto block, int group) { return as_float(block.word(kQuads + kFactors * group + 1)); }
  static Vec<uint32_t> quad(auto block, int /*part*/, int i) { return block.word(i); }
};

// Calls visit(block, part) for each run of a chunk, where block(vector) gives a reader.
// Decoding is cheaper where the part is a constant, which matters only if few rows share the work.
template <class Format, bool IsUnrolled> void for_each_run(Chunk chunk, auto visit) {
  constexpr int kParts = Format::kElements / kRunElements;
  for (int64_t left = chunk.runs; left > 0; left -= kParts, chunk.blocks += Format::kBytes * kPanelColumns) {
    const auto block = [&](int vector) {
      return PanelBlock<Format>{chunk.blocks, vector, chunk.scales, chunk.zero_points};
    };
    if constexpr (IsUnrolled && kLanes > 4) {
      TOPS_UNROLL for (int part = 0; part < kParts; ++part) visit(block, part);
    } else {
#pragma GCC unroll 1
      for (int part = 0; part < kParts; ++part) visit(block, part);
    }
    if (std::is_same_v<Format, Plain<Format::kCodeBits, Format::kZero != 0>> &&
        ++chunk.runs_before == chunk.group_runs) {
      prefetch_stream(chunk.scales, kWordStride);
      chunk.runs_before = 0;
      chunk.scales += kPanelColumns;
      chunk.zero_points += kPanelColumns;
    }
  }
}

template <class Format, class To> [[gnu::flatten]] void expand(const Chunk& chunk, std::byte* to) {
  constexpr int kGroups = kRunElements / Format::kGroup;
  for_each_run<Format, true>(chunk, [&](auto block, int part) {
    TOPS_UNROLL for (int v = 0; v < kVectors; ++v) {
      const auto put = [&]<class T>(int n, Vec<T> word) {
        store(reinterpret_cast<T*>(to + n * kWordStride) + v * kLanes, word);
      };
      TOPS_UNROLL for (int i = 0; i < To::kQuads; ++i) put(i, Format::quad(block(v), part, i));
      TOPS_UNROLL for (int group = 0; group < kGroups; ++group) {
        put(To::kQuads + To::kFactors * group, Format::scale(block(v), part * kGroups + group));
        if constexpr (To::kFactors == 2)
          put(To::kQuads + 2 * group + 1, Format::offset(block(v), part * kGroups + group));
      }
    }
    to += To::kBytes * kPanelColumns;
  });
}

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array would drop the vector attribute

// Adds one group of a run to total(row, vector).
template <class Format, class Dot, int Rows>
void add_group(auto total, const Run* runs, auto block, int part, int group) {
  constexpr int kGroups = kRunElements / Format::kGroup;
  constexpr int kQuads = Format::kGroup / 4;
  const auto less_sum = [=](int r) {
    return Words{} + (kGroups == 1 ? runs[r].less_sum : runs[r].less_half_sums[group]);
  };
  const auto to_floats = [](Words x) { return Floats(xsimd::to_float(std::bit_cast<Vec<int32_t>>(x).raw)); };
  Words sums[Rows][kVectors];
  TOPS_UNROLL for (int r = 0; r < Rows; ++r) {
    TOPS_UNROLL for (Words& sum : sums[r]) sum =
        less_sum(r) * (Format::kZero - Dot::shift(Format::kCodeBits));
  }
  Dot::template add<Format::kCodeBits, kQuads>(
      sums,
      [=](int v, int i) { return std::bit_cast<Words>(Format::quad(block(v), part, group * kQuads + i)); },
      [=](int r, int i) {
        return Words{} + detail::read<int32_t>(&runs[r].codes[4 * (group * kQuads + i)]);
      });
  TOPS_UNROLL for (int v = 0; v < kVectors; ++v) {
    const Floats scale = Format::scale(block(v), part * kGroups + group);
    const Floats offset =
        Format::kOffset != Offset::None ? Format::offset(block(v), part * kGroups + group) : 0;
    TOPS_UNROLL for (int r = 0; r < Rows; ++r) {
      Floats term = to_floats(sums[r][v]);
      if constexpr (Format::kOffset == Offset::ZeroPoint) term = fma(offset, to_floats(less_sum(r)), term);
      term = term * scale;
      if constexpr (Format::kOffset == Offset::Minimum) term = fma(-offset, to_floats(less_sum(r)), term);
      Floats& sum = total(r, v);
      sum = fma(term, Floats(runs[r].step), sum);
    }
  }
}

template <class Format, class Dot, int Rows, int PrefetchLines>
[[gnu::flatten]] void multiply(const Chunk& chunk, const Tile& given) {
  constexpr bool kFitsRegisters = 2 * Rows * kVectors <= Isa::kRegisters / 2;
  Tile tile = given;  // a copy that no store can alias
  Floats held[Rows][kVectors];
  const auto stored = [&](int r, int v) -> Floats& {
    return reinterpret_cast<Floats*>(tile.sums + r * kBlockColumns)[v];
  };
  const auto total = [&](int r, int v) -> Floats& { return kFitsRegisters ? held[r][v] : stored(r, v); };
  const auto for_each_sum = [](auto visit) {
    TOPS_UNROLL for (int n = 0; n < Rows * kVectors; ++n) visit(n / kVectors, n % kVectors);
  };
  if (!tile.accumulates) {
    for_each_sum([&](int r, int v) { total(r, v) = 0; });
  } else if (kFitsRegisters) {
    for_each_sum([&](int r, int v) { held[r][v] = stored(r, v); });
  }
  for_each_run<Format, Rows == 1>(chunk, [&](auto block, int part) {
    tile.ahead.next<PrefetchLines, 3>();
    asm volatile("");  // or GCC would start a block with the prefetches of all its parts
    TOPS_UNROLL for (int group = 0; group < kRunElements / Format::kGroup; ++group)
        add_group<Format, Dot, Rows>(total, tile.strip, block, part, group);
    tile.strip += Rows;
  });
  if (kFitsRegisters) for_each_sum([&](int r, int v) { stored(r, v) = held[r][v]; });
}

// NOLINTEND(modernize-avoid-c-arrays)

template <class Format, class Dot> constexpr Config config_of() {
  constexpr int kRuns = Format::kElements / kRunElements;
  constexpr int kLines = (Format::kBytes * kPanelColumns / kRuns + kCacheLine - 1) / kCacheLine;
  constexpr int kTallLines = kPanelColumns / 4;
  using Wide = Expanded<Format::kGroup, Format::kCodeBits, Format::kZero, Format::kOffset>;
  return {{Format::kBytes, Format::kHeadAt},
          kRuns,
          multiply<Format, Dot, 1, kLines>,
          multiply<Format, Dot, kLowRows, kLines>,
          expand<Format, Wide>,
          multiply<Wide, Dot, kTallRows, kTallLines>};
}

}  // namespace tops::cpu::quantised
