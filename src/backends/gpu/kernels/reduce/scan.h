// Running sums and products.
//
// A thread walks a chunk of neighbouring elements twice: for its total, and from where the earlier chunks
// have led. A warp scans its chunks' totals, and the warps' totals are merged in turn. A long line is cut
// into pieces, whose totals a first launch leaves. That order follows from the line's length alone, however
// many threads share the line, so its layout and the other lines change no bit.
#pragma once

namespace tops {
namespace gpu {

// A team of threads has a piece of a line, and takes a chunk of `Each` elements for each thread at a time.
// They move in packs of `Width`.
template <class M, class W, class X, class Out, int Each, int Width> struct Scan {
  using Args = ScanArgs;
  using V = LaneOf<W>;
  using Stored = Slot<Sums<V>>;
  using Unit = Pack<Slot<V>, Width>;
  enum { kThreads = kBlockThreads, kResidentBlocks = 4, kPacks = Each / Width };
  enum { kPaddedTile = kThreads * kPacks + kThreads / 2 };

  struct Shared {
    Unit tile[kPaddedTile];
    Stored of_chunk[kThreads];
    Stored of_warp[kBlockWarps];
  };

  struct Piece {
    int64_t line;
    int64_t number;
    bool exists;
  };

  static TOPS_INLINE Piece piece_of(Thread self, TOPS_CONSTANT const Args& args, int team) {
    const int64_t item = int64_t(self.block) * (kThreads >> args.team_bits) + team;
    const int64_t number = item / args.line_count;
    // Nothing needs the total of a line's last piece.
    return {item - number * args.line_count, number, number < args.pieces - (args.writes ? 0 : 1)};
  }

  static TOPS_INLINE Sums<V> sums_from_lane(Sums<V> s, int lane) {
    s.a = from_lane(s.a, lane);
    if (M::kSums > 1) s.b = from_lane(s.b, lane);
    if (M::kSums > 2) s.c = from_lane(s.c, lane);
    return s;
  }

  // The sums up to and with the thread's own, in each group of `width` lanes.
  static TOPS_INLINE Sums<V> scan_lanes(Thread self, Sums<V> sums, int width) {
    TOPS_ROLLED for (int distance = 1; distance < width; distance *= 2) {
      const Sums<V> earlier = sums_from_lane(sums, self.index - distance);
      if ((self.index & (width - 1)) >= distance) sums = M::merge(earlier, sums);
    }
    return sums;
  }

  // Each warp merges the totals of the earlier pieces for itself.
  static TOPS_INLINE Sums<V> sums_before(Thread self, Piece piece, TOPS_GLOBAL const Stored* totals) {
    const int count = piece.exists ? int(piece.number) : 0;
    const int share = (count + kWarp - 1) / kWarp;
    const int first = self.index % kWarp * share;
    Sums<V> sums = M::template start<V>();
    for (int n = first; n < least(first + share, count); ++n) sums = M::merge(sums, from_slot(totals[n]));
    return sums_from_lane(scan_lanes(self, sums, kWarp), kWarp - 1);
  }

  // Returns the sums before the thread's chunk, and takes `carry` past those of the whole team.
  static TOPS_INLINE Sums<V> scan_chunks(Thread self, int team_size, Sums<V> total,
                                         TOPS_THREAD Sums<V>& carry, TOPS_SHARED Shared& shared) {
    const int width = least<int>(team_size, kWarp);
    const Sums<V> so_far = scan_lanes(self, total, width);
    const Sums<V> earlier = sums_from_lane(so_far, self.index - 1);
    if (self.index % kWarp == kWarp - 1) shared.of_warp[self.index / kWarp] = to_slot(so_far);
    native::barrier();
    Sums<V> before = carry;
    const int first = (self.index & -team_size) / kWarp;
    TOPS_ROLLED for (int warp = first; warp < first + team_size / kWarp; ++warp) {
      if (warp == self.index / kWarp) before = carry;
      carry = M::merge(carry, from_slot(shared.of_warp[warp]));
    }
    if ((self.index & (width - 1)) != 0) before = M::merge(before, earlier);
    return before;
  }

  // The padding spreads the chunks over the banks.
  static uint32_t padded(uint32_t n) { return n + n / (2 * kPacks); }

  // Writes the thread's packs at `from`, `from + from_step`, ... in the tile, and reads others likewise.
  static TOPS_INLINE void transpose(TOPS_THREAD V* values, int from, int from_step, int to, int to_step,
                                    TOPS_SHARED Shared& shared) {
    TOPS_UNROLL for (int p = 0; p < kPacks; ++p) {
      Unit unit;
      TOPS_UNROLL for (int n = 0; n < Width; ++n) unit.at[n] = to_slot(values[p * Width + n]);
      shared.tile[padded(from + p * from_step)] = unit;
    }
    native::barrier();
    TOPS_UNROLL for (int p = 0; p < kPacks; ++p) {
      const Unit unit = shared.tile[padded(to + p * to_step)];
      TOPS_UNROLL for (int n = 0; n < Width; ++n) values[p * Width + n] = from_slot(unit.at[n]);
    }
  }

  // The operand from a position in a line on.
  static TOPS_INLINE Operand operand_at(TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                                        int n, Offsets<int64_t, 2> start, int64_t position) {
    return {buffers.at[n] + (start.at[n] + position * args.steps[n]), args.formats[n]};
  }

  static TOPS_INLINE Sums<V> hand_over(Sums<V> sums, int from, int to, TOPS_SHARED Shared& shared) {
    shared.of_chunk[from] = to_slot(sums);
    native::barrier();
    return from_slot(shared.of_chunk[to]);
  }

  // Neighbouring threads touch neighbouring memory. Along lines their loads are interleaved, and they
  // transpose their chunks in shared memory. Across lines each reads a chunk, and hands its total to a thread
  // of the team that scans it.
  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared& shared) {
    const int team_size = 1 << args.team_bits;
    const int teams = kThreads >> args.team_bits;
    const int team = args.across ? self.index & (teams - 1) : self.index >> args.team_bits;
    const int member =
        args.across ? self.index >> (kBlockThreadBits - args.team_bits) : self.index & (team_size - 1);
    const int lead = args.across ? member * Each : member * Width;
    const int gap_bits = args.across ? 0 : args.team_bits;  // from one of the thread's packs to the next
    const int64_t gap = Width << gap_bits;
    const Piece own = piece_of(self, args, team);
    Piece scanned = own;
    if (args.across) scanned = piece_of(self, args, self.index >> args.team_bits);
    TOPS_GLOBAL Stored* totals = array_at<Stored>(buffers, Args::kTotals) + scanned.line * args.pieces;
    Sums<V> carry = M::template start<V>();
    if (args.writes && args.pieces > 1) carry = sums_before(self, scanned, totals);

    const Offsets<int64_t, 2> start = locate<0, 2>(args.lines, own.line);
    TOPS_ROLLED for (int64_t done = 0; done < args.piece_length; done += team_size * Each) {
      const int64_t first = own.number * args.piece_length + done + lead;
      const int64_t left = own.exists && first < args.length ? args.length - first : 0;
      const int packs = int(least<int64_t>(((left / Width - 1) >> gap_bits) + 1, kPacks));
      Pack<typename X::Stored, Width> read[kPacks] = {};
      Operand x = operand_at(args, buffers, Args::kX, start, first);
      TOPS_UNROLL for (int p = 0; p < kPacks; ++p, x.data += gap * args.steps[Args::kX]) {
        if (p < packs) read[p] = X::template fetch<Width>(x, 0, 1);
      }
      V values[Each];
      TOPS_UNROLL for (int n = 0; n < Each; ++n) values[n] =
          X::template lane<W>(read[n / Width].at[n % Width], x.format);
      const int in_tile = team * team_size * kPacks + member;
      if (!args.across) transpose(values, in_tile, team_size, self.index * kPacks, 1, shared);

      Sums<V> sums = M::template start<V>();
      TOPS_UNROLL for (int n = 0; n < Each; ++n) sums = M::step(sums, values[n], V(0), Slice<V>{});
      if (args.across) sums = hand_over(sums, team * team_size + member, self.index, shared);
      sums = scan_chunks(self, team_size, sums, carry, shared);
      if (!args.writes) continue;
      if (args.across) sums = hand_over(sums, self.index, team * team_size + member, shared);
      TOPS_UNROLL for (int n = 0; n < Each; ++n) {
        sums = M::step(sums, values[n], V(0), Slice<V>{});
        values[n] = M::finish(sums, Slice<V>{});
      }

      if (!args.across) transpose(values, self.index * kPacks, 1, in_tile, team_size, shared);
      Operand out = operand_at(args, buffers, Args::kOut, start, first);
      TOPS_UNROLL for (int p = 0; p < kPacks; ++p, out.data += gap * args.steps[Args::kOut]) {
        if (p < packs) Out::template store<Width>(out, 0, 1, values + p * Width, false);
      }
    }
    if (!args.writes && scanned.exists && (self.index & (team_size - 1)) == 0)
      totals[scanned.number] = to_slot(carry);
  }
};

// The gradient of cumulative_prod. A thread has one piece of a line. A first launch sums up each piece. In
// the second a thread combines the pieces before and after its own, walks that to its end, and walks back.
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
                            Offsets<int64_t, Args::kOperands> start, int n, int64_t position) {
    return load_one<W, P>(Operand{buffers.at[n], args.formats[n]}, start.at[n] + position * args.steps[n]);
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
    for (int64_t position = first; position < end; ++position) {
      products[position * args.line_count + line] = product;
      product = Formula::product(product, scaled(read<X>(args, buffers, start, Args::kX, position)));
    }
    for (int64_t position = end - 1; position >= first; --position) {
      const Number before = products[position * args.line_count + line];
      const auto step = Formula::step_back(before, read<X>(args, buffers, start, Args::kX, position),
                                           read<Grad>(args, buffers, start, Args::kGrad, position), owed);
      owed = step.owed;
      if (!args.writes) continue;
      store_one<Out>(Operand{buffers.at[Args::kOut], args.formats[Args::kOut]},
                     start.at[Args::kOut] + position * args.steps[Args::kOut], step.gradient);
    }
    const Piece own = {product, owed};
    if (!args.writes) pieces[item] = own;
  }
};

}  // namespace gpu
}  // namespace tops
