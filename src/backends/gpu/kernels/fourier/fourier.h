// The Fourier and Hadamard transforms of lines that fit a block's shared memory. W is float or Float64.
#pragma once

namespace tops {
namespace gpu {

template <class W> struct ComplexNumbers {
  using V = Lane<W>;
  using Point = Pair<V>;

  static TOPS_INLINE Point load(TOPS_THREAD const Buffers& buffers, int buffer, int64_t offset, int parts) {
    const Operand from = {buffers.at[buffer], {}};
    const V real = load_one<W, Port<W, kStrided>>(from, offset);
    return {real, parts == 2 ? load_one<W, Port<W, kStrided>>(from, offset + 1) : V(0)};
  }

  static TOPS_INLINE void store(TOPS_THREAD const Buffers& buffers, int buffer, int64_t offset, int parts,
                                Point value) {
    const Operand to = {buffers.at[buffer], {}};
    store_one<Port<W, kStrided>>(to, offset, value.x);
    if (parts == 2) store_one<Port<W, kStrided>>(to, offset + 1, value.y);
  }

  // An entry of a table, which is aligned.
  static TOPS_INLINE Point entry(TOPS_THREAD const Buffers& buffers, int buffer, int64_t index) {
    const Operand table = {buffers.at[buffer], {}};
    const Pack<W, 2> parts = Port<W, kPacked>::template fetch<2>(table, 2 * index, int64_t(1));
    return {V(parts.at[0]), V(parts.at[1])};
  }

  // The quarters need only be about the nearest, as the rest is exact.
  static TOPS_OUTLINE Point root(int64_t k, RootOrder roots) {
    const int32_t quarters = int32_t(native::rint(float(4 * k) / float(roots.order)));
    return Fourier::root(V(quarters), V(4 * k - quarters * roots.order),
                         Point{V(element_with<W>(roots.unit_high)), V(element_with<W>(roots.unit_low))});
  }
};

template <class W> struct FillRoots {
  using Args = RootArgs;
  using Shared = NoShared;
  using Numbers = ComplexNumbers<W>;
  enum { kThreads = kBlockThreads, kResidentBlocks = 1 };

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared&) {
    const int64_t index = self.in_grid();
    if (index >= args.count) return;
    const int64_t j = args.table == Args::kFilter ? least<int64_t>(index, args.count - index) : index;
    Pair<Lane<W>> root =
        Numbers::root(args.table == Args::kPowers ? j : j * j % args.roots.order, args.roots);
    if (args.conjugates) root.y = -root.y;
    if (j >= args.reach) root = Pair<Lane<W>>{0, 0};
    Numbers::store(buffers, 0, 2 * index, 2, root);
  }
};

// Stockham's algorithm, whose stages sort the bins as they go. In a stage each thread reads its points into
// registers, and writes them back once all have read.
template <class W> struct FourierPass {
  using Args = FourierArgs;
  using Numbers = ComplexNumbers<W>;
  using V = Lane<W>;
  using Point = Pair<V>;
  enum { kThreads = kBlockThreads, kResidentBlocks = 3 };
  enum { kTile = kFourierTileBytes / (2 * sizeof(W)), kEach = int(kTile) / int(kThreads) };

  struct Shared {
    Slot<Point> tile[kTile + kTile / 16 + kTile / 256];
    int64_t offsets[2][kThreads];
    int32_t places[2][kThreads];
    int32_t powers[kThreads];
  };

  // Gaps spread strides that are powers of two over the banks.
  static int spread(int n) { return n + (n >> 4) + (n >> 8); }
  static TOPS_INLINE Point get(TOPS_SHARED Shared& shared, int n) {
    return from_slot(shared.tile[spread(n)]);
  }
  static TOPS_INLINE void put(TOPS_SHARED Shared& shared, int n, Point value) {
    shared.tile[spread(n)] = to_slot(value);
  }

  // A butterfly reads points that lie `count` apart, and writes bins that lie `stride` apart.
  struct Butterfly {
    int read;
    int written;
    int power;  // of its first twiddle factor
  };

  static TOPS_INLINE Butterfly butterfly_at(int n, Axis count, Axis stride, int radix) {
    const int line = divide(n, count);
    const int own = n - line * int(count.extent);
    const int power = divide(own, stride) * int(stride.extent);
    const int first = line * int(count.extent) * radix + own;
    return {first, first + power * (radix - 1), power};
  }

  template <int Radix>
  static TOPS_INLINE void even_stage(Thread self, TOPS_CONSTANT const Args& args,
                                     TOPS_THREAD const Buffers& buffers, TOPS_SHARED Shared& shared,
                                     int stage, int points) {
    const int kRounds = (kEach + Radix - 1) / Radix;
    const Axis count = args.butterflies[stage];
    const Axis stride = args.strides[stage];
    const V diagonal = Numbers::entry(buffers, Args::kRoots, count.extent).x;
    Points<V, Radix> bins[kRounds];
    TOPS_UNROLL for (int round = 0; round < kRounds; ++round) {
      const int n = least(round * kThreads + self.index, points / Radix - 1);
      const int read = butterfly_at(n, count, stride, Radix).read;
      TOPS_UNROLL for (int j = 0; j < Radix; ++j) bins[round].at[j] =
          get(shared, read + j * int(count.extent));
      bins[round] = Fourier::butterfly(bins[round], diagonal);
    }
    native::barrier();
    TOPS_UNROLL for (int round = 0; round < kRounds; ++round) {
      const int n = round * kThreads + self.index;
      if (n >= points / Radix) continue;
      const Butterfly own = butterfly_at(n, count, stride, Radix);
      TOPS_UNROLL for (int k = 0; k < Radix; ++k) {
        Point bin = bins[round].at[k];
        if (k > 0 && own.power > 0)
          bin = Fourier::times(bin, Numbers::entry(buffers, Args::kRoots, k * own.power));
        put(shared, own.written + k * int(stride.extent), bin);
      }
    }
  }

  // For any radix. Each thread sums whole bins.
  static TOPS_INLINE void plain_stage(Thread self, TOPS_CONSTANT const Args& args,
                                      TOPS_THREAD const Buffers& buffers, TOPS_SHARED Shared& shared,
                                      int stage, int points, int radix) {
    const Axis count = args.butterflies[stage];
    const Axis stride = args.strides[stage];
    const int length = int(args.length.extent);
    Point bins[kEach];
    TOPS_UNROLL for (int round = 0; round < kEach; ++round) {
      const int n = round * kThreads + self.index;
      bins[round] = Point{0, 0};
      if (n >= points) continue;
      const int first = divide(n, args.length) * length;
      const int group = divide(n - first, args.strides[stage + 1]);
      const int k = divide(n - first, stride) - group * radix;
      const int power = group * int(stride.extent);
      const int read = n - (k + group * (radix - 1)) * int(stride.extent);
      Point sum = get(shared, read);
      TOPS_ROLLED for (int j = 1, root = 0; j < radix; ++j) {
        root += k * int(count.extent);
        if (root >= length) root -= length;
        sum = Fourier::plus(sum, Fourier::times(get(shared, read + j * int(count.extent)),
                                                Numbers::entry(buffers, Args::kRoots, root)));
      }
      bins[round] = Fourier::times(sum, Numbers::entry(buffers, Args::kRoots, k * power));
    }
    native::barrier();
    TOPS_UNROLL for (int round = 0; round < kEach; ++round)
        put(shared, round * kThreads + self.index, bins[round]);
  }

  static TOPS_INLINE void transform(Thread self, TOPS_CONSTANT const Args& args,
                                    TOPS_THREAD const Buffers& buffers, TOPS_SHARED Shared& shared,
                                    int points) {
    TOPS_ROLLED for (int span = 1; args.is_hadamard && span < args.length.extent; span *= 2) {
      TOPS_ROLLED for (int n = self.index; n < points / 2; n += kThreads) {
        const int low = 2 * n - (n & (span - 1));
        const Point a = get(shared, low);
        const Point b = get(shared, low + span);
        put(shared, low, Fourier::plus(a, b));
        put(shared, low + span, Fourier::minus(a, b));
      }
      native::barrier();
    }
    TOPS_ROLLED for (int stage = 0; stage < args.stages; ++stage) {
      const int radix = divide(int(args.length.extent), args.butterflies[stage]);
      if (radix == 8) {
        even_stage<8>(self, args, buffers, shared, stage, points);
      } else if (radix == 4) {
        even_stage<4>(self, args, buffers, shared, stage, points);
      } else {
        plain_stage(self, args, buffers, shared, stage, points, radix);
      }
      native::barrier();
    }
  }

  // The n-th element that a block moves on one side.
  struct Element {
    int line;
    int index;
    int64_t place;
    int64_t offset;
  };

  static TOPS_INLINE Element element_at(TOPS_CONSTANT const Args& args, TOPS_SHARED Shared& shared, int which,
                                        int n) {
    const FourierSide side = args.sides[which];
    const Axis inner = side.is_across ? args.lines_in_block : args.length;
    const int outer = divide(n, inner);
    const int rest = n - outer * int(inner.extent);
    const int line = side.is_across ? rest : outer;
    const int index = side.is_across ? outer : rest;
    return {line, index, shared.places[which][line] + index * side.place_step,
            shared.offsets[which][line] + index * side.step};
  }

  static TOPS_INLINE Point weighed(TOPS_CONSTANT const Args& args, int which, int64_t place, Point value) {
    if (!args.sides[which].has_edges || (place != 0 && 2 * place != args.whole_length)) return value;
    return {value.x * V(element_with<W>(args.edge_weight)), 0};
  }

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared& shared) {
    const int64_t first_line = int64_t(self.block) * args.lines_in_block.extent;
    const int lines = int(least<int64_t>(args.lines - first_line, args.lines_in_block.extent));
    const int length = int(args.length.extent);
    const int moved = int(args.lines_in_block.extent) * length;
    const Offsets<int64_t, Args::kOffsets> own =
        locate<0, Args::kOffsets>(args.nest, first_line + least(self.index, lines - 1));
    TOPS_UNROLL for (int which = 0; which < 2; ++which) {
      shared.offsets[which][self.index] = own.at[which];
      shared.places[which][self.index] = int32_t(own.at[Args::kToPlace + which]);
    }
    shared.powers[self.index] = int32_t(own.at[Args::kPower]);
    native::barrier();

    // All the loads are under way before the first is used.
    const FourierSide from = args.sides[Args::kFrom];
    Point loaded[kEach];
    TOPS_UNROLL for (int round = 0; round < kEach; ++round) {
      const Element x =
          element_at(args, shared, Args::kFrom, least(round * kThreads + self.index, moved - 1));
      loaded[round] = Point{0, 0};
      if (x.place < from.places) loaded[round] = Numbers::load(buffers, Args::kFrom, x.offset, from.parts);
    }
    TOPS_UNROLL for (int round = 0; round < kEach; ++round) {
      const int n = round * kThreads + self.index;
      if (n >= moved) continue;
      const Element x = element_at(args, shared, Args::kFrom, n);
      Point value = weighed(args, Args::kFrom, x.place, loaded[round]);
      if (from.has_factors && x.place < from.places)
        value = Fourier::times(value, Numbers::entry(buffers, Args::kFromFactors, x.place));
      if (args.is_inverse) value = Fourier::swapped(value);
      put(shared, x.line * length + x.index, value);
    }
    native::barrier();

    transform(self, args, buffers, shared, lines * length);

    const FourierSide to = args.sides[Args::kTo];
    TOPS_ROLLED for (int n = self.index; n < moved; n += kThreads) {
      const Element y = element_at(args, shared, Args::kTo, n);
      if (y.line >= lines || y.place >= to.places) continue;
      Point value = get(shared, y.line * length + y.index);
      if (args.twiddles.order != 0)
        value = Fourier::times(value, Numbers::root(int64_t(shared.powers[y.line]) * y.index, args.twiddles));
      if (args.is_inverse) value = Fourier::swapped(value);
      if (to.has_factors) value = Fourier::times(value, Numbers::entry(buffers, Args::kToFactors, y.place));
      value = Fourier::scaled(value, V(element_with<W>(args.scale)));
      Numbers::store(buffers, Args::kTo, y.offset, to.parts, weighed(args, Args::kTo, y.place, value));
    }
  }
};

}  // namespace gpu
}  // namespace tops
