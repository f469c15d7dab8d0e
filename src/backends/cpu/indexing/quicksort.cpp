// A part is partitioned a vector at a time, until it fits a few registers. A bitonic network then sorts it.
#include "backends/cpu/indexing/quicksort.h"

#include <algorithm>
#include <bit>

#include "backends/cpu/simd/elements.h"

namespace tops::cpu {
namespace {

constexpr int kMaxVectors = 8;

// Lanes whose number has the bit come from the second vector.
template <int Bit> struct BlendAt {
  static constexpr int of(int i, int lanes) { return (i & Bit) != 0 ? lanes + i : i; }
};

// Word i of the network is lane i % lanes of vector i / lanes.
template <class Word, int Vectors> struct Network {
  using V = Vec<Word>;
  static constexpr int kLanes = V::kLanes;

  // Orders each word i with word i ^ Mask.
  template <int Mask> TOPS_INLINE void exchange() {
    constexpr int kTop = std::bit_floor(unsigned{Mask});
    const auto partner = [](V v) { return shuffle<Butterfly<Mask % kLanes>>(v, v); };
#pragma GCC unroll 8
    for (int n = 0; n < Vectors; ++n) {
      if constexpr (Mask < kLanes) {
        const V other = partner(held[n]);
        held[n] = shuffle<BlendAt<kTop>>(minimum(held[n], other), maximum(held[n], other));
      } else if ((n & (kTop / kLanes)) == 0) {
        const V other = partner(held[n ^ (Mask / kLanes)]);
        held[n ^ (Mask / kLanes)] = maximum(held[n], other);
        held[n] = minimum(held[n], other);
        if constexpr (Mask % kLanes != 0) held[n ^ (Mask / kLanes)] = partner(held[n ^ (Mask / kLanes)]);
      }
    }
  }

  template <int Distance> TOPS_INLINE void finish_merge() {
    if constexpr (Distance > 0) {
      exchange<Distance>();
      finish_merge<Distance / 2>();
    }
  }

  // Merges sorted runs into runs of `Length`, and so on.
  template <int Length = 2> TOPS_INLINE void sort() {
    exchange<Length - 1>();
    finish_merge<Length / 4>();
    if constexpr (Length < Vectors * kLanes) sort<2 * Length>();
  }

  std::array<V, Vectors> held;
};

template <class Word, int Vectors = kMaxVectors> [[gnu::noinline]] void sort_few(Word* words, int64_t count) {
  using V = Vec<Word>;
  if constexpr (Vectors > 1) {
    if (count <= Vectors / 2 * V::kLanes) return sort_few<Word, Vectors / 2>(words, count);
  }
  const auto lanes_in = [count](int n) { return std::clamp<int64_t>(count - n * V::kLanes, 0, V::kLanes); };
  const auto vector = [=](int n) { return words + std::min<int64_t>(n * V::kLanes, count); };
  Network<Word, Vectors> network;
#pragma GCC unroll 8
  for (int n = 0; n < Vectors; ++n) {
    network.held[n] = n < Vectors / 2 ? load(vector(n))
                                      : select(lane_numbers<Word>() < V(lanes_in(n)),
                                               load_first<V>(vector(n), lanes_in(n)), V::highest());
  }
  network.sort();
#pragma GCC unroll 8
  for (int n = 0; n < Vectors; ++n)
    n < Vectors / 2 ? store(vector(n), network.held[n])
                    : store_first(vector(n), network.held[n], lanes_in(n));
}

#if defined(TOPS_AVX512)
// The lanes that have a bit, moved to the front.
template <class Word> TOPS_INLINE Vec<Word> compress(Vec<Word> x, uint64_t bits) {
  using Batch = typename Vec<Word>::Batch;
  // Not the form that zeroes the other lanes, which on Zen 4 and 5 waits for its register's old value.
  if constexpr (sizeof(Word) == 4) return Batch(_mm512_mask_compress_epi32(x.raw, bits, x.raw));
  return Batch(_mm512_mask_compress_epi64(x.raw, bits, x.raw));
}
#elif defined(TOPS_AVX2)
// For each set of lanes, the numbers of their 32-bit parts, a byte each.
template <int Lanes>
constexpr std::array<uint64_t, 1 << Lanes> kCompressions = [] {
  std::array<uint64_t, 1 << Lanes> table{};
  for (unsigned bits = 0; bits < table.size(); ++bits) {
    for (int part = 7; part >= 0; --part)
      table[bits] = (bits >> (part * Lanes / 8) & 1) != 0 ? table[bits] << 8 | part : table[bits];
  }
  return table;
}();

template <class Word> TOPS_INLINE Vec<Word> compress(Vec<Word> x, uint64_t bits) {
  constexpr int kLanes = Vec<Word>::kLanes;
  const __m256i parts = _mm256_cvtepu8_epi32(_mm_loadu_si64(&kCompressions<kLanes>[bits % (1 << kLanes)]));
  return typename Vec<Word>::Batch(_mm256_permutevar8x32_epi32(x.raw, parts));
}
#endif

// Moves the words that are at most `pivot` to the front, and returns how many they are.
template <class Word> int64_t partition(std::span<Word> part, Word* spare, Word pivot) {
  Word* words = part.data();
  int64_t above = 0;
  int64_t i = 0;
#if defined(TOPS_AVX512) || defined(TOPS_AVX2)
  for (; i + Vec<Word>::kLanes <= std::ssize(part); i += Vec<Word>::kLanes) {
    const Vec<Word> x = load(words + i);
    const uint64_t bits = (x > pivot).bits();
    store(words + i - above, compress(x, ~bits));
    store(spare + above, compress(x, bits));
    above += std::popcount(bits);
  }
#endif
  for (; i < std::ssize(part); ++i) {
    const Word x = words[i];
    words[i - above] = spare[above] = x;
    above += x > pivot ? 1 : 0;
  }
  std::copy_n(spare, above, words + i - above);
  return i - above;
}

template <class Word> struct Part {
  bool is_short() const { return std::ssize(words) <= kMaxVectors * Vec<Word>::kLanes; }

  // Keeps the lower words, and returns the upper ones. Any between the two are in their places.
  Part split() {
    constexpr int64_t kSamples = std::max(Vec<Word>::kLanes, 8);
    std::array<Word, kSamples> samples;
    const int64_t step = std::ssize(words) / kSamples;
    for (int64_t n = 0; n < kSamples; ++n) samples[n] = words[n * step + step / 2];
    sort_few(samples.data(), kSamples);
    const Word pivot = samples[kSamples / 2 - 1];
    int64_t lower = partition(words, spare, pivot);
    const Part upper = {words.subspan(lower), spare + lower, --splits_left};
    // The pivot is the greatest, and perhaps there are many of it.
    if (upper.words.empty())
      lower = pivot == std::numeric_limits<Word>::min() ? 0 : partition<Word>(words, spare, pivot - 1);
    words = words.first(lower);
    return upper;
  }

  void sort() {
    while (!is_short()) {
      // Some inputs defeat the choice of pivots.
      if (splits_left <= 0) return std::sort(words.begin(), words.end());
      split().sort();
    }
    if (words.size() > 1) sort_few(words.data(), std::ssize(words));
  }

  // The ranks count from `origin`, and may lie outside this part.
  void select(const Word* origin, std::span<const int64_t> ranks) {
    for (;;) {
      const auto first = std::ranges::lower_bound(ranks, words.data() - origin);
      if (first == ranks.end() || *first >= words.data() - origin + std::ssize(words)) return;
      if (is_short() || splits_left <= 0) return sort();
      ranks = {first, ranks.end()};
      split().select(origin, ranks);
    }
  }

  std::span<Word> words;
  Word* spare;
  int splits_left = 2 * static_cast<int>(std::bit_width(words.size()));
};

}  // namespace

template <class Word> void quicksort(std::span<Word> words, Word* spare) { Part<Word>{words, spare}.sort(); }

template <class Word> void quicksort(Call call, std::span<Word> words, Word* spare) {
  constexpr int64_t kMaxParts = 256;
  constexpr int64_t kMinPart = 4096;
  // A call is cancelled between parts, so a long line has many even on one thread.
  constexpr int64_t kAmplePart = 1 << 20;
  const int64_t length = std::ssize(words);
  const int64_t wanted =
      std::min({kMaxParts, length / kMinPart, std::max<int64_t>(4 * call->threads, length / kAmplePart)});
  std::array<Part<Word>, kMaxParts> parts = {Part<Word>{words, spare}};
  int64_t count = 1;
  for (; 2 * count <= wanted; count *= 2) {
    call.parallel_for(count, [&](int64_t n, int /*worker*/) {
      if (!parts[n].is_short()) parts[count + n] = parts[n].split();
    });
  }
  call.parallel_for(count, [&](int64_t n, int /*worker*/) { parts[n].sort(); });
}

template <class Word> void quickselect(std::span<Word> words, Word* spare, std::span<const int64_t> ranks) {
  Part<Word>{words, spare}.select(words.data(), ranks);
}

template void quickselect(std::span<int32_t>, int32_t*, std::span<const int64_t>);
template void quickselect(std::span<int64_t>, int64_t*, std::span<const int64_t>);
template void quicksort(std::span<int32_t>, int32_t*);
template void quicksort(std::span<int64_t>, int64_t*);
template void quicksort(Call, std::span<int32_t>, int32_t*);
template void quicksort(Call, std::span<int64_t>, int64_t*);

}  // namespace tops::cpu
