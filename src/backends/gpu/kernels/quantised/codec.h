// quantize and dequantize. A thread takes one piece of a row: a block, a byte of plain codes, or four weights
// to decode.
#pragma once

namespace tops {
namespace gpu {

// `Work` has the function `apply`, which is given the piece's row and its number in that row.
template <class Work> struct EachPiece {
  using Args = WeightArgs;
  using Shared = NoShared;
  enum { kThreads = kBlockThreads, kResidentBlocks = 1 };

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared&) {
    const int64_t row = quotient_of(self.in_grid(), args.pieces);
    if (row >= args.row_count) return;
    Work::apply(args, buffers, locate<0, Args::kOperands>(args.rows, row),
                self.in_grid() - row * args.pieces.extent);
  }
};

// The floats of one row, from a column on.
template <class P> struct RowFloats {
  Operand floats;
  int64_t start;
  int64_t step;

  static TOPS_INLINE RowFloats from(TOPS_CONSTANT const WeightArgs& args, TOPS_THREAD const Buffers& buffers,
                                    WeightRow row, int64_t column) {
    enum { kFloats = WeightArgs::kFloats };
    return {{buffers.at[kFloats], args.formats[kFloats]},
            row.at[kFloats] + column * args.steps[kFloats],
            args.steps[kFloats]};
  }
  TOPS_INLINE Lane<float> load(int i) const { return load_one<float, P>(floats, start + i * step); }
  TOPS_INLINE void store(int i, Lane<float> value) const { store_one<P>(floats, start + i * step, value); }
};

template <class Decoder, class Out> struct DecodeQuad {
  static TOPS_INLINE void apply(TOPS_CONSTANT const WeightArgs& args, TOPS_THREAD const Buffers& buffers,
                                WeightRow row, int64_t n) {
    const Quad weights = Decoder{args, buffers}.quad(row, n);
    const RowFloats<Out> out = RowFloats<Out>::from(args, buffers, row, 4 * n);
    TOPS_UNROLL for (int k = 0; k < 4; ++k) {
      if (4 * n + k < args.width) out.store(k, weights.at[k]);
    }
  }
};

// The E of formula/block_encoders.h, for one block.
struct BlockWriter {
  using V = Lane<float>;
  TOPS_THREAD const V* weights;
  TOPS_THREAD uint8_t* bytes;

  V x(int i) const { return weights[i]; }
  V to_float16(V v) const { return number_in(element_of<Float16>(v, false)); }
  // The conversion in software gives a NaN the same bits on every target.
  void put_float16(int at, V v) const {
    const uint32_t bits = Float16::encode(v.value);
    bytes[at] = uint8_t(bits);
    bytes[at + 1] = uint8_t(bits >> 8);
  }
  void put(int at, int bit, V v, int from, int bits) const {
    bytes[at] = uint8_t(bytes[at] | (uint32_t(int32_t(v.value)) >> from & ((1u << bits) - 1u)) << bit);
  }
};

// One variant serves every format: a model is quantised once, and compiling would take longer.
template <class X> struct EncodeBlock {
  template <class Layout>
  static TOPS_INLINE void encode(TOPS_CONSTANT const WeightArgs& args, TOPS_THREAD const Buffers& buffers,
                                 WeightRow row, int64_t n) {
    const RowFloats<X> x = RowFloats<X>::from(args, buffers, row, n * Layout::kElements);
    Lane<float> weights[Layout::kElements];
    TOPS_ROLLED for (int i = 0; i < Layout::kElements; ++i) weights[i] = x.load(i);
    uint8_t bytes[Layout::kBytes] = {};
    encode_block<Layout>(BlockWriter{weights, bytes});
    const int64_t step = args.steps[WeightArgs::kBlocks];
    TOPS_GLOBAL uint8_t* to = array_at<uint8_t>(buffers, WeightArgs::kBlocks) + row.at[WeightArgs::kBlocks];
    TOPS_ROLLED for (int i = 0; i < Layout::kBytes; ++i) to[(n * Layout::kBytes + i) * step] = bytes[i];
  }

  static TOPS_INLINE void apply(TOPS_CONSTANT const WeightArgs& args, TOPS_THREAD const Buffers& buffers,
                                WeightRow row, int64_t n) {
#define TOPS_ENCODE(Layout, name) \
  if (args.format == kNumberOf##Layout) encode<Layout>(args, buffers, row, n);
    TOPS_BLOCK_FORMATS(TOPS_ENCODE)
#undef TOPS_ENCODE
  }
};

template <class X> struct EncodeByte {
  static TOPS_INLINE void apply(TOPS_CONSTANT const WeightArgs& args, TOPS_THREAD const Buffers& buffers,
                                WeightRow row, int64_t n) {
    using V = Lane<float>;
    const int32_t bits = args.code_bits;
    const int32_t low = args.lowest_code;
    const int32_t mask = (1 << bits) - 1;
    const int64_t first = n * (8 / bits);
    const RowFloats<X> x = RowFloats<X>::from(args, buffers, row, first);
    int32_t byte = 0;
    for (int k = 0; k < 8 / bits; ++k) {
      const Pair<V> factors = plain_factors<AnyPort, AnyPort>(args, buffers, row, first + k);
      byte |= (int32_t(plain_code(x.load(k), factors.x, factors.y, V(low), V(low + mask)).value) & mask)
              << (k * bits);
    }
    array_at<uint8_t>(
        buffers, WeightArgs::kBlocks)[row.at[WeightArgs::kBlocks] + n * args.steps[WeightArgs::kBlocks]] =
        uint8_t(byte);
  }
};

}  // namespace gpu
}  // namespace tops
