// A bitonic sort of lines that fit a block's shared memory. radix.h has the kernels for longer ones.
//
// All of them move elements as unsigned integers U, and work out each one's key as they read it, so the
// sorted values keep their bits. An Index can number all the elements.
#pragma once

namespace tops {
namespace gpu {

template <class Bits, bool IsFloat> struct SortKeys {
  using U = Bits;
  static TOPS_INLINE U of(U bits, TOPS_CONSTANT const SortArgs& args) {
    return U((IsFloat ? float_order_key(bits, U(args.infinity)) : bits) ^ U(args.flip));
  }
};

// The original index of the element that is now at `position` of a line.
template <class Index>
TOPS_INLINE Index original_index(TOPS_CONSTANT const SortArgs& args, TOPS_THREAD const Buffers& buffers,
                                 int64_t line, Index position) {
  if (!args.reads_indices) return position;
  return array_at<Index>(buffers, SortArgs::kIndices)[line * args.length + position];
}

template <class Index>
TOPS_INLINE void write_index(TOPS_CONSTANT const SortArgs& args, TOPS_THREAD const Buffers& buffers,
                             int64_t offset, Index origin) {
  if (args.index_bytes == 4) array_at<uint32_t>(buffers, SortArgs::kNewIndices)[offset] = uint32_t(origin);
  if (args.index_bytes == 8) array_at<uint64_t>(buffers, SortArgs::kNewIndices)[offset] = origin;
}

// A key above a position. No two of a line are equal, so the sort is stable.
template <class U> struct alignas(2 * sizeof(U)) Tagged {
  uint32_t position;
  U key;

  static Tagged of(U key, uint32_t position) { return {position, key}; }
  static uint32_t position_of(Tagged entry) { return entry.position; }
  static bool less(Tagged a, Tagged b) {
    if (sizeof(U) == 4) return (uint64_t(a.key) << 32 | a.position) < (uint64_t(b.key) << 32 | b.position);
    return (a.key < b.key) | ((a.key == b.key) & (a.position < b.position));
  }
  static Tagged inverted(Tagged entry, bool inverts) {
    return {entry.position ^ -uint32_t(inverts), entry.key ^ -U(inverts)};
  }
};

// The same in one word, for keys of up to 16 bits.
struct TaggedWord {
  uint32_t word;

  static TaggedWord of(uint32_t key, uint32_t position) { return {key << 16 | position}; }
  static uint32_t position_of(TaggedWord entry) { return entry.word & 0xffff; }
  static bool less(TaggedWord a, TaggedWord b) { return a.word < b.word; }
  static TaggedWord inverted(TaggedWord entry, bool inverts) { return {entry.word ^ -uint32_t(inverts)}; }
};

// A block sorts as many lines as fill its tile, each padded to a power of two.
//
// Every comparison is of two registers. A thread holds the 16 entries whose numbers differ only in a window
// of four bits, and the window moves by a trip through shared memory. Runs that must descend are held
// inverted.
template <class Keys, class Index, int ThreadBits> struct BitonicSort {
  using Args = SortArgs;
  using U = typename Keys::U;
  using Entry = typename Choose<(sizeof(U) > 2), Tagged<U>, TaggedWord>::Type;
  enum { kThreads = 1 << ThreadBits, kResidentBlocks = 3 };
  enum { kEach = 1 << kWindowBits, kTile = kThreads * kEach };

  struct Shared {
    Entry tile[kTile];
  };

  // Spreads every window over the banks. It distributes over XOR, so a register's part is a constant.
  static int swizzled(int number) { return number ^ (number >> kWindowBits & (kWarp - 1)); }

  template <int Shift> static int slot(Thread self, int n) {
    const int low = self.index & ((1 << Shift) - 1);
    return swizzled((self.index - low) << kWindowBits | low) ^ swizzled(n << Shift);
  }

  template <int Shift>
  static TOPS_INLINE void write_window(Thread self, TOPS_THREAD const Entry* own,
                                       TOPS_SHARED Shared& shared) {
    TOPS_UNROLL for (int n = 0; n < kEach; ++n) shared.tile[slot<Shift>(self, n)] = own[n];
    native::barrier();
  }

  // From the window whose lowest bit is `From` to that at `To`.
  template <int From, int To>
  static TOPS_INLINE void move_window(Thread self, TOPS_THREAD Entry* own, TOPS_SHARED Shared& shared) {
    write_window<From>(self, own, shared);
    TOPS_UNROLL for (int n = 0; n < kEach; ++n) own[n] = shared.tile[slot<To>(self, n)];
  }

  // Orders each pair of entries whose numbers differ in the bits of `mask`.
  static TOPS_INLINE void order_pairs(TOPS_THREAD Entry* own, int mask) {
    TOPS_UNROLL for (int n = 0; n < kEach; ++n) {
      if ((n ^ mask) < n) continue;
      const Entry a = own[n];
      const Entry b = own[n ^ mask];
      const bool swaps = Entry::less(b, a);
      own[n] = swaps ? b : a;
      own[n ^ mask] = swaps ? a : b;
    }
  }

  // The steps of a merge for the window's bits from `end` - 1 down to `first`.
  static TOPS_INLINE void merge(TOPS_THREAD Entry* own, int first, int end) {
    TOPS_UNROLL for (int bit = kWindowBits - 1; bit >= 0; --bit) {
      if (bit >= first && bit < end) order_pairs(own, 1 << bit);
    }
  }

  static TOPS_INLINE void invert(TOPS_THREAD Entry* own, bool inverts) {
    TOPS_UNROLL for (int n = 0; n < kEach; ++n) own[n] = Entry::inverted(own[n], inverts);
  }

  // Whether the thread's run of 2^level entries is the second of a pair.
  static bool descends(Thread self, int level, int levels) {
    return level < levels && (self.index >> (level - kWindowBits) & 1) != 0;
  }

  // It starts in the highest window, in which neighbouring threads have neighbouring entries, and leaves the
  // result in the tile.
  static TOPS_INLINE void sort(Thread self, TOPS_THREAD Entry* own, int levels, TOPS_SHARED Shared& shared) {
    move_window<ThreadBits, 0>(self, own, shared);
    invert(own, descends(self, kWindowBits, levels));
    TOPS_UNROLL for (int level = 1; level <= kWindowBits; ++level) {
      if (level > levels) continue;
      order_pairs(own, (1 << level) - 1);
      merge(own, 0, level - 1);
    }
    TOPS_ROLLED for (int level = kWindowBits + 1; level <= levels; ++level) {
      invert(own, descends(self, level - 1, levels) != descends(self, level, levels));
      if (level > 2 * kWindowBits) {
        move_window<0, ThreadBits>(self, own, shared);
        merge(own, 2 * kWindowBits - ThreadBits, level - ThreadBits);
        move_window<ThreadBits, kWindowBits>(self, own, shared);
      } else {
        move_window<0, kWindowBits>(self, own, shared);
      }
      merge(own, 0, level - kWindowBits);
      move_window<kWindowBits, 0>(self, own, shared);
      merge(own, 0, kWindowBits);
    }
    write_window<0>(self, own, shared);
  }

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared& shared) {
    const int levels = args.length_bits;
    const int64_t first_line = int64_t(self.block) * (kTile >> levels);
    const uint32_t lines = uint32_t(least<int64_t>(args.lines - first_line, kTile >> levels));
    const uint32_t length = uint32_t(args.length);
    const uint32_t mask = (1u << levels) - 1;
    TOPS_GLOBAL const U* values = array_at<U>(buffers, Args::kValues) + first_line * args.length;

    Entry own[kEach];
    TOPS_UNROLL for (int n = 0; n < kEach; ++n) {
      const uint32_t number = n * kThreads + self.index;
      const uint32_t position = number & mask;
      // Reading some element again is cheaper than a branch. The padding gets the greatest key.
      const U bits = values[least((number >> levels) * length + position, lines * length - 1)];
      own[n] = Entry::of(U(Keys::of(bits, args) | -U(position >= length)), position);
    }
    sort(self, own, levels, shared);

    const Axis kept = args.kept;
    const int64_t first = first_line * kept.extent;
    TOPS_ROLLED for (int n = self.index; n < int(lines * kept.extent); n += kThreads) {
      const int line = divide(n, kept);
      const uint32_t position =
          Entry::position_of(shared.tile[swizzled((line << levels) + n - line * int(kept.extent))]);
      if (args.writes_values)
        array_at<U>(buffers, Args::kNewValues)[first + n] = values[line * length + position];
      write_index(args, buffers, first + n,
                  original_index(args, buffers, first_line + line, Index(position)));
    }
  }
};

}  // namespace gpu
}  // namespace tops
