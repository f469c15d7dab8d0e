// A team is the threads of a block that share one row. This is its all-reduce.
#pragma once

namespace tops {
namespace gpu {

struct SumOp {
  template <class T> static Lane<T> merge(Lane<T> a, Lane<T> b) { return a + b; }
  template <class V> static Pair<V> merge(Pair<V> a, Pair<V> b) { return {a.x + b.x, a.y + b.y}; }
};
struct MaxOp {
  template <class T> static Lane<T> merge(Lane<T> a, Lane<T> b) { return maximum(a, b); }
  template <class V> static Pair<V> merge(Pair<V> a, Pair<V> b) { return {maximum(a.x, b.x), a.y}; }
};

template <class V, int N> struct Accumulators { V at[N]; };

template <class V, int N> TOPS_INLINE Accumulators<V, N> zero_accumulators() {
  Accumulators<V, N> values;
  TOPS_UNROLL for (int n = 0; n < N; ++n) values.at[n] = 0;
  return values;
}

template <class M, class V, int N>
TOPS_INLINE Accumulators<V, N> merge_each(Accumulators<V, N> a, Accumulators<V, N> b) {
  TOPS_UNROLL for (int n = 0; n < N; ++n) a.at[n] = M::merge(a.at[n], b.at[n]);
  return a;
}

// A team has 2^bits members, which are 2^lane_bits threads apart. Between them are members of other teams.
struct Team {
  int32_t index;  // of the thread in its block
  int32_t bits;
  int32_t lane_bits;

  int size() const { return 1 << bits; }
  int member() const { return (index >> lane_bits) & (size() - 1); }
  // Among the block's teams.
  int number() const { return (index >> (lane_bits + bits) << lane_bits) | (index & ((1 << lane_bits) - 1)); }

  // Every member gets the same bits. The whole block must call, or the whole warp if the members are
  // neighbours in one. The workspace has kBlockThreads slots for each accumulator.
  template <class M, class V, int N>
  TOPS_INLINE Accumulators<V, N> all_reduce(Accumulators<V, N> own, TOPS_SHARED Slot<V>* workspace) const {
    if (lane_bits != 0) return bits == 0 ? Accumulators<V, N>(own) : in_shared_memory<M>(own, workspace);
    own = in_warp<M>(own, least<int>(size(), kWarp));
    if (size() <= kWarp) return own;
    const int warp = index / kWarp;
    const int warps = size() / kWarp;
    if (index % kWarp == 0) write_slots(own, workspace + warp);
    native::barrier();
    own = read<V, N>(workspace + ((warp & -warps) | (index & (warps - 1))));
    native::barrier();
    return in_warp<M>(own, warps);
  }

  template <class M, class V> TOPS_INLINE V all_reduce_one(V own, TOPS_SHARED Slot<V>* workspace) const {
    return all_reduce<M>(Accumulators<V, 1>{{own}}, workspace).at[0];
  }

  // ---- Its own steps

  template <class M, class V, int N>
  static TOPS_INLINE Accumulators<V, N> in_warp(Accumulators<V, N> own, int members) {
    TOPS_ROLLED for (int distance = 1; distance < members; distance *= 2) {
      TOPS_UNROLL for (int n = 0; n < N; ++n) own.at[n] = M::merge(own.at[n], exchange(own.at[n], distance));
    }
    return own;
  }

  template <class M, class V, int N>
  TOPS_INLINE Accumulators<V, N> in_shared_memory(Accumulators<V, N> own,
                                                  TOPS_SHARED Slot<V>* workspace) const {
    write_slots(own, workspace + index);
    native::barrier();
    TOPS_SHARED Slot<V>* first = workspace + (index - (member() << lane_bits));
    own = read<V, N>(first);
    TOPS_ROLLED for (int other = 1; other < size(); ++other) {
      own = merge_each<M>(own, read<V, N>(first + (other << lane_bits)));
    }
    native::barrier();
    return own;
  }

  template <class V, int N>
  static TOPS_INLINE void write_slots(Accumulators<V, N> values, TOPS_SHARED Slot<V>* slots) {
    TOPS_UNROLL for (int n = 0; n < N; ++n) slots[n * kBlockThreads] = to_slot(values.at[n]);
  }

  template <class V, int N> static TOPS_INLINE Accumulators<V, N> read(TOPS_SHARED Slot<V>* slots) {
    Accumulators<V, N> values;
    TOPS_UNROLL for (int n = 0; n < N; ++n) values.at[n] = from_slot(slots[n * kBlockThreads]);
    return values;
  }
};

}  // namespace gpu
}  // namespace tops
