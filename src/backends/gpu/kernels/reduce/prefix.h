// Prefix sums and ballots over a warp and over a block.
#pragma once

namespace tops {
namespace gpu {

enum { kBlockWarps = kBlockThreads / kWarp };

// The value of the thread at `lane`, counted modulo the warp. The whole warp must call.
inline uint32_t from_lane(uint32_t x, int lane) { return native::shuffle(x, lane & (kWarp - 1)); }
inline uint64_t from_lane(uint64_t x, int lane) {
  return uint64_t(from_lane(uint32_t(x >> 32), lane)) << 32 | from_lane(uint32_t(x), lane);
}
template <class T> T from_lane(T x, int lane) { return as_float(from_lane(as_bits(x), lane)); }
template <class T> Lane<T> from_lane(Lane<T> x, int lane) { return from_lane(x.value, lane); }

// The ballot of the lanes whose `x` agrees with this thread's in one bit. The whole warp must call.
inline uint32_t lanes_alike(uint32_t x, uint32_t bit) {
#ifdef TOPS_HAS_NATIVE_LANES_ALIKE
  return native::lanes_alike(x, bit);
#else
  return native::ballot((x & bit) != 0) ^ ((x & bit) != 0 ? 0 : ~0u);
#endif
}

// How many of the lanes in a ballot come before this thread's.
inline uint32_t votes_before(Thread self, uint32_t ballot) {
  return native::popcount(ballot & ((1u << self.index % kWarp) - 1));
}

struct WarpTotals {
  uint32_t at[kBlockWarps];
};

struct Prefix {
  uint32_t before;  // the sum over the earlier threads
  uint32_t total;
};

// The whole block must call, and pass a barrier before it uses `totals` again.
TOPS_INLINE Prefix prefix_in_block(Thread self, uint32_t x, TOPS_SHARED WarpTotals& totals) {
  const int lane = self.index % kWarp;
  uint32_t so_far = x;
  TOPS_UNROLL for (int distance = 1; distance < kWarp; distance *= 2) {
    const uint32_t earlier = from_lane(so_far, lane - distance);
    so_far += lane >= distance ? earlier : 0;
  }
  if (lane == kWarp - 1) totals.at[self.index / kWarp] = so_far;
  native::barrier();
  Prefix prefix = {so_far - x, 0};
  TOPS_UNROLL for (int warp = 0; warp < kBlockWarps; ++warp) {
    prefix.before += warp < self.index / kWarp ? totals.at[warp] : 0;
    prefix.total += totals.at[warp];
  }
  return prefix;
}

}  // namespace gpu
}  // namespace tops
