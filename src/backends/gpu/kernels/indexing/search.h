// searchsorted: a thread finds one value's place by binary search. The table is x, the indices' side holds
// the values, and the dense side is the output.
#pragma once

namespace tops {
namespace gpu {

template <class X, class Values, class Index, bool Right> struct SearchSorted {
  using Args = IndexArgs;
  using Shared = NoShared;
  enum { kThreads = kBlockThreads, kResidentBlocks = 1 };

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared&) {
    if (self.in_grid() >= args.count) return;
    const Offsets<Index, 3> own = locate<0, 3>(args.nest, Index(self.in_grid()));
    const Operand x = {buffers.at[Args::kTable], args.formats[Args::kTable]};
    const Operand values = {buffers.at[Args::kIndices], args.formats[Args::kIndices]};
    const uint64_t key = load_one<Ordered<false>, Values>(values, own.at[Args::kIndices]).value;
    // Every thread takes the same steps. Its answer is one of the `candidates` positions from `below` on.
    Index below = 0;
    TOPS_ROLLED for (Index candidates = Index(args.extent) + 1; candidates > 1;
                     candidates -= candidates / 2) {
      const Index middle = below + candidates / 2;
      const uint64_t other =
          load_one<Ordered<false>, X>(x, own.at[Args::kTable] + (middle - 1) * Index(args.stride)).value;
      below = (Right ? other <= key : other < key) ? middle : below;
    }
    array_at<int64_t>(buffers, Args::kDense)[own.at[Args::kDense]] = below;
  }
};

}  // namespace gpu
}  // namespace tops
