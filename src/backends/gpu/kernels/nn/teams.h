// The threads of a block that share one row, and how they come to the same sums.
#pragma once

namespace tops {
namespace gpu {

struct Adding {
  template <class T> static Lane<T> merge(Lane<T> a, Lane<T> b) { return a + b; }
  template <class V> static Pair<V> merge(Pair<V> a, Pair<V> b) { return {a.x + b.x, a.y + b.y}; }
};
struct Greatest {
  template <class T> static Lane<T> merge(Lane<T> a, Lane<T> b) { return maximum(a, b); }
  template <class V> static Pair<V> merge(Pair<V> a, Pair<V> b) { return {maximum(a.x, b.x), a.y}; }
};

template <class V, int N> struct Tally { V at[N]; };

template <class V, int N> TOPS_INLINE Tally<V, N> no_tally() {
  Tally<V, N> tally;
  TOPS_UNROLL for (int n = 0; n < N; ++n) tally.at[n] = 0;
  return tally;
}

template <class M, class V, int N> TOPS_INLINE Tally<V, N> merge_each(Tally<V, N> a, Tally<V, N> b) {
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
  // neighbours in one. The board has kBlockThreads places for each number.
  template <class M, class V, int N>
  TOPS_INLINE Tally<V, N> agree(Tally<V, N> own, TOPS_SHARED Slot<V>* board) const {
    if (lane_bits != 0) return bits == 0 ? Tally<V, N>(own) : on_board<M>(own, board);
    own = in_warp<M>(own, least<int>(size(), kWarp));
    if (size() <= kWarp) return own;
    const int warp = index / kWarp;
    const int warps = size() / kWarp;
    if (index % kWarp == 0) post(own, board + warp);
    native::barrier();
    own = read<V, N>(board + ((warp & -warps) | (index & (warps - 1))));
    native::barrier();
    return in_warp<M>(own, warps);
  }

  template <class M, class V> TOPS_INLINE V agree_on(V own, TOPS_SHARED Slot<V>* board) const {
    return agree<M>(Tally<V, 1>{{own}}, board).at[0];
  }

  // ---- Its own steps

  template <class M, class V, int N> static TOPS_INLINE Tally<V, N> in_warp(Tally<V, N> own, int members) {
    TOPS_ROLLED for (int distance = 1; distance < members; distance *= 2) {
      TOPS_UNROLL for (int n = 0; n < N; ++n) own.at[n] = M::merge(own.at[n], exchange(own.at[n], distance));
    }
    return own;
  }

  template <class M, class V, int N>
  TOPS_INLINE Tally<V, N> on_board(Tally<V, N> own, TOPS_SHARED Slot<V>* board) const {
    post(own, board + index);
    native::barrier();
    TOPS_SHARED Slot<V>* first = board + (index - (member() << lane_bits));
    own = read<V, N>(first);
    TOPS_ROLLED for (int other = 1; other < size(); ++other) {
      own = merge_each<M>(own, read<V, N>(first + (other << lane_bits)));
    }
    native::barrier();
    return own;
  }

  template <class V, int N> static TOPS_INLINE void post(Tally<V, N> tally, TOPS_SHARED Slot<V>* place) {
    TOPS_UNROLL for (int n = 0; n < N; ++n) place[n * kBlockThreads] = to_slot(tally.at[n]);
  }

  template <class V, int N> static TOPS_INLINE Tally<V, N> read(TOPS_SHARED Slot<V>* place) {
    Tally<V, N> tally;
    TOPS_UNROLL for (int n = 0; n < N; ++n) tally.at[n] = from_slot(place[n * kBlockThreads]);
    return tally;
  }
};

}  // namespace gpu
}  // namespace tops
