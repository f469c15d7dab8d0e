// Searches tensors for infinities and NaNs, and runs another kernel only if there were some.
#pragma once

namespace tops {
namespace gpu {

// Each block leaves one word in the last buffer, so nothing needs clearing first.
struct FindNonFinite {
  using Args = NonFiniteArgs;
  using Shared = Votes;
  enum { kThreads = kBlockThreads, kResidentBlocks = 2, kInFlight = Args::kPacksInFlight };

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared& shared) {
    bool found = false;
    TOPS_UNROLL for (int n = 0; n < Args::kMaxTensors; ++n) {
      if (n < args.count)
        found = found | search(self.in_grid(), args.blocks * kThreads, buffers.at[n], args.bytes[n],
                               args.exponents[n]);
    }
    found = any_in_block<kThreads>(self, found, shared);
    if (self.index == 0)
      reinterpret_cast<TOPS_GLOBAL uint32_t*>(buffers.at[kMaxBuffers - 1])[self.block] = found;
  }

  // Adding 1 to an exponent carries into the sign only if it is all ones.
  static TOPS_INLINE bool search(int64_t first, int64_t threads, TOPS_GLOBAL const char* data, int64_t bytes,
                                 uint64_t exponents) {
    const uint64_t ones = exponents & ~(exponents << 1);
    const int64_t packs = bytes / 16;
    uint64_t carries = 0;
    TOPS_ROLLED for (int64_t at = first; at < packs; at += kInFlight * threads) {
      Pack<uint64_t, 2> read[kInFlight];
      TOPS_UNROLL for (int n = 0; n < kInFlight; ++n) {
        read[n] = reinterpret_cast<TOPS_GLOBAL const Pack<uint64_t, 2>*>(
            data)[least<int64_t>(at + n * threads, packs - 1)];
      }
      TOPS_UNROLL for (int n = 0; n < 2 * kInFlight; ++n) carries |=
          (read[n / 2].at[n % 2] & exponents) + ones;
    }
    // What is left is read in pieces of 16 bits, which hold any type's whole exponent.
    const int64_t piece = packs * 8 + first;
    if (piece < bytes / 2) {
      const uint64_t bits = uint64_t(reinterpret_cast<TOPS_GLOBAL const uint16_t*>(data)[piece])
                            << (piece % 4 * 16);
      carries |= (bits & exponents) + ones;
    }
    return (carries & (exponents + ones)) != 0;
  }
};

// Few blocks are launched, so that finding nothing costs little. Each does the work of several of Inner's.
template <class Inner> struct IfNonFinite {
  using Args = IfNonFiniteArgs<typename Inner::Args>;
  using Shared = typename Inner::Shared;
  enum { kThreads = Inner::kThreads, kResidentBlocks = Inner::kResidentBlocks };

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared& shared) {
    TOPS_GLOBAL const uint32_t* words =
        reinterpret_cast<TOPS_GLOBAL const uint32_t*>(buffers.at[kMaxBuffers - 1]);
    uint32_t found = 0;
    TOPS_UNROLL for (int n = 0; n < kSearchBlocks; n += kWarp) found |=
        words[least<int32_t>(n + self.index % kWarp, int32_t(args.words) - 1)];
    if (!native::any_in_warp(found != 0)) return;
    TOPS_ROLLED for (int64_t block = self.block; block < args.blocks; block += kRepairBlocks) {
      Inner::run(Thread{uint32_t(block), self.index}, args.inner, buffers, shared);
      native::barrier();  // the next iteration writes the shared memory anew
    }
  }
};

}  // namespace gpu
}  // namespace tops
