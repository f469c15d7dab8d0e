// Runs of bytes: short copies without a library call, streaming stores and prefetching.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>

#include "backends/cpu/simd/loop.h"
#include "backends/cpu/simd/simd.h"

namespace tops::cpu {

// Work on this many bytes or more does not stay in any core's share of the cache, and its input is
// prefetched.
inline constexpr int64_t kUncachedBytes = 24 << 20;

// Whether the output of such work is written with streaming (non-temporal) stores, which save reading each
// cache line before it is overwritten. If not, the output is prefetched too. A Skylake server holds one of
// its dozen line fill buffers for as long as a streaming store or a prefetch takes, and stalls when they run
// out. So there prefetches come in small bursts, and nothing is streamed.
bool uses_streaming();

// Reads and streaming writes overlap only if they alternate this often.
inline constexpr int64_t kStreamBurst = 2048;  // bytes, of all operands together
// Without streaming, at most this many bytes of each operand are prefetched at once.
inline constexpr int64_t kPrefetchBurst = 512;
// How far ahead to prefetch. Hardware prefetchers stop at the end of a page, so this reaches past it.
inline constexpr int64_t kPrefetchDistance = 8192;

// The same for what is read once and at once. That goes to the first-level cache: Zen 5 reads memory up to a
// third faster so than by way of the second.
inline constexpr int64_t kStreamDistance = 4096;

// Where an output lies a line or two past an input, modulo a large power of two, as it does for arrays that
// were allocated one after the other, Zen 4 takes each 512-bit load to depend on the store before it and runs
// at half speed. So loops whose input and output advance together read this many vectors before they write
// any.
#ifdef TOPS_AVX512
inline constexpr int kVectorsAhead = 4;
#else
inline constexpr int kVectorsAhead = 1;
#endif

// How many bytes lie between `address` and the next start of a cache line.
TOPS_INLINE int64_t bytes_to_line(const void* address) {
  return static_cast<int64_t>(-reinterpret_cast<uintptr_t>(address) % kCacheLine);
}

TOPS_INLINE void copy_bytes(std::byte* to, const std::byte* from, int64_t count) {
#ifdef TOPS_AVX512
  for (; count >= kCacheLine; count -= kCacheLine, to += kCacheLine, from += kCacheLine) {
    _mm512_storeu_si512(to, _mm512_loadu_si512(from));
  }
  const uint64_t mask = _bzhi_u64(~0ULL, count);
  if (count > 0) _mm512_mask_storeu_epi8(to, mask, _mm512_maskz_loadu_epi8(mask, from));
#else
  std::memcpy(to, from, count);
#endif
}

// Copies `count` bytes, and zeroes the rest of `size`, which is a whole number of lines.
TOPS_INLINE void copy_padded(std::byte* to, int64_t size, const std::byte* from, int64_t count) {
#ifdef TOPS_AVX512
  for (int64_t i = 0; i < size; i += kCacheLine) {
    const uint64_t mask = _bzhi_u64(~0ULL, std::clamp<int64_t>(count - i, 0, kCacheLine));
    _mm512_storeu_si512(to + i, i < count ? _mm512_maskz_loadu_epi8(mask, from + i) : _mm512_setzero_si512());
  }
#else
  std::memset(to, 0, size);
  std::memcpy(to, from, count);
#endif
}

// A copy whose whole cache lines bypass the cache. The thread must call finish_streaming before other threads
// read them.
TOPS_INLINE void stream_bytes(std::byte* to, const std::byte* from, int64_t count) {
  int64_t done = std::min(count, bytes_to_line(to));
  if (done != 0) copy_bytes(to, from, done);
  using Batch = Vec<float>::Batch;
  for (; done + kCacheLine <= count; done += kCacheLine) {
    for (int64_t i = done; i < done + kCacheLine; i += sizeof(Batch)) {
      xsimd::store(reinterpret_cast<float*>(to + i),
                   Batch::load_unaligned(reinterpret_cast<const float*>(from + i)), xsimd::stream_mode());
    }
  }
  if (done != count) copy_bytes(to + done, from + done, count - done);
}

TOPS_INLINE void finish_streaming() {
#ifndef TOPS_NEON
  _mm_sfence();
#endif
}

// Prefetches `count` bytes that start `distance` bytes after `from`. They need not be valid memory.
template <int Locality = 2>
TOPS_INLINE void prefetch(const void* from, int64_t count, int64_t distance = kPrefetchDistance) {
  const uintptr_t start = reinterpret_cast<uintptr_t>(from) + distance;
  for (int64_t i = 0; i < count; i += kCacheLine) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    __builtin_prefetch(reinterpret_cast<const void*>(start + i), 0, Locality);
  }
}

// For an input that is read from start to end.
TOPS_INLINE void prefetch_stream(const void* from, int64_t count) {
  prefetch<3>(from, count, kStreamDistance);
}

// The same where nothing is streamed, which is also for outputs.
TOPS_INLINE void prefetch_near(const void* from, int64_t count) {
  prefetch<3>(from, count, kPrefetchDistance / 4);
}

}  // namespace tops::cpu
