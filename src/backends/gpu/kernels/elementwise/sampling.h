// random_integers and multinomial. All operands are row-major.
#pragma once

namespace tops {
namespace gpu {

inline Operand sample_operand(TOPS_CONSTANT const SampleArgs& args, TOPS_THREAD const Buffers& buffers,
                              int n) {
  return {buffers.at[n], args.formats[n]};
}

// Gives Draw::put each position's Fraction. A thread has one input of Philox, and so up to four neighbours.
template <class Draw> struct DrawEach {
  using Args = SampleArgs;
  using Shared = NoShared;
  enum { kThreads = kBlockThreads, kResidentBlocks = 1 };

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared&) {
    const uint64_t counter = AnyPort::fetch<1>(sample_operand(args, buffers, Args::kCounter), 0, 0).at[0];
    const int64_t first = 4 * self.in_grid() - int64_t(args.offset % 4);
    if (first >= args.count) return;
    const uint64_t block = (args.offset + first) >> 2;
    Words<uint32_t> words[4];
    TOPS_UNROLL for (uint32_t part = 0; part < 4; ++part) {
      words[part] = stream_words(args.seed, counter, uint32_t(block), uint32_t(block >> 32), part);
    }
    TOPS_UNROLL for (int n = 0; n < 4; ++n) {
      const Fraction u = {joined_words(words[0].at[n], words[1].at[n]),
                          joined_words(words[2].at[n], words[3].at[n])};
      if (is_inside(first + n, args.count)) Draw::put(args, buffers, first + n, u);
    }
  }
};

template <class Out> struct IntegerDraw {
  static TOPS_INLINE void put(TOPS_CONSTANT const SampleArgs& args, TOPS_THREAD const Buffers& buffers,
                              int64_t i, Fraction u) {
    store_one<Out>(sample_operand(args, buffers, SampleArgs::kOut), i,
                   Lane<uint64_t>(args.low + integer_up_to(args.span, u)));
  }
};

// The table has the running totals of each row's tickets.
struct TicketDraw {
  static TOPS_INLINE void put(TOPS_CONSTANT const SampleArgs& args, TOPS_THREAD const Buffers& buffers,
                              int64_t i, Fraction u) {
    const int64_t row = i / args.samples;
    const Lane<Float64> low =
        load_one<Float64, AnyPort>(sample_operand(args, buffers, SampleArgs::kLeast), row);
    const Lane<Float64> high =
        load_one<Float64, AnyPort>(sample_operand(args, buffers, SampleArgs::kGreatest), row);
    TOPS_GLOBAL const int64_t* totals = array_at<int64_t>(buffers, SampleArgs::kTable) + row * args.classes;
    const int64_t ticket = int64_t(integer_up_to(uint64_t(totals[args.classes - 1]) - 1, u));
    array_at<int64_t>(buffers, SampleArgs::kOut)[i] = holder_of(ticket, totals, args.classes);
    if (!(low >= 0 && high > 0 && isfinite(high)))
      *array_at<uint32_t>(buffers, SampleArgs::kFault) = kBadWeights;
  }
};

// The table has the weights.
template <class Weights> struct RaceDraw {
  static TOPS_INLINE void put(TOPS_CONSTANT const SampleArgs& args, TOPS_THREAD const Buffers& buffers,
                              int64_t i, Fraction u) {
    const Lane<Float64> weight =
        load_one<Float64, Weights>(sample_operand(args, buffers, SampleArgs::kTable), i);
    array_at<int64_t>(buffers, SampleArgs::kOut)[i] =
        int64_t(Race::rank(weight, Lane<Float64>(Race::uniform(u.high))).value);
  }
};

// The table has the winners' ranks. A bad weight ranks first, and one of 0 last.
struct CheckRace {
  using Args = SampleArgs;
  using Shared = NoShared;
  enum { kThreads = kBlockThreads, kResidentBlocks = 1 };

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared&) {
    if (self.in_grid() >= args.count) return;
    TOPS_GLOBAL const int64_t* ranks =
        array_at<int64_t>(buffers, Args::kTable) + self.in_grid() * args.samples;
    if (ranks[0] == Race::limit() || ranks[args.samples - 1] == -Race::limit())
      *array_at<uint32_t>(buffers, Args::kFault) = kBadWeights;
  }
};

}  // namespace gpu
}  // namespace tops
