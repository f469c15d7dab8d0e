// Random numbers. A thread has one input of Philox, and so up to four neighbours in a row-major output.
#pragma once

namespace tops {
namespace gpu {

template <class Distribution, class W, class Out> struct Random {
  using Args = RandomArgs;
  using V = LaneOf<W>;
  using Shared = NoShared;
  enum { kThreads = kBlockThreads, kResidentBlocks = 1 };
  enum { kLastDraw = Distribution::kDraws - 1 };

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared&) {
    const Operand given = {buffers.at[Args::kCounter], args.formats[Args::kCounter]};
    const uint64_t counter = AnyPort::fetch<1>(given, 0, 0).at[0];
    const int64_t first = 4 * self.in_grid() - int64_t(args.offset % 4);
    if (first >= args.count) return;
    const uint64_t block = (args.offset + first) >> 2;
    Words<uint32_t> words[4] = {};
    TOPS_UNROLL for (uint32_t part = 0; part < 4; ++part) {
      if (part % 2 > kLastDraw || (part >= 2 && V::kBits == 32)) continue;
      words[part] = stream_words(args.seed, counter, uint32_t(block), uint32_t(block >> 32), part);
    }
    TOPS_UNROLL for (int n = 0; n < 4; ++n) {
      if (!is_inside(first + n, args.count)) continue;
      const V u = unit_number(words[0].at[n], words[2].at[n], Width<V::kBits>());
      const V v = unit_number(words[1].at[n], words[3].at[n], Width<V::kBits>());
      store_one<Out>(
          Operand{buffers.at[Args::kOut], args.formats[Args::kOut]}, first + n,
          Distribution::draw(u, v, parameter_in<W>(args.parameters[0]), parameter_in<W>(args.parameters[1]),
                             parameter_in<W>(args.parameters[2])));
    }
  }
};

}  // namespace gpu
}  // namespace tops
