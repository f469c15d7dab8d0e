// Radix sort and radix select, a byte of the key at a time. A block has a thread for each value of a byte.
//
// A pass of the sort is three steps, so that no block waits for another: CountDigits, a running sum of its
// counts, and ScatterByDigit.
#pragma once

namespace tops {
namespace gpu {

static_assert(int(kDigits) == int(kBlockThreads), "a thread looks after one digit");

template <class U> TOPS_INLINE uint32_t digit_of(U key, int shift) {
  return uint32_t(key >> shift) & (kDigits - 1);
}

// The part of a line that a block has.
struct Segment {
  int64_t line;
  int64_t number;  // among the line's
  int64_t first;
  int32_t count;
};

TOPS_INLINE Segment segment_of(Thread self, TOPS_CONSTANT const SortArgs& args) {
  const uint32_t line = self.block / uint32_t(args.segments);
  const int64_t number = self.block - line * uint32_t(args.segments);
  return {line, number, number * args.span,
          int32_t(least<int64_t>(args.span, args.length - number * args.span))};
}

template <class U>
TOPS_INLINE TOPS_GLOBAL const U* values_of(Segment segment, TOPS_CONSTANT const SortArgs& args,
                                           TOPS_THREAD const Buffers& buffers) {
  return array_at<U>(buffers, SortArgs::kValues) + (segment.line * args.length + segment.first);
}

// The position in a tile of a thread's n-th element. Each warp has a contiguous range, and reads 32 elements
// of it at a time.
template <int Each> TOPS_INLINE int position_in_tile(Thread self, int n) {
  return self.index / kWarp * (kWarp * Each) + self.index % kWarp + n * kWarp;
}

// All ones if the thread's n-th element lies past the tile's `count`, else 0.
template <int Each> TOPS_INLINE int32_t past_end(Thread self, int n, int count) {
  return (count - 1 - position_in_tile<Each>(self, n)) >> 31;
}

template <int Each, class U>
TOPS_INLINE void read_tile(Thread self, TOPS_GLOBAL const U* values, int count, TOPS_THREAD U* bits) {
  TOPS_GLOBAL const U* own = values + position_in_tile<Each>(self, 0);
  const int left = count - position_in_tile<Each>(self, 0);
  TOPS_UNROLL for (int n = 0; n < Each; ++n) bits[n] = n * kWarp < left ? own[n * kWarp] : U(0);
}

// What lies past the line's end takes the last digit, and so stays last.
template <class Keys, int Each>
TOPS_INLINE uint32_t digit_in_tile(Thread self, int n, int count, typename Keys::U bits,
                                   TOPS_CONSTANT const SortArgs& args) {
  return digit_of(uint32_t(Keys::of(bits, args) >> args.shift) | past_end<Each>(self, n, count), 0);
}

// A line's counts lie digit after digit, so their running sums say where each tile's share of a digit ends.
template <class Index>
TOPS_INLINE TOPS_GLOBAL Index* own_count(Thread self, Segment tile, TOPS_CONSTANT const SortArgs& args,
                                         TOPS_THREAD const Buffers& buffers) {
  return array_at<Index>(buffers, SortArgs::kDigitCounts) +
         ((tile.line * kDigits + self.index) * args.segments + tile.number);
}

template <class Keys, class Index, int Each> struct CountDigits {
  using Args = SortArgs;
  using U = typename Keys::U;
  enum { kThreads = kBlockThreads, kResidentBlocks = 4 };
  struct Shared {
    uint32_t counts[kDigits];
  };

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared& shared) {
    const Segment tile = segment_of(self, args);
    U bits[Each];
    read_tile<Each>(self, values_of<U>(tile, args, buffers), tile.count, bits);
    shared.counts[self.index] = 0;
    native::barrier();
    TOPS_UNROLL for (int n = 0; n < Each; ++n) {
      native::shared_add(&shared.counts[digit_in_tile<Keys, Each>(self, n, tile.count, bits[n], args)], 1);
    }
    native::barrier();
    const uint32_t padding = self.index == kDigits - 1 ? kThreads * Each - tile.count : 0;
    *own_count<Index>(self, tile, args, buffers) = shared.counts[self.index] - padding;
  }
};

// Orders a tile by one digit in shared memory, so that the elements with one digit are written together.
template <class Keys, class Index, int Each> struct ScatterByDigit {
  using Args = SortArgs;
  using U = typename Keys::U;
  using Word = typename Choose<(sizeof(U) > sizeof(Index)), U, Index>::Type;
  enum { kThreads = kBlockThreads, kResidentBlocks = 3, kTile = kThreads * Each };
  struct Shared {
    Word tile[kTile];
    uint32_t counts[kBlockWarps][kDigits];
    Index moves[kDigits];  // from a position in the ordered tile to that in the new lines
    WarpTotals totals;
  };

  // Counts the warp's digits, and returns how many like this one it has met before.
  static TOPS_INLINE uint32_t rank_in_warp(Thread self, uint32_t digit, TOPS_SHARED uint32_t* counts) {
    uint32_t peers = ~0u;
    TOPS_UNROLL for (int bit = 0; bit < kDigitBits; ++bit) peers &= lanes_alike(digit, 1u << bit);
    const uint32_t rank = votes_before(self, peers);
    // The first peer adds for all, and the shuffle ends before the next call adds, so timing decides nothing.
    uint32_t earlier = 0;
    if (rank == 0) earlier = native::shared_add(counts + digit, native::popcount(peers));
    return rank + native::shuffle(earlier, native::popcount(~peers & (peers - 1)));
  }

  template <class To, class From>
  static TOPS_INLINE void write(TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                                int buffer, Segment tile, TOPS_THREAD const Index* targets,
                                TOPS_THREAD const From* items) {
    const Index end = Index(tile.line + 1) * Index(args.kept.extent);
    TOPS_UNROLL for (int n = 0; n < Each; ++n) {
      if (targets[n] < end) array_at<To>(buffers, buffer)[targets[n]] = To(items[n]);
    }
  }

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared& shared) {
    const Segment tile = segment_of(self, args);
    U bits[Each];
    read_tile<Each>(self, values_of<U>(tile, args, buffers), tile.count, bits);
    const Index start =
        self.index == 0 && tile.number == 0 ? 0 : own_count<Index>(self, tile, args, buffers)[-1];
    TOPS_UNROLL for (int warp = 0; warp < kBlockWarps; ++warp) shared.counts[warp][self.index] = 0;
    native::barrier();

    TOPS_SHARED uint32_t* counts = shared.counts[self.index / kWarp];
    uint32_t ranks[Each];  // until the warps' counts are summed, each has its digit below it
    TOPS_UNROLL for (int n = 0; n < Each; ++n) {
      const uint32_t digit = digit_in_tile<Keys, Each>(self, n, tile.count, bits[n], args);
      ranks[n] = rank_in_warp(self, digit, counts) << kDigitBits | digit;
    }
    native::barrier();

    uint32_t total = 0;
    TOPS_UNROLL for (int warp = 0; warp < kBlockWarps; ++warp) total += shared.counts[warp][self.index];
    uint32_t before = prefix_in_block(self, total, shared.totals).before;
    shared.moves[self.index] = Index(tile.line) * Index(args.kept.extent) + start - before;
    TOPS_UNROLL for (int warp = 0; warp < kBlockWarps; ++warp) {
      const uint32_t count = shared.counts[warp][self.index];
      shared.counts[warp][self.index] = before;
      before += count;
    }
    native::barrier();

    TOPS_UNROLL for (int n = 0; n < Each; ++n) {
      ranks[n] = (ranks[n] >> kDigitBits) + counts[digit_of(ranks[n], 0)];
      shared.tile[ranks[n]] = bits[n];
    }
    Index indices[Each];
    TOPS_UNROLL for (int n = 0; n < Each; ++n) indices[n] =
        Index(tile.first) + position_in_tile<Each>(self, n);
    if (args.reads_indices) {
      TOPS_GLOBAL const Index* all = array_at<Index>(buffers, Args::kIndices);
      read_tile<Each>(self, all + (tile.line * args.length + tile.first), tile.count, indices);
    }
    native::barrier();

    U values[Each];
    Index targets[Each];
    TOPS_UNROLL for (int n = 0; n < Each; ++n) {
      values[n] = U(shared.tile[n * kThreads + self.index]);
      const Index move = shared.moves[digit_of(Keys::of(values[n], args), args.shift)];
      targets[n] = n * kThreads < tile.count - self.index ? move + (n * kThreads + self.index) : ~Index(0);
    }
    if (args.writes_values) write<U>(args, buffers, Args::kNewValues, tile, targets, values);
    if (args.index_bytes == 0) return;
    native::barrier();
    TOPS_UNROLL for (int n = 0; n < Each; ++n) shared.tile[ranks[n]] = indices[n];
    native::barrier();
    TOPS_UNROLL for (int n = 0; n < Each; ++n) indices[n] = Index(shared.tile[n * kThreads + self.index]);
    if (args.index_bytes == 4)
      return write<uint32_t>(args, buffers, Args::kNewIndices, tile, targets, indices);
    write<uint64_t>(args, buffers, Args::kNewIndices, tile, targets, indices);
  }
};

// Keeps the k elements of each segment that would sort first, in their present order. A segment of one tile
// is read once.
template <class Keys, class Index, int Each> struct RadixSelect {
  using Args = SortArgs;
  using U = typename Keys::U;
  using Key = typename Choose<sizeof(U) == 8, uint64_t, uint32_t>::Type;
  enum { kThreads = kBlockThreads, kResidentBlocks = 4, kTile = kThreads * Each };
  struct Shared {
    uint32_t
        counts[kDigits + 1];  // the last takes the keys that are out of the running, which spares a branch
    WarpTotals totals;
    uint32_t digit;
    uint32_t below;
    uint32_t equal;
  };

  // All keys below `low` are kept, and the first `wanted` of those from there to `low + range`.
  struct Cut {
    Key low;
    Key range;
    uint32_t wanted;
  };

  // What lies past the end has the greatest key and comes last, so it is never kept.
  static TOPS_INLINE void read_keys(Thread self, TOPS_CONSTANT const Args& args, TOPS_GLOBAL const U* values,
                                    int count, TOPS_THREAD Key* keys) {
    U bits[Each];
    read_tile<Each>(self, values, count, bits);
    TOPS_UNROLL for (int n = 0; n < Each; ++n) {
      keys[n] = U(Keys::of(bits[n], args) | U(past_end<Each>(self, n, count)));
    }
  }

  static TOPS_INLINE Cut find_cut(Thread self, TOPS_CONSTANT const Args& args, TOPS_GLOBAL const U* values,
                                  int count, TOPS_THREAD Key* keys, TOPS_SHARED Shared& shared) {
    const int top = 8 * int(sizeof(U)) - kDigitBits;
    Cut cut = {0, U(~U(0)), uint32_t(least(int(args.k), count))};
    TOPS_ROLLED for (int shift = top; shift >= 0; shift -= kDigitBits) {
      shared.counts[self.index] = 0;
      native::barrier();
      TOPS_ROLLED for (int first = 0; first < count; first += kTile) {
        if (shift == top || count > kTile) read_keys(self, args, values + first, count - first, keys);
        TOPS_UNROLL for (int n = 0; n < Each; ++n) {
          native::shared_add(&shared.counts[least<Key>((keys[n] - cut.low) >> shift, kDigits)], 1);
        }
      }
      native::barrier();
      const uint32_t equal = shared.counts[self.index];
      const uint32_t below = prefix_in_block(self, equal, shared.totals).before;
      if (below < cut.wanted && cut.wanted <= below + equal) {
        shared.digit = self.index;
        shared.below = below;
        shared.equal = equal;
      }
      native::barrier();
      cut = {cut.low | Key(shared.digit) << shift, cut.range >> kDigitBits, cut.wanted - shared.below};
      if (cut.wanted == shared.equal) break;
    }
    return cut;
  }

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared& shared) {
    const Segment segment = segment_of(self, args);
    TOPS_GLOBAL const U* values = values_of<U>(segment, args, buffers);
    Key keys[Each];
    const Cut cut = find_cut(self, args, values, segment.count, keys, shared);

    // A tile's two counts share a word: those below the cut, and above them those within it.
    uint32_t all_below = 0;
    uint32_t all_within = 0;
    TOPS_ROLLED for (int first = 0; first < segment.count; first += kTile) {
      if (segment.count > kTile) read_keys(self, args, values + first, segment.count - first, keys);
      uint32_t are_below = 0;
      uint32_t are_within = 0;
      TOPS_UNROLL for (int n = 0; n < Each; ++n) {
        are_below |= keys[n] < cut.low ? 1u << n : 0;
        are_within |= keys[n] - cut.low <= cut.range ? 1u << n : 0;
      }
      const Prefix counts = prefix_in_block(
          self, native::popcount(are_below) | native::popcount(are_within) << 16, shared.totals);
      const uint32_t before_warp = from_lane(counts.before, 0);
      uint32_t below = all_below + (before_warp & 0xffff);
      uint32_t within = all_within + (before_warp >> 16);
      uint32_t turns = are_below | are_within;  // in which any thread of the warp has such a key
      TOPS_UNROLL for (int mask = 1; mask < kWarp; mask *= 2) turns |= exchange(turns, mask);
      TOPS_ROLLED for (; turns != 0; turns &= turns - 1) {
        const int n = native::popcount(~turns & (turns - 1));
        const bool is_below = (are_below >> n & 1) != 0;
        const bool is_within = (are_within >> n & 1) != 0;
        const uint32_t votes_below = native::ballot(is_below);
        const uint32_t votes_within = native::ballot(is_within);
        const uint32_t earlier = within + votes_before(self, votes_within);
        if (is_below || (is_within && earlier < cut.wanted)) {
          const int position = first + position_in_tile<Each>(self, n);
          const int64_t offset = segment.line * args.kept.extent + segment.number * args.k + below +
                                 votes_before(self, votes_below) + least(earlier, cut.wanted);
          const Index origin = original_index(args, buffers, segment.line, Index(segment.first + position));
          array_at<U>(buffers, Args::kNewValues)[offset] = values[position];
          write_index(args, buffers, offset, origin);
        }
        below += native::popcount(votes_below);
        within += native::popcount(votes_within);
      }
      all_below += counts.total & 0xffff;
      all_within += counts.total >> 16;
      native::barrier();
    }
  }
};

}  // namespace gpu
}  // namespace tops
