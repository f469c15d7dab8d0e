// Decodes quantised weights into registers, four at a time.
#pragma once

namespace tops {
namespace gpu {

using Quad = Pack<Lane<float>, 4>;
using WeightRow = Offsets<int64_t, WeightArgs::kOperands>;

// Division by multiplying serves numbers below 2^31.
inline int64_t quotient_of(int64_t n, Axis axis) {
  return (n | axis.extent) >> 31 == 0 ? int64_t(divide(int32_t(n), axis)) : divide(n, axis);
}

// The reader of formula/blocks.h, for one block.
template <class Layout> struct BlockReader {
  using U = uint32_t;
  using F = Lane<float>;
  TOPS_GLOBAL const uint8_t* block;
  int64_t step;
  int32_t alignment;

  U byte(int at) const { return block[at * step]; }
  U head() const {
    return byte(Layout::kHeadAt) | (Layout::kHeadBytes == 2 ? byte(Layout::kHeadAt + 1) << 8 : 0u);
  }
  U word(int n) const {
    const int at = Layout::kBodyAt + 4 * n;
    if (alignment == 1) return byte(at) | byte(at + 1) << 8 | byte(at + 2) << 16 | byte(at + 3) << 24;
    if (alignment == 4) return *reinterpret_cast<TOPS_GLOBAL const uint32_t*>(block + at);
    TOPS_GLOBAL const uint16_t* halves = reinterpret_cast<TOPS_GLOBAL const uint16_t*>(block + at);
    return U(halves[0]) | U(halves[1]) << 16;
  }
  U nibble(int n, int i) const { return word(n) >> (4 * i) & 15u; }
  F float16(U u) const { return number_in(element_with<Float16>(u)); }
  F number(U u) const { return int32_t(u); }
  F from_bits(U u) const { return as_float(u); }
  U look_up(Palette palette, U codes) const {
    U found = 0;
    TOPS_UNROLL for (int n = 0; n < 4; ++n) {
      const U code = codes >> (8 * n) & 15u;
      found |= (U((code < 8 ? palette.low : palette.high) >> (8 * (code & 7u))) & 255u) << (8 * n);
    }
    return found;
  }
};

// The scale and the zero point of one weight in a plain format.
template <class Scales, class ZeroPoints>
TOPS_INLINE Pair<Lane<float>> plain_factors(TOPS_CONSTANT const WeightArgs& args,
                                            TOPS_THREAD const Buffers& buffers, WeightRow row,
                                            int64_t column) {
  enum { kScales = WeightArgs::kScales, kZeroPoints = WeightArgs::kZeroPoints };
  const int64_t group = quotient_of(column, args.group);
  return {load_one<float, Scales>(Operand{buffers.at[kScales], args.formats[kScales]},
                                  row.at[kScales] + group * args.steps[kScales]),
          load_one<float, ZeroPoints>(Operand{buffers.at[kZeroPoints], args.formats[kZeroPoints]},
                                      row.at[kZeroPoints] + group * args.steps[kZeroPoints])};
}

#define TOPS_NUMBER(Layout, name) kNumberOf##Layout,
enum { TOPS_BLOCK_FORMATS(TOPS_NUMBER) kBlockFormats };
#undef TOPS_NUMBER
static_assert(int(kBlockFormats) == int(kPlainFormat), "the plain formats follow GGUF's");

template <int Number, class Scales, class ZeroPoints> struct QuadDecoder {
  using V = Lane<float>;
  TOPS_CONSTANT const WeightArgs& args;
  TOPS_THREAD const Buffers& buffers;

  // The weights from column 4 n on. Those past the width are 0.
  TOPS_INLINE Quad quad(WeightRow row, int64_t n) const {
    const int number = Number == kAnyFormat ? int(args.format) : Number;
#define TOPS_DECODE(Layout, name) \
  if (number == kNumberOf##Layout) return in_block<Layout>(row, n);
    TOPS_BLOCK_FORMATS(TOPS_DECODE)
#undef TOPS_DECODE
    return plain(row, n);
  }

  TOPS_INLINE TOPS_GLOBAL const uint8_t* byte_at(WeightRow row, int64_t n) const {
    return array_at<uint8_t>(buffers, WeightArgs::kBlocks) + row.at[WeightArgs::kBlocks] +
           n * args.steps[WeightArgs::kBlocks];
  }

  template <class Layout> TOPS_INLINE Quad in_block(WeightRow row, int64_t n) const {
    enum { kQuads = Layout::kElements / 4 };
    const BlockReader<Layout> reader = {byte_at(row, n / kQuads * Layout::kBytes),
                                        args.steps[WeightArgs::kBlocks], args.alignment};
    const int i = int(n % kQuads);
    const uint32_t codes = Layout::quad(reader, i >> 3, i & 7);
    const V scale = Layout::scale(reader, 4 * i / Layout::kGroup);
    const V minimum = Layout::minimum(reader, 4 * i / Layout::kGroup);
    Quad weights;
    TOPS_UNROLL for (int k = 0; k < 4; ++k) weights.at[k] =
        block_weight<Layout>(V(codes >> (8 * k) & 255u), scale, minimum);
    return weights;
  }

  TOPS_INLINE Quad plain(WeightRow row, int64_t n) const {
    const int32_t bits = args.code_bits;
    const int32_t low = args.lowest_code;
    Quad weights;
    TOPS_UNROLL for (int k = 0; k < 4; ++k) {
      const int64_t column = 4 * n + k;
      weights.at[k] = 0;
      if (column >= args.width) continue;
      const int32_t field = int32_t(*byte_at(row, column * bits >> 3)) >> (k * bits & 7);
      const Pair<V> factors = plain_factors<Scales, ZeroPoints>(args, buffers, row, column);
      weights.at[k] = plain_weight(V(((field - low) & ((1 << bits) - 1)) + low), factors.x, factors.y);
    }
    return weights;
  }
};

}  // namespace gpu
}  // namespace tops
