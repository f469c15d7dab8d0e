// quantized_matmul, with x as it is. A warp multiplies `Samples` rows of x by `Rows` rows of weights, which
// it decodes into registers. Each thread sums every 32nd quad of a pair of rows, and shuffles add up the
// threads' sums. That order is the same for every tile, so a result does not depend on the batch.
#pragma once

namespace tops {
namespace gpu {

template <class Decoder, class X, int Samples, int Rows> struct QuantisedProduct {
  using Args = QuantisedProductArgs;
  using Shared = NoShared;
  using V = Lane<float>;
  enum { kThreads = kBlockThreads, kResidentBlocks = 1, kResults = Samples * Rows };

  static TOPS_INLINE Operand operand(TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                                     int n) {
    return {buffers.at[n], args.formats[n - Args::kX]};
  }

  static TOPS_INLINE Quad quad_of_x(TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                                    int64_t start, int64_t n) {
    Quad x;
    TOPS_UNROLL for (int k = 0; k < 4; ++k) {
      x.at[k] = 0;
      if (4 * n + k < args.weights.width)
        x.at[k] = load_one<float, X>(operand(args, buffers, Args::kX), start + (4 * n + k) * args.steps[0]);
    }
    return x;
  }

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared&) {
    const int lane = self.index % kWarp;
    const int64_t row_count = args.weights.row_count;
    const int64_t across = (row_count + Rows - 1) / Rows;
    const int64_t first_sample = self.in_grid() / kWarp / across * Samples;
    const int64_t first_row = self.in_grid() / kWarp % across * Rows;
    if (first_sample >= args.sample_count) return;

    // A tile that runs over an edge repeats the last row, and stores nothing for it.
    Offsets<int64_t, 2> samples[Samples];
    WeightRow rows[Rows];
    V sums[kResults];
    TOPS_UNROLL for (int i = 0; i < Samples; ++i) samples[i] =
        locate<0, 2>(args.samples, least<int64_t>(first_sample + i, args.sample_count - 1));
    TOPS_UNROLL for (int j = 0; j < Rows; ++j) rows[j] =
        locate<1, WeightArgs::kOperands>(args.weights.rows, least<int64_t>(first_row + j, row_count - 1));
    TOPS_UNROLL for (int t = 0; t < kResults; ++t) sums[t] = 0;

    const Decoder decoder = {args.weights, buffers};
    for (int64_t n = lane; 4 * n < args.weights.width; n += kWarp) {
      Quad weights[Rows];
      TOPS_UNROLL for (int j = 0; j < Rows; ++j) weights[j] = decoder.quad(rows[j], n);
      TOPS_UNROLL for (int i = 0; i < Samples; ++i) {
        const Quad x = quad_of_x(args, buffers, samples[i].at[0], n);
        TOPS_UNROLL for (int t = 0; t < 4 * Rows; ++t) sums[i * Rows + t / 4] =
            fma(x.at[t % 4], weights[t / 4].at[t % 4], sums[i * Rows + t / 4]);
      }
    }

    // Thread t ends with result t of the tile.
    static_assert(kResults <= kWarp, "a thread stores one result");
    V total = 0;
    int64_t start = 0;
    TOPS_UNROLL for (int t = 0; t < kResults; ++t) {
      V sum = sums[t];
      TOPS_UNROLL for (int mask = 1; mask < kWarp; mask *= 2) sum = sum + exchange(sum, mask);
      if (t != lane) continue;
      total = sum;
      start = samples[t / Rows].at[1];
    }
    const int64_t row = first_row + lane % Rows;
    if (lane >= kResults || first_sample + lane / Rows >= args.sample_count || row >= row_count) return;
    const V bias = load_one<float, AnyPort>(operand(args, buffers, Args::kBias), row * args.steps[2]);
    store_one<AnyPort>(operand(args, buffers, Args::kOut), start + row * args.steps[1], total + bias);
  }
};

}  // namespace gpu
}  // namespace tops
