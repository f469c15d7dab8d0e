// A thread's indices, its offsets in a loop nest, and shuffles and votes between threads.
#pragma once

namespace tops {
namespace gpu {

struct Thread {
  uint32_t block;
  int32_t index;  // in the block

  int64_t in_grid() const { return int64_t(block) * kBlockThreads + index; }
};

// Each kernel tells the entry point its `Args`, its `Shared` memory, the `kThreads` of a block, and the
// `kResidentBlocks` that should fit a multiprocessor.
struct NoShared {};

inline int32_t divide(int32_t n, Axis axis) {
  return int32_t((uint32_t(n) + uint32_t(uint64_t(uint32_t(n)) * axis.multiplier >> 32)) >> axis.shift);
}
inline int64_t divide(int64_t n, Axis axis) { return n / axis.extent; }

template <class Index, int Operands> struct Offsets { Index at[Operands]; };

// Where the first `Used` operands are at step `index` of a nest. A Rank of 0 stands for the nest's own.
template <int Rank, int Used, class Index, int Operands>
TOPS_INLINE Offsets<Index, Used> locate(TOPS_CONSTANT const Nest<Operands>& nest, Index index) {
  Offsets<Index, Used> offsets = {};
  const int last = (Rank != 0 ? Rank : int(nest.rank)) - 1;
  for (int axis = 0; axis <= last; ++axis) {
    const Index outer = axis == last ? 0 : divide(index, nest.axes[axis]);
    const Index position = index - outer * Index(nest.axes[axis].extent);
    TOPS_UNROLL for (int n = 0; n < Used; ++n) offsets.at[n] += position * Index(nest.strides[axis][n]);
    index = outer;
  }
  return offsets;
}

// The value of the thread whose lane in the warp differs in the bits of `mask`. The whole warp must call.
inline uint32_t exchange(uint32_t x, int mask) { return native::shuffle_xor(x, mask); }
inline uint64_t exchange(uint64_t x, int mask) {
  return uint64_t(exchange(uint32_t(x >> 32), mask)) << 32 | exchange(uint32_t(x), mask);
}
inline int64_t exchange(int64_t x, int mask) { return int64_t(exchange(uint64_t(x), mask)); }
template <class T> T exchange(T x, int mask) { return as_float(exchange(as_bits(x), mask)); }
template <class T> Lane<T> exchange(Lane<T> x, int mask) { return exchange(x.value, mask); }
template <class V> Exact<V> exchange(Exact<V> x, int mask) {
  return Exact<V>(exchange(x.rounded, mask), exchange(x.rest, mask));
}

struct Votes {
  bool of_warp[kBlockThreads / kWarp];
};

// The whole block must call.
template <int Threads> TOPS_INLINE bool any_in_block(Thread self, bool vote, TOPS_SHARED Votes& votes) {
  const bool in_warp = native::any_in_warp(vote);
  if (self.index % kWarp == 0) votes.of_warp[self.index / kWarp] = in_warp;
  native::barrier();
  bool found = false;
  TOPS_UNROLL for (int warp = 0; warp < Threads / kWarp; ++warp) found = found | votes.of_warp[warp];
  native::barrier();
  return found;
}

}  // namespace gpu
}  // namespace tops
