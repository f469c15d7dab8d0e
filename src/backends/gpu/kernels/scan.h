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

template <class M, class W, class X, class Out> struct ScanElements {
  using Args = ScanArgs;
  using V = LaneOf<W>;
  using Shared = NoShared;
  enum { kThreads = kBlockThreads, kResidentBlocks = 1 };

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
template <class M, class W> struct ScanTotals {
  using Args = ScanArgs;
  using V = LaneOf<W>;
  using Shared = NoShared;
  enum { kThreads = kBlockThreads, kResidentBlocks = 1 };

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

// The gradient of cumulative_prod. A thread has one piece of a line. A first launch sums up each piece. In
// the second a thread joins the pieces before and after its own, walks that to its end, and walks back.
template <class W, class Out, class X, class Grad> struct ProductGradient {
  using Args = ProductGradientArgs;
  using V = LaneOf<W>;
  using Formula = RunningProduct<V>;
  using Number = Scaled<V>;
  using Piece = typename Formula::Piece;
  using Shared = NoShared;
  enum { kThreads = kBlockThreads, kResidentBlocks = 1 };

  template <class P>
  static TOPS_INLINE V read(TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                            Offsets<int64_t, Args::kOperands> start, int n, int64_t place) {
    return load_one<W, P>(Operand{buffers.at[n], args.formats[n]}, start.at[n] + place * args.steps[n]);
  }

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared&) {
    const int64_t items = args.line_count * args.pieces;
    const int64_t item = self.in_grid();
    if (item >= items) return;
    const int64_t line = item % args.line_count;
    const int64_t first = item / args.line_count * args.piece_length;
    const int64_t end = least<int64_t>(first + args.piece_length, args.length);
    const Offsets<int64_t, Args::kOperands> start = locate<0, Args::kOperands>(args.lines, line);
    TOPS_GLOBAL Piece* pieces = array_at<Piece>(buffers, Args::kPieces);
    TOPS_GLOBAL Number* products = array_at<Number>(buffers, Args::kProducts);

    Number product = Formula::one();
    Number owed = Formula::zero();
    for (int64_t other = line; args.writes && other < item; other += args.line_count) {
      const Piece piece = pieces[other];
      product = Formula::product(product, piece.product);
    }
    const int64_t last = items - args.line_count + line;
    for (int64_t other = last; args.writes && other > item; other -= args.line_count) {
      const Piece piece = pieces[other];
      if (other != last) owed = Formula::sum(piece.owed, times(piece.product, owed));
      if (other == last) owed = piece.owed;
    }
    for (int64_t place = first; place < end; ++place) {
      products[place * args.line_count + line] = product;
      product = Formula::product(product, scaled(read<X>(args, buffers, start, Args::kX, place)));
    }
    for (int64_t place = end - 1; place >= first; --place) {
      const Number before = products[place * args.line_count + line];
      const auto step = Formula::step_back(before, read<X>(args, buffers, start, Args::kX, place),
                                           read<Grad>(args, buffers, start, Args::kGrad, place), owed);
      owed = step.owed;
      if (!args.writes) continue;
      store_one<Out>(Operand{buffers.at[Args::kOut], args.formats[Args::kOut]},
                     start.at[Args::kOut] + place * args.steps[Args::kOut], step.gradient);
    }
    const Piece own = {product, owed};
    if (!args.writes) pieces[item] = own;
  }
};

}  // namespace gpu
}  // namespace tops
