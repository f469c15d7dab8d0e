// This folder holds what the distance ops add to the GEMM kernel. This file has knn and radius_search: GEMM
// epilogues that list only the pairs that matter, and the kernels that write the results. gradient.h has the
// gradients of cdist and of the searches.
//
// For knn, the host (gpu/distance/searches.cpp) names an epilogue that lists candidates, and then a kernel
// that keeps the best of them. `keys.name` is an instance of Keys.
//
//   instance("NearestEpilogue", keys.name)
//   instance("KeepNearest", keys.name)
#pragma once

namespace tops {
namespace gpu {

// Values of type `Result` as words that sort best first, with NaN last. No key is 0.
template <class WordType, class Result, bool LargerIsBetter> struct Keys {
  using Word = WordType;
  using Float = decltype(as_float(Word(0)));
  static Word sign_bit() { return Word(1) << (8 * sizeof(Word) - 1); }

  static Word of_number(Float value) {
    const Word bits = as_bits(value + 0);
    const Word rising = (bits & sign_bit()) != 0 ? ~bits : bits | sign_bit();
    return isnan(Lane<Float>(value)) ? ~Word(0) : LargerIsBetter ? ~rising : rising;
  }
  template <class V> static Float rounded(V value) { return number_in(element_of<Result>(value, false)); }

  // The zeros have one key, so an entry keeps the value's sign in its lowest bit, under the row's number.
  static Entry<Word> entry(Float value, int64_t row) {
    return Entry<Word>{of_number(value), Word(Word(row) * 2 + ((as_bits(value) & sign_bit()) != 0 ? 1 : 0))};
  }

  static Lane<Float> worst() { return LargerIsBetter ? Lane<Float>::lowest() : Lane<Float>::highest(); }

  // The key of NaN comes back as a NaN too.
  static Lane<Float> value(Entry<Word> listed) {
    const Word rising = LargerIsBetter ? ~listed.major : Word(listed.major);
    const Word bits = (rising & sign_bit()) != 0 ? rising & ~sign_bit() : ~rising;
    return as_float(Word(listed.minor % 2 == 1 ? bits | sign_bit() : Word(bits)));
  }
};

inline bool is_excluded(TOPS_CONSTANT const GemmArgs& args, int64_t i, int64_t j) {
  return args.exclusion == kExcludeSelf ? i == j : args.exclusion == kExcludeUpToSelf && j <= i;
}

// knn's mask has the place of the output in the arguments, with no rows if there is none. Each query's part
// of it starts at an offset of its own.
inline bool is_masked(TOPS_CONSTANT const GemmArgs& args, TOPS_THREAD const Buffers& buffers, int64_t i,
                      int64_t j) {
  if (args.out.rows == 0) return false;
  return array_at<uint8_t>(
             buffers, kWeights)[array_at<int64_t>(buffers, kStarts)[i] + j * args.out.column_stride] == 0;
}

// A query's threshold is the complement of the worst key that can still be among its k best, so a threshold
// of 0 lets every pair through.
template <class K> struct NearestEpilogue {
  using Word = typename K::Word;

  static bool skips(TOPS_CONSTANT const GemmArgs&, int64_t /*first_i*/, int64_t /*end_j*/) { return false; }

  template <class M, class W, int N>
  static TOPS_INLINE void put(TOPS_CONSTANT const GemmArgs& args, TOPS_THREAD const Buffers& buffers,
                              int64_t i, int64_t j, TOPS_THREAD const Reduced<LaneOf<W>>* pairs,
                              uint32_t which) {
    const Word limit = ~array_at<Word>(buffers, kThresholds)[i];
    TOPS_UNROLL for (int n = 0; n < N; ++n) {
      const int64_t row = args.first_j + j + n;
      const Entry<Word> entry = K::entry(K::rounded(value_of_pair<M, W>(args.pairs, pairs[n])), row);
      if (entry.major > limit || (which >> n & 1) == 0 || is_excluded(args, args.first_i + i, row)) continue;
      if (is_masked(args, buffers, args.first_i + i, row)) continue;
      array_at<Entry<Word>>(buffers, kEntries)[i * args.capacity + count_entry(buffers, i)] = entry;
    }
  }
};

// Cuts each full list down to its k best, and tightens its query's threshold.
template <class K> struct KeepNearest {
  using Word = typename K::Word;
  using Args = ListArgs;
  using Shared = SharedList<Word>;
  enum { kThreads = kListThreads, kResidentBlocks = 1 };

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared& shared) {
    const int64_t query = self.block;
    TOPS_GLOBAL Entry<Word>* list = array_at<Entry<Word>>(buffers, kEntries) + query * args.capacity;
    TOPS_GLOBAL uint32_t* count = array_at<uint32_t>(buffers, kCounts) + query;
    const uint32_t k = uint32_t(args.k);
    const uint32_t found = *count;
    if (!args.is_last && found < uint32_t(args.full)) return;
    sort_list(self, list, found, least(found, k), shared);
    if (self.index == 0 && found >= k) {
      *count = k;
      // Later rows lose a tie, so duplicates need not be listed at all.
      array_at<Word>(buffers, kThresholds)[query] = ~(list[k - 1].major - 1);
    }
    const Matrix values = matrix_at(buffers, ListArgs::kValues, args.values);
    const Matrix indices = matrix_at(buffers, ListArgs::kIndices, args.indices);
    for (uint32_t n = self.index; args.is_last && n < k; n += kThreads) {
      const Entry<Word> entry = list[n];
      store_one<AnyPort>(values.operand, values.offset(query, n), n < found ? K::value(entry) : K::worst());
      array_at<int64_t>(buffers, ListArgs::kIndices)[indices.offset(query, n)] =
          n < found ? int64_t(entry.minor / 2) : -1;
    }
  }
};

// Runs twice: to count each query's hits, and then to list them.
template <class K> struct RadiusEpilogue {
  using Word = typename K::Word;

  static bool skips(TOPS_CONSTANT const GemmArgs& args, int64_t first_i, int64_t end_j) {
    return args.exclusion == kExcludeUpToSelf && end_j - 1 <= first_i;
  }

  template <class M, class W, int N>
  static TOPS_INLINE void put(TOPS_CONSTANT const GemmArgs& args, TOPS_THREAD const Buffers& buffers,
                              int64_t i, int64_t j, TOPS_THREAD const Reduced<LaneOf<W>>* pairs,
                              uint32_t which) {
    const Word limit = K::of_number(element_with<typename K::Float>(args.radius.bits));
    TOPS_UNROLL for (int n = 0; n < N; ++n) {
      const typename K::Float value = K::rounded(value_of_pair<M, W>(args.pairs, pairs[n]));
      if (K::of_number(value) > limit || (which >> n & 1) == 0 || is_excluded(args, i, j + n)) continue;
      const uint32_t position = count_entry(buffers, i);
      if (!args.only_counts) list_of<Word>(buffers, i)[position] = Entry<Word>{Word(j + n), as_bits(value)};
    }
  }
};

template <class K> struct WriteHits {
  using Word = typename K::Word;
  using Args = ListArgs;
  using Shared = SharedList<Word>;
  enum { kThreads = kListThreads, kResidentBlocks = 1 };

  static TOPS_INLINE void run(Thread self, TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                              TOPS_SHARED Shared& shared) {
    const uint32_t count = array_at<uint32_t>(buffers, kCounts)[self.block];
    const int64_t start = array_at<int64_t>(buffers, kStarts)[self.block];
    TOPS_GLOBAL Entry<Word>* list = list_of<Word>(buffers, self.block);
    if (count > 1) sort_list(self, list, count, count, shared);
    for (uint32_t n = self.index; n < count; n += kThreads) {
      const Entry<Word> entry = list[n];
      array_at<int64_t>(buffers, ListArgs::kRowNumbers)[start + n] = self.block;
      array_at<int64_t>(buffers, ListArgs::kIndices)[start + n] = int64_t(entry.major);
      store_one<AnyPort>(Operand{buffers.at[ListArgs::kValues], args.values.format}, start + n,
                         Lane<typename K::Float>(as_float(entry.minor)));
    }
  }
};

}  // namespace gpu
}  // namespace tops
