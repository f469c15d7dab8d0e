// Running sums and products. A thread walks one piece of a line. It first leaves the piece's total; the
// totals are scanned in the same way; and it then walks the piece again from where the earlier ones have led.
#pragma once

namespace tops {
namespace gpu {

// Calls `walker.step` along the thread's piece.
template <class M, class V, class Walker>
TOPS_INLINE void walk_piece(Thread self, TOPS_CONSTANT const ScanArgs& args,
                            TOPS_THREAD const Buffers& buffers, Walker walker) {
  const int64_t item = self.in_grid();
  if (item >= args.line_count * args.pieces) return;
  const int64_t line = args.across ? item % args.line_count : item / args.pieces;
  const int64_t piece = args.across ? item / args.line_count : item % args.pieces;
  TOPS_GLOBAL Sums<V>* own = array_at<Sums<V>>(buffers, ScanArgs::kSums) + (piece * args.line_count + line);
  Sums<V> sums = M::template start<V>();
  if (args.writes && args.pieces > 1) sums = *own;
  const Offsets<int64_t, 2> start = locate<0, 2>(args.lines, line);
  const int64_t end = least<int64_t>((piece + 1) * kScanPiece, args.length);
  for (int64_t place = piece * kScanPiece; place < end; ++place)
    sums = walker.step(args, buffers, sums, start, line, place);
  if (!args.writes) *own = sums;
}

template <class M, class W, class X, class Out> struct ScanElements : KernelDefaults {
  using Args = ScanArgs;
  using V = LaneOf<W>;

  TOPS_INLINE Sums<V> step(TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers, Sums<V> sums,
                           Offsets<int64_t, 2> start, int64_t /*line*/, int64_t place) const {
    const Operand x = {buffers.at[Args::kX], args.formats[Args::kX]};
    const Operand out = {buffers.at[Args::kOut], args.formats[Args::kOut]};
    sums =
        M::step(sums, load_one<W, X>(x, start.at[Args::kX] + place * args.steps[Args::kX]), V(0), Slice<V>{});
    if (args.writes)
      store_one<Out>(out, start.at[Args::kOut] + place * args.steps[Args::kOut], M::finish(sums, Slice<V>{}));
    return sums;
  }

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared&) {
    walk_piece<M, V>(self, args, buffers, ScanElements());
  }
};

// Replaces each total with the sums of those before it.
template <class M, class W> struct ScanTotals : KernelDefaults {
  using Args = ScanArgs;
  using V = LaneOf<W>;

  TOPS_INLINE Sums<V> step(TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers, Sums<V> sums,
                           Offsets<int64_t, 2>, int64_t line, int64_t place) const {
    TOPS_GLOBAL Sums<V>* term = array_at<Sums<V>>(buffers, Args::kTerms) + (place * args.line_count + line);
    const Sums<V> total = *term;
    if (args.writes) *term = sums;
    return M::merge(sums, total);
  }

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared&) {
    walk_piece<M, V>(self, args, buffers, ScanTotals());
  }
};

}  // namespace gpu
}  // namespace tops
