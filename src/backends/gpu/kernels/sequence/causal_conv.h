// causal_conv and its gradients. A thread has a few rows of one channel of one sample.
//
// A sample's context is its state followed by its steps, so result t has the taps from row t of the context
// on.
#pragma once

namespace tops {
namespace gpu {

template <class W> struct CausalConv {
  using Args = CausalConvArgs;
  using V = Lane<W>;
  using Shared = NoShared;
  enum { kThreads = kBlockThreads, kResidentBlocks = 1 };

  struct Channel {
    TOPS_CONSTANT const Args* args;
    TOPS_THREAD const Buffers* buffers;
    int64_t sample;
    int64_t channel;
    int64_t length;

    // An absent operand reads as 0, and is not written.
    TOPS_INLINE V get(int n, int64_t row) const {
      const SequenceFormat f = args->operands[n];
      if (f.format.dtype == kNoType) return 0;
      return AnyFloat<W>::load(Operand{buffers->at[n], f.format}, offset(f, row));
    }
    TOPS_INLINE void set(int n, int64_t row, V x) const {
      const SequenceFormat f = args->operands[n];
      if (f.format.dtype != kNoType) AnyFloat<W>::store(Operand{buffers->at[n], f.format}, offset(f, row), x);
    }
    int64_t offset(SequenceFormat f, int64_t row) const {
      return sample * f.sample + row * f.row + channel * f.channel;
    }

    TOPS_INLINE int64_t history() const { return args->taps - 1; }
    TOPS_INLINE V context(int64_t row) const {
      if (row < history()) return get(Args::kState, row);
      return get(Args::kX, row - history());
    }

    TOPS_INLINE V result(int64_t step) const {
      if (step >= length) return 0;
      V sum = get(Args::kBias, 0);
      for (int64_t tap = 0; tap < args->taps; ++tap)
        sum = fma(get(Args::kWeight, tap), context(step + tap), sum);
      if (args->result == Args::kSiluGradient) return Silu::backward(get(Args::kGrad, step), sum);
      if (args->silu) return Silu::forward(sum);
      return sum;
    }

    // The new state is the context from row `length` on.
    TOPS_INLINE void write_gradient(int64_t row) const {
      V sum = 0;
      if (row >= length && row < length + history()) sum = get(Args::kStateGrad, row - length);
      for (int64_t tap = row < length ? 0 : row - length + 1; tap < args->taps && tap <= row; ++tap)
        sum = fma(get(Args::kWeight, tap), get(Args::kGrad, row - tap), sum);
      if (row < history()) return set(Args::kStateOut, row, sum);
      set(Args::kOut, row - history(), sum);
    }

    // The bias comes after the last tap.
    TOPS_INLINE V tap_sum(int64_t first, int64_t tap) const {
      V sum = 0;
      for (int64_t step = first; step < least<int64_t>(first + Args::kSummedRows, length); ++step) {
        V factor = 1;
        if (tap < args->taps) factor = context(step + tap);
        sum = fma(get(Args::kGrad, step), factor, sum);
      }
      return sum;
    }
  };

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared&) {
    if (self.in_grid() >= args.count) return;
    const int64_t piece = self.in_grid() / args.channels;
    const int64_t sample = piece / args.parts;
    const int64_t part = piece - sample * args.parts;
    const Channel own = {&args, &buffers, sample, self.in_grid() - piece * args.channels,
                         length_of(args, buffers, sample)};
    if (args.result == Args::kTapSums)
      return own.set(Args::kOut, part,
                     own.tap_sum(part / (args.taps + 1) * Args::kSummedRows, part % (args.taps + 1)));
    // In this order, the new state may be the old one.
    if (args.result == Args::kNewState) {
      for (int64_t row = 0; row < own.history(); ++row)
        own.set(Args::kStateOut, row, own.context(own.length + row));
      return;
    }
    const bool is_gradient = args.result == Args::kContextGradient;
    const int64_t end =
        least<int64_t>((part + 1) * Args::kRows, args.steps + (is_gradient ? own.history() : 0));
    TOPS_ROLLED for (int64_t row = part * Args::kRows; row < end; ++row) {
      if (is_gradient) own.write_gradient(row);
      if (!is_gradient) own.set(Args::kOut, row, own.result(row));
    }
  }
};

}  // namespace gpu
}  // namespace tops
